"""TrtGraphConverterV2."""

from __future__ import annotations

import functools
import itertools
import os
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from .._build import calibrate
from .._reports import Inspection, TensorSummary
from ..errors import BadInputError, UsageError
from . import _saved_models
from ._engines import Arrays, assess, free_batches_of, log
from ._parameters import TrtConversionParams, settings_of
from ._saved_models import Entry
from ._signature import Signature

InputFunction = Callable[[], Iterable[Any]]
_STRATEGIES = ("range", "optimal", "range+optimal", "implicitbatchmodecompatible")


class TrtGraphConverterV2:
    """Converts the chosen signature or, if none is chosen, all. Each runs wholly in eaves or wholly in TensorFlow."""

    def __init__(
        self,
        input_saved_model_dir: str | os.PathLike[str] | None = None,
        input_saved_model_tags: Sequence[str] | None = None,
        input_saved_model_signature_key: str | None = None,
        use_dynamic_shape: bool | None = None,
        dynamic_shape_profile_strategy: str | None = None,
        *,
        conversion_params: TrtConversionParams | None = None,
        **parameters: Any,
    ) -> None:
        """`parameters` are the fields of TrtConversionParams."""
        if input_saved_model_dir is None:
            raise UsageError("name the SavedModel's folder, as input_saved_model_dir")
        for name in parameters.keys() - TrtConversionParams._fields:
            raise UsageError(f"there is no parameter {name!r}; they are: {', '.join(TrtConversionParams._fields)}")
        self._model = Path(input_saved_model_dir).absolute()
        self._tags = list(input_saved_model_tags or ["serve"])
        self._chosen = input_saved_model_signature_key
        self._parameters = (conversion_params or TrtConversionParams())._replace(**parameters)
        self._settings = settings_of(self._parameters)
        self._strategy = (dynamic_shape_profile_strategy or "Range").lower() if use_dynamic_shape else "optimal"
        if self._strategy not in _STRATEGIES:
            raise UsageError(f"dynamic_shape_profile_strategy must be one of {', '.join(_STRATEGIES)}")
        self._root = functools.cache(lambda: _saved_models.load_original(str(self._model), self._tags))
        self._main = self._chosen or "serving_default"
        self._verdicts: dict[str, tuple[Inspection | None, str]] = {}
        self._converted: dict[str, tuple[Entry, Signature]] = {}

    def convert(self, calibration_input_fn: InputFunction | None = None) -> Any:
        """Returns the function of the chosen signature, or of serving_default."""
        needs_data = self._settings.precision == "int8" and self._parameters.use_calibration
        if needs_data != (calibration_input_fn is not None):
            raise UsageError("calibration_input_fn is needed for INT8 with use_calibration, and is for nothing else")
        self._verdicts = {self._main: assess(self._model, signature=self._main, tags=self._tags)}
        outline = self._verdicts[self._main][0]
        for other in outline.signatures if outline else ():
            if other.name not in self._verdicts and set(other.tags) == set(self._tags):
                if self._chosen or needs_data:
                    self._verdicts[other.name] = None, "only the chosen signature is converted"
                else:
                    self._verdicts[other.name] = assess(self._model, signature=other.name, tags=self._tags)

        self._converted = {}
        for name, (outline, why_not) in self._verdicts.items():
            if outline is None or why_not:
                if name == self._main:
                    log.warning("the signature %r stays in TensorFlow: %s", name, why_not)
                continue
            inputs = sorted(outline.inputs, key=lambda tensor: tensor.name)
            entry = Entry({tensor.name: str(tensor.dtype) for tensor in inputs}, free_batches_of(inputs))
            self._converted[name] = entry, entry.open(self._model, name, self._tags, self._settings, self._root)
        if self._main not in self._converted:
            return self._root().signatures[self._main]
        signature = self._converted[self._main][1]
        if calibration_input_fn is not None:
            self._calibrate(signature, calibration_input_fn)
        return signature

    def _calibrate(self, signature: Signature, input_fn: InputFunction) -> None:
        requests = _requests(signature, input_fn)
        first = next(requests)
        signature.engines.scales = calibrate(
            self._model,
            itertools.chain([first], requests),
            calibration="entropy",
            shapes={name: array.shape for name, array in first.items()},
            signature=self._main,
            tags=self._tags,
        )

    def build(self, input_fn: InputFunction) -> None:
        """Builds engines now for the shapes that `input_fn` yields. Others get theirs when they first come."""
        self._expect_conversion("build")
        if self._main not in self._converted:
            log.warning("there is nothing to build: the signature %r stays in TensorFlow", self._main)
            return
        signature = self._converted[self._main][1]
        shapes = [{name: x.shape for name, x in request.items()} for request in _requests(signature, input_fn)]
        if "range" in self._strategy:
            signature.engines.build_ahead(shapes, as_range=True)
        if self._strategy != "range":
            signature.engines.build_ahead(shapes, as_range=False)

    def save(
        self,
        output_saved_model_dir: str | os.PathLike[str],
        save_gpu_specific_engines: bool = True,
        options: Any = None,
    ) -> None:
        self._expect_conversion("save")
        if options is not None:
            log.warning("options has no effect: the SavedModel is copied as it is")
        destination = Path(output_saved_model_dir).absolute()
        _saved_models.save(
            self._model,
            destination,
            self._tags,
            self._settings,
            self._converted,
            with_engines=save_gpu_specific_engines,
        )

    def summary(
        self, line_length: int = 160, detailed: bool = True, print_fn: Callable[[str], Any] | None = None
    ) -> None:
        """Says where each signature runs, and why."""
        self._expect_conversion("summary")
        lines = []
        for name, (outline, why_not) in self._verdicts.items():
            if outline is None or why_not:
                lines += f"{name}: runs in TensorFlow, because {why_not}".splitlines()
                continue
            lines.append(f"{name}: runs in eaves, all {sum(outline.operators.values())} nodes")
            lines.append(f"  inputs: {', '.join(map(_describe, outline.inputs))}")
            lines.append(f"  outputs: {', '.join(map(_describe, outline.outputs))}")
            engines = self._converted[name][1].engines.built_ahead
            for engine in engines:
                shapes = {x.name: [span.opt for span in x.shape] for x in engine.inputs}
                lines.append(f"  engine on {engine.device} for {shapes}: {engine.plan().launches} launches")
            if not engines:
                lines.append("  no engine yet: each shape gets one when it first comes, or from build()")
            if detailed:
                lines.append("  operators: " + ", ".join(f"{op}: {n}x" for op, n in sorted(outline.operators.items())))
        lines.append(f"[*] Signatures that run in eaves: {len(self._converted)} of {len(self._verdicts)}")
        for line in lines:
            for piece in textwrap.wrap(line, line_length, subsequent_indent="    "):
                (print_fn or print)(piece)

    def _expect_conversion(self, call: str) -> None:
        if not self._verdicts:
            raise UsageError(f"call convert() before {call}()")


def _requests(signature: Signature, input_fn: InputFunction) -> Iterator[Arrays]:
    """An input function yields tensors in order, tensors by name, or one tensor. There is at least one request."""
    is_empty = True
    for item in input_fn():
        is_empty = False
        if isinstance(item, Mapping):
            yield signature.arrays_of((), item)
        else:
            yield signature.arrays_of(item if isinstance(item, list | tuple) else [item], {})
    if is_empty:
        raise BadInputError("the input function yields nothing; it must yield the inputs of at least one request")


def _describe(tensor: TensorSummary) -> str:
    sizes = (
        "..."
        if tensor.shape is None
        else ", ".join(str(size) if isinstance(size, int) else "?" for size in tensor.shape)
    )
    return f"{tensor.name} {tensor.dtype} [{sizes}]"
