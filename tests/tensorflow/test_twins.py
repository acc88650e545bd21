"""A channels-last TensorFlow network must end in the same plan as its channels-first ONNX twin."""

import numpy as np
import onnx
import pytest

import models
from graph_defs import Graph

pytestmark = pytest.mark.fp32


def windowed(attributes, *names):
    """The attributes of an ONNX window as TensorFlow's, with explicit padding."""
    top, left, bottom, right = attributes.get("pads", [0] * 4)
    lists = {"strides": attributes.get("strides", [1, 1]), "ksize": attributes.get("kernel_shape")}
    padding = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, top, bottom, left, right, 0, 0]}
    return padding | {name: [1, *lists[name], 1] for name in names}


def twin_of(model):
    """A benchmark network as a frozen graph."""
    graph = Graph()
    tensors = {weight.name: onnx.numpy_helper.to_array(weight) for weight in model.graph.initializer}
    channels, *size = (axis.dim_value for axis in model.graph.input[0].type.tensor_type.shape.dim[1:])
    tensors["image"] = graph.placeholder("image", [1, *size, channels])

    def conv(a, x, weights, bias=None):
        op, order = ("DepthwiseConv2dNative", (2, 3, 0, 1)) if a.get("group", 1) > 1 else ("Conv2D", (2, 3, 1, 0))
        y = graph.add(op, x, weights.transpose(order), **windowed(a, "strides"))
        return y if bias is None else graph.BiasAdd(y, bias)

    rules = {
        "Add": lambda _, x, y: graph.AddV2(x, y),
        "BatchNormalization": lambda a, *x: graph.FusedBatchNormV3(
            *x, is_training=False, epsilon=a.get("epsilon", 1e-5)
        ),
        "Clip": lambda _, x, *__: graph.Relu6(x),
        "Conv": conv,
        "Flatten": lambda _, x: graph.Reshape(x, [1, -1]),
        "Gemm": lambda a, x, w, b: graph.BiasAdd(graph.MatMul(x, w, transpose_b=bool(a.get("transB"))), b),
        "GlobalAveragePool": lambda _, x: graph.Mean(x, [1, 2]),
        "MaxPool": lambda a, x: graph.MaxPool(x, **windowed(a, "strides", "ksize")),
    }
    for node in model.graph.node:
        attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        rule = rules.get(node.op_type, lambda _, x, op=node.op_type: graph.add(op, x))
        tensors[node.output[0]] = rule(attributes, *(tensors[name] for name in node.input))
    return graph


def layers_of(eaves, model, *options):
    """A first step that only turns the input into the first layer's layout is left out."""
    steps = [step[:2] for step in eaves.steps(model, "--effort", "0", *options)]
    return steps[1:] if steps[0][1] == "map" else steps


NETWORKS = ["fcn", "resnet50", "mobilenet_v2"]
ON_GPU = ("--device", "cuda", "--precision", "fp16")


@pytest.mark.parametrize(
    ("network", "options"),
    [(network, ("--device", "cpu")) for network in NETWORKS]
    + [pytest.param(network, ON_GPU, marks=pytest.mark.gpu) for network in NETWORKS],
)
def test_twins_have_the_same_steps(eaves, network, options):
    model, image = models.build(network, small=True), models.image(network, 1, small=True)
    frozen = twin_of(model).save(eaves.folder)
    shape = "image=" + "x".join(map(str, image.shape))
    assert layers_of(eaves, frozen, *options) == layers_of(eaves, model, "--shape", shape, *options) != []
    if "cpu" in options:
        (expected,) = eaves.run(model, {"image": image}, *options).values()
        (actual,) = eaves.run(frozen, {"image": image.transpose(0, 2, 3, 1)}, *options).values()
        np.testing.assert_allclose(actual.ravel(), expected.ravel(), atol=1e-5 * np.ptp(expected))
