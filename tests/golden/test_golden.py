"""Files that releases have written must open for ever. A failure here is mended in the reader, never in the file.

The engine "earliest" has no case: it is older than the fields that a reader must do without, and than the plan format.
"""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest

import eaves
from conftest import DEVICE, Eaves, load_arrays
from golden_cases import CASES, register_operators, sm_90
from write_golden import facts_of, write_engine, write_scales

HERE = Path(__file__).parent
ENGINES = sorted(HERE.glob("engines/*/*"))
WHOLE = [folder for folder in ENGINES if folder.name != "lean"]
FAST_DEVICE = "cpu" if DEVICE == "reference" else DEVICE


def named(*cases):
    return [folder for folder in ENGINES if folder.name in cases]


def each(folders):
    return pytest.mark.parametrize("folder", folders, ids=lambda folder: str(folder.relative_to(HERE)))


@pytest.fixture(autouse=True)
def operators():
    register_operators()
    yield
    for name in ("acme.Shift", "acme.Swish"):
        eaves.unregister_operator(name)


def content_of(folder):
    return gzip.decompress((folder / "engine.gz").read_bytes())


def requests_of(folder):
    requests = {}
    for key, array in load_arrays(folder / "requests.npz").items():
        number, role, name = key.split("/", 2)
        requests.setdefault(number, {"inputs": {}, "outputs": {}})[role][name] = array
    assert requests
    return [(request["inputs"], request["outputs"]) for request in requests.values()]


def assert_outputs(actual, expected, tolerance):
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        scale = float(np.abs(array).max()) if array.dtype.kind == "f" else 0
        np.testing.assert_allclose(actual[name], array, rtol=0, atol=tolerance * scale, err_msg=name, strict=True)
        assert scale or np.array_equal(actual[name], array), name


def assert_holds(actual, stored):
    """A later release may say more."""
    if isinstance(stored, dict) and stored:
        for key, item in stored.items():
            assert_holds(actual[key], item)
    elif isinstance(stored, list):
        for pair in zip(actual, stored, strict=True):
            assert_holds(*pair)
    else:
        assert actual == stored


def check(engine, folder):
    facts = json.loads((folder / "facts.json").read_text())
    tolerance = facts.pop("tolerance")
    assert_holds(facts_of(engine), facts)
    for inputs, outputs in requests_of(folder):
        assert_outputs(engine.run(inputs), outputs, tolerance)


@each(WHOLE)
def test_it_opens_whole_and_can_be_saved_again(folder):
    engine = eaves.load(content_of(folder), device="reference")
    content = engine.serialize()
    check(engine, folder)
    check(eaves.load(content, device="reference", replan="never"), folder)


@each(WHOLE)
def test_it_is_planned_anew_from_the_graph_inside(folder):
    check(eaves.load(content_of(folder), device=FAST_DEVICE, replan="always"), folder)


@each(named("sm_90", "earliest"))
def test_a_plan_for_another_machine_or_release_is_replaced_with_a_notice(folder, tmp_path):
    command, (inputs, outputs) = Eaves(tmp_path, "cpu"), requests_of(folder)[0]
    (tmp_path / "old.engine").write_bytes(content_of(folder))
    assert "has no plan for" in command.refusal("old.engine", inputs, "--replan", "never")
    assert "building one now" in command.command("run", "old.engine", "-i", "inputs.npz", "-o", "outputs.npz").stderr
    assert_outputs(load_arrays(tmp_path / "outputs.npz"), outputs, 0.01)
    assert_outputs(command.run(command.build("old.engine"), inputs, "--replan", "never"), outputs, 0.01)


@each(named("sm_90"))
def test_a_plan_for_a_gpu_runs_or_is_replaced(folder):
    check(eaves.load(content_of(folder), device=FAST_DEVICE), folder)


@each(named("int8"))
def test_the_stored_scales_still_give_eight_bits(folder):
    steps = eaves.load(content_of(folder), device="reference", replan="always").plan().steps
    narrow = {name for step in steps if step.precision == "int8" and step.flops for name in step.source_nodes}
    assert narrow & {"sums", "more", "y"} == {"sums", "more"}


@each(named("earliest"))
def test_an_engine_without_an_outline_explains_itself(folder):
    explanation = eaves.load(content_of(folder), device="cpu").explain()
    assert {"kernel", "fused"} <= {node.fate for node in explanation.nodes}


@each(named("lean"))
def test_a_lean_engine_runs_or_says_why_not(folder):
    report = eaves.inspect(content_of(folder))
    assert report.lean
    if report.plans:
        check(eaves.load(content_of(folder), device="reference"), folder)
    else:
        with pytest.raises(eaves.BadInputError, match=r"another release.* it is lean"):
            eaves.load(content_of(folder), device="reference")


def check_scales(folder, name):
    scales, tensors = eaves.Scales.load(folder / name), load_arrays(folder / "tensors.npz")
    for tensor in ("x", "hidden", "more"):
        peak = np.abs(tensors[tensor]).max()
        is_unsigned = name == "scales.json" and tensors[tensor].min() >= 0
        assert scales.ranges[tensor] == pytest.approx((0 if is_unsigned else -peak, peak), rel=1e-5)
    options = {"device": "reference", "precision": "int8", "effort": 0, "dims": {"N": len(tensors["x"])}}
    engine = eaves.build(folder / "model.onnx", scales=scales, **options)
    assert "int8" in {step.precision for step in engine.plan().steps}
    assert_outputs(engine.run({"x": tensors["x"]}), {"y": tensors["y"]}, 0.03)
    return scales


@each(sorted(HERE.glob("scales/*")))
def test_scales_open_whole(folder):
    saved = json.loads(check_scales(folder, "scales.json").serialize())
    assert_holds(saved, json.loads((folder / "scales.json").read_text()) | {"version": saved["version"]})
    assert check_scales(folder, "tensorrt.cache").serialize("tensorrt") == (folder / "tensorrt.cache").read_bytes()


def test_what_this_release_would_write_has_been_written(tmp_path):
    """So a new format version, or a new case, gets its files."""
    for case in CASES:
        if case is not sm_90:  # It needs NVRTC.
            folder = write_engine(tmp_path, case.__name__, case())
            check(eaves.load(content_of(folder), device="reference"), folder)
            assert HERE / folder.relative_to(tmp_path) in ENGINES, "run tests/golden/write_golden.py"
    assert (HERE / write_scales(tmp_path).relative_to(tmp_path)).is_dir(), "run tests/golden/write_golden.py"
