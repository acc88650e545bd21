"""From the forms in which callers hold sample inputs to one request at a time."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import IO, Any, TypeAlias

import numpy as np
from numpy.lib import format as npy
from numpy.lib.npyio import NpzFile

from . import _core
from ._arrays import library_of, to_host_array
from .errors import BadInputError, UsageError

Samples: TypeAlias = Iterable[Any] | Mapping[str, Any]


class _StoredStack:
    """An array of an .npz, which NumPy would read whole. It yields its items once."""

    def __init__(self, file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self._file, self.shape, self._dtype = file, shape, dtype

    def __iter__(self) -> Iterator[Any]:
        count, *item = self.shape
        for _ in range(count):
            yield np.frombuffer(self._file.read(math.prod(item) * self._dtype.itemsize), self._dtype).reshape(item)


def _stack_in(stacks: Mapping[str, Any], name: str) -> Any:
    if not isinstance(stacks, NpzFile) or stacks.zip is None or f"{name}.npy" not in stacks.zip.namelist():
        return stacks[name]
    file = stacks.zip.open(f"{name}.npy")
    if npy.read_magic(file) == (1, 0):
        shape, is_fortran, dtype = npy.read_array_header_1_0(file)
        if shape and not is_fortran and not dtype.hasobject:
            return _StoredStack(file, shape, dtype)
    file.close()
    return stacks[name]


def _unstacked(stacks: Mapping[str, Any]) -> tuple[Iterable[Any], int]:
    arrays = {name: _stack_in(stacks, name) for name in stacks}
    counts = {name: shape[0] for name, array in arrays.items() if (shape := np.shape(array))}
    if len(set(counts.values())) > 1:
        raise BadInputError(f"the calibration arrays stack different numbers of samples: {counts}")
    count = max(counts.values(), default=0)
    columns = [array if name in counts else itertools.repeat(array, count) for name, array in arrays.items()]
    return (dict(zip(arrays, row, strict=True)) for row in zip(*columns, strict=True)), count


def _count_of(samples: Iterable[Any]) -> int:
    try:
        return len(samples) if isinstance(samples, Sized) else 0
    except TypeError:  # A DataLoader has the method even where its data has no length.
        return 0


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


def requests_in(samples: Samples) -> tuple[Iterator[dict[str, _core.HostArray]], int]:
    """With their number, or 0 if that is not known."""
    if isinstance(samples, str | bytes) or not isinstance(samples, Iterable):
        raise UsageError(
            f"cannot calibrate on a {type(samples).__name__}; give an iterable of inputs, or a dict of arrays that "
            "stack them, such as numpy.load('samples.npz')"
        )
    items, count = _unstacked(samples) if isinstance(samples, Mapping) else (samples, _count_of(samples))
    return _plain_samples(items), count
