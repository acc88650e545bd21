"""The nodes of eaves.graph, and how they are read from ONNX's messages and written back."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper


@dataclass(eq=False)
class Node:
    """One node. Every field may be changed. Inputs and outputs are names of tensors, empty where one is left out."""

    op: str
    inputs: list[str]
    outputs: list[str]
    name: str = ""
    attributes: dict[str, Any] = field(default_factory=dict)
    """Numbers, strings, NumPy arrays, lists of those, and onnx.GraphProto for subgraphs."""
    domain: str = ""
    _read_from: onnx.NodeProto = field(default_factory=onnx.NodeProto, repr=False)


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return [_decoded(item) for item in value]
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def _encoded(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_encoded(item) for item in value]
    if isinstance(value, str):
        return value.encode(errors="surrogateescape")
    return numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value


def from_proto(proto: onnx.NodeProto) -> Node:
    attributes = {attribute.name: _decoded(helper.get_attribute_value(attribute)) for attribute in proto.attribute}
    return Node(proto.op_type, list(proto.input), list(proto.output), proto.name, attributes, proto.domain, proto)


def to_proto(node: Node) -> onnx.NodeProto:
    """What Node has no field for, such as documentation, stays as it was read."""
    proto = onnx.NodeProto()
    proto.CopyFrom(node._read_from)
    for key, text in {"op_type": node.op, "name": node.name, "domain": node.domain}.items():
        if getattr(proto, key) != text:  # An absent field is not an empty one.
            setattr(proto, key, text)
    proto.input[:], proto.output[:] = node.inputs, node.outputs
    kinds = {attribute.name: attribute.type for attribute in proto.attribute}
    del proto.attribute[:]
    for name, value in node.attributes.items():
        encoded = _encoded(value)
        is_empty = isinstance(encoded, list) and not encoded
        kind = kinds.get(name, onnx.AttributeProto.INTS) if is_empty else None
        proto.attribute.append(helper.make_attribute(name, encoded, attr_type=kind))
    return proto


def subgraphs(node: Node) -> Iterator[onnx.GraphProto]:
    """At any depth."""
    pending = [value for value in node.attributes.values() if isinstance(value, onnx.GraphProto)]
    while pending:
        graph = pending.pop()
        yield graph
        pending += [attribute.g for inner in graph.node for attribute in inner.attribute if attribute.HasField("g")]


def defined_inside(node: Node) -> set[str]:
    names: set[str] = set()
    for graph in subgraphs(node):
        names.update(value.name for value in graph.input)
        names.update(tensor.name for tensor in graph.initializer)
        names.update(name for inner in graph.node for name in inner.output)
    return names


def reads(node: Node) -> list[str]:
    """Its inputs, and what its subgraphs take from outside, once each."""
    own = defined_inside(node)
    inside = [name for graph in subgraphs(node) for inner in graph.node for name in inner.input]
    inside += [value.name for graph in subgraphs(node) for value in graph.output]
    return [name for name in dict.fromkeys(node.inputs + [name for name in inside if name not in own]) if name]


def redirect(node: Node, old: str, new: str) -> None:
    """Makes a node, and its subgraphs, read another tensor."""
    node.inputs = [new if name == old else name for name in node.inputs]
    for graph in subgraphs(node) if old not in defined_inside(node) else ():
        for inner in graph.node:
            inner.input[:] = [new if name == old else name for name in inner.input]
        for value in graph.output:
            value.name = new if value.name == old else value.name
