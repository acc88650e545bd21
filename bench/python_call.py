#!/usr/bin/env python3
"""What a call from Python costs the host, on a model whose own work is next to nothing.

The arrays are PyTorch's on a GPU, and NumPy's on the CPU.
"""

from __future__ import annotations

import argparse
import importlib
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx

import eaves

MODEL = '<ir_version: 8, opset_import: ["": 17]> g (float[256] x) => (float[256] y) { y = Relu(x) }'


def microseconds(call: Callable[[], object], wait: Callable[[], object]) -> float:
    """The median of rounds that are too short to fill the device's queue."""
    rounds = []
    for _ in range(50):
        start = time.perf_counter()
        for _ in range(100):
            call()
        rounds.append((time.perf_counter() - start) * 1e4)
        wait()
    return statistics.median(rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    engine = eaves.build(onnx.parser.parse_model(MODEL), device=parser.parse_args().device)
    context = engine.create_context()
    host = np.ones(256, np.float32)
    x: Any = host
    y: Any = host.copy()
    if engine.device.startswith("cuda"):
        x, y = (importlib.import_module("torch").from_numpy(host).to(engine.device) for _ in range(2))

    calls: dict[str, Callable[[], object]] = {
        "enqueue, stream given": lambda: context.enqueue([x], [y], 0),
        "enqueue, current stream": lambda: context.enqueue([x], [y]),
        "run, arrays on the device": lambda: engine.run({"x": x}),
        "run, NumPy arrays": lambda: engine.run({"x": host}),
    }
    print(engine.device_name)
    for name, call in calls.items():
        print(f"{name:<28}{microseconds(call, context.wait):6.1f} us")


if __name__ == "__main__":
    main()
