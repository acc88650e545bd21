#!/usr/bin/env python3
"""What eaves.tensorrt and `eaves exec` add to the native time of a network, in FP16 at batch 1.

All run the same engine. The calls from Python take turns, and each time is the median of their rounds.
"""

from __future__ import annotations

import ctypes
import re
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import eaves
import eaves.tensorrt as trt
from harness import argument_parser, option, set_up
from models import NETWORKS

ROUNDS = 30
REQUESTS = 100


def calls_on(engine_file: Path) -> tuple[dict[str, Callable[[], object]], Callable[[], object]]:
    """Ways to enqueue a request, and the way to wait for it that a script has."""
    engine = trt.Runtime(trt.Logger()).deserialize_cuda_engine(engine_file.read_bytes())
    native, stream = engine.native, engine.native.create_stream()
    tensors = [(tensor, [size.opt for size in tensor.shape]) for tensor in (*native.inputs, *native.outputs)]
    bindings, views, memory = [], [], []
    driver = ctypes.CDLL("libcuda.so.1") if native.device.startswith("cuda") else None
    if driver:
        context = ctypes.c_void_p()
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        driver.cuCtxSetCurrent(context)
    for tensor, shape in tensors:
        memory.append(np.zeros(shape, tensor.dtype))
        address = ctypes.c_void_p(memory[-1].ctypes.data)
        if driver:
            driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(memory[-1].nbytes))
            driver.cuMemsetD8_v2(address, 0, ctypes.c_size_t(memory[-1].nbytes))
        bindings.append(address.value or 0)
        views.append(eaves.View(bindings[-1], tensor.dtype, shape))
    inputs, outputs = views[: len(native.inputs)], views[len(native.inputs) :]
    own, front, handle = native.create_context(), engine.create_execution_context(), stream.handle

    def by_name() -> None:
        for name, address in zip(engine, bindings, strict=True):
            front.set_tensor_address(name, address)
        front.execute_async_v3(handle)

    calls: dict[str, Callable[[], object]] = {
        "Context.enqueue": lambda: own.enqueue(inputs, outputs, handle),
        "execute_async_v2": lambda: front.execute_async_v2(bindings, handle),
        "set_tensor_address, execute_async_v3": by_name,
    }
    return calls, lambda: driver.cuStreamSynchronize(ctypes.c_void_p(stream.handle)) if driver else memory


def microseconds(call: Callable[[], object], wait: Callable[[], object], *, waits_for_each: bool) -> float:
    start = time.perf_counter()
    for _ in range(REQUESTS):
        call()
        if waits_for_each:
            wait()
    wait()
    return (time.perf_counter() - start) * 1e6 / REQUESTS


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("network", nargs="?", default="resnet50", choices=NETWORKS)
    parser.add_argument("--engine", type=Path, help="one that is built already")
    arguments = parser.parse_args()
    command, files = set_up(arguments)
    engine = arguments.engine or files.path(f"{arguments.network}-fronts.engine")
    if not arguments.engine:
        files.prepare({arguments.network: []})
        command.build(
            files.model(arguments.network), "-o", engine, "--precision", "fp16", *option("--effort", arguments.effort)
        )

    calls, wait = calls_on(engine)
    for title, waits_for_each in [("back to back", False), ("one at a time", True)]:
        rounds = [
            [microseconds(call, wait, waits_for_each=waits_for_each) for call in calls.values()] for _ in range(ROUNDS)
        ]
        medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
        for name, median in zip(calls, medians, strict=True):
            print(f"{title:<15}{name:<38}{median:8.1f} us {median / medians[0] - 1:+7.1%}")

    report = command.bench(engine)
    flags = [f"--loadEngine={engine}", f"--device={arguments.device}", "--noDataTransfers", "--duration=1"]
    summary = subprocess.check_output([command.binary, "exec", *flags], text=True)
    native, front = report["back_to_back_us"], 1e6 / float(re.findall(r"Throughput: (\S+) qps", summary)[0])
    for name, median in [("eaves bench", native), ("eaves exec --noDataTransfers", front)]:
        print(f"{'back to back':<15}{name:<38}{median:8.1f} us {median / native - 1:+7.1%}")
    print(f"on {report['device_name']}")


if __name__ == "__main__":
    main()
