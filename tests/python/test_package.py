"""eaves.build, eaves.load, Engine and Context, on NumPy arrays."""

import gc
import os
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

import eaves
from conftest import DEVICE
from small_models import LAYER, LOOKUP, NONZERO, assert_layer, parse, rows


def build(model=LAYER, **options):
    return eaves.build(
        model, **{"device": DEVICE, "precision": "fp32", "effort": 0, "dims": {"N": (0, 2, 8)}} | options
    )


@pytest.fixture(scope="module")
def engine():
    return build(metadata={"commit": "abc"})


@pytest.fixture(scope="module")
def host_engine():
    return build(device="reference")


def test_importing_loads_neither_cuda_nor_a_framework():
    script = "import sys, eaves; print(*sys.modules, open('/proc/self/maps').read())"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "libeaves" in loaded
    assert not [name for name in ("libcuda", "libnvrtc", " torch ", " onnx ") if name in loaded]


def test_models_and_engines_come_from_paths_and_bytes(engine, tmp_path):
    (tmp_path / "modèle.onnx").write_bytes(LAYER.SerializeToString())
    engine.save(tmp_path / "a.engine")
    assert (tmp_path / "a.engine").read_bytes() == engine.serialize()
    engines = [build(tmp_path / "modèle.onnx"), build(LAYER.SerializeToString()), build(tmp_path / "a.engine")]
    engines += [
        eaves.load(source, device=DEVICE, replan="never") for source in (str(tmp_path / "a.engine"), engine.serialize())
    ]
    for other in engines:
        assert_layer(other.run({"x": rows(3)})["y"], rows(3))


def test_an_engine_describes_itself(engine):
    engine = eaves.load(engine.serialize(), device=DEVICE)
    assert engine.inputs == (eaves.TensorInfo("x", "float32", ((0, 2, 8), (4, 4, 4)), ("N", ""), False),)
    assert engine.outputs[0].shape[0].max == 8
    assert engine.device.startswith(DEVICE)
    assert engine.metadata == {"commit": "abc"}
    assert engine.options.precision == "fp32"
    assert engine.options.profiles == (eaves.Profile(shapes={"x": ((0, 4), (2, 4), (8, 4))}, dims={"N": (0, 2, 8)}),)
    assert sum(step.flops for step in engine.plan().steps) >= 2 * 2 * 4 * 3


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"shapes": {"x": (5, 4)}}, (5, 5, 5)),
        ({"shapes": {"x": [(1, 4), (2, 4), np.array([6, 4])]}}, (1, 2, 6)),
        ({"dims": {"N": np.int32(7)}}, (7, 7, 7)),
        ({"dims": {"N": 2}, "profiles": [eaves.Profile(dims={"N": (4, 5, 9)})]}, (2, 2, 9)),
    ],
)
def test_sizes_are_spelled_as_for_the_command(options, expected):
    assert build(**{"dims": None} | options).inputs[0].shape[0] == expected


def test_free_sizes_come_from_requests_with_a_notice(caplog):
    assert_layer(build(dims=None).run({"x": rows(5)})["y"], rows(5))
    assert any(record.name == "eaves" and "N=5" in record.getMessage() for record in caplog.records)


@pytest.mark.parametrize(
    "x",
    [
        rows(0),
        rows(8)[::-2],
        np.asfortranarray(rows(3)),
        rows(3).astype(">f4"),
        np.frombuffer(b"." + rows(3).tobytes(), np.float32, offset=1).reshape(3, 4),
    ],
    ids=["empty", "strided", "column-major", "big-endian", "misaligned-and-read-only"],
)
def test_any_numpy_array_is_an_input(engine, x):
    assert_layer(engine.run({"x": x})["y"], x)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "uint64", "float16", "float64", ml_dtypes.bfloat16])
@pytest.mark.parametrize("shape", [(), (2, 3)])
def test_types_and_scalars_pass_through(dtype, shape):
    x = np.asarray(np.random.default_rng(1).integers(0, 5, shape)).astype(dtype)
    x_info, y_info = (
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), shape) for name in "xy"
    )
    graph = helper.make_graph([helper.make_node("Transpose", ["x"], ["y"])], "g", [x_info], [y_info])
    graph.output[0].type.tensor_type.ClearField("shape")
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    np.testing.assert_array_equal(build(model, dims=None).run({"x": x})["y"], x.T, strict=True)


def test_results_belong_to_the_caller():
    engine = build()
    first = engine.run({"x": rows(2)})["y"]
    engine.run({"x": -rows(2)})["y"][:] = np.nan
    del engine
    gc.collect()
    assert_layer(first, rows(2))


def test_threads_share_an_engine(engine):
    with ThreadPoolExecutor(4) as pool:
        for count, outputs in enumerate(pool.map(lambda count: engine.run({"x": rows(count % 9)}), range(100))):
            assert_layer(outputs["y"], rows(count % 9))


def test_a_run_releases_the_gil_and_a_context_refuses_a_second_thread():
    endless = """(int64 trips) => (int64 y) { yes = Constant<value = bool {1}>()
        y = Loop(trips, yes, trips) <body = b (int64 i, bool c, int64 a) => (bool d, int64 s) {
            d = Identity(c) s = Add(a, i) }> }"""
    context = build(parse(endless), dims=None, device="reference").create_context()
    results = []

    def run(trips):
        try:
            results.append(int(context.run({"trips": np.int64(trips)})["y"]))
        except eaves.UsageError as error:
            results.append(str(error))

    # A refusal shows that one thread ran Python while another was inside the library.
    for trips in 2 ** np.arange(8, 20):
        threads = [threading.Thread(target=run, args=(trips,)) for _ in range(2)]
        for action in (threading.Thread.start, threading.Thread.join):
            for thread in threads:
                action(thread)
        assert trips * (trips + 1) // 2 in results
        if any("another thread" in str(result) for result in results):
            return
    pytest.fail("the two runs never overlapped")


def test_enqueue_writes_into_the_callers_arrays(host_engine):
    context = host_engine.create_context()
    for count in (8, 1, 5):
        x = rows(count)
        y = np.full(context.output_shapes({"x": x.shape})["y"], np.nan, np.float32)
        context.enqueue(*(([x], [y]) if count > 1 else ({"x": x}, {"y": y})))
        assert context.wait() == {"y": (count, 3)}
        assert_layer(y, x)


def test_sizes_may_depend_on_data():
    engine = build(NONZERO)
    assert [output.depends_on_data for output in engine.outputs] == [False, True]
    for x in ([0, 2, 0, 3], [0], [1] * 8):
        np.testing.assert_array_equal(engine.run({"x": np.float32(x)})["where"], np.nonzero(x))

    context = build(NONZERO, device="reference").create_context()
    assert context.output_shapes([(3,)]) == {"y": (3,), "where": (1, -1)}
    room = np.full(3, -1)
    context.enqueue([np.float32([4, 0, 5])], [np.empty(3, np.float32), room])
    assert context.wait()["where"] == (1, 2)
    assert room[:2].tolist() == [0, 2]


def test_an_engine_whose_progress_callback_leads_back_to_it_is_freed():
    class Owner:
        def __init__(self):
            self.phases = []
            self.engine = build(progress=self.hear)

        def hear(self, phase, done, total):
            self.phases.append(phase)

    owner = Owner()
    assert owner.phases
    engine = weakref.ref(owner.engine)
    del owner
    gc.collect()
    assert engine() is None


@pytest.mark.usefixtures("heeding_ctrl_c")
def test_progress_can_cancel_and_its_exceptions_pass():
    phases = []
    build(progress=lambda phase, done, total: phases.append(phase))
    assert "optimising" in phases
    with pytest.raises(eaves.CancelledError):
        build(progress=lambda *_: False)
    with pytest.raises(ZeroDivisionError):
        build(progress=lambda *_: 1 / 0)
    with pytest.raises(KeyboardInterrupt):
        build(progress=lambda *_: os.kill(os.getpid(), signal.SIGINT))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: build("absent.onnx"), eaves.BadInputError, "'absent.onnx': no such file"),
        (lambda: build("absent\udcff.onnx"), eaves.BadInputError, "no such file"),
        (lambda: build(b""), eaves.BadInputError, "empty"),
        (lambda: build(7), eaves.UsageError, "give a path"),
        (lambda: build(parse("(float[N] x) => (float[N] y) { y = acme.Frob(x) }")), eaves.UnsupportedError, "Frob"),
        (lambda: build(precision="half"), eaves.UsageError, "the choices are"),
        (lambda: build(device="cuda:999"), eaves.ResourceError, "GPU"),
        (lambda: build(dims={"N": (1, 8)}), eaves.UsageError, "three of them"),
        (lambda: build(shapes={"x": (1.5, 4)}), eaves.UsageError, "a tuple of integers"),
        (lambda: build(shapes={"x": ((1, 2, 8), 4)}), eaves.UsageError, "a tuple of integers"),
        (lambda: build(metadata={"epoch": 3}), eaves.UsageError, "metadata cannot be {'epoch': 3}"),
        (lambda: build().allocate((2**62, 4)), eaves.BadInputError, "more elements than"),
        (lambda: eaves.load(build().serialize()[:-1]), eaves.BadInputError, "truncated"),
        (lambda: eaves.load(b"", replan="maybe"), eaves.UsageError, "auto, never and always"),
        (lambda: build(LOOKUP).run({"i": np.int64([4])}), eaves.BadInputError, "out of range"),
    ],
)
def test_failures_are_typed(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"image": rows(1)}, "no input named 'image'"),
        ({"x": rows(9)}, "takes 0 to 8"),
        ({"x": rows(1).astype(np.float64)}, "must be float32, but is float64"),
        ({"x": rows(1).astype(np.complex64)}, "complex64, which eaves does not take"),
        ({"x": None}, "cannot be read as an array of numbers"),
        (rows(1), "must be a dict"),
    ],
)
def test_bad_requests_are_value_errors(engine, inputs, words):
    with pytest.raises(ValueError, match=words) as raised:
        engine.run(inputs)
    assert isinstance(raised.value, eaves.Error)


@pytest.mark.parametrize(
    ("inputs", "outputs", "words"),
    [
        ([rows(4).T], [np.empty((4, 3), np.float32)], "input 'x' is not contiguous"),
        ([rows(1).tolist()], [np.empty((1, 3), np.float32)], "input 'x' is not an array"),
        ([rows(1)], [np.broadcast_to(np.float32(0), (1, 3))], "output 'y' is not a writable array"),
        ([rows(1)], [None], "output 'y' is not a writable array"),
        ([rows(1)], [np.empty((2, 3), np.float32)], r"output 'y' has the shape \[1, 3\]"),
        ([rows(1), rows(1)], [np.empty((1, 3), np.float32)], "number of inputs must be 1"),
        ({"x": rows(1)}, {"z": np.empty((1, 3), np.float32)}, "no output named 'z'"),
    ],
)
def test_enqueue_refuses_arrays_that_it_cannot_use_in_place(host_engine, inputs, outputs, words):
    with pytest.raises(eaves.Error, match=words):
        host_engine.create_context().enqueue(inputs, outputs)


def test_a_survey_finds_the_devices_that_build_takes():
    system = eaves.survey()
    assert ("cuda:0" in system.devices) == (system.why_no_gpu is None)
    assert eaves.build(LAYER, device="cpu", effort=0).device_name in system.devices["cpu"]
