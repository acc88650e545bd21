"""Copies a folder of models without their large weights, for a machine that has no network.

A hollow weight keeps its shape, its mean and its deviation; filled() draws seeded random values for it.
"""

from __future__ import annotations

import argparse
import json
import shutil
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

MOST_BYTES_KEPT_WHOLE = 4 << 20
MOST_ELEMENTS_KEPT = 16384
SUFFIX = ".hollow"


def hollowed(model: onnx.ModelProto) -> onnx.ModelProto:
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and np.prod(tensor.dims) > MOST_ELEMENTS_KEPT:
            values = numpy_helper.to_array(tensor)
            tensor.doc_string = json.dumps([float(values.mean()), float(values.std())])
            tensor.ClearField("raw_data")
            tensor.ClearField("float_data")
    return model


def filled(model: onnx.ModelProto) -> onnx.ModelProto:
    random = np.random.default_rng(0)
    for tensor in model.graph.initializer:
        is_large = tensor.data_type == onnx.TensorProto.FLOAT and np.prod(tensor.dims) > MOST_ELEMENTS_KEPT
        if is_large:
            mean, deviation = json.loads(tensor.doc_string)
            tensor.raw_data = (random.standard_normal(tuple(tensor.dims), np.float32) * deviation + mean).tobytes()
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path, nargs="+", help="ONNX files; small ones are copied whole")
    parser.add_argument("--to", type=Path, required=True, help="the folder to write")
    arguments = parser.parse_args()
    arguments.to.mkdir(parents=True, exist_ok=True)
    for path in arguments.models:
        copy = arguments.to / path.name
        if path.stat().st_size <= MOST_BYTES_KEPT_WHOLE:
            shutil.copyfile(path, copy)
        else:
            copy.with_suffix(SUFFIX).write_bytes(hollowed(onnx.load(path)).SerializeToString())


if __name__ == "__main__":
    main()
