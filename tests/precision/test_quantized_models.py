"""Models that other tools quantised run in 8-bit layers, and give those tools' answers."""

import copy
import json

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from conftest import run_onnxruntime
from layer_steps import steps_apart
from precision_models import PICTURES, REAL_DEVICE, convnet, normal, parse


class Reader(quantization.CalibrationDataReader):
    def __init__(self):
        self.samples = iter(PICTURES)

    def get_next(self):
        return next(({"x": sample[None]} for sample in self.samples), None)


def run_with_unsigned_weights(model, inputs):
    """The same arithmetic. Without VNNI, ONNX Runtime saturates sums of two products of bytes of mixed signs."""
    unsigned = copy.deepcopy(model)
    for tensor in unsigned.graph.initializer:
        if tensor.data_type == onnx.TensorProto.INT8:
            codes = onnx.numpy_helper.to_array(tensor).astype(np.int16) + 128
            tensor.CopyFrom(onnx.numpy_helper.from_array(codes.astype(np.uint8), tensor.name))
    return run_onnxruntime(unsigned, inputs)


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
@pytest.mark.parametrize(
    ("activations", "weights", "per_channel"),
    [("QUInt8", "QInt8", True), ("QInt8", "QInt8", False), ("QUInt8", "QUInt8", False)],
)
def test_onnxruntimes_models(eaves, form, activations, weights, per_channel):
    path = eaves.folder / "quantized.onnx"
    quantization.quantize_static(
        convnet(),
        path,
        Reader(),
        quantization.QuantFormat[form],
        per_channel=per_channel,
        activation_type=quantization.QuantType[activations],
        weight_type=quantization.QuantType[weights],
    )
    model, inputs = onnx.load(path), {"x": PICTURES[:2]}
    options = "--device", REAL_DEVICE, "--precision", "fp32", "--effort", "0"
    oracle = run_with_unsigned_weights if (form, activations) == ("QOperator", "QUInt8") else run_onnxruntime
    apart = steps_apart(model, inputs, lambda part, given: eaves.run(part, given, *options), oracle)
    assert len(apart) >= 9
    assert max(apart.values()) <= 1

    expected = oracle(model, inputs)["y"]
    np.testing.assert_allclose(eaves.run(path, inputs, *options)["y"], expected, atol=0.02 * np.ptp(expected))
    steps = json.loads(eaves.command("explain", path, "--json", "--device", "cpu", "--effort", "0").stdout)["steps"]
    assert {step["precision"] for step in steps if step["own_flops"]} == {"int8"}


def test_a_maximum_pool_takes_fp8_codes(eaves):
    """They have no infinity for its padding."""
    model = parse(
        """(float[1, 16, 4, 4] x) => (float[1, 16, 4, 4] y) {
            codes = QuantizeLinear(x, step, zero)
            reals = DequantizeLinear(codes, step, zero)
            y = MaxPool<kernel_shape=[3, 3], pads=[1, 1, 1, 1]>(reals)
        }""",
        opset=19,
        step=np.float32(0.125),
        zero=np.zeros((), ml_dtypes.float8_e4m3fn),
    )
    inputs = {"x": normal(1, 16, 4, 4) - 1}
    np.testing.assert_array_equal(
        eaves.run(model, inputs, "--device", REAL_DEVICE)["y"], run_onnxruntime(model, inputs)["y"]
    )
