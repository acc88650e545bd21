"""eaves.inspect, compare, convert and extract. tests/tools tries them in depth, through the command."""

from dataclasses import astuple

import numpy as np
import pytest

import eaves
from conftest import DEVICE, run_onnxruntime
from small_models import LAYER, WEIGHTS, assert_layer, parse, rows


@pytest.fixture(scope="module")
def engine():
    return eaves.build(LAYER, device=DEVICE, precision="fp32", effort=0, dims={"N": (1, 2, 8)})


def test_inspect(engine):
    report = eaves.inspect(LAYER, nodes=True)
    assert (report.supported, report.parameters, astuple(report.inputs[0])) == (True, 12, ("x", "float32", ("N", 4)))
    assert astuple(report.nodes[0]) == ("sums", "MatMul", ("x", "w"), (("sums", "float32", ("N", 3)),))
    assert eaves.inspect(LAYER, dims={"N": 5}).flops == 5 * 24

    stored = eaves.inspect(engine.serialize())
    assert stored.producer == f"eaves {eaves.__version__}"
    assert stored.outputs[0].shape == (eaves.SizeRange(1, 2, 8), 3)
    assert stored.plans[0].info.launches == engine.plan().launches

    unknown = eaves.inspect(parse("(float[1] x) => (float[1] y) { y = acme.Magic(x) }"))
    assert (unknown.supported, *map(astuple, unknown.unsupported)) == (False, ("y", "acme.Magic", "unknown operator"))


def test_compare(engine):
    x = rows(3)
    assert [tensor.name for tensor in eaves.compare(engine, {"x": x}, all=True).tensors] == ["sums", "y"]
    assert eaves.compare(engine, {"x": x}, expected={"sums": x @ WEIGHTS})
    comparison = eaves.compare(engine, {"x": x}, expected={"sums": -x @ WEIGHTS}, tolerance=0.5)
    assert not comparison
    assert (comparison.first_difference.op, comparison.first_difference.error) == ("MatMul", pytest.approx(2))
    with pytest.raises(eaves.UsageError, match="takes an Engine"):
        eaves.compare(LAYER, {"x": x})


def test_compare_follows_a_request_to_its_own_graph():
    add = parse("(float[N] a, float[N] b) => (float[N] y) { y = Add(a, b) }")
    unequal = {"a": rows(1)[0], "b": np.float32([1])}
    assert eaves.compare(eaves.build(add, device=DEVICE, effort=0), unequal)
    count = parse("(seq(float[2]) items) => (int64 y) { y = SequenceLength(items) }")
    assert eaves.compare(eaves.build(count, device=DEVICE, effort=0), {"items[]": np.empty(0)}, expected={"y": 0})


def test_convert_and_extract(engine, tmp_path):
    path, x = tmp_path / "model.onnx", rows(3)
    eaves.convert(engine.serialize(), path)
    assert_layer(run_onnxruntime(path, {"x": x})["y"], x)
    eaves.extract(LAYER, path, inputs=["sums"])
    assert_layer(run_onnxruntime(path, {"sums": x @ WEIGHTS})["y"], x)
    eaves.extract(LAYER, path, outputs=["sums"])
    np.testing.assert_allclose(run_onnxruntime(path, {"x": x})["sums"], x @ WEIGHTS, atol=1e-6)
    with pytest.raises(eaves.BadInputError, match="nearest names are 'sums'"):
        eaves.extract(LAYER, path, outputs=["sum"])
