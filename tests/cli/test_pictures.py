"""Pictures against Pillow. The network is the identity, so its output is what it was fed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

from conftest import load_arrays
from tiny_models import identity

NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (45, 70, 3), np.uint8))
OWN_SIZE = ["N", "height", "width", 3]


def fed(eaves, dtype, shape, *options):
    eaves.command("run", identity({"x": (dtype, shape)}), "-i", "picture", "-o", "out.npz", *options)
    return load_arrays(eaves.folder / "out.npz")["x'"]


def assert_like(pixels, picture, levels=1):
    assert pixels.shape == np.shape(picture)
    assert_allclose(pixels.astype(float), np.asarray(picture), rtol=0, atol=levels + 1e-3)


@pytest.fixture
def picture(eaves):
    NOISE.save(eaves.folder / "picture", "PNG")
    return eaves.folder / "picture"


@pytest.mark.parametrize(
    ("kind", "mode", "settings"),
    [
        *(("PNG", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")),
        ("PNG", "P", {"transparency": 3}),
        *(("JPEG", mode, {}) for mode in ("RGB", "L", "CMYK")),
        ("JPEG", "RGB", {"progressive": True}),
        ("JPEG", "RGB", {"subsampling": "4:4:4"}),
    ],
    ids=str,
)
def test_formats(eaves, picture, kind, mode, settings):
    converted = NOISE.convert(mode)
    if mode.endswith("A"):
        converted.putalpha(NOISE.getchannel(0))
    converted.save(picture, kind, **settings)
    expected = Image.open(picture).convert("RGBA").convert("RGB")
    assert_like(fed(eaves, "uint8", OWN_SIZE)[0], expected, levels=0 if kind == "PNG" else 2)


def test_sixteen_bits(eaves, picture):
    deep = np.random.default_rng(0).integers(0, 65536, (9, 11), np.uint16)
    Image.fromarray(deep).save(picture, "PNG")
    assert_array_equal(fed(eaves, "uint8", [1, 1, 9, 11])[0, 0], np.round(deep / 257))


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_turns_it_upright(eaves, picture, kind, orientation):
    exif = Image.Exif()
    exif.endian = "<>"[orientation % 2]
    exif[0x112] = orientation
    NOISE.save(picture, kind, exif=exif)
    assert_like(fed(eaves, "uint8", OWN_SIZE)[0], ImageOps.exif_transpose(Image.open(picture)), levels=2)


@pytest.mark.parametrize("size", [(16, 16), (14, 31), (140, 50), (100, 128)], ids=str)
@pytest.mark.parametrize("how", ["stretch", "crop", "letterbox"])
def test_resize(eaves, picture, how, size):
    expected = (ImageOps.fit if how == "crop" else Image.Image.resize)(NOISE, size, Image.BILINEAR)
    if how == "letterbox":
        inner = ImageOps.contain(NOISE, size, Image.BILINEAR)
        expected = Image.new("RGB", size)
        expected.paste(inner, ((size[0] - inner.width) // 2, (size[1] - inner.height) // 2))
    assert_like(fed(eaves, "uint8", [1, size[1], size[0], 3], "--resize", how)[0], expected)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-6), ("float16", 2e-3)])
@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1)], ids=["NHWC", "NCHW"])
def test_normalisation(eaves, picture, dtype, tolerance, axes):
    expected = ((np.asarray(NOISE) / 255 - [0.5, 0.4, 0.3]) / [0.2, 0.25, 0.3]).transpose(axes)[None]
    actual = fed(eaves, dtype, expected.shape, "--mean", "0.5,0.4,0.3", "--std", "0.2,0.25,0.3")
    assert_allclose(actual, expected, rtol=0, atol=tolerance)


def test_grey_input_without_a_batch(eaves, picture):
    assert_like(255 * fed(eaves, "float32", [1, 45, 70])[0], NOISE.convert("L"))


def test_options_choose_free_sizes(eaves, picture):
    batch = fed(eaves, "uint8", OWN_SIZE, "--dim", "N=2", "--dim", "height=20", "--dim", "width=30")
    assert_like(batch, np.stack([NOISE.resize((30, 20), Image.BILINEAR)] * 2))


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("kept", [0.01, 0.6])
def test_truncated(eaves, picture, kind, kept):
    NOISE.save(picture, kind)
    picture.write_bytes(picture.read_bytes()[: int(picture.stat().st_size * kept)])
    done = eaves.command("run", identity({"x": ("uint8", OWN_SIZE)}), "-i", "picture", status=1)
    assert "cannot decode the picture 'picture'" in done.stderr


@pytest.mark.parametrize(
    ("form", "options", "status", "way_out"),
    [
        (("float32", [1, 10]), [], 1, ".npy"),
        (("float32", [1, 5, 8, 8]), [], 1, "1 or 3 channels"),
        (("int64", [1, 3, 8, 8]), [], 1, "floats or uint8"),
        (("uint8", [1, 3, 8, 8]), ["--mean", "0.5"], 2, "drop --mean"),
        (("float32", [1, 1, 8, 8]), ["--std", "0.1,0.2,0.3"], 2, "one number"),
    ],
)
def test_input_that_cannot_take_it(eaves, picture, form, options, status, way_out):
    assert way_out in eaves.command("run", identity({"x": form}), "-i", "picture", *options, status=status).stderr
