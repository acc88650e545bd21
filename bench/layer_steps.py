"""Compares two runtimes on each layer of a quantised ONNX model by itself, so that no difference can grow."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx

Arrays = dict[str, npt.NDArray[Any]]
Runtime = Callable[[onnx.ModelProto, Arrays], Arrays]


def makes_codes(node: onnx.NodeProto) -> bool:
    return node.op_type == "QuantizeLinear" or node.op_type.startswith(("QLinear", "QGemm"))


def steps_apart(model: onnx.ModelProto, inputs: Arrays, runtime: Runtime, oracle: Runtime) -> dict[str, int]:
    """For each tensor of codes, the most steps by which the runtime differs, given the oracle's codes before it."""
    names = [node.output[0] for node in model.graph.node if makes_codes(node)]
    tapped = onnx.ModelProto()
    tapped.CopyFrom(model)
    del tapped.graph.output[:]
    tapped.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    codes = oracle(tapped, inputs)

    def declare(name: str, array: npt.NDArray[Any]) -> onnx.ValueInfoProto:
        return onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)

    # Readers take each tensor from a new input, and what computed it becomes an output.
    read = {name for node in model.graph.node for name in node.input}
    given = {f"{name}/given": array for name, array in codes.items() if name in read}
    for node in tapped.graph.node:
        node.input[:] = [f"{name}/given" if name in codes else name for name in node.input]
    tapped.graph.input.extend(declare(*entry) for entry in given.items())
    del tapped.graph.output[:], tapped.graph.value_info[:]
    tapped.graph.output.extend(declare(*entry) for entry in codes.items())
    actual = runtime(tapped, inputs | given)
    return {name: int(np.abs(actual[name].astype(np.int16) - codes[name]).max()) for name in names}
