"""Runs models through the eaves command.

$EAVES names the binary (default: build/bin/eaves), and $EAVES_TEST_DEVICE the device (default: reference).
Tests marked `gpu` or `nvrtc` are skipped, with the reason, on a machine that lacks it.
"""

import functools
import json
import os
import re
import signal
import subprocess
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

ROOT = Path(__file__).resolve().parents[1]
BINARY = Path(os.environ.get("EAVES", ROOT / "build/bin/eaves")).resolve()
DEVICE = os.environ.get("EAVES_TEST_DEVICE", "reference")


class Eaves:
    """The command, working in a folder of its own. A `model` is an onnx.ModelProto or the path of a file."""

    def __init__(self, folder, device=DEVICE, is_exact=False):
        self.folder = Path(folder)
        self.device = device
        self.is_exact = is_exact

    def call(self, *arguments, status=0):
        """Runs the command as given, checks its exit status (unless that is None), and returns the process."""
        done = subprocess.run(
            [BINARY, *map(str, arguments)], cwd=self.folder, capture_output=True, encoding="utf-8", timeout=900
        )
        assert status in (None, done.returncode), f"exit status {done.returncode}, not {status}:\n{done.stderr}"
        return done

    def command(self, verb, model, *options, status=0):
        """Like call(), on the test device unless the options choose another."""
        device = [] if {"--device", "--target"} & set(options) else ["--device", self.device]
        if self.is_exact and "--precision" not in options and not str(self.file_of(model)).endswith(".engine"):
            options += ("--precision", "fp32")
        return self.call(verb, self.file_of(model), *device, *options, status=status)

    def run(self, model, inputs, *options):
        """The outputs, by name, for a dict of arrays."""
        self.command("run", model, "-i", self.save_inputs(inputs), "-o", "outputs.npz", *options)
        return load_arrays(self.folder / "outputs.npz")

    def refusal(self, model, inputs, *options, status=1):
        """The message of a run that must fail."""
        return self.command("run", model, "-i", self.save_inputs(inputs), *options, status=status).stderr

    def build(self, model, *options, name="model.engine"):
        """The path of the engine."""
        self.command("build", model, "-o", name, *options)
        return self.folder / name

    def steps(self, model, *options):
        """Builds model.engine, and returns the device, the tactic and the candidate of each step."""
        table = self.command("build", model, "-o", "model.engine", "-v", *options).stderr
        return [re.split(" {2,}", row)[:3] for row in re.findall(r"^ *\d+  (\w+  .*)", table, re.MULTILINE)]

    def bench(self, model, *options):
        return json.loads(self.command("bench", model, "--json", *options).stdout)

    def file_of(self, model):
        if not isinstance(model, onnx.ModelProto):
            return model
        onnx.save(model, self.folder / "model.onnx")
        return self.folder / "model.onnx"

    def save_inputs(self, inputs):
        # np.savez takes names as keywords, so it cannot store a tensor called "file".
        with zipfile.ZipFile(self.folder / "inputs.npz", "w") as archive:
            for name, array in inputs.items():
                with archive.open(f"{name}.npy", "w") as member:
                    np.save(member, array)
        return self.folder / "inputs.npz"


def load_arrays(path):
    with np.load(path) as arrays:
        return dict(arrays)


def run_onnxruntime(model, inputs, threads=0):
    """The oracle's outputs, by name. Its graph optimisations are off, since they have faults of their own."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    options.intra_op_num_threads = threads
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    return {output.name: value for output, value in zip(session.get_outputs(), session.run(None, inputs), strict=True)}


@functools.cache
def why_build_fails(*options):
    """What eaves says if this machine lacks something for building a trivial model with these options."""
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> g (float[4] x) => (float[4] y) {y = Relu(x)}'
    )
    with tempfile.TemporaryDirectory() as folder:
        done = Eaves(folder).command("build", model, "-o", "probe.engine", "--cache", "none", *options, status=None)
    assert done.returncode in (0, 1), done.stderr
    return done.stderr.strip() if done.returncode else None


NEEDS = {"gpu": ("--device", "cuda"), "nvrtc": ("--target", "sm_90")}


def pytest_configure(config):
    config.addinivalue_line("markers", "fp32: builds with --precision fp32, where it names no other")
    config.addinivalue_line("markers", "gpu: needs an NVIDIA GPU")
    config.addinivalue_line("markers", "nvrtc: needs the CUDA back end and its compiler, but no GPU")


def pytest_runtest_setup(item):
    for marker, options in NEEDS.items():
        if item.get_closest_marker(marker) and (reason := why_build_fails(*options)):
            assert not DEVICE.startswith("cuda"), reason
            pytest.skip(f"needs {marker}: {reason}")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps tests out of the user's cache, unless $EAVES_CACHE asks for one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EAVES_CACHE", os.environ.get("EAVES_CACHE") or str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def heeding_ctrl_c():
    """A job in the background starts by ignoring it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def eaves(tmp_path, request):
    return Eaves(tmp_path, is_exact=request.node.get_closest_marker("fp32") is not None)
