"""The engines of one signature or frozen graph: those built ahead, and those built for the shapes that come."""

from __future__ import annotations

import logging
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy.typing as npt

from .._build import Source, build
from .._engine import Engine
from .._precision import Scales
from .._reports import Inspection, TensorSummary
from .._tools import inspect
from ..errors import BadInputError, UnsupportedError

log = logging.getLogger("eaves")

Arrays: TypeAlias = dict[str, npt.NDArray[Any]]
Shapes: TypeAlias = Mapping[str, tuple[int, ...]]


@dataclass(frozen=True)
class Settings:
    """Converted models store these by name."""

    precision: str
    workspace: int
    max_batch: int
    most_engines: int
    builds_at_runtime: bool


def assess(model: Source, outputs: Sequence[str] = (), **choice: Any) -> tuple[Inspection | None, str]:
    """The model's outline, and why it cannot run in eaves, if so. `choice` has options of eaves.inspect.

    Where `outputs` are named, the outline has only the inputs that they need.
    """
    try:
        outline = inspect(model, outputs=outputs, nodes=bool(outputs), **choice)
    except UnsupportedError as error:
        return None, str(error)
    if outputs:
        needed = {name.removesuffix(":0") for name in (*outputs, *(x for node in outline.nodes for x in node.inputs))}
        outline = replace(outline, inputs=tuple(tensor for tensor in outline.inputs if tensor.name in needed))
    for tensor in (*outline.inputs, *outline.outputs):
        if tensor.dtype is not None and " " in tensor.dtype:
            return outline, f"{tensor.name!r} is a {tensor.dtype}"
    # A refusal that names no node may be for want of sizes, which each request gives.
    is_final = outline.unsupported or not any(map(_has_free_sizes, outline.inputs))
    return outline, outline.refusal if is_final else ""


def _has_free_sizes(tensor: TensorSummary) -> bool:
    return tensor.shape is None or not all(isinstance(size, int) for size in tensor.shape)


def _serves(engine: Engine, shapes: Shapes) -> bool:
    return all(
        len(shapes[tensor.name]) == len(tensor.shape)
        and all(span.min <= size <= span.max for span, size in zip(tensor.shape, shapes[tensor.name], strict=True))
        for tensor in engine.inputs
    )


class Engines:
    """Threads may share it."""

    def __init__(
        self, model: Source, choice: Mapping[str, Any], settings: Settings, free_batches: Sequence[str]
    ) -> None:
        """`choice` has the options of eaves.build that choose what to compute. `free_batches` names inputs."""
        self.built_ahead: list[Engine] = []
        self.scales: Scales | None = None
        self._model, self._choice, self._settings, self._free_batches = model, choice, settings, free_batches
        self._built_later: list[Engine] = []
        self._left_to_tensorflow: list[Shapes] = []
        self._last: tuple[Shapes, Engine | None] | None = None
        self._lock = threading.Lock()

    def run(self, inputs: Arrays) -> Arrays | None:
        """None if TensorFlow is to run this request."""
        shapes = {name: array.shape for name, array in inputs.items()}
        last = self._last
        if last is None or last[0] != shapes:
            with self._lock:
                last = self._last = (shapes, self._engine_for(shapes))
        engine = last[1]
        return None if engine is None else engine.run({tensor.name: inputs[tensor.name] for tensor in engine.inputs})

    def build_ahead(self, requests: Sequence[Shapes], *, as_range: bool) -> None:
        """An engine for each of the shapes, or one for all from the least to the largest."""
        self._last = None
        if as_range:
            spans = {name: list(zip(*(shapes[name] for shapes in requests), strict=True)) for name in requests[0]}
            ranges = {name: [[*map(pick, sizes)] for pick in (min, max, max)] for name, sizes in spans.items()}
            self.built_ahead.append(self._build(ranges))
            return
        for shapes in requests:
            if not any(_serves(engine, shapes) and _is_tuned_for(engine, shapes) for engine in self.built_ahead):
                self.built_ahead.append(self._build_with_smaller_batches(shapes))

    def _engine_for(self, shapes: Shapes) -> Engine | None:
        fitting = [engine for engine in (*self.built_ahead, *self._built_later) if _serves(engine, shapes)]
        if fitting:
            return min(fitting, key=lambda engine: sum(span.opt for x in engine.inputs for span in x.shape))
        if shapes in self._left_to_tensorflow:
            return None
        try:
            if not self._settings.builds_at_runtime:
                raise UnsupportedError("no engine was built for them, and allow_build_at_runtime is off")
            log.warning("building an engine for %s", dict(shapes))
            engine = self._build_with_smaller_batches(shapes)
        except (BadInputError, UnsupportedError) as error:
            log.warning("inputs of the shapes %s run in TensorFlow: %s", dict(shapes), error)
            self._left_to_tensorflow.append(shapes)
            return None
        self._built_later = [*self._built_later, engine][-self._settings.most_engines :]
        return engine

    def _build_with_smaller_batches(self, shapes: Shapes) -> Engine:
        """As in TF-TRT, an engine serves the batches below its own too, if the model allows."""
        batches = {shapes[name][0] for name in self._free_batches if shapes.get(name)}
        if len(batches) == 1 and (most := max(*batches, self._settings.max_batch)) > 1:
            ranges = {
                name: [(batch, *shape[1:]) for batch in (1, most, most)]
                if shape and name in self._free_batches
                else shape
                for name, shape in shapes.items()
            }
            try:
                return self._build(ranges)
            except (BadInputError, UnsupportedError) as error:
                log.debug("the batch must be fixed: %s", error)
        return self._build(shapes)

    def _build(self, shapes: Mapping[str, Any]) -> Engine:
        settings = self._settings
        return build(
            self._model,
            shapes=shapes,
            precision=settings.precision,
            workspace=settings.workspace,
            scales=self.scales,
            **self._choice,
        )


def _is_tuned_for(engine: Engine, shapes: Shapes) -> bool:
    return all(tuple(span.opt for span in tensor.shape) == shapes[tensor.name] for tensor in engine.inputs)


def free_batches_of(inputs: Sequence[TensorSummary]) -> list[str]:
    return [
        tensor.name
        for tensor in inputs
        if tensor.shape is None or (tensor.shape and not isinstance(tensor.shape[0], int))
    ]
