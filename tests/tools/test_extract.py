import numpy as np
import onnx
import pytest

from conftest import run_onnxruntime
from tool_models import HOSTILE, assert_stays_text, normal, parse, renamed, residual, with_unknown_middle


def extract(eaves, model, *options):
    eaves.call("extract", eaves.file_of(model), "-o", "part.onnx", *options)
    part = onnx.load(eaves.folder / "part.onnx")
    onnx.checker.check_model(part, full_check=True)
    return part


def refusal(eaves, model, *options, status=1):
    message = eaves.call("extract", eaves.file_of(model), "-o", "part.onnx", *options, status=status).stderr
    assert not (eaves.folder / "part.onnx").exists()
    return message


@pytest.mark.parametrize("tensors", [["stem"], ["branch", "stem"], ["flat"]])
def test_the_halves_in_turn_equal_the_whole(eaves, tensors):
    model, image = residual(), {"image": normal(3, 3, 8, 8)}
    model.doc_string, model.graph.node[-1].doc_string = "A sorter", "The head"
    model.metadata_props.add(key="task", value="sorting")
    front, back = extract(eaves, model, "--to", *tensors), extract(eaves, model, "--from", *tensors)
    np.testing.assert_array_equal(
        run_onnxruntime(back, run_onnxruntime(front, image))["scores"], run_onnxruntime(model, image)["scores"]
    )
    assert [*front.graph.node, *back.graph.node] == list(model.graph.node)
    assert [*front.graph.initializer, *back.graph.initializer] == list(model.graph.initializer)
    assert (back.doc_string, back.metadata_props, back.opset_import) == (
        model.doc_string,
        model.metadata_props,
        model.opset_import,
    )
    assert back.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "N"


def test_an_engine_is_cut_like_its_model(eaves):
    model, stem = residual(), {"stem": normal(2, 4, 8, 8)}
    engine = eaves.build(model, "--dim", "N=2", "--effort", "0")
    actual, expected = (run_onnxruntime(extract(eaves, source, "--from", "stem"), stem) for source in (engine, model))
    np.testing.assert_allclose(actual["scores"], expected["scores"], atol=1e-3)


def test_a_cut_that_does_not_separate_names_what_is_still_needed(eaves):
    assert "still needs 'stem'; add it with --from" in refusal(eaves, residual(), "--from", "branch")
    assert "'stem' does not follow from" in refusal(eaves, residual(), "--from", "flat", "--to", "scores", "stem")


def test_arithmetic_on_fixed_shapes_becomes_a_constant(eaves):
    model = parse("(float[N, 6] x) => (float[N, 6] y) { shape = Shape(x) a = Neg(x) y = Reshape(a, shape) }")
    assert "needs 'shape'; add it with --from, or fix the inputs' free sizes" in refusal(eaves, model, "--from", "a")
    a = normal(2, 6)
    np.testing.assert_array_equal(
        run_onnxruntime(extract(eaves, model, "--from", "a", "--dim", "N=2"), {"a": a})["y"], a
    )


def test_what_a_subgraph_captures_crosses_the_cut(eaves):
    model = parse("""(float[2] x) => (float[2] y) {
        a = Neg(x) total = ReduceSum <keepdims = 0> (x) c = Cast <to = 9> (total)
        y = If (c) <then_branch = t () => (float[2] p) { p = Abs(a) },
                    else_branch = e () => (float[2] q) { q = Exp(a) }>
    }""")
    assert "still needs 'a'" in refusal(eaves, model, "--from", "c")
    part = extract(eaves, model, "--from", "c", "--from", "a")
    assert run_onnxruntime(part, {"c": np.array(True), "a": np.float32([-1, 2])})["y"].tolist() == [1, 2]


def test_one_result_of_a_node_and_a_weight_may_become_inputs(eaves):
    model = parse("(float[4] x) => (float[2] y) { a, b = Split(x) s = Sub(a, b) y = Mul(s, w) }", w=normal(2))
    inputs = {"x": np.float32([5, 6, 7, 8]), "b": np.float32([1, 1]), "w": np.float32([1, 10])}
    assert run_onnxruntime(extract(eaves, model, "--from", *inputs), inputs)["y"].tolist() == [4, 50]


def test_unsupported_nodes_can_be_cut_off_or_cut_out(eaves):
    model = with_unknown_middle()
    assert "--dtype b=float32 --shape b=" in refusal(eaves, model, "--from", "b")
    typed = ("--dtype", "b=float32", "--shape", "b=2x3")
    assert [node.op_type for node in extract(eaves, model, "--to", "a").graph.node] == ["Neg"]
    assert [node.op_type for node in extract(eaves, model, "--from", "b", *typed).graph.node] == ["Relu"]
    assert list(extract(eaves, model, "--from", "a", "--to", "b", *typed).graph.node) == [model.graph.node[1]]
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("b", onnx.TensorProto.FLOAT, [2, 3]))
    assert list(extract(eaves, model, "--from", "b").graph.input) == list(model.graph.value_info)


@pytest.mark.parametrize(("typed", "meant"), [("brnach", "branch"), ("JOIN", "joined"), ("stem_node", "stem")])
def test_an_unknown_name_gets_the_nearest(eaves, typed, meant):
    message = refusal(eaves, residual(), "--to", typed)
    assert f"no tensor '{typed}'" in message
    assert message.split("'")[3] == meant


def test_names_stay_text(eaves):
    model = renamed(residual(), "stem", HOSTILE)
    assert_stays_text(refusal(eaves, model, "--from", "branch"))
    assert_stays_text(eaves.call("extract", "model.onnx", "--to", HOSTILE, "-o", "part.onnx").stdout)
    assert onnx.load(eaves.folder / "part.onnx").graph.output[0].name == HOSTILE


def test_wrong_calls(eaves):
    assert "--to, --from or both" in refusal(eaves, residual(), status=2)
    assert "TENSOR=TYPE" in refusal(eaves, residual(), "--to", "stem", "--dtype", "stem=real", status=2)
    assert "would overwrite" in eaves.call("extract", "model.onnx", "--to", "stem", "-o", "model.onnx", status=2).stderr
