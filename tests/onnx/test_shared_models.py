"""Models from elsewhere: cases that other engines got wrong, and trained networks."""

import numpy as np
import onnx
import pytest

from bundle import FP32, SHARED, assert_agree, needs_shared
from conftest import load_arrays, run_onnxruntime

pytestmark = needs_shared

REFUSED = {
    "nms-zero-boxes-empty-head": "(NonMaxSuppression): unknown operator",
    "topk-k-above-3840": "(TopK): unknown operator",
    "if-branches-differ-in-shape": "differs between its branches",
}


@pytest.mark.parametrize("folder", sorted(SHARED.glob("cases/*/")), ids=lambda folder: folder.name)
def test_case(eaves, folder):
    model, inputs = folder / "model.onnx", load_arrays(folder / "inputs.npz")
    if folder.name in REFUSED:
        assert REFUSED[folder.name] in eaves.refusal(model, inputs)
    else:
        assert_agree(eaves.run(model, inputs, *FP32), load_arrays(folder / "expected.npz"))


@pytest.mark.parametrize(
    ("file", "shape", "last_operator"),
    [
        ("mnist_cntk/model.onnx", (1, 1, 28, 28), None),
        ("yunet_n_dynamic.onnx", (2, 3, 64, 96), None),
        ("basic_pitch.onnx", (1, 43844, 1), None),
        ("blazeface_front_e2e.onnx", (1, 3, 128, 128), "weighted_nms"),
        ("ppocr_number_rec.onnx", (1, 3, 32, 100), "LSTM"),
    ],
)
def test_trained_network(eaves, file, shape, last_operator):
    """A network that is not convolutional throughout is cut before the first operator of another kind."""
    model = onnx.load(SHARED / "trained" / file)
    initialized = {tensor.name for tensor in model.graph.initializer}
    name = next(declared.name for declared in model.graph.input if declared.name not in initialized)
    inputs = {name: np.random.default_rng(0).random(shape, np.float32)}
    chosen = []
    if last_operator:
        cut = next(i for i, node in enumerate(model.graph.node) if node.op_type == last_operator)
        tensor = model.graph.node[cut].input[0]
        chosen = ["--output", tensor]
        del model.graph.node[cut:], model.graph.input[1:], model.graph.output[:]
        model.graph.output.add(name=tensor)
    assert_agree(eaves.run(SHARED / "trained" / file, inputs, *FP32, *chosen), run_onnxruntime(model, inputs), 1e-3)
