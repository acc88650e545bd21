"""Each mistake gets one message, with its cause and the way out, and the documented exit status."""

import os

import numpy as np
import pytest

from conftest import why_build_fails
from tiny_models import ANY_SIZE, RELU, SUM, parse, random

UNKNOWN = parse("(float[4] x) => (float[4] y) { t = acme.Frobnicate(x) y = acme.Twiddle(t) }")


def assert_says(done, *words):
    lines = [line for line in done.stderr.splitlines() if not line.startswith("eaves: notice:")]
    assert lines[0].startswith("eaves: error: ")
    assert done.stderr.count("eaves: error:") == 1
    assert done.stdout == ""
    for word in words:
        assert word in done.stderr


@pytest.mark.parametrize("verb", [["build", "-o", "out.engine"], ["run"], ["bench"]], ids=lambda verb: verb[0])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such file"),
        (b"", "empty"),
        (RELU.SerializeToString()[:40], "truncated"),
        (b"<html>404 Not Found</html>", "web page"),
        (b"name,age\nAda,36\n", "ONNX"),
    ],
    ids=["missing", "empty", "truncated", "web page", "foreign"],
)
def test_unreadable_model(eaves, verb, content, cause):
    if content is not None:
        (eaves.folder / "bad.onnx").write_bytes(content)
    assert_says(eaves.command(verb[0], "bad.onnx", *verb[1:], status=1), "bad.onnx", cause)
    assert not (eaves.folder / "out.engine").exists()


def test_model_in_a_pipe(eaves):
    os.mkfifo(eaves.folder / "stream")
    assert_says(eaves.command("bench", "stream", status=1), "is a pipe", "to a file")


def test_truncated_engine(eaves):
    engine = eaves.build(RELU)
    engine.write_bytes(engine.read_bytes()[:-50])
    assert_says(eaves.command("bench", engine, status=1), "model.engine", "truncated")


def test_unknown_operators_are_listed_at_once(eaves):
    assert_says(eaves.command("build", UNKNOWN, "-o", "out.engine", status=1), "Frobnicate", "Twiddle")


def test_failed_build_leaves_the_engine_untouched(eaves):
    engine = eaves.build(RELU)
    before, files = engine.read_bytes(), set(eaves.folder.iterdir())
    eaves.command("build", UNKNOWN, "-o", engine, status=1)
    assert engine.read_bytes() == before
    assert set(eaves.folder.iterdir()) == files


def test_cuda_never_falls_back(eaves):
    if not why_build_fails("--device", "cuda"):
        pytest.skip("this machine has a GPU")
    assert_says(eaves.command("bench", RELU, "--device", "cuda", status=1), "GPU", "--device")


def test_too_little_memory(eaves):
    terabytes = parse("(float[N, 1] a, float[1, N] b) => (float[N, N] y) { y = MatMul(a, b) }")
    assert_says(eaves.command("bench", terabytes, "--dim", "N=2000000", "--effort", "0", status=1), "memory")


@pytest.mark.parametrize("as_engine", [False, True], ids=["model", "engine"])
@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"a": random(1, 4), "c": random(1, 4)}, ["no input named 'c'", "'a', 'b'"]),
        ({"a": random(1, 4)}, ["'b'", "missing", "-i b=FILE"]),
        ({"a": random(1, 4), "b": random(1, 5)}, ["'b'", ", 4]", "[1, 5]"]),
        ({"a": random(1, 4), "b": random(1, 1, 4)}, ["'b'", ", 4]", "[1, 1, 4]"]),
        ({"a": random(1, 4), "b": np.ones((1, 4), np.int64)}, ["'b'", "int64", "astype('float32')"]),
        ({"a": random(3, 4), "b": random(2, 4)}, ["[3, 4]"]),
    ],
    ids=["name", "missing", "shape", "rank", "type", "batches-differ"],
)
def test_wrong_input(eaves, as_engine, inputs, words):
    source = eaves.build(SUM) if as_engine else SUM
    assert_says(eaves.command("run", source, "-i", eaves.save_inputs(inputs), "-o", "out.npz", status=1), *words)
    assert not (eaves.folder / "out.npz").exists()


def test_channels_on_the_wrong_axis(eaves):
    assert "transpose(0, 3, 1, 2)" in eaves.refusal(ANY_SIZE, {"x": random(1, 5, 7, 3)})


@pytest.mark.parametrize(
    "graph",
    [
        "(seq(float[2]) x) => (float[N] y) { y = ConcatFromSequence <axis = 0> (x) }",
        "(optional(float[2]) x) => (bool y) { y = OptionalHasElement(x) }",
    ],
    ids=["sequence", "optional"],
)
def test_bench_needs_a_buffer_for_each_input(eaves, graph):
    assert_says(eaves.command("bench", parse(graph), status=1), "'x' is a sequence or optional", "eaves explain")


def test_batch_beyond_the_engines_range(eaves):
    message = eaves.refusal(eaves.build(RELU, "--dim", "N=1,2,4"), {"x": random(5, 4)})
    assert "1..4" in message
    assert "--shape" in message


@pytest.mark.parametrize("verb", [["build", "-o", "out.engine"], ["bench"]], ids=lambda verb: verb[0])
def test_free_size_is_refused_with_the_flag_to_add(eaves, verb):
    assert_says(eaves.command(verb[0], ANY_SIZE, *verb[1:], status=2), "--dim height=")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--shape", "z=1x4"], ["no input named 'z'", "'x'"]),
        (["--shape", "x=1x5"], ["[1, 5]", "[N, 4]"]),
        (["--shape", "x=1x4x1"], ["[1, 4, 1]", "[N, 4]"]),
        (["--dim", "M=2"], ["'M'", "[N, 4]"]),
        (["--output", "nowhere"], ["nowhere"]),
        (["--tactics-from", "absent.engine"], ["absent.engine"]),
    ],
    ids=lambda value: " ".join(value),
)
def test_option_that_does_not_fit_the_model(eaves, options, words):
    assert_says(eaves.command("build", RELU, "-o", "out.engine", *options, status=1), *words)


@pytest.mark.parametrize(
    ("line", "way_out"),
    [
        ("", "build, run, bench"),
        ("frobnicate model.onnx", "'frobnicate' is not a command"),
        ("build model.onnx", "-o"),
        ("run", "MODEL"),
        ("run model.onnx", "-i x=FILE"),
        ("run model.onnx x.npy", "write -i x.npy"),
        ("run model.onnx -i x.npy -i x=x.npy", "twice"),
        ("run model.onnx -i x.npy -o x.npy", "overwrite"),
        ("run model.onnx -i x.npy --top 0", "--top"),
        ("build model.onnx -o model.onnx", "overwrite"),
        ("build model.onnx -o e --metadata key", "KEY=VALUE"),
        ("build model.onnx -o e --mean 0.5", "--input-format"),
        ("build model.onnx -o e --target h900", "sm_90"),
        ("bench model.onnx --fast", "eaves bench --help"),
        ("bench model.onnx --precision fp12", "fp16"),
        ("bench model.onnx --device abacus", "reference"),
        ("bench model.onnx --effort 4", "0 to 3"),
        ("bench model.onnx --workspace 1.5X", "such as 512M"),
        ("bench model.onnx --shape 1x4", "NAME=1x3x224x224"),
        ("bench model.onnx --shape x=1x-4", "NAME=1x3x224x224"),
        ("bench model.onnx --shape x=1x4,2x4", "MIN,OPT,MAX"),
        ("bench model.onnx --dim N=4,2,8", "must rise"),
        ("bench model.onnx --dim N=1 --dim N=2", "--profile"),
        ("bench model.onnx --replan never", "is a model"),
        ("bench model.onnx --resize squash", "letterbox"),
        ("bench model.onnx --mean 0.5,0.5", "R,G,B"),
        ("bench model.onnx --mean 124,116,104", "divide by 255"),
        ("bench model.onnx --std 0", "above 0"),
        ("bench model.engine --precision fp16", "an engine already"),
        ("bench model.engine --dim N=1,1,2", "one size"),
    ],
)
def test_wrong_call(eaves, line, way_out):
    if "--target" in line and why_build_fails("--target", "sm_90"):
        pytest.skip("needs the CUDA back end")
    eaves.build(RELU)
    np.save(eaves.folder / "x.npy", random(1, 4))
    assert_says(eaves.call(*line.split(), status=2), way_out)


def test_several_inputs_need_names(eaves):
    np.save(eaves.folder / "x.npy", random(1, 4))
    assert_says(eaves.command("run", SUM, "-i", "x.npy", status=2), "-i NAME=FILE")


@pytest.mark.parametrize(("destination", "cause"), [("absent/out", "does not exist"), (".", "is a folder")])
def test_unwritable_destination(eaves, destination, cause):
    assert_says(eaves.command("build", RELU, "-o", destination, status=1), cause)
