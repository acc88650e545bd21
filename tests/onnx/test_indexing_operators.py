"""Gathers, scatters, sorting and selection."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto

from bundle import Bundle, Free, floats, parse


def add_indexing(bundle, x):
    """For a tensor of shape [n, 5, 6], where n is at least 2."""
    bundle.add("GatherElements", x, bundle.indices(2, 7, 4, size=5), axis=1)
    bundle.add("GatherND", x, bundle.indices(3, 4, 2, size=2))
    for reduction in ["add", "mul", "min", "max"]:
        bundle.add(
            "ScatterElements", x, bundle.indices(2, 3, 9, size=6), bundle.input(2, 3, 9), axis=-1, reduction=reduction
        )
    bundle.add("ScatterElements", x, bundle.feed(np.array([[[4, 0], [-2, 1]]])), bundle.input(1, 2, 2), axis=1)
    bundle.add("ScatterND", x, bundle.feed(np.array([[1, -1], [0, 2]])), bundle.input(2, 6))
    bundle.add("ScatterND", x, bundle.indices(9, 3, size=2), bundle.input(9), reduction="add")
    for upper in [0, 1]:
        bundle.add("Trilu", x, bundle.feed(np.array(-1)), upper=upper)
    for axis, exclusive, reverse in itertools.product([0, -1], [0, 1], [0, 1]):
        bundle.add("CumSum", x, axis, exclusive=exclusive, reverse=reverse)
    ties = bundle.step("Round", x)
    for largest in [0, 1]:
        bundle.add("TopK", ties, [4], axis=1, largest=largest, outputs=2)
    bundle.add("CenterCropPad", x, [2, 9], axes=[1, 2])
    bundle.add("EyeLike", bundle.step("Flatten", x), k=1, dtype=TensorProto.INT32)


def test_indexing(eaves):
    bundle = Bundle(18)
    x = bundle.input(4, 5, 6)
    add_indexing(bundle, x)
    bundle.add("GatherND", x, bundle.indices(4, 3, 1, size=5), batch_dims=1)
    bundle.add("OneHot", bundle.input(2, 3, low=-7, high=7, dtype=np.int64), 5, floats(-1, 2), axis=1)
    bundle.add("ReverseSequence", x, bundle.feed(np.array([4, 1, 0, 2, 3])))
    bundle.add("TopK", bundle.input(3, 300, low=0, high=40, dtype=np.int64), [300], outputs=2)
    bundle.add("Col2Im", bundle.input(2, 12, 18), [5, 8], [2, 3], strides=[2, 1], dilations=[1, 2], pads=[1, 1, 0, 1])
    for order in [0, 1]:
        window = {"kernel_shape": [2, 3], "strides": [2, 3]}
        pooled = bundle.add("MaxPool", bundle.input(2, 2, 6, 9), storage_order=order, outputs=2, **window)
        bundle.add("MaxUnpool", *pooled, **window)
    bundle.check(eaves)


def test_indexing_of_free_sizes(eaves):
    bundle = Bundle(18)
    add_indexing(bundle, bundle.input(Free("n", 4), 5, 6))
    bundle.check_symbolically(eaves)


def test_sizes_that_depend_on_data(eaves):
    bundle = Bundle(18)
    x = bundle.step("Round", bundle.input(4, 5, 3, low=-0.8, high=0.8))
    bundle.add("GatherND", x, bundle.step("Transpose", bundle.add("NonZero", x)))
    bundle.add("NonZero", bundle.feed(np.zeros((2, 3), np.float32)))
    bundle.add("Compress", x, bundle.feed(np.array([True, False, True])), axis=1)
    for ordered in [0, 1]:
        bundle.add("Unique", x, sorted=ordered, outputs=4)
        bundle.add("Unique", bundle.step("Reshape", x, [2, 30]), axis=1, sorted=ordered, outputs=4)
    boxes, scores = bundle.input(2, 50, 4, low=0, high=1), bundle.input(2, 3, 50)
    for centred in [0, 1]:
        bundle.add("NonMaxSuppression", boxes, scores, [9], floats(0.2), floats(0.5), center_point_box=centred)
    bundle.add("NonMaxSuppression", boxes, scores, bundle.feed(np.array([2**62])), floats(0.4))
    bundle.check(eaves)


def test_shapes_and_axes_that_are_inputs(eaves):
    bundle = Bundle(18)
    x = bundle.input(4, 1, 6)

    def given(*values):
        return bundle.feed(np.array(values))

    bundle.add("Add", bundle.add("Reshape", x, given(0, -1, 2)), bundle.input(3, 1))
    bundle.add("Reshape", x, bundle.step("Concat", [2], given(3), [-1], axis=0))
    bundle.add("Expand", x, given(2, 1, 3, 1))
    bundle.add("Tile", x, given(1, 2, 3))
    bundle.add("Slice", x, given(-1, 1), given(-99, 2**62), given(2, 0), given(-2, 1))
    bundle.add("Pad", x, given(1, 2), "", given(-1), mode="reflect")
    bundle.add("Unsqueeze", bundle.add("Squeeze", x, given(-2)), given(3, 0))
    bundle.add("Split", x, given(1, 5), axis=2, outputs=2)
    bundle.add("ReduceMax", x, given(-1, 1), keepdims=0)
    bundle.add("CumSum", x, bundle.feed(np.array(2)))
    bundle.add("TopK", x, given(2), outputs=2)
    bundle.add("Range", *(bundle.feed(np.array(bound, np.float32)) for bound in [3, -1, -0.75]))
    bundle.add("Resize", x, "", bundle.feed(floats(1, 1, 1.7)), mode="linear")
    bundle.check(eaves)


@pytest.mark.parametrize(
    "node",
    [
        "y = GatherElements(x, i)",
        "y = GatherND(x, i)",
        "y = ScatterElements(x, i, u)",
        "v = Reshape(u, one) y = ScatterND(x, i, v)",
    ],
)
def test_an_index_out_of_range_fails_the_run(eaves, node):
    shape = "1,1" if "Elements" in node else "1,2"
    model = parse(
        f"g (float[3,3] x, int64[{shape}] i) => (float[] y) <float[1,1] u = {{1}}, int64[1] one = {{1}}> {{ {node} }}"
    )
    indices = np.array([[3]] if "Elements" in node else [[0, 3]])
    assert "out of range" in eaves.refusal(model, {"x": np.ones((3, 3), np.float32), "i": indices})
