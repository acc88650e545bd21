"""Puts many independent nodes into one model, so that one launch of eaves checks them all."""

from dataclasses import dataclass

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from conftest import ROOT, run_onnxruntime

SHARED = ROOT.parent / "shared/onnx"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared/onnx is absent")

FP32 = ("--precision", "fp32", "--effort", "0")
TOLERANCE = {"float16": 4e-3, "float32": 1e-4, "float64": 1e-9}


def mismatch(actual, expected, tolerance=None, absolute=None):
    """How two arrays differ, or None. Shapes, types and integers must match exactly."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    if "float" in expected.dtype.name:
        tolerance = tolerance or TOLERANCE.get(expected.dtype.name, 0)
        reals = actual.astype(np.float64), expected.astype(np.float64)
        agrees = np.isclose(*reals, rtol=tolerance, atol=absolute or tolerance, equal_nan=True)
    else:
        agrees = actual == expected
    if agrees.all():
        return None
    first = tuple(map(int, np.argwhere(~agrees)[0]))
    return f"has {actual[first]} at {first}, not {expected[first]} ({(~agrees).sum()} of {agrees.size} differ)"


def assert_agree(actual, expected, tolerance=None):
    assert sorted(actual) == sorted(expected)
    faults = [f"{name} {how}" for name in expected if (how := mismatch(actual[name], expected[name], tolerance))]
    assert not faults, "\n".join(faults)


def parse(graph, opset=17, functions=""):
    """A model from ONNX's text syntax."""
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]> {graph} {functions}')


def floats(*values):
    return np.array(values, np.float32)


@dataclass
class Free:
    """A size that the model leaves free, and its value in the test."""

    name: str
    size: int


class Bundle:
    def __init__(self, opset):
        self.opset = opset
        self.random = np.random.default_rng(opset)
        self.graph = onnx.GraphProto(name="bundle")
        self.inputs = {}

    def feed(self, array, shape=None):
        """A graph input that holds this array."""
        name = f"input{len(self.inputs)}"
        self.inputs[name] = array
        code = helper.np_dtype_to_tensor_dtype(array.dtype)
        self.graph.input.append(helper.make_tensor_value_info(name, code, shape or array.shape))
        return name

    def weights(self, *shape, low=-1.0, high=1.0, dtype=np.float32):
        return np.asarray(self.random.uniform(low, high, shape)).astype(dtype)

    def input(self, *shape, low=-3.0, high=3.0, dtype=np.float32):
        sizes = [size.size if isinstance(size, Free) else size for size in shape]
        declared = [size.name if isinstance(size, Free) else size for size in shape]
        return self.feed(self.weights(*sizes, low=low, high=high, dtype=dtype), declared)

    def indices(self, *shape, size):
        """An input of positions along an axis, from either end."""
        return self.input(*shape, low=-size, high=size, dtype=np.int64)

    def step(self, op, *operands, outputs=1, **attributes):
        """Adds a node, and returns its output or outputs. Operands that are not names become initializers."""
        label = f"{op}{len(self.graph.node)}" + "".join(f",{key}={value}" for key, value in attributes.items())
        names = [f"{label[:160]}#{i}".replace("\n", "") for i in range(outputs)]
        domain, _, op = op.rpartition(".")
        self.graph.node.append(helper.make_node(op, map(self._operand, operands), names, domain=domain, **attributes))
        return names[0] if outputs == 1 else names

    def add(self, op, *operands, **attributes):
        """A step whose outputs are checked."""
        result = self.step(op, *operands, **attributes)
        self.graph.output.extend(
            map(helper.make_empty_tensor_value_info, [result] if isinstance(result, str) else result)
        )
        return result

    def model(self):
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(self.graph, ir_version=10, opset_imports=opsets)

    def check(self, eaves):
        """Compares with ONNX Runtime."""
        model = self.model()
        assert_agree(eaves.run(model, self.inputs, *FP32), run_onnxruntime(model, self.inputs))

    def check_symbolically(self, eaves):
        """The same with an engine for a range of each free size, so that the sizes stay symbols."""
        sizes = {
            dim.dim_param: size
            for declared in self.graph.input
            for dim, size in zip(declared.type.tensor_type.shape.dim, self.inputs[declared.name].shape, strict=True)
            if dim.dim_param
        }
        ranges = [word for name, n in sizes.items() for word in ("--dim", f"{name}={max(n - 2, 1)},{n + 4},{n + 8}")]
        engine = eaves.build(self.model(), *FP32, *ranges)
        assert_agree(eaves.run(engine, self.inputs), run_onnxruntime(self.model(), self.inputs))

    def _operand(self, operand):
        if isinstance(operand, str):
            return operand
        name = f"constant{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(operand), name))
        return name
