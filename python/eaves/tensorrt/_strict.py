"""Nothing is ignored in silence: a name that is not here raises an error, which tells the native way."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from ..errors import UnsupportedError
from ._logger import ILogger, Logger

_LAYERS = "networks are not defined layer by layer; export an ONNX model, or edit one with eaves.graph"

# The first pattern that is found in "Owner.name" applies.
_NATIVE_WAYS = {
    "(?i)plugin": "register the operator with eaves.register_operator",
    "(?i)caffe": "convert the model to ONNX",
    "(?i)dla": "eaves runs on the GPU, and not on a DLA",
    r"\.add_|ILayer\.|ITensor\.|Layer$|Operation$|ActivationType|PoolingType|PaddingMode": _LAYERS,
    "(?i)profiler": "engine.native.explain() times each step",
    "(?i)refit|weights": "use eaves.refit(engine.native, weights)",
    "(?i)shape_input|shape_binding|set_shape$": "an input that holds sizes is an ordinary one, on the device",
    "(?i)algorithm|tactic": "eaves.build(..., tactics_from=ENGINE) repeats an engine's choices",
    "(?i)allocator": "give a context your own memory with its device_memory",
    "(?i)debug": "eaves.compare(engine.native, inputs, all=True) looks at every tensor",
    "(?i)error_?recorder": "failures are raised, as eaves.Error",
    "(?i)progress": "eaves.build takes a callback, as progress=",
    "": "eaves.build, eaves.load and Engine.run are the native calls, and docs/migrating.md lists what is supported",
}


class UnsupportedCall(UnsupportedError, AttributeError):
    """It is an AttributeError too, so that scripts which ask hasattr() take another way."""


def unsupported(owner: str, name: str) -> UnsupportedCall:
    way = next(way for pattern, way in _NATIVE_WAYS.items() if re.search(pattern, f"{owner}.{name}"))
    return UnsupportedCall(f"{owner}.{name} is not supported: {way}")


Self = TypeVar("Self", bound="Object")


class Object:
    """The base of TensorRT's classes. A script may set only the attributes that its class declares."""

    _WITHOUT_EFFECT: ClassVar[dict[str, tuple[Any, str]]] = {}
    """Attributes that mean nothing here, each with its default and the reason."""

    def __init__(self, logger: ILogger | None) -> None:
        self._logger = logger if logger is not None else Logger()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        pass

    def _warn(self, message: str) -> None:
        self._logger.log(ILogger.WARNING, message)

    if not TYPE_CHECKING:  # They would hide every misspelling from the type checker.

        def __getattr__(self, name: str) -> Any:
            if name in self._WITHOUT_EFFECT:
                return self._WITHOUT_EFFECT[name][0]
            raise unsupported(type(self).__name__, name)

        def __setattr__(self, name: str, value: Any) -> None:
            if name in self._WITHOUT_EFFECT:
                default, reason = self._WITHOUT_EFFECT[name]
                if value != default:
                    self._warn(f"{name} has no effect: {reason}")
            elif not name.startswith("_") and not _is_settable(type(self), name):
                raise unsupported(type(self).__name__, name)
            object.__setattr__(self, name, value)


def _is_settable(owner: type, name: str) -> bool:
    declared = getattr(owner, name, None)
    if isinstance(declared, property):
        return declared.fset is not None
    return hasattr(owner, name) and not callable(declared)
