"""Samples, scales and error budgets."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from . import _core
from ._arrays import library_of, to_host_array
from .errors import BadInputError, UsageError

Format: TypeAlias = Literal["eaves", "tensorrt"]
Samples: TypeAlias = Iterable[Any] | Mapping[str, Any]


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


def _unstacked(stacks: Mapping[str, Any]) -> list[dict[str, Any]]:
    arrays = dict(stacks)  # An .npz would read an array anew for each item.
    counts = {name: len(array) for name, array in arrays.items() if np.ndim(array) > 0}
    if len(set(counts.values())) > 1:
        raise BadInputError(f"the calibration arrays stack different numbers of samples: {counts}")
    return [
        {name: array[i] if name in counts else array for name, array in arrays.items()}
        for i in range(max(counts.values(), default=0))
    ]


def _on_host(array: Any) -> Any:
    if hasattr(array, "detach"):
        return array.detach().cpu()
    if not library_of(array).is_on_gpu(array):
        return array
    return array.get() if hasattr(array, "get") else np.asarray(array)


def _plain_samples(samples: Iterable[Any]) -> Iterator[dict[str, _core.HostArray]]:
    """Inputs that come in order go by their positions."""
    for sample in samples:
        in_order = sample if isinstance(sample, tuple | list) else [sample]
        named = sample.items() if isinstance(sample, Mapping) else enumerate(in_order)
        yield {str(name): to_host_array(str(name), _on_host(array)) for name, array in named}


def precision_options(
    samples: Samples | None,
    calibration: str,
    scales: Scales | str | os.PathLike[str] | None = None,
    max_error: float | None = None,
    layer_precisions: Mapping[str, str] | None = None,
) -> _core.PrecisionOptions:
    if samples is not None and (isinstance(samples, str | bytes) or not isinstance(samples, Iterable)):
        raise UsageError(
            f"cannot calibrate on a {type(samples).__name__}; give an iterable of inputs, or a dict of arrays that "
            "stack them, such as numpy.load('samples.npz')"
        )
    if isinstance(samples, Mapping):
        samples = _unstacked(samples)
    if isinstance(scales, str | os.PathLike):
        scales = Scales.load(scales)
    try:
        count = len(samples) if isinstance(samples, Sized) else 0
    except TypeError:  # A DataLoader has the method even where its data has no length.
        count = 0
    plain = _plain_samples(() if samples is None else samples)
    return _core.PrecisionOptions(
        None if samples is None else lambda: next(plain, None),
        count,
        calibration,
        None if scales is None else scales._core,
        max_error,
        list((layer_precisions or {}).items()),
    )
