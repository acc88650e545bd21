"""A small file that asks for too much is refused by name, or left to the run. Each command is held to 2 GiB and to
20 s of processor time, which expanding what it asks for would far exceed."""

import io
import itertools
import os
import resource
import struct
import subprocess
import zipfile

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from PIL import Image

from conftest import BINARY
from graph_defs import Graph, Raw, field, shape_of, uff_file, uff_node

TOO_MANY_NODES = "more than 1000000 nodes"
FLOAT = TensorProto.FLOAT


def held(eaves, *arguments, status):
    def hold():
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    command = [BINARY, *arguments, "--device", "reference", "--threads", "1"]
    done = subprocess.run(command, cwd=eaves.folder, preexec_fn=hold, capture_output=True, text=True, timeout=300)
    assert done.returncode == status, done.stderr[-2000:]
    return done.stderr


def model_of(nodes, shape=(2,), functions=(), **weights):
    x, y = helper.make_tensor_value_info("x", FLOAT, shape), helper.make_tensor_value_info("y", FLOAT, None)
    constants = [onnx.numpy_helper.from_array(np.asarray(array), name) for name, array in weights.items()]
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("own", 1)]
    graph = helper.make_graph(nodes, "g", [x], [y], constants)
    return helper.make_model(graph, opset_imports=opsets, functions=functions).SerializeToString()


def node(op, inputs, output="y", **attributes):
    return helper.make_node(op, inputs, [output], **attributes)


def onnx_functions(depth, calls):
    """Each calls the next so many times."""

    def define(level):
        op, domain = (f"f{level + 1}", "own") if level + 1 < depth else ("Neg", "")
        body = [node(op, [f"t{i}"], f"t{i + 1}", domain=domain) for i in range(calls)]
        return helper.make_function("own", f"f{level}", ["t0"], [f"t{calls}"], body, [])

    return model_of([node("f0", ["x"], domain="own")], functions=[define(level) for level in range(depth)])


def tensorflow_functions(depth):
    graph = Graph()
    inner = graph.define("f", ["a"], lambda g, a: [g.Neg(a)])
    for level in range(depth):
        inner = graph.define(
            f"f{level}", ["a"], lambda g, a, f=inner: [g.PartitionedCall(g.PartitionedCall(a, f=f), f=f)]
        )
    graph.PartitionedCall(graph.placeholder("x", [2]), f=inner)
    return bytes(graph)


def nested_loops(depth, trips):
    def loop(level, given, output):
        kinds = {"i": TensorProto.INT64, "c": TensorProto.BOOL, "v": FLOAT, "w": FLOAT}
        i, c, v, w = (helper.make_tensor_value_info(f"{name}{level}", kind, None) for name, kind in kinds.items())
        names = [v.name, *(f"t{number}" for number in range(16)), w.name]
        sines = [node("Sin", [operand], result) for operand, result in itertools.pairwise(names)]
        nodes = [loop(level + 1, v.name, w.name)] if level + 1 < depth else sines
        return node("Loop", ["trips", "", given], output, body=helper.make_graph(nodes, "b", [i, c, v], [c, w]))

    return model_of([loop(0, "x", "y")], trips=np.int64(trips))


def growing_loops(trips, start, condition, nodes=20):
    """Two nested loops, whose tensor grows in each of their 1,000 iterations, so that neither can stay a loop."""

    def loop(n, given, work):
        body = f"(int64 i{n}, bool c{n}, float[A{n}] v{n}) => (bool d{n}, float[B{n}] w{n})"
        return f"Loop({trips}, {start}, {given}) <body = b {body} {{ d{n} = {condition.format(n)} {work} }}>"

    sines = " ".join(f"t{i + 1} = Sin(t{i})" for i in range(nodes))
    outer = loop(0, "x", "w0 = " + loop(1, "v0", f"t0 = Pad(v1, pads) {sines} w1 = Neg(t{nodes})"))
    constants = "int64 trips = {1000}, bool yes = {1}, int64[2] pads = {0, 1}"
    graph = f"g (float[2] x) => (float[N] y) <{constants}> {{ y = {outer} }}"
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}').SerializeToString()


def tensorflow_loops(depth):
    graph = Graph()
    cond = graph.define("cond", "inv", lambda g, i, n, v: [g.Less(i, n)])
    body = graph.define("body", "inv", lambda g, i, n, v: [g.AddV2(i, 1), n, g.Sin(v)])
    for level in range(depth - 1):
        body = graph.define(
            f"body{level}",
            "inv",
            lambda g, i, n, v, f=body: [g.AddV2(i, 1), n, g.While(0, n, v, cond=cond, body=f) + ":2"],
        )
    given = graph.placeholder("n", [], np.int32), graph.placeholder("x", [2])
    graph.Identity(graph.While(0, *given, cond=cond, body=body) + ":2")
    return bytes(graph)


def repeated_constants(count, size):
    graph = Graph()
    ones = Raw(field(8, field(1, 1) + field(2, shape_of([size])) + field(5, 1.0)))
    graph.AddN(graph.placeholder("x", [size]), *(graph.Const(value=ones) for _ in range(count)))
    return bytes(graph)


def prior_boxes(layers, side):
    grid = {"numLayers": layers, "featureMapShapes": [side] * 6, "aspectRatios": [1.0] * 100, "variance": [0.1] * 4}
    return uff_file([uff_node("priors", "_GridAnchor_TRT", **grid), uff_node("out", "MarkOutput", "priors")])


def with_rank(rank):
    return model_of([node("Transpose", ["x"], "t"), node("Relu", ["t"])], shape=[2, 3] + [1] * (rank - 2))


MODELS_PAST_LIMITS = {
    "nodes in ONNX": (lambda: model_of([]) + field(7, field(1, b"") * 20_000_000), TOO_MANY_NODES),
    "nodes in a GraphDef": (lambda: field(1, field(1, "n")) * 1_000_001, TOO_MANY_NODES),
    "nodes in UFF": (lambda: uff_file([]) + field(4, field(2, b"") * 1_000_001), TOO_MANY_NODES),
    "calls in ONNX": (lambda: onnx_functions(80, calls=2), TOO_MANY_NODES),
    "calls in a GraphDef": (lambda: tensorflow_functions(80), TOO_MANY_NODES),
    "depth of calls": (lambda: onnx_functions(20_000, calls=1), "nest more than 100 deep"),
    "depth of loops": (lambda: nested_loops(9, trips=8), "nest more than 8 deep"),
    "depth of loops in a GraphDef": (lambda: tensorflow_loops(30), "nest more than 8 deep"),
    "loops with counts": (lambda: growing_loops("trips", '""', "Identity(c{})"), TOO_MANY_NODES),
    "a large loop within a loop": (
        lambda: growing_loops("trips", '""', "Identity(c{})", 900),
        "more than 100000 nodes",
    ),
    "loops that hand on their condition": (lambda: growing_loops("trips", "yes", "Identity(c{})"), TOO_MANY_NODES),
    "loops that find their condition": (
        lambda: growing_loops('""', "yes", "Less(i{}, trips)"),
        "more than 100000 nodes",
    ),
    "depth of text": (lambda: b"node { " + b"a { " * 100_000, "less nesting"),
    "rank of an input": (lambda: with_rank(100_000), "100000 axes, and the most is 64"),
    "rank of a result": (lambda: model_of([node("Reshape", ["x", "s"])], s=[2] + [1] * 64), "65 axes"),
    "size of an axis": (lambda: model_of([node("Neg", ["x"])], shape=[1 << 31]), "the largest is 2147483647"),
    "size of a tensor": (lambda: model_of([node("Neg", ["x"])], shape=[1 << 30] * 3), "64 bits"),
    "prior boxes": (lambda: prior_boxes(6, side=1024), "more than 1048576 prior boxes"),
    "maps of prior boxes": (lambda: prior_boxes(-(1 << 63), side=1), "a size for each of several maps"),
    "one repeated constant": (lambda: repeated_constants(1, 1 << 30), "too large to be given by one number"),
    "many repeated constants": (
        lambda: repeated_constants(1000, 1 << 26),
        "repeat single numbers over more than 1.0 GiB",
    ),
}


@pytest.mark.parametrize("kind", MODELS_PAST_LIMITS)
def test_model_past_a_limit(eaves, kind):
    make, words = MODELS_PAST_LIMITS[kind]
    (eaves.folder / "model").write_bytes(make())
    assert words in held(eaves, "build", "model", "-o", "model.engine", status=1)


def doubling(times):
    nodes = [node("Concat", [f"t{i}"] * 2, f"t{i + 1}", axis=i % 2) for i in range(times)]
    return model_of([*nodes, node("Add", ["x", f"t{times}"])], shape=[1], t0=np.ones((1, 1), np.float32))


def wide_weights():
    nodes = [node("ConstantOfShape", ["s"], "w"), node("MatMul", ["x", "w"])]
    return model_of(nodes, shape=[1, 100_000], s=[100_000, 100_000])


def dear_constant():
    pool = node("AveragePool", ["c"], "p", kernel_shape=[4001] * 2, pads=[2000] * 4)
    return model_of([pool, node("Add", ["x", "p"])], shape=[1], c=np.ones((1, 1, 200, 200), np.float32))


MODELS_WITHIN_LIMITS = {
    "rank": lambda: with_rank(64),
    "calls": lambda: onnx_functions(10, calls=2),
    "a constant that keeps doubling": lambda: doubling(36),
    "weights too large to fold": wide_weights,
    "a constant too dear to fold": dear_constant,
    "loops in a GraphDef": lambda: tensorflow_loops(8),
    "loops that their bodies end at once": lambda: growing_loops("trips", '""', "Not(c{})"),
    "loops too many to unroll": lambda: nested_loops(8, trips=8),
}


@pytest.mark.parametrize("kind", MODELS_WITHIN_LIMITS)
def test_model_that_still_builds(eaves, kind):
    (eaves.folder / "model").write_bytes(MODELS_WITHIN_LIMITS[kind]())
    held(eaves, "build", "model", "-o", "model.engine", status=0)


def npy(shape):
    content = io.BytesIO()
    np.lib.format.write_array_header_2_0(content, {"descr": "<f4", "fortran_order": True, "shape": shape})
    return content.getvalue() + bytes(8)


def archive(change):
    """A megabyte of zeros, compressed. `change` gets its entry of the directory, and returns those to write."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("x.npy", bytes(1 << 20))
        file.filelist = change(file.filelist[0])
    return content.getvalue()


def claiming_a_terabyte(entry):
    entry.file_size = 1 << 40
    return [entry]


def jpeg(change):
    content = io.BytesIO()
    Image.new("RGB", (64, 64)).save(content, "JPEG", progressive=True)
    return change(content.getvalue())


def enlarged(picture):
    size = picture.index(b"\xff\xc2") + 5
    return picture[:size] + struct.pack(">HH", 60_000, 60_000) + picture[size + 4 :]


def with_many_scans(picture):
    return picture[:-2] + picture[picture.rindex(b"\xff\xda") : -2] * 1000 + picture[-2:]


INPUTS_PAST_LIMITS = {
    "rank": (lambda: npy((2,) + (1,) * 100_000), "damaged header"),
    "declared size": (lambda: npy((1 << 40,)), "truncated"),
    "unpacked size": (lambda: archive(claiming_a_terabyte), "impossible size"),
    "members that overlap": (lambda: archive(lambda entry: [entry] * 20_000), "longer than itself"),
    "pixels": (lambda: jpeg(enlarged), "60000 by 60000 pixels is too large"),
    "scans": (lambda: jpeg(with_many_scans), "more than 100 scans"),
}


@pytest.mark.parametrize("kind", INPUTS_PAST_LIMITS)
def test_input_past_a_limit(eaves, kind):
    make, words = INPUTS_PAST_LIMITS[kind]
    (eaves.folder / "model").write_bytes(model_of([node("Neg", ["x"])], shape=[1, 3, 8, 8]))
    (eaves.folder / "input").write_bytes(make())
    assert words in held(eaves, "run", "model", "-i", "input", status=1)


def test_external_data_in_a_pipe_is_not_waited_for(eaves):
    model = onnx.load_from_string(model_of([node("Add", ["x", "w"])], w=np.ones(2, np.float32)))
    onnx.save(model, eaves.folder / "model", "protobuf", save_as_external_data=True, location="data", size_threshold=0)
    (eaves.folder / "data").unlink()
    os.mkfifo(eaves.folder / "data")
    assert "no ordinary file" in held(eaves, "build", "model", "-o", "model.engine", status=1)
