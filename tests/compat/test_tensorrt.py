"""The calls of eaves.tensorrt that the whole scripts do not make, and their refusals."""

import json

import numpy as np
import pytest

import eaves.tensorrt as trt
from classifiers import FIRST, IMAGES, LAST, assert_scores, frozen_classifier, onnx_classifier, uff_classifier
from conftest import run_onnxruntime
from eaves import BadInputError, UnsupportedError, UsageError, build
from eaves.tensorrt import uff
from small_models import LOOKUP, NONZERO, WEIGHTS, parse

EXPLICIT = 1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH)


class Log(trt.ILogger):
    def __init__(self):
        trt.ILogger.__init__(self)
        self.text = ""

    def log(self, severity, msg):
        self.text += f"{severity}: {msg}\n"


class Job:
    def __init__(self, model=None, flags=EXPLICIT):
        self.log = Log()
        self.builder = trt.Builder(self.log)
        self.network = self.builder.create_network(flags)
        self.config = self.builder.create_builder_config()
        self.config.builder_optimization_level = 0
        self.parser = trt.OnnxParser(self.network, self.log)
        self.is_parsed = model is not None and self.parser.parse(model.SerializeToString())

    def add_profile(self, name, *shapes):
        profile = self.builder.create_optimization_profile()
        profile.set_shape(name, *shapes)
        self.config.add_optimization_profile(profile)
        return self

    def engine(self):
        plan = self.builder.build_serialized_network(self.network, self.config)
        return trt.Runtime(self.log).deserialize_cuda_engine(plan)


def buffer(engine, shape, dtype, values=-77):
    """Pinned memory, which both the host and the device reach."""
    array = engine.native.allocate_pinned(tuple(shape), dtype)
    array[...] = values
    return array


def execute(context, *inputs, batch=None):
    engine = context.engine
    arrays = []
    for i, name in enumerate(engine):
        shape = context.get_tensor_shape(name) if batch is None else (batch, *context.get_tensor_shape(name))
        values = inputs[i] if i < len(inputs) else -77
        arrays.append(buffer(engine, shape, trt.nptype(engine.get_tensor_dtype(name)), values))
    assert context.execute(batch or 1, [array.ctypes.data for array in arrays])
    return arrays[len(inputs) :]


def test_an_input_shape_overrules_the_one_in_the_file():
    job = Job(onnx_classifier(batch=64))
    assert job.network.get_input(0).shape == (64, 3, 12, 10)
    job.network.get_input(0).shape = [2, 3, 12, 10]
    engine = job.engine()
    assert str(engine.get_tensor_shape("scores")) == "(2, 10)"
    assert_scores(*execute(engine.create_execution_context(), IMAGES[:2]), IMAGES[:2])


@pytest.mark.parametrize("most", [1, 4])
def test_onnx_with_an_implicit_batch(most):
    job = Job(onnx_classifier(batch=1), flags=0)
    job.builder.max_batch_size = most
    engine = job.builder.build_engine(job.network, job.config)
    assert (engine.max_batch_size, engine.get_binding_shape(0)) == (most, (3, 12, 10))
    context = engine.create_execution_context()
    assert_scores(*execute(context, IMAGES[:most], batch=most), IMAGES[:most])
    with pytest.raises(BadInputError, match=f"batch_size is 5, but max_batch_size is {most}"):
        execute(context, IMAGES[:5], batch=5)


def test_an_implicit_batch_that_the_model_folds_away_is_refused():
    job = Job(parse("(float[1, 4] x) => (float[1, 4] y) { y = Reshape(x, s) }", s=np.array([1, -1])), flags=0)
    job.builder.max_batch_size = 2
    with pytest.raises(UnsupportedError, match="'y' does not have the batch as its first axis"):
        job.builder.build_cuda_engine(job.network)


@pytest.mark.parametrize("order", [trt.UffInputOrder.NCHW, trt.UffInputOrder.NHWC])
@pytest.mark.parametrize(
    "content", [uff_classifier(), uff.from_tensorflow(frozen_classifier(), ["scores"])], ids=["uff", "pb"]
)
def test_uff_in_either_order(content, order):
    given = IMAGES[:3] if order == trt.UffInputOrder.NCHW else IMAGES[:3].transpose(0, 2, 3, 1)
    job, parser = Job(flags=0), trt.UffParser()
    parser.register_input("image", given.shape[1:], order)
    parser.register_output("MarkOutput_0")
    assert parser.parse_buffer(content, job.network)
    job.builder.max_batch_size = 4
    assert_scores(*execute(job.engine().create_execution_context(), given, batch=3), IMAGES[:3])


def test_uff_is_calibrated_on_batches_in_the_callers_order():
    job, parser = Job(flags=0), trt.UffParser()
    parser.register_input("image", IMAGES.shape[1:])
    assert parser.parse_buffer(uff_classifier(), job.network)
    images = buffer(Job(onnx_classifier(batch=1)).engine(), IMAGES.shape, np.float32, IMAGES)
    addresses = [[batch.ctypes.data] for batch in np.split(images, 5)]

    class Calibrator(trt.IInt8MinMaxCalibrator):
        def get_batch_size(self):
            return 6

        def get_batch(self, names):
            return addresses.pop() if addresses else None

    job.builder.max_batch_size, job.builder.int8_mode, job.builder.int8_calibrator = 4, True, Calibrator()
    engine = job.builder.build_engine(job.network, job.config)
    first = parse("(float[30, 3, 12, 10] x) => (y) { y = Conv<pads = [1, 1, 1, 1]>(x, w) }", w=FIRST)
    largest = run_onnxruntime(first, {"x": IMAGES})["y"].max()
    assert engine.native.scales.ranges["features"] == pytest.approx((0, largest), rel=1e-2)
    assert_scores(*execute(engine.create_execution_context(), IMAGES[:4], batch=4), IMAGES[:4], 0.1)


def test_an_unregistered_input_fails_the_parse_and_then_the_build():
    job = Job(flags=0)
    assert not trt.UffParser().parse_buffer(uff_classifier(), job.network)
    assert "Severity.ERROR: input 'image' is not registered" in job.log.text
    with pytest.raises(BadInputError, match="was not parsed: input 'image' is not registered"):
        job.builder.build_cuda_engine(job.network)


def test_the_parser_lists_each_unknown_node():
    job = Job(parse("(float[4] x) => (float[4] y) { [one] t = acme.Frob(x) [two] y = acme.Nicate(t) }"))
    assert not job.is_parsed
    assert [job.parser.get_error(i).node_name() for i in range(job.parser.num_errors)] == ["one", "two"]
    assert not job.parser.parse(b"not a model")
    assert "neither an ONNX model" in job.parser.get_error(2).desc()


def test_marked_outputs_and_stored_types():
    job = Job(onnx_classifier(batch=2))
    network = job.network
    assert [layer.name for layer in network if layer.type == trt.LayerType.CONVOLUTION] == ["first", "second"]
    network.unmark_output(network.get_output(0))
    network.mark_output(network.get_layer(1).get_output(0))
    network.get_input(0).dtype = network.get_output(0).dtype = trt.float16
    engine = job.engine()
    assert [(name, engine.get_tensor_dtype(name)) for name in engine] == [
        ("image", trt.float16),
        ("features", trt.float16),
    ]
    images = IMAGES[:2].astype(np.float16)
    first = parse("(float[2, 3, 12, 10] x) => (y) { a = Conv<pads = [1, 1, 1, 1]>(x, w) y = Relu(a) }", w=FIRST)
    expected = run_onnxruntime(first, {"x": images.astype(np.float32)})["y"]
    np.testing.assert_allclose(*execute(engine.create_execution_context(), images), expected, atol=1e-2)


def test_a_layer_keeps_the_precision_that_is_set():
    """Each sum is exact in FP32, and lost in BF16."""
    weights = np.zeros((64, 64), np.float32)
    weights[0], weights[1] = 1, -1
    job = Job(parse("(float[64, 64] x) => (float[64, 64] y) { [difference] y = MatMul(x, w) }", w=weights))
    job.config.flags = 1 << int(trt.BuilderFlag.BF16) | 1 << int(trt.BuilderFlag.OBEY_PRECISION_CONSTRAINTS)
    job.network.get_layer(0).precision = trt.float32
    x = np.zeros((64, 64), np.float32)
    x[:, :2] = 4097, 4096
    assert (execute(job.engine().create_execution_context(), x)[0] == 1).all()


def test_dynamic_ranges_are_the_scales():
    job = Job(onnx_classifier(batch=2))
    job.config.set_flag(trt.BuilderFlag.INT8)
    with pytest.raises(UsageError, match=r"(?i)int8"):
        job.engine()
    for tensor in (job.network.get_input(0), *(layer.get_output(0) for layer in job.network)):
        tensor.dynamic_range = (-5, 5)
    engine = job.engine()
    assert engine.native.scales.ranges["features"] == (-5, 5)
    assert_scores(*execute(engine.create_execution_context(), IMAGES[:2]), IMAGES[:2], 0.1)


def test_each_profile_has_its_own_bindings_and_range():
    engine = Job(LOOKUP).add_profile("i", [1], [1], [2]).add_profile("i", [3], [3], [4]).engine()
    assert [engine[i] for i in range(engine.num_bindings)] == ["i", "y", "i [profile 1]", "y [profile 1]"]
    assert (engine["y [profile 1]"], engine["z"], engine.get_binding_shape(3)) == (3, -1, (-1, 3))
    assert engine.get_profile_shape(1, 2) == [(3,), (3,), (4,)]
    context = engine.create_execution_context()
    with pytest.raises(UsageError, match="'i' has free sizes"):
        context.execute_v2([16, 32])
    with pytest.raises(BadInputError, match=r"profile 0 takes \(1,\) to \(2,\)"):
        context.set_binding_shape(0, [4])
    context.active_optimization_profile = 1
    context.set_binding_shape(2, [4])
    indices, rows = buffer(engine, [4], np.int64, [3, 0, 1, 1]), buffer(engine, [4, 3], np.float32)
    context.execute_v2([None, 0, indices.ctypes.data, rows.ctypes.data])
    np.testing.assert_array_equal(rows, WEIGHTS[indices])
    indices[0] = 9
    with pytest.raises(BadInputError, match="out of range"):
        context.execute_v2([0, 0, indices.ctypes.data, rows.ctypes.data])


def test_int64_is_int32_for_the_calls_of_tensorrt_8():
    job = Job(LOOKUP).add_profile("i", [2], [2], [2])
    engine = job.builder.build_engine(job.network, job.config)
    assert engine.get_binding_dtype(0) == trt.int32
    np.testing.assert_array_equal(*execute(engine.create_execution_context(), [3, 1]), WEIGHTS[[3, 1]])

    engine = job.engine()
    arrays = buffer(engine, [2], np.int64, 0), buffer(engine, [2, 3], np.float32)
    context = engine.create_execution_context()
    context.execute_async_v2([array.ctypes.data for array in arrays], 0)
    context.execute_v2([array.ctypes.data for array in arrays])
    assert "the binding 'i' is int64" in job.log.text


def test_an_allocator_gets_the_shape_that_the_data_gives():
    engine = Job(NONZERO).add_profile("x", [5], [5], [5]).engine()

    class Allocator(trt.IOutputAllocator):
        def reallocate_output(self, tensor_name, memory, size, alignment):
            self.array = buffer(engine, [size // 8], np.int64)
            return self.array.ctypes.data

        def notify_shape(self, tensor_name, shape):
            self.shape = shape

    context, allocator = engine.create_execution_context(), Allocator()
    assert (context.get_tensor_shape("where"), context.get_max_output_size("where")) == ((1, -1), 40)
    x, y = buffer(engine, [5], np.float32), buffer(engine, [5], np.float32)
    context.set_tensor_address("x", x.ctypes.data)
    with pytest.raises(UsageError, match="'y' has no memory"):
        context.execute_async_v3(0)
    context.set_tensor_address("y", y.ctypes.data)
    context.set_output_allocator("where", allocator)
    for x[:] in ([0, 1, 0, 2, 3], [4, 0, 0, 0, 0]):
        context.execute_async_v3(0)
        assert allocator.shape == context.get_tensor_shape("where") == (1, np.count_nonzero(x))
        np.testing.assert_array_equal(allocator.array, np.flatnonzero(x))
        np.testing.assert_array_equal(y, -x)


def test_a_refit_reaches_a_context_that_has_the_callers_memory():
    engine = Job(onnx_classifier(batch=2)).engine()
    memory = buffer(engine, [engine.device_memory_size + 256], np.int8)
    context = engine.create_execution_context_without_device_memory()
    context.device_memory = -(-memory.ctypes.data // 256) * 256
    assert_scores(*execute(context, IMAGES[:2]), IMAGES[:2])
    assert (memory != -77).any()

    refitter = trt.Refitter(engine, Log())
    assert "w3" in refitter.get_all_weights()
    refitter.set_named_weights("w3", trt.Weights(-LAST.ravel()))
    assert refitter.refit_cuda_engine()
    assert_scores(-execute(context, IMAGES[:2])[0], IMAGES[:2])


def test_an_engine_from_the_native_api():
    native = build(onnx_classifier(), dims={"N": (1, 2, 4)}, effort=0)
    engine = trt.Runtime(Log()).deserialize_cuda_engine(native.serialize())
    assert engine.get_tensor_profile_shape("image", 0) == [(batch, 3, 12, 10) for batch in (1, 2, 4)]
    information = json.loads(engine.create_engine_inspector().get_engine_information(trt.LayerInformationFormat.JSON))
    assert information["Bindings"] == ["image", "scores"]
    assert "second" in " + ".join(information["Layers"]).split(" + ")


def test_a_plan_of_tensorrt_must_be_rebuilt():
    with pytest.raises(BadInputError, match=r"a TensorRT plan.*must be rebuilt from its model"):
        trt.Runtime(Log()).deserialize_cuda_engine(b"ftrt" + bytes(100))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("job.network.add_convolution_nd", "INetworkDefinition.add_convolution_nd is not supported.*eaves.graph"),
        ("trt.get_plugin_registry", "tensorrt.get_plugin_registry is not supported.*eaves.register_operator"),
        ("trt.CaffeParser", "CaffeParser is not supported.*ONNX"),
        ("job.config.algorithm_selector = 1", "IBuilderConfig.algorithm_selector is not supported.*tactics_from"),
        ("job.builder.fp16mode = True", "Builder.fp16mode is not supported"),
        ("job.network.get_input(0).name = 'other'", "ITensor.name is not supported.*eaves.graph"),
        ("job.network.get_input(0).allowed_formats = 1 << trt.TensorFormat.CHW4", "must include LINEAR"),
        ("job.config.default_device_type = trt.DeviceType.DLA", "not on a DLA"),
        ("job.config.set_flag(trt.BuilderFlag.STRIP_PLAN)", "BuilderFlag.STRIP_PLAN is not supported.*eaves.refit"),
        ("uff.from_tensorflow(b'', preprocessor='config.py')", "preprocessor is not supported"),
    ],
)
def test_what_is_unsupported_names_itself_and_the_native_way(call, message):
    with pytest.raises(UnsupportedError, match=message):
        exec(call, {"trt": trt, "uff": uff, "job": Job(LOOKUP)})


def test_what_has_no_effect_says_so():
    job = Job(LOOKUP)
    assert not hasattr(job.network, "add_input")
    job.config.avg_timing_iterations = 8
    job.config.set_flag(trt.BuilderFlag.SPARSE_WEIGHTS)
    job.builder.max_batch_size = 8
    with pytest.raises(UsageError, match=r"'i' has free sizes, \(-1,\); give their range"):
        job.engine()
    for name in ("avg_timing_iterations", "BuilderFlag.SPARSE_WEIGHTS", "max_batch_size"):
        assert f"Severity.WARNING: {name} has no effect" in job.log.text
