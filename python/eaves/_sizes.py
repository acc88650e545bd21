"""How users spell sizes and their ranges."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from .errors import UsageError

if TYPE_CHECKING:
    from ._core import PlainProfile

Shapes: TypeAlias = Mapping[str, Sequence[int] | Sequence[Sequence[int]]]
Dims: TypeAlias = Mapping[str, int | Sequence[int]]


class SizeRange(NamedTuple):
    """The values that a size may take, and the one to tune for."""

    min: int
    opt: int
    max: int


@dataclass(frozen=True, kw_only=True)
class Profile:
    """The requests that an engine serves."""

    shapes: Shapes = field(default_factory=dict)
    """By input: one shape, or three (min, opt, max)."""
    dims: Dims = field(default_factory=dict)
    """By named dimension, in every input that has it: one size, or three."""


def _ranges(name: str, given: object, rank: int, expected: str) -> list[list[int]]:
    """A (min, opt, max) for each size in an array of this rank, given alone or three times."""
    try:
        sizes = np.asarray(given)
    except ValueError:  # Ragged.
        sizes = np.asarray(None)
    if sizes.ndim == rank:
        sizes = np.stack([sizes] * 3)
    if sizes.ndim != rank + 1 or len(sizes) != 3 or (sizes.size and sizes.dtype.kind not in "iu"):
        raise UsageError(f"{name!r} is given as {given!r}; give {expected}, or three of them (min, opt, max)")
    ranges: list[list[int]] = sizes.reshape(3, sizes.size // 3).T.astype(np.int64).tolist()
    return ranges


def to_plain(profile: Profile) -> PlainProfile:
    return (
        {name: _ranges(name, shape, 1, "a tuple of integers") for name, shape in profile.shapes.items()},
        {name: _ranges(name, size, 0, "an integer")[0] for name, size in profile.dims.items()},
    )


def from_plain(plain: PlainProfile) -> Profile:
    shapes, dims = plain
    return Profile(
        shapes={name: tuple(zip(*shape, strict=True)) for name, shape in shapes.items()},
        dims={name: SizeRange(*size) for name, size in dims.items()},
    )
