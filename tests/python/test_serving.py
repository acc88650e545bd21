"""Many requests: streams, threads, arenas, pinned memory, other devices and other processes."""

import copy
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import eaves
import models
from conftest import DEVICE
from small_models import LAYER, LOOKUP, NONZERO, WEIGHTS, assert_layer, parse, rows

BUSY_DEVICE = "cpu" if DEVICE == "reference" else DEVICE


def build(model=LAYER, **options):
    defaults = {"device": BUSY_DEVICE, "precision": "fp32", "effort": 0, "dims": {"N": (1, 2, 8)}}
    return eaves.build(model, **defaults | options)


@pytest.fixture(scope="module")
def layer():
    return build()


@pytest.fixture(scope="module")
def network():
    return build(models.build("mobilenet_v2", small=True), precision="fp16")


def images(seed):
    return np.random.default_rng(seed).standard_normal((1 + seed % 3, 3, 64, 64), np.float32)


def poisoned_arena(engine, size):
    """All of it reads as NaN."""
    if engine.device.startswith("cuda"):
        torch = pytest.importorskip("torch")
        return torch.from_dlpack(engine.allocate(size)).fill_(255)
    arena = np.from_dlpack(engine.allocate(size))
    arena[...] = 255
    return arena


def test_sixteen_threads_give_the_outputs_of_one(network):
    def work(seed):
        context = network.create_context()
        return [context.run({"image": images(seed + turn)})["logits"] for turn in range(6)]

    alone = [network.run({"image": images(seed)})["logits"] for seed in range(22)]
    with ThreadPoolExecutor(16) as threads:
        for seed, outputs in enumerate(threads.map(work, range(16))):
            assert_array_equal(np.concatenate(outputs), np.concatenate(alone[seed : seed + 6]))


def test_contexts_on_several_streams_take_pinned_arrays(network):
    lanes = [(network.create_context(), network.create_stream()) for _ in range(3)]
    results = []
    for seed in range(9):
        context, stream = lanes[seed % 3]
        x, y = (
            network.allocate_pinned(images(seed).shape, "float32"),
            network.allocate_pinned((1 + seed % 3, 1000), np.float32),
        )
        x[...], y[...] = images(seed), np.nan
        context.enqueue([x], [y], stream)
        results.append((x, y))
    for context, _ in lanes:
        context.wait()
    for seed, (x, y) in enumerate(results):
        assert_array_equal(y, network.run({"image": images(seed)})["logits"])
        assert_array_equal(y, network.run({"image": x})["logits"])


@pytest.mark.gpu
def test_pytorchs_pinned_tensors_mix_with_those_on_the_gpu():
    torch = pytest.importorskip("torch")
    engine = build(parse("(float[N, 4] a, float[N, 4] b) => (float[N, 4] y) { y = Sub(a, b) }"), device="cuda")
    a, b = torch.from_numpy(rows(3)).pin_memory(), torch.from_numpy(rows(4)[1:]).cuda()
    expected = rows(3) - rows(4)[1:]
    assert_array_equal(engine.run({"a": a, "b": b})["y"].cpu(), expected)
    assert_array_equal(engine.run({"a": a, "b": b.cpu().pin_memory()})["y"], expected)
    y, context = torch.full((3, 4), torch.nan).pin_memory(), engine.create_context()
    context.enqueue([a, b], [y])
    context.wait()
    assert_array_equal(y, expected)


def test_an_output_whose_shape_depends_on_data_comes_to_the_host():
    context = build(NONZERO).create_context()
    y, where = np.full(4, np.nan, np.float32), np.full((1, 4), -1, np.int64)
    context.enqueue([np.float32([0, 2, 0, 3])], [y, where])
    assert context.wait() == {"y": (4,), "where": (1, 2)}
    assert (y.tolist(), where[0, :2].tolist()) == ([0, -2, 0, -3], [1, 3])


def test_run_many_keeps_the_order_and_looks_only_so_far_ahead(layer):
    taken = []

    def requests():
        for i in range(20):
            taken.append(i)
            yield {"x": rows(1 + i % 8)}

    for i, outputs in enumerate(layer.run_many(requests(), in_flight=3)):
        assert len(taken) == min(i + 3, 20)
        assert_layer(outputs["y"], rows(1 + i % 8))
    assert i == 19


def test_run_many_raises_in_the_place_of_the_bad_request():
    results = build(LOOKUP).run_many({"i": np.int64([i])} for i in (1, 99, 2))
    assert_array_equal(next(results)["y"], WEIGHTS[[1]])
    with pytest.raises(eaves.BadInputError, match="out of range"):
        next(results)


def test_engines_share_an_arena_that_holds_nothing_between_requests(network):
    looping = build(
        parse(
            """(float[N, 4] x, int64 trips) => (float[N, 4] y) { a = MatMul(x, w) b = MatMul(a, w)
                c = Loop(trips, , b) <body = g (int64 i, bool on, float[N, 4] v) => (bool still, float[N, 4] u) {
                    still = Identity(on) s = MatMul(v, w) t = Softmax(s) u = MatMul(t, w) }>
                y = Add(c, a) }""",
            w=rows(4),
        )
    )
    requests = {network: {"image": images(2)}, looping: {"x": rows(8), "trips": np.array(3)}}
    arena = poisoned_arena(network, max(engine.arena_bytes() for engine in requests))
    contexts = {engine: engine.create_context() for engine in requests}
    for engine, context in [*contexts.items()] * 2:
        context.use_arena(arena[: engine.arena_bytes()])
        for name, output in context.run(requests[engine]).items():
            assert_array_equal(output, engine.run(requests[engine])[name])
        assert (arena != 255).any()
        assert (arena[engine.arena_bytes() :] == 255).all()
        arena[...] = 255
        assert (arena == 255).all()

    contexts[network].use_arena(None)
    assert_array_equal(contexts[network].run(requests[network])["logits"], network.run(requests[network])["logits"])
    assert (arena == 255).all()


def test_each_profile_reports_its_arena():
    model = parse("(float[N, 4] x) => (float[N, 4] y) { a = MatMul(x, w) y = MatMul(a, w) }", w=rows(4))
    engine = build(model, dims={"N": 1}, profiles=[eaves.Profile(dims={"N": 4096})])
    assert engine.arena_bytes(0) < 4096 * 16 <= engine.arena_bytes(1) == engine.arena_bytes()
    context = engine.create_context()
    context.use_arena(engine.allocate(engine.arena_bytes(0)))
    context.run({"x": rows(1)})
    with pytest.raises(eaves.UsageError, match=f"but this request needs {engine.arena_bytes(1)}"):
        context.run({"x": rows(4096)})
    context.run({"x": rows(1)})
    with pytest.raises(eaves.UsageError, match="there is no profile 2"):
        engine.arena_bytes(2)


def test_wrong_arenas_and_sizes_are_refused(layer):
    context = layer.create_context()
    arena = poisoned_arena(layer, 1024)
    for wrong, words in [
        (arena[1:], "multiple of 256"),
        (arena[::2], "contiguous"),
        (arena.reshape(2, -1), "one axis"),
    ]:
        with pytest.raises(eaves.UsageError, match=words):
            context.use_arena(wrong)
    for allocate in (layer.allocate, layer.allocate_pinned):
        with pytest.raises(eaves.UsageError, match="is not a shape"):
            allocate((2, -1))


def test_an_engine_moves_to_another_device(layer):
    for device in ("reference", "cpu", layer.device):
        moved = layer.to(device)
        assert (moved.device, moved.inputs) == (device, layer.inputs)
        assert_layer(moved.run({"x": rows(3)})["y"], rows(3))
    with pytest.raises(eaves.ResourceError, match="GPU"):
        layer.to("cuda:99")


def test_an_engine_pickles_with_its_plan(network, caplog):
    again = pickle.loads(pickle.dumps(network))
    assert not caplog.text
    assert (again.device, again.inputs, again.plan()) == (network.device, network.inputs, network.plan())
    assert_array_equal(again.run({"image": images(1)})["logits"], network.run({"image": images(1)})["logits"])
    assert copy.deepcopy(network) is network


def test_another_process_runs_a_pickled_engine(layer):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other:
        assert_layer(other.submit(layer.run, {"x": rows(3)}).result()["y"], rows(3))
