import numpy as np
from onnx import TensorProto, numpy_helper

from bundle import Bundle, Free, floats

END = np.iinfo(np.int64).max
SLICES = [(1, 3, 1), (0, END, 2), (-2, END, 1), (1, -1, 1), (-1, -END, -1), (END, 0, -2), (3, 1, 1), (-99, 99, 3)]


def add_rearrangements(bundle, x):
    """For a tensor of shape [n, 8, h, w], where h and w are even."""
    for shape in [[0, -1], [-1, 2, 4], [0, 2, 4, -1], [-1]]:
        bundle.add("Reshape", x, shape)
    for axis in [0, 1, -1, 4]:
        bundle.add("Flatten", x, axis=axis)
    bundle.add("Transpose", x)
    bundle.add("Transpose", x, perm=[0, 2, 3, 1])
    bundle.add("Squeeze", bundle.add("Unsqueeze", x, [-1, 1]), [1])
    bundle.add("Expand", x, [2, 1, 1, 1, 1])
    bundle.add("Tile", x, [2, 1, 1, 3])
    bundle.add("Concat", x, bundle.step("Neg", x), x, axis=-2)
    bundle.add("Split", x, [1, 7], axis=1, outputs=2)
    bundle.add("Split", x, num_outputs=3, axis=1, outputs=3)
    bundle.add("Split", x, num_outputs=2, axis=3, outputs=2)
    bundle.add("Gather", x, -1, axis=2)
    bundle.add("Gather", x, bundle.input(2, 3, low=-8, high=8, dtype=np.int32), axis=1)
    bundle.add("SpaceToDepth", x, blocksize=2)
    for mode in ["DCR", "CRD"]:
        bundle.add("DepthToSpace", x, blocksize=2, mode=mode)
    for start, end, step in SLICES:
        bundle.add("Slice", x, [start], [end], [-1], [step])
    bundle.add("Slice", x, [0, 2], [1, 5])
    for mode in ["constant", "reflect", "edge", "wrap"]:
        bundle.add("Pad", x, [0, 0, 1, 3, 0, 0, 2, 0], mode=mode)
    bundle.add("Pad", x, [1, -1, -2, 2], bundle.input(), [1, -1])


def test_rearrangements(eaves):
    bundle = Bundle(19)
    add_rearrangements(bundle, bundle.input(2, 8, 4, 6))
    bundle.add("Squeeze", bundle.input(1, 3, 1))
    bundle.add("Reshape", bundle.input(0, 3), [3, 0], allowzero=1)
    bundle.add("Concat", bundle.input(0, 3), bundle.input(2, 3), axis=0)
    bundle.check(eaves)


def test_rearrangements_of_free_sizes(eaves):
    bundle = Bundle(19)
    add_rearrangements(bundle, bundle.input(Free("n", 2), 8, Free("h", 6), Free("w", 8)))
    bundle.check_symbolically(eaves)


def test_parameters_that_were_attributes(eaves):
    bundle = Bundle(9)
    x = bundle.input(2, 1, 4, 6)
    bundle.add("Squeeze", x, axes=[1])
    bundle.add("Unsqueeze", x, axes=[0, 3])
    bundle.add("Slice", x, starts=[1, -3], ends=[99, -1], axes=[2, 3])
    bundle.add("Split", x, split=[1, 3], axis=2, outputs=2)
    bundle.add("Split", x, axis=3, outputs=3)
    bundle.add("Pad", x, pads=[0, 0, 1, 2, 0, 0, 0, 1], value=1.5)
    bundle.check(eaves)


def test_constants(eaves):
    bundle = Bundle(17)
    for value in [{"value_int": -4}, {"value_float": 0.1}, {"value_ints": [1, 2]}, {"value_floats": [0.5, -1.0]}]:
        bundle.add("Constant", **value)
    bundle.add("Constant", value=numpy_helper.from_array(bundle.weights(2, 3)))
    bundle.add("ConstantOfShape", [2, 3])
    bundle.add("Range", 10, 3, -3)
    bundle.add("Range", 3, 3, 1)
    bundle.add("Range", *floats(0.5, 2, 0.4))
    bundle.add("Identity", bundle.input(3))
    bundle.check(eaves)


def test_shape_arithmetic(eaves):
    """The ways in which PyTorch and tf2onnx compute a shape from another."""
    bundle = Bundle(17)
    step = bundle.step
    x = bundle.input(Free("n", 3), 4, Free("h", 5), Free("w", 6))
    shape = bundle.add("Shape", x)
    n, h, w = (step("Gather", shape, [axis]) for axis in [0, 2, 3])
    bundle.add("Size", x)
    bundle.add("Shape", x, start=1, end=-1)
    bundle.add("Reshape", x, step("Concat", n, [2, -1], step("Mul", h, w), axis=0))
    bundle.add("Slice", x, [0], step("Div", h, [2]), [2])
    bundle.add("Pad", x, step("Concat", [0] * 7, step("Mod", step("Neg", w), [4]), axis=0))
    bundle.add("ConstantOfShape", shape, value=numpy_helper.from_array(np.array([7], np.int32)))
    bundle.add("Range", 0, step("Squeeze", w, [0]), 1)
    bundle.add("Range", np.float32(0), step("Cast", step("Squeeze", h, [0]), to=TensorProto.FLOAT), np.float32(1))

    wanted = step("Concat", n, [-1, -1], axis=0)
    ones = step("ConstantOfShape", step("Shape", wanted), value=numpy_helper.from_array(np.array([1])))
    bundle.add("Expand", bundle.weights(1, 2, 3), step("Where", step("Equal", wanted, step("Neg", ones)), ones, wanted))

    narrow = step("Cast", shape, to=TensorProto.INT32)
    area = step("ReduceProd", step("Slice", narrow, [1], [4]))
    rows = step("Cast", step("Concat", step("Slice", narrow, [0], [1]), area, axis=0), to=TensorProto.INT64)
    bundle.add("Add", step("Reshape", x, rows), step("Flatten", x))

    doubled = step("Floor", step("Mul", step("Cast", shape, to=TensorProto.FLOAT), floats(1, 1, 2, 2)))
    bundle.add("Resize", x, "", "", step("Cast", doubled, to=TensorProto.INT64))
    bundle.check_symbolically(eaves)


def test_sizes_that_pytorch_computes_in_floats(eaves):
    """Each step pads as TensorFlow's SAME does, and halves the length."""
    bundle = Bundle(17)
    x = bundle.input(1, 1, Free("length", 21))
    one, two = np.float32(1), np.float32(2)
    for _ in range(12):
        length = bundle.step("Cast", bundle.step("Shape", x, start=2), to=1)
        covered = bundle.step("Add", bundle.step("Mul", bundle.step("Ceil", bundle.step("Div", length, two)), two), one)
        missing = bundle.step("Clip", bundle.step("Sub", covered, length), np.float32(0))
        before = bundle.step("Cast", bundle.step("Div", missing, two), to=7)
        after = bundle.step("Cast", bundle.step("Sub", missing, bundle.step("Cast", before, to=1)), to=7)
        pads = bundle.step("Concat", [0, 0], before, [0, 0], after, axis=0)
        x = bundle.add("Conv", bundle.step("Pad", x, pads), bundle.weights(1, 1, 3, low=0.5), strides=[2])
    negative = bundle.step("Div", bundle.step("Neg", bundle.step("Cast", bundle.step("Size", "input0"), to=1)), two)
    for rounded in (negative, bundle.step("Floor", negative), bundle.step("Ceil", negative)):
        bundle.add("Range", bundle.step("Cast", rounded, to=7), 0, 1)
    bundle.check_symbolically(eaves)


def test_operators_that_left_the_standard(eaves):
    bundle = Bundle(8)
    image = bundle.input(2, 3, 6, 7)
    for op in ("Affine", "ParametricSoftplus", "ScaledTanh"):
        bundle.add(op, image, alpha=0.5, beta=1.5)
    bundle.add("ThresholdedRelu", image, alpha=0.5)
    bundle.add("ImageScaler", image, scale=0.25, bias=[1.0, 2.0, 3.0])
    bundle.add("Crop", image, border=[1, 2, 3, 0])
    bundle.add("Crop", image, border=[1, 2, 0, 0], scale=[3, 4])
    bundle.add("DynamicSlice", image, [1, -3], [5, 99], [2, 3])
    bundle.check(eaves)


def test_a_free_size_must_split_evenly(eaves):
    bundle = Bundle(13)
    bundle.add("Split", bundle.input(Free("n", 5)), outputs=2)
    engine = eaves.build(bundle.model(), "--dim", "n=2,4,8", "--effort", "0")
    assert "(Split)" in eaves.refusal(engine, bundle.inputs)
    assert [part.tolist() for part in eaves.run(engine, {"input0": floats(1, 2)}).values()] == [[1], [2]]
