"""Runs each Python block of the manual, on the GPU if there is one. A test gives the names that the block assumes."""

import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import eaves
from conftest import run_onnxruntime
from example_files import assert_logits, classifier, convolution, endless, engine, images, normal, pixels, provide
from manual import Examples, find
from small_models import parse

example = Examples("python", "json")
BATCH = images(2)


@pytest.fixture
def block(request, tmp_path, monkeypatch):
    """The working folder is empty."""
    monkeypatch.chdir(tmp_path)
    return find(*request.param)


def run(block, *files, **given):
    """Returns the names that the block leaves. One that imports eaves itself gets no imports."""
    provide(Path(), *files)
    names = given if "import eaves\n" in block.text else {"eaves": eaves, "np": np} | given
    exec(compile("\n" * block.line + block.text, block.page, "exec"), names)
    return names


def test_every_block_has_a_test():
    assert example.untested() == []


@example("README.md", "eaves.load")
def test_the_readme(block):
    assert_logits(run(block, "model.engine", "batch.npy")["outputs"]["logits"], BATCH)


@example("first-steps.md", "torch.onnx.export")
def test_exporting_from_pytorch(block):
    torch = pytest.importorskip("torch")
    pytest.importorskip("onnxscript")
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3, 56), torch.nn.BatchNorm2d(8), torch.nn.Flatten())
    run(block, torch=torch, model=model)
    batch = images(3)
    logits = engine("model.onnx").run({"image": batch})["logits"]
    np.testing.assert_allclose(logits, model(torch.from_numpy(batch)).detach(), atol=1e-2)


@example("first-steps.md", "model.export")
def test_exporting_from_keras(block):
    keras = pytest.importorskip("keras")
    model = keras.Sequential([keras.Input((8, 8, 3), name="image"), keras.layers.Conv2D(4, 3)])
    run(block, model=model)
    batch = normal(2, 8, 8, 3)
    (actual,) = eaves.build("saved_model").run({"image": batch}).values()
    np.testing.assert_allclose(actual, model(batch), atol=1e-2)


@example("python.md", "eaves.build")
def test_building_and_loading(block):
    assert_logits(run(block, "model.onnx", "batch.npy")["logits"], BATCH)


@pytest.mark.gpu
@example("python.md", "create_context")
def test_enqueueing_pytorchs_tensors(block):
    torch = pytest.importorskip("torch")
    assert_logits(
        run(block, torch=torch, engine=engine(), image=torch.tensor(BATCH).cuda())["logits"].cpu().numpy(), BATCH
    )


@example("python.md", "onnx_backend")
def test_the_onnx_backend(block):
    assert_logits(run(block, "model.onnx", image=BATCH)["logits"], BATCH, error=1e-4)


@example("precision.md", "max_error")
def test_a_budget_and_its_scales(block):
    loader = [(images(4, seed), None) for seed in range(3)]
    names = run(block, "model.onnx", loader=loader)
    assert_logits(names["engine"].run({"image": BATCH[:1]})["logits"], BATCH[:1], error=0.1)
    assert eaves.Scales.load("scales.json").ranges["image"] == pytest.approx((-1, 1), abs=0.1)


@example("precision.md", '"eaves-scales"')
def test_the_scales_file(block):
    assert eaves.Scales.parse(block.text).ranges["y"] == (0, 6)


@example("explain.md", "slowest")
def test_explaining(block, capsys):
    names = run(block, engine=engine(), other=engine(convolution("32, 32")), images=images(8))
    assert names["slowest"].measured_us > 0
    assert names["slowest"].name in Path("page.html").read_text(encoding="utf-8")
    printed = capsys.readouterr().out
    assert all(words in printed for words in ("A request takes", " versus ", "batch=8"))


@example("tools.md", "eaves.inspect")
def test_the_tools(block):
    run(block, "model.onnx", "saved_model", image=BATCH)
    picture = normal(1, 5, 6, 3)
    colour = run_onnxruntime("converted.onnx", {"input_tensor": picture})["colour"]
    np.testing.assert_allclose(colour, picture.mean((1, 2)), atol=1e-6)
    assert [node.op_type for node in onnx.load("head.onnx").graph.node] == ["Dropout", "Gemm"]


@example("tools.md", "Graph(")
def test_editing_a_graph(block):
    onnx.save(classifier(activation="Rectify"), "model.onnx")
    run(block)
    outputs = run_onnxruntime("edited.onnx", {"image": 255 * BATCH})
    assert_logits(outputs["logits"], BATCH, error=1e-4)
    assert outputs["features"].shape == (2, 256)
    assert "Dropout" not in eaves.inspect("edited.onnx").operators


@example("serving.md", "run_many")
def test_many_requests(block):
    batches = [images(2, seed) for seed in range(6)]
    assert_logits(run(block, engine=engine(), batches=batches)["outputs"]["logits"], batches[-1])


@example("serving.md", "allocate_pinned")
def test_pinned_arrays(block):
    batch = images(32)
    assert_logits(run(block, engine=engine(), batch=batch)["logits"], batch)


@example("serving.md", "use_arena")
def test_a_shared_arena(block):
    contexts = run(block, detector=engine(classifier(seed=1)), classifier=engine())["contexts"]
    for context, seed in zip(contexts, (1, 0), strict=True):
        assert_logits(context.run({"image": BATCH})["logits"], BATCH, seed)


@example("serving.md", "eaves.refit(")
def test_refitting(block):
    refitted = run(block, "retrained.onnx", engine=engine(), shift=1)["engine"]
    assert_logits(refitted.run({"image": BATCH})["logits"] - 1, BATCH, seed=1)


@example("frames.md", "input_formats")
def test_frames(block):
    frame = pixels(480, 640)
    outputs = run(block, "detector.onnx", frame=frame[..., ::-1])["outputs"]
    boxed = np.pad(Image.fromarray(frame).resize((32, 24), Image.Resampling.BILINEAR), [(4, 4), (0, 0), (0, 0)])
    image = np.float32((boxed / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).transpose(2, 0, 1)[None]
    np.testing.assert_allclose(outputs["y"], run_onnxruntime("detector.onnx", {"image": image})["y"], atol=0.2)


@example("frames.md", "byte_strides")
def test_pitched_rows(block):
    sizes = {"N": 1, "image.height": 48, "image.width": 60}
    built = engine(convolution("32, 32"), input_formats={"image": "uint8:nhwc:rgb"}, dims=sizes)
    frame, surface = pixels(48, 60)[None], built.allocate_pinned((48, 256))  # A device can address pinned memory.
    surface[:, :180] = frame.reshape(48, 180)
    context, y = built.create_context(), np.full((1, 8, 8, 8), np.nan, np.float32)
    place = {"address": surface.ctypes.data, "height": 48, "width": 60, "pitch": 256}
    run(block, context=context, outputs=[y], stream=built.create_stream(), **place)
    context.wait()
    np.testing.assert_array_equal(y, built.run({"image": frame})["y"])


def run_operator(name, x):
    """Also forgets its definition."""
    model = parse(f"(float[N, 100] x) => (float[N, 100] y) {{ y = com.example.{name}(x) }}")
    model.opset_import.add(domain="com.example", version=1)
    try:
        return engine(model).run({"x": x})["y"]
    finally:
        eaves.unregister_operator(f"com.example.{name}")


@example("custom-operators.md", "def snake")
def test_a_decomposition(block):
    run(block)
    x = normal(3, 100)
    np.testing.assert_allclose(run_operator("Snake", x), x + np.sin(x) ** 2, atol=1e-5)


@example("custom-operators.md", "__global__")
def test_a_host_function_and_a_kernel(block):
    run(block)
    x = normal(3, 100)
    np.testing.assert_allclose(run_operator("Square", x), x * x, rtol=1e-6)


@example("faults.md", "eaves.cancel_when")
def test_cancelling(block):
    with pytest.raises(eaves.CancelledError):
        run(block, time=time, engine=eaves.build(endless(), effort=0), inputs={"x": normal(1)})
