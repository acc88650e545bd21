"""`eaves explain`: its figures, its words and its files."""

import json
import os
import re
import shlex
import shutil
import subprocess

import numpy as np
import onnx
import pytest

import models
from conftest import BINARY, ROOT
from explained_models import (
    ANY_SIZE,
    CLASSIFIER,
    CLASSIFIER_FLOPS,
    DETECTOR,
    FAST_DEVICE,
    HOSTILE_NAME,
    LOOP,
    WITH_HOST_STEP,
    explain,
    parse,
    with_hostile_names,
)

ZOO = ROOT.parent / "shared/tensorflow/exports/ssdlite_mobilenet_v2_zoo"


def by_name(items):
    return {item["name"]: item for item in items}


def advice_of(report, kind):
    return next(advice for advice in report["advice"] if advice["kind"] == kind)


def follow(eaves, advice):
    program, *words = shlex.split(advice["command"])
    assert program == "eaves"
    return json.loads(eaves.call(*words, "--json").stdout)


def test_figures(eaves):
    report = explain(eaves, CLASSIFIER, "--dim", "N=3")
    assert report["flops"] == 3 * CLASSIFIER_FLOPS
    assert report["parameters"] == 32 * 16 * 9 + 32 + 64 * 32 + 64 * 10
    assert report["inputs"] == [{"name": "x", "dtype": "float32", "shape": [3, 16, 32, 32], "generated": True}]
    assert report["limits"]["is_measured"]
    assert report["bound"] == max(report["us_by_bound"], key=report["us_by_bound"].get)
    for step in report["steps"]:
        assert step["floor_us"] == max(step["arithmetic_us"], step["memory_us"]) > 0
        assert step["measured_us"] > 0
        assert all(report["steps"][i]["runs"][0]["end_us"] <= step["runs"][0]["start_us"] for i in step["after"])


def test_steps_share_out_the_whole_run(eaves):
    steps = explain(eaves, DETECTOR)["steps"]
    runs = [run for step in steps for run in step["runs"]]
    span = max(run["end_us"] for run in runs) - min(run["start_us"] for run in runs)
    assert sum(step["measured_us"] for step in steps) == pytest.approx(span)


@pytest.mark.parametrize("network", ["fcn", "mobilenet_v2", "ssd_inception_v2"])
def test_operations_are_counted_as_papers_count_them(eaves, network):
    model = models.build(network, small=True)
    assert explain(eaves, model, "--device", "cpu", "--effort", "0")["flops"] == int(model.metadata_props[0].value)


def test_every_node_has_a_fate(eaves):
    report = explain(eaves, CLASSIFIER)
    nodes = by_name(report["nodes"])
    fates = {name: node["fate"] for name, node in nodes.items()}
    assert fates.pop("head/pool") in ("kernel", "fused")
    assert fates == {
        **{"stem/conv": "kernel", "stem/norm": "folded", "stem/relu": "fused", "same": "dropped", "unused": "dropped"},
        **{"doubled": "folded", "body/conv": "kernel", "head/flat": "free", "head/scores": "kernel"},
    }
    assert "no output depends" in nodes["unused"]["reason"]
    assert nodes["stem/relu"]["step"] == nodes["stem/conv"]["step"]
    assert [report["nodes"][i]["name"] for i in nodes["body/conv"]["inputs"]] == ["same", "doubled"]


def test_an_engine_explains_itself_at_any_size_of_its_range(eaves):
    engine = eaves.build(CLASSIFIER, "--device", FAST_DEVICE, "--dim", "N=1,2,8", "--effort", "0")
    usual, large = (explain(eaves, engine, "--device", FAST_DEVICE, *size) for size in ([], ["--dim", "N=8"]))
    assert (usual["flops"], large["flops"]) == (2 * CLASSIFIER_FLOPS, 8 * CLASSIFIER_FLOPS)
    assert [4 * step["flops"] for step in usual["steps"]] == [step["flops"] for step in large["steps"]]
    assert len(large["nodes"]) == len(CLASSIFIER.graph.node)
    assert "MODEL" in advice_of(large, "shape")["command"]


def test_a_floor_counts_the_tactics_own_arithmetic(eaves):
    layer = "(float[1, 64, 56, 56] x) => (float[1, 64, 56, 56] y) { y = Conv <pads = [1, 1, 1, 1]> (x, w) }"
    steps = explain(eaves, parse(layer, w=(64, 64, 3, 3)), "--device", "cpu", "--effort", "0")["steps"]
    step = max(steps, key=lambda step: step["flops"])
    assert "winograd" in step["candidate"]
    assert step["own_flops"] < step["flops"] / 2


def test_a_floor_counts_only_the_rows_that_a_gather_reads(eaves):
    lookup = parse("(int64[4] i) => (float[4, 64] y) { y = Gather(table, i) }", table=(5000, 64))
    assert explain(eaves, lookup)["bytes"] == 4 * 8 + 2 * 4 * 64 * 4


def test_why_steps_are_not_fused(eaves):
    graph = """(float[64, 64] x) => (float[64, 64] y, float[64, 64] z) {
        first = MatMul(x, w) y = MatMul(first, w) z = Tanh(y) }"""
    steps = by_name(explain(eaves, parse(graph, w=(64, 64)), "--device", "cpu", "--effort", "0")["steps"])
    assert steps["first"]["unfused"] is None
    assert "both are layers" in steps["y"]["unfused"]
    assert "is an output" in steps["z"]["unfused"]


@pytest.mark.nvrtc
def test_what_stays_on_the_host_says_why(eaves):
    report = explain(eaves, WITH_HOST_STEP, *(["--target", "sm_90"] if FAST_DEVICE == "cpu" else []))
    node = by_name(report["nodes"])["distinct"]
    assert (node["fate"], report["steps"][node["step"]]["bound"]) == ("host", "host")
    assert "has no kernel" in node["reason"]
    assert any("1 is left to the host" in line for line in report["verdict"])


def test_a_loops_steps_count_each_trip(eaves):
    inputs = eaves.save_inputs({"x": np.zeros((8, 64), np.float32), "trips": np.array(5)})
    report = explain(eaves, LOOP, "-i", inputs)
    product = by_name(report["steps"])["next"]
    assert (len(product["runs"]), product["flops"]) == (5, 5 * 2 * 8 * 64 * 64)
    assert "steers" in by_name(report["nodes"])["y"]["reason"]


def test_a_run_that_pauses_for_a_size(eaves):
    graph = "(int64[1] n) => (float[count] y) { ones = ConstantOfShape <value = float[1] {1}> (n) y = Exp(ones) }"
    report = explain(eaves, parse(graph), "-i", eaves.save_inputs({"n": np.array([1000])}))
    assert by_name(report["steps"])["pause"]["bound"] == "host"
    assert report["steps"][-1]["result"] == "float32 [1000]"


@pytest.mark.nvrtc
def test_a_detector_is_cut_before_suppression(eaves):
    report = explain(eaves, DETECTOR, "--target", "sm_75")
    assert all(report["us_by_phase"].values())
    cut = follow(eaves, advice_of(report, "cut"))
    assert by_name(cut["nodes"])["kept"]["fate"] == "dropped"
    assert cut["flops"] == report["flops"]
    assert "suppress overlaps" not in [step["tactic"] for step in cut["steps"]]


@pytest.mark.skipif(not ZOO.is_dir(), reason="needs ../shared")
def test_the_zoo_detector(eaves):
    report = explain(
        eaves, ZOO / "frozen_inference_graph.pb", "-i", ZOO / "input.npy", "--device", "cpu", "--effort", "0"
    )
    assert len(report["nodes"]) == 8131
    assert advice_of(report, "cut")["command"].endswith("--output concat --output concat_1")


@pytest.mark.nvrtc
@pytest.mark.parametrize("target", ["t4", "k80", "a100", "l4", "rtx4090", "tx2", "xavier", "orin"])
def test_a_target_gives_estimates_and_says_so(eaves, target):
    report = explain(eaves, CLASSIFIER, "--target", target)
    assert report["measured_us"] is None
    assert not report["limits"]["is_measured"]
    assert report["estimated_us"] > report["floor_us"] > 0
    assert "estimated" in report["verdict"][0]


@pytest.mark.nvrtc
def test_advice_is_ranked_and_its_commands_work(eaves):
    report = explain(eaves, models.build("resnet50", small=True), "--target", "sm_75")
    savings = [advice["saves_us"] or 0 for advice in report["advice"]]
    assert savings == sorted(savings, reverse=True)
    assert follow(eaves, advice_of(report, "precision"))["precision"] == "fp16"
    assert follow(eaves, advice_of(report, "batch"))["flops"] == 8 * report["flops"]


@pytest.mark.parametrize(
    "options",
    [
        "--precision int8 --calibrate 'my samples.npy' --calibration minmax",
        "--precision int8 --scales scales.cache",
        "--input-format x=uint8:nhwc:bgr --resize crop --mean 0.5 --dim x.height=9 --dim x.width=12",
    ],
)
def test_advice_repeats_what_the_build_needs(eaves, options):
    np.save(eaves.folder / "my samples.npy", np.ones((2, 3, 8, 8), np.float32))
    (eaves.folder / "scales.cache").write_text("TRT-8601-EntropyCalibration2\nx: 3c010a14\n")
    model = parse("(float[1, 3, 8, 8] x) => (float[1, 32, 6, 6] y) { y = Conv(x, w) }", w=(32, 3, 3, 3))
    report = explain(eaves, model, *shlex.split(options))
    advice = advice_of(report, "effort")
    assert options in advice["command"]
    assert follow(eaves, advice)["inputs"] == report["inputs"]


def test_a_cpu_that_is_bound_by_its_layers_is_advised_to_use_int8(eaves):
    model = parse("(float[1, 128, 32, 32] x) => (float[1, 256, 28, 28] y) { y = Conv(x, w) }", w=(256, 128, 5, 5))
    report = explain(eaves, model, "--device", "cpu", "--effort", "0")
    if report["limits"]["int8_flops_per_s"] <= report["limits"]["fp32_flops_per_s"]:
        pytest.skip("this processor is no faster in INT8")
    narrowed = follow(eaves, advice_of(report, "precision"))
    assert narrowed["precision"] == "int8"
    assert "precision" not in [advice["kind"] for advice in narrowed["advice"]]


def test_random_numbers_are_no_size_to_tune_for(eaves):
    model = parse("(float[64] x) => (float[64] y) { noise = RandomNormalLike(x) y = Add(x, noise) }")
    assert "shape" not in [advice["kind"] for advice in explain(eaves, model)["advice"]]


@pytest.mark.nvrtc
def test_versus_tells_work_from_parameters(eaves):
    layer = "(float[1, {0}, {1}, {1}] x) => (float[1, {0}, {1}, {1}] y) {{ y = Conv <pads = [1, 1, 1, 1]> (x, w) }}"
    onnx.save(parse(layer.format(256, 8), w=(256, 256, 3, 3)), eaves.folder / "heavy.onnx")
    onnx.save(parse(layer.format(32, 512), w=(32, 32, 3, 3)), eaves.folder / "light.onnx")
    comparison = explain(eaves, "heavy.onnx", "--target", "sm_75", "--versus", "light.onnx")["comparison"]
    assert [case["device_name"] for case in comparison["cases"]] == ["T4", "T4"]
    assert comparison["verdict"][0].startswith("light.onnx takes")
    assert "64 times the operations" in comparison["verdict"][1]
    assert "Parameters do not measure work" in comparison["verdict"][2]


def test_the_options_after_versus_are_the_others(eaves):
    report = explain(eaves, CLASSIFIER, "--dim", "N=2", "--versus", "model.onnx", "--dim", "N=4")
    first, second = report["comparison"]["cases"]
    assert (report["flops"], second["flops"]) == (2 * CLASSIFIER_FLOPS, 4 * CLASSIFIER_FLOPS)
    assert (first["title"], second["title"]) == ("model.onnx at 2x16x32x32", "model.onnx at 4x16x32x32")


@pytest.mark.parametrize(
    ("options", "shapes"),
    [
        ("--sweep batch=1,3 --dim height=8 --dim width=4", [[1, 16, 8, 4], [3, 16, 8, 4]]),
        ("--sweep size=8,4x12 --dim N=2", [[2, 16, 8, 8], [2, 16, 4, 12]]),
        ("--sweep width=4 --shape x=1x16x8x8", [[1, 16, 8, 4]]),
        ("--sweep precision=fp32,fp16 --shape x=1x16x8x8", [[1, 16, 8, 8]] * 2),
    ],
)
def test_a_sweep_has_a_baseline_that_fuses_nothing(eaves, options, shapes):
    cases = explain(eaves, ANY_SIZE, *options.split())["comparison"]["cases"]
    assert [case["inputs"][0]["shape"] for case in cases] == shapes
    for case in cases:
        assert case["baseline"]["launches"] >= case["launches"] + 2  # The batch norm and the ReLU.
        assert case["baseline"]["bytes"] > case["bytes"]


@pytest.mark.nvrtc
def test_a_sweep_tells_how_much_of_a_framework_each_size_hides(eaves):
    comparison = explain(eaves, CLASSIFIER, "--target", "t4", "--sweep", "batch=1,4096")["comparison"]
    few, many = (case["baseline"] for case in comparison["cases"])
    assert many["launches"] == few["launches"]
    assert re.search(r"framework .* exceeds [\d.]+ .s at batch=1, .* at batch=4096", comparison["verdict"][-1])


def test_the_text_starts_with_the_verdict(eaves):
    brief, full = (eaves.command("explain", CLASSIFIER, *more).stdout for more in ([], ["--all"]))
    headings = [
        "A request takes",
        "It is bound by",
        "What to try",
        "Where the time goes",
        "What became of its 10 nodes",
    ]
    assert sorted(headings, key=brief.index) == headings
    assert "unused" not in brief
    assert "unused" in full


def test_the_trace_has_each_step_in_a_lane_that_is_free(eaves):
    report = explain(eaves, DETECTOR, "--trace", "trace.json")
    events = [
        event for event in json.loads((eaves.folder / "trace.json").read_text())["traceEvents"] if event["ph"] == "X"
    ]
    assert sorted(event["name"] for event in events) == sorted(step["name"] for step in report["steps"])
    ends = {}
    for event in events:
        assert event["ts"] >= ends.get(event["tid"], 0) - 1e-9
        ends[event["tid"]] = event["ts"] + event["dur"]


def test_limits_are_measured_once(eaves):
    first, second = (explain(eaves, CLASSIFIER, "--cache", "cache")["limits"] for _ in range(2))
    assert first == second
    assert first["memories"][-1]["bytes"] is None


def test_names_stay_text(eaves):
    model = eaves.file_of(with_hostile_names())
    model.write_bytes(model.read_bytes().replace(b"head/pool", b"head/po\xff\xfe"))
    report = explain(eaves, model, "--trace", "trace.json", "--html", "page.html")
    assert report["nodes"][0]["name"] == HOSTILE_NAME + "stem/conv"
    trace = json.loads((eaves.folder / "trace.json").read_text())
    assert HOSTILE_NAME + "stem/conv" in [event["name"] for event in trace["traceEvents"]]
    assert "<img" not in (eaves.folder / "page.html").read_text()
    for options in (["--all"], ["--json"], ["--sweep", "batch=1"]):
        printed = subprocess.check_output(
            [BINARY, "explain", model, "--device", "cpu", "--effort", "0", *options]
        ).decode()
        assert printed.replace("\n", "").isprintable()
        assert "\n\\u202e" not in printed


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--sweep batch", 2, "write batch=1,8,32"),
        ("--sweep batch=1,none", 2, "write batch=1,8,32"),
        ("--sweep size=300", 1, "leave no image size free"),
        ("--sweep depth=3", 1, "no dimension 'depth' free"),
        ("--sweep precision=fp16,fp7", 2, "fp7"),
        ("--sweep batch=1 --versus model.onnx", 2, "without --sweep"),
        ("--versus", 2, "--versus"),
        ("--versus missing.onnx", 1, "missing.onnx"),
        ("--html model.onnx", 2, "--html would overwrite"),
        ("--html no/such/page.html", 1, "does not exist"),
        ("--html same --trace same", 2, "each its own file"),
    ],
)
def test_bad_input(eaves, options, status, message):
    assert message in eaves.command("explain", CLASSIFIER, *options.split(), status=status).stderr


PROFILER = r"""
#include <cstdio>
#include <nvtx3/nvToolsExt.h>
static int push(const char* name) { return std::fprintf(stderr, "push %s\n", name), 0; }
static int pop() { return std::fprintf(stderr, "pop\n"), 0; }
extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t export_table) {
  NvtxFunctionTable table;
  unsigned size;
  static_cast<const NvtxExportTableCallbacks*>(export_table(NVTX_ETID_CALLBACKS))
      ->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size);
  *table[NVTX_CBID_CORE_RangePushA] = reinterpret_cast<NvtxFunctionPointer>(push);
  *table[NVTX_CBID_CORE_RangePop] = reinterpret_cast<NvtxFunctionPointer>(pop);
  return 1;
}
"""


@pytest.mark.nvrtc
@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_a_profiler_sees_a_range_for_each_step(eaves, monkeypatch):
    headers = f"-I{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/include"
    compile_it = ["g++", "-shared", "-fPIC", headers, "-xc++", "-", "-o", eaves.folder / "profiler.so"]
    subprocess.run(compile_it, input=PROFILER, text=True, check=True)
    engine = eaves.build(CLASSIFIER, "--device", FAST_DEVICE, "--effort", "0")
    inputs = eaves.save_inputs({"x": np.zeros((1, 16, 32, 32), np.float32)})
    monkeypatch.setenv("NVTX_INJECTION64_PATH", str(eaves.folder / "profiler.so"))
    lines = eaves.command("run", engine, "-i", inputs, "--device", FAST_DEVICE).stderr.splitlines()
    assert lines[1::2] == ["pop"] * (len(lines) // 2)
    assert any("stem/conv + stem/norm + stem/relu" in line for line in lines)
    assert "head/scores" in lines[-2]
