"""Whole models from elsewhere. One engine serves two requests of different shapes, and must agree with ONNX Runtime.

$EAVES_MODELS names a folder that export.py, export_tiny.py or hollow.py wrote. `pytest -rP` shows each model's figures.
"""

import os
import re
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

import hollow
import model_inputs
from conftest import DEVICE, ROOT, load_arrays, run_onnxruntime
from exact import run_in_float64
from harness import ERROR_BOUNDS, relative_error

FOLDER = os.environ.get("EAVES_MODELS")
TRAINED = ROOT.parent / "shared/onnx/trained"
PRECISIONS = ["fp32", "fp16"] if DEVICE.startswith("cuda") else ["fp32"]

# These rank boxes, experts or points, or round durations. A small error can change such a choice, and the whole answer.
MAKE_CHOICES = {"mask_rcnn", "piper", "point_cloud", "qwen3_moe", "retinanet", "rt_detr", "yolo_suppressed"}
# ONNX Runtime's own rounding takes up most of the bound on these, or more. Its Sigmoid is off by 3e-8 where YuNet's is
# 2e-4, and Piper's vocoder magnifies any error forty times. A float64 run stands in for it.
NEED_EXACT_ORACLE = {"piper", "yunet_n_dynamic"}

pytestmark = pytest.mark.skipif(not FOLDER, reason="$EAVES_MODELS is not set; see docs/development.md")


def saved_requests():
    """Those that export_tiny.py wrote beside its models."""
    firsts = sorted(Path(FOLDER).glob("*.0.npz")) if FOLDER else []
    names = [path.name.removesuffix(".0.npz") for path in firsts]
    return {name: [load_arrays(Path(FOLDER, f"{name}.{i}.npz")) for i in (0, 1)] for name in names}


REQUESTS = model_inputs.REQUESTS | saved_requests()


def find_model(name, scratch):
    path = Path(FOLDER, f"{name}.onnx").resolve()
    if (stripped := path.with_suffix(hollow.SUFFIX)).exists():
        path = scratch / path.name
        onnx.save(hollow.filled(onnx.load_from_string(stripped.read_bytes())), path)
    for candidate in (path, TRAINED / path.name):
        if candidate.exists():
            return candidate
    return pytest.skip(f"{path} is absent")


def ranges_of(requests):
    """The flags for an engine that serves all of these requests, and is tuned for the first."""
    flags = []
    for name, array in requests[0].items():
        shapes = np.array([request[name].shape for request in requests])
        if array.ndim > 0:
            corners = ("x".join(map(str, shape)) for shape in (shapes.min(0), array.shape, shapes.max(0)))
            flags += ["--shape", f"{name}={','.join(corners)}"]
    return flags


def worst_error(actual, expected):
    assert sorted(actual) == sorted(expected)
    return max(
        0.0 if np.array_equal(actual[name], answer) else relative_error(actual[name], answer)
        for name, answer in expected.items()
    )


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", REQUESTS)
def test_model(eaves, name, precision):
    model = find_model(name, eaves.folder)
    start = time.perf_counter()
    engine = eaves.build(model, *ranges_of(REQUESTS[name]), "--precision", precision, "--effort", "0")
    built = time.perf_counter()

    errors = []
    for request in REQUESTS[name]:
        log = eaves.command("run", engine, "-i", eaves.save_inputs(request), "-o", "outputs.npz", "--verbose").stderr
        expected = run_onnxruntime(model, request, threads=1)
        if name in NEED_EXACT_ORACLE:
            rounded, expected = expected, run_in_float64(model, request)
            print(f"ONNX Runtime is {worst_error(rounded, expected):.1e} from float64")
        errors.append(worst_error(load_arrays(eaves.folder / "outputs.npz"), expected))
    devices = re.findall(r"^ *\d+ +(cuda|cpu|reference) +(?!copy )", log, re.MULTILINE)
    print(
        f"model {name} {precision}: errors {', '.join(f'{error:.1e}' for error in errors)}; {len(devices)} steps,",
        f"{len(devices) - devices.count('cuda')} on the host; built in {built - start:.1f} s",
    )
    if precision == "fp32" or name.removesuffix("_dynamo") not in MAKE_CHOICES:
        assert max(errors) <= ERROR_BOUNDS[precision]
