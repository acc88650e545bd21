"""A model's answer in float64, from ONNX's own evaluator. It tells who is off where two float32 runs disagree."""

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun


def widen_tensor(tensor):
    if tensor.data_type == TensorProto.FLOAT:
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float64), tensor.name))


def widen(graph):
    for tensor in graph.initializer:
        widen_tensor(tensor)
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        if attribute.type == AttributeProto.TENSOR:
            widen_tensor(attribute.t)
        elif attribute.type == AttributeProto.GRAPH:
            widen(attribute.g)
        elif attribute.name in ("to", "dtype") and attribute.i == TensorProto.FLOAT:
            attribute.i = TensorProto.DOUBLE


class ConvTranspose(OpRun):
    """The evaluator's own takes many minutes for a vocoder."""

    def _run(self, x, w, b=None, *, strides, pads, dilations, group, output_padding=None, **_):
        assert x.ndim == 3 and group == 1 and dilations == [1] and not any(output_padding or [])
        reach = (x.shape[2] - 1) * strides[0] + 1
        y = np.zeros((len(x), w.shape[1], reach + w.shape[2] - 1))
        for tap in range(w.shape[2]):
            y[:, :, tap : tap + reach : strides[0]] += w[:, :, tap].T @ x
        return (y[:, :, pads[0] : y.shape[2] - pads[1]] + (0 if b is None else b[:, None]),)


class GatherElements(OpRun):
    """The evaluator's own fails on a negative axis."""

    def _run(self, data, indices, axis):
        return (np.take_along_axis(data, indices, axis),)


class Pad(OpRun):
    """Before onnx 1.24, the evaluator's own fails on negative pads, which crop."""

    def _run(self, data, pads, constant_value=None, axes=None, mode="constant"):
        assert axes is None
        ends = np.reshape(pads, (2, -1)).T
        kept = tuple(
            slice(max(-first, 0), size + min(last, 0)) for size, (first, last) in zip(data.shape, ends, strict=True)
        )
        filling = {"constant_values": constant_value} if mode == "constant" and constant_value is not None else {}
        return (np.pad(data[kept], np.maximum(ends, 0), mode, **filling),)


def run_in_float64(path, inputs):
    model = onnx.load(path)
    widen(model.graph)
    wide = {name: array.astype(np.float64) if array.dtype == np.float32 else array for name, array in inputs.items()}
    with np.errstate(all="ignore"):
        results = ReferenceEvaluator(model, new_ops=[ConvTranspose, GatherElements, Pad]).run(None, wide)
    return {
        output.name: result.astype(np.float32) if result.dtype == np.float64 else result
        for output, result in zip(model.graph.output, results, strict=True)
    }
