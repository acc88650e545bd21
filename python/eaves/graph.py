"""Edits a model: finds, replaces, inserts and removes nodes, and adds outputs. It needs the package onnx.

graph = Graph("model.onnx")
for node in graph.find(op="Dropout"):
    graph.remove(node)
engine = eaves.build(graph)
"""

from __future__ import annotations

import copy
import difflib
import fnmatch
import graphlib
import heapq
import itertools
import os
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import onnx
from onnx import helper, numpy_helper

from ._build import Path, Source
from ._onnx_files import declaration, output_types, read_model, save_model
from ._onnx_nodes import Node, defined_inside, from_proto, reads, redirect, to_proto
from .errors import BadInputError, UsageError

__all__ = ["Graph", "Node"]

Operand: TypeAlias = str | npt.NDArray[Any] | np.generic
"""The name of a tensor, or the value of a new constant."""
Shape: TypeAlias = Sequence[int | str | None]


class Graph:
    """A copy of a model's main graph. One of another format, or an engine, is converted to ONNX first.

    Nodes may be in any order, and those that no output needs are dropped, when the graph is written or built.
    """

    nodes: list[Node]

    def __init__(self, model: Source) -> None:
        self._shell = read_model(model)
        main = self._shell.graph
        self.nodes = [from_proto(node) for node in main.node]
        self._constants = {tensor.name: tensor for tensor in main.initializer}
        self._sparse = {tensor.values.name for tensor in main.sparse_initializer}
        self._inputs = {value.name: value for value in main.input}
        self._outputs = [value.name for value in main.output]
        self._declared = {value.name: value for value in (*main.value_info, *main.output)}
        self._stated: set[str] = set()
        for name in ("node", "initializer", "input", "output", "value_info"):
            main.ClearField(name)

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(name for name in self._inputs if name not in self._constants)

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(self._outputs)

    def find(self, op: str = "*", name: str = "*") -> list[Node]:
        """The nodes whose operator and name match. Both may have a shell's wildcards."""

        def matches(text: str, pattern: str) -> bool:
            return text == pattern or fnmatch.fnmatchcase(text, pattern)

        return [node for node in self.nodes if matches(node.op, op) and matches(node.name, name)]

    def producer(self, tensor: str) -> Node | None:
        """None for an input or an initializer."""
        self._check(tensor)
        return next((node for node in self.nodes if tensor in node.outputs), None)

    def consumers(self, tensor: str) -> list[Node]:
        self._check(tensor)
        return [node for node in self.nodes if tensor in reads(node)]

    def value(self, tensor: str) -> npt.NDArray[Any] | None:
        """The elements of an initializer or a Constant, and None for any other tensor."""
        node = self.producer(tensor)
        if node is None:
            return numpy_helper.to_array(self._constants[tensor]) if tensor in self._constants else None
        if node.op != "Constant":
            return None
        ((kind, value),) = node.attributes.items()
        return np.asarray(value, np.float32 if "float" in kind else None)

    def set_value(self, tensor: str, value: npt.NDArray[Any] | np.generic) -> None:
        """Makes any tensor a constant: a weight gets new elements, and an input is frozen."""
        self._release(tensor)
        self._constants[tensor] = numpy_helper.from_array(np.asarray(value), tensor)

    def add(
        self,
        op: str,
        *inputs: Operand,
        outputs: int | Sequence[str] = 1,
        name: str = "",
        domain: str = "",
        **attributes: Any,
    ) -> Node:
        """A new node, which nothing reads yet. `outputs` is their number, or their names."""
        node = Node(op, self._operands(inputs), [], name or self._fresh(op), attributes, domain)
        if isinstance(outputs, int):
            outputs = [self._fresh(f"{node.name}_output_{i}") for i in range(outputs)]
        node.outputs = [outputs] if isinstance(outputs, str) else list(outputs)
        if taken := self._tensors().intersection(node.outputs):
            raise UsageError(f"the graph has a tensor {min(taken)!r} already; choose another name, or use replace()")
        self.nodes.append(node)
        return node

    def insert(
        self, tensor: str, op: str, *more_inputs: Operand, name: str = "", domain: str = "", **attributes: Any
    ) -> Node:
        """Puts a node behind a tensor: all that read the tensor, and the graph's outputs, now get the node's result."""
        readers = self.consumers(tensor)
        node = self.add(op, tensor, *more_inputs, outputs=1, name=name, domain=domain, **attributes)
        self._reroute(tensor, node.outputs[0], readers)
        return node

    def replace(
        self,
        nodes: Node | Iterable[Node],
        op: str,
        *inputs: Operand,
        name: str = "",
        domain: str = "",
        **attributes: Any,
    ) -> Node:
        """Puts one node in the place of one or several. It writes those of their results that are read elsewhere.

        Without `inputs`, it reads what they read from the rest of the graph, in their order.
        """
        old = self._members([nodes] if isinstance(nodes, Node) else nodes)
        others = [node for node in self.nodes if node not in old]
        written = [tensor for node in old for tensor in node.outputs]
        if len(old) == 1:
            operands, results = old[0].inputs, written
        else:
            wanted = {*self._outputs, *(tensor for node in others for tensor in reads(node))}
            operands = [
                tensor for tensor in dict.fromkeys(t for node in old for t in reads(node)) if tensor not in written
            ]
            results = [tensor for tensor in written if tensor in wanted]
        new = Node(op, self._operands(inputs or operands), results, name or old[-1].name, attributes, domain)
        others.insert(self.nodes.index(old[0]), new)
        self.nodes = others
        return new

    def remove(self, node: Node) -> None:
        """Takes a node out. All that read its first result now read its first input."""
        self._members([node])
        used = [tensor for tensor in node.outputs if tensor and (tensor in self._outputs or self.consumers(tensor))]
        for tensor in used:
            if tensor != node.outputs[0] or not node.inputs:
                raise UsageError(
                    f"{tensor!r} is still read, and no input of {node.name!r} stands for it; reroute() it first"
                )
        if used:
            self.reroute(used[0], node.inputs[0])
        self.nodes.remove(node)

    def reroute(self, old: str, new: str) -> None:
        """Makes the readers of `old`, and the graph's outputs, read `new`. The nodes that compute `new` stay."""
        self._check(new)
        computing = self._needed([new])
        self._reroute(old, new, [node for node in self.consumers(old) if node not in computing])

    def add_input(self, tensor: str, dtype: npt.DTypeLike, shape: Shape) -> None:
        """Adds an input, or makes one of an existing tensor. A free size is a name, or None."""
        if tensor in self._tensors() and tensor not in self.inputs:
            self._release(tensor)
        self._inputs[tensor] = declaration(tensor, dtype, shape)

    def add_output(self, tensor: str, dtype: npt.DTypeLike | None = None, shape: Shape | None = None) -> None:
        """The type is found by itself, unless an operator that nobody knows comes before the tensor."""
        self._check(tensor)
        if dtype is not None:
            self._declared[tensor] = declaration(tensor, dtype, shape)
            self._stated.add(tensor)
        if tensor not in self._outputs:
            self._outputs.append(tensor)

    def remove_output(self, tensor: str) -> None:
        if tensor not in self._outputs:
            raise UsageError(f"{tensor!r} is no output; the outputs are {', '.join(map(repr, self._outputs))}")
        self._outputs.remove(tensor)

    def to_onnx(self) -> onnx.ModelProto:
        """The model as it now stands, in the order of computing, and without what no output needs."""
        nodes = _in_order(self._needed(self._outputs))
        read = {*self._outputs, *(tensor for node in nodes for tensor in reads(node))}
        for tensor in sorted(read - self._tensors()):
            self._check(tensor)
        model = copy.deepcopy(self._shell)
        main = model.graph
        main.node.extend(map(to_proto, nodes))
        main.initializer.extend(tensor for name, tensor in self._constants.items() if name in read)
        main.input.extend(value for name, value in self._inputs.items() if name in read)
        model.ir_version = max(model.ir_version, 4)  # Before that, initializers had to be inputs too.
        for domain in sorted({node.domain for node in nodes} - {"", *(opset.domain for opset in model.opset_import)}):
            model.opset_import.append(helper.make_opsetid(domain, 1))
        # Edits leave declared types stale. Those that cannot be inferred again stay.
        custom = [tensor for node in nodes if node.domain for tensor in node.outputs if tensor not in self._outputs]
        main.value_info.extend(self._declared[tensor] for tensor in custom if tensor in self._declared)
        declared = [self._declared.get(name, onnx.ValueInfoProto(name=name)) for name in self._outputs]
        main.output.extend(output_types(model, declared, self._stated))
        return model

    def SerializeToString(self) -> bytes:
        """With this, eaves.build() and the others take a Graph as they take an onnx.ModelProto."""
        content: bytes = self.to_onnx().SerializeToString()
        return content

    def save(self, path: Path, *, external_data: bool = False) -> None:
        """Weights go to PATH.data on request, or if the file would exceed 2 GiB. A failure leaves an old file whole."""
        save_model(self.to_onnx(), os.fspath(path), external_data)

    def _tensors(self) -> set[str]:
        return {*self._inputs, *self._constants, *self._sparse, *(t for node in self.nodes for t in node.outputs if t)}

    def _check(self, tensor: str) -> None:
        if tensor not in (known := self._tensors()):
            nearest = ", ".join(map(repr, difflib.get_close_matches(tensor, sorted(known), cutoff=0)))
            raise BadInputError(f"the graph has no tensor {tensor!r}; the nearest names are {nearest}")

    def _members(self, nodes: Iterable[Node]) -> list[Node]:
        """These nodes, in the order of computing."""
        chosen = set(nodes)
        if not chosen or not chosen.issubset(self.nodes):
            raise UsageError("give nodes that are in this graph, as find() returns them")
        return _in_order([node for node in self.nodes if node in chosen])

    def _fresh(self, stem: str) -> str:
        taken = self._tensors().union(*map(defined_inside, self.nodes), (node.name for node in self.nodes))
        names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(1)))
        return next(name for name in names if name not in taken)

    def _operands(self, operands: Iterable[Operand]) -> list[str]:
        names = []
        for operand in operands:
            if isinstance(operand, str):
                names.append(operand)
                if operand:
                    self._check(operand)
            elif isinstance(operand, np.ndarray | np.generic):
                names.append(self._fresh("constant"))
                self._constants[names[-1]] = numpy_helper.from_array(np.asarray(operand), names[-1])
            else:
                raise UsageError(
                    f"an input is a tensor's name, or a NumPy value such as np.float32(1), not {operand!r}"
                )
        return names

    def _release(self, tensor: str) -> None:
        """Frees a name from what defines it now. A node stays, for the sake of its other results."""
        if node := self.producer(tensor):
            node.outputs[node.outputs.index(tensor)] = self._fresh(tensor)
        self._inputs.pop(tensor, None)
        self._constants.pop(tensor, None)

    def _reroute(self, old: str, new: str, readers: Iterable[Node]) -> None:
        for node in readers:
            redirect(node, old, new)
        if old not in self._outputs or old == new:
            return
        source = self.producer(old)
        if source is None:
            self._outputs[self._outputs.index(old)] = new
            return
        # An output keeps its name, so the tensor that had it gets another.
        self._rename(source, old, self._fresh(old))
        if (target := self.producer(new)) and new not in self._outputs:
            self._rename(target, new, old)
        else:
            self.add("Identity", new, outputs=[old])

    def _rename(self, producer: Node, old: str, new: str) -> None:
        for node in self.consumers(old):
            redirect(node, old, new)
        producer.outputs[producer.outputs.index(old)] = new

    def _needed(self, tensors: Iterable[str]) -> list[Node]:
        producers = {tensor: node for node in self.nodes for tensor in node.outputs if tensor}
        needed: set[Node] = set()
        pending = list(tensors)
        while pending:
            if (node := producers.get(pending.pop())) and node not in needed:
                needed.add(node)
                pending += reads(node)
        return [node for node in self.nodes if node in needed]


def _in_order(nodes: Sequence[Node]) -> list[Node]:
    """Producers first, and otherwise as they are."""
    places = {tensor: place for place, node in enumerate(nodes) for tensor in node.outputs}
    sorter = graphlib.TopologicalSorter(
        {place: [places[tensor] for tensor in reads(node) if tensor in places] for place, node in enumerate(nodes)}
    )
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        cycle = " feeds ".join(repr(nodes[place].name or nodes[place].op) for place in error.args[1])
        raise BadInputError(f"the graph has a cycle: {cycle}; no node may depend on its own result") from None
    ordered = []
    ready: list[int] = []
    while sorter.is_active():
        for place in sorter.get_ready():
            heapq.heappush(ready, place)
        ordered.append(nodes[ready[0]])
        sorter.done(heapq.heappop(ready))
    return ordered
