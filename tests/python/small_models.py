"""Models for the tests of the Python package, and what they must compute."""

import numpy as np
import onnx

WEIGHTS = np.random.default_rng(0).standard_normal((4, 3), np.float32)


def parse(graph, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17, "acme": 1]> g {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    return model


def rows(count):
    return np.random.default_rng(count).standard_normal((count, 4), np.float32)


def assert_layer(y, x):
    np.testing.assert_allclose(y, np.maximum(x @ WEIGHTS, 0), rtol=1e-5, atol=1e-6, strict=True)


LAYER = parse("(float[N, 4] x) => (float[N, 3] y) { sums = MatMul(x, w) y = Relu(sums) }", w=WEIGHTS)
LOOKUP = parse("(int64[N] i) => (float[N, 3] y) { y = Gather(w, i) }", w=WEIGHTS)
NONZERO = parse("(float[N] x) => (float[N] y, int64[1, count] where) { y = Neg(x) where = NonZero(x) }")
