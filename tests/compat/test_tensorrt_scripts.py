"""Whole scripts for TensorRT 5, 8 and 10. On a GPU, each runs in a CUDA context that it has created."""

import re

import numpy as np
import onnx
import pytest

from classifiers import IMAGES, assert_scores, onnx_classifier, uff_classifier
from conftest import load_arrays
from eaves import load
from old_scripts import run_script


@pytest.fixture
def folder(tmp_path):
    onnx.save(onnx_classifier(), tmp_path / "model.onnx")
    (tmp_path / "model.uff").write_bytes(uff_classifier())
    np.save(tmp_path / "images.npy", IMAGES)
    return tmp_path


def check_results(folder, precision, tolerance):
    results = load_arrays(folder / "results.npz")
    for batch in (1, 10, 30):
        assert_scores(results[str(batch)], IMAGES[-batch:], tolerance)
    assert load(folder / "model.engine").options.precision == precision


def test_tensorrt_5(folder):
    run_script(folder, "tensorrt5_uff.py")
    check_results(folder, "auto", 2e-3)


def test_tensorrt_8_calibrates_once_and_then_reads_its_cache(folder):
    assert run_script(folder, "tensorrt8_int8.py").count("calibrating ['image']") == 3
    check_results(folder, "int8", 0.1)
    cache = (folder / "calibration.cache").read_text()
    assert re.match(r"TRT-\d+-\w+\n", cache)
    assert re.search("^features: [0-9a-f]{8}$", cache, re.MULTILINE)

    (folder / "results.npz").unlink()
    assert "calibrating" not in run_script(folder, "tensorrt8_int8.py")
    check_results(folder, "int8", 0.1)


def test_tensorrt_10(folder):
    assert "[TRT] [W] the timing cache has no effect" in run_script(folder, "tensorrt10_fp16.py")
    check_results(folder, "fp16", 1e-2)
