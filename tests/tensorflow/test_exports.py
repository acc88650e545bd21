"""Real exporters' files and TensorFlow's outputs for them, where those are at hand: see docs/tensorflow.md."""

import itertools
import tarfile

import numpy as np
import pytest

from conftest import ROOT, load_arrays
from graph_defs import uff_file, uff_node

SHARED = ROOT.parent / "shared"
EXPORTS = SHARED / "tensorflow/exports"
pytestmark = [pytest.mark.fp32, pytest.mark.skipif(not EXPORTS.exists(), reason=f"{EXPORTS} is absent")]

FROZEN = "frozen_inference_graph.pb"
DETECTORS = [
    f"ssd_inception_v2/{FROZEN}",
    f"ssdlite_mobilenet_v2/{FROZEN}",
    "ssdlite_mobilenet_v2/model.onnx",
    f"ssdlite_mobilenet_v2_zoo/{FROZEN}",
    "ssdlite_mobilenet_v2_zoo/model.onnx",
]
FPN = ["ssd_resnet50_fpn/saved_model.tar.xz", "ssd_resnet50_fpn/model.onnx"]
DETECTIONS = [(model, "") for model in DETECTORS + FPN] + [(model, "_batch2") for model in DETECTORS]


def unpacked(eaves, model):
    if not model.endswith(".tar.xz"):
        return EXPORTS / model
    with tarfile.open(EXPORTS / model) as archive:
        archive.extractall(eaves.folder, filter="data")
    return eaves.folder / "saved_model"


def run(eaves, model, batch="", *options, engine=None):
    """The outputs for the folder's input, and TensorFlow's. tf2onnx's names keep their port."""
    folder = (EXPORTS / model).parent
    eaves.command("run", engine or unpacked(eaves, model), "-i", folder / f"input{batch}.npy", "-o", "y.npz", *options)
    actual = {name.removesuffix(":0"): array for name, array in load_arrays(eaves.folder / "y.npz").items()}
    return actual, load_arrays(folder / f"outputs{batch}.npz")


def check_detector(eaves, model, batch, *shapes):
    """Its classes and images share one suppression, and a GPU needs no help from the host."""
    name = "input_tensor" if model in FPN else "image_tensor:0"
    steps = eaves.steps(unpacked(eaves, model), f"--shape={name}={','.join(shapes)}")
    assert sum("suppress" in str(step) for step in steps) == 1
    if eaves.device.startswith("cuda"):
        assert {step[0] for step in steps} == {"cuda"}
    actual, expected = run(eaves, model, batch, engine="model.engine")
    assert actual.keys() == expected.keys()
    for name in expected:
        assert_close(actual[name], expected[name])


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * np.ptp(expected))


@pytest.mark.parametrize(
    "model", ["fcn/frozen.pb", "fcn/saved_model", "fcn/model.onnx", "mobilenet_v2/frozen.pb", "vgg_19/frozen.pb"]
)
def test_network(eaves, model):
    actual, expected = run(eaves, model)
    assert_close(*actual.values(), expected["output"])


@pytest.mark.parametrize(("model", "batch"), DETECTIONS)
def test_detector(eaves, model, batch):
    check_detector(eaves, model, batch, "2x97x131x3" if batch else "1x120x160x3")


def found_again(actual, expected, image):
    """For each of TensorFlow's detections, whether there is one of its class that overlaps it by more than 0.9."""

    def fields(outputs):
        count = int(outputs["num_detections"][image])
        return outputs["detection_boxes"][image, :count], outputs["detection_classes"][image, :count]

    (a, a_classes), (b, b_classes) = fields(expected), fields(actual)
    a = a[:, None]
    shared = np.maximum(np.minimum(a[..., 2:], b[:, 2:]) - np.maximum(a[..., :2], b[:, :2]), 0).prod(-1)
    both = (a[..., 2:] - a[..., :2]).prod(-1) + (b[:, 2:] - b[:, :2]).prod(-1) - shared
    return ((shared > 0.9 * both) & (a_classes[:, None] == b_classes)).any(1)


@pytest.mark.gpu
@pytest.mark.parametrize(("model", "batch"), DETECTIONS)
def test_fp16_finds_nine_in_ten_detections_again(eaves, model, batch):
    actual, expected = run(eaves, model, batch, "--device", "cuda", "--precision", "fp16")
    found = np.concatenate([found_again(actual, expected, image) for image in range(len(expected["num_detections"]))])
    assert found.mean() >= 0.9


@pytest.mark.parametrize(
    ("model", "offset"), [("half_plus_two_tf1", 2), ("half_plus_two_tf2", 2), ("half_plus_three", 3)]
)
def test_half_plus(eaves, model, offset):
    x = np.full([1] if model.endswith("tf2") else [1, 1], 7, np.float32)
    assert eaves.run(SHARED / "tensorflow/saved-models" / model, {"x": x})["y"].item() == 3.5 + offset


@pytest.mark.parametrize(
    ("model", "name", "shape"),
    [("mnist_mlp", "input_1", (2, 28, 28, 1)), ("ppo_policy", "input_state_placeholder", (2, 67))],
)
def test_uff_matches_its_frozen_twin(eaves, model, name, shape):
    inputs = {name: np.random.default_rng(0).random(shape, np.float32)}
    actual, expected = (eaves.run(SHARED / f"uff/{model}.{kind}", inputs) for kind in ("uff", "pb"))
    assert actual.keys() == expected.keys()
    for output in expected:
        assert_close(actual[output], expected[output])


def test_the_plugins_of_uff_find_what_the_graph_that_they_replace_finds(eaves):
    folder = EXPORTS / "ssdlite_mobilenet_v2_zoo"
    image = {"image_tensor": np.load(folder / "input.npy")}
    heads = eaves.run(folder / FROZEN, image, "--output", "concat", "--output", "concat_1")
    priors = {"minSize_u_float": 0.2, "maxSize_u_float": 0.95, "featureMapShapes_u_ilist": [19, 10, 5, 3, 2, 1]}
    priors |= {"aspectRatios_u_flist": [1.0, 2.0, 0.5, 3.0, 0.3333], "variance_u_flist": [0.1, 0.1, 0.2, 0.2]}
    rules = {"numClasses": 91, "topK": 100, "keepTopK": 100, "confidenceThreshold": 0.3, "nmsThreshold": 0.6}
    nodes = [uff_node(name, "Input", shape=list(array.shape)) for name, array in heads.items()] + [
        uff_node("grid", "_GridAnchor_TRT", **priors),
        uff_node("priors", "Concat", "grid", axis=2),
        uff_node("offsets", "_FlattenConcat_TRT", "concat"),
        uff_node("found", "_NMS_TRT", "offsets", "priors", "concat_1", inputOrder=[0, 2, 1], confSigmoid=1, **rules),
        uff_node("out", "MarkOutput", "found"),
    ]
    (eaves.folder / "ssd.uff").write_bytes(uff_file(nodes))
    rows = eaves.run("ssd.uff", heads)["found"][0, 0]
    expected = load_arrays(folder / "outputs.npz")
    # The plugin clips after suppressing, so it may keep other boxes besides.
    for k in range(int(expected["num_detections"].item())):
        wanted = [0, expected["detection_classes"][0, k], expected["detection_scores"][0, k]]
        assert np.abs(rows - [*wanted, *expected["detection_boxes"][0, k, [1, 0, 3, 2]]]).max(1).min() < 1e-4


@pytest.mark.parametrize("model", DETECTORS)
def test_a_detector_whose_batch_is_free(eaves, model):
    check_detector(eaves, model, "_batch2", "1x97x131x3", "1x97x131x3", "4x97x131x3")


def drawing(*corners):
    """A white stroke through (x, y) points of a 28x28 picture."""
    points = np.concatenate([np.linspace(a, b, 30) for a, b in itertools.pairwise(corners)])
    pixels = np.stack(np.meshgrid(np.arange(28), np.arange(28)), -1)
    return np.clip(2 - np.linalg.norm(pixels[:, :, None] - points, axis=-1).min(-1), 0, 1)


def test_uff_without_a_shape_classifies_digits(eaves):
    digits = {
        0: drawing((14, 5), (9, 9), (8, 18), (12, 23), (18, 20), (20, 10), (17, 5), (14, 5)),
        1: drawing((15, 4), (13, 23)),
        2: drawing((8, 8), (13, 5), (18, 8), (17, 13), (8, 22), (21, 21)),
        3: drawing((9, 6), (16, 5), (18, 9), (13, 13), (19, 17), (16, 22), (8, 22)),
        4: drawing((10, 5), (7, 15), (20, 15), (18, 15), (18, 5), (17, 24)),
        7: drawing((7, 7), (20, 7), (12, 24)),
    }
    np.save(eaves.folder / "digits.npy", np.array(list(digits.values()), np.float32)[..., None])
    eaves.command("run", SHARED / "uff/all_cnn.uff", "-i", "digits.npy", "-o", "scores.npz")
    (scores,) = load_arrays(eaves.folder / "scores.npz").values()
    assert scores.argmax(1).tolist() == list(digits)
