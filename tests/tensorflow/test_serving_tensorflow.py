"""Custom operators, frames and refitting on TensorFlow's graphs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import eaves
from conftest import DEVICE
from graph_defs import Graph

X = np.random.default_rng(0).standard_normal((2, 4), np.float32)


@pytest.mark.parametrize(
    "functions",
    [
        {"decompose": lambda ops, x, *, by, **_: (ops.Add(x, by), ops.Neg(x))},
        {"infer": lambda x, **_: (x, x), "host": lambda x, *, by, **_: (x + by, -x)},
    ],
)
def test_a_custom_operator(functions):
    graph = Graph()
    pair = graph.Shift(graph.placeholder("x", (2, 4)), by=1.5, T=np.float32)
    graph.Mul(pair, f"{pair}:1", name="y")
    eaves.register_operator("Shift", **functions)
    try:
        assert_allclose(eaves.build(bytes(graph), device=DEVICE).run({"x": X})["y"], (X + 1.5) * -X, rtol=1e-6)
    finally:
        eaves.unregister_operator("Shift")


def test_frames_and_new_weights():
    def pointwise(filters):
        graph = Graph()
        weights = graph.add("Const", name="filters", value=filters)
        graph.Conv2D(graph.placeholder("x", (-1, 6, 8, 3)), weights, strides=[1] * 4, padding="SAME", name="y")
        return bytes(graph)

    old, new = np.random.default_rng(1).standard_normal((2, 1, 1, 3, 5), np.float32)
    options = {"device": DEVICE, "precision": "fp32", "input_formats": {"x": "uint8:nhwc:bgr"}}
    engine = eaves.build(pointwise(old), shapes={"x": (1, 12, 16, 3)}, **options)
    frame = np.full((1, 12, 16, 3), [51, 102, 255], np.uint8)
    for source in ({"filters": new}, pointwise(new)):
        expected = np.broadcast_to([1, 0.4, 0.2] @ new, (1, 6, 8, 5))
        assert_allclose(eaves.refit(engine, source).run({"x": frame})["y"], expected, atol=1e-5)
