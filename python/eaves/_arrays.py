"""Arrays of NumPy, and of the libraries that speak DLPack. None of those is imported unless a caller already has."""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt

from .errors import BadInputError, ResourceError, UsageError

if TYPE_CHECKING:
    from . import _core

_DLPACK_CUDA = 2


class Library:
    """What eaves needs from the library that an array belongs to. This one knows only the array API standard."""

    def is_on_gpu(self, array: Any) -> bool:
        return hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] == _DLPACK_CUDA

    def current_stream(self, array: Any) -> int:
        return 0

    def exported(self, array: Any) -> Any:
        """The array in the form that is quickest to take through DLPack."""
        return array

    def empty(self, like: Any, engine: _core.Engine, dtype: str, shape: Sequence[int]) -> Any:
        """A writable array on the engine's device, for adopt()."""
        return engine.allocate(dtype, shape)

    def adopt(self, like: Any, array: Any) -> Any:
        """Makes a finished array one of this library's, without a copy."""
        return like.__array_namespace__().from_dlpack(array) if hasattr(like, "__array_namespace__") else array


class NumPy(Library):
    def is_on_gpu(self, array: Any) -> bool:
        return False

    def adopt(self, like: Any, array: Any) -> Any:
        return array


class Torch(Library):
    """It avoids Stream objects and __dlpack__, each of which costs more than launching a graph."""

    def is_on_gpu(self, array: Any) -> bool:
        return bool(array.is_cuda)

    def current_stream(self, array: Any) -> int:
        return int(sys.modules["torch"]._C._cuda_getCurrentRawStream(array.get_device())) if array.is_cuda else 0

    def exported(self, array: Any) -> Any:
        try:
            return sys.modules["torch"].to_dlpack(array)
        except (BufferError, RuntimeError):
            return array  # The core refuses it by name.

    def empty(self, like: Any, engine: _core.Engine, dtype: str, shape: Sequence[int]) -> Any:
        return like.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype))

    def adopt(self, like: Any, array: Any) -> Any:
        return sys.modules["torch"].from_dlpack(array) if isinstance(array, np.ndarray) else array


class CuPy(Library):
    def current_stream(self, array: Any) -> int:
        return int(sys.modules["cupy"].cuda.get_current_stream(array.device.id).ptr)

    def empty(self, like: Any, engine: _core.Engine, dtype: str, shape: Sequence[int]) -> Any:
        with like.device:
            return sys.modules["cupy"].empty(tuple(shape), dtype)

    def adopt(self, like: Any, array: Any) -> Any:
        return array


_BY_PACKAGE = {"numpy": NumPy(), "torch": Torch(), "cupy": CuPy()}
_by_type: dict[type, Library] = {}


def library_of(array: object) -> Library:
    kind = type(array)
    if kind not in _by_type:
        packages = (base.__module__.partition(".")[0] for base in kind.__mro__)
        _by_type[kind] = next((_BY_PACKAGE[name] for name in packages if name in _BY_PACKAGE), Library())
    return _by_type[kind]


def exported(arrays: Sequence[Any]) -> list[Any]:
    return [library_of(array).exported(array) for array in arrays]


@dataclass(frozen=True)
class Stream:
    """A queue of work on an engine's device, from Engine.create_stream."""

    handle: int
    """The cudaStream_t; 0 on a CPU."""
    _owner: object = field(repr=False)

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


def stream_handle(stream: Any) -> int:
    """The cudaStream_t of a stream of any library."""
    if isinstance(stream, int):
        return stream
    for attribute in ("cuda_stream", "ptr"):
        if hasattr(stream, attribute):
            return int(getattr(stream, attribute))
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    raise UsageError(f"a {type(stream).__name__} is not a stream; give PyTorch's, CuPy's, or the handle as an integer")


def to_host_array(name: str, value: Any) -> _core.HostArray:
    """Copies only what is not dense and in this machine's byte order."""
    try:
        is_foreign = hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)
        array = np.from_dlpack(value) if is_foreign else np.asarray(value)
        array = np.asarray(array, None if array.dtype.isnative else array.dtype.newbyteorder("="), order="C")
        return array.reshape(-1).view(np.uint8), _type_name(array.dtype), array.shape
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise BadInputError(f"input {name!r} cannot be read as an array of numbers: {error}") from error


def from_host_array(array: _core.HostArray) -> npt.NDArray[Any]:
    content, dtype, shape = array
    return content.view(numpy_type(dtype)).reshape(shape)


def dtype_name(dtype: npt.DTypeLike) -> str:
    """A name passes as it is, since NumPy knows some only while ml_dtypes is imported."""
    return dtype if isinstance(dtype, str) else np.dtype(dtype).name


@functools.cache  # NumPy spends microseconds on it.
def _type_name(dtype: np.dtype[Any]) -> str:
    return dtype.name


@functools.cache
def numpy_type(name: str) -> np.dtype[Any]:
    if name in np.sctypeDict:
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise ResourceError(f"NumPy lacks the type {name}; install the package ml_dtypes") from None
    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype
