"""eaves.graph. Each edited model must pass the checker, and give NumPy's answer in ONNX Runtime."""

import numpy as np
import onnx
import pytest

import eaves
from conftest import DEVICE, run_onnxruntime
from eaves.graph import Graph
from small_models import LAYER, WEIGHTS, assert_layer, parse, rows

X = rows(2)
CHAIN = parse("(float[N, 4] x) => (float[N, 4] y) { a = Sin(x) s = Sigmoid(a) b = Mul(a, s) y = Neg(b) }")


def assert_computes(graph, inputs=None, **expected):
    model = graph.to_onnx()
    onnx.checker.check_model(model, full_check=True)
    actual = run_onnxruntime(model, {"x": X} if inputs is None else inputs)
    assert list(actual) == list(expected)
    for name, array in expected.items():
        np.testing.assert_allclose(actual[name], array, atol=1e-5, strict=True)


def silu(a):
    return a / (1 + np.exp(-a))


def test_find():
    graph = Graph(CHAIN)
    assert [node.op for node in graph.find(op="Si*")] == ["Sin", "Sigmoid"]
    assert (graph.producer("x"), graph.producer("s").op) == (None, "Sigmoid")
    assert [node.op for node in graph.consumers("a")] == ["Sigmoid", "Mul"]
    np.testing.assert_array_equal(Graph(LAYER).value("w"), WEIGHTS)


def test_replace_one_node_and_several():
    graph = Graph(CHAIN)
    graph.replace(graph.producer("a"), "Cos")
    assert_computes(graph, y=-silu(np.cos(X)))
    fused = graph.replace([graph.producer("b"), graph.producer("s")], "LeakyRelu", alpha=1.0, name="leak")
    assert (fused.inputs, fused.outputs, graph.find(name="leak")) == (["a"], ["b"], [fused])
    fused.attributes["alpha"] = 0.0
    assert_computes(graph, y=-np.maximum(np.cos(X), 0))
    assert CHAIN.graph.node[0].op_type == "Sin"


def test_insert_behind_an_input_a_tensor_and_an_output():
    graph = Graph(CHAIN)
    graph.insert("x", "Mul", np.float32(2))
    graph.insert("a", "Abs")
    graph.insert("y", "Cast", to=onnx.TensorProto.DOUBLE)
    assert_computes(graph, y=-silu(np.abs(np.sin(2 * X))).astype(np.float64))


def test_remove_keeps_the_outputs_name():
    graph = Graph(CHAIN)
    for op in ("Neg", "Sin"):
        graph.remove(*graph.find(op))
    assert_computes(graph, y=silu(X))
    graph.remove(*graph.find("Mul"))
    assert_computes(graph, y=X)


def test_inputs_outputs_and_constants():
    graph = Graph(LAYER)
    graph.add_output("sums")
    graph.add_output(graph.add("ArgMax", "y", axis=1, keepdims=0, outputs=["best"]).outputs[0])
    graph.remove_output("y")
    graph.set_value("w", -WEIGHTS)
    assert_computes(graph, sums=-X @ WEIGHTS, best=np.maximum(-X @ WEIGHTS, 0).argmax(1))
    graph.add_input("sums", np.float32, ["N", 3])
    assert_computes(graph, {"sums": X[:, :3]}, sums=X[:, :3], best=np.maximum(X[:, :3], 0).argmax(1))


def test_edits_reach_what_a_subgraph_reads():
    graph = Graph(
        parse("""(bool c, float[2, 4] x) => (float[2, 4] y) { a = Sin(x)
        y = If (c) <then_branch = t () => (float[2, 4] p) { p = Neg(a) },
                    else_branch = e () => (float[2, 4] q) { q = Abs(x) }>
    }""")
    )
    graph.insert("a", "Exp")
    assert_computes(graph, {"c": np.array(True), "x": X}, y=-np.exp(np.sin(X)))


def test_a_model_builds_once_its_unknown_node_is_replaced(tmp_path):
    model = parse("(float[N, 4] x) => (float[N, 3] y) { sums = MatMul(x, w) y = acme.Rectify(sums) }", w=WEIGHTS)
    model.doc_string = "A layer"
    onnx.save(model, tmp_path / "model.onnx")
    graph = Graph(tmp_path / "model.onnx")
    assert graph.to_onnx().graph.node == model.graph.node
    graph.replace(graph.find("Rectify"), "Relu")
    engine = eaves.build(graph, device=DEVICE, precision="fp32", effort=0, dims={"N": 2})
    assert_layer(engine.run({"x": X})["y"], X)
    assert_computes(Graph(engine.serialize()), y=np.maximum(X @ WEIGHTS, 0))
    graph.save(tmp_path / "model.onnx")
    assert onnx.load(tmp_path / "model.onnx").doc_string == "A layer"


def test_external_data_is_replaced_and_not_appended_to(tmp_path):
    graph, path = Graph(LAYER), tmp_path / "model.onnx"
    weights = np.tile(WEIGHTS, 100)
    graph.set_value("w", weights)
    for _ in range(2):
        graph.save(path, external_data=True)
    assert (tmp_path / "model.onnx.data").stat().st_size == weights.nbytes
    assert_computes(Graph(path), y=np.maximum(X @ weights, 0))


def test_mistakes():
    graph = Graph(CHAIN)
    with pytest.raises(eaves.BadInputError, match="nearest names are 'sums'"):
        Graph(LAYER).add_output("sum")
    with pytest.raises(eaves.UsageError, match="has a tensor 'a' already"):
        graph.add("Abs", "x", outputs=["a"])
    with pytest.raises(eaves.UsageError, match=r"np\.float32"):
        graph.insert("a", "Mul", 2.0)
    with pytest.raises(eaves.UsageError, match="in this graph"):
        graph.remove(Graph(CHAIN).nodes[0])
    assert_computes(graph, y=-silu(np.sin(X)))
    graph.producer("a").inputs[0] = "b"
    with pytest.raises(eaves.BadInputError, match="cycle"):
        graph.to_onnx()
