import numpy as np
import onnx
import pytest
from onnx import TensorProto

from bundle import FP32, Bundle, assert_agree, floats
from conftest import run_onnxruntime

UNARY = "Abs Neg Floor Ceil Round Exp Tanh Sigmoid Erf Sign Relu Softplus Softsign Mish HardSwish Gelu Sin Cos"
WITH_DEFAULTS = "Elu Selu Celu LeakyRelu HardSigmoid ThresholdedRelu"


def test_functions_of_one_operand(eaves):
    bundle = Bundle(22)
    x = bundle.input(3, 37)
    for op in f"{UNARY} {WITH_DEFAULTS} Shrink Sinh Cosh Asinh Reciprocal".split():
        bundle.add(op, x)
    for op in ["Sqrt", "Log", "Acosh"]:
        bundle.add(op, bundle.input(50, low=1, high=100))
    for op in ["Tan", "Asin", "Acos", "Atan", "Atanh"]:
        bundle.add(op, bundle.input(50, low=-0.99, high=0.99))
    for op in WITH_DEFAULTS.split():
        bundle.add(op, x, alpha=0.7)
    bundle.add("Gelu", x, approximate="tanh")
    bundle.add("Selu", x, gamma=3.0)
    bundle.add("HardSigmoid", x, beta=0.1)
    bundle.add("Shrink", x, bias=0.3, lambd=1.1)
    bundle.check(eaves)


def test_extreme_values(eaves):
    bundle = Bundle(20)
    large = bundle.feed(floats(-1e30, -200, -20, -2.5, -0.5, 0, 1e-20, 0.5, 1.5, 20, 200, 1e30))
    for op in ["Softplus", "Sigmoid", "Tanh", "Mish", "Elu", "Softsign", "Asinh", "Round", "Sign", "HardSwish"]:
        bundle.add(op, large)
    special = bundle.feed(floats(np.nan, np.inf, -np.inf, 1))
    bundle.add("IsNaN", special)
    bundle.add("IsInf", special)
    bundle.add("IsInf", special, detect_positive=0)
    bundle.check(eaves)


def test_half_precision(eaves):
    bundle = Bundle(20)
    x = bundle.input(64, dtype=np.float16)
    for op in f"{UNARY} LeakyRelu Elu HardSigmoid".split():
        bundle.add(op, x)
    bundle.add("Pow", x, np.float16(3))
    bundle.add("Softmax", bundle.input(3, 500, low=-6e4, high=6e4, dtype=np.float16))
    bundle.check(eaves)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
def test_arithmetic_broadcasts(eaves, dtype):
    bundle = Bundle(19)
    a = bundle.input(2, 1, 5, low=-40, high=40, dtype=dtype)
    b = bundle.feed(np.array([[-7], [3], [11], [-1]], dtype))
    for op in ["Add", "Sub", "Mul", "Div", "Min", "Max", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"]:
        bundle.add(op, a, b)
    bundle.add("Max", a, b, dtype(5))
    bundle.add("Min", a)
    bundle.add("Mod", a, b, fmod=1)
    bundle.add("Pow", a, np.array([0, 1, 2, 3, 4], np.int64))
    bundle.add("Where", bundle.step("Less", a, b), a, b)
    bundle.add("Clip", a, dtype(-3), dtype(9))
    bundle.add("Clip", a, "", bundle.feed(np.array(2, dtype)))
    bundle.add("Clip", a, dtype(4), dtype(-4))
    bundle.add("Clip", a)
    if np.issubdtype(dtype, np.integer):
        for op in ["Mod", "BitwiseAnd", "BitwiseOr", "BitwiseXor"]:
            bundle.add(op, a, b)
        bundle.add("BitwiseNot", a)
    else:
        bundle.add("Sum", a, b, a)
    bundle.check(eaves)


def test_logic_shifts_and_casts(eaves):
    bundle = Bundle(19)
    p, q = bundle.feed(np.array([[True], [False]])), bundle.feed(np.array([True, False]))
    for op in ["And", "Or", "Xor", "Equal"]:
        bundle.add(op, p, q)
    bundle.add("Not", p)
    for dtype in [np.uint8, np.uint32, np.uint64]:
        top = np.iinfo(dtype)
        values = bundle.feed(np.array([[1], [77], [top.max - 5]], dtype))
        for direction in ["LEFT", "RIGHT"]:
            bundle.add("BitShift", values, bundle.feed(np.arange(top.bits, dtype=dtype)), direction=direction)
    x = bundle.input(40, low=0, high=120)
    for name in ["FLOAT16", "DOUBLE", "INT8", "UINT8", "INT16", "UINT16", "INT32", "UINT32", "INT64", "BOOL"]:
        bundle.add("Cast", bundle.add("Cast", x, to=TensorProto.DataType.Value(name)), to=TensorProto.FLOAT)
    bundle.add("CastLike", bundle.input(9), np.int32(0))
    bundle.add("Mean", x, bundle.input(2, 40), floats(1))
    bundle.add("PRelu", bundle.input(2, 3, 4), bundle.weights(3, 1))
    bundle.check(eaves)


@pytest.mark.parametrize("opset", [9, 13])
def test_meanings_that_changed(eaves, opset):
    bundle = Bundle(opset)
    x = bundle.input(2, 3, 4, 5)
    for op in ["Softmax", "LogSoftmax", "Hardmax"]:
        bundle.add(op, x)
        for axis in range(4):
            bundle.add(op, x, axis=axis)
    bundle.add("Dropout", x)
    if opset < 11:
        bundle.add("Clip", x, min=-1.0)
        bundle.add("Clip", x, min=0.0, max=2.0)
    else:
        bundle.add("Dropout", x, np.float32(0.5), np.False_, outputs=2)
    bundle.check(eaves)


def test_subnormal_halves_take_part_in_arithmetic(eaves):
    bundle = Bundle(17)
    halves = bundle.feed(np.float16([6e-8, -3e-6, 6e-5, 6.2e-5]))
    bundle.add("Mul", bundle.step("Cast", halves, to=1), np.float32(1e7))
    model = bundle.model()
    assert_agree(eaves.run(model, bundle.inputs, *FP32, "--device", "cpu"), run_onnxruntime(model, bundle.inputs))


def test_only_pytorchs_atan2_is_zero_at_the_origin(eaves):
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 17]>
        g (float[6] y, float[6] x) => (float[6] angle, float[6] right, float[6] guarded)
          <float zero = {0}, float pi = {3.14159265}, float tiny = {1e-6}> {
            slope = Div(y, x)
            right = Atan(slope)
            above = Add(right, pi)
            below = Sub(right, pi)
            is_above = Greater(y, zero)
            left = Where(is_above, above, below)
            is_left = Less(x, zero)
            angle = Where(is_left, left, right)
            is_tiny = Less(x, tiny)
            guarded = Where(is_tiny, pi, right)
        }""")
    y, x = np.float32([0, 1, 2, -1, -3, 0]), np.float32([0, 0, -1, -2, 1, 4])
    outputs = eaves.run(model, {"y": y, "x": x}, *FP32)
    np.testing.assert_allclose(outputs["angle"], np.arctan2(y, x), rtol=1e-6)
    assert np.isnan(outputs["right"][0])
    assert outputs["guarded"][0] == np.float32(np.pi)
