"""Engines without their lasting part."""

import pickle

import numpy as np
import pytest

import eaves
from conftest import DEVICE, Eaves, run_onnxruntime
from small_models import LAYER, NONZERO, assert_layer, parse, rows


def build(model=LAYER, **options):
    return eaves.build(model, **{"device": DEVICE, "precision": "fp32", "effort": 0} | options)


def lean(model=LAYER, **options):
    return eaves.load(build(model, lean=True, **options).serialize(), device=DEVICE)


@pytest.fixture(scope="module")
def engine():
    return lean(dims={"N": (1, 2, 8)}, profiles=[eaves.Profile(dims={"N": 20})], metadata={"commit": "abc"})


def test_it_runs_and_describes_itself_as_a_whole_one_does(engine):
    whole = build(profiles=engine.options.profiles, metadata={"commit": "abc"})
    assert (engine.inputs, engine.outputs, engine.metadata) == (whole.inputs, whole.outputs, whole.metadata)
    assert (engine.options.lean, whole.options.lean) == (True, False)
    for copy in (engine, pickle.loads(pickle.dumps(engine)), engine.to(DEVICE)):
        for batch in (1, 8, 20):
            assert_layer(copy.run({"x": rows(batch)})["y"], rows(batch))
    with pytest.raises(eaves.BadInputError, match="takes 1 to 8"):
        engine.run({"x": rows(9)})
    report = eaves.inspect(engine.serialize())
    assert (report.lean, report.operators, report.flops, len(report.plans)) == (True, {}, None, 2)


def test_it_lacks_the_original_weights():
    weights = np.random.default_rng(0).standard_normal((256, 256), np.float32)
    model = parse("(float[1, 256] x) => (float[1, 256] y) { v = Mul(w, w) y = MatMul(x, v) }", w=weights)
    sizes = [len(build(model, device="cpu", lean=is_lean).serialize()) for is_lean in (False, True)]
    assert sizes[1] < sizes[0] - weights.nbytes


def test_counts_and_random_numbers_need_no_graph():
    engine, whole = lean(NONZERO, dims={"N": (1, 4, 9)}), build(NONZERO, dims={"N": (1, 4, 9)})
    assert engine.outputs == whole.outputs
    for x in (np.float32([0, 0]), np.float32([3, 0, 0, 1, 2])):
        np.testing.assert_equal(engine.run({"x": x}), run_onnxruntime(NONZERO, {"x": x}))
    dice = lean(parse("(float[64] x) => (float[64] y) { y = RandomUniformLike(x) }"))
    first, second = (dice.run({"x": np.zeros(64, np.float32)})["y"] for _ in range(2))
    assert (first != second).any()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda engine: engine.explain(), "cannot be explained"),
        (lambda engine: engine.weights(), "cannot be refitted"),
        (lambda engine: eaves.refit(engine, LAYER), "cannot be refitted"),
        (lambda engine: eaves.compare(engine, {"x": rows(1)}), "cannot be compared"),
        (lambda engine: eaves.convert(engine.serialize(), "unwritten.onnx"), "cannot be written as a model"),
        (lambda engine: eaves.build(engine.serialize(), device=DEVICE), "cannot be planned again"),
        (lambda engine: eaves.load(engine.serialize(), device=DEVICE, replan="always"), "cannot be planned again"),
        (lambda engine: engine.to("reference" if DEVICE == "cpu" else "cpu"), "has no plan for .* it is lean"),
    ],
)
def test_what_needs_the_graph_says_so(engine, call, words):
    with pytest.raises(eaves.BadInputError, match=words):
        call(engine)


@pytest.mark.parametrize(
    "graph",
    [
        "(float[6] x, int64[2] shape) => (float[a, b] y) { y = Reshape(x, shape) }",
        "(seq(float[2]) items) => (int64 y) { y = SequenceLength(items) }",
    ],
)
def test_a_model_that_is_built_as_requests_come_is_refused(graph):
    with pytest.raises(eaves.UnsupportedError, match="drop --lean"):
        build(parse(graph), lean=True)


def test_the_command_makes_one_of_an_engine_with_plans_for_two_machines(tmp_path):
    command = Eaves(tmp_path)
    whole = command.build(LAYER, "--device", "cpu", "--dim", "N=3", name="whole.engine")
    path = command.build(whole, "--device", "reference", "--lean")
    assert "lacks its graph" in command.call("inspect", path).stdout
    for device in ("cpu", "reference"):
        assert_layer(command.run(path, {"x": rows(3)}, "--device", device)["y"], rows(3))
