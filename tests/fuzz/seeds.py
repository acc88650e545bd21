"""Small, valid files of each kind that eaves reads. `python seeds.py FOLDER` writes them as FOLDER/TARGET/NUMBER."""

import io
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

from conftest import Eaves
from graph_defs import Graph, field, meta_graph, save_checkpoint
from test_control_flow import cond, while_loop
from test_files import dense_uff
from test_tools_on_tensorflow import network

ONNX_GRAPHS = [
    """(float[N, 2, 6, 6] x) => (float[N, 3] y) <float[2, 2, 1, 1] w = {1, 2, 3, 4}, float[2] v = {1, 2},
            float[4] scales = {1, 1, 2, 2}, int64[8] pads = {0, 0, 1, 1, 0, 0, 1, 1},
            float[2, 3] u = {1, 2, 3, 4, 5, 6}> {
        p = Pad <mode = "reflect"> (x, pads)
        c = Conv <strides = [2, 1], dilations = [1, 1], pads = [1, 0, 0, 1], group = 1> (p, w, v)
        b = BatchNormalization <epsilon = 0.1> (c, v, v, v, v)
        t = ConvTranspose <strides = [2, 2], output_padding = [1, 0]> (b, w)
        r = Resize <mode = "linear"> (t, "", scales)
        m = MaxPool <kernel_shape = [2, 3], strides = [2, 2], ceil_mode = 1> (r)
        g = ReduceMean <axes = [2, 3], keepdims = 0> (m)
        d = Gemm <alpha = 0.5, transB = 0> (g, u)
        y = Softmax <axis = -1> (d)
    }""",
    """(float[N, 6] x, int64[2] i) => (float[A, B] y, int64[C, D] z) <int64[1] one = {1}, int64[1] rest = {-1}> {
        s = Shape <start = 0, end = 1> (x)
        shape = Concat <axis = 0> (s, one, rest)
        r = Reshape(x, shape)
        a, b = Split <axis = 2> (r)
        e = Einsum <equation = "nij,nik->njk"> (a, b)
        t = Transpose <perm = [2, 0, 1]> (e)
        cut = Slice(t, one, rest, rest, one)
        g = Gather <axis = 0> (cut, i)
        best, places = TopK <axis = 0> (g, one)
        y = Flatten <axis = 1> (best)
        z = NonZero(y)
    }""",
    """(float[3, 1, 1] x, int64 n, bool go) => (float[3, 1, 1] y, float[T, 3, 1, 1] rows, float[3, 1, 1, 1] h)
            <float[1, 4, 1] w = {1, 2, 3, 4}> {
        y, rows = Loop(n, go, x) <body = b (int64 i, bool c, float[3, 1, 1] v)
                                    => (bool d, float[3, 1, 1] u, float[3, 1, 1] r) {
            d = Identity(c)
            u = If(c) <then_branch = t () => (float[3, 1, 1] p) { p = own.Twice(v) },
                       else_branch = e () => (float[3, 1, 1] q) { q = Neg(v) }>
            r = Sin(u)
        }>
        list = SplitToSequence <axis = 0> (y)
        joined = ConcatFromSequence <axis = 0> (list)
        h = LSTM <hidden_size = 1, direction = "reverse"> (joined, w, w)
    }
    <domain: "own", opset_import: ["": 17]> Twice (a) => (b) { b = Add(a, a) }""",
    """(float[1, 4, 4] boxes, float[1, 2, 4] scores) => (int64[K, 3] kept, float[1, 2, 4] y)
            <int64[1] most = {2}, float[1] overlap = {0.5}, float scale = {0.1}, int8 zero = {3}> {
        kept = NonMaxSuppression <center_point_box = 1> (boxes, scores, most, overlap)
        q = QuantizeLinear(scores, scale, zero)
        y = DequantizeLinear(q, scale, zero)
    }""",
]

GRAPH_TEXT = rb"""# A comment.
    node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
           attr { key: "shape" value { shape { dim { size: -1 } dim { size: 3 } } } } }
    node { name: "c" op: 'Const' unknown { deep: [1, 2] }
           attr { key: "value" value { tensor { dtype: DT_FLOAT tensor_shape { dim { size: 3 } }
                                                float_val: [-1e0, 2.5f] } } } }
    node { name: "d" op: "Const"
           attr { key: "value" value: < tensor { dtype: DT_FLOAT tensor_content: "\000\0" "\x80?" } > } }
    node { name: "y" op: "AddN" input: ["x", "c", "d"] attr { key: "N" value { i: 3 } } }
    versions { producer: 27 }
"""

SCALES = b"""{"format": "eaves-scales", "version": 1, "method": "mse", "samples": 8,
    "tensors": {"x": {"low": -1.5, "high": 2e1, "peak": 30}}, "weights": {}, "input_means": {"y": [0.5, -1]}}"""
TENSORRT_CACHE = b"TRT-8601-EntropyCalibration2\nx: 3c010a14\n(Unnamed Layer* 1) [Convolution]_output: 7f800000\r\n"


def onnx_models():
    header = '<ir_version: 8, opset_import: ["": 17, "own": 1]> g '
    return [onnx.parser.parse_model(header + graph) for graph in ONNX_GRAPHS]


def control_flow():
    graph = Graph()
    x, n = graph.placeholder("x", [2, 3]), graph.placeholder("n", [], np.int32)
    (last,) = while_loop(graph, [x], n, lambda _, i, v: [graph.Sin(v)])
    chosen = cond(graph, graph.Less(n, 3), last, lambda v, _: graph.Neg(v), lambda v, _: graph.Exp(v))
    graph.PartitionedCall(chosen, f=graph.define("f", ["a"], lambda g, a: [g.Transpose(a, [1, 0])]))
    return graph


def saved_model():
    graph = Graph()
    y = graph.StatefulPartitionedCall(
        graph.placeholder("x", [-1, 3]), f=graph.define("f", ["a"], lambda g, a: [g.Neg(a)])
    )
    signatures = {"serving_default": ({"x": ("x", [-1, 3])}, {"y": (y, [])})}
    return field(1, 1) + field(2, meta_graph(graph, ["serve"], signatures))


def checkpoint(folder):
    save_checkpoint(folder, {"layer/bias": np.zeros(3, np.int32), "layer/weights": np.zeros((4, 3), np.float32)})
    return (folder / "variables.index").read_bytes()


def saved(save, *arrays, **named):
    content = io.BytesIO()
    save(content, *arrays, **named)
    return content.getvalue()


def all_seeds():
    """By target."""
    a, b = np.ones((2, 3), ">f4", order="F"), np.arange(5)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        return {
            "onnx": [model.SerializeToString() for model in onnx_models()],
            "graph_def": [network(folder).read_bytes(), bytes(control_flow())],
            "graph_text": [GRAPH_TEXT],
            "saved_model": [saved_model()],
            "uff": [dense_uff()],
            "checkpoint": [checkpoint(folder / "variables")],
            "engine": [Eaves(folder, "cpu").build(model, "--effort", "0").read_bytes() for model in onnx_models()],
            "scales": [SCALES, TENSORRT_CACHE],
            "npy": [saved(np.save, a), saved(np.save, b)],
            "npz": [saved(np.savez, a=a, b=b), saved(np.savez_compressed, a=a, b=b)],
        }


def write(folder, contents):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / str(number) for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    return paths


if __name__ == "__main__":
    for target, contents in all_seeds().items():
        write(Path(sys.argv[1], target), contents)
