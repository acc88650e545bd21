"""Files as people have them give the clean file's result or, where they are ambiguous, a message."""

import numpy as np
import onnx
import pytest
from PIL import Image

from conftest import load_arrays
from test_files import saved_model
from tiny_models import ANY_SIZE, RELU, identity, parse, random

X = random(1, 4)


@pytest.mark.parametrize("as_engine", [False, True], ids=["model", "engine"])
@pytest.mark.parametrize(
    ("array", "notice"),
    [(X.astype(">f8"), "rounded to the float32"), (X[0], "one sample"), (X[0].astype(float), "one sample")],
    ids=["float64", "no-batch", "both"],
)
def test_array(eaves, as_engine, array, notice):
    np.save(eaves.folder / "x.npy", array)
    done = eaves.command("run", eaves.build(RELU) if as_engine else RELU, "-i", "x.npy", "-o", "out.npz")
    assert notice in done.stderr
    np.testing.assert_array_equal(load_arrays(eaves.folder / "out.npz")["y"], np.maximum(-X, 0), strict=True)


def test_float64_beyond_float32(eaves):
    assert "cannot hold the 1e+300" in eaves.refusal(RELU, {"x": np.array([[1, np.inf, 1e300, 4]])})


def test_a_missing_axis_that_need_not_be_the_batch(eaves):
    assert "could mean [1, 5] or [5, 1]" in eaves.refusal(identity({"x": (np.float32, ["N", "T"])}), {"x": random(5)})
    assert "has the shape [8, 8, 3]" in eaves.refusal(ANY_SIZE, {"x": random(8, 8, 3)})
    assert eaves.run(ANY_SIZE, {"x": random(3, 8, 9)})["y"].shape == (1, 3, 8, 9)


@pytest.mark.parametrize(
    ("content", "label"), [("\nant\n\n  \nbee\r\n\r\ncat\ndog", "cat"), ("\nant\nbee\ncat\n", "bee")]
)
def test_blank_lines_among_labels(eaves, content, label):
    (eaves.folder / "labels.txt").write_text(content)
    np.save(eaves.folder / "x.npy", np.float32([[0, 0, -9, 0]]))
    assert eaves.command("run", RELU, "-i", "x.npy", "--labels", "labels.txt").stdout.splitlines()[1].endswith(label)


def test_spaces_and_upper_case_in_paths(eaves):
    folder = eaves.folder / "My Files (2)"
    folder.mkdir()
    (folder / "The Model.ONNX").write_bytes(ANY_SIZE.SerializeToString())
    Image.new("RGB", (2, 2), (255, 0, 51)).save(folder / "a = b.PNG")
    eaves.command("run", folder / "The Model.ONNX", "-i", folder / "a = b.PNG", "-o", folder / "Out Put.NPZ")
    np.testing.assert_allclose(load_arrays(folder / "Out Put.NPZ")["y"][0, :, 0, 0], [1, 0, 0.2], atol=1e-6)


@pytest.mark.parametrize(
    ("model", "stand_in"),
    [
        ("model.onnx", "model.onnx"),
        ("model.onnx", "weights.bin"),
        ("model.onnx", "x.npy"),
        ("model", "model/saved_model.pb"),
        ("model", "model/variables/variables.index"),
        ("model", "model/variables/variables.data-00000-of-00001"),
    ],
)
def test_git_lfs_pointer_in_place_of_any_file(eaves, model, stand_in):
    """The weights are shorter than the pointer, so they could be read from it."""
    saved_model(eaves.folder)
    shifted = parse("(float[N, 3] x) => (float[N, 3] y) { y = Add(x, w) }")
    shifted.graph.initializer.append(onnx.numpy_helper.from_array(random(3), "w"))
    onnx.save(
        shifted, eaves.folder / "model.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0
    )
    np.save(eaves.folder / "x.npy", random(2, 3))
    (eaves.folder / stand_in).write_text(
        f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12\n"
    )
    said = eaves.command("run", model, "-i", "x.npy", status=1).stderr
    assert f"{stand_in}': the file is a Git LFS pointer" in said
    assert "git lfs pull" in said


def test_texts_saved_on_windows(eaves):
    def save(name, text):
        (eaves.folder / name).write_text(text, encoding="utf-8-sig", newline="\r\n")

    save(
        "graph.PBTXT",
        'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }\n'
        '# A comment.\nnode { name: "y" op: "Neg" input: "x" }\n',
    )
    np.testing.assert_array_equal(eaves.run("graph.PBTXT", {"x": X})["y"], -X)
    save("scales.cache", "TRT-8601-EntropyCalibration2\nx: 3c010a14\n")
    eaves.run(RELU, {"x": X}, "--precision", "int8", "--scales", "scales.cache")
