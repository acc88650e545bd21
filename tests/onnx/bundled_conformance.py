"""The conformance suite with many cases merged into each model, and counts of those that pass and that need the host.

On a GPU, starting the driver for each case would take most of the time. From the repository's root:

    EAVES_TEST_DEVICE=cuda PYTHONPATH=tests .venv/bin/python tests/onnx/bundled_conformance.py [PATTERN]
"""

import re
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import onnx
import onnx.compose

from bundle import FP32
from conftest import Eaves, load_arrays
from test_conformance import LEFT_OUT, differences, fault_of, read_cases, value_of

CASES = read_cases()
BUNDLE_SIZE = 24
# Their graphs depend on the request, or their inputs are not plain tensors.
ALONE = re.compile("affine_grid.*expanded|dft|seq|_opt|optional")


class Outcome(NamedTuple):
    name: str
    fault: str | None
    needs_host: bool


class Listener(Eaves):
    """Keeps the notices of nodes that fell back to the host."""

    fallbacks = ""

    def call(self, *arguments, **options):
        done = super().call(*arguments, **options)
        self.fallbacks = "".join(line for line in done.stderr.splitlines() if "has no kernel" in line)
        return done


def model_of(name):
    return onnx.load_from_string(CASES[name]["model.onnx"])


def add_case(graph, name, prefix):
    """Returns its inputs and its expected outputs."""
    case = onnx.compose.add_prefix_graph(model_of(name).graph, prefix)
    for number, node in enumerate(case.node):
        node.name = f"{prefix}{number}"
    constants = {tensor.name for tensor in case.initializer}
    given = [value for value in case.input if value.name not in constants]
    for dim in (dim for value in given for dim in value.type.tensor_type.shape.dim if dim.dim_param):
        dim.dim_param = prefix + dim.dim_param
    graph.MergeFrom(onnx.GraphProto(node=case.node, input=given, output=case.output, initializer=case.initializer))
    return [
        {value.name: value_of(value, CASES[name][f"{kind}_{i}.pb"]) for i, value in enumerate(values)}
        for kind, values in (("input", given), ("output", case.output))
    ]


def run_bundle(names):
    """A bundle that is refused is halved, until the case to blame stands alone."""
    with tempfile.TemporaryDirectory() as folder:
        eaves = Listener(folder)
        if len(names) == 1:
            return [Outcome(names[0], fault_of(eaves, names[0], CASES[names[0]]), bool(eaves.fallbacks))]
        graph = onnx.GraphProto(name="bundle")
        cases = [add_case(graph, name, f"c{number}_") for number, name in enumerate(names)]
        model = onnx.helper.make_model(graph, opset_imports=model_of(names[0]).opset_import, ir_version=10)
        request = eaves.save_inputs({name: array for inputs, _ in cases for name, array in inputs.items()})
        if eaves.command("run", model, "-i", request, "-o", "outputs.npz", *FP32, status=None).returncode != 0:
            return run_bundle(names[::2]) + run_bundle(names[1::2])
        outputs = load_arrays(eaves.folder / "outputs.npz")
    faults = [
        "; ".join(differences(name, {key: outputs[key] for key in expected}, expected))
        for name, (_, expected) in zip(names, cases, strict=True)
    ]
    return [Outcome(name, faults[number], f"'c{number}_" in eaves.fallbacks) for number, name in enumerate(names)]


def bundles_of(names):
    bundles, by_opsets = [], defaultdict(list)
    for name in names:
        model = model_of(name)
        has_regions = any(field.type == field.GRAPH for node in model.graph.node for field in node.attribute)
        if ALONE.search(name) or model.functions or has_regions:
            bundles.append([name])
        else:
            by_opsets[tuple((opset.domain, opset.version) for opset in model.opset_import)].append(name)
    for alike in by_opsets.values():
        count = -(-len(alike) // BUNDLE_SIZE)
        bundles += [alike[first::count] for first in range(count)]
    return sorted(bundles, key=len, reverse=True)


def main():
    wanted = [name for name in CASES if re.search(sys.argv[1] if sys.argv[1:] else "", name)]
    with ProcessPoolExecutor() as pool:
        bundles = pool.map(run_bundle, bundles_of(name for name in wanted if name not in LEFT_OUT))
        outcomes = [outcome for bundle in bundles for outcome in bundle]
    for outcome in outcomes:
        if outcome.fault:
            print(f"{outcome.name}: {outcome.fault}")
    for group in sorted({name.split("/")[0] for name in wanted}):
        passed = [outcome for outcome in outcomes if outcome.name.startswith(f"{group}/") and not outcome.fault]
        total = sum(name.startswith(f"{group}/") for name in wanted)
        print(
            f"{group}: {len(passed)} of {total} pass, {sum(outcome.needs_host for outcome in passed)} with a fallback"
        )
    return int(any(outcome.fault for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
