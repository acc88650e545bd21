"""What eaves.inspect and eaves.compare return."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ._info import PlanInfo, plan_of
from ._sizes import SizeRange


@dataclass(frozen=True)
class TensorSummary:
    """A tensor, as far as it is known."""

    name: str
    dtype: str | None
    shape: tuple[int | SizeRange | str | None, ...] | None
    """A free size is its name, or None. Only an engine has ranges."""


@dataclass(frozen=True)
class Signature:
    name: str
    tags: tuple[str, ...]
    inputs: tuple[TensorSummary, ...]
    outputs: tuple[TensorSummary, ...]


@dataclass(frozen=True)
class NodeSummary:
    name: str
    op: str
    inputs: tuple[str, ...]
    outputs: tuple[TensorSummary, ...]


@dataclass(frozen=True)
class UnsupportedNode:
    name: str
    op: str
    reason: str


@dataclass(frozen=True)
class StoredPlan:
    device_name: str
    profile: int
    info: PlanInfo


@dataclass(frozen=True)
class Inspection:
    """What a model or an engine holds. The fields mean what the keys of `eaves inspect --json` do."""

    format: str
    producer: str
    opsets: dict[str, int]
    metadata: dict[str, str]
    signatures: tuple[Signature, ...]
    inputs: tuple[TensorSummary, ...]
    outputs: tuple[TensorSummary, ...]
    operators: dict[str, int]
    nodes: tuple[NodeSummary, ...]
    parameters: int
    parameter_bytes: int
    flops: float | None
    refusal: str
    unsupported: tuple[UnsupportedNode, ...]
    precision: str | None
    plans: tuple[StoredPlan, ...]
    lean: bool

    @property
    def supported(self) -> bool:
        return not self.refusal


def _tensors(plain: Sequence[Any]) -> tuple[TensorSummary, ...]:
    def axes(shape: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(SizeRange(*size) if isinstance(size, list) else size for size in shape)

    return tuple(
        TensorSummary(name, dtype or None, None if shape is None else axes(shape)) for name, dtype, shape in plain
    )


def inspection_of(plain: dict[str, Any]) -> Inspection:
    nested: dict[str, Any] = {
        "signatures": [
            Signature(name, tuple(tags), *map(_tensors, ports)) for name, tags, *ports in plain["signatures"]
        ],
        "inputs": _tensors(plain["inputs"]),
        "outputs": _tensors(plain["outputs"]),
        "nodes": [NodeSummary(name, op, tuple(read), _tensors(written)) for name, op, read, written in plain["nodes"]],
        "unsupported": [UnsupportedNode(*node) for node in plain["unsupported"]],
        "plans": [StoredPlan(device, profile, plan_of(plan)) for device, profile, plan in plain["plans"]],
    }
    fields: dict[str, Any] = plain | {key: tuple(items) for key, items in nested.items()}
    return Inspection(**fields)


@dataclass(frozen=True)
class TensorComparison:
    name: str
    node: str
    """What computes it, in the model."""
    op: str
    is_output: bool
    dtype: str
    shape: tuple[int, ...]
    expected_shape: tuple[int, ...]
    error: float
    """The largest difference, over the largest magnitude that was expected."""
    tolerance: float
    worst_index: tuple[int, ...]
    """Where that difference is, with the two values there."""
    value: float
    expected_value: float
    precision: str
    """Of the engine's step that computes it."""

    @property
    def agrees(self) -> bool:
        return self.error <= self.tolerance


@dataclass(frozen=True)
class Agreement:
    """It is true if the two sides agree, so it can be asserted."""

    tensors: tuple[TensorComparison, ...]
    first_difference: TensorComparison | None
    """A tensor that differs, while those before it agree."""
    reference_sides_with_engine: bool
    """Whether the reference, like the engine, differs from the expected tensors."""

    @property
    def agrees(self) -> bool:
        return self.first_difference is None

    def __bool__(self) -> bool:
        return self.agrees
