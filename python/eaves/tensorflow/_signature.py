"""A SavedModel's signature that runs in eaves."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ._engines import Arrays, Engines


def by_name(names: Sequence[str], positional: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
    given = dict(zip(names, positional, strict=False)) | dict(named)
    if len(positional) + len(named) != len(names) or given.keys() != set(names):
        raise TypeError(
            f"the signature takes {list(names)}, but was given {len(positional)} by position and {list(named)}"
        )
    return given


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
        return {name: tf.convert_to_tensor(y) for name, y in self._run(self.arrays_of(positional, named)).items()}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._function, name)

    def arrays_of(self, positional: Sequence[Any], named: Mapping[str, Any]) -> Arrays:
        given = by_name(list(self._dtypes), positional, named)
        return {name: np.asarray(tf.convert_to_tensor(given[name], dtype)) for name, dtype in self._dtypes.items()}

    def _run(self, inputs: Arrays) -> Arrays:
        outputs = self.engines.run(inputs)
        if outputs is not None:
            return outputs
        results = self._original()(**{name: tf.constant(array) for name, array in inputs.items()})
        return {name: tensor.numpy() for name, tensor in results.items()}

    @functools.cached_property
    def _function(self) -> Any:
        original = self._original()
        outputs = original.structured_outputs

        def on_arrays(*arrays: Any) -> list[Any]:
            results = self._run(dict(zip(self._dtypes, arrays, strict=True)))
            return [results[name] for name in outputs]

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
