"""Engine.explain, and what it returns."""

import json

import numpy as np
import pytest

import eaves
from conftest import DEVICE
from small_models import LAYER, parse, rows


@pytest.fixture(scope="module")
def engine():
    return eaves.build(LAYER, device=DEVICE, effort=0, dims={"N": (1, 2, 8)})


def test_it_generates_inputs_of_the_optimal_shape(engine):
    explanation = engine.explain()
    assert explanation.flops == 2 * 2 * 4 * 3
    assert explanation.measured_us > 0
    assert [(node.name, node.op) for node in explanation.nodes] == [("sums", "MatMul"), ("y", "Relu")]
    assert explanation.steps[explanation.nodes[0].step].name == "sums"
    assert "What to try" in str(explanation)
    assert json.loads(explanation.to_json())["inputs"][0]["generated"]
    assert json.loads(explanation.to_trace())["traceEvents"]
    assert explanation.to_html().startswith("<!doctype html>")


def test_comparisons(engine):
    few, many = (engine.explain({"x": rows(count)}, baseline=True) for count in (1, 8))
    assert many.flops == 8 * few.flops
    assert "at 1x4 versus model at 8x4" in str(few.versus(many))
    assert "one kernel a node" in str(eaves.sweep({"few": few, "many": many}))


def test_generated_inputs_fit_the_given_ones():
    model = parse("(float[N, 4] a, float[N, 4] b) => (float[N, 4] y) { y = Add(a, b) }")
    explanation = eaves.build(model, device=DEVICE, effort=0, dims={"N": (1, 2, 8)}).explain({"a": rows(5)})
    assert [each["shape"] for each in json.loads(explanation.to_json())["inputs"]] == [[5, 4], [5, 4]]


def test_a_model_with_a_graph_for_each_kind_of_request():
    model = parse("""(float[N, 4] x, bool p) => (float[] y) {
        y = If(p) <then_branch = a () => (float[] kept) { kept = Relu(x) },
                   else_branch = b () => (float[] summed) { summed = ReduceSum<keepdims = 0>(x) }>
    }""")
    engine = eaves.build(model, device=DEVICE, effort=0, dims={"N": 2})
    explanation = engine.explain({"x": rows(2), "p": np.array(False)}, baseline=True)
    fates = {node.name: node.fate for node in explanation.nodes}
    assert (fates["summed"], fates["kept"]) == ("kernel", "dropped")
    assert "left out here" in explanation.verdict[-1]


def test_bad_input(engine):
    with pytest.raises(eaves.BadInputError, match="no input named 'z'"):
        engine.explain({"z": rows(1)})
    with pytest.raises(eaves.BadInputError, match="1 to 8"):
        engine.explain({"x": rows(9)})
    any_size = parse("(float[N, width] x) => (float[N, width] y) { y = Relu(x) }")
    with pytest.raises(eaves.UsageError, match=r"leaves .*'width' free"):
        eaves.build(any_size, device=DEVICE).explain()
