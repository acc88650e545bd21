"""The layers' padding and coordinate rules, against NumPy."""

import json

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from graph_defs import Graph

pytestmark = pytest.mark.fp32

RANDOM = np.random.default_rng(3)
IMAGE = RANDOM.normal(size=(2, 6, 9, 3)).astype(np.float32)
FILTER = RANDOM.normal(size=(3, 3, 3, 2)).astype(np.float32)


def run(eaves, op, *inputs, **attributes):
    graph = Graph()
    graph.add(op, graph.placeholder("x", [-1, -1, -1, 3]), *inputs, name="y", **attributes)
    return eaves.run(graph.save(eaves.folder), {"x": IMAGE})["y"]


def windows(fill):
    """3x3 at stride 2 with SAME padding, which is uneven for the 6 rows and even for the 9 columns."""
    padded = np.pad(IMAGE, [(0, 0), (0, 1), (1, 1), (0, 0)], constant_values=fill)
    return sliding_window_view(padded, (3, 3), (1, 2))[:, ::2, ::2]


@pytest.mark.parametrize(
    ("op", "inputs", "expected"),
    [
        ("Conv2D", [FILTER], np.einsum("nhwcij,ijck->nhwk", windows(0), FILTER)),
        ("DepthwiseConv2dNative", [FILTER], np.einsum("nhwcij,ijck->nhwck", windows(0), FILTER).reshape(2, 3, 5, 6)),
        ("MaxPool", [], np.nanmax(windows(np.nan), (4, 5))),
        ("AvgPool", [], np.nanmean(windows(np.nan), (4, 5))),
    ],
)
def test_same_padding(eaves, op, inputs, expected):
    actual = run(eaves, op, *inputs, ksize=[1, 3, 3, 1], strides=[1, 2, 2, 1], padding="SAME")
    np.testing.assert_allclose(actual, expected, atol=1e-5 if eaves.device == "reference" else 1e-2)


@pytest.mark.parametrize(
    ("flag", "position"),
    [
        ("none", lambda i, old, new: i * old / new),
        ("align_corners", lambda i, old, new: i * (old - 1) / (new - 1)),
        ("half_pixel_centers", lambda i, old, new: (i + 0.5) * old / new - 0.5),
    ],
)
def test_resize(eaves, flag, position):
    expected = IMAGE
    for axis, new in (1, 11), (2, 4):
        old = IMAGE.shape[axis]
        weights = [np.interp(position(np.arange(new), old, new), np.arange(old), row) for row in np.eye(old)]
        expected = np.moveaxis(np.tensordot(expected, weights, (axis, 0)), -1, axis)
    np.testing.assert_allclose(run(eaves, "ResizeBilinear", [11, 4], **{flag: True}), expected, atol=1e-5)


@pytest.mark.parametrize("is_training", [False, True])
def test_batch_norm(eaves, is_training):
    scale, offset, mean, variance = RANDOM.uniform(0.5, 2, (4, 3)).astype(np.float32)
    actual = run(
        eaves, "FusedBatchNormV3", scale, offset, mean, variance, **({} if is_training else {"is_training": False})
    )
    if is_training:
        mean, variance = IMAGE.mean((0, 1, 2)), IMAGE.var((0, 1, 2))
    np.testing.assert_allclose(actual, (IMAGE - mean) / np.sqrt(variance + 1e-4) * scale + offset, atol=1e-5)


def test_subscripts(eaves):
    masks = {"ellipsis_mask": 2, "new_axis_mask": 4, "shrink_axis_mask": 1, "end_mask": 8}
    actual = run(eaves, "StridedSlice", [-1, 0, 0, 7, 1], [0, 0, 0, 0, 99], [1, 1, 1, -3, 1], **masks)
    np.testing.assert_array_equal(actual, IMAGE[-1, ..., None, 7::-3, 1:99])


@pytest.mark.parametrize("op", ["FakeQuantWithMinMaxVars", "QuantizeAndDequantizeV2"])
def test_layers_trained_for_quantisation_multiply_integers(eaves, op):
    image = RANDOM.normal(size=(1, 6, 6, 16)).astype(np.float32)
    weights = RANDOM.normal(size=(3, 3, 16, 16)).astype(np.float32)
    graph = Graph()

    def quantised(node, values, low, high):
        """Both ranges have steps of 1/32."""
        ends = graph.constant(np.float32(low / 32)), graph.constant(np.float32(high / 32))
        flags = {"range_given": True} if op == "QuantizeAndDequantizeV2" else {}
        return graph.add(op, node, *ends, **flags), np.round(values * 32).clip(low, high) / 32

    ends = (-55, 200) if op == "FakeQuantWithMinMaxVars" else (-128, 127)
    x, x_values = quantised(graph.placeholder("x", list(image.shape)), image, *ends)
    w, w_values = quantised(graph.constant(weights), weights, -128, 127)
    graph.add("Conv2D", x, w, name="y", strides=[1, 1, 1, 1], padding="SAME")
    patches = sliding_window_view(np.pad(x_values, [(0, 0), (1, 1), (1, 1), (0, 0)]), (3, 3), (1, 2))
    path = graph.save(eaves.folder)
    np.testing.assert_allclose(
        eaves.run(path, {"x": image})["y"], np.einsum("nyxcij,ijck->nyxk", patches, w_values), atol=1e-4
    )
    steps = json.loads(eaves.command("explain", path, "--json", "--device", "cpu", "--effort", "0").stdout)["steps"]
    assert {step["precision"] for step in steps if step["own_flops"]} == {"int8"}
