"""Samples, scales and error budgets, through the Python package."""

import json

import numpy as np
import pytest

import eaves
from conftest import ROOT, run_onnxruntime
from precision_models import DENSE, REAL_DEVICE, WEIGHTS, distance, normal, overflowing, parse, touchy, worst_error

MAPS = normal(16, 64, 12, 12)


def build(model, **options):
    return eaves.build(model, **{"device": "cpu", "effort": 0, "dims": {"N": 1}} | options)


def precisions(engine):
    return {layer.name: layer.precision for layer in engine.budget.layers}


def error_of(engine, model, x):
    return worst_error(
        np.concatenate([engine.run({"x": row[None]})["y"] for row in x]), run_onnxruntime(model, {"x": x})["y"]
    )


def test_a_budget_widens_the_sensitive_layer_alone():
    phases = set()
    engine = build(
        touchy(), calibrate=MAPS, calibration="minmax", max_error=0.06, progress=lambda phase, *_: phases.add(phase)
    )
    assert precisions(engine) == {"first": "int8", "outlier": "int8", "touchy": "fp32", "y": "int8"}
    assert {"calibrating", "sensitivity"} <= phases
    budget = engine.budget
    worst = max(budget.layers, key=lambda layer: layer.sensitivity)
    assert (worst.name, worst.reason) == ("touchy", "too sensitive")
    assert (budget.samples, budget.held_out_samples, engine.scales.samples) == (12, 4, 12)
    assert budget.held_out_error == pytest.approx(error_of(engine, touchy(), MAPS[1::4]), rel=1e-2)
    assert 0.005 < error_of(engine, touchy(), MAPS) <= 0.06

    # It lasts through the file, a plan made anew, and a second tuning.
    for again in (eaves.load(engine.serialize(), device="cpu", replan="always"), build(engine.serialize())):
        assert again.budget == budget
        assert error_of(again, touchy(), MAPS) <= 0.06


@pytest.mark.parametrize(("max_error", "precision"), [(5, "int8"), (1e-4, "fp32")])
def test_the_ends_of_the_budget(max_error, precision):
    engine = build(touchy(), calibrate=MAPS, max_error=max_error)
    assert set(precisions(engine).values()) == {precision} == {engine.options.precision}


@pytest.mark.parametrize("dims", [{"N": (1, 2, 4), "height": (8, 12, 16)}, {}])
def test_a_budget_takes_samples_of_many_sizes(dims):
    model = touchy()
    model.graph.input[0].type.tensor_type.shape.dim[2].dim_param = "height"
    model.graph.output[0].type.tensor_type.shape.dim[2].dim_param = "rest"
    samples = [MAPS[i : i + 1 + i % 2, :, : 10 + i % 3] for i in range(6)]
    engine = build(model, calibrate=samples, calibration="minmax", max_error=0.2, dims=dims)
    assert precisions(engine)["touchy"] == "fp32"
    assert engine.budget.held_out_error <= 0.2


def test_a_budget_mixes_16_and_32_bits(monkeypatch):
    """`loud` adds a small signal to a large constant, which `y` takes away again."""
    monkeypatch.setenv("EAVES_CPU_FP16", "1")
    square = normal(64, 64) / 8
    model = parse(
        """(float[N, 64] x) => (float[N, 32] y) {
            first = MatMul(x, w0)
            hidden = Tanh(first)
            loud = Gemm(hidden, w0, offset)
            y = Gemm(loud, w1, cure)
        }""",
        w0=square,
        offset=np.full(64, 60, np.float32),
        w1=WEIGHTS,
        cure=-60 * WEIGHTS.sum(0),
    )
    x = normal(16, 64)
    engine = build(model, precision="fp16", calibrate=x, max_error=5e-3, device=REAL_DEVICE)
    assert precisions(engine)["y"] != "fp16"
    assert error_of(engine, model, x) <= 5e-3
    assert error_of(build(model, precision="fp16", device=REAL_DEVICE), model, x) > 5e-3


def test_a_budget_that_cannot_be_met_gives_the_best_error():
    with pytest.raises(
        eaves.BadInputError, match=r"within the error 1e-09: the best error reached is \d\.?\d?e-0[678]"
    ):
        build(touchy(), calibrate=MAPS[:4], max_error=1e-9)
    with pytest.raises(
        eaves.BadInputError, match=r"best error reached is [\d.]+, in fp32 but for the layer precisions"
    ):
        build(touchy(), calibrate=MAPS[:4], max_error=0.05, layer_precisions={"touchy": "int8"})
    with pytest.raises(eaves.BadInputError, match="at least 2 samples"):
        build(touchy(), calibrate=MAPS[:1], max_error=0.05)


def test_samples_come_in_any_form():
    model = parse("(float[N, 64] a, float[N, 64] b) => (float[N, 32] y) { x = Add(a, b) y = MatMul(x, w) }", w=WEIGHTS)
    a, b = normal(6, 64), normal(6, 64, seed=1)

    def in_one_buffer():
        buffer = np.empty((2, 64), np.float32)
        for buffer[0], buffer[1] in zip(a, b, strict=True):
            yield {"a": buffer[0], "b": buffer[1]}

    peak = float(np.abs(a + b).max())
    for samples in (
        in_one_buffer(),
        zip(a, b, strict=True),
        {"a": a, "b": b},
        [(a[:5], b[:5].astype(float)), (a[5], b[5])],
    ):
        scales = eaves.calibrate(model, samples, calibration="minmax", dims={"N": 4}, device="cpu")
        assert (scales.ranges["x"], scales.samples, scales.method) == ((-peak, peak), 6, "minmax")


def test_bad_samples_are_named():
    def failing():
        yield normal(64)
        raise KeyError("the loader's own")

    with pytest.raises(KeyError, match="the loader's own"):
        build(DENSE, calibrate=failing())
    with pytest.raises(eaves.BadInputError, match="holds no sample"):
        build(DENSE, calibrate=iter(()))
    with pytest.raises(eaves.BadInputError, match="sample 1 has 'z', and lacks input 'x'"):
        build(DENSE, calibrate=[{"x": normal(64)}, {"z": normal(64)}])
    with pytest.raises(eaves.UsageError, match="give an iterable"):
        build(DENSE, calibrate="photos")
    with pytest.raises(eaves.CancelledError):
        build(DENSE, calibrate=normal(4, 64), progress=lambda phase, *_: phase != "calibrating")


def test_scales_are_saved_and_given(tmp_path):
    x = normal(8, 64) * 200
    scales = eaves.calibrate(overflowing(), x, device="cpu")
    scales.save(tmp_path / "scales.json")
    assert eaves.Scales.load(tmp_path / "scales.json").serialize() == scales.serialize()
    cached = eaves.Scales.parse(scales.serialize("tensorrt"))
    assert {name: ends[1] for name, ends in cached.ranges.items()} == pytest.approx(
        {name: ends[1] for name, ends in scales.ranges.items()}
    )

    engine = build(
        DENSE, scales=eaves.Scales.from_ranges({"x": (-800, 800)}), layer_precisions={"y": "int8"}, dims={"N": 8}
    )
    assert "int8" in {step.precision for step in engine.plan().steps}
    assert 1e-3 < distance(engine.run({"x": x})["y"], x @ WEIGHTS) < 2e-2
    assert eaves.load(engine.serialize(), device="cpu").scales.ranges == {"x": (-800, 800)}


def test_version_1_of_the_file_is_read():
    """The guide's example. It must stay readable for ever."""
    guide = (ROOT / "docs/precision.md").read_text()
    scales = eaves.Scales.parse(guide.split("```json")[1].split("```")[0].replace('"method"', '"later": [], "method"'))
    assert (scales.ranges, scales.method, scales.samples) == ({"x": (-2.5, 2.5), "y": (0, 6)}, "mse", 128)
    assert json.loads(scales.serialize())["input_means"] == {"dense": [0.5, -0.25]}


def test_bias_correction_removes_the_mean_error():
    x = normal(256, 64) / 10 + 3
    scales = eaves.calibrate(DENSE, x, device="cpu")

    def mean_error(given):
        engine = build(DENSE, scales=given, layer_precisions={"y": "int8"}, dims={"N": 256})
        return np.abs((engine.run({"x": x})["y"] - x @ WEIGHTS).mean(0)).mean()

    assert mean_error(scales) < mean_error(eaves.Scales.from_ranges(scales.ranges)) / 10


def test_bias_correction_leaves_rows_of_padding_at_zero():
    model = parse(
        "(float[N, 6, 64] x) => (float[N, 2, 4, 32] y) "
        "{ padded = Pad(x, pads) windows = Reshape(padded, shape) y = MatMul(windows, w) }",
        pads=np.array([0, 0, 0, 0, 2, 0]),
        shape=np.array([-1, 2, 4, 64]),
        w=WEIGHTS,
    )
    x = normal(8, 6, 64) + 3
    y = build(model, calibrate=x, layer_precisions={"y": "int8"}).run({"x": x[:1]})["y"].reshape(8, 32)
    assert 1e-4 < distance(y[:6], x[0] @ WEIGHTS) < 2e-2
    np.testing.assert_array_equal(y[6:], 0)


def test_a_graph_that_depends_on_the_request_is_calibrated():
    model = parse("(float[N, 1, 64] x) => (float[N, 32] y) { rows = Squeeze(x) y = MatMul(rows, w) }", w=WEIGHTS)
    x = normal(4, 1, 64)
    engine = build(model, calibrate=[x, x[:3]], layer_precisions={"y": "int8"}, dims={"N": (1, 4, 4)})
    assert 1e-3 < distance(engine.run({"x": x})["y"], x[:, 0] @ WEIGHTS) < 2e-2


def test_a_quantised_engine_is_repeated_and_refitted(tmp_path):
    x = normal(8, 64)
    options = {"calibrate": x, "layer_precisions": {"y": "int8"}, "dims": {"N": 8}}
    engine = build(DENSE, **options)
    engine.save(tmp_path / "first.engine")
    y = engine.run({"x": x})["y"]
    np.testing.assert_array_equal(build(DENSE, tactics_from=tmp_path / "first.engine", **options).run({"x": x})["y"], y)
    np.testing.assert_allclose(eaves.refit(engine, {"w": -2 * WEIGHTS}).run({"x": x})["y"], -2 * y, atol=1e-5)
