"""`python gather.py CORPUS` adds to a corpus the small files that the last runs of pytest left in its temporary folder.

They hold nearly every operator with valid attributes, which a fuzzer would take years to come upon.
"""

import getpass
import hashlib
import os
import sys
import tempfile
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

MOST_BYTES = {"engine": 64 << 10}
TARGETS = {
    "saved_model.pb": "saved_model",
    ".pb": "graph_def",
    ".pbtxt": "graph_text",
    ".uff": "uff",
    ".index": "checkpoint",
    ".engine": "engine",
}


def tensors_read(node):
    inner = (each for attribute in node.attribute for each in attribute.g.node)
    return set(node.input).union(*map(tensors_read, inner))


def part_for(output, model):
    graph, needed, nodes = model.graph, {output.name}, []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            nodes.insert(0, node)
            needed |= tensors_read(node)
    inputs, weights = ([each for each in given if each.name in needed] for given in (graph.input, graph.initializer))
    part = onnx.helper.make_graph(nodes, "g", inputs, [output], weights)
    return onnx.helper.make_model(part, opset_imports=model.opset_import, functions=model.functions)


def onnx_parts(content):
    """The tests bundle many cases into one model, and a small seed is mutated to more effect."""
    try:
        model = onnx.load_from_string(content)
    except DecodeError:
        return []
    if len(model.graph.output) == 1:
        return [content]
    return [part_for(output, model).SerializeToString() for output in model.graph.output]


def seeds_in(path):
    if not path.is_file() or path.stat().st_size > 1 << 20:
        return []
    if path.suffix == ".onnx":
        return [("onnx", part) for part in onnx_parts(path.read_bytes())]
    target = TARGETS.get(path.name) or TARGETS.get(path.suffix)
    return [(target, path.read_bytes())] if target else []


if __name__ == "__main__":
    corpus = Path(sys.argv[1])
    written = Path(os.environ.get("PYTEST_DEBUG_TEMPROOT") or tempfile.gettempdir(), f"pytest-of-{getpass.getuser()}")
    for path in written.rglob("*"):
        for target, seed in seeds_in(path):
            if len(seed) <= MOST_BYTES.get(target, 8 << 10):
                (corpus / target / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
