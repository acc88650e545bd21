#!/usr/bin/env python3
"""What serving costs: a stream of requests with their transfers, preparing video frames, and a refit.

A stream cannot beat the slower of its compute (requests back to back on one stream, with arrays on the device) and the
link (PyTorch's copies of the same bytes, in the slower direction). The shares are of that rate. On a CPU there is no
link, and PyTorch is not needed.
"""

from __future__ import annotations

import argparse
import importlib
import itertools
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnx

import eaves
from harness import argument_parser, set_up
from models import image

LANES = 4
IDENTITY = '<ir_version: 8, opset_import: ["": 17]> g (float[1, 3, H, W] x) => (float[1, 3, H, W] y) {y = Identity(x)}'


def microseconds(send: Callable[[], object], wait: Callable[[], object], seconds: float) -> float:
    """For one call: the median of five rounds, which take about `seconds` in all."""

    def mean_of(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            send()
        wait()
        return (time.perf_counter() - start) / count

    mean_of(2 * LANES)
    count = max(int(seconds / 5 / mean_of(2 * LANES)), 2 * LANES)
    return 1e6 * statistics.median(mean_of(count) for _ in range(5))


class Lane:
    """A context with a stream and arrays of its own."""

    def __init__(self, engine: eaves.Engine, shape: tuple[int, ...], allocate: Callable[..., Any]) -> None:
        self.context, self.stream = engine.create_context(), engine.create_stream()
        self.inputs = [allocate(shape, engine.inputs[0].dtype)]
        shapes = self.context.output_shapes([shape])
        self.outputs = [allocate(shapes[output.name], output.dtype) for output in engine.outputs]

    def send(self) -> None:
        self.context.enqueue(self.inputs, self.outputs, self.stream)


def compute_us(engine: eaves.Engine, sample: Any, seconds: float) -> float:
    lane = Lane(engine, sample.shape, engine.allocate)
    if engine.device.startswith("cuda"):
        torch = importlib.import_module("torch")
        torch.from_dlpack(lane.inputs[0]).copy_(torch.from_numpy(sample))
    else:
        np.from_dlpack(lane.inputs[0])[...] = sample
    return microseconds(lane.send, lane.context.wait, seconds)


def link_us(engine: eaves.Engine, lane: Lane, seconds: float) -> float:
    if not engine.device.startswith("cuda"):
        return 0
    torch = importlib.import_module("torch")
    times = []
    for arrays, order in ((lane.inputs, -1), (lane.outputs, 1)):
        host = torch.empty(sum(array.nbytes for array in arrays), dtype=torch.uint8, pin_memory=True)
        to, source = (host, host.to(engine.device))[::order]
        times.append(microseconds(partial(to.copy_, source, non_blocking=True), torch.cuda.synchronize, seconds / 4))
    return max(times)


def stream_row(engine: eaves.Engine, sample: Any, seconds: float) -> str:
    lanes = [Lane(engine, sample.shape, engine.allocate_pinned) for _ in range(LANES)]
    for lane in lanes:
        lane.inputs[0][...] = sample
    turns = itertools.cycle(lanes)

    def send() -> None:
        lane = next(turns)
        lane.context.wait()  # A server would read the outputs now, and write the next inputs.
        lane.send()

    times = [microseconds(send, lambda: [lane.context.wait() for lane in lanes], seconds)]
    for array in (lanes[0].inputs[0], sample):
        results = engine.run_many(itertools.repeat({engine.inputs[0].name: array}))
        times.append(microseconds(results.__next__, lambda: None, seconds))
    limits = compute_us(engine, sample, seconds), link_us(engine, lanes[0], seconds)
    return " | ".join([*(f"{us:.0f}" for us in limits), *(f"{us:.0f} ({max(limits) / us:.0%})" for us in times)])


def refit_seconds(engine: eaves.Engine, source: Any) -> float:
    start = time.perf_counter()
    eaves.refit(engine, source)
    return time.perf_counter() - start


def parse_arguments() -> argparse.Namespace:
    parser = argument_parser(__doc__)
    rows = ["resnet50:1", "resnet50:32", "fcn:8"]
    parser.add_argument("--rows", nargs="*", default=rows, help="NETWORK:BATCH; the first is also refitted")
    parser.add_argument("--seconds", type=float, default=1, help="for each figure (default: 1)")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    _, files = set_up(arguments)
    rows = [(network, int(batch)) for network, batch in (row.split(":") for row in arguments.rows)]
    if rows:
        files.prepare({network: [] for network, _ in rows})
    effort = 2 if arguments.effort is None else arguments.effort
    build = partial(eaves.build, device=arguments.device, precision="fp16", effort=effort, own_kernels=True)

    print("| us a request | Compute | Link | Contexts, pinned | run_many, pinned | run_many, ordinary memory |")
    print("|---|--:|--:|--:|--:|--:|")
    engines = []
    for network, batch in rows:
        engines.append(build(files.model(network), dims={"N": batch}))
        figures = stream_row(engines[-1], image(network, batch, arguments.small), arguments.seconds)
        print(f"| {network}, batch {batch} | {figures} |", flush=True)

    height, width, sides = (90, 160, [32]) if arguments.small else (1080, 1920, [224, 640])
    frame = np.random.default_rng(0).integers(0, 256, (1, height, width, 3), np.uint8)
    for side in sides:
        engine = build(
            onnx.parser.parse_model(IDENTITY),
            dims={"x.height": (16, height, 2 * height), "x.width": (16, width, 2 * width)},
            input_formats={"x": f"uint8:nhwc:bgr:{side}x{side}"},
            resize="letterbox",
        )
        print(f"| A frame of {height}p to {side} by {side} | {stream_row(engine, frame, arguments.seconds)} |")

    for (network, _), old in zip(rows[:1], engines, strict=False):
        weights = {name: 1.01 * weight for name, weight in old.weights().items() if weight.ndim > 0}
        for title, source in (("by name", weights), ("from its ONNX file", files.model(network))):
            print(
                f"refit of {network} {title}: {statistics.median(refit_seconds(old, source) for _ in range(3)):.2f} s"
            )
    print(f"on {engine.device_name}")


if __name__ == "__main__":
    main()
