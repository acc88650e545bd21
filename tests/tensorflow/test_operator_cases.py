"""Deeplearning4j's single-operator graphs, with TensorFlow's results: see docs/tensorflow.md.

A sample runs by default, and all with EAVES_ALL_CASES=1. A case passes, or is refused and listed in left_out.txt.
"""

import os
import re
import tarfile
from pathlib import Path

import numpy as np
import pytest

from conftest import ROOT, load_arrays
from graph_defs import CODES, Graph, field, fields

pytestmark = pytest.mark.fp32

CASES = ROOT.parent / "shared/tensorflow/op-cases"
TYPES = {code: name for name, code in CODES.items()}
LINES = (Path(__file__).parent / "left_out.txt").read_text().splitlines()
LEFT_OUT = {tuple(line.split()[:2]) for line in LINES if line and not line.startswith("#")}


def names():
    if not CASES.exists():
        return [pytest.param("", marks=pytest.mark.skip(reason=f"{CASES} is absent"))]
    every = [line.split("\t")[0] for line in (CASES / "INDEX.tsv").read_text().splitlines()[1:]]
    return every if os.environ.get("EAVES_ALL_CASES") else every[::12]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    wanted = tuple(f"{name}/" for name in names())
    with tarfile.open(CASES / "cases.tar.xz") as archive:
        for member in archive:
            if member.name.removeprefix("./").startswith(wanted):
                archive.extract(member, folder, filter="data")
    return folder


def arrays_in(case, kind):
    arrays = {}
    for path in case.rglob(f"*.{kind}.csv"):
        name = str(path.relative_to(case)).removesuffix(f".{kind}.csv").replace("____", "/")
        words = [{"True": "1", "False": "0"}.get(word, word) for word in path.read_text().split()]
        shape = [int(float(size)) for size in path.with_suffix(".shape").read_text().split()]
        values = np.array(words, np.float64)
        arrays[re.sub(r"\.(\d+)$", r":\1", name).removesuffix(":0")] = values.reshape(
            shape if np.prod(shape) == values.size else ()
        )
    return arrays


def nodes_of(model):
    """Each node's name, operator, attributes and bytes."""
    for number, node in fields(model):
        if number == 1:
            parts = list(fields(node))
            pairs = [dict(fields(entry)) for key, entry in parts if key == 5]
            yield dict(parts)[1].decode(), dict(parts)[2].decode(), {p[1]: dict(fields(p[2])) for p in pairs}, node


def array_of(tensor):
    parts = dict(fields(tensor))
    dtype = np.dtype(TYPES[parts[1]])
    shape = [dict(fields(axis)).get(1, 0) for _, axis in fields(parts.get(2, b""))]
    if data := parts.get(4) or parts.get(5) or parts.get(6):
        values = np.frombuffer(data, dtype)
    else:
        packed = next((parts[number] for number in (7, 10, 11, 13) if number in parts), b"\0")
        numbers = [
            value for part in re.findall(rb"[\x80-\xff]*[\0-\x7f]", packed) for _, value in fields(b"\x08" + part)
        ]
        values = np.array(numbers, np.uint64).astype(f"u{dtype.itemsize}").view(dtype)
    size = int(np.prod(shape))
    return np.pad(values, (0, max(size - values.size, 0)), "edge")[:size].reshape(shape)


def with_inputs_for_constants(model, inputs):
    """The cases' data are frozen as in_0, in_1 and so on. Folding them would run no kernel."""
    graph = Graph()
    for name, op, attributes, node in nodes_of(model):
        if op == "Const" and re.fullmatch(r"(.*/)?in_?\d*", name) and attributes[b"dtype"][6] in TYPES:
            inputs[name] = array_of(attributes[b"value"][8])
            graph.placeholder(name, inputs[name].shape, inputs[name].dtype)
        else:
            graph.nodes.append(node)
    return field(1, *graph.nodes) + field(2, dict(fields(model)).get(2, b""))


def is_unsorted(model):
    """Whether it has a TopKV2 that may give its results in any order."""
    return any(op == "TopKV2" and attributes[b"sorted"][5] == 0 for _, op, attributes, _ in nodes_of(model))


def assert_matches(actual, expected, in_any_order):
    assert actual.shape == expected.shape
    tolerance = 4e-3 if actual.dtype.itemsize == 2 else 1e-4
    if actual.dtype.kind == "V":  # NumPy has no bfloat16.
        actual = (actual.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    if in_any_order:
        actual, expected = np.sort(actual, axis=None), np.sort(expected, axis=None)
    if actual.dtype.kind != "f":
        tolerance = 0
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * scale / 10)


@pytest.mark.parametrize("form", ["binary", "inputs", "text"])
@pytest.mark.parametrize("name", names())
def test_case(eaves, unpacked, name, form):
    case = unpacked / name
    path = case / ("frozen_graph.pbtxt" if form == "text" else "frozen_model.pb")
    if not path.exists():
        pytest.skip("the case has no text form")
    model = (case / "frozen_model.pb").read_bytes()
    types = {node: TYPES[attributes[b"dtype"][6]] for node, op, attributes, _ in nodes_of(model) if op == "Placeholder"}
    inputs = {
        node: array.astype(types[node]) for node, array in arrays_in(case, "placeholder").items() if node in types
    }
    if form == "inputs":
        path = eaves.folder / "graph.pb"
        path.write_bytes(with_inputs_for_constants(model, inputs))
    expected = arrays_in(case, "prediction")

    options = [word for output in expected for word in ("--output", output)]
    options += ["-i", eaves.save_inputs(inputs)] if inputs else []
    is_left_out = (name, "inputs" if form == "inputs" else "all") in LEFT_OUT or (name, "all") in LEFT_OUT
    done = eaves.command("run", path, "-o", "outputs.npz", *options, status=1 if is_left_out else 0)
    if is_left_out:
        assert "node '" in done.stderr or "output '" in done.stderr
        return
    for output, actual in load_arrays(eaves.folder / "outputs.npz").items():
        assert_matches(actual, expected[output], in_any_order=is_unsorted(model))
