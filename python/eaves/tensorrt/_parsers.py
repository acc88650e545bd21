"""OnnxParser and UffParser. They read a model's outline; the builder reads it again."""

from __future__ import annotations

import dataclasses
import math
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from .._build import Source
from .._reports import Inspection, TensorSummary
from .._tools import inspect
from ..errors import BadInputError, UnsupportedError
from ._enums import DataType, OnnxParserFlag, UffInputOrder
from ._logger import ILogger
from ._network import INetworkDefinition
from ._strict import Object
from ._values import Dims


@dataclasses.dataclass(frozen=True)
class ParserError:
    _description: str
    _node_name: str = ""
    _operator: str = ""

    def __str__(self) -> str:
        return self._description

    def desc(self) -> str:
        return self._description

    def node_name(self) -> str:
        return self._node_name

    def node_operator(self) -> str:
        return self._operator


def _errors_of(model: Inspection) -> list[ParserError]:
    if model.format == "engine":
        return [ParserError("the file is an engine, not a model; give it to Runtime.deserialize_cuda_engine")]
    if model.unsupported:
        return [ParserError(f"node {x.name!r} ({x.op}): {x.reason}", x.name, x.op) for x in model.unsupported]
    # While sizes are free, a profile may yet make the model build.
    is_final = all(
        tensor.shape is not None and all(isinstance(size, int) for size in tensor.shape) for tensor in model.inputs
    )
    return [ParserError(model.refusal)] if model.refusal and is_final else []


def _parse(network: INetworkDefinition, source: Source, read: Callable[[], Inspection]) -> list[ParserError]:
    """Fills the network, or logs and returns why not."""
    try:
        model = read()
        errors = _errors_of(model)
    except (BadInputError, UnsupportedError) as error:
        errors = [ParserError(str(error))]
    for reason in errors:
        network._logger.log(ILogger.ERROR, str(reason))
    if errors:
        network._failure = f"its model was not parsed: {errors[0]}"
    else:
        network._adopt(source, model)
    return errors


class OnnxParser(Object):
    def __init__(self, network: INetworkDefinition, logger: ILogger) -> None:
        super().__init__(logger)
        self._network = network
        self._errors: list[ParserError] = []

    def parse(self, model: bytes, path: str | None = None) -> bool:
        """`path` is the model's own, beside which its external weights are."""
        content = bytes(model)
        is_that_file = path is not None and os.path.isfile(path) and Path(path).read_bytes() == content
        return self._read(os.path.abspath(path) if path and is_that_file else content)

    def parse_from_file(self, model: str) -> bool:
        return self._read(os.path.abspath(model))

    def _read(self, source: Source) -> bool:
        errors = _parse(self._network, source, lambda: inspect(source, nodes=True))
        self._errors += errors
        return not errors

    @property
    def num_errors(self) -> int:
        return len(self._errors)

    def get_error(self, index: int) -> ParserError:
        return self._errors[index]

    def clear_errors(self) -> None:
        self._errors = []

    def set_flag(self, flag: OnnxParserFlag) -> None:
        self._warn(f"{flag} has no effect: no operator needs a plugin")


class UffParser(Object):
    def __init__(self) -> None:
        super().__init__(None)
        self._inputs: dict[str, tuple[tuple[int, ...], UffInputOrder]] = {}
        self._outputs: list[str] = []

    def register_input(self, name: str, shape: Sequence[int], order: UffInputOrder = UffInputOrder.NCHW) -> bool:
        """`shape` lacks the batch. It and the buffers are in `order`, whichever the graph's is."""
        self._inputs[name] = (tuple(Dims(shape)), order)
        return True

    def register_output(self, name: str) -> bool:
        self._outputs.append(name)
        return True

    def parse(self, file: str, network: INetworkDefinition, weights_type: DataType = DataType.FLOAT) -> bool:
        return self._read(os.path.abspath(file), network, weights_type)

    def parse_buffer(self, buffer: bytes, network: INetworkDefinition, weights_type: DataType = DataType.FLOAT) -> bool:
        return self._read(bytes(buffer), network, weights_type)

    def _read(self, source: Source, network: INetworkDefinition, weights_type: DataType) -> bool:
        if weights_type != DataType.FLOAT:
            network._warn("weights_type has no effect: the builder's precision decides how weights are stored")
        if _parse(network, source, lambda: self._inspect(source, network)):
            return False
        network._is_uff = True
        network._own_outputs = []  # The registered ones are always named.
        return True

    def _inspect(self, source: Source, network: INetworkDefinition) -> Inspection:
        """The model with the registered inputs and outputs."""
        whole = inspect(source)
        declared = {tensor.name: tensor for tensor in whole.inputs}
        inputs, shapes = [], {}
        for name, (sizes, order) in self._inputs.items():
            if name not in declared:
                raise BadInputError(f"there is no input named {name!r}; the inputs are: {', '.join(declared)}")
            own = declared[name].shape or ()
            if len(own) == 2:
                sizes = (math.prod(sizes),)
            has_channels_first = len(own) == len(sizes) + 1 and own[1] == sizes[0] != own[-1]
            is_transposed = order == UffInputOrder.NCHW and len(sizes) > 2 and not has_channels_first
            network._channels_first += [name] * is_transposed
            shapes[name] = (1, *sizes[1:], sizes[0]) if is_transposed else (1, *sizes)
            inputs.append(TensorSummary(name, declared[name].dtype, (None, *sizes)))
        outputs = [_marked(name, whole) for name in self._outputs]
        model = inspect(source, outputs=outputs, shapes=shapes, nodes=True)
        read = {name for node in model.nodes for name in node.inputs}
        for name in declared.keys() & read - shapes.keys():
            raise BadInputError(f"input {name!r} is not registered; call register_input({name!r}, (C, H, W)) first")
        if model.refusal and not model.unsupported:
            raise BadInputError(model.refusal)
        return dataclasses.replace(model, inputs=tuple(inputs))


def _marked(name: str, model: Inspection) -> str:
    """UFF's converter names the marks on its outputs, and scripts register those."""
    match = re.fullmatch(r"MarkOutput_(\d+)", name)
    is_mark = match is not None and model.format == "uff" and int(match[1]) < len(model.outputs)
    return model.outputs[int(match[1])].name if match and is_mark else name
