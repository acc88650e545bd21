"""The standard's own cases, at its own tolerances. Each is answered rightly, or is in left_out.txt and refused."""

import os
import re
import tarfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from bundle import FP32, SHARED, mismatch, needs_shared
from conftest import Eaves, load_arrays

LEFT_OUT = dict(
    line.split(maxsplit=1)
    for line in Path(__file__).with_name("left_out.txt").read_text().splitlines()
    if line and not line.startswith("#")
)
REFUSAL = re.compile("eaves does not support|eaves takes only")
# The expected values come from NumPy's generator. test_random_operators.py checks these by their distribution.
RANDOM = re.compile(r"bernoulli|training_dropout(?!_zero_ratio)")


def read_cases():
    folders = defaultdict(dict)
    with tarfile.open(SHARED / "conformance/cases.tar.gz") as archive:
        for member in archive:
            if member.isfile() and (match := re.search(r"([^/]+/[^/]+)/(?:test_data_set_0/)?(\w+\.\w+)$", member.name)):
                folders[match[1]][match[2]] = archive.extractfile(member).read()
    return {name: files for name, files in sorted(folders.items()) if "model.onnx" in files}


def value_of(declaration, content):
    """An array, a list of arrays for a sequence, or None for an optional that holds nothing."""
    if declaration.type.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(content))
    if declaration.type.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(content))
    return numpy_helper.to_array(TensorProto.FromString(content))


def arrays_of(values):
    """By name, with the items of a sequence named as eaves names them."""
    arrays = {}
    for name, value in values.items():
        if isinstance(value, list):
            arrays |= {f"{name}[{i}]": item for i, item in enumerate(value)}
        elif value is not None:
            arrays[name] = value
    return arrays


def differences(name, outputs, expected):
    if sorted(outputs) != sorted(expected):
        return [f"has the outputs {sorted(outputs)}, not {sorted(expected)}"]
    faults = []
    for key, wanted in expected.items():
        actual = outputs[key].view(wanted.dtype) if outputs[key].dtype.kind == "V" else outputs[key]
        if RANDOM.search(name):
            actual, wanted = np.zeros_like(actual), np.zeros_like(wanted)
        if how := mismatch(actual, wanted, 2**-6 if wanted.dtype.name == "bfloat16" else 1e-3, absolute=1e-7):
            faults.append(f"{key} {how}")
    return faults


def fault_of(eaves, name, files):
    model = onnx.load_from_string(files["model.onnx"])
    initialized = {tensor.name for tensor in model.graph.initializer}
    declared = [declaration for declaration in model.graph.input if declaration.name not in initialized]
    inputs = {d.name: value_of(d, files[f"input_{i}.pb"]) for i, d in enumerate(declared)}
    expected = {d.name: value_of(d, files[f"output_{i}.pb"]) for i, d in enumerate(model.graph.output)}
    numbers = {key: array for key, array in arrays_of(inputs).items() if array.dtype.kind != "O"}
    given = ["-i", eaves.save_inputs(numbers)] if numbers else []
    verb = ["run", *given, "-o", "outputs.npz"] if len(numbers) == len(arrays_of(inputs)) else ["build", "-o", "engine"]
    done = eaves.command(verb[0], model, *verb[1:], *FP32, status=None)

    if name in LEFT_OUT and not LEFT_OUT[name].startswith("disputed"):
        return None if done.returncode == 1 and REFUSAL.search(done.stderr) else f"is not refused: {done.stderr}"
    if done.returncode != 0:
        return done.stderr.strip()
    faults = differences(name, load_arrays(eaves.folder / "outputs.npz"), arrays_of(expected))
    if name in LEFT_OUT:
        return None if faults else "is no longer disputed"
    return "; ".join(faults)


@needs_shared
def test_each_case_is_right_or_left_out(tmp_path):
    cases = read_cases()
    assert set(LEFT_OUT) <= set(cases)

    def check(name):
        (tmp_path / name).mkdir(parents=True)
        return fault_of(Eaves(tmp_path / name), name, cases[name])

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        faults = [f"{name}: {fault}" for name, fault in zip(cases, pool.map(check, cases), strict=True) if fault]
    assert not faults, "\n".join(faults)
