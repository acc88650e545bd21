"""The standard's own cases. Each is either answered rightly or refused as unsupported."""

import functools
import re
import tarfile
from collections import defaultdict
from dataclasses import dataclass

import onnx
from onnx import TensorProto, compose, helper, numpy_helper

from bundle import FP32, SHARED, mismatch, needs_shared
from conftest import load_arrays

# Their expected values take the resized length to be fractional, against the standard's text.
DISPUTED = {f"node/test_resize_downsample_scales_{mode}_align_corners" for mode in ["linear", "cubic"]}
LEAST_ANSWERED = 1

# The inputs that eaves must know while building, by operator, from this position on.
FIRST_KNOWN_INPUT = {"ConstantOfShape": 0, "Range": 0} | dict.fromkeys(
    ["Reshape", "Expand", "Tile", "Squeeze", "Unsqueeze", "Slice", "Split", "Pad", "Resize", "Upsample", "Dropout"], 1
)
NOT_IN_NUMPY = {TensorProto.UNDEFINED, TensorProto.STRING, *range(TensorProto.COMPLEX64, 99)}
CASES_PER_LAUNCH = 60


@dataclass
class Case:
    """Its graph's names all start with its own."""

    name: str
    graph: onnx.GraphProto
    inputs: dict
    expected: dict


def inputs_to_freeze(graph):
    names = set()
    for node in reversed(graph.node):
        first = 1 if node.op_type.startswith("Reduce") else FIRST_KNOWN_INPUT.get(node.op_type, len(node.input))
        if names.intersection(node.output) and node.op_type not in {"Shape", "Size"}:
            first = 0
        names.update(filter(None, node.input[first:]))
    return names


def make_case(name, graph, files):
    def arrays(kind, declarations):
        tensors = (onnx.load_tensor_from_string(files[f"{kind}_{i}.pb"]) for i in range(len(declarations)))
        return {declared.name: numpy_helper.to_array(t) for declared, t in zip(declarations, tensors, strict=True)}

    for i, node in enumerate(graph.node):
        node.name = f"node{i}"
    graph = compose.add_prefix_graph(graph, f"{name}|")
    initialized = {tensor.name for tensor in graph.initializer}
    inputs = arrays("input", [declared for declared in graph.input if declared.name not in initialized])
    for frozen in inputs_to_freeze(graph) & set(inputs):
        graph.initializer.append(numpy_helper.from_array(inputs.pop(frozen), frozen))
    return Case(name, graph, inputs, arrays("output", graph.output))


def cases_by_opset():
    """Those in the standard domain whose inputs and outputs an .npz can hold."""
    folders = defaultdict(dict)
    with tarfile.open(SHARED / "conformance/cases.tar.gz") as archive:
        for member in archive:
            if member.isfile() and (match := re.search(r"([^/]+/[^/]+)/(?:test_data_set_0/)?(\w+\.\w+)$", member.name)):
                folders[match[1]][match[2]] = archive.extractfile(member).read()
    cases = defaultdict(list)
    for name, files in sorted(folders.items()):
        if "model.onnx" not in files or name in DISPUTED:
            continue
        model = onnx.load_from_string(files["model.onnx"])
        types = {declared.type.tensor_type.elem_type for declared in [*model.graph.input, *model.graph.output]}
        if [opset.domain for opset in model.opset_import] == [""] and not types & NOT_IN_NUMPY:
            cases[model.opset_import[0].version].append(make_case(name, model.graph, files))
    return cases


def answer(eaves, opset, cases):
    """Runs the cases as one model, less those that eaves refuses. Returns the others' faults, by name."""
    if not cases:
        return {}
    graph = onnx.GraphProto()
    for case in cases:
        graph.MergeFrom(case.graph)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
    inputs = eaves.save_inputs(functools.reduce(dict.__or__, (case.inputs for case in cases)))
    done = eaves.command("run", model, "-i", inputs, "-o", "outputs.npz", *FP32, status=None)
    if done.returncode == 0:
        outputs = load_arrays(eaves.folder / "outputs.npz")
        return {
            case.name: [how for key, value in case.expected.items() if (how := mismatch(outputs[key], value, 1e-3))]
            for case in cases
        }
    unsupported = done.returncode == 1 and "eaves does not" in done.stderr
    others = [case for case in cases if f"'{case.name}|" not in done.stderr]
    if unsupported and len(others) < len(cases):
        return answer(eaves, opset, others)
    if len(cases) == 1:
        return {} if unsupported else {cases[0].name: [done.stderr.strip()]}
    middle = len(cases) // 2
    return answer(eaves, opset, cases[:middle]) | answer(eaves, opset, cases[middle:])


@needs_shared
def test_no_case_is_answered_wrongly(eaves):
    faults = {}
    for opset, cases in cases_by_opset().items():
        for first in range(0, len(cases), CASES_PER_LAUNCH):
            faults |= answer(eaves, opset, cases[first : first + CASES_PER_LAUNCH])
    wrong = [f"{name}: {'; '.join(found)}" for name, found in faults.items() if found]
    print(f"{len(faults) - len(wrong)} cases answered rightly")
    assert not wrong, "\n".join(wrong)
    assert len(faults) >= LEAST_ANSWERED
