"""Inputs that take video frames, against Pillow. The network is the identity, so its output is what it was fed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

import eaves
from conftest import DEVICE, Eaves, load_arrays
from small_models import parse

NCHW = parse("(float[N, 3, 24, 32] x) => (float[N, 3, 24, 32] y) { y = Identity(x) }")
NHWC = parse("(uint8[N, 24, 32, 3] x) => (uint8[N, 24, 32, 3] y) { y = Identity(x) }")
ANY_FRAME = {"N": (1, 1, 3), "x.height": (1, 90, 400), "x.width": (1, 160, 400)}
DEVICES = sorted({"cpu", DEVICE})


def build(model=NHWC, frames="uint8:nhwc:rgb", **options):
    defaults = {"device": DEVICE, "effort": 0, "dims": ANY_FRAME, "input_formats": {"x": frames}}
    return eaves.build(model, **defaults | options)


def noise(*shape):
    return np.random.default_rng(sum(shape)).integers(0, 256, shape, np.uint8)


def fitted(frame, resize="stretch", size=(32, 24)):
    picture = Image.fromarray(frame)
    if resize == "stretch":
        return np.asarray(picture.resize(size, Image.BILINEAR))
    if resize == "crop":
        return np.asarray(ImageOps.fit(picture, size, Image.BILINEAR))
    zoom = min(size[0] / picture.width, size[1] / picture.height)
    content = [max(int(side * zoom + 0.5), 1) for side in picture.size]
    canvas = Image.new(picture.mode, size)
    canvas.paste(picture.resize(content, Image.BILINEAR), ((size[0] - content[0]) // 2, (size[1] - content[1]) // 2))
    return np.asarray(canvas)


def assert_like(levels, expected):
    """Each of the two passes rounds, and may do so the other way."""
    assert levels.shape == expected.shape
    assert_allclose(levels.astype(float), expected, rtol=0, atol=1.01)
    assert np.abs(levels.astype(float) - expected).mean() < 0.3


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("resize", ["stretch", "crop", "letterbox"])
def test_one_engine_takes_frames_of_any_size(resize, device):
    engine = build(resize=resize, device=device)
    for size in [(90, 160), (24, 32), (5, 7), (400, 33), (31, 400), (1, 1), (1, 400), (399, 397), (48, 64)]:
        frames = noise(2, *size, 3)
        assert_like(engine.run({"x": frames})["y"], np.stack([fitted(frame, resize) for frame in frames]))


@pytest.mark.parametrize(
    ("frames", "stored"),
    [
        ("uint8:nhwc:bgr", lambda rgb: rgb[..., ::-1]),
        ("uint8:nchw:rgb", lambda rgb: rgb.transpose(2, 0, 1)),
        ("uint8:nhwc:bgra", lambda rgb: np.dstack([rgb[..., ::-1], noise(*rgb.shape[:2])])),
        ("uint16:nhwc:rgb", lambda rgb: rgb * np.uint16(257)),
    ],
)
def test_channels_are_ordered_and_normalised(frames, stored):
    mean, std = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
    engine = build(NCHW, frames, resize="letterbox", mean=mean, std=std)
    rgb = noise(50, 90, 3)
    fed = engine.run({"x": stored(rgb)[None]})["y"][0].transpose(1, 2, 0)
    assert_allclose((fed * std + mean) * 255, fitted(rgb, "letterbox"), rtol=0, atol=1.01)


def test_grey_and_colour_become_each_other():
    rgb = noise(50, 90, 3)
    grey = np.asarray(Image.fromarray(rgb).convert("L"))
    model = parse("(float[N, 1, 24, 32] x) => (float[N, 1, 24, 32] y) { y = Identity(x) }")
    assert_like(build(model).run({"x": rgb[None]})["y"][0, 0] * 255, fitted(grey))
    colour = build(frames="uint8:nhwc:gray").run({"x": grey[None, :, :, None]})["y"][0]
    assert_like(colour, np.dstack([fitted(grey)] * 3))


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_network_follows_the_preparation(precision):
    filters = np.random.default_rng(0).standard_normal((8, 3, 3, 3), np.float32)
    model = parse("(float[N, 3, H, W] x) => (float[N, 8, h, w] y) { s = Conv(x, f) y = Relu(s) }", f=filters)
    engine = build(model, "uint8:nhwc:bgr:24x32", mean=0.5, std=0.5, precision=precision)
    rgb = noise(77, 130, 3)
    levels = build().run({"x": rgb[None]})["y"][0]
    windows = np.lib.stride_tricks.sliding_window_view(levels / 127.5 - 1, (3, 3), (0, 1))
    expected = np.maximum(np.einsum("yxcij,ocij->oyx", windows, filters), 0)
    assert_allclose(engine.run({"x": rgb[None, :, :, ::-1]})["y"][0], expected, rtol=0, atol=0.05)


@pytest.mark.parametrize("place", ["host", "pinned", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_pitched_rows_and_regions_are_read_where_they_are(place):
    engine = build()
    context = engine.create_context()
    surface = noise(2, 100, 517)
    if place == "pinned":
        surface, content = engine.allocate_pinned(surface.shape), surface
        surface[...] = content
    given = pytest.importorskip("torch").from_numpy(surface).cuda() if place == "gpu" else surface
    address = given.data_ptr() if place == "gpu" else given.ctypes.data
    for count, top, left, height, width in [(1, 0, 0, 100, 160), (2, 0, 0, 100, 171), (2, 7, 11, 50, 61)]:
        frames = surface[:count, top : top + height, 3 * left : 3 * (left + width)].reshape(count, height, width, 3)
        start = address + 517 * top + 3 * left
        view = eaves.View(start, "uint8", frames.shape, byte_strides=(51700, 517, 3, 1), on_host=place != "gpu")
        for source in [view] if place == "gpu" else [view, frames]:
            fed = np.full((count, 24, 32, 3), 77, np.uint8)
            context.enqueue([source], [fed])
            context.wait()
            assert_array_equal(fed, engine.run({"x": frames.copy()})["y"])


def test_the_format_lasts_with_the_engine():
    engine = build(NCHW, "uint8:nhwc:bgr", resize="crop", mean=0.5)
    frames = {"x": noise(1, 60, 45, 3)}
    for again in (eaves.load(engine.serialize(), device="cpu"), eaves.build(engine.serialize(), device="cpu")):
        assert again.inputs == engine.inputs
        assert_allclose(again.run(frames)["y"], engine.run(frames)["y"], rtol=0, atol=1.01 / 255)
    assert (engine.inputs[0].format, engine.inputs[0].dim_names[1:3]) == ("uint8:nhwc:bgr", ("x.height", "x.width"))
    with pytest.raises(eaves.BadInputError, match="400"):
        engine.run({"x": noise(1, 401, 45, 3)})


def test_the_command_gives_pictures_as_frames(tmp_path):
    command = Eaves(tmp_path)
    Image.fromarray(noise(45, 70, 3)).save(tmp_path / "picture.png")
    preparation = ["--resize", "letterbox", "--mean", "0.1,0.2,0.3"]
    sizes = ["--shape", "x=1x8x8x3,1x45x70x3,1x99x99x3"]
    engine = command.build(NCHW, "--input-format", "x=uint8:nhwc:bgr", *preparation, *sizes)
    command.command("run", NCHW, "-i", "picture.png", "-o", "expected.npz", *preparation)
    for source, options in [(engine, []), (NCHW, ["--input-format", "x=uint8:nchw:rgba", *preparation])]:
        assert not command.command("run", source, "-i", "picture.png", "-o", "fed.npz", *options).stderr
        fed, expected = (load_arrays(tmp_path / name)["y"] for name in ("fed.npz", "expected.npz"))
        assert_allclose(fed, expected, rtol=0, atol=1.01 / 255)


@pytest.mark.nvrtc
def test_the_preparation_stays_on_the_gpu():
    plan = build(NCHW, "uint8:nhwc:bgr", resize="letterbox", mean=0.5, device="auto", target="sm_90").plan()
    assert {step.device for step in plan.steps} == {"cuda"}
    assert plan.launches <= 6


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"frames": "uint8:nhwc:yuv"}, "has 'yuv' for its channels; choose one of"),
        ({"frames": "uint8:nhwc:rgb:big"}, "HEIGHTxWIDTH"),
        ({"frames": "uint8:nhwc:rgb:8x8"}, "has a fixed size other than 8x8"),
        ({"input_formats": {"z": "uint8:nhwc:rgb"}}, "'z', which is not an input"),
        ({"mean": 0.5}, "takes pixels as they are"),
        ({"model": NCHW, "mean": (124, 116, 104)}, "divide by 255"),
        ({"model": NCHW, "std": 0}, "above 0"),
        ({"model": NCHW, "mean": (0.1, 0.2)}, "one for each of the 3 channels"),
        ({"io_types": {"x": "float32"}}, "settles its type and layout"),
        ({"input_formats": {}, "resize": "crop"}, "apply to frames"),
        ({"model": parse("(float[N, 5] x) => (float[N, 5] y) { y = Neg(x) }")}, "cannot take frames"),
        ({"model": parse("(float[N, 3, H, W] x) => (float[N, 3, H, W] y) { y = Neg(x) }")}, "leaves the size"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(ValueError, match=words):
        build(**options)
