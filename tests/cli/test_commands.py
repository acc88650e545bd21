import contextlib
import os
import pty
import re
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from conftest import BINARY
from tiny_models import ANY_SIZE, RELU, SUM, identity, parse, random

SCORES = identity({"x": ("float32", ["N", 4])})


def test_version_and_help(eaves):
    assert re.match(r"eaves \d+\.\d+\.\d+\n *cuda(:0 +\w| +none: )(.*\n)+? *cpu +\w", eaves.call("--version").stdout)
    assert {"build", "run", "bench"} <= set(eaves.call("--help").stdout.split())
    assert "(pixel / 255 - mean) / std" in eaves.call("run", "--help").stdout


@pytest.mark.parametrize("command", [[], ["build"], ["completion"]], ids=str)
def test_help_is_also_a_word(eaves, command):
    assert "Usage: " in eaves.call("help", *command).stdout
    assert eaves.call("help", *command).stdout == eaves.call(*command, "--help").stdout


def test_fp16_on_the_cpu_comes_with_a_notice(eaves):
    assert "float32" in eaves.command("build", RELU, "-o", "e", "--device", "cpu", "--precision", "fp16").stderr


def test_build_summary(eaves):
    done = eaves.command("build", RELU, "-o", "relu.engine", "--dim", "N=1,2,8", "--metadata", "owner=a=b")
    assert "x: float32 [1..8, 4]" in done.stdout
    assert re.search(r"\d+ launch.* of weights, .* of activations", done.stdout)
    assert done.stderr == ""
    assert b"a=b" in (eaves.folder / "relu.engine").read_bytes()


def test_free_batch_is_one_with_a_notice(eaves):
    done = eaves.command("build", RELU, "-o", "relu.engine")
    assert "x: float32 [1, 4]" in done.stdout
    assert "notice" in done.stderr


def test_verbose_lists_the_steps(eaves):
    done = eaves.command("build", RELU, "-o", "relu.engine", "--verbose")
    assert re.search(
        r"^step +device +tactic +candidate +precision +us .* source nodes\n +0 ", done.stderr, re.MULTILINE
    )


def test_progress_bar_on_a_terminal(eaves):
    ours, theirs = pty.openpty()
    command = [BINARY, "build", eaves.file_of(RELU), "-o", eaves.folder / "relu.engine", "--device", eaves.device]
    shown = b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        with contextlib.suppress(OSError):  # How a terminal's output ends.
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert re.search(rb"\[[#.]{30}\] \d+/\d+.*\r\x1b\[KBuilt", shown, re.DOTALL)


def test_free_sizes_come_from_the_inputs(eaves):
    x = random(2, 3, 5, 7)
    assert_array_equal(eaves.run(ANY_SIZE, {"x": x})["y"], np.maximum(x, 0))


def test_a_range_on_one_input_reaches_the_other(eaves):
    a, b = random(2, 3, 4)
    assert_array_equal(eaves.run(SUM, {"a": a, "b": b}, "--shape", "a=1x4,2x4,4x4")["y"], a + b)


def test_each_request_picks_its_profile(eaves):
    engine = eaves.build(RELU, "--shape", "x=1x4,1x4,2x4", "--profile", "--dim", "N=6")
    for batch in (1, 2, 6):
        assert_array_equal(eaves.run(engine, {"x": random(batch, 4)})["y"], np.maximum(-random(batch, 4), 0))
    assert "profile" in eaves.refusal(engine, {"x": random(4, 4)})


def test_output_picks_a_tensor(eaves):
    outputs = eaves.run(RELU, {"x": random(1, 4)}, "--output", "negated")
    assert list(outputs) == ["negated"]
    assert_array_equal(outputs["negated"], -random(1, 4))


def test_engine_is_tuned_again_in_place(eaves):
    engine = eaves.build(eaves.build(RELU, "--dim", "N=3"), "--threads", "1", "--cache", "none")
    for replan in ("never", "always"):
        outputs = eaves.run(engine, {"x": random(3, 4)}, "--replan", replan)
        assert_array_equal(outputs["y"], np.maximum(-random(3, 4), 0))


def printed(eaves, scores, *options, status=0):
    inputs = eaves.save_inputs({"x": np.array(scores, np.float32)})
    return eaves.command("run", SCORES, "-i", inputs, *options, status=status)


def test_summary_of_the_outputs(eaves):
    assert printed(eaves, [[1, 2, 3, 4.5]]).stdout == "x'  float32 [1, 4]  1 2 3 4.5\n"
    many = [[1, 2, 3, 6], [1, 2, 3, 6], [3, 3, 3, np.nan]]
    assert "min 1, mean 3, max 6, and 1 not finite" in printed(eaves, many).stdout


@pytest.mark.parametrize("as_logits", [False, True])
def test_top_classes(eaves, as_logits):
    (eaves.folder / "labels.txt").write_bytes("\ufeffant\r\nbee, or wasp\r\ncat\r\ndog\r\n\r\n".encode())
    shares = np.array([[0.3, 0.4, 0.1, 0.2]])
    done = printed(eaves, np.log(shares) + 5 if as_logits else shares, "--top", "3", "--labels", "labels.txt")
    rows = [line.split(maxsplit=3) for line in done.stdout.split("\n")[1:-1]]
    assert [(index, share, label) for index, _, share, label in rows] == [
        ("1", "40.0%", "bee, or wasp"),
        ("0", "30.0%", "ant"),
        ("3", "20.0%", "dog"),
    ]


def test_top_classes_of_each_sample(eaves):
    lines = printed(eaves, [[0, 9, 0, 0], [0, 0, 0, 9]], "--top", "1").stdout.splitlines()
    assert [lines[2].split()[0], lines[3], lines[5].split()[0]] == ["1", "x', sample 1", "3"]


def test_top_refuses_what_would_mislead(eaves):
    (eaves.folder / "labels.txt").write_text("background\nant\nbee\ncat\ndog\n")
    assert "5 lines" in printed(eaves, [[1, 2, 3, 4]], "--labels", "labels.txt", status=1).stderr
    assert "NaN" in printed(eaves, [[1, np.nan, 3, 4]], "--top", "1", status=1).stderr
    assert "[batch, classes]" in eaves.refusal(ANY_SIZE, {"x": random(1, 3, 2, 2)}, "--top", "1")


def test_bench_of_a_model(eaves):
    np.save(eaves.folder / "a.npy", random(3, 4))
    report = eaves.bench(SUM, "-i", "a=a.npy", "--precision", "fp32", "--verbose")
    assert report["inputs"] == [
        {"name": "a", "dtype": "float32", "shape": [3, 4], "generated": False},
        {"name": "b", "dtype": "float32", "shape": [3, 4], "generated": True},
    ]
    assert report["precision"] == "fp32"
    assert report["device_name"]
    assert all(report[key] > 0 for key in ("median_us", "back_to_back_us", "launches", "build_s"))
    for latencies in (report["on_device"], report["with_transfers"]):
        times = [latencies[f"{name}_us"] for name in ("min", "median", "p90", "p99", "max")]
        assert times == sorted(times)


@pytest.mark.parametrize(("options", "batch"), [([], 2), (["--dim", "N=7"], 7), (["--shape", "b=5x4"], 5)])
def test_bench_of_an_engine_picks_the_size(eaves, options, batch):
    report = eaves.bench(eaves.build(SUM, "--dim", "N=1,2,8"), *options)
    assert [entry["shape"] for entry in report["inputs"]] == [[batch, 4]] * 2
    assert report["build_s"] == 0
    assert {"load_s", "first_load_s"} <= set(report)


def test_bench_draws_mixed_sizes_from_the_ranges(eaves):
    report = eaves.bench(SUM, "--dim", "N=1,2,8", "--mixed", "60", "--streams", "2")
    requests = report["mixed"]["shapes"]
    assert len(requests) == 60
    assert all(a == b for a, b in requests)
    assert {a[0] for a, _ in requests} == set(range(1, 9))
    assert report["mixed"]["first_pass_us"] > 0
    assert report["streams"] == 2
    assert report["on_device"]["runs"] % 60 == 0


def test_bench_draws_only_sizes_that_the_model_takes(eaves):
    model = parse("(float[N] x) => (float[M, 4] y) <int64[2] rows = {-1, 4}> { y = Reshape(x, rows) }")
    engine = eaves.build(model, "--dim", "N=4,8,16")
    assert {x[0] for (x,) in eaves.bench(engine, "--mixed", "40")["mixed"]["shapes"]} == {4, 8, 12, 16}
    assert "Reshape" in eaves.command("bench", engine, "--mixed", "4", "--dim", "N=5,6,7", status=1).stderr


def test_mixed_requests_take_turns_among_profiles(eaves):
    engine = eaves.build(SUM, "--dim", "N=1,2,8")
    report = eaves.bench(engine, "--mixed", "4", "--dim", "N=7", "--profile", "--dim", "N=3")
    assert [a[0] for a, _ in report["mixed"]["shapes"]] == [7, 3, 7, 3]
    assert "--dim N=1,8,32" in eaves.command("bench", engine, "--mixed", "4", "--dim", "N=7", status=2).stderr


def test_bench_for_people(eaves):
    said = eaves.command("bench", RELU).stdout
    assert "x: float32 [1, 4] (generated)" in said
    assert all(title in said for title in ("back to back", "with transfers", "p99", "launch", "build"))


def test_output_needs_only_its_own_inputs(eaves):
    model = parse("(float[4] a, float[1, any] b) => (float[4] y, float[1, any] z) { y = Neg(a) z = Neg(b) }")
    eaves.build(model, "--output", "y")
    for inputs in ({"a": random(4)}, {"a": random(4), "b": random(1, 2)}):
        assert_array_equal(eaves.run(model, inputs, "--output", "y")["y"], -random(4))


def test_input_of_unknown_rank(eaves):
    model, x = identity({"x": ("float32", None)}), random(2, 3)
    assert_array_equal(eaves.run(model, {"x": x})["x'"], x)
    assert_array_equal(eaves.run(eaves.build(model, "--shape", "x=2x3"), {"x": x})["x'"], x)
    assert "--shape x=SHAPE" in eaves.command("bench", model, status=2).stderr
