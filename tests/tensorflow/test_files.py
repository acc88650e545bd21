"""Each kind of file, and what eaves says about those that it cannot run."""

import io
import shutil
import zipfile

import numpy as np
import pytest

from graph_defs import Graph, Raw, entries, field, meta_graph, save_model, uff_file, uff_node

pytestmark = pytest.mark.fp32

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(2, 3)).astype(np.float32)
W = RANDOM.normal(size=(3, 4)).astype(np.float32)


def dense():
    graph = Graph()
    graph.Relu(graph.MatMul(graph.placeholder("x", [-1, 3]), W, name="product", made_up=7), name="y")
    return graph


def assert_outputs(actual, **expected):
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_allclose(actual[name], array, rtol=1e-5, atol=1e-6)


def test_a_frozen_graph_needs_no_names_and_no_default_attributes(eaves):
    graph = dense()
    graph.Assert(graph.Unheard("x"))
    graph.NoOp(name="train")
    assert_outputs(eaves.run(graph.save(eaves.folder), {"x": X}), y=np.maximum(X @ W, 0))


def test_tensors_may_be_named_with_their_port(eaves):
    graph = dense()
    graph.Unheard(graph.TopKV2("product", 2, name="best"))
    actual = eaves.run(graph.save(eaves.folder), {"x:0": X}, "--output", "product:0", "--output", "best:1")
    assert_outputs(actual, **{"product": X @ W, "best:1": np.argsort(-X @ W)[:, :2]})


def test_text_and_constants_that_repeat_their_last_value(eaves):
    (eaves.folder / "graph.pbtxt").write_text(r"""
        # A comment.
        node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } device: "" }
        node { name: "c" op: 'Const' unknown { deep: [1, 2] }
               attr { key: "value" value { tensor { dtype: DT_FLOAT tensor_shape { dim { size: 3 } }
                                                    float_val: [-1e0, 2.5f] } } } }
        node { name: "d" op: "Const"
               attr { key: "value" value: < tensor { dtype: DT_FLOAT tensor_content: "\000\0" "\x80?" } > } }
        node { name: "y" op: "AddN" input: ["x", "c", "d"] }
    """)
    assert_outputs(eaves.run("graph.pbtxt", {"x": X}), y=X + np.array([0, 3.5, 3.5]))


def test_unknown_operators_are_listed_at_once(eaves):
    graph = dense()
    graph.Second(graph.First("y", name="a"), name="b")
    message = eaves.refusal(graph.save(eaves.folder), {"x": X})
    assert "node 'a' (First): unknown operator" in message
    assert "node 'b' (Second): unknown operator" in message


def restore(graph, handle, port=":0"):
    names = graph.Const(value=Raw(field(8, field(1, 7) + field(8, "other", "layer/w"))))
    tensors = graph.RestoreV2(graph.Placeholder(), names)
    graph.AssignVariableOp(handle, graph.Identity(tensors + port))
    return []


def saved_model(folder, version=2):
    graph = Graph()
    x = graph.placeholder("serving_x", [-1, 3])
    w = graph.VarHandleOp(name="w")
    if version == 1:
        restore(graph, w, ":1")
        y = graph.MatMul(x, graph.ReadVariableOp(w))
    else:
        graph.StatefulPartitionedCall(w, f=graph.define("restore", ["v"], lambda g, v: restore(g, v, ":tensors:1")))
        forward = graph.define(
            "forward", ["a", "v"], lambda g, a, v: [g.Unheard(a), g.MatMul(a, g.ReadVariableOp(v)) + ":product:0"]
        )
        y = graph.StatefulPartitionedCall(x, w, f=forward) + ":1"
    inputs = {"x": (x, [-1, 3])}
    signatures = {"serving_default": (inputs, {"y": (y, [])}), "negated": (inputs, {"w": (graph.Neg(y), [])})}
    training = meta_graph(graph, ["train", "gpu"], {"loss": (inputs, {"loss": (graph.Square(y), [])})})
    return save_model(
        folder / "model", [training, meta_graph(graph, ["serve"], signatures)], {"layer/w": W, "other": X}
    )


@pytest.mark.parametrize("version", [1, 2])
def test_saved_model(eaves, version):
    folder = saved_model(eaves.folder, version)
    assert_outputs(eaves.run(folder, {"x": X}), y=X @ W)
    assert_outputs(eaves.run(folder / "saved_model.pb", {"x": X}, "--signature", "negated"), w=-X @ W)
    assert_outputs(eaves.run(folder, {"x": X}, "--tag", "gpu", "--tag", "train"), loss=(X @ W) ** 2)


def test_an_engine_outlives_its_saved_model(eaves):
    engine = eaves.build(saved_model(eaves.folder), "--shape", "x=2x3")
    shutil.rmtree(eaves.folder / "model")
    assert_outputs(eaves.run(engine, {"x": X}), y=X @ W)


def test_wrong_choices_are_answered_with_the_right_ones(eaves):
    folder = saved_model(eaves.folder)
    assert "negated, serving_default" in eaves.refusal(folder, {"x": X}, "--signature", "predict")
    assert "--tag train --tag gpu, or --tag serve" in eaves.refusal(folder, {"x": X}, "--tag", "eval")
    assert f"name one of '{folder}'" in eaves.refusal(eaves.folder, {"x": X})
    assert "only a SavedModel" in eaves.refusal(dense().save(eaves.folder), {"x": X}, "--tag", "serve", status=2)


def test_checkpoints_and_missing_variables(eaves):
    variables = saved_model(eaves.folder) / "variables"
    data = variables / "variables.data-00000-of-00001"
    for path in variables, variables / "variables.index", data:
        assert "a TensorFlow checkpoint" in eaves.refusal(path, {"x": X})
    data.write_bytes(b"?" + data.read_bytes()[1:])
    assert "truncated or damaged" in eaves.refusal("model", {"x": X})
    shutil.rmtree(variables)
    assert "without its variables" in eaves.refusal("model", {"x": X})


def keras_file():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("metadata.json", '{"keras_version": "3.0.0"}')
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "verdict"),
    [(keras_file(), "model.export()"), (b"\x89HDF\r\n", "model.export()"), (b"\x1c\0\0\0TFL3", "TensorFlow Lite")],
    ids=["keras", "h5", "tflite"],
)
def test_other_files_of_tensorflow(eaves, content, verdict):
    (eaves.folder / "model").write_bytes(content)
    assert verdict in eaves.refusal("model", {"x": X})


def test_a_graph_from_tf_trt_runs_its_native_segments(eaves):
    graph = Graph()
    segment = graph.define("segment", ["a"], lambda g, a: [g.Neg(a)])
    graph.TRTEngineOp(graph.placeholder("x", [2, 3]), segment_func=segment, name="y")
    assert_outputs(eaves.run(graph.save(eaves.folder), {"x": X}), y=-X)
    graph.functions.clear()
    assert "TF-TRT has converted" in eaves.refusal(graph.save(eaves.folder), {"x": X})


@pytest.mark.parametrize("is_read", [True, False])
def test_state_is_refused_if_it_is_read(eaves, is_read):
    def step(g, a, v):
        g.AssignAddVariableOp(v, a)
        return [g.Add(a, g.ReadVariableOp(v) if is_read else a)]

    graph = Graph()
    graph.StatefulPartitionedCall(graph.placeholder("x", [2, 3]), X, f=graph.define("step", ["a", "v"], step), name="y")
    if is_read:
        assert "an engine keeps no state" in eaves.refusal(graph.save(eaves.folder), {"x": X})
    else:
        assert_outputs(eaves.run(graph.save(eaves.folder), {"x": X}), y=2 * X)


def test_cycles_and_recursion_end(eaves):
    graph = dense()
    graph.Neg(graph.Add("y", "a", name="a"))
    assert "depends on its own result" in eaves.refusal(graph.save(eaves.folder), {"x": X})
    graph = dense()
    graph.again("y", f=graph.define("again", ["a"], lambda g, a: [g.again(a)]))
    assert "no function may call itself" in eaves.refusal(graph.save(eaves.folder), {"x": X})


def dense_uff():
    nodes = [
        uff_node("out", "MarkOutput", "y"),
        uff_node("y", "Activation", "product", func="relu"),
        uff_node("product", "FullyConnected", "flat", "w"),
        uff_node("flat", "Flatten", "x"),
        uff_node("w", "Const", shape=[3, 4], dtype=Raw(field(101, 0x20020)), values=Raw(field(100, "weights"))),
        uff_node("x", "Input", shape=[-1, 3, 1]),
    ]
    return uff_file(nodes, entries(5, {"weights": field(9, W.tobytes())}))


def test_uff(eaves):
    (eaves.folder / "model.uff").write_bytes(dense_uff())
    assert_outputs(eaves.run("model.uff", {"x": X[..., None]}), y=np.maximum(X @ W, 0))


@pytest.mark.parametrize("kind", ["graph", "saved", "uff"])
def test_damage_never_crashes(eaves, kind):
    path = saved_model(eaves.folder) / "saved_model.pb"
    whole = {"graph": bytes(dense()), "saved": path.read_bytes(), "uff": dense_uff()}[kind]
    random = np.random.default_rng(1)
    for trial in range(40):
        content = bytearray(whole[: random.integers(len(whole))] if trial % 4 == 0 else whole)
        for position in random.integers(len(content), size=trial % 4) if content else []:
            content[position] ^= 1 << random.integers(8)
        path.write_bytes(content)
        done = eaves.command("build", path, "-o", "damaged.engine", "--device", "reference", status=None)
        assert done.returncode in (0, 1, 2), done.stderr
