"""inspect, convert and extract on TensorFlow's and UFF's files, with ONNX Runtime running what they write."""

import collections
import json
import tarfile

import numpy as np
import onnx
import pytest

from conftest import load_arrays, run_onnxruntime
from graph_defs import Graph
from test_control_flow import cond, while_loop
from test_exports import EXPORTS, SHARED, assert_close
from test_files import W, X, saved_model

needs_exports = pytest.mark.skipif(not EXPORTS.exists(), reason=f"{EXPORTS} is absent")
RANDOM = np.random.default_rng(0)


def written(eaves, verb, model, *options):
    eaves.call(verb, model, "-o", "written.onnx", *options)
    result = onnx.load(eaves.folder / "written.onnx")
    onnx.checker.check_model(result, full_check=True)
    return result


def refusal(eaves, model, *options):
    return eaves.call("extract", model, "-o", "part.onnx", *options, status=1).stderr


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def assert_same_detections(actual, path):
    expected = load_arrays(path)
    assert actual.keys() == expected.keys()
    for name in expected:
        assert_close(actual[name], expected[name])


def network(folder):
    graph = Graph()
    window = {"padding": "SAME", "strides": [1, 2, 2, 1]}
    x = graph.ResizeBilinear(graph.placeholder("image", [-1, -1, -1, 3]), [9, 12], name="resized")
    x = graph.Relu6(graph.BiasAdd(graph.Conv2D(x, normal(3, 3, 3, 4), name="conv", **window), normal(4)), name="stem")
    halves = graph.Split(3, graph.AvgPool(x, ksize=[1, 3, 3, 1], **window), num_split=2, name="halves")
    x = graph.Reshape(graph.Mul(halves, halves + ":1"), [-1, 18], name="flat")
    graph.Softmax(graph.BiasAdd(graph.MatMul(x, normal(18, 5), name="dense"), normal(5)), name="odds")
    return graph.save(folder)


def test_layers_become_onnxs_own_and_keep_their_names(eaves):
    path, image = network(eaves.folder), {"image": normal(2, 7, 5, 3)}
    model = written(eaves, "convert", path)
    assert_close(run_onnxruntime(model, image)["odds"], eaves.run(path, image, "--precision", "fp32")["odds"])
    operators = {node.name: node.op_type for node in model.graph.node}
    expected = {"resized": "Resize", "conv": "Conv", "stem": "Clip", "dense": "Gemm", "odds": "Softmax"}
    assert {name: operators.get(name) for name in expected} == expected
    assert collections.Counter(operators.values())["Transpose"] == 2
    assert {"resized", "flat"} <= {name for node in model.graph.node for name in node.output}


@pytest.mark.parametrize("tensors", [["stem:0"], ["halves", "halves:1"]])
def test_the_halves_in_turn_equal_the_whole(eaves, tensors):
    path, image = network(eaves.folder), {"image": normal(2, 7, 5, 3)}
    front, back = (written(eaves, "extract", path, side, *tensors) for side in ("--to", "--from"))
    expected = eaves.run(path, image, "--precision", "fp32")["odds"]
    assert_close(run_onnxruntime(back, run_onnxruntime(front, image))["odds"], expected)


def test_bad_cuts(eaves):
    assert "still needs 'halves:1'" in refusal(eaves, network(eaves.folder), "--from", "halves")
    assert "nearest names are 'dense'" in refusal(eaves, network(eaves.folder), "--to", "Dense_1")
    graph = Graph()
    x, n = graph.placeholder("x", [2, 3]), graph.placeholder("n", [], np.int32)
    (last,) = while_loop(graph, [graph.Neg(x, name="first")], n, lambda _, i, v: [graph.Sin(v, name="inner")])
    path = graph.save(eaves.folder)
    assert "inside a loop" in refusal(eaves, path, "--to", "inner")
    assert "still needs 'n';" in refusal(eaves, path, "--from", "first", "--to", last)
    part = written(eaves, "extract", path, "--from", "first", "n", "--to", last)
    assert_close(run_onnxruntime(part, {"first": X, "n": np.array(2, np.int32)})[last], np.sin(np.sin(X)))


def test_a_conditional_between_constants_needs_its_predicate(eaves):
    graph = Graph()
    p = graph.placeholder("p", [], bool)
    y = cond(graph, p, p, lambda _, pivot: graph.constant(X, pivot), lambda _, pivot: graph.constant(-X, pivot))
    part = written(eaves, "extract", graph.save(eaves.folder), "--to", y)
    np.testing.assert_array_equal(run_onnxruntime(part, {"p": np.array(False)})[y], -X)


def test_an_unknown_operator_can_be_cut_off(eaves):
    graph = Graph()
    graph.Neg(graph.Unheard(graph.placeholder("x", [2, 3]), name="decoded"), name="y")
    typed = ("--dtype", "decoded=float32", "--shape", "decoded=2x3")
    part = written(eaves, "extract", graph.save(eaves.folder), "--from", "decoded", *typed)
    np.testing.assert_array_equal(run_onnxruntime(part, {"decoded": X})["y"], -X)


def test_saved_model(eaves):
    path = saved_model(eaves.folder)
    report = json.loads(eaves.call("inspect", path, "--json", "--nodes").stdout)
    assert [(found["name"], found["tags"]) for found in report["signatures"]] == [
        ("loss", ["train", "gpu"]),
        ("negated", ["serve"]),
        ("serving_default", ["serve"]),
    ]
    assert (report["supported"], report["parameters"], report["flops"]) == (True, W.size, 2 * W.size)
    assert "Unheard" not in report["operators"]
    assert_close(run_onnxruntime(written(eaves, "convert", path, "--signature", "negated"), {"x": X})["w"], -X @ W)

    (inner,) = (node["outputs"][0]["name"] for node in report["nodes"] if node["op"] == "MatMul")
    assert_close(run_onnxruntime(written(eaves, "extract", path, "--to", inner), {"x": X})[inner], X @ W)
    back = written(eaves, "extract", path, "--from", inner, "--signature", "negated")
    assert_close(run_onnxruntime(back, {inner: X @ W})["w"], -X @ W)


@needs_exports
@pytest.mark.parametrize("name", ["fcn/frozen.pb", "fcn/saved_model", "mobilenet_v2/frozen.pb", "vgg_19/frozen.pb"])
def test_exported_network(eaves, name):
    folder = (EXPORTS / name).parent
    model = written(eaves, "convert", EXPORTS / name)
    (actual,) = run_onnxruntime(model, {model.graph.input[0].name: np.load(folder / "input.npy")}).values()
    assert_close(actual, load_arrays(folder / "outputs.npz")["output"])


@needs_exports
@pytest.mark.parametrize("name", ["ssd_inception_v2", "ssdlite_mobilenet_v2", "ssdlite_mobilenet_v2_zoo"])
def test_exported_detector(eaves, name):
    folder = EXPORTS / name
    model = written(eaves, "convert", folder / "frozen_inference_graph.pb")
    for batch in ("", "_batch2"):
        actual = run_onnxruntime(model, {"image_tensor": np.load(folder / f"input{batch}.npy")})
        assert_same_detections(actual, folder / f"outputs{batch}.npz")


@needs_exports
def test_saved_detector(eaves):
    folder = EXPORTS / "ssd_resnet50_fpn"
    with tarfile.open(folder / "saved_model.tar.xz") as archive:
        archive.extractall(eaves.folder, filter="data")
    actual = run_onnxruntime(written(eaves, "convert", "saved_model"), {"input_tensor": np.load(folder / "input.npy")})
    assert_same_detections(actual, folder / "outputs.npz")


@needs_exports
def test_a_detector_is_cut_before_suppression(eaves):
    folder = EXPORTS / "ssdlite_mobilenet_v2"
    path, heads = folder / "frozen_inference_graph.pb", ("concat", "concat_1")
    front = written(eaves, "extract", path, "--to", *heads)
    assert "NonMaxSuppression" not in str(front.graph.node)
    back = written(eaves, "extract", path, "--from", *heads, "--shape", "image_tensor=1x120x160x3")
    found = run_onnxruntime(back, run_onnxruntime(front, {"image_tensor": np.load(folder / "input.npy")}))
    assert_same_detections(found, folder / "outputs.npz")


@needs_exports
def test_loops_that_find_their_own_sizes_pass_the_checker(eaves):
    path = SHARED / "tensorflow/trained/mtcnn.pb"
    # Crops of noise magnify the last bit of a box, so the picture must not depend on which tests ran before.
    noise = np.random.default_rng(0).standard_normal((30, 40, 3), np.float32)
    inputs = {"input": 128 + 60 * noise, "thresholds": np.float32([0.02, 0.001, 0])}
    inputs |= {"min_size": np.array(20, np.float32), "factor": np.array(0.709, np.float32)}
    actual = run_onnxruntime(written(eaves, "convert", path), inputs)
    expected = eaves.run(path, inputs, "--precision", "fp32")
    assert len(expected["prob"]) > 0
    for name in expected:
        assert_close(actual[name], expected[name])


@needs_exports
def test_uff(eaves):
    inputs = {"input_1": normal(2, 28, 28, 1)}
    (actual,) = run_onnxruntime(written(eaves, "convert", SHARED / "uff/mnist_mlp.uff"), inputs).values()
    (expected,) = eaves.run(SHARED / "uff/mnist_mlp.pb", inputs, "--precision", "fp32").values()
    assert_close(actual, expected)
