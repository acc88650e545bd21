"""IExecutionContext: requests on raw addresses and streams."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from .._arrays import numpy_type
from .._core import View
from ..errors import BadInputError, UnsupportedError, UsageError
from ._strict import Object
from ._values import Dims

if TYPE_CHECKING:
    from ._engine import ICudaEngine

Shape = tuple[int, ...]
_ALIGNMENT = 256


class IOutputAllocator:
    """Scripts derive from it, to give an output its memory once its shape is known."""

    def reallocate_output(self, tensor_name: str, memory: int, size: int, alignment: int) -> int:
        raise NotImplementedError("a class that derives from IOutputAllocator must define reallocate_output")

    def reallocate_output_async(self, tensor_name: str, memory: int, size: int, alignment: int, stream: int) -> int:
        return self.reallocate_output(tensor_name, memory, size, alignment)

    def notify_shape(self, tensor_name: str, shape: Dims) -> None:
        pass


class IExecutionContext(Object):
    """Addresses and shapes are kept by the tensors' positions. While none changes, a request reuses its views."""

    _WITHOUT_EFFECT: ClassVar[dict[str, tuple[Any, str]]] = {
        "debug_sync": (False, "execute_v2 waits, and raises what went wrong"),
        "enqueue_emits_profile": (True, "engine.native.explain() times each step"),
        "nvtx_verbosity": (None, "each step is always named for profilers"),
        "persistent_cache_limit": (0, "eaves has no such setting"),
    }

    name = ""

    def __init__(self, engine: ICudaEngine) -> None:
        super().__init__(engine._logger)
        self._engine = engine
        self._context = engine.native.create_context()
        self._arena: View | None = None
        self._profile = 0
        self._addresses = [0] * engine.num_io_tensors
        self._allocators: dict[int, IOutputAllocator] = {}
        self._input_shapes: list[Shape | None] = [
            tuple(size.min for size in tensor.shape)
            if tensor.has_rank and -1 not in engine.get_tensor_shape(i)
            else None
            for i, tensor in enumerate(engine.native.inputs)
        ]
        self._output_shapes: list[Shape] | None = None
        self._views: tuple[list[View], list[View | None]] | None = None
        self._batch = 1
        self._has_checked_types = False

    @property
    def engine(self) -> ICudaEngine:
        return self._engine

    # Shapes.

    @property
    def active_optimization_profile(self) -> int:
        return self._profile

    @active_optimization_profile.setter
    def active_optimization_profile(self, profile_index: int) -> None:
        if not 0 <= profile_index < (count := self._engine.num_optimization_profiles):
            raise UsageError(f"there is no profile {profile_index}; the engine has {count}")
        self._profile = profile_index

    def set_optimization_profile_async(self, profile_index: int, stream_handle: int) -> bool:
        self.active_optimization_profile = profile_index
        return True

    def set_input_shape(self, name: int | str, shape: Sequence[int]) -> bool:
        position, sizes = self._engine._position(name), tuple(shape)
        if position >= len(self._input_shapes):
            raise UsageError(f"{self._engine.get_tensor_name(position)!r} is an output, whose shape follows by itself")
        if self._engine.has_implicit_batch_dimension:
            sizes = (self._batch, *sizes)
        if sizes != self._input_shapes[position]:
            self._set_shape(position, tuple(Dims(sizes)))
        return True

    def _set_shape(self, position: int, shape: Shape) -> None:
        least, _, most = self._engine._range(position, self._profile)
        tensor = self._engine.native.inputs[position]
        fits = len(shape) == len(least) and all(a <= b <= c for a, b, c in zip(least, shape, most, strict=True))
        if tensor.has_rank and not fits:
            raise BadInputError(
                f"input {tensor.name!r} cannot have the shape {shape}: profile {self._profile} takes {least} to "
                f"{most}; choose another profile, or build for that shape"
            )
        self._input_shapes[position] = shape
        self._output_shapes = self._views = None

    def _set_batch(self, batch: int) -> None:
        if not self._engine.has_implicit_batch_dimension:
            if batch != 1 and (batch,) not in [shape[:1] for shape in self._input_shapes if shape]:
                raise UsageError(f"batch_size is {batch}, but this engine's batch is explicit; use set_input_shape")
        elif batch != self._batch:
            if not 1 <= batch <= self._engine.max_batch_size:
                raise BadInputError(f"batch_size is {batch}, but max_batch_size is {self._engine.max_batch_size}")
            self._batch = batch
            self._input_shapes = [shape and (batch, *shape[1:]) for shape in self._input_shapes]
            self._output_shapes = self._views = None

    def infer_shapes(self) -> list[str]:
        """The inputs whose shapes are still to be set."""
        return [self._engine.get_tensor_name(i) for i, shape in enumerate(self._input_shapes) if shape is None]

    @property
    def all_binding_shapes_specified(self) -> bool:
        return None not in self._input_shapes

    @property
    def all_shape_inputs_specified(self) -> bool:
        return True

    def _shapes(self) -> list[Shape]:
        """Of all tensors."""
        inputs = [shape for shape in self._input_shapes if shape is not None]
        if len(inputs) < len(self._input_shapes):
            raise UsageError(f"input {self.infer_shapes()[0]!r} has free sizes; set them with set_input_shape")
        if self._output_shapes is None:
            self._output_shapes = list(self._context.output_shapes(inputs).values())
        return inputs + self._output_shapes

    def get_tensor_shape(self, name: int | str) -> Dims:
        """A size that depends on data is -1 until a request has found it."""
        position = self._engine._position(name)
        known = self._shapes() if self.all_binding_shapes_specified else self._input_shapes
        shape = known[position] if position < len(known) else None
        return self._engine.get_tensor_shape(name) if shape is None else self._engine._without_batch(shape)

    def get_tensor_strides(self, name: int | str) -> Dims:
        shape = self.get_tensor_shape(name)
        return Dims([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])

    def get_max_output_size(self, name: str) -> int:
        tensor = self._engine._tensor(name)
        bound = [size.max for size in tensor.shape]
        shape = bound if tensor.depends_on_data else self._shapes()[self._engine._position(name)]
        return math.prod(shape) * numpy_type(tensor.dtype).itemsize

    set_binding_shape = set_input_shape
    get_binding_shape = get_tensor_shape
    get_strides = get_tensor_strides

    # Memory.

    def set_tensor_address(self, name: str, memory: int) -> bool:
        position, address = self._engine._position(name), int(memory or 0)
        if address != self._addresses[position]:
            self._addresses[position] = address
            self._views = None
        return True

    def get_tensor_address(self, name: str) -> int:
        return self._addresses[self._engine._position(name)]

    def set_output_allocator(self, name: str, output_allocator: IOutputAllocator) -> bool:
        if self._engine.binding_is_input(name):
            raise UsageError(f"{name!r} is an input; give its memory with set_tensor_address")
        self._allocators[self._engine._position(name)] = output_allocator
        self._views = None
        return True

    def get_output_allocator(self, name: str) -> IOutputAllocator | None:
        return self._allocators.get(self._engine._position(name))

    def set_device_memory(self, memory: int, size: int) -> None:
        self._arena = View(int(memory), "uint8", [size]) if memory else None
        self._context.use_arena(self._arena)

    def _set_all_device_memory(self, memory: int) -> None:
        self.set_device_memory(memory, self._engine.device_memory_size)

    device_memory = property(fset=_set_all_device_memory)

    def update_device_memory_size_for_shapes(self) -> int:
        return self._engine.device_memory_size

    def _bind(self, bindings: Sequence[Any]) -> None:
        count = len(self._addresses)
        if len(bindings) != count:
            if len(bindings) != self._engine.num_bindings:
                raise UsageError(f"there are {len(bindings)} bindings, but the engine has {list(self._engine)}")
            bindings = bindings[self._profile * count :][:count]
        addresses = [int(address or 0) for address in bindings]
        if addresses != self._addresses:
            self._addresses, self._views = addresses, None

    # Requests.

    def execute_async_v3(self, stream_handle: int) -> bool:
        if self._context.engine is not self._engine._engine:  # It has been refitted.
            self._context.wait()
            self._context = self._engine.native.create_context()
            self._context.use_arena(self._arena)
        stream = int(stream_handle or 0)
        inputs, outputs = self._views or self._prepare(stream)
        self._context.enqueue(inputs, outputs, stream)
        if None in outputs:
            self._deliver(stream)
        return True

    def execute_async_v2(self, bindings: Sequence[Any], stream_handle: int, input_consumed: None = None) -> bool:
        if input_consumed is not None:
            raise UnsupportedError("input_consumed is not supported: record the event on the stream, after the request")
        if not self._has_checked_types:
            self._check_types()
        self._bind(bindings)
        return self.execute_async_v3(stream_handle)

    def execute_async(
        self, batch_size: int = 1, bindings: Sequence[Any] = (), stream_handle: int = 0, input_consumed: None = None
    ) -> bool:
        self._set_batch(batch_size)
        return self.execute_async_v2(bindings, stream_handle, input_consumed)

    def execute_v2(self, bindings: Sequence[Any]) -> bool:
        self._bind(bindings)
        self.execute_async_v3(0)
        self._context.wait()
        return True

    def execute(self, batch_size: int = 1, bindings: Sequence[Any] = ()) -> bool:
        self._set_batch(batch_size)
        return self.execute_v2(bindings)

    def _check_types(self) -> None:
        """TensorRT had no int64 bindings while it had execute_async_v2, so such a script may assume int32."""
        self._has_checked_types = True
        for tensor in self._engine._tensors:
            if tensor.dtype == "int64" and not self._engine._was_asked_for_types:
                self._warn(
                    f"the binding {tensor.name!r} is int64, as in TensorRT 10; if its buffer holds int32, set the "
                    "tensor's dtype to trt.int32 before building"
                )

    def _allocate(self, position: int, shape: Shape, stream: int) -> View:
        tensor, address = self._engine._tensors[position], self._addresses[position]
        if allocator := self._allocators.get(position):
            size = math.prod(shape) * numpy_type(tensor.dtype).itemsize
            address = int(allocator.reallocate_output_async(tensor.name, address, size, _ALIGNMENT, stream) or 0)
            allocator.notify_shape(tensor.name, Dims(shape))
        if address == 0 and math.prod(shape) > 0:
            raise UsageError(f"{tensor.name!r} has no memory; give its address with set_tensor_address")
        return View(address, tensor.dtype, shape)

    def _prepare(self, stream: int) -> tuple[list[View], list[View | None]]:
        """An output whose shape depends on data has no view yet."""
        shapes, first = self._shapes(), len(self._input_shapes)
        inputs = [self._allocate(position, shapes[position], stream) for position in range(first)]
        outputs = [
            None if tensor.depends_on_data else self._allocate(position, shapes[position], stream)
            for position, tensor in enumerate(self._engine.native.outputs, first)
        ]
        self._views = None if self._allocators else (inputs, outputs)
        return inputs, outputs

    def _deliver(self, stream: int) -> None:
        """Waits, as TensorRT does, and copies out the outputs whose shapes depend on data."""
        shapes = self._context.wait()
        self._output_shapes = list(shapes.values())
        for position, tensor in enumerate(self._engine.native.outputs, len(self._input_shapes)):
            if tensor.depends_on_data:
                self._context.fetch(tensor.name, self._allocate(position, shapes[tensor.name], stream), stream)
