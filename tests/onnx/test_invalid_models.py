"""Each refusal names the node, and what was expected."""

import numpy as np
import pytest

from bundle import parse

INPUTS = {"x": np.ones((1, 2, 4, 4), np.float32)}


def model_of(body, opset=17, functions=""):
    constants = "<float[3] three = {1, 2, 3}, int64[2] pair = {5, -1}, float[1,3,1,1] w = {1, 2, 3}>"
    return parse(f"g (float[1,2,4,4] x) => (float[] y) {constants} {{ {body} }}", opset, functions)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("[a] t = Add(x, y) [b] y = Relu(t)", ["cycle", "node 'a' (Add)", "node 'b' (Relu)"]),
        ("[a] y = Add(x, ghost)", ["node 'a' (Add)", "'ghost' is missing"]),
        ("t = Relu(x)", ["'y' is missing"]),
        ("[a] y = Relu(x) [b] y = Tanh(x)", ["node 'b' (Tanh) writes tensor 'y'", "node 'a' (Relu)"]),
        ("[a] y = Add(x, three)", ["node 'a' (Add)", "[1, 2, 4, 4]", "[3]"]),
        ("[a] y = Mul(x, pair)", ["node 'a' (Mul)", "float32 and int64"]),
        ("[a] y = Conv(x, w)", ["node 'a' (Conv)", "channels"]),
        ("[a] y = Conv(x)", ["node 'a' (Conv)", "lacks its input 'W'"]),
        ("[a] y = Relu(x, x)", ["node 'a' (Relu)", "2 inputs"]),
        ("[a] y = Reshape(x, pair)", ["node 'a' (Reshape)", "[1, 2, 4, 4]", "[5, -1]"]),
        ("[a] y = Softmax<axis = 4>(x)", ["node 'a' (Softmax)", "axis 4", "4 axes"]),
        ("[a] y = Softmax<axis = 1.0>(x)", ["'axis' must be an integer"]),
        ("[a] y = Squeeze<axes = [0]>(x)", ["node 'a' (Squeeze)", "attribute 'axes'", "this opset"]),
        ("[a] y = Concat(x, x)", ["lacks its attribute 'axis'"]),
        ("[a] y = Transpose<perm = [0, 1, 1, 2]>(x)", ["axis 1 more than once"]),
        ("[a] y = MaxPool<kernel_shape = [2, 2], strides = [0, 1]>(x)", ["'strides' is [0, 1]"]),
        ('[a] y = MaxPool<kernel_shape = [2, 2], auto_pad = "SAME">(x)', ["'SAME'", "SAME_UPPER"]),
        ("y = Shape(x)", ["output 'y' is declared as float32", "int64"]),
    ],
)
def test_invalid_model(eaves, body, words):
    message = eaves.refusal(model_of(body), INPUTS)
    assert all(word in message for word in words), message


def test_all_unsupported_nodes_are_listed_at_once(eaves):
    model = model_of("""
        [unused] nothing = local.Unused(x)
        [first] a = local.Warp(x)
        [second] b = Frobnicate(a)
        c = Cast<to = 7>(x)
        [third] d = StringConcat(c, c)
        [fourth] e = Cast<to = 8>(x)
        f = If(b) <then_branch = p () => (float[] f1) { [fifth] f1 = local.Inner(x) },
                   else_branch = q () => (float[] f2) { f2 = Relu(x) }>
        y = Sum(d, e, f)
    """)
    message = eaves.refusal(model, INPUTS)
    for line in [
        "5 nodes",
        "node 'first' (local.Warp): unknown operator",
        "node 'second' (Frobnicate): unknown operator",
        "node 'third' (StringConcat): strings are out of scope",
        "node 'fourth' (Cast): its 'to' asks for string",
        "node 'fifth' (local.Inner): unknown operator",
    ]:
        assert line in message


def test_outputs_before_an_unsupported_node_can_be_chosen(eaves):
    model = model_of("t = Neg(x) y = local.Warp(t)")
    outputs = eaves.run(model, INPUTS, "--output", "t")
    assert list(outputs) == ["t"]
    assert np.array_equal(outputs["t"], -INPUTS["x"])
    assert "no tensor 'u'" in eaves.refusal(model, INPUTS, "--output", "u")


@pytest.mark.parametrize(("opset", "words"), [(5, "supported from opset 6"), (99, "has opset 99")])
def test_opset_out_of_range(eaves, opset, words):
    assert words in eaves.refusal(model_of("y = Add(x, x)", opset), INPUTS)


def test_recursive_function(eaves):
    function = '<domain: "local", opset_import: ["local": 1]> Again (x) => (y) { y = local.Again(x) }'
    assert "no function may call itself" in eaves.refusal(model_of("y = local.Again(x)", functions=function), INPUTS)
