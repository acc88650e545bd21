"""ICudaEngine, and what loads, refits and describes one."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from .._build import load
from .._engine import Engine
from .._info import TensorInfo
from .._refit import refit
from ..errors import BadInputError
from ._enums import (
    DataType,
    ExecutionContextAllocationStrategy,
    LayerInformationFormat,
    TensorFormat,
    TensorIOMode,
    TensorLocation,
)
from ._execution import IExecutionContext
from ._logger import ILogger, logging_to
from ._strict import Object
from ._values import Dims, IHostMemory, Weights

MAX_BATCH_KEY = "tensorrt.max_batch_size"
"""In the metadata of an engine whose batch is implicit. `eaves exec` reads and writes it too."""


class ICudaEngine(Object):
    """Its tensors are the inputs, and then the outputs. As in TensorRT 8, each profile has bindings for all."""

    def __init__(self, engine: Engine, logger: ILogger) -> None:
        super().__init__(logger)
        self._engine = engine
        self._tensors = (*engine.inputs, *engine.outputs)
        self._positions = {tensor.name: i for i, tensor in reversed(list(enumerate(self._tensors)))}
        self._was_asked_for_types = False

    @property
    def native(self) -> Engine:
        """The eaves.Engine inside."""
        return self._engine

    @property
    def name(self) -> str:
        return "Unnamed Network 0"

    @property
    def has_implicit_batch_dimension(self) -> bool:
        return MAX_BATCH_KEY in self._engine.metadata

    @property
    def max_batch_size(self) -> int:
        return int(self._engine.metadata.get(MAX_BATCH_KEY, 1))

    @property
    def num_optimization_profiles(self) -> int:
        return len(self._engine.options.profiles) or 1

    @property
    def num_layers(self) -> int:
        return len(self._engine.plan().steps)

    @property
    def refittable(self) -> bool:
        return True

    @property
    def device_memory_size(self) -> int:
        return self._engine.arena_bytes()

    device_memory_size_v2 = device_memory_size

    def serialize(self) -> IHostMemory:
        return IHostMemory(self._engine.serialize())

    def create_execution_context(self, strategy: ExecutionContextAllocationStrategy | None = None) -> IExecutionContext:
        """A context allocates at its first request, and only if it has been given no device_memory by then."""
        return IExecutionContext(self)

    create_execution_context_without_device_memory = create_execution_context

    def create_engine_inspector(self) -> EngineInspector:
        return EngineInspector(self)

    def _position(self, key: int | str) -> int:
        """Of the tensor with this name, or of this binding."""
        if not isinstance(key, str):
            if not 0 <= key < self.num_bindings:
                raise IndexError(f"there is no binding {key}; the engine has {self.num_bindings}")
            return int(key) % len(self._tensors)
        position = self._positions.get(key)
        if position is None:
            position = self._positions.get(key.rpartition(" [profile ")[0])
        if position is None:
            raise BadInputError(f"there is no tensor named {key!r}; the engine has {list(self)}")
        return position

    def _tensor(self, key: int | str) -> TensorInfo:
        return self._tensors[self._position(key)]

    def _without_batch(self, shape: Any) -> Dims:
        return Dims(shape[self.has_implicit_batch_dimension :])

    def _range(self, key: int | str, profile: int) -> list[tuple[int, ...]]:
        """An input's least, optimal and largest shape, with the batch."""
        if not 0 <= profile < self.num_optimization_profiles:
            raise IndexError(f"there is no profile {profile}; the engine has {self.num_optimization_profiles}")
        tensor, profiles = self._tensor(key), self._engine.options.profiles
        given: Any = profiles[profile].shapes.get(tensor.name) if profiles else None
        return [tuple(shape) for shape in given or ([size[corner] for size in tensor.shape] for corner in range(3))]

    # By name, from TensorRT 8.5 on.

    @property
    def num_io_tensors(self) -> int:
        return len(self._tensors)

    def get_tensor_name(self, index: int) -> str:
        return self._tensors[index].name

    def get_tensor_mode(self, name: str) -> TensorIOMode:
        if name not in self._positions:
            return TensorIOMode.NONE
        return TensorIOMode.INPUT if self.binding_is_input(name) else TensorIOMode.OUTPUT

    def get_tensor_shape(self, name: int | str) -> Dims:
        return self._without_batch([size.min if size.min == size.max else -1 for size in self._tensor(name).shape])

    def get_tensor_dtype(self, name: int | str) -> DataType:
        self._was_asked_for_types = True
        return DataType.of(self._tensor(name).dtype)

    def get_tensor_profile_shape(self, name: int | str, profile_index: int) -> list[Dims]:
        return [self._without_batch(shape) for shape in self._range(name, profile_index)]

    def get_tensor_location(self, name: int | str) -> TensorLocation:
        return TensorLocation.DEVICE

    def get_tensor_format(self, name: int | str, profile_index: int = 0) -> TensorFormat:
        return TensorFormat.LINEAR

    def get_tensor_format_desc(self, name: int | str, profile_index: int = 0) -> str:
        return f"Row major linear {self._tensor(name).dtype} format"

    def get_tensor_vectorized_dim(self, name: int | str, profile_index: int = 0) -> int:
        return -1

    def get_tensor_components_per_element(self, name: int | str, profile_index: int = 0) -> int:
        return 1

    def get_tensor_bytes_per_component(self, name: int | str, profile_index: int = 0) -> int:
        return self.get_tensor_dtype(name).itemsize

    def is_shape_inference_io(self, name: int | str) -> bool:
        return False

    # By binding, up to TensorRT 8.

    @property
    def num_bindings(self) -> int:
        return len(self._tensors) * self.num_optimization_profiles

    def __len__(self) -> int:
        return self.num_bindings

    def __iter__(self) -> Iterator[str]:
        return (tensor.name for tensor in self._tensors)

    def __getitem__(self, key: int | str) -> int | str:
        return self.get_binding_index(key) if isinstance(key, str) else self.get_binding_name(key)

    def get_binding_name(self, index: int) -> str:
        profile = index // len(self._tensors)
        return self._tensor(index).name + (f" [profile {profile}]" if profile else "")

    def get_binding_index(self, name: str) -> int:
        return next((index for index in range(self.num_bindings) if self.get_binding_name(index) == name), -1)

    def binding_is_input(self, binding: int | str) -> bool:
        return self._position(binding) < len(self._engine.inputs)

    def is_execution_binding(self, binding: int | str) -> bool:
        return True

    def get_profile_shape(self, profile_index: int, binding: int | str) -> list[Dims]:
        return self.get_tensor_profile_shape(binding, profile_index)

    get_binding_shape = get_tensor_shape
    get_binding_dtype = get_tensor_dtype
    get_binding_format = get_tensor_format
    get_binding_format_desc = get_tensor_format_desc
    get_binding_vectorized_dim = get_tensor_vectorized_dim
    get_location = get_tensor_location
    is_shape_binding = is_shape_inference_io


class Runtime(Object):
    _WITHOUT_EFFECT: ClassVar[dict[str, tuple[Any, str]]] = {
        "engine_host_code_allowed": (False, "an engine holds no host code"),
        "DLA_core": (-1, "eaves runs on the GPU, and not on a DLA"),
    }

    max_threads = 0

    def deserialize_cuda_engine(self, serialized_engine: Any) -> ICudaEngine:
        with logging_to(self._logger):
            return ICudaEngine(load(memoryview(serialized_engine), threads=self.max_threads), self._logger)


class Refitter(Object):
    """Weights go by their names in the model."""

    def __init__(self, engine: ICudaEngine, logger: ILogger | None = None) -> None:
        super().__init__(logger)
        self._engine = engine
        self._weights: dict[str, Any] = {}

    def get_all_weights(self) -> list[str]:
        return list(self._engine.native.weights())

    def get_missing_weights(self) -> list[str]:
        """Any weight may be replaced by itself."""
        return []

    def set_named_weights(self, name: str, weights: Any) -> bool:
        self._weights[name] = np.array(weights.numpy() if isinstance(weights, Weights) else weights)
        return True

    def refit_cuda_engine(self) -> bool:
        """The engine's contexts take the new weights from their next request on."""
        own = self._engine.native.weights()
        for name, array in self._weights.items():
            if name in own and array.shape == (own[name].size,):
                self._weights[name] = array.reshape(own[name].shape)
        self._engine._engine = refit(self._engine.native, self._weights)
        self._weights = {}
        return True


class EngineInspector(Object):
    execution_context: IExecutionContext | None = None

    def __init__(self, engine: ICudaEngine) -> None:
        super().__init__(engine._logger)
        self._engine = engine

    def _layers(self) -> list[str]:
        profile = 0 if self.execution_context is None else self.execution_context.active_optimization_profile
        return [" + ".join(step.source_nodes) or step.tactic for step in self._engine.native.plan(profile).steps]

    def get_layer_information(self, layer_index: int, format: LayerInformationFormat) -> str:
        name = self._layers()[layer_index]
        return json.dumps(name) if format == LayerInformationFormat.JSON else name

    def get_engine_information(self, format: LayerInformationFormat) -> str:
        if format == LayerInformationFormat.JSON:
            return json.dumps({"Layers": self._layers(), "Bindings": list(self._engine)})
        return "\n".join(["Layers:", *self._layers(), "", "Bindings:", *self._engine])
