"""A SavedModel's signature that runs in eaves."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from ._engines import Arrays, Engines


def by_name(names: Sequence[str], positional: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
    given = dict(zip(names, positional, strict=False)) | dict(named)
    if len(positional) + len(named) != len(names) or given.keys() != set(names):
        raise TypeError(
            f"the signature takes {list(names)}, but was given {len(positional)} by position and {list(named)}"
        )
    return given


def _array_of(value: Any, dtype: Any) -> npt.NDArray[Any]:
    """Converting takes microseconds even where there is nothing to convert."""
    is_fit = isinstance(value, tf.Tensor) and value.dtype is dtype
    return np.asarray(value if is_fit else tf.convert_to_tensor(value, dtype))


def _tensor_of(output: npt.NDArray[Any]) -> Any:
    """An engine's outputs are aligned as TensorFlow needs, so it can take them over, in a tenth of a copy's time."""
    if output.size > 1 and output.dtype.kind in "fiu" and output.dtype.isbuiltin == 1:
        return tf.experimental.dlpack.from_dlpack(output.__dlpack__())
    return tf.convert_to_tensor(output)


class Signature:
    """It stands in for a ConcreteFunction. An eager call goes straight to the engine, and all else to a real one."""

    def __init__(self, engines: Engines, dtypes: Mapping[str, str], original: Callable[[], Any]) -> None:
        """`dtypes` has the inputs, in order. `original` gives TensorFlow's own function, which is slow to load."""
        self.engines = engines
        self._dtypes = {name: tf.as_dtype(dtype) for name, dtype in dtypes.items()}
        self._original = functools.cache(original)

    def __call__(self, *positional: Any, **named: Any) -> dict[str, Any]:
        if not tf.executing_eagerly():
            results: dict[str, Any] = self._function(**by_name(list(self._dtypes), positional, named))
            return results
        inputs = self.arrays_of(positional, named)
        outputs = self.engines.run(inputs)
        return self._in_tensorflow(inputs) if outputs is None else {name: _tensor_of(y) for name, y in outputs.items()}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._function, name)

    def arrays_of(self, positional: Sequence[Any], named: Mapping[str, Any]) -> Arrays:
        given = by_name(list(self._dtypes), positional, named)
        return {name: _array_of(given[name], dtype) for name, dtype in self._dtypes.items()}

    def _in_tensorflow(self, inputs: Arrays) -> dict[str, Any]:
        return dict(self._original()(**{name: tf.constant(array) for name, array in inputs.items()}))

    @functools.cached_property
    def _function(self) -> Any:
        original = self._original()
        outputs = original.structured_outputs

        def on_arrays(*arrays: Any) -> list[Any]:
            inputs = dict(zip(self._dtypes, arrays, strict=True))
            results = self.engines.run(inputs) or self._in_tensorflow(inputs)
            return [np.asarray(results[name]) for name in outputs]

        def on_tensors(*tensors: Any) -> dict[str, Any]:
            results = tf.numpy_function(on_arrays, tensors, [output.dtype for output in outputs.values()])
            pairs = zip(outputs, tf.nest.flatten(results), strict=True)
            return {name: tf.ensure_shape(result, outputs[name].shape) for name, result in pairs}

        def by_keyword(**tensors: Any) -> dict[str, Any]:
            return on_tensors(*(tensors[name] for name in self._dtypes))

        specs = original.structured_input_signature[1] or dict(
            zip(original._arg_keywords, original.inputs, strict=False)
        )
        return tf.function(by_keyword, autograph=False).get_concrete_function(
            **{name: tf.TensorSpec(specs[name].shape, dtype, name) for name, dtype in self._dtypes.items()}
        )
