#!/usr/bin/env python3
"""Runs a model with two operators that eaves does not know: custom_operator.py [DEVICE].

Snake is a formula, so it is spelt in ONNX's operators, and fuses into the convolution before it. MedianFilter sorts,
so it brings code of its own: a function for the host, and a kernel for GPUs.
"""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx

import eaves

MODEL = """
<ir_version: 8, opset_import: ["": 17, "com.example": 1]>
denoiser (float[batch, 2, length] sound) => (float[batch, 4, length] clean) {
    mixed = Conv<pads = [1, 1]>(sound, filters)
    shaped = com.example.Snake<alpha = 0.5>(mixed)
    clean = com.example.MedianFilter<width = 5>(shaped)
}
"""
FILTERS = np.random.default_rng(0).standard_normal((4, 2, 3), np.float32)

KERNEL = """
extern "C" __global__ void median_filter(const float* x, float* y, long long count, int length) {
  const long long place = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  if (place >= count) return;
  const int column = place % length;
  float sorted[WIDTH];
  for (int tap = 0; tap < WIDTH; ++tap) {
    const float value = x[place - column + min(max(column + tap - WIDTH / 2, 0), length - 1)];
    int slot = tap;
    for (; slot > 0 && sorted[slot - 1] > value; --slot) sorted[slot] = sorted[slot - 1];
    sorted[slot] = value;
  }
  y[place] = sorted[WIDTH / 2];
}
"""


def snake(ops: eaves.Decomposition, x: eaves.Operand, *, alpha: float = 1) -> Any:
    """x + sin(alpha x)^2 / alpha"""
    wave = ops.Sin(ops.Mul(x, alpha))
    return ops.Add(x, ops.Div(ops.Mul(wave, wave), alpha))


def median_type(x: eaves.Operand, *, width: int) -> eaves.OperandType:
    if x.dtype != "float32" or width % 2 == 0:
        raise eaves.BadInputError("MedianFilter takes float32, and an odd width")
    return eaves.OperandType(x.dtype, x.shape)


def median_on_host(x: npt.NDArray[np.float32], *, width: int) -> Any:
    padded = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(width // 2, width // 2)], "edge")
    return np.median(np.lib.stride_tricks.sliding_window_view(padded, width, -1), -1)


def median_on_gpu(x: eaves.Operand, *, width: int) -> eaves.CudaKernel:
    count: Any = math.prod(x.shape)  # A formula, since requests choose the sizes.
    source = f"#define WIDTH {width}\n{KERNEL}"
    return eaves.CudaKernel(source, "median_filter", grid=(count + 127) // 128, block=128, scalars=[count, x.shape[-1]])


def register() -> None:
    eaves.register_operator("com.example.Snake", decompose=snake)
    eaves.register_operator("com.example.MedianFilter", infer=median_type, host=median_on_host, cuda=median_on_gpu)


def model() -> onnx.ModelProto:
    denoiser = onnx.parser.parse_model(MODEL)
    denoiser.graph.initializer.append(onnx.numpy_helper.from_array(FILTERS, "filters"))
    return denoiser


def main() -> None:
    register()
    device = sys.argv[1] if len(sys.argv) > 1 else "auto"
    engine = eaves.build(model(), device=device, dims={"batch": (1, 1, 8), "length": (1, 1000, 48000)})
    for step in engine.plan().steps:
        print(f"{step.device:<6}{step.tactic:<16}{', '.join(step.source_nodes)}")
    sound = np.random.default_rng(1).standard_normal((1, 2, 1000), np.float32)
    print(engine.run({"sound": sound})["clean"][0, 0, :5])


if __name__ == "__main__":
    main()
