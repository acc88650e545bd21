"""The benchmark networks, shrunken: right on every device, and fused as expected for a GPU."""

import functools
import platform
import re
from collections import Counter

import onnx
import pytest

import models
from conftest import run_onnxruntime
from harness import EIGHT_BITS, ERROR_BOUNDS, relative_error

# The 1080p detector is the same graph on another image.
DISTINCT = [name for name in models.NETWORKS if not name.endswith("1080p")]


@functools.cache
def network(name):
    return models.build(name, small=True)


def request_for(name, batch):
    return {"image": models.image(name, batch, small=True)}


def assert_agrees(outputs, name, inputs, precision):
    expected = run_onnxruntime(network(name), inputs)
    assert set(outputs) == set(expected)
    for output, values in expected.items():
        assert relative_error(outputs[output], values) <= ERROR_BOUNDS[precision], output


def assert_same_bits(first, second):
    assert {name: values.tobytes() for name, values in first.items()} == {
        name: values.tobytes() for name, values in second.items()
    }


@pytest.mark.parametrize("name", models.NETWORKS)
def test_reference(eaves, name):
    inputs = request_for(name, 2)
    assert_agrees(eaves.run(network(name), inputs, "--device", "reference"), name, inputs, "fp32")


@pytest.mark.parametrize("name", DISTINCT)
def test_cpu(eaves, name):
    inputs = request_for(name, 2)
    engine = eaves.build(network(name), "--device", "cpu", "--dim", "N=1,1,2", "--effort", "0")
    outputs = eaves.run(engine, inputs, "--device", "cpu", "--threads", "1")
    assert_agrees(outputs, name, inputs, "fp32")
    assert_same_bits(eaves.run(engine, inputs, "--device", "cpu", "--threads", "5"), outputs)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs a processor with several instruction sets")
def test_an_engine_is_planned_again_for_another_instruction_set(eaves, monkeypatch):
    inputs = request_for("fcn", 1)
    monkeypatch.delenv("EAVES_CPU_ISA", raising=False)
    engine = eaves.build(network("fcn"), "--device", "cpu", "--effort", "0")
    monkeypatch.setenv("EAVES_CPU_ISA", "baseline")
    assert "--replan" in eaves.refusal(engine, inputs, "--device", "cpu", "--replan", "never")
    assert_agrees(eaves.run(engine, inputs, "--device", "cpu"), "fcn", inputs, "fp32")


def test_one_engine_serves_a_range_of_batches(eaves):
    engine = eaves.build(network("resnet50"), "--dim", "N=1,4,8", "--precision", "fp32", "--effort", "0")
    for batch in (1, 3, 8):
        inputs = request_for("resnet50", batch)
        assert_agrees(eaves.run(engine, inputs), "resnet50", inputs, "fp32")


@pytest.mark.nvrtc
@pytest.mark.parametrize(
    ("name", "precision"),
    [
        *((name, "fp16") for name in DISTINCT),
        ("fcn", "tf32"),
        ("resnet50", "tf32"),
        ("fcn", "fp32"),
        ("ssdlite", "fp32"),
    ],
)
def test_compiles_for_hopper(eaves, name, precision):
    options = ["--target", "sm_90", "--precision", precision, "--effort", "0"]
    summary = eaves.command("build", network(name), "-o", "model.engine", *options).stdout
    assert "neither timed nor checked" in summary

    # Norms, activations, residual sums and concatenations cost no launch. Converting the input and each output may.
    kinds = Counter(node.op_type for node in network(name).graph.node)
    layers = sum(kinds[kind] for kind in ("Conv", "Gemm", "MaxPool", "AveragePool", "GlobalAveragePool", "Resize"))
    launches = int(re.search(r"(\d+) launch", summary)[1])
    assert 0 < launches <= layers + 1 + len(network(name).graph.output)


@pytest.mark.nvrtc
def test_host_steps_of_a_gpu_plan_use_the_cpu_back_end(eaves):
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 26]> g (float[4] x) => (int32[4] y) {r = Relu(x) y = BitCast<to=6>(r)}'
    )
    log = eaves.command("build", model, "-o", "model.engine", "--target", "sm_90", "--verbose").stderr
    assert re.findall(r"^ *\d+ +(\w+) +(?:map|loop) ", log, re.MULTILINE) == ["cuda", "cpu"]


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ERROR_BOUNDS)
@pytest.mark.parametrize("name", DISTINCT)
def test_gpu(eaves, name, precision):
    inputs = request_for(name, 2)
    options = ["--device", "cuda", "--precision", precision, "--dim", "N=2", "--effort", "0"]
    if precision in EIGHT_BITS:
        options += ["--calibrate", eaves.save_inputs(request_for(name, 8))]
    engine = eaves.build(network(name), *options)
    outputs = eaves.run(engine, inputs, "--device", "cuda")
    assert_agrees(outputs, name, inputs, precision)
    assert_same_bits(eaves.run(engine, inputs, "--device", "cuda"), outputs)


@pytest.mark.gpu
def test_tactics_from_repeats_bit_for_bit(eaves):
    options = ["--device", "cuda", "--precision", "fp16", "--cache", "none"]
    tuned = eaves.build(network("resnet50"), *options, name="tuned.engine")
    again = eaves.build(network("resnet50"), *options, "--tactics-from", tuned, name="again.engine")
    inputs = request_for("resnet50", 1)
    assert_same_bits(eaves.run(again, inputs, "--device", "cuda"), eaves.run(tuned, inputs, "--device", "cuda"))
