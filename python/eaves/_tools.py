"""eaves.inspect, eaves.compare, eaves.convert and eaves.extract."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy.typing as npt

from . import _core
from ._arrays import to_host_array
from ._build import Path, Progress, Source, _common, _names, _open, _reading, _type_names
from ._engine import Engine
from ._reports import Agreement, Inspection, TensorComparison, inspection_of
from ._sizes import Dims, Shapes
from .errors import UsageError


def inspect(
    model: Source,
    *,
    outputs: Sequence[str] = (),
    nodes: bool = False,
    shapes: Shapes | None = None,
    dims: Dims | None = None,
    signature: str | None = None,
    tags: Sequence[str] = (),
) -> Inspection:
    """What a model or an engine holds, without building it. `nodes` lists each node too."""
    return inspection_of(_core.inspect(*_open(model), _reading(shapes, dims, signature, tags), _names(outputs), nodes))


def compare(
    engine: Engine,
    inputs: Mapping[str, Any],
    *,
    expected: Mapping[str, Any] | None = None,
    tolerance: float | None = None,
    all: bool = False,
    progress: Progress | None = None,
) -> Agreement:
    """Checks an engine against the reference, or against `expected` tensors, and finds the node where they part.

    The arrays are on the host. `all` compares every named tensor, and not only the outputs.
    """
    if not isinstance(engine, Engine):
        raise UsageError(f"compare takes an Engine, not a {type(engine).__name__}; give what build() or load() returns")
    given, saved = (
        {name: to_host_array(name, value) for name, value in arrays.items()} for arrays in (inputs, expected or {})
    )
    tensors, first, sides = _core.compare(engine._core, given, saved, tolerance, all, _common("", None, 0, progress))
    return Agreement(
        tuple(TensorComparison(*row) for row in tensors), TensorComparison(*first) if first else None, sides
    )


def convert(
    model: Source,
    destination: Path,
    *,
    external_data: bool = False,
    shapes: Shapes | None = None,
    dims: Dims | None = None,
    signature: str | None = None,
    tags: Sequence[str] = (),
) -> None:
    """Writes a model of any format, or the one inside an engine, as standard ONNX."""
    _core.convert(*_open(model), os.fsencode(destination), _reading(shapes, dims, signature, tags), external_data)


def extract(
    model: Source,
    destination: Path,
    *,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    dtypes: Mapping[str, npt.DTypeLike] | None = None,
    external_data: bool = False,
    shapes: Shapes | None = None,
    dims: Dims | None = None,
    signature: str | None = None,
    tags: Sequence[str] = (),
) -> None:
    """Writes the part of a model from the tensors `inputs` to the tensors `outputs` as ONNX.

    Either may be left out for the model's own. `dtypes` and `shapes` describe tensors that follow unsupported nodes.
    """
    reading = _reading(shapes, dims, signature, tags)
    _core.extract(
        *_open(model),
        os.fsencode(destination),
        reading,
        external_data,
        _names(inputs),
        _names(outputs),
        _type_names(dtypes),
    )
