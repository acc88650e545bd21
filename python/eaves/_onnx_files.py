"""How eaves.graph reads, completes and saves whole ONNX models."""

from __future__ import annotations

import copy
import math
import os
import tempfile
from collections.abc import Collection, Sequence

import numpy as np
import numpy.typing as npt
import onnx
from onnx import helper

from ._build import Source, _open
from ._tools import convert, inspect
from .errors import BadInputError

_LARGEST_FILE = 2**31 - 2**26  # Protobuf's limit, less room for the nodes.


def read_model(source: Source) -> onnx.ModelProto:
    """A model of its own, with all its weights in memory."""
    if isinstance(source, onnx.ModelProto):
        return copy.deepcopy(source)
    if inspect(source).format == "onnx":
        content, is_path = _open(source)
        return onnx.load(os.fsdecode(content), "protobuf") if is_path else onnx.load_from_string(content)
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "model.onnx")
        convert(source, path)
        return onnx.load(path)


def save_model(model: onnx.ModelProto, path: str, external_data: bool) -> None:
    folder, name = os.path.split(os.path.abspath(path))
    external_data |= sum(tensor.ByteSize() for tensor in model.graph.initializer) > _LARGEST_FILE
    try:
        with tempfile.TemporaryDirectory(dir=folder) as draft:
            onnx.save(
                model,
                os.path.join(draft, name),
                "protobuf",
                save_as_external_data=external_data,
                location=f"{name}.data",
            )
            for file in sorted(os.listdir(draft), reverse=True):  # The weights first.
                os.replace(os.path.join(draft, file), os.path.join(folder, file))
    except OSError as error:
        raise BadInputError(f"cannot write {path!r}: {error.strerror}") from error


def declaration(name: str, dtype: npt.DTypeLike, shape: Sequence[int | str | None] | None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def _without_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    """A small model of the same types, whose large constants are inputs."""
    main = model.graph
    names = {tensor.name for tensor in main.initializer}
    inputs = [value for value in main.input if value.name not in names]
    small = []
    for tensor in main.initializer:
        if math.prod(tensor.dims) <= 1024:
            small.append(tensor)
        else:
            inputs.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
    graph = helper.make_graph(main.node, "types", inputs, [], small, value_info=main.value_info)
    return helper.make_model(
        graph, opset_imports=model.opset_import, functions=model.functions, ir_version=model.ir_version
    )


def output_types(
    model: onnx.ModelProto, declared: Sequence[onnx.ValueInfoProto], stated: Collection[str]
) -> list[onnx.ValueInfoProto]:
    """The outputs of a model that has none yet. What eaves or else ONNX infers replaces what is `declared`, unless the
    user has `stated` that."""
    outline = _without_weights(model)
    outline.graph.output.extend(onnx.ValueInfoProto(name=value.name) for value in declared)
    inferred = {value.name: value for value in onnx.shape_inference.infer_shapes(outline).graph.output}
    for tensor in inspect(outline).outputs:
        if tensor.dtype in np.sctypeDict and tensor.shape is not None:
            shape = [size if isinstance(size, int | str) else None for size in tensor.shape]
            inferred[tensor.name] = declaration(tensor.name, tensor.dtype, shape)

    outputs = [copy.deepcopy(value) for value in declared]
    for output in outputs:
        found = inferred[output.name].type
        if output.name not in stated and not _fits(output.type, found):
            output.type.CopyFrom(found)
    return outputs


def _fits(declared: onnx.TypeProto, found: onnx.TypeProto) -> bool:
    """Whether a declared type may stay, with its names for free sizes."""
    if not declared.WhichOneof("value"):
        return False
    old, new = declared.tensor_type, found.tensor_type
    if not new.HasField("shape"):
        return new.elem_type in (0, old.elem_type)
    return (
        old.elem_type == new.elem_type
        and old.HasField("shape")
        and len(old.shape.dim) == len(new.shape.dim)
        and all(
            not a.dim_value or a.dim_value == b.dim_value for a, b in zip(old.shape.dim, new.shape.dim, strict=True)
        )
    )
