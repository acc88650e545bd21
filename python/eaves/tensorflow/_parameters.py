"""TF-TRT's settings."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..errors import UsageError
from ._engines import Settings, log


class TrtPrecisionMode:
    FP32 = "FP32"
    FP16 = "FP16"
    INT8 = "INT8"


class TrtConversionParams(NamedTuple):
    max_workspace_size_bytes: int = 1 << 30
    precision_mode: str = TrtPrecisionMode.FP32
    minimum_segment_size: int = 3
    maximum_cached_engines: int = 1
    use_calibration: bool = True
    allow_build_at_runtime: bool = True
    # TensorFlow 2.4 was the last to have these.
    is_dynamic_op: bool = True
    max_batch_size: int | None = 1
    rewriter_config_template: Any = None


DEFAULT_TRT_CONVERSION_PARAMS = TrtConversionParams()

_PRECISIONS = {"FP32": "auto", "FP16": "fp16", "INT8": "int8"}  # TensorRT's FP32 permits TF32 too.
_WITHOUT_EFFECT = {
    "minimum_segment_size": "a graph runs wholly in eaves or wholly in TensorFlow",
    "rewriter_config_template": "TensorFlow does not rewrite what eaves runs",
}
_FEWEST_CACHED_ENGINES = 16
"""Each engine serves one size of picture, where TF-TRT would leave the resizing to TensorFlow and need only one."""


def settings_of(parameters: TrtConversionParams) -> Settings:
    mode = parameters.precision_mode
    precision = _PRECISIONS.get((mode.decode() if isinstance(mode, bytes) else str(mode)).upper())
    if precision is None:
        raise UsageError(f"precision_mode cannot be {mode!r}; choose one of {', '.join(_PRECISIONS)}")
    for name, reason in _WITHOUT_EFFECT.items():
        if getattr(parameters, name) != getattr(DEFAULT_TRT_CONVERSION_PARAMS, name):
            log.warning("%s has no effect: %s", name, reason)
    return Settings(
        precision=precision,
        workspace=min(int(parameters.max_workspace_size_bytes), 1 << 62),
        max_batch=parameters.max_batch_size or 1,
        most_engines=max(parameters.maximum_cached_engines, _FEWEST_CACHED_ENGINES),
        builds_at_runtime=parameters.allow_build_at_runtime,
    )
