"""eaves as an `onnx.backend.base.Backend`, in fp32, for the devices "CPU" and "CUDA".

The module itself can be given to `onnx.backend.test.BackendTest`.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from onnx import helper
from onnx.backend import base

from ._build import build
from .errors import BadInputError, ResourceError, UsageError

__all__ = ["Backend", "BackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


def _declare(name: str, array: npt.NDArray[Any]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


def _spelled(declared: onnx.ValueInfoProto, value: Any) -> dict[str, Any]:
    """The arrays that an engine takes for an input."""
    held = declared.type.optional_type.elem_type if declared.type.HasField("optional_type") else declared.type
    if value is None:
        return {}
    if not held.HasField("sequence_type"):
        return {declared.name: value}
    return {f"{declared.name}[{i}]": item for i, item in enumerate(value)} or {f"{declared.name}[]": np.empty(0)}


def _gather(declared: onnx.ValueInfoProto, results: Mapping[str, Any]) -> Any:
    """An array, a list for a sequence, or None for an empty optional."""
    if declared.name in results:
        return results[declared.name]
    names = itertools.takewhile(results.__contains__, (f"{declared.name}[{i}]" for i in itertools.count()))
    return [results[name] for name in names] or (None if declared.type.HasField("optional_type") else [])


class BackendRep(base.BackendRep):
    def __init__(self, model: onnx.ModelProto, options: Mapping[str, Any]) -> None:
        initialized = {tensor.name for tensor in model.graph.initializer}
        self._inputs = {declared.name: declared for declared in model.graph.input if declared.name not in initialized}
        self._outputs = list(model.graph.output)
        self._results = base.namedtupledict("Outputs", [declared.name for declared in self._outputs])
        self.engine = build(model, **options)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is a dict by name, a list in order, or one array. The result can be indexed by position or name."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) != len(self._inputs):
                raise BadInputError(f"{len(values)} inputs are given, but the model's are {list(self._inputs)}")
            inputs = dict(zip(self._inputs, values, strict=True))
        arrays: dict[str, Any] = {}
        for name, value in inputs.items():
            arrays.update(_spelled(self._inputs[name], value) if name in self._inputs else {name: value})
        results = self.engine.run(arrays)
        return self._results(*(_gather(declared, results) for declared in self._outputs))


class Backend(base.Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Keywords that `eaves.build` has go to it. ONNX's test runner passes others, which are ignored."""
        if device.partition(":")[0] not in ("CPU", "CUDA"):
            raise UsageError(f"unknown device {device!r}; the choices are CPU, CUDA and CUDA:N")
        options = {name: value for name, value in kwargs.items() if name in (build.__kwdefaults__ or {})}
        options.setdefault("precision", "fp32")
        return BackendRep(model, {"device": device.lower(), **options})

    @classmethod
    def run_model(cls, model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """`inputs` has an array for each of the node's inputs that has a name."""
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        arrays = {name: np.asarray(value) for name, value in inputs.items()}
        declared = [_declare(name, array) for name, array in arrays.items()]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opsets = {node.domain: 1, "": kwargs.get("opset_version", onnx.defs.onnx_opset_version())}
        model = helper.make_model(
            helper.make_graph([node], node.op_type, declared, outputs),
            opset_imports=[helper.make_opsetid(domain, version) for domain, version in opsets.items()],
        )
        return cls.run_model(model, arrays, device, **kwargs)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return _can_build_for(device)


@functools.cache
def _can_build_for(device: str) -> bool:
    try:
        Backend.run_node(helper.make_node("Neg", ["x"], ["y"]), [np.zeros(1, np.float32)], device, opset_version=13)
    except (ResourceError, UsageError):
        return False
    return True


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
