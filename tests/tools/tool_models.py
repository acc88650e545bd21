"""What the tests of inspect, compare, extract and convert share."""

import numpy as np
import onnx

HOSTILE = "<b>\x1b[2J\n\u202e\x9b</b>"
HOSTILE_SHOWN = r"<b>\x1b[2J\n\xe2\x80\xae\xc2\x9b</b>"


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def parse(graph, opset=17, functions="", **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "acme": 1]> g {graph} {functions}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    for node in model.graph.node:
        node.name = f"{node.output[0]}_node"
        if not node.domain:
            node.ClearField("domain")  # As exporters leave it. Messages compare unequal otherwise.
    return model


def residual():
    return parse(
        """(float[N, 3, 8, 8] image) => (float[N, 5] scores) {
            stem = Conv <pads = [1, 1, 1, 1]> (image, w1)
            branch = Conv <pads = [1, 1, 1, 1]> (stem, w2)
            joined = Add(branch, stem)
            active = Relu(joined)
            flat = Flatten(active)
            scores = MatMul(flat, w3)
        }""",
        w1=normal(4, 3, 3, 3),
        w2=normal(4, 4, 3, 3),
        w3=normal(256, 5),
    )


def with_unknown_middle():
    return parse("(float[2, 3] x) => (float[2, 3] y) { a = Neg(x) b = acme.Magic <level = 3> (a) y = Relu(b) }")


def renamed(model, old, new):
    for node in model.graph.node:
        node.name = node.name.replace(f"{old}_node", new)
        for names in (node.input, node.output):
            names[:] = [new if name == old else name for name in names]
    for value in (*model.graph.input, *model.graph.output):
        value.name = new if value.name == old else value.name
    return model


def assert_stays_text(printed):
    assert all(line.isprintable() for line in printed.split("\n"))
    assert HOSTILE_SHOWN in printed
