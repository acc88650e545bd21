"""Engine and Context."""

from __future__ import annotations

import itertools
import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import numpy.typing as npt

from . import _core
from ._arrays import Stream, dtype_name, exported, from_host_array, library_of, numpy_type, stream_handle, to_host_array
from ._explain import Explanation
from ._info import PlanInfo, TensorInfo, options_of, plan_of
from ._precision import ErrorBudget, Scales, budget_of, scales_of
from ._sizes import SizeRange
from .errors import BadInputError, UsageError


def _describe(tensors: list[_core.PlainTensor]) -> tuple[TensorInfo, ...]:
    def info(name: str, dtype: str, shape: list[Sequence[int]], dim_names: list[str], *rest: Any) -> TensorInfo:
        return TensorInfo(name, dtype, tuple(SizeRange(*size) for size in shape), tuple(dim_names), *rest)

    return tuple(info(*plain) for plain in tensors)


def _in_order(given: Mapping[str, Any] | Sequence[Any], tensors: tuple[TensorInfo, ...], role: str) -> Sequence[Any]:
    if isinstance(given, (list, tuple)):
        return given
    if not isinstance(given, (dict, Mapping)):
        raise UsageError(f"the {role}s must be a dict by name, or a list in order, not a {type(given).__name__}")
    if len(given) == len(tensors):
        try:
            return [given[tensor.name] for tensor in tensors]
        except KeyError:
            pass
    names = [tensor.name for tensor in tensors]
    unknown = [f"there is no {role} named {name!r}" for name in given if name not in names]
    missing = [f"{role} {name!r} is missing" for name in names if name not in given]
    raise BadInputError(f"{(unknown + missing)[0]}; the {role}s are: {', '.join(map(repr, names))}")


def _names_of(output: TensorInfo, results: Mapping[str, Any]) -> Iterable[str]:
    """Its own, those of a sequence's items, or none for an empty optional."""
    if output.name in results:
        return [output.name]
    return itertools.takewhile(results.__contains__, (f"{output.name}[{i}]" for i in itertools.count()))


def _is_on_gpu(inputs: Mapping[str, Any]) -> bool:
    if not isinstance(inputs, (dict, Mapping)):  # The abstract class alone is slow to ask.
        raise UsageError(f"the inputs must be a dict of arrays by name, not a {type(inputs).__name__}")
    return any(library_of(array).is_on_gpu(array) for array in inputs.values())


def _last_on_gpu(arrays: Sequence[Any]) -> Any:
    for array in reversed(arrays):
        if library_of(array).is_on_gpu(array):
            return array
    return None


def _checked(shape: int | Sequence[int]) -> list[int]:
    sizes: list[int] = np.ravel(shape).tolist()
    if any(not isinstance(size, int) or size < 0 for size in sizes):
        raise UsageError(f"{shape!r} is not a shape; give integers from 0 up")
    return sizes


def _unpickle(content: bytes, device: str, threads: int) -> Engine:
    """Pickles name this function, so it keeps its name and its parameters."""
    common = _core.CommonOptions(device, "", threads, lambda *_: True)
    return Engine(_core.load(content, False, common, "auto"), is_loaded=True)


class Engine:
    """A built network, from `build` or `load`. Threads may share it."""

    def __init__(
        self, core: _core.Engine, path: bytes = b"", *, is_loaded: bool = False, listener: object = None
    ) -> None:
        self._core = core
        self._listener = listener  # The core only borrows it.
        self._origin = (path, is_loaded)
        self._idle_contexts: list[_core.Context] = []
        self._last_shapes: tuple[list[Any] | None, list[list[int]]] = (None, [])
        self.inputs = _describe(core.inputs())
        self.outputs = _describe(core.outputs())
        self.device = core.device()
        """Such as "cuda:0" or "reference"."""
        self.device_name = core.device_name()
        self.metadata = core.metadata()
        """The model's own, and what `build` added."""
        self.options = options_of(core.options())

    def __repr__(self) -> str:
        inputs, outputs = ([tensor.name for tensor in tensors] for tensors in (self.inputs, self.outputs))
        return f"<eaves.Engine on {self.device}: {inputs} -> {outputs}>"

    def __reduce__(self) -> tuple[Callable[..., Engine], tuple[bytes, str, int]]:
        """As if saved and loaded. Another process numbers its GPUs in its own way, so it takes its current one."""
        return _unpickle, (self.serialize(), self.device.partition(":")[0], _core.threads_of(self._core))

    def __copy__(self) -> Engine:
        return self  # Nothing changes an engine.

    def __deepcopy__(self, memo: object) -> Engine:
        return self

    @property
    def scales(self) -> Scales | None:
        """What calibration found, or the build was given."""
        return scales_of(self._core)

    @property
    def budget(self) -> ErrorBudget | None:
        """The precisions that `max_error` led to."""
        return budget_of(self._core)

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Runs a request and waits for it. The results are new arrays, of the inputs' library and on their device."""
        if not _is_on_gpu(inputs):
            return self._run_from_host(self._core, inputs)
        try:
            context = self._idle_contexts.pop()
        except IndexError:
            context = _core.Context(self._core)
        try:
            return self._run_in_place(context, inputs)
        finally:
            self._idle_contexts.append(context)

    def run_many(self, requests: Iterable[Mapping[str, Any]], *, in_flight: int = 4) -> Iterator[dict[str, Any]]:
        """Yields the results of requests on the host, in order. Some cross the link while others compute.

        It takes up to `in_flight` requests ahead. Leave a request's arrays alone until its results have come.
        """
        if in_flight < 1:
            raise UsageError(f"in_flight is {in_flight}; give 1 or more")
        pending: deque[Future[dict[str, Any]]] = deque()
        with ThreadPoolExecutor(in_flight, "eaves") as pool:
            for inputs in requests:
                if _is_on_gpu(inputs):  # Another thread would not see the caller's current stream.
                    raise UsageError("run_many takes arrays on the host; give those on a GPU to Context.enqueue")
                pending.append(pool.submit(self.run, dict(inputs)))
                if len(pending) == in_flight:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    def explain(
        self, inputs: Mapping[str, Any] | None = None, *, baseline: bool = False, errors: bool = False
    ) -> Explanation:
        """Times a request, for about a second, and says why it takes that long.

        `inputs` are arrays on the host, and those that are left out are generated. `baseline` also builds and times
        the model with one kernel a node, and `errors` compares each step with the reference.
        An engine for a described target gives estimates.
        """
        if _is_on_gpu(inputs or {}):
            raise UsageError("explain times transfers too, so its inputs must be on the host; copy them there")
        arrays = {name: to_host_array(name, value) for name, value in (inputs or {}).items()}
        interruptible = _core.CommonOptions("", "", 0, lambda *_: True)  # Running it lets Ctrl-C through.
        return Explanation(_core.explain(self._core, arrays, interruptible, *self._origin, baseline, errors))

    def create_context(self) -> Context:
        return Context(self)

    def create_stream(self) -> Stream:
        return Stream(*_core.create_stream(self._core))

    def arena_bytes(self, profile: int | None = None) -> int:
        """The device memory that a context needs for the activations of one profile, or of any."""
        return _core.arena_bytes(self._core, profile)

    def allocate(self, shape: int | Sequence[int], dtype: npt.DTypeLike = "uint8") -> Any:
        """An array on the engine's device, aligned to 256 bytes and not initialised. It speaks DLPack."""
        return self._core.allocate(dtype_name(dtype), _checked(shape))

    def allocate_pinned(self, shape: int | Sequence[int], dtype: npt.DTypeLike = "uint8") -> npt.NDArray[Any]:
        """A NumPy array that the device transfers at the full speed of its link, and while it computes."""
        sizes, name = _checked(shape), dtype_name(dtype)
        content = _core.allocate_pinned(self._core, math.prod(sizes) * numpy_type(name).itemsize)
        return from_host_array((content, name, sizes))

    def to(self, device: str) -> Engine:
        """The same engine on another device, such as "cuda:1", as if it were saved and loaded there."""
        return Engine(_core.to(self._core, device), is_loaded=True)

    def weights(self) -> dict[str, npt.NDArray[Any]]:
        """What `refit` can replace, by the model's names and as the model has it. The arrays are read-only."""
        weights = {name: from_host_array(array) for name, array in _core.weights_of(self._core).items()}
        for array in weights.values():
            array.flags.writeable = False
        return weights

    def plan(self, profile: int = 0) -> PlanInfo:
        return plan_of(self._core.plan(profile))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Replaces the file in one step: a failure leaves an existing one untouched."""
        self._core.save(os.fsencode(path))

    def serialize(self) -> bytes:
        return self._core.serialize()

    def _run_from_host(self, runner: _core.Engine | _core.Context, inputs: Mapping[str, Any]) -> dict[str, Any]:
        results = runner.run({name: to_host_array(name, value) for name, value in inputs.items()})
        like = inputs.get(self.inputs[0].name) if self.inputs else None
        library = library_of(like)
        names = (name for output in self.outputs for name in _names_of(output, results))
        return {name: library.adopt(like, from_host_array(results[name])) for name in names}

    def _run_in_place(self, context: _core.Context, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """For arrays of which some are on the engine's device."""
        arrays = _in_order(inputs, self.inputs, "input")
        like = _last_on_gpu(arrays)
        library = library_of(like)
        stream = library.current_stream(like)
        given = [getattr(array, "shape", ()) for array in arrays]
        known, shapes = self._last_shapes
        if given != known:
            shapes = context.output_shapes([tuple(shape) for shape in given])
            self._last_shapes = given, shapes
        results = [
            None if output.depends_on_data else library.empty(like, self._core, output.dtype, shape)
            for output, shape in zip(self.outputs, shapes, strict=True)
        ]
        context.enqueue(exported(arrays), exported(results), stream)
        for position, shape in enumerate(context.wait()):
            if results[position] is None:
                results[position] = library.empty(like, self._core, self.outputs[position].dtype, shape)
                context.fetch(position, results[position], stream)
        return {output.name: library.adopt(like, array) for output, array in zip(self.outputs, results, strict=True)}


class Context:
    """The activations and launch state of one request at a time. It serves one thread at a time.

    Arrays and shapes are given as a dict by name, or as a list in the engine's order.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._core = _core.Context(engine._core)

    def output_shapes(
        self, input_shapes: Mapping[str, Sequence[int]] | Sequence[Sequence[int]]
    ) -> dict[str, tuple[int, ...]]:
        """A size that depends on data is -1."""
        return self._by_output(self._core.output_shapes(_in_order(input_shapes, self.engine.inputs, "input")))

    def use_arena(self, arena: Any) -> None:
        """Keeps the activations of later requests in an array of `engine.arena_bytes()`; None returns to its own.

        Nothing stays there between requests, so contexts whose requests do not overlap may share one arena.
        """
        self._core.use_arena(exported([arena])[0])

    def enqueue(
        self,
        inputs: Mapping[str, Any] | Sequence[Any],
        outputs: Mapping[str, Any] | Sequence[Any],
        stream: Any = None,
    ) -> None:
        """Starts a request, and does not wait.

        Dense arrays on the engine's device are used in place. Those on the host, and inputs with pitched rows, are
        copied in stream order. `stream` is by default the current one of the library of the last array on a GPU. An
        output whose shape depends on data goes to the start of any array that has room for it.
        """
        inputs = _in_order(inputs, self.engine.inputs, "input")
        outputs = _in_order(outputs, self.engine.outputs, "output")
        if stream is None:
            like = _last_on_gpu((*inputs, *outputs))
            stream = library_of(like).current_stream(like)
        self._core.enqueue(exported(inputs), exported(outputs), stream_handle(stream))

    def wait(self) -> dict[str, tuple[int, ...]]:
        """Waits for all that was enqueued, raises if it failed, and returns the shapes of the last outputs."""
        return self._by_output(self._core.wait())

    def fetch(self, output: str, to: Any, stream: Any = None) -> None:
        """Copies an output that enqueue() was given None for into an array of its shape, and waits."""
        names = [tensor.name for tensor in self.engine.outputs]
        if output not in names:
            raise BadInputError(f"there is no output named {output!r}; the outputs are: {', '.join(map(repr, names))}")
        handle = library_of(to).current_stream(to) if stream is None else stream_handle(stream)
        self._core.fetch(names.index(output), exported([to])[0], handle)

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """As Engine.run."""
        if _is_on_gpu(inputs):
            return self.engine._run_in_place(self._core, inputs)
        return self.engine._run_from_host(self._core, inputs)

    def _by_output(self, shapes: list[list[int]]) -> dict[str, tuple[int, ...]]:
        return {output.name: tuple(shape) for output, shape in zip(self.engine.outputs, shapes, strict=False)}
