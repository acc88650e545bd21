"""Real exporters' files and TensorFlow's outputs for them, where those are at hand: see docs/tensorflow.md."""

import itertools
import tarfile

import numpy as np
import pytest

from conftest import ROOT, load_arrays
from graph_defs import uff_file, uff_node

SHARED = ROOT.parent / "shared"
EXPORTS = SHARED / "tensorflow/exports"
pytestmark = pytest.mark.skipif(not EXPORTS.exists(), reason=f"{EXPORTS} is absent")

FP32 = ("--precision", "fp32")
DETECTORS = ["ssd_inception_v2", "ssdlite_mobilenet_v2", "ssdlite_mobilenet_v2_zoo"]


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * np.ptp(expected))


def assert_same_detections(actual, path):
    expected = load_arrays(path)
    assert actual.keys() == expected.keys()
    for name in expected:
        assert_close(actual[name], expected[name])


@pytest.mark.parametrize(
    ("model", "name"),
    [
        ("fcn/frozen.pb", "x"),
        ("fcn/saved_model", "image"),
        ("mobilenet_v2/frozen.pb", "input"),
        ("vgg_19/frozen.pb", "input"),
    ],
)
def test_network(eaves, model, name):
    folder = (EXPORTS / model).parent
    (actual,) = eaves.run(EXPORTS / model, {name: np.load(folder / "input.npy")}, *FP32).values()
    assert_close(actual, load_arrays(folder / "outputs.npz")["output"])


@pytest.mark.parametrize("batch", ["", "_batch2"])
@pytest.mark.parametrize("name", DETECTORS)
def test_frozen_detector(eaves, name, batch):
    folder = EXPORTS / name
    actual = eaves.run(
        folder / "frozen_inference_graph.pb", {"image_tensor": np.load(folder / f"input{batch}.npy")}, *FP32
    )
    assert_same_detections(actual, folder / f"outputs{batch}.npz")


def test_saved_detector(eaves):
    folder = EXPORTS / "ssd_resnet50_fpn"
    with tarfile.open(folder / "saved_model.tar.xz") as archive:
        archive.extractall(eaves.folder, filter="data")
    actual = eaves.run("saved_model", {"input_tensor": np.load(folder / "input.npy")}, *FP32)
    assert_same_detections(actual, folder / "outputs.npz")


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
    actual, expected = (eaves.run(SHARED / f"uff/{model}.{kind}", inputs, *FP32) for kind in ("uff", "pb"))
    assert actual.keys() == expected.keys()
    for output in expected:
        assert_close(actual[output], expected[output])


def test_the_plugins_of_uff_find_what_the_graph_that_they_replace_finds(eaves):
    folder = EXPORTS / "ssdlite_mobilenet_v2_zoo"
    image = {"image_tensor": np.load(folder / "input.npy")}
    heads = eaves.run(folder / "frozen_inference_graph.pb", image, "--output", "concat", "--output", "concat_1", *FP32)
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
    rows = eaves.run("ssd.uff", heads, *FP32)["found"][0, 0]
    expected = load_arrays(folder / "outputs.npz")
    # The plugin clips after suppressing, so it may keep other boxes besides.
    for k in range(int(expected["num_detections"].item())):
        wanted = [0, expected["detection_classes"][0, k], expected["detection_scores"][0, k]]
        assert np.abs(rows - [*wanted, *expected["detection_boxes"][0, k, [1, 0, 3, 2]]]).max(1).min() < 1e-4


def test_a_detector_whose_batch_is_free_loops_over_it(eaves):
    folder = EXPORTS / "ssd_inception_v2"
    engine = eaves.build(
        folder / "frozen_inference_graph.pb", "--shape", "image_tensor=1x97x131x3,1x97x131x3,4x97x131x3", *FP32
    )
    actual = eaves.run(engine, {"image_tensor": np.load(folder / "input_batch2.npy")})
    assert_same_detections(actual, folder / "outputs_batch2.npz")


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
