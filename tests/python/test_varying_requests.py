"""Engines that build for the requests that they meet."""

import logging

import numpy as np
import pytest

import eaves
from conftest import DEVICE
from small_models import parse, rows

SQUEEZE = parse("""(float[N, 4] x, bool p) => (float[] y) {
    y = If(p) <then_branch = a () => (float[] y1) { y1 = Squeeze(x) },
               else_branch = b () => (float[] y2) { y2 = ReduceSum<keepdims = 0>(x) }>
}""")


def build(model, **options):
    return eaves.build(model, **{"device": DEVICE, "precision": "fp32", "effort": 0} | options)


def test_a_saved_engine_keeps_the_graphs_that_it_has_met():
    engine = build(SQUEEZE, dims={"N": (1, 2, 4)})
    assert engine.outputs[0].depends_on_data and not engine.outputs[0].has_rank
    met = {"x": rows(1), "p": np.array(True)}
    np.testing.assert_array_equal(engine.run(met)["y"], rows(1)[0], strict=True)

    phases = []
    loaded = eaves.load(engine.serialize(), device=DEVICE, progress=lambda *report: phases.append(report))
    np.testing.assert_array_equal(loaded.run(met)["y"], rows(1)[0], strict=True)
    assert not phases
    np.testing.assert_allclose(
        loaded.run({"x": rows(3), "p": np.array(False)})["y"], rows(3).sum(), rtol=1e-5, strict=True
    )
    assert phases


def test_enqueue_tells_the_rank():
    context = build(SQUEEZE, device="reference", dims={"N": (1, 2, 4)}).create_context()
    room = np.full(16, np.nan, np.float32)
    for x, shape in [(rows(1), (4,)), (rows(3), (3, 4))]:
        context.enqueue([x, np.array(True)], [room])
        assert context.wait() == {"y": shape}
        np.testing.assert_array_equal(room[: x.size], x.ravel())


def test_axes_of_one_name_may_differ_where_requests_choose_the_sizes():
    engine = build(parse("(float[N, 4] a, float[N, 4] b) => (float[N, 4] y) { y = Add(a, b) }"))
    for a, b in [(rows(2), rows(2)), (rows(1), rows(3))]:
        np.testing.assert_array_equal(engine.run({"a": a, "b": b})["y"], a + b)
    with pytest.raises(eaves.BadInputError, match=r"axis 0 must equal.*cannot be broadcast"):
        engine.run({"a": rows(2), "b": rows(3)})


def test_only_the_recent_plans_for_exact_shapes_are_kept(caplog):
    engine = build(parse("(float[2, N] x) => (float[2, N] y) { y = Neg(x) }"), device="reference")

    def builds_for(sizes):
        caplog.clear()
        for size in sizes:
            assert (engine.run({"x": np.ones((2, size), np.float32)})["y"] == -1).all()
        return caplog.text.count("building for this request")

    with caplog.at_level(logging.WARNING):
        assert builds_for(range(1, 41)) == 40
        assert builds_for(range(9, 41)) == 0
        assert builds_for([1]) == 1
    assert len(eaves.load(engine.serialize(), device="reference").options.profiles) == 32


def test_each_request_draws_its_own_numbers():
    engine = build(parse("(float[3, 4] x) => (float[3, 4] y) { y = RandomUniformLike(x) }"))
    assert len(np.unique([engine.run({"x": rows(3)})["y"] for _ in range(3)])) > 33
