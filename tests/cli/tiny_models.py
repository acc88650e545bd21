"""Models just large enough to test the command around them."""

import numpy as np
import onnx
from onnx import helper


def parse(graph):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17, "acme": 1]> g {graph}')


def identity(inputs):
    """Returns each input NAME, given as (dtype, shape), as the output NAME'."""

    def declare(suffix):
        return [
            helper.make_tensor_value_info(name + suffix, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
            for name, (dtype, shape) in inputs.items()
        ]

    nodes = [helper.make_node("Identity", [name], [name + "'"]) for name in inputs]
    graph = helper.make_graph(nodes, "g", declare(""), declare("'"))
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def random(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


RELU = parse("(float[N, 4] x) => (float[N, 4] y) { negated = Neg(x) y = Relu(negated) }")
SUM = parse("(float[N, 4] a, float[N, 4] b) => (float[N, 4] y) { y = Add(a, b) }")
ANY_SIZE = parse("(float[N, 3, height, width] x) => (float[N, 3, height, width] y) { y = Relu(x) }")
