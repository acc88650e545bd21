"""No text of a model's becomes part of a kernel's source, or of the path of a file that eaves writes."""

import re

import numpy as np
import onnx
import pytest

pytestmark = pytest.mark.nvrtc

GRAPH = """<ir_version: 8, opset_import: ["": 17]>
    g (float[N, 8, H, 6] x, int64[N] i) => (float[N, K] y) {
        c = Conv <pads = [1, 1, 1, 1]> (x, w)
        r = Relu(c)
        m = ReduceMean <axes = [2, 3], keepdims = 0> (r)
        s = Softmax(m)
        y = Gather(s, i)
    }"""


def named(spell):
    """The model, with every name and every other text that it can hold put through `spell`."""
    model = onnx.parser.parse_model(GRAPH)
    graph = model.graph
    graph.initializer.append(onnx.numpy_helper.from_array(np.ones((8, 8, 3, 3), np.float32), "w"))
    for node in graph.node:
        node.name = node.doc_string = spell(node.op_type)
        node.input[:], node.output[:] = map(spell, list(node.input)), map(spell, list(node.output))
    for tensor in (*graph.input, *graph.output):
        for size in tensor.type.tensor_type.shape.dim:
            if size.dim_param:
                size.dim_param = spell(size.dim_param)
    for thing in (graph, *graph.input, *graph.output, *graph.initializer):
        thing.name = spell(thing.name)
    model.producer_name = spell("producer")
    onnx.helper.set_model_props(model, {spell("key"): spell("value")})
    return model


def files_of_a_build(eaves, folder, spell, sizes):
    """Kernels are cached under the hash of their source."""
    dims = [f"--dim={spell(name)}={sizes}" for name in "NH"]
    options = ["--target", "sm_90", "--effort", "0", "--cache", f"{folder}/a/b/cache", *dims]
    assert "warning" not in eaves.command("build", named(spell), "-o", "model.engine", *options).stderr
    return {str(path.relative_to(eaves.folder / folder)) for path in (eaves.folder / folder).rglob("*")}


def oddly(name):
    """No source compiles with this in it, even within a comment or a string."""
    return f'%../../{name}*/"\n#error {{}}\\'


def test_names_change_no_kernel_and_no_path(eaves):
    plain = files_of_a_build(eaves, "plain", str, sizes="4")
    assert any("kernels/" in path for path in plain)
    assert files_of_a_build(eaves, "odd", oddly, sizes="4") == plain
    assert {path.name for path in eaves.folder.iterdir()} == {"plain", "odd", "model.onnx", "model.engine"}


def test_names_of_free_sizes_stay_out_too(eaves):
    """They do decide the order of the terms in a sum, and so the hashes."""
    for path in files_of_a_build(eaves, "odd", oddly, sizes="2,4,9"):
        assert re.fullmatch(r"a(/b(/cache(/kernels(/[0-9a-f]{32})?)?)?)?", path)
