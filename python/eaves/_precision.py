"""Scales and error budgets."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from . import _core
from ._samples import Samples, requests_in
from .errors import UsageError

Format: TypeAlias = Literal["eaves", "tensorrt"]


def _is_for_tensorrt(format: Format) -> bool:
    if format not in ("eaves", "tensorrt"):
        raise UsageError(f"unknown format {format!r}; the choices are eaves and tensorrt")
    return format == "tensorrt"


class Scales:
    """The values that a model's tensors take. They hold for any device and any input sizes."""

    def __init__(self, core: _core.Scales) -> None:
        self._core = core
        self.ranges = core.ranges()
        """By tensor, the ends of what 8-bit integers cover."""
        self.method, self.samples = core.origin()

    def __repr__(self) -> str:
        return f"<eaves.Scales of {len(self.ranges)} tensors>"

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Scales:
        """Reads a file of eaves's or a TensorRT calibration cache."""
        return cls(_core.Scales.load(os.fsencode(path)))

    @classmethod
    def parse(cls, content: bytes | str) -> Scales:
        return cls(_core.Scales.parse(content.encode() if isinstance(content, str) else bytes(content)))

    @classmethod
    def from_ranges(cls, ranges: Mapping[str, tuple[float, float]]) -> Scales:
        return cls(_core.Scales({name: (float(low), float(high)) for name, (low, high) in ranges.items()}))

    def serialize(self, format: Format = "eaves") -> bytes:
        return self._core.serialize(_is_for_tensorrt(format))

    def save(self, path: str | os.PathLike[str], format: Format = "eaves") -> None:
        self._core.save(os.fsencode(path), _is_for_tensorrt(format))


@dataclass(frozen=True)
class BudgetedLayer:
    name: str
    precision: str
    reason: str
    """Why it is wider than the build tried first; empty if it is not."""
    sensitivity: float | None
    """The outputs' relative L2 error with this layer alone in the narrower precision, if that was measured."""


@dataclass(frozen=True)
class ErrorBudget:
    """The precisions that `max_error` led to. Errors are those of the worst output and sample."""

    layers: tuple[BudgetedLayer, ...]
    max_error: float
    error: float
    held_out_error: float
    samples: int
    held_out_samples: int


def scales_of(engine: _core.Engine) -> Scales | None:
    core = _core.scales_of(engine)
    return None if core is None else Scales(core)


def budget_of(engine: _core.Engine) -> ErrorBudget | None:
    plain = _core.budget_of(engine)
    return None if plain is None else ErrorBudget(tuple(BudgetedLayer(*layer) for layer in plain[0]), *plain[1:])


def precision_options(
    samples: Samples | None,
    calibration: str,
    scales: Scales | str | os.PathLike[str] | None = None,
    max_error: float | None = None,
    layer_precisions: Mapping[str, str] | None = None,
) -> _core.PrecisionOptions:
    requests, count = (None, 0) if samples is None else requests_in(samples)
    if isinstance(scales, str | os.PathLike):
        scales = Scales.load(scales)
    return _core.PrecisionOptions(
        None if requests is None else lambda: next(requests, None),
        count,
        calibration,
        None if scales is None else scales._core,
        max_error,
        list((layer_precisions or {}).items()),
    )
