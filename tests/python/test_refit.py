"""New weights in a built engine, against ONNX Runtime on a model that has them."""

import logging

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import eaves
import models
from conftest import DEVICE, Eaves, run_onnxruntime
from harness import ERROR_BOUNDS, relative_error
from small_models import LAYER, WEIGHTS, assert_layer, parse, rows

DEVICES = sorted({"cpu", DEVICE})


def build(model=LAYER, **options):
    return eaves.build(
        model, **{"device": DEVICE, "precision": "fp32", "effort": 0, "dims": {"N": (1, 2, 8)}} | options
    )


def with_weights(model, weights):
    changed = onnx.ModelProto()
    changed.CopyFrom(model)
    for tensor in changed.graph.initializer:
        if tensor.name in weights:
            tensor.CopyFrom(onnx.numpy_helper.from_array(weights[tensor.name], tensor.name))
    return changed


def retrained(engine):
    random = np.random.default_rng(5)
    return {
        name: w * random.uniform(0.7, 1.3, w.shape).astype(w.dtype) for name, w in engine.weights().items() if w.ndim
    }


def choices(engine):
    return [(step.tactic, step.candidate, step.source_nodes) for step in engine.plan().steps]


def assert_computes(engine, model, inputs, precision="fp32"):
    outputs = engine.run(inputs)
    for name, expected in run_onnxruntime(model, inputs).items():
        assert relative_error(outputs[name], expected) < ERROR_BOUNDS[precision], name


@pytest.mark.parametrize(
    ("network", "device", "precision", "effort"),
    [
        ("resnet50", "cpu", "fp32", 1),
        pytest.param("ssdlite", "cuda", "fp16", 2, marks=pytest.mark.gpu),
    ],
)
def test_a_tuned_network_keeps_its_kernels_and_tunes_nothing(network, device, precision, effort, caplog):
    model, inputs = models.build(network, small=True), {"image": models.image(network, 1, small=True)}
    built = build(model, device=device, precision=precision, effort=effort, dims={"N": 1})
    phases = set()
    engine = eaves.load(built.serialize(), device=device, cache="none", progress=lambda phase, *_: phases.add(phase))
    weights = retrained(engine)
    changed = with_weights(model, weights)
    caplog.clear()
    by_name, from_model = eaves.refit(engine, weights), eaves.refit(engine, changed)
    assert not phases & {"compiling", "timing"}
    assert not caplog.text
    for refitted in (by_name, from_model, eaves.load(by_name.serialize(), device=device, replan="never")):
        assert choices(refitted) == choices(engine)
        assert_computes(refitted, changed, inputs, precision)
    assert_computes(engine, model, inputs, precision)

    restored = eaves.refit(by_name, engine.weights()).run(inputs)
    for name, output in engine.run(inputs).items():
        assert_array_equal(restored[name], output)


def test_weights_are_the_models_own_and_are_copied():
    engine = build()
    assert_array_equal(engine.weights()["w"], WEIGHTS, strict=True)
    assert not engine.weights()["w"].flags.writeable
    context = engine.create_context()
    weights = np.asfortranarray(2 * WEIGHTS)
    refitted = eaves.refit(engine, {"w": weights})
    weights[...] = np.nan
    for count in (1, 8):
        assert_layer(refitted.run({"x": rows(count)})["y"], 2 * rows(count))
        assert_layer(context.run({"x": rows(count)})["y"], rows(count))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("backwards", [False, True])
def test_values_that_passes_look_at_may_change(device, backwards):
    """Zeros drop a bias, equal constants merge two layers, and a scalar becomes part of a kernel."""
    graph = """(float[N, 4] x) => (float[N, 3] y) {
        a = Gemm(x, w, b) c = Gemm(x, v, d) e = Relu(a) f = Mul(e, s) y = Add(f, c) }"""
    plain = {"w": WEIGHTS, "v": WEIGHTS, "b": np.zeros(3, np.float32), "d": np.zeros(3, np.float32), "s": np.float32(1)}
    varied = plain | {"v": WEIGHTS[::-1], "b": WEIGHTS[0], "d": WEIGHTS[1], "s": np.float32(3)}
    old, new = (varied, plain) if backwards else (plain, varied)
    refitted = eaves.refit(build(parse(graph, **old), device=device), new)
    assert_computes(refitted, parse(graph, **new), {"x": rows(5)})


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "body",
    [
        "c = Compress<axis = 0>(x, keep) y = MatMul(c, w)",
        """a = MatMul(x, w)
           y = Loop(trips, , a) <body = b (int64 i, bool on, float[N, 4] v) => (bool still, float[N, 4] u) {
            still = Identity(on) u = MatMul(v, w) }>""",
    ],
    ids=["after-a-count", "in-a-loop"],
)
def test_weights_change_wherever_they_are_read(device, body):
    model = parse(f"(float[N, 4] x, bool[N] keep, int64 trips) => (float[M, 4] y) {{ {body} }}", w=rows(4))
    inputs = {"x": rows(3), "keep": np.array([True, False, True]), "trips": np.array(2)}
    weights = {"w": rows(4)[::-1] + 1}
    assert_computes(eaves.refit(build(model, device=device), weights), with_weights(model, weights), inputs)


def test_a_weight_that_is_partly_built_in_is_not_replaced_by_half():
    graph = """(float[N, 4] x, int64 trips) => (float[N, 4] y) { t = Transpose(w) a = MatMul(x, w)
        y = Loop(trips, , a) <body = b (int64 i, bool on, float[N, 4] v) => (bool still, float[N, 4] u) {
            still = Identity(on) u = MatMul(v, t) }> }"""
    engine, changed = build(parse(graph, w=rows(4))), parse(graph, w=rows(4) + 1)
    with pytest.raises(eaves.BadInputError, match="refit from the whole model"):
        eaves.refit(engine, {"w": rows(4) + 1})
    assert_computes(eaves.refit(engine, changed), changed, {"x": rows(3), "trips": np.array(2)})


@pytest.mark.parametrize("device", DEVICES)
def test_a_quantised_model_takes_new_codes_and_scales(device):
    def weights(seed):
        random = np.random.default_rng(seed)
        return {
            "codes": random.integers(-127, 128, (32, 32, 3, 3), np.int8),
            "scales": random.uniform(0.005, 0.01, 32).astype(np.float32),
            "step": np.float32(random.uniform(0.02, 0.04)),
            "zero": np.int8(0),
        }

    graph = """(float[N, 32, 8, 8] x) => (float[N, 32, 6, 6] y) {
        q = QuantizeLinear(x, step, zero) d = DequantizeLinear(q, step, zero)
        w = DequantizeLinear<axis = 0>(codes, scales) s = Conv(d, w) y = Relu(s) }"""
    engine = build(parse(graph, **weights(0)), device=device, precision="auto")
    refitted = eaves.refit(engine, weights(1))
    assert choices(refitted) == choices(engine)
    x = np.random.default_rng(2).standard_normal((2, 32, 8, 8), np.float32)
    assert_computes(refitted, parse(graph, **weights(1)), {"x": x}, "tf32")


@pytest.mark.parametrize("device", DEVICES)
def test_a_calibrated_engine_on_frames_keeps_its_scales(device, caplog):
    random = np.random.default_rng(0)
    graph = """(float[N, 3, 16, 16] x) => (float[N, 32, 12, 12] y) {
        a = Conv(x, first) b = Relu(a) y = Conv(b, second) }"""
    first, second = (random.standard_normal((32, channels, 3, 3), np.float32) for channels in (3, 32))
    frames = [{"x": random.integers(0, 256, (1, 20, 24, 3), np.uint8)} for _ in range(8)]
    options = {
        "device": device,
        "input_formats": {"x": "uint8:nhwc:bgr"},
        "dims": None,
        "shapes": {"x": (1, 20, 24, 3)},
    }
    narrow = {"precision": "int8", "calibrate": frames, "layer_precisions": {"y": "int8"}}
    engine = build(parse(graph, first=first, second=second), **options, **narrow)
    changed = parse(graph, first=first, second=second[::-1])
    expected = build(changed, **options).run(frames[0])["y"]
    for source in ({"second": second[::-1]}, changed):
        caplog.clear()
        refitted = eaves.refit(engine, source)
        assert ["measured with the old weights" in line for line in caplog.messages] == [True]
        assert choices(refitted) == choices(engine)
        for again in (refitted, eaves.build(refitted.serialize(), device=device, effort=0)):
            assert 1e-3 < relative_error(again.run(frames[0])["y"], expected) < 3e-2


def test_all_profiles_and_later_requests_get_the_new_weights():
    open_batch = build(dims=None)
    open_batch.run({"x": rows(3)})
    for engine in (open_batch, build(dims={"N": 1}, profiles=[eaves.Profile(dims={"N": (2, 3, 5)})])):
        for source in ({"w": 2 * WEIGHTS}, with_weights(LAYER, {"w": 2 * WEIGHTS})):
            refitted = eaves.refit(engine, source)
            for count in (1, 3, 5):
                assert_layer(refitted.run({"x": rows(count)})["y"], 2 * rows(count))


def test_a_loaded_engine_keeps_its_frames_and_stored_types():
    graph = "(float[N, 3, 4, 4] x) => (float[N, 3, 4, 4] y) { y = Mul(x, w) }"
    options = {"input_formats": {"x": "uint8:nhwc:bgr"}, "mean": 0.5, "io_types": {"y": "float16"}}
    options |= {"dims": {"N": 1, "x.height": (4, 8, 16), "x.width": 9}}
    engine = eaves.load(build(parse(graph, w=rows(4)), **options).serialize(), device=DEVICE)
    changed = parse(graph, w=rows(4) + 1)
    inputs = {"x": np.random.default_rng(0).integers(0, 256, (1, 11, 9, 3), np.uint8)}
    assert_array_equal(eaves.refit(engine, changed).run(inputs)["y"], build(changed, **options).run(inputs)["y"])


def test_the_plans_of_other_machines_are_dropped_with_a_notice(caplog):
    engine = eaves.build(build(device="reference").serialize(), device="cpu")
    with caplog.at_level(logging.WARNING):
        refitted = eaves.refit(engine, {"w": 2 * WEIGHTS})
    assert "plans for other machines hold the old weights" in caplog.text
    assert_layer(eaves.load(refitted.serialize(), device="reference").run({"x": rows(2)})["y"], 2 * rows(2))


def test_the_command(tmp_path):
    command = Eaves(tmp_path, is_exact=True)
    engine = command.build(LAYER, "--dim", "N=2")
    np.savez(tmp_path / "weights.npz", w=2 * WEIGHTS)
    command.command("refit", engine, "weights.npz", "-o", "new.engine")
    assert_layer(command.run("new.engine", {"x": rows(2)})["y"], 2 * rows(2))
    command.command("refit", engine, command.file_of(with_weights(LAYER, {"w": 3 * WEIGHTS})), "-o", engine)
    assert_layer(command.run(engine, {"x": rows(2)})["y"], 3 * rows(2))


@pytest.mark.parametrize(
    ("weights", "words"),
    [
        ({"v": WEIGHTS}, "no weight named 'v', only such as 'w'"),
        ({"w": WEIGHTS.T}, r"weight 'w' is float32\[4, 3\], but is given as float32\[3, 4\]"),
        ({"w": WEIGHTS.astype(np.float64)}, "is given as float64"),
        (parse("(float[N, 4] x) => (float[N, 4] z) { z = Neg(x) }"), "build that model instead"),
        (b"text", "neither an ONNX model"),
    ],
)
def test_refusals(weights, words):
    with pytest.raises(eaves.BadInputError, match=words):
        eaves.refit(build(), weights)
