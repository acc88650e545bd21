#!/usr/bin/env python3
"""Whether memory stays flat over a million runs, and over a thousand loads. The exit status is 1 if it grows.

The host's memory is the process's resident size. The device's is all that is in use on the GPU, so nothing else may use
that meanwhile; reading it takes PyTorch.
"""

from __future__ import annotations

import argparse
import importlib
import itertools
import mmap
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

import eaves

MODEL = """
<ir_version: 8, opset_import: ["": 17]>
g (float[N, 64] x) => (float[N, 64] y) { a = MatMul(x, w) b = Softmax(a) y = MatMul(b, w) }
"""
MIB = 1 << 20
TOLERATED_BYTES = 2 * MIB  # Allocators grow in steps. A leak of 3 bytes a run, or of one page a load, exceeds it.


def bytes_in_use(device: str) -> tuple[int, int]:
    """On the host and on the GPU."""
    free, total = importlib.import_module("torch").cuda.mem_get_info(device) if device.startswith("cuda") else (0, 0)
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE, total - free


def stays_flat(title: str, work: Callable[[int], object], count: int, device: str) -> bool:
    """A tenth as many calls come first, to fill the pools and caches."""
    bytes_in_use(device)
    for turn in range(count // 10):
        work(turn)
    before = bytes_in_use(device)
    for turn in range(count):
        work(turn)
    host, gpu = (now - then for now, then in zip(bytes_in_use(device), before, strict=True))
    print(f"{count} {title}: {host / MIB:+.2f} MiB on the host, {gpu / MIB:+.2f} MiB on the GPU", flush=True)
    return max(host, gpu) <= TOLERATED_BYTES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--runs", type=int, default=1_000_000)
    parser.add_argument("--loads", type=int, default=1000)
    arguments = parser.parse_args()

    model = onnx.parser.parse_model(MODEL)
    weights = np.random.default_rng(0).standard_normal((64, 64), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    engine = eaves.build(model, device=arguments.device, effort=0, dims={"N": (1, 2, 4)})
    content, context = engine.serialize(), engine.create_context()
    buffers = itertools.cycle([[engine.allocate((batch, 64), "float32")] for _ in "xy"] for batch in (1, 2, 3, 4))
    inputs, outputs = next(buffers)

    def run(turn: int) -> None:
        """Shapes and addresses keep changing, and some requests come from the host."""
        nonlocal inputs, outputs
        context.enqueue(inputs, outputs, 0)
        if turn % 200 == 0:
            context.wait()
            inputs, outputs = next(buffers)
            engine.run({"x": weights[:3]})

    def load(_: int) -> None:
        eaves.load(content, device=arguments.device).run({"x": weights[:2]})

    verdicts = [stays_flat("runs", run, arguments.runs, engine.device)]
    context.wait()
    verdicts.append(stays_flat("loads", load, arguments.loads, engine.device))
    raise SystemExit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
