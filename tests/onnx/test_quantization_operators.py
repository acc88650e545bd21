"""Quantised arithmetic, and the types of 8 bits and less."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

from bundle import FP32, Bundle, assert_agree, floats

SMALL_FLOATS = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float4_e2m1fn"]
SMALL_INTEGERS = ["int4", "uint4", "int2", "uint2"]


def code_of(name):
    return helper.np_dtype_to_tensor_dtype(np.dtype(name))


def assert_arrays_agree(eaves, bundle, expected):
    """NumPy's files do not name the types of ml_dtypes."""
    outputs = eaves.run(bundle.model(), bundle.inputs, *FP32)
    assert_agree({name: array.view(expected[name].dtype) for name, array in outputs.items()}, expected)


def test_every_small_float(eaves):
    """Each code, each midpoint between two, and the neighbours of those."""
    bundle, expected = Bundle(24), {}
    for name in SMALL_FLOATS:
        limits = ml_dtypes.finfo(name)
        codes = np.arange(2**limits.bits, dtype=np.uint8).view(name)
        exact = codes.astype(np.float32)
        expected[bundle.add("Cast", bundle.feed(codes), to=TensorProto.FLOAT)] = exact
        finite = np.unique(exact[np.isfinite(exact)])
        middles = (finite[1:] + finite[:-1]) / 2
        beyond = floats(1.01, 1.2, -2, np.inf, -np.inf) * finite[-1]
        x = np.concatenate([finite, middles, np.nextafter(middles, np.inf), np.nextafter(middles, -np.inf), beyond])
        expected[bundle.add("Cast", bundle.feed(x), to=code_of(name), saturate=0)] = x.astype(name)
        expected[bundle.add("Cast", bundle.feed(x), to=code_of(name))] = x.clip(finite[0], finite[-1]).astype(name)
    assert_arrays_agree(eaves, bundle, expected)


def test_powers_of_two(eaves):
    bundle, expected = Bundle(24), {}
    x = bundle.feed(floats(0, 0.3, 1, 1.4, 1.5, 3e38))
    for mode, exponents in {
        "up": [-127, -1, 0, 1, 1, 127],
        "down": [-127, -2, 0, 0, 0, 127],
        "nearest": [-127, -2, 0, 0, 1, 127],
    }.items():
        powers = bundle.add("Cast", x, to=TensorProto.FLOAT8E8M0, round_mode=mode)
        expected[powers] = np.exp2(exponents).astype(ml_dtypes.float8_e8m0fnu)
    assert_arrays_agree(eaves, bundle, expected)


def test_small_integers_are_unpacked_wrapped_and_saturated(eaves):
    bundle, expected = Bundle(25), {}
    x = np.arange(-20, 21, dtype=np.int32)
    for name in SMALL_INTEGERS:
        wrapped, limits = x.astype(name), ml_dtypes.iinfo(name)
        typed = helper.make_tensor("", code_of(name), x.shape, wrapped)
        expected[bundle.add("Identity", wrapped)] = expected[bundle.add("Constant", value=typed)] = wrapped
        expected[bundle.add("Cast", bundle.feed(x), to=code_of(name))] = wrapped
        expected[bundle.add("Cast", bundle.feed(wrapped), to=TensorProto.FLOAT)] = wrapped.astype(np.float32)
        quantized = bundle.add("QuantizeLinear", bundle.feed(np.float32(x)), np.float32(2), output_dtype=code_of(name))
        expected[quantized] = np.rint(x / 2).clip(limits.min, limits.max).astype(name)
    assert_arrays_agree(eaves, bundle, expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_quantized_arithmetic(eaves, dtype):
    bundle = Bundle(21)
    limits = np.iinfo(dtype)

    def codes(*shape, make=bundle.input):
        return make(*shape, low=limits.min, high=limits.max, dtype=dtype)

    def parameters(*shape, step=2.0**-5):
        return np.full(shape, step, np.float32), codes(*shape, make=bundle.weights)

    x = bundle.input(2, 5, 4)
    for given, options in [(parameters(), {}), (parameters(4), {"axis": -1}), (parameters(2, 3, 4), {"block_size": 2})]:
        bundle.add("DequantizeLinear", bundle.add("QuantizeLinear", x, *given, **options), *given, **options)
    bundle.add("DynamicQuantizeLinear", x, outputs=3)
    # Small weights: without VNNI, ONNX Runtime's sums of two products saturate at 16 bits.
    a, b = codes(2, 3, 7), bundle.weights(7, 4, low=0, high=60, dtype=dtype)
    image, filters = codes(1, 4, 5, 6), bundle.weights(6, 2, 3, 2, low=0, high=60, dtype=dtype)
    window = {"group": 2, "pads": [1, 0, 1, 1]}
    bundle.add("MatMulInteger", a, b, dtype(3), codes(4, make=bundle.weights))
    bundle.add("ConvInteger", image, filters, dtype(3), dtype(5), **window)
    bundle.add("QLinearMatMul", a, *parameters(), b, *parameters(), *parameters(step=1.0))
    bias = bundle.weights(6, low=-999, high=999, dtype=np.int32)
    per_channel = np.exp2(-np.arange(3, 9, dtype=np.float32)), np.zeros(6, dtype)
    bundle.add("QLinearConv", image, *parameters(), filters, *per_channel, *parameters(step=1.0), bias, **window)
    bundle.check(eaves)
