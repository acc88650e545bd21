"""Writes the golden files that the present format versions still lack. It never replaces one.

PYTHONPATH=tests .venv/bin/python tests/golden/write_golden.py [--tensorflow PYTHON]
"""

import argparse
import dataclasses
import gzip
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx

import eaves
from conftest import load_arrays, run_onnxruntime
from golden_cases import CASES, SAMPLES, Case, classifier

HERE = Path(__file__).parent


def facts_of(engine):
    """What it says of itself besides its answers, as JSON holds that."""
    facts = {
        "inputs": [dataclasses.asdict(tensor) for tensor in engine.inputs],
        "outputs": [{"name": tensor.name, "dtype": tensor.dtype} for tensor in engine.outputs],
        "options": dataclasses.asdict(engine.options),
        "metadata": engine.metadata,
        "scales": engine.scales and engine.scales.ranges,
        "budget": engine.budget and dataclasses.asdict(engine.budget),
    }
    return json.loads(json.dumps(facts))


def build(case):
    with tempfile.TemporaryDirectory() as folder:
        source = case.model
        if isinstance(source, onnx.ModelProto):
            source = Path(folder, "model.onnx")
            copy = onnx.load_from_string(case.model.SerializeToString())
            onnx.save(copy, source, save_as_external_data=True, location="weights", size_threshold=0)
        engine = eaves.build(source, **{"device": "reference", "precision": "fp32", "effort": 0} | case.options)
    content = engine.serialize()
    for folder in (tempfile.gettempdir(), HERE.parents[1]):
        assert f"{folder}/".encode() not in content
    return content


def write_engine(root, name, case):
    content = build(case)
    folder = root / "engines" / str(int.from_bytes(content[8:16], "little")) / name
    if folder.exists():
        return folder
    arrays = {}
    for number, inputs in enumerate(case.requests):
        for role, tensors in {"inputs": inputs, "outputs": case.oracle(case.model, inputs)}.items():
            arrays |= {f"{number}/{role}/{tensor}": array for tensor, array in tensors.items()}
    facts = {"tolerance": case.tolerance} | facts_of(eaves.load(content, device="reference"))
    lines = (f"{json.dumps(key)}: {json.dumps(fact)}" for key, fact in facts.items())
    folder.mkdir(parents=True)
    (folder / "engine.gz").write_bytes(gzip.compress(content, mtime=0))
    (folder / "facts.json").write_text("{" + ",\n ".join(lines) + "}\n")
    np.savez_compressed(folder / "requests.npz", **arrays)
    return folder


def write_scales(root):
    """Both formats, with their model, and with what ONNX Runtime finds of its ranges and its answers."""
    model = classifier()
    scales = eaves.calibrate(model, {"x": SAMPLES}, calibration="minmax", device="reference")
    folder = root / "scales" / str(json.loads(scales.serialize())["version"])
    if folder.exists():
        return folder
    folder.mkdir(parents=True)
    scales.save(folder / "scales.json")
    scales.save(folder / "tensorrt.cache", "tensorrt")
    onnx.save(model, folder / "model.onnx")
    model.graph.output.extend(onnx.helper.make_empty_tensor_value_info(name) for name in ("hidden", "more"))
    np.savez_compressed(folder / "tensors.npz", x=SAMPLES, **run_onnxruntime(model, {"x": SAMPLES}))
    return folder


def write_tensorflow_engines(root, python):
    choices = {"saved_model": {"signature": "other", "tags": ["serve"]}, "frozen_graph": {"outputs": ["Identity"]}}
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([python, HERE / "tensorflow_sources.py", folder], check=True)
        for name, choice in choices.items():
            outputs = load_arrays(Path(folder, f"{name}.npz"))
            inputs = {"image": outputs.pop("image")}
            options = choice | {"shapes": {"image": [(batch, 4, 4, 2) for batch in (1, 2, 4)]}}
            write_engine(root, name, Case(Path(folder, name), [inputs], options, lambda *_, saved=outputs: saved))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tensorflow", metavar="PYTHON", help="one that has TensorFlow, for the models of that")
    python = parser.parse_args().tensorflow
    for case in CASES:
        write_engine(HERE, case.__name__, case())
    write_scales(HERE)
    if python:
        write_tensorflow_engines(HERE, python)


if __name__ == "__main__":
    main()
