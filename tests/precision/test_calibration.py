"""--calibrate, --scales and the 8-bit precisions, through the command."""

import json
import re
import struct

import ml_dtypes
import numpy as np
import pytest
from PIL import Image

from conftest import run_onnxruntime
from precision_models import (
    ALL_INT8,
    CONVNET_LAYERS,
    DENSE,
    PICTURES,
    REAL_DEVICE,
    WEIGHTS,
    convnet,
    distance,
    linear_attention,
    normal,
    overflowing,
    parse,
    touchy,
)


def data(eaves, **stacks):
    np.savez(eaves.folder / "data.npz", **stacks)
    return "--calibrate", "data.npz"


def scales_of(eaves, model, *options):
    eaves.build(model, *options, "--save-scales", "scales.json", "--effort", "0")
    return json.loads((eaves.folder / "scales.json").read_text())


def steps_of(eaves, model, *options):
    return json.loads(eaves.command("explain", model, "--json", *options).stdout)["steps"]


def layer_precisions(steps, layers):
    return {
        name: step["precision"]
        for step in steps
        if step["own_flops"]
        for name in step["source_nodes"]
        if name in layers
    }


@pytest.mark.parametrize("precision", ["int8", "fp8"])
@pytest.mark.parametrize("is_signed", [False, True])
def test_a_layer_rounds_as_the_guide_says(eaves, precision, is_signed):
    x = normal(40, 64) + 0.5 if is_signed else np.abs(normal(40, 64))
    options = *data(eaves, x=x), "--calibration", "minmax", "--precision", precision, "--device", "reference"
    y = eaves.run(DENSE, {"x": x}, *options)["y"]

    def rounded(values, step):
        codes = (values / step).astype(ml_dtypes.float8_e4m3fn) if precision == "fp8" else np.round(values / step)
        return codes.astype(np.float64) * step

    levels = 224 if precision == "fp8" else 127 if is_signed else 255
    weights = rounded(WEIGHTS, np.abs(WEIGHTS).max(0) / np.float32(448 if precision == "fp8" else 127))
    bias = x.mean(0) @ (WEIGHTS - weights)
    np.testing.assert_allclose(y, rounded(x, np.abs(x).max() / np.float32(levels)) @ weights + bias, atol=1e-5)


def test_each_method_finds_its_range(eaves):
    x = np.random.default_rng(0).laplace(size=(4000, 64)).astype(np.float32)
    peak = np.abs(x).max()
    options = *data(eaves, x=x), "--dim", "N=500"
    found = {
        method: scales_of(eaves, DENSE, *options, "--calibration", method)["tensors"]["x"]
        for method in ("minmax", "percentile:99.9", "mse", "entropy")
    }
    assert found["minmax"] == {"low": -peak, "high": peak, "peak": peak}
    assert found["percentile:99.9"]["high"] == pytest.approx(np.percentile(np.abs(x), 99.9), rel=2e-3)

    def squared_error(bound):
        return np.mean((np.round(x.clip(-bound, bound) * 127 / bound) * bound / 127 - x) ** 2)

    assert squared_error(found["mse"]["high"]) <= 1.01 * min(map(squared_error, np.linspace(peak / 4, peak, 60)))
    assert np.percentile(np.abs(x), 99) < found["entropy"]["high"] < peak


def test_entropy_ignores_a_lone_outlier(eaves):
    x = normal(2000, 64)
    x[7, 7] = 40
    scales = scales_of(eaves, DENSE, *data(eaves, x=x), "--dim", "N=500", "--calibration", "entropy")
    assert 3 < scales["tensors"]["x"]["high"] < 8


def test_a_large_tensor_is_sampled_but_its_peak_is_exact(eaves):
    x = normal(1, 40_000, 64)
    x[0, 12_345, 7] = -9
    options = *data(eaves, x=x), "--dim", "N=40000", "--calibration", "percentile:99", "--device", REAL_DEVICE
    found = scales_of(eaves, DENSE, *options)["tensors"]["x"]
    assert found["peak"] == 9
    assert found["high"] == pytest.approx(np.percentile(np.abs(x), 99), rel=1e-2)


@pytest.mark.parametrize("device", sorted({"reference", REAL_DEVICE}))
def test_a_network_keeps_its_answer_in_int8(eaves, device):
    model, inputs = convnet(), {"x": PICTURES[8:]}
    eaves.build(model, *data(eaves, x=PICTURES), *ALL_INT8, "--dim", "N=4", "--device", device, "--effort", "0")
    y = eaves.run("model.engine", inputs, "--device", device)["y"]
    assert 1e-3 < distance(y, run_onnxruntime(model, inputs)["y"]) < 1e-2
    # The scales and the layer precisions last with the engine.
    np.testing.assert_allclose(
        eaves.run("model.engine", inputs, "--device", device, "--replan", "always")["y"], y, atol=1e-4
    )


def test_codes_pass_through_residuals_pools_and_concatenations(eaves):
    steps = steps_of(eaves, convnet(), *data(eaves, x=PICTURES), *ALL_INT8, "--device", "cpu", "--effort", "0")
    assert layer_precisions(steps, CONVNET_LAYERS) == dict.fromkeys(CONVNET_LAYERS, "int8")
    # Only the steps from the last convolution on store floats.
    floats = [step["name"] for step in steps if "int8" not in step["result"]]
    assert floats == ["conv4", "means", "y"], [(step["source_nodes"], step["result"]) for step in steps]


def test_later_layer_precisions_win(eaves):
    rules = *ALL_INT8, "--layer-precision", "conv?=fp32", "--layer-precision", "*2=int8"
    steps = steps_of(eaves, convnet(), *data(eaves, x=PICTURES), *rules, "--device", "cpu", "--effort", "0")
    wide = {name for name, precision in layer_precisions(steps, CONVNET_LAYERS).items() if precision == "fp32"}
    assert wide == {"conv1", "conv3", "conv4"}


def test_saved_scales_give_the_same_engine(eaves):
    model, inputs = convnet(), {"x": PICTURES[:1]}
    options = "--precision", "int8", *ALL_INT8, "--effort", "0"
    first = eaves.run(model, inputs, *options, *data(eaves, x=PICTURES), "--save-scales", "scales.json")["y"]
    np.testing.assert_array_equal(eaves.run(model, inputs, *options, "--scales", "scales.json")["y"], first)


def test_tensorrt_caches_are_written_and_read(eaves):
    x = normal(8, 64)
    eaves.build(DENSE, *data(eaves, x=x), "--calibration", "minmax", "--save-tensorrt-cache", "written.cache")
    header, *lines = (eaves.folder / "written.cache").read_text().splitlines()
    assert header.startswith("TRT-")
    written = {line[:-10]: struct.unpack(">f", bytes.fromhex(line[-8:]))[0] for line in lines}
    assert written == pytest.approx({"x": np.abs(x).max() / 127, "y": np.abs(x @ WEIGHTS).max() / 127}, rel=1e-3)

    (eaves.folder / "given.cache").write_bytes(
        b"TRT-8205-EntropyCalibration2\r\nx: 3d000000\r\n(Unnamed: 1): 3c010a14\r\n"
    )
    y = eaves.run(DENSE, {"x": x}, "--precision", "int8", "--scales", "given.cache", "--device", "reference")["y"]
    steps = np.abs(WEIGHTS).max(0) / 127
    np.testing.assert_allclose(
        y, np.round(x * 32).clip(-128, 127) / 32 @ (np.round(WEIGHTS / steps) * steps), atol=1e-5
    )


def test_folders_give_what_a_stack_gives(eaves):
    pixels = np.random.default_rng(0).integers(0, 256, (5, 16, 16, 3), np.uint8)
    stack = (pixels.transpose(0, 3, 1, 2) / 255 - 0.5).astype(np.float32)
    for folder in ("pictures/a", "pictures/b", "arrays"):
        (eaves.folder / folder).mkdir(parents=True)
    (eaves.folder / "pictures/labels.txt").write_text("cat")
    for i, (picture, array) in enumerate(zip(pixels, stack, strict=True)):
        Image.fromarray(picture).save(eaves.folder / f"pictures/{'ab'[i % 2]}/{i}.png")
        np.save(eaves.folder / f"arrays/{i}.npy", array[None] if i % 2 else array)

    def peaks(*options):
        scales = scales_of(eaves, convnet(), *options, "--dim", "N=2")
        assert scales["samples"] == 5
        return {name: found["peak"] for name, found in scales["tensors"].items()}

    expected = peaks(*data(eaves, x=stack))
    assert expected["y"] == pytest.approx(np.abs(run_onnxruntime(convnet(), {"x": stack})["y"]).max(), rel=2e-3)
    assert peaks("--calibrate", "arrays") == pytest.approx(expected)
    assert peaks("--calibrate", "pictures", "--mean", "0.5") == pytest.approx(expected, rel=2e-3)


def test_a_model_in_float16_is_quantised_too(eaves):
    model = parse("(float16[N, 64] x) => (float16[N, 32] y) { y = MatMul(x, w) }", w=WEIGHTS.astype(np.float16))
    x = normal(16, 64).astype(np.float16)
    y = eaves.run(model, {"x": x}, *data(eaves, x=x), *ALL_INT8)["y"]
    assert 3e-3 < distance(y.astype(np.float32), x @ WEIGHTS) < 2e-2


def test_samples_keep_wide_what_would_overflow(eaves, monkeypatch):
    monkeypatch.setenv("EAVES_CPU_FP16", "1")
    inputs = {"x": normal(16, 64) * 200}
    options = "--precision", "fp16", "--device", REAL_DEVICE, "--effort", "0"
    if REAL_DEVICE == "cpu":  # A GPU keeps so small a stream in registers.
        assert not np.isfinite(eaves.run(overflowing(), inputs, *options)["y"]).all()
    options += data(eaves, x=normal(16, 64, seed=1) * 200)
    assert (
        1e-4
        < distance(eaves.run(overflowing(), inputs, *options)["y"], run_onnxruntime(overflowing(), inputs)["y"])
        < 3e-3
    )
    stored = {
        name: step["result"].split()[0]
        for step in steps_of(eaves, overflowing(), *options)
        for name in step["source_nodes"]
    }
    assert stored["normed"] == "float16"


def test_large_weights_keep_their_results_wide_without_samples(eaves, monkeypatch):
    monkeypatch.setenv("EAVES_CPU_FP16", "1")
    model, inputs = overflowing(gain=200), {"x": normal(16, 64) * 2}
    y = eaves.run(model, inputs, "--precision", "fp16", "--device", REAL_DEVICE, "--effort", "0")["y"]
    assert 1e-4 < distance(y, run_onnxruntime(model, inputs)["y"]) < 3e-3


def test_attention_without_a_softmax_stays_wide_up_to_its_division(eaves, monkeypatch):
    monkeypatch.setenv("EAVES_CPU_FP16", "1")
    model, inputs = linear_attention(), {"x": normal(2, 256, 64) * 8}
    options = "--precision", "fp16", "--device", REAL_DEVICE, "--effort", "0"
    assert 1e-4 < distance(eaves.run(model, inputs, *options)["y"], run_onnxruntime(model, inputs)["y"]) < 3e-3
    steps = steps_of(eaves, model, *options)
    stored = {name: step["result"].split()[0] for step in steps for name in step["source_nodes"]}
    assert [stored[name] for name in ("context", "attended", "means")] == ["float32", "float32", "float16"]


@pytest.mark.nvrtc
@pytest.mark.parametrize("precision", ["bf16", "int8", "fp8"])
def test_a_described_gpu_takes_each_precision(eaves, precision):
    options = "--target", "sm_90", "--layer-precision", f"*={precision}", *data(eaves, x=PICTURES)
    found = layer_precisions(steps_of(eaves, convnet(), *options), ["conv1", "conv2", "left", "right"])
    assert set(found.values()) == {precision}


@pytest.mark.gpu
@pytest.mark.parametrize(("precision", "bound"), [("bf16", 2e-2), ("int8", 3e-2), ("fp8", 1e-1)])
def test_the_gpu_keeps_the_answer(eaves, precision, bound):
    options = "--device", "cuda", "--layer-precision", f"*={precision}", *data(eaves, x=PICTURES), "--effort", "0"
    y = eaves.run(convnet(), {"x": PICTURES}, *options)["y"]
    error = distance(y, run_onnxruntime(convnet(), {"x": PICTURES})["y"])
    assert error < bound
    if layer_precisions(steps_of(eaves, convnet(), *options), ["conv2"]) != {"conv2": precision}:
        pytest.skip(f"this GPU has no {precision}")
    assert error > bound / 30


def test_compare_and_explain_show_each_steps_precision_and_error(eaves):
    options = *data(eaves, x=PICTURES), "--layer-precision", "conv3=int8", "--precision", "fp32", "--device", "cpu"
    options += "-i", eaves.save_inputs({"x": PICTURES[:1]}), "--effort", "0"
    tensors = json.loads(eaves.command("compare", convnet(), "--all", "--json", *options).stdout)["tensors"]
    found = {tensor["name"]: (tensor["precision"], tensor["error"] > 1e-3) for tensor in tensors}
    assert (found["conv2"], found["conv3"], found["left"]) == (("fp32", False), ("int8", True), ("fp32", True))
    steps = {step["name"]: step for step in steps_of(eaves, convnet(), "--errors", *options)}
    assert steps["conv1"]["error"] < 1e-5 < 1e-3 < steps["conv3"]["error"] < 0.1


def refusal(eaves, *options, model=DENSE, status=1):
    message = eaves.command(
        "build", model, "-o", "refused.engine", "--precision", "int8", *options, status=status
    ).stderr
    assert not (eaves.folder / "refused.engine").exists()
    return message


def test_int8_without_data_says_how_to_give_some(eaves):
    message = refusal(eaves, status=2)
    assert "--calibrate DATA" in message
    assert "--scales FILE" in message


def test_bad_data_is_named(eaves):
    folder = eaves.folder / "photos"
    folder.mkdir()
    assert "the folder 'photos' is empty" in refusal(eaves, "--calibrate", "photos")
    assert "'nowhere'" in refusal(eaves, "--calibrate", "nowhere")
    Image.new("RGB", (16, 16)).save(folder / "good.jpg")
    for content in (b"", b"text", (folder / "good.jpg").read_bytes()[:100]):
        (folder / "torn.jpg").write_bytes(content)
        assert "photos/torn.jpg" in refusal(eaves, "--calibrate", "photos", model=convnet())

    assert "[any, 64], but sample 0 of 'data.npz' has [63]" in refusal(eaves, *data(eaves, x=normal(3, 63)))
    assert "holds int64" in refusal(eaves, *data(eaves, x=np.zeros((3, 64), np.int64)))
    assert "holds no sample" in refusal(eaves, *data(eaves, x=normal(0, 64)))
    assert "no array of samples for 'x'" in refusal(eaves, *data(eaves, a=normal(3, 64), b=normal(3, 64)))
    x = normal(3, 64)
    x[2, 5] = np.nan
    assert "sample 2 of 'data.npz' has NaN at element 5 of input 'x'" in refusal(eaves, *data(eaves, x=x))


def test_bad_scales_are_named(eaves):
    options = "--scales", "scales.json"
    scales = scales_of(eaves, convnet(), *data(eaves, x=PICTURES[:2]))
    assert "another model, whose weights 'w0' differ" in refusal(eaves, *options, model=convnet(seed=1))
    assert "another model: they lack this one's 'hidden'" in refusal(
        eaves,
        *options,
        model=parse(
            "(float[N, 64] x) => (float[N, 64] y) { hidden = MatMul(x, a) y = MatMul(hidden, b) }",
            a=WEIGHTS,
            b=WEIGHTS.T,
        ),
    )
    for content, complaint in [
        (json.dumps(scales)[:200], "damaged"),
        (json.dumps(scales | {"version": 2}), "update eaves"),
        (json.dumps(scales | {"version": 2**32 + 1}), "update eaves"),
        (json.dumps(scales | {"version": 1e120, "samples": 1e120}), "update eaves"),
        (json.dumps(scales | {"tensors": {"x": {"low": 1, "high": 0}}}), "the range 1 to 0"),
        ("TRT-8601-MinMaxCalibration\nx: 3c01zz14\n", "line 2"),
        ("", "neither"),
    ]:
        (eaves.folder / "scales.json").write_text(content)
        assert complaint in refusal(eaves, *options, model=convnet())


def test_wrong_calls_are_named(eaves):
    options = data(eaves, x=normal(3, 64))
    assert "matches no node; the nearest names are" in refusal(eaves, *options, "--layer-precision", "z=fp32", status=2)
    assert "PATTERN=TYPE" in refusal(eaves, *options, "--layer-precision", "fp32", status=2)
    assert "minmax, percentile, entropy, mse" in refusal(eaves, *options, "--calibration", "best", status=2)
    assert "up to 100" in refusal(eaves, *options, "--calibration", "percentile:101", status=2)
    assert "would overwrite 'data.npz'" in refusal(eaves, *options, "--save-scales", "data.npz", status=2)
    assert "--calibrate DATA" in refusal(eaves, "--max-error", "0.1", status=2)
    assert "above 0" in refusal(eaves, *options, "--max-error", "0", status=2)


def test_a_budget_is_reported_or_leaves_the_old_engine(eaves):
    options = "-o", "model.engine", *data(eaves, x=normal(8, 64, 12, 12)), "--device", "cpu", "--effort", "1"
    report = eaves.command("build", touchy(), *options, "--max-error", "0.2").stdout
    assert "on 2 that were held out, within 0.2" in report
    assert re.search(r"^touchy +fp32 +too sensitive +\d", report, re.MULTILINE)
    old = (eaves.folder / "model.engine").read_bytes()
    assert (
        "the best error reached is"
        in eaves.command("build", touchy(), *options, "--max-error", "1e-9", status=1).stderr
    )
    assert (eaves.folder / "model.engine").read_bytes() == old
