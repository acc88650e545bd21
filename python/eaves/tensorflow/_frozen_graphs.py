"""create_inference_graph: a graph of a few nodes, which carries the original as a constant and hands it to eaves.

Its Python functions have fixed names, so the graph may be written to a file, and run by any process that has imported
eaves.tensorflow.
"""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import json
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import script_ops

from ..errors import BadInputError, UnsupportedError, UsageError
from ..tensorrt._strict import UnsupportedCall
from ._engines import Engines, Settings, assess, free_batches_of, log
from ._parameters import TrtConversionParams, settings_of

_IS_OPEN, _RUN = "eaves_is_open_1", "eaves_run_1"


class _Model:
    """What a converted graph computes. `recipe` is the JSON that create_inference_graph wrote."""

    def __init__(self, recipe: Mapping[str, Any], graph: bytes) -> None:
        self._inputs: list[str] = recipe["inputs"]
        self._outputs: list[str] = recipe["outputs"]
        self._graph = graph
        settings = Settings(**recipe["settings"])
        self._engines = Engines(graph, {"outputs": self._outputs}, settings, recipe["free_batches"])

    def run(self, arrays: Sequence[Any]) -> list[Any]:
        inputs = dict(zip(self._inputs, map(np.asarray, arrays), strict=True))
        outputs = self._engines.run(inputs)
        if outputs is not None:
            return [outputs[name.removesuffix(":0")] for name in self._outputs]
        return list(self._session.run(self._outputs, {f"{name}:0": array for name, array in inputs.items()}))

    @functools.cached_property
    def _session(self) -> Any:
        return tf.compat.v1.Session(graph=_imported(tf.compat.v1.GraphDef.FromString(self._graph)))


_open_models: dict[bytes, _Model] = {}
_lock = threading.Lock()


def _is_open(recipe: bytes) -> np.int32:
    return np.int32(recipe in _open_models)


def _run(recipe: bytes, graph: bytes, *arrays: Any) -> list[Any]:
    with _lock:
        if recipe not in _open_models:
            _open_models[recipe] = _Model(json.loads(recipe), graph)
    return _open_models[recipe].run(arrays)


def register_functions() -> None:
    script_ops._py_funcs._funcs.update({_IS_OPEN: _is_open, _RUN: _run})


def _imported(graph_def: Any) -> Any:
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    return graph


def _tensors_of(original: Any, outputs: Sequence[Any]) -> list[Any]:
    """A node's results up to the last that is named, since a tensor's name counts them."""
    counts: dict[str, int] = {}
    for output in outputs:
        name = getattr(output, "name", output)
        node, _, port = (name.decode() if isinstance(name, bytes) else name).partition(":")
        counts[node] = max(counts.get(node, 0), int(port or 0) + 1)
    try:
        return [
            original.get_tensor_by_name(f"{node}:{port}") for node, count in counts.items() for port in range(count)
        ]
    except KeyError as error:
        raise BadInputError(f"an output is not in the graph: {error.args[0]}") from None


def _wrapper(original: Any, content: bytes, recipe: Mapping[str, Any], outputs: Sequence[Any]) -> Any:
    with tf.Graph().as_default() as graph:
        for node in original.get_operations():
            if node.type == "Placeholder":
                tf.compat.v1.placeholder(node.outputs[0].dtype, node.outputs[0].shape, node.name)
        with tf.name_scope("eaves"), tf.device("/CPU:0"):
            key = tf.constant(json.dumps(recipe))
            (is_open,) = tf.raw_ops.PyFunc(input=[key], token=_IS_OPEN, Tout=[tf.int32])
            once = tf.gather(tf.constant([content, b""]), is_open)  # Python gets a copy of all that it is given.
            inputs = [graph.get_tensor_by_name(f"{name}:0") for name in recipe["inputs"]]
            results = tf.raw_ops.PyFunc(input=[key, once, *inputs], token=_RUN, Tout=[y.dtype for y in outputs])
            by_node: dict[str, list[Any]] = {}
            for output, result in zip(outputs, results, strict=True):
                by_node.setdefault(output.op.name, []).append(tf.ensure_shape(result, output.shape))
        for name, tensors in by_node.items():
            if name not in recipe["inputs"]:
                graph.create_op("IdentityN", tensors, name=f"{name}/", attrs=_types_of(tensors))
    return graph.as_graph_def()


def _types_of(tensors: Sequence[Any]) -> dict[str, Any]:
    types = tf.compat.v1.AttrValue.ListValue(type=[tensor.dtype.as_datatype_enum for tensor in tensors])
    return {"T": tf.compat.v1.AttrValue(list=types)}


def create_inference_graph(
    input_graph_def: Any,
    outputs: Sequence[Any],
    max_batch_size: int = 1,
    max_workspace_size_bytes: int = 1 << 30,
    precision_mode: str = "FP32",
    minimum_segment_size: int = 3,
    is_dynamic_op: bool = False,
    maximum_cached_engines: int = 1,
    **others: Any,
) -> Any:
    """A GraphDef with the same placeholders and outputs. One that eaves cannot run is returned as it is.

    Engines are always built for the shapes that come, as with `is_dynamic_op`.
    """
    for name, value in others.items():
        if name.endswith(("saved_model_dir", "saved_model_tags")) and value:
            raise UnsupportedError(f"{name} is not supported: convert a SavedModel with TrtGraphConverterV2")
        if value is not None:
            log.warning("%s has no effect: eaves builds the whole graph, for the shapes that come", name)
    if input_graph_def is None or not outputs:
        raise UsageError("give a frozen graph as input_graph_def, and the names of its outputs")
    parameters = TrtConversionParams(
        max_workspace_size_bytes,
        precision_mode,
        minimum_segment_size,
        maximum_cached_engines,
        max_batch_size=max_batch_size,
    )
    settings = settings_of(parameters)
    if settings.precision == "int8":
        raise UnsupportedError(
            "create_inference_graph in INT8 is not supported: use eaves.build(graph, precision='int8', calibrate=DATA)"
        )

    original, content = _imported(input_graph_def), input_graph_def.SerializeToString()
    tensors = _tensors_of(original, outputs)
    names = [tensor.name for tensor in tensors]
    outline, why_not = assess(content, names)
    if outline is None or why_not:
        log.warning("the graph stays in TensorFlow: %s", why_not)
        return input_graph_def
    recipe = {
        "graph": hashlib.sha256(content).hexdigest(),
        "inputs": [tensor.name for tensor in outline.inputs],
        "outputs": names,
        "free_batches": free_batches_of(outline.inputs),
        "settings": dataclasses.asdict(settings),
    }
    return _wrapper(original, content, recipe, tensors)


class TrtGraphConverter:
    """The same, as TensorFlow 1.14 spells it."""

    def __init__(self, input_graph_def: Any = None, nodes_blacklist: Sequence[Any] = (), **options: Any) -> None:
        outputs = options.pop("nodes_denylist", nodes_blacklist)
        self._convert = functools.partial(create_inference_graph, input_graph_def, outputs, **options)

    def convert(self) -> Any:
        return self._convert()

    def __getattr__(self, name: str) -> Any:
        raise UnsupportedCall(f"TrtGraphConverter.{name} is not supported: TrtGraphConverterV2 calibrates and saves")
