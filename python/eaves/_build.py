"""eaves.build, eaves.calibrate and eaves.load."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, Protocol, TypeAlias, runtime_checkable

import numpy as np
import numpy.typing as npt

from . import _core
from ._arrays import dtype_name
from ._engine import Engine
from ._precision import Scales, precision_options
from ._samples import Samples
from ._sizes import Dims, Profile, Shapes, to_plain
from .errors import UsageError


@runtime_checkable
class Message(Protocol):
    """Such as an onnx.ModelProto."""

    def SerializeToString(self) -> bytes: ...


Path: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = Path | bytes | bytearray | memoryview | Message
Progress: TypeAlias = Callable[[str, int, int], bool | None]


def _open(source: Source) -> tuple[bytes, bool]:
    """The bytes, and whether they spell a path."""
    if isinstance(source, str | os.PathLike):
        return os.fsencode(source), True
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source), False
    if isinstance(source, Message):
        return source.SerializeToString(), False
    raise UsageError(f"cannot read a value of type {type(source).__name__}; give a path, bytes or an onnx.ModelProto")


def _common(device: str, cache: Path | None, threads: int, progress: Progress | None) -> _core.CommonOptions:
    # Even without a callback, running this function lets Ctrl-C stop a build.
    def goes_on(phase: str, done: int, total: int) -> bool:
        return progress is None or progress(phase, done, total) is not False

    return _core.CommonOptions(device, os.fspath(cache or ""), threads, goes_on)


class _Listener:
    """An engine's progress callback, which also hears of the plans that it builds later.

    The garbage collector cannot see what the core holds, and a callback often leads back to its engine. So the Engine
    owns this, and the core gets only `weakly`.
    """

    def __init__(self, progress: Progress | None) -> None:
        self.progress = progress
        itself = weakref.ref(self)

        def weakly(phase: str, done: int, total: int) -> bool | None:
            alive = itself()
            return alive.progress(phase, done, total) if alive and alive.progress else None

        self.weakly = weakly


def _names(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _type_names(dtypes: Mapping[str, npt.DTypeLike] | None) -> dict[str, str]:
    return {tensor: dtype_name(dtype) for tensor, dtype in (dtypes or {}).items()}


def _reading(shapes: Shapes | None, dims: Dims | None, signature: str | None, tags: Sequence[str]) -> _core.ReadOptions:
    return _core.ReadOptions(to_plain(Profile(shapes=shapes or {}, dims=dims or {})), signature or "", _names(tags))


def build(
    model: Source,
    *,
    device: str = "auto",
    precision: str = "auto",
    calibrate: Samples | None = None,
    calibration: str = "mse",
    scales: Scales | Path | None = None,
    max_error: float | None = None,
    layer_precisions: Mapping[str, str] | None = None,
    shapes: Shapes | None = None,
    dims: Dims | None = None,
    profiles: Sequence[Profile] = (),
    outputs: Sequence[str] = (),
    signature: str | None = None,
    tags: Sequence[str] = (),
    input_formats: Mapping[str, str] | None = None,
    resize: Literal["stretch", "crop", "letterbox"] = "stretch",
    mean: float | Sequence[float] = 0,
    std: float | Sequence[float] = 1,
    effort: int = 2,
    tactics_from: Path | None = None,
    workspace: int | None = None,
    own_kernels: bool = False,
    io_types: Mapping[str, npt.DTypeLike] | None = None,
    channels_first: Sequence[str] = (),
    target: str | None = None,
    metadata: Mapping[str, str] | None = None,
    lean: bool = False,
    cache: Path | None = None,
    threads: int = 0,
    progress: Progress | None = None,
) -> Engine:
    """Builds a model, or tunes an engine again so that it gains this machine's plan.

    The options mean what the command's flags do. `shapes` and `dims` make the first profile, and `profiles` any more.
    Sizes that nothing sets come from the requests. `progress(phase, done, total)` may return False to cancel.
    `calibrate` is read once. Its items are dicts of inputs, tuples in their order, or arrays, with any batch or none.
    """
    first = [Profile(shapes=shapes or {}, dims=dims or {})] if shapes or dims else []
    content, is_path = _open(model)
    given = {
        "precision": precision,
        "profiles": [to_plain(profile) for profile in (*first, *profiles)],
        "outputs": _names(outputs),
        "signature": signature,
        "tags": _names(tags),
        "input_formats": dict(input_formats or {}),
        "resize": resize,
        "mean": np.ravel(mean).tolist(),
        "std": np.ravel(std).tolist(),
        "effort": effort,
        "tactics_from": os.fspath(tactics_from or ""),
        "workspace": workspace,
        "own_kernels": bool(own_kernels),
        "io_types": _type_names(io_types),
        "channels_first": _names(channels_first),
        "target": target,
        "metadata": dict(metadata or {}),
        "lean": bool(lean),
    }
    listener = _Listener(progress)
    options = _core.BuildOptions(_common(device, cache, threads, listener.weakly), given)
    settings = precision_options(calibrate, calibration, scales, max_error, layer_precisions)
    return Engine(_core.build(content, is_path, options, settings), content if is_path else b"", listener=listener)


def calibrate(
    model: Source,
    samples: Samples,
    *,
    calibration: str = "mse",
    device: str = "auto",
    shapes: Shapes | None = None,
    dims: Dims | None = None,
    signature: str | None = None,
    tags: Sequence[str] = (),
    cache: Path | None = None,
    threads: int = 0,
    progress: Progress | None = None,
) -> Scales:
    """Measures the values that a model's tensors take, as `build` does, and builds no engine."""
    common = _common(device, cache, threads, progress)
    reading = _reading(shapes, dims, signature, tags)
    return Scales(_core.calibrate(*_open(model), common, reading, precision_options(samples, calibration)))


def load(
    engine: Source,
    *,
    device: str = "auto",
    replan: Literal["auto", "never", "always"] = "auto",
    cache: Path | None = None,
    threads: int = 0,
    progress: Progress | None = None,
) -> Engine:
    """Opens a saved engine. Where none of its plans fits this machine, one is built, unless `replan` is "never"."""
    content, is_path = _open(engine)
    listener = _Listener(progress)
    core = _core.load(content, is_path, _common(device, cache, threads, listener.weakly), replan)
    return Engine(core, content if is_path else b"", is_loaded=True, listener=listener)
