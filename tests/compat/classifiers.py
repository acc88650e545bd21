"""One small classifier as ONNX, whose images are CHW, and as UFF and a frozen graph, whose images are HWC."""

import numpy as np

from conftest import run_onnxruntime
from graph_defs import Graph, uff_file, uff_node
from small_models import parse

_random = np.random.default_rng(0)
IMAGES = _random.standard_normal((30, 3, 12, 10), np.float32)
FIRST = _random.standard_normal((32, 3, 3, 3), np.float32) / 5
SECOND = _random.standard_normal((64, 32, 3, 3), np.float32) / 17
LAST = _random.standard_normal((12 * 10 * 64, 10), np.float32) / 88


def onnx_classifier(batch="N"):
    return parse(
        f"""(float[{batch}, 3, 12, 10] image) => (float[{batch}, 10] scores) {{
            [first] a = Conv<pads = [1, 1, 1, 1]>(image, w1)
            features = Relu(a)
            [second] b = Conv<pads = [1, 1, 1, 1]>(features, w2)
            c = Relu(b)
            d = Transpose<perm = [0, 2, 3, 1]>(c)
            e = Flatten(d)
            [last] scores = MatMul(e, w3)
        }}""",
        w1=FIRST,
        w2=SECOND,
        w3=LAST,
    )


def uff_classifier():
    def constant(name, array):
        return uff_node(name, "Const", shape=list(array.shape), values=np.ascontiguousarray(array))

    return uff_file(
        [
            uff_node("image", "Input", shape=[1, 12, 10, 3]),
            constant("w1", FIRST.transpose(2, 3, 1, 0)),
            constant("w2", SECOND.transpose(2, 3, 1, 0)),
            constant("w3", LAST),
            uff_node("a", "Conv", "image", "w1", implicit_padding="same"),
            uff_node("features", "Activation", "a", func="relu"),
            uff_node("b", "Conv", "features", "w2", implicit_padding="same"),
            uff_node("c", "Activation", "b", func="relu"),
            uff_node("e", "Flatten", "c"),
            uff_node("scores", "FullyConnected", "e", "w3"),
            uff_node("MarkOutput_0", "MarkOutput", "scores"),
        ]
    )


def frozen_classifier():
    graph = Graph()
    x = graph.placeholder("image", [-1, 12, 10, 3])
    for weights in (FIRST, SECOND):
        x = graph.Relu(graph.Conv2D(x, weights.transpose(2, 3, 1, 0), strides=[1, 1, 1, 1], padding="SAME"))
    graph.MatMul(graph.Reshape(x, [-1, len(LAST)]), LAST, name="scores")
    return bytes(graph)


def assert_scores(scores, images, tolerance=2e-3):
    """The default allows for TF32."""
    expected = run_onnxruntime(onnx_classifier(), {"image": images})["scores"]
    assert scores.shape == expected.shape
    np.testing.assert_allclose(scores, expected, rtol=0, atol=tolerance * np.abs(expected).max(), equal_nan=False)
