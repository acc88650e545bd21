"""Models from elsewhere: cases that other engines got wrong, and trained networks."""

import numpy as np
import onnx
import pytest

from bundle import FP32, SHARED, TOLERANCE, assert_agree, needs_shared
from conftest import load_arrays, run_onnxruntime

pytestmark = needs_shared


@pytest.mark.parametrize("folder", sorted(SHARED.glob("cases/*/")), ids=lambda folder: folder.name)
def test_case(eaves, folder):
    outputs = eaves.run(folder / "model.onnx", load_arrays(folder / "inputs.npz"), *FP32)
    assert_agree(outputs, load_arrays(folder / "expected.npz"))


@pytest.mark.gpu
@pytest.mark.parametrize("folder", sorted(SHARED.glob("cases/fp16-*/")), ids=lambda folder: folder.name)
def test_case_in_fp16(eaves, folder):
    options = ("--device", "cuda", "--precision", "fp16")
    outputs = eaves.run(folder / "model.onnx", load_arrays(folder / "inputs.npz"), *options)
    assert_agree(outputs, load_arrays(folder / "expected.npz"), 1e-2)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["fp16-layernorm-overflow", "fp16-softmax-mask"])
def test_case_in_half_precision(eaves, name):
    folder = SHARED / "cases" / name
    outputs = eaves.run(
        folder / "model.onnx", load_arrays(folder / "inputs.npz"), "--device", "cuda", "--precision", "fp16"
    )
    assert_agree(outputs, load_arrays(folder / "expected.npz"), TOLERANCE["float16"])


def thresholds(overlap, score):
    return [np.array(10), np.array(overlap, np.float32), np.array(score, np.float32)]


@pytest.mark.parametrize(
    ("file", "inputs"),
    [
        ("mnist_cntk/model.onnx", [(1, 1, 28, 28)]),
        ("yunet_n_dynamic.onnx", [(2, 3, 64, 96)]),
        ("yunet_n_dynamic.onnx", [(1, 3, 32, 32)]),
        ("basic_pitch.onnx", [(1, 43844, 1)]),
        ("blazeface_front_e2e.onnx", [(1, 3, 128, 128), *thresholds(0.3, 0.01)]),
        ("blazeface_front_e2e.onnx", [(1, 3, 128, 128), *thresholds(0.3, 0.99)]),
        ("ppocr_number_rec.onnx", [(1, 3, 32, 100)]),
        ("ppocr_number_rec.onnx", [(2, 3, 32, 24)]),
        ("silero_vad_16k_op15.onnx", [(1, 576), (2, 1, 128), np.array(16000)]),
        ("silero_vad_16k_op15.onnx", [(3, 576), (2, 3, 128), np.array(16000)]),
    ],
)
def test_trained_network(eaves, file, inputs):
    """A shape stands for random values."""
    path = SHARED / "trained" / file
    graph = onnx.load(path).graph
    initialized = {tensor.name for tensor in graph.initializer}
    names = [declared.name for declared in graph.input if declared.name not in initialized]
    random = np.random.default_rng(0)
    arrays = [random.random(given, np.float32) if isinstance(given, tuple) else given for given in inputs]
    named = dict(zip(names, arrays, strict=True))
    assert_agree(eaves.run(path, named, *FP32), run_onnxruntime(path, named), 1e-3)
