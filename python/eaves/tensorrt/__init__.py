"""The calls of TensorRT 5 to 10, on eaves: `import eaves.tensorrt as trt`. See docs/migrating.md.

Where TensorRT would log an error and return None or False, these raise it. Only the parsers return False.
"""

from typing import Any

from . import _strict
from ._builder import Builder
from ._calibration import (
    IInt8Calibrator,
    IInt8EntropyCalibrator,
    IInt8EntropyCalibrator2,
    IInt8LegacyCalibrator,
    IInt8MinMaxCalibrator,
)
from ._config import IBuilderConfig, IOptimizationProfile, ITimingCache
from ._engine import EngineInspector, ICudaEngine, Refitter, Runtime
from ._enums import (
    BuilderFlag,
    CalibrationAlgoType,
    DataType,
    DeviceType,
    ExecutionContextAllocationStrategy,
    HardwareCompatibilityLevel,
    LayerInformationFormat,
    LayerType,
    MemoryPoolType,
    NetworkDefinitionCreationFlag,
    OnnxParserFlag,
    ProfilingVerbosity,
    TacticSource,
    TensorFormat,
    TensorIOMode,
    TensorLocation,
    UffInputOrder,
)
from ._execution import IExecutionContext, IOutputAllocator
from ._logger import ILogger, Logger
from ._network import ILayer, INetworkDefinition, ITensor
from ._parsers import OnnxParser, ParserError, UffParser
from ._values import Dims, IHostMemory, Weights, nptype, volume

__version__ = "10.13.0"
"""The latest release whose calls are here. eaves.__version__ is eaves's own."""

__all__ = [
    "Builder",
    "BuilderFlag",
    "CalibrationAlgoType",
    "DataType",
    "DeviceType",
    "Dims",
    "EngineInspector",
    "ExecutionContextAllocationStrategy",
    "HardwareCompatibilityLevel",
    "IBuilderConfig",
    "ICudaEngine",
    "IExecutionContext",
    "IHostMemory",
    "IInt8Calibrator",
    "IInt8EntropyCalibrator",
    "IInt8EntropyCalibrator2",
    "IInt8LegacyCalibrator",
    "IInt8MinMaxCalibrator",
    "ILayer",
    "ILogger",
    "INetworkDefinition",
    "IOptimizationProfile",
    "IOutputAllocator",
    "ITensor",
    "ITimingCache",
    "LayerInformationFormat",
    "LayerType",
    "Logger",
    "MemoryPoolType",
    "NetworkDefinitionCreationFlag",
    "OnnxParser",
    "OnnxParserFlag",
    "ParserError",
    "ProfilingVerbosity",
    "Refitter",
    "Runtime",
    "TacticSource",
    "TensorFormat",
    "TensorIOMode",
    "TensorLocation",
    "UffInputOrder",
    "UffParser",
    "Weights",
    "init_libnvinfer_plugins",
    "nptype",
    "volume",
]

float32, float16, bfloat16, fp8 = DataType.FLOAT, DataType.HALF, DataType.BF16, DataType.FP8
int4, int8, uint8, int32, int64 = DataType.INT4, DataType.INT8, DataType.UINT8, DataType.INT32, DataType.INT64
bool = DataType.BOOL
Dims2 = Dims3 = Dims4 = DimsHW = DimsCHW = DimsNCHW = Dims


def init_libnvinfer_plugins(logger: ILogger | None, namespace: str = "") -> Any:
    """The plugins that eaves has are always there."""
    return True


def __getattr__(name: str) -> Any:
    raise _strict.unsupported("tensorrt", name)
