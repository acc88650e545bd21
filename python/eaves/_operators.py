"""Custom operators."""

from __future__ import annotations

import atexit
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import _core
from ._arrays import from_host_array, numpy_type, to_host_array
from .errors import UsageError


def _arithmetic(operation: str, *, reflected: bool = False) -> Callable[[Size, int | Size], int | Size]:
    def method(self: Size, other: int | Size) -> int | Size:
        return _combine(other, operation, self) if reflected else _combine(self, operation, other)

    return method


class Size:
    """The size of an axis that requests choose. It does arithmetic with integers; fixed sizes are those."""

    def __init__(self, core: _core.Size) -> None:
        self._core = core

    __add__ = __radd__ = _arithmetic("+")
    __mul__ = __rmul__ = _arithmetic("*")
    __sub__, __rsub__ = _arithmetic("-"), _arithmetic("-", reflected=True)
    __floordiv__, __rfloordiv__ = _arithmetic("//"), _arithmetic("//", reflected=True)
    __mod__, __rmod__ = _arithmetic("%"), _arithmetic("%", reflected=True)

    def __neg__(self) -> int | Size:
        return _combine(0, "-", self)

    def __eq__(self, other: object) -> bool:
        """Whether the two are known to be equal in every request."""
        return isinstance(other, Size) and self._core.equals(other._core)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return self._core.text()

    @staticmethod
    def min(a: int | Size, b: int | Size) -> int | Size:
        return _combine(a, "min", b)

    @staticmethod
    def max(a: int | Size, b: int | Size) -> int | Size:
        return _combine(a, "max", b)


def _to_core(size: int | Size) -> _core.Size:
    return size._core if isinstance(size, Size) else _core.Size(operator.index(size))


def _from_core(size: _core.Size) -> int | Size:
    value = size.value()
    return Size(size) if value is None else value


def _combine(a: int | Size, operation: str, b: int | Size) -> int | Size:
    return _from_core(_to_core(a).combine(operation, _to_core(b)))


@dataclass(frozen=True)
class OperandType:
    dtype: str
    """NumPy's name for the type."""
    shape: Sequence[int | Size]


@dataclass(frozen=True, eq=False)
class Operand(OperandType):
    """A tensor of the graph that is being built."""

    _core: _core.Operand = field(repr=False)


def _operand(core: _core.Operand) -> Operand:
    dtype, shape = core.type()
    return Operand(dtype, tuple(map(_from_core, shape)), core)


@dataclass(frozen=True)
class CudaKernel:
    """Its parameters are pointers to the node's inputs and then to its outputs, all dense, and then the scalars."""

    source: str
    """For NVRTC, so without #include."""
    name: str
    """Of a function in it that is extern "C" __global__."""
    grid: int | Size | Sequence[int | Size]
    block: int | Sequence[int]
    scalars: Sequence[int | Size | float] = ()
    """An integer goes to a parameter of any integer type, and a float to a `float`."""
    shared_bytes: int = 0


class Decomposition:
    """Each of ONNX's operators is a method, in its newest version: `ops.Softmax(x, axis=1)`.

    An input may also be an array, a list, a number, which takes the type of the first operand, or None to leave it out.
    With `outputs=N` the result is a list.
    """

    def __init__(self, core: _core.Parts) -> None:
        self._core = core

    def __getattr__(self, op: str) -> Callable[..., Any]:
        if op.startswith("_"):
            raise AttributeError(op)

        def apply(*inputs: Any, outputs: int | None = None, **attributes: Any) -> Any:
            like = next((x.dtype for x in inputs if isinstance(x, Operand) and x.dtype != "bool"), "float32")
            operands = [self._to_operand(x, like) for x in inputs]
            plain = {k: to_host_array(k, v) if isinstance(v, np.ndarray) else v for k, v in attributes.items()}
            results = [_operand(result) for result in self._core.apply(op, operands, plain, outputs or 1)]
            return results[0] if outputs is None else results

        return apply

    def _to_operand(self, value: Any, like: str) -> _core.Operand:
        if isinstance(value, Operand):
            return value._core
        if value is None:
            return _core.Operand()
        array = np.asarray(value, numpy_type(like) if type(value) in (int, float) else None)
        return self._core.constant(to_host_array("of a decomposition", array))


def _keywords(attributes: dict[str, Any]) -> dict[str, Any]:
    def convert(value: Any) -> Any:
        if isinstance(value, bytes):
            return value.decode(errors="surrogateescape")
        return from_host_array(value) if isinstance(value, tuple) else value

    return {name: convert(value) for name, value in attributes.items()}


def _listed(results: Any, kind: type | None = None) -> list[Any]:
    listed = list(results) if isinstance(results, list | tuple) else [results]
    for result in listed:
        if kind is not None and not isinstance(result, kind):
            raise UsageError(f"a custom operator's function returns a {type(result).__name__}, not a {kind.__name__}")
    return listed


def _three(sizes: Any) -> list[Any]:
    listed = _listed(sizes)
    if len(listed) > 3:
        raise UsageError(f"a kernel's grid and block have at most three sizes, not {len(listed)}")
    return listed + [1] * (3 - len(listed))


def _plain_kernel(result: Any) -> tuple[Any, ...]:
    (kernel,) = _listed(result, CudaKernel)
    scalars = [float(x) if isinstance(x, float | np.floating) else _to_core(x) for x in kernel.scalars]
    grid = [_to_core(size) for size in _three(kernel.grid)]
    return kernel.source, kernel.name, grid, _three(kernel.block), scalars, kernel.shared_bytes


_RESULTS: dict[str, Callable[[Any], Any]] = {
    "decompose": lambda results: [operand._core for operand in _listed(results, Operand)],
    "infer": lambda results: [
        (str(result.dtype), [_to_core(size) for size in result.shape]) for result in _listed(results, OperandType)
    ],
    "host": lambda results: [to_host_array("of a host function", array) for array in _listed(results)],
    "cuda": _plain_kernel,
}
_registered: set[str] = set()


def _adapted(role: str, function: Callable[..., Any]) -> Callable[[list[Any], dict[str, Any], Any], Any]:
    def call(inputs: list[Any], attributes: dict[str, Any], parts: Any) -> Any:
        first = [Decomposition(parts)] if role == "decompose" else []
        arguments = [from_host_array(x) if role == "host" else _operand(x) for x in inputs]
        return _RESULTS[role](function(*first, *arguments, **_keywords(attributes)))

    return call


def register_operator(
    name: str,
    *,
    decompose: Callable[..., Operand | Sequence[Operand]] | None = None,
    infer: Callable[..., OperandType | Sequence[OperandType]] | None = None,
    host: Callable[..., Any] | None = None,
    cuda: Callable[..., CudaKernel] | None = None,
    version: int = 1,
) -> None:
    """Defines an operator, such as "com.example.Swish", for the whole process, in place of any that has the name.

    Give `decompose` alone, or else `infer` with `host`, `cuda` or both. Each is called with a node's inputs, and its
    attributes as keywords; `decompose` gets a Decomposition before those. For `host` the inputs are NumPy arrays, and
    for the others Operands. An engine calls `host` only in the `version` that it was built with.
    """
    given = {"decompose": decompose, "infer": infer, "host": host, "cuda": cuda}
    _core.register_operator(name, version, {role: _adapted(role, f) for role, f in given.items() if f is not None})
    _registered.add(name)


def unregister_operator(name: str) -> None:
    _core.unregister_operator(name)
    _registered.discard(name)


@atexit.register
def _unregister_all() -> None:
    """The library outlives the interpreter."""
    for name in list(_registered):
        unregister_operator(name)
