import io
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from conftest import load_arrays
from tiny_models import RELU, SUM, identity, random

DTYPES = ["float16", "float32", "float64", "bool", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))]
ARRAYS = {dtype: (np.abs(random(2, 3, 5)) * 30).astype(int).astype(dtype) for dtype in DTYPES}
ARRAYS |= {"scalar": np.array(2.5, np.float32), "vector": random(7), "empty": random(0, 3)}


def identity_of(arrays):
    return identity({name: (array.dtype, array.shape) for name, array in arrays.items()})


def run_on(eaves, model, *inputs):
    eaves.command("run", model, *inputs, "-o", "out.npz")
    return load_arrays(eaves.folder / "out.npz")


def assert_returned(outputs, arrays):
    assert set(outputs) == {name + "'" for name in arrays}
    for name, array in arrays.items():
        assert_array_equal(outputs[name + "'"], array, strict=True)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("axis_order", "CF")
def test_every_type_in_every_order(eaves, save, byte_order, axis_order):
    stored = {name: a.astype(a.dtype.newbyteorder(byte_order), order=axis_order) for name, a in ARRAYS.items()}
    save(eaves.folder / "in.npz", **stored)
    assert_returned(run_on(eaves, identity_of(ARRAYS), "-i", "in.npz"), ARRAYS)


def test_zip64_directory(eaves, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 16)
        np.savez_compressed(eaves.folder / "in.npz", **ARRAYS)
    assert b"PK\x06\x06" in (eaves.folder / "in.npz").read_bytes()
    assert_returned(run_on(eaves, identity_of(ARRAYS), "-i", "in.npz"), ARRAYS)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_is_known_by_its_content(eaves, version):
    with open(eaves.folder / "x=1.jpg.bin", "wb") as file:
        np.lib.format.write_array(file, random(3, 4), version)
    assert_array_equal(run_on(eaves, RELU, "-i", "x=x=1.jpg.bin")["y"], np.maximum(-random(3, 4), 0))


@pytest.mark.parametrize("words", ["-i a=a.npy -i b=b.npy", "-i a=a.npy b=b.npy", "-i a.npz -i b=b.npy"])
def test_inputs_from_several_files(eaves, words):
    a, b = random(2, 2, 4)
    np.save(eaves.folder / "a.npy", a)
    np.savez(eaves.folder / "a.npz", a=a)
    np.save(eaves.folder / "b.npy", b)
    assert_array_equal(run_on(eaves, SUM, *words.split())["y"], a + b)


def test_a_single_output_can_be_an_npy(eaves):
    eaves.command("run", RELU, "-i", eaves.save_inputs({"x": random(3, 4)}), "-o", "out.NPY")
    assert_array_equal(np.load(eaves.folder / "out.NPY"), np.maximum(-random(3, 4), 0), strict=True)
    several = eaves.command("run", identity_of(ARRAYS), "-i", eaves.save_inputs(ARRAYS), "-o", "out.npy", status=2)
    assert "name an .npz" in several.stderr


def test_odd_names_survive(eaves):
    names = ["scope/x:0", "a=b", "a", "it's, so", "größe", "x.npy", "file", "[0]", "n" * 300]
    arrays = {name: random(2, 1 + index) for index, name in enumerate(names)}
    model = identity({name: (array.dtype, [None, array.shape[1]]) for name, array in arrays.items()})
    shapes = [word for name, a in arrays.items() for word in ("--shape", f"{name}=2x{a.shape[1]}")]
    assert_returned(eaves.run(eaves.build(model, *shapes), arrays), arrays)

    for index, array in enumerate(arrays.values()):
        np.save(eaves.folder / f"{index}.npy", array)
    files = [word for index, name in enumerate(names) for word in ("-i", f"{name}={index}.npy")]
    assert_returned(run_on(eaves, model, *files), arrays)


def saved(save, *arrays, **named):
    buffer = io.BytesIO()
    save(buffer, *arrays, **named)
    return buffer.getvalue()


NPY = saved(np.save, random(50, 4))
NPZ = saved(np.savez, x=random(50, 4))
COMPRESSED = saved(np.savez_compressed, x=random(50, 4))
BAD_FILES = {
    "missing": (None, "no such file"),
    "empty": (b"", "is empty"),
    "foreign": (b"1,2,3,4\n", "not a .npy, .npz, JPEG or PNG"),
    "cut header": (NPY[:30], "truncated"),
    "cut elements": (NPY[:-1], "truncated"),
    "negative size": (NPY.replace(b"(50,", b"(-5,"), "damaged header"),
    "strings": (saved(np.save, np.array(["a"])), "<U1"),
    "objects": (saved(np.save, np.array([{}])), "|O"),
    "records": (saved(np.save, np.zeros(2, [("f4", "f4")])), "plain numbers"),
    "cut archive": (NPZ[:-30], "truncated"),
    "changed archive": (NPZ[:400] + b"oops" + NPZ[404:], "checksum"),
    "changed stream": (COMPRESSED[:400] + b"oops" + COMPRESSED[404:], "damaged"),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_bad_file(eaves, kind):
    content, cause = BAD_FILES[kind]
    if content is not None:
        (eaves.folder / "input").write_bytes(content)
    (eaves.folder / "out.npz").write_bytes(b"earlier results")
    message = eaves.command("run", RELU, "-i", "input", "-o", "out.npz", status=1).stderr
    assert "'input'" in message
    assert cause in message
    assert (eaves.folder / "out.npz").read_bytes() == b"earlier results"
