"""TensorRT's enumerations. Scripts use them as numbers, and print them."""

from __future__ import annotations

from enum import IntEnum, auto

from .._arrays import numpy_type
from ..errors import UnsupportedError


class Choice(IntEnum):
    """Its members count from 0."""

    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[int]) -> int:
        return count

    def __str__(self) -> str:
        return f"{type(self).__name__}.{self.name}"

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)

    def __bool__(self) -> bool:
        return True


class Severity(Choice):
    INTERNAL_ERROR, ERROR, WARNING, INFO, VERBOSE = range(5)


class DataType(Choice):
    FLOAT, HALF, INT8, INT32, BOOL, UINT8, FP8, BF16, INT64, INT4 = range(10)
    # TensorRT has none of these, and an engine here may.
    DOUBLE, INT16, UINT16, UINT32, UINT64 = range(100, 105)

    @property
    def native(self) -> str:
        """eaves's name for it."""
        return _NATIVE_NAMES.get(self.name, self.name.lower())

    @property
    def itemsize(self) -> int:
        return numpy_type(self.native).itemsize

    @staticmethod
    def of(native: str) -> DataType:
        for dtype in DataType:
            if dtype.native == native:
                return dtype
        raise UnsupportedError(f"TensorRT has no type for {native}; run the engine with eaves.load")


_NATIVE_NAMES = {"FLOAT": "float32", "HALF": "float16", "FP8": "float8_e4m3fn", "BF16": "bfloat16", "DOUBLE": "float64"}


class BuilderFlag(Choice):
    FP16 = auto()
    INT8 = auto()
    DEBUG = auto()
    GPU_FALLBACK = auto()
    STRICT_TYPES = auto()
    REFIT = auto()
    DISABLE_TIMING_CACHE = auto()
    TF32 = auto()
    SPARSE_WEIGHTS = auto()
    SAFETY_SCOPE = auto()
    OBEY_PRECISION_CONSTRAINTS = auto()
    PREFER_PRECISION_CONSTRAINTS = auto()
    DIRECT_IO = auto()
    REJECT_EMPTY_ALGORITHMS = auto()
    ENABLE_TACTIC_HEURISTIC = auto()
    VERSION_COMPATIBLE = auto()
    EXCLUDE_LEAN_RUNTIME = auto()
    FP8 = auto()
    ERROR_ON_TIMING_CACHE_MISS = auto()
    BF16 = auto()
    DISABLE_COMPILATION_CACHE = auto()
    STRIP_PLAN = auto()
    REFIT_IDENTICAL = auto()
    WEIGHT_STREAMING = auto()
    INT4 = auto()
    REFIT_INDIVIDUAL = auto()


class NetworkDefinitionCreationFlag(Choice):
    EXPLICIT_BATCH, STRONGLY_TYPED, EXPLICIT_PRECISION = range(3)


class CalibrationAlgoType(Choice):
    LEGACY_CALIBRATION, ENTROPY_CALIBRATION, ENTROPY_CALIBRATION_2, MINMAX_CALIBRATION = range(4)


class DeviceType(Choice):
    GPU, DLA = range(2)


class ExecutionContextAllocationStrategy(Choice):
    STATIC, ON_PROFILE_CHANGE, USER_MANAGED = range(3)


class HardwareCompatibilityLevel(Choice):
    NONE, AMPERE_PLUS, SAME_COMPUTE_CAPABILITY = range(3)


class LayerInformationFormat(Choice):
    ONELINE, JSON = range(2)


class LayerType(Choice):
    CONVOLUTION, DECONVOLUTION, FULLY_CONNECTED, MATRIX_MULTIPLY, ACTIVATION, POOLING, SOFTMAX, SCALE = range(8)
    NORMALIZATION, ELEMENTWISE, UNARY, REDUCE, CONCATENATION, SHUFFLE, SLICE, GATHER, RESIZE, PADDING = range(8, 18)
    CONSTANT, SHAPE, IDENTITY, CAST, SELECT, TOPK, QUANTIZE, DEQUANTIZE, PLUGIN_V2 = range(18, 27)


class MemoryPoolType(Choice):
    WORKSPACE, DLA_MANAGED_SRAM, DLA_LOCAL_DRAM, DLA_GLOBAL_DRAM, TACTIC_DRAM, TACTIC_SHARED_MEMORY = range(6)


class OnnxParserFlag(Choice):
    NATIVE_INSTANCENORM = 0


class ProfilingVerbosity(Choice):
    LAYER_NAMES_ONLY, NONE, DETAILED = range(3)
    DEFAULT, VERBOSE = LAYER_NAMES_ONLY, DETAILED


class TacticSource(Choice):
    CUBLAS, CUBLAS_LT, CUDNN, EDGE_MASK_CONVOLUTIONS, JIT_CONVOLUTIONS = range(5)


class TensorFormat(Choice):
    LINEAR, CHW2, HWC8, CHW4, CHW16, CHW32, DHWC8, CDHW32, HWC, DLA_LINEAR, DLA_HWC4, HWC16 = range(12)


class TensorIOMode(Choice):
    NONE, INPUT, OUTPUT = range(3)


class TensorLocation(Choice):
    DEVICE, HOST = range(2)


class UffInputOrder(Choice):
    NCHW, NHWC, NC = range(3)
