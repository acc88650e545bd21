"""eaves.tensorflow. It runs only where TensorFlow is installed, which CI leaves out for its time."""

import shutil
import tarfile

import numpy as np
import pytest

from classifiers import IMAGES, assert_scores, frozen_classifier
from conftest import ROOT, load_arrays
from eaves import BadInputError, Engine, UnsupportedError, UsageError
from old_scripts import run_python, run_script

pytest.importorskip("tensorflow.python")
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import eaves.tensorflow as trt

EXPORTS = ROOT.parent / "shared/tensorflow/exports"
needs_exports = pytest.mark.skipif(not EXPORTS.exists(), reason=f"{EXPORTS} is absent")
DETECTIONS = ["detection_boxes", "detection_scores", "detection_classes", "num_detections"]
WEIGHTS = np.random.default_rng(0).standard_normal((64, 32), np.float32)
X = np.random.default_rng(1).standard_normal((16, 64), np.float32)


def assert_close(actual, expected, tolerance=2e-3):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@needs_exports
def test_tensorflow_2_4_script(tmp_path):
    export = EXPORTS / "ssd_resnet50_fpn"
    with tarfile.open(export / "saved_model.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    shutil.copy(export / "input.npy", tmp_path)
    before, after = run_script(tmp_path, "tf2_saved_model.py").split("calling after")
    assert before.count("building an engine") == 1
    assert "building" not in after
    assert "in TensorFlow" not in before + after

    expected = load_arrays(export / "outputs.npz")
    for folder, engines in [("before", 0), ("after", 1)]:
        assert len(list((tmp_path / folder).rglob("*.engine"))) == engines
        actual = load_arrays(tmp_path / f"{folder}.npz")
        assert actual.keys() == expected.keys()
        for name in ("raw_detection_boxes", "raw_detection_scores", "detection_scores", "num_detections"):
            assert_close(actual[name], expected[name], 1e-2)
        distances = np.abs(expected["detection_boxes"][0, :, None] - actual["detection_boxes"][0]).max(-1)
        assert (distances.min(1) < 1e-2).mean() >= 0.9  # Close scores may trade places in FP16.


@needs_exports
@pytest.mark.parametrize(
    ("model", "source", "outputs", "keys"),
    [
        ("mobilenet_v2/frozen.pb", "input", ["MobilenetV2/Predictions/Reshape_1"], ["output"]),
        ("ssdlite_mobilenet_v2/frozen_inference_graph.pb", "image_tensor", DETECTIONS, DETECTIONS),
    ],
)
def test_tensorflow_1_9_script(tmp_path, model, source, outputs, keys):
    export = (EXPORTS / model).parent
    shutil.copy(export / "input.npy", tmp_path)
    log = run_script(tmp_path, "tf1_frozen_graph.py", EXPORTS / model, source, *outputs)
    assert log.count("building an engine") == 1
    assert "run in TensorFlow" not in log
    assert "minimum_segment_size has no effect" in log
    expected = load_arrays(export / "outputs.npz")
    for actual, key in zip(load_arrays(tmp_path / "results.npz").values(), keys, strict=True):
        assert_close(actual, expected[key])


class Model(tf.Module):
    def __init__(self):
        self.weights = tf.Variable(WEIGHTS)

    @tf.function(input_signature=[tf.TensorSpec([None, 64], name="x")])
    def layer(self, x):
        return {"y": tf.nn.relu(x @ self.weights)}

    @tf.function(input_signature=[tf.TensorSpec([None], name="b"), tf.TensorSpec([None], tf.int32, name="a")])
    def pair(self, b, a):
        return {"sum": b + tf.cast(a, tf.float32), "twice": 2 * a}

    @tf.function(input_signature=[tf.TensorSpec([2, 2], name="x")])
    def invert(self, x):
        return {"y": tf.linalg.inv(x)}

    @tf.function(input_signature=[tf.TensorSpec([], tf.string, name="x")])
    def read(self, x):
        return {"y": tf.strings.to_number(x)}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    model, folder = Model(), tmp_path_factory.mktemp("saved")
    signatures = {"serving_default": model.layer, "pair": model.pair, "invert": model.invert, "read": model.read}
    tf.saved_model.save(model, folder, signatures)
    return folder


@pytest.fixture
def runs(monkeypatch):
    """The engine of each request that eaves runs."""
    engines, run = [], Engine.run
    monkeypatch.setattr(Engine, "run", lambda engine, inputs: engines.append(engine) or run(engine, inputs))
    return engines


def converted(saved, folder, batches=(), **options):
    converter = trt.TrtGraphConverterV2(input_saved_model_dir=str(saved), **options)
    converter.convert()
    if batches:
        converter.build(lambda: ({"x": X[:batch]} for batch in batches))
    converter.save(str(folder))
    return converter, tf.saved_model.load(str(folder)).signatures


def assert_layer(outputs, x, tolerance=2e-3):
    assert_close(outputs["y"].numpy(), np.maximum(x @ WEIGHTS, 0), tolerance)


def test_each_signature_runs_where_the_summary_says(saved, tmp_path, runs):
    converter, signatures = converted(saved, tmp_path)
    lines = []
    converter.summary(print_fn=lines.append, line_length=1000)
    summary = "\n".join(lines)
    for words in ("serving_default: runs in eaves", "pair: runs in eaves", "MatrixInverse", "string", "2 of 4"):
        assert words in summary
    assert summary.count("runs in TensorFlow, because") == 2

    assert signatures["invert"](tf.eye(2) * 2)["y"].numpy().tolist() == [[0.5, 0], [0, 0.5]]
    assert signatures["read"](tf.constant("7"))["y"] == 7
    assert not runs
    assert_layer({"y": tf.abs(-signatures["serving_default"](tf.constant(X))["y"])}, X)
    outputs = signatures["pair"](b=tf.constant([0.5]), a=tf.constant([3]))
    assert (outputs["sum"], outputs["twice"], len(runs)) == (3.5, 6, 2)
    with pytest.raises(TypeError, match=r"takes \['a', 'b'\]"):
        signatures["pair"](c=1)


def test_a_signature_is_a_function_to_tensorflow(saved, tmp_path, runs):
    function = converted(saved, tmp_path)[1]["serving_default"]
    assert function.structured_outputs["y"].shape.as_list() == [None, 32]
    assert_layer(tf.function(lambda x: function(-x))(tf.constant(X)), -X)
    assert_layer({"y": convert_variables_to_constants_v2(function)(tf.constant(X))[0]}, X)
    assert len(runs) == 2


@pytest.mark.parametrize(("options", "engines"), [({}, 2), ({"use_dynamic_shape": True}, 1)])
def test_shapes_without_an_engine_run_in_tensorflow_if_none_may_be_built(
    saved, tmp_path, runs, caplog, options, engines
):
    function = converted(saved, tmp_path, [2, 8], allow_build_at_runtime=False, **options)[1]["serving_default"]
    for batch in (2, 5, 8, 9):
        assert_layer(function(x=X[:batch]), X[:batch])
    assert (len(runs), len(set(runs))) == (3, engines)
    assert "(9, 64)} run in TensorFlow" in caplog.text


def test_int8_keeps_its_scales_for_later_shapes(saved, tmp_path, runs):
    converter = trt.Converter(
        input_saved_model_dir=saved, conversion_params=trt.ConversionParams(precision_mode="INT8")
    )
    with pytest.raises(UsageError, match="calibration_input_fn is needed"):
        converter.convert()
    with pytest.raises(UsageError, match=r"call convert\(\) before save\(\)"):
        converter.save(tmp_path)
    converter.convert(calibration_input_fn=lambda: ([rows] for rows in np.split(X, 2)))
    converter.save(tmp_path)
    assert_layer(tf.saved_model.load(tmp_path).signatures["serving_default"](X[:3]), X[:3], 0.2)
    assert runs[0].options.precision == "int8"


def test_a_damaged_manifest_is_named(saved, tmp_path):
    converted(saved, tmp_path)
    (tmp_path / "assets.extra/eaves/manifest.json").write_text("{}")
    with pytest.raises(BadInputError, match=r"manifest\.json' is damaged"):
        tf.saved_model.load(tmp_path)


def test_a_converted_graph_runs_in_another_process(tmp_path):
    graph = trt.create_inference_graph(tf.compat.v1.GraphDef.FromString(complete(frozen_classifier())), ["scores:0"], 4)
    (tmp_path / "converted.pb").write_bytes(graph.SerializeToString())
    np.save(tmp_path / "x.npy", IMAGES.transpose(0, 2, 3, 1))
    code = """if True:
        import numpy as np, tensorflow.compat.v1 as tf, eaves.tensorflow
        with tf.Session() as session:
            graph = tf.GraphDef.FromString(open("converted.pb", "rb").read())
            (y,) = tf.import_graph_def(graph, return_elements=["scores:0"])
            x = np.load("x.npy")
            np.save("y.npy", np.concatenate([session.run(y, {"import/image:0": x[a:b]}) for a, b in [(0, 1), (1, 5)]]))
    """
    assert run_python(tmp_path, code).count("building an engine") == 1
    assert_scores(np.load(tmp_path / "y.npy"), IMAGES[:5])


def complete(content):
    """TensorFlow wants the types that eaves infers."""
    graph = tf.compat.v1.GraphDef.FromString(content)
    for node in graph.node:
        if node.op == "Const":
            node.attr["dtype"].type = node.attr["value"].tensor.dtype
        elif node.op != "Placeholder":
            node.attr["T"].type = tf.float32.as_datatype_enum
    return graph.SerializeToString()


def test_later_results_of_a_node_and_a_graph_that_stays(runs, caplog):
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, None, "x")
        tf.compat.v1.placeholder(tf.string, [], "unused")
        tf.math.top_k(x, 2, name="best")
        tf.linalg.inv(x, name="inverse")
    original = graph.as_graph_def()
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(
            trt.TrtGraphConverter(input_graph_def=original, nodes_blacklist=["best:1"]).convert(), name=""
        )
        values, indices = session.run(["best:0", "best:1"], {"x:0": [1, 5, 3]})
    assert (values.tolist(), indices.tolist(), len(runs)) == ([5, 3], [1, 2], 1)

    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(trt.create_inference_graph(original, ["inverse"]), name="")
        assert session.run("inverse:0", {"x:0": [[4]]}) == 0.25
    assert "in TensorFlow" in caplog.text
    assert "MatrixInverse" in caplog.text
    with pytest.raises(BadInputError, match="an output is not in the graph"):
        trt.create_inference_graph(original, ["absent"])
    with pytest.raises(UnsupportedError, match=r"calib_graph_to_infer_graph is not supported.*eaves\.build"):
        trt.calib_graph_to_infer_graph(original)
