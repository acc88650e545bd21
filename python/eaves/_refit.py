"""eaves.refit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from . import _core
from ._arrays import library_of, to_host_array
from ._build import Source, _open
from ._engine import Engine
from .errors import BadInputError


def refit(engine: Engine, weights: Mapping[str, Any] | Source) -> Engine:
    """A new engine with the same kernels and other weights. The old one stays as it is, and may go on serving.

    `weights` are some of those that `engine.weights()` names, as arrays on the host, or another export of the model.
    """
    if not isinstance(weights, Mapping):
        return Engine(_core.refit_from_model(engine._core, *_open(weights)), listener=engine._listener)
    for name, array in weights.items():
        if library_of(array).is_on_gpu(array):
            raise BadInputError(f"weight {name!r} is on a GPU, but weights are packed on the host; copy it there")
    arrays = {name: to_host_array(name, array) for name, array in weights.items()}
    return Engine(_core.refit(engine._core, arrays), listener=engine._listener)
