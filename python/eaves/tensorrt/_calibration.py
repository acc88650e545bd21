"""TensorRT's calibrators, which hand over their batches in device memory."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from .._arrays import numpy_type
from .._system import survey
from ..errors import BadInputError
from ._enums import CalibrationAlgoType


class IInt8Calibrator:
    """Scripts derive from one of the classes below, and define get_batch_size, get_batch and the cache's functions."""

    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.ENTROPY_CALIBRATION_2

    def get_batch_size(self) -> int:
        return 1

    def get_batch(self, names: list[str]) -> Sequence[Any] | None:
        """The address of each named input on the device, or nothing at the end."""
        return None

    def read_calibration_cache(self) -> bytes | None:
        return None

    def write_calibration_cache(self, cache: memoryview) -> None:
        pass


class IInt8EntropyCalibrator2(IInt8Calibrator):
    pass


class IInt8EntropyCalibrator(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.ENTROPY_CALIBRATION


class IInt8MinMaxCalibrator(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.MINMAX_CALIBRATION


class IInt8LegacyCalibrator(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.LEGACY_CALIBRATION

    def get_quantile(self) -> float:
        return 0.9999


def method_of(calibrator: IInt8Calibrator) -> str:
    """eaves's name for its algorithm."""
    if isinstance(calibrator, IInt8LegacyCalibrator):
        return f"percentile:{100 * calibrator.get_quantile()}"
    return "minmax" if calibrator.get_algorithm() == CalibrationAlgoType.MINMAX_CALIBRATION else "entropy"


@functools.cache
def _driver() -> ctypes.CDLL | None:
    """Without a GPU, engines run on the CPU, and a script's "device memory" is the host's."""
    return ctypes.CDLL("libcuda.so.1") if survey().why_no_gpu is None else None


def _read(address: int, dtype: str, shape: Sequence[int]) -> npt.NDArray[Any]:
    array = np.empty(shape, numpy_type(dtype))
    driver = _driver()
    if driver is None:
        ctypes.memmove(array.ctypes.data, address, array.nbytes)
        return array
    # The script's own context is current, and its upload may be on any stream.
    pointers = ctypes.c_void_p(array.ctypes.data), ctypes.c_void_p(address)
    if status := driver.cuCtxSynchronize() or driver.cuMemcpy(*pointers, ctypes.c_size_t(array.nbytes)):
        raise BadInputError(
            f"get_batch returned an address that does not hold {dtype} {list(shape)} (CUDA error {status}); "
            "give batches of that shape, or set another with set_calibration_profile"
        )
    return array


def batches_of(
    calibrator: IInt8Calibrator, inputs: Mapping[str, tuple[str, Sequence[int]]]
) -> Iterator[dict[str, npt.NDArray[Any]]]:
    """Copies each batch to the host. `inputs` has the type and the shape of each."""
    while addresses := calibrator.get_batch(list(inputs)):
        if len(addresses) != len(inputs) or not all(address and int(address) for address in addresses):
            raise BadInputError(f"get_batch must return an address for each of {list(inputs)}, or None at the end")
        yield {name: _read(int(address), *inputs[name]) for name, address in zip(inputs, addresses, strict=True)}
