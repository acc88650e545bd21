"""Shapes, bytes and weights, as TensorRT spells them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import numpy.typing as npt

from .._arrays import numpy_type
from ._enums import DataType


class Dims(list[int]):
    """A shape. It may be changed like a list, and compares and prints like a tuple."""

    MAX_DIMS = 8

    def __init__(self, *sizes: Any) -> None:
        super().__init__(int(size) for size in (sizes[0] if len(sizes) == 1 and np.iterable(sizes[0]) else sizes))

    def __getitem__(self, index: Any) -> Any:
        return tuple(self)[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | tuple) and tuple(self) == tuple(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __repr__(self) -> str:
        return repr(tuple(self))


class IHostMemory(bytes):
    dtype = DataType.INT8

    @property
    def nbytes(self) -> int:
        return len(self)

    def __enter__(self) -> IHostMemory:
        return self

    def __exit__(self, *failure: object) -> None:
        pass


class Weights:
    def __init__(self, a: npt.ArrayLike) -> None:
        self._array = np.asarray(a)
        self.size, self.nbytes, self.dtype = self._array.size, self._array.nbytes, DataType.of(self._array.dtype.name)

    def numpy(self) -> npt.NDArray[Any]:
        return self._array


def volume(iterable: Iterable[int]) -> int:
    return math.prod(int(size) for size in iterable)


def nptype(trt_type: DataType) -> type:
    scalar: type = numpy_type(DataType(trt_type).native).type
    return scalar
