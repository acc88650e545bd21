#!/usr/bin/env python3
"""Builds a model, and one with ten times its nodes or its weights, and prints how time and memory grow.

nodes:   the SSDLite graph of TensorFlow's detection zoo, and ten copies of it in one file. They are built for the
         reference, which generates no kernels, so the time is that of importing and optimising.
weights: two fully connected layers of 128 MiB each, and twenty, built for the CPU. The larger, of 2.5 GiB, is also run.

A time is the processor time of the whole command on one thread, the least of --rounds.
"""

from __future__ import annotations

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnx
from google.protobuf import descriptor_pb2, message_factory, text_format
from onnx import TensorProto, helper

from harness import ERROR_BOUNDS, ROOT, Eaves, Usage, relative_error, usage_of

ZOO = ROOT.parent / "shared/tensorflow/exports/ssdlite_mobilenet_v2_zoo/frozen_inference_graph.pb"
WIDTH = 5793  # Its square is 128 MiB of floats.

# As much of a GraphDef as renaming takes. Protobuf keeps the other fields as they are.
SCHEMA = """
    name: "graph.proto"
    message_type { name: "Value" field { name: "text" number: 2 type: TYPE_BYTES } }
    message_type { name: "Attribute" field { name: "key" number: 1 type: TYPE_STRING }
                                     field { name: "value" number: 2 type_name: "Value" } }
    message_type { name: "Node" field { name: "name" number: 1 type: TYPE_STRING }
                                field { name: "inputs" number: 3 type: TYPE_STRING label: LABEL_REPEATED }
                                field { name: "attributes" number: 5 type_name: "Attribute" label: LABEL_REPEATED } }
    message_type { name: "Graph" field { name: "nodes" number: 1 type_name: "Node" label: LABEL_REPEATED } }
"""


def copies_of(frozen: bytes, count: int) -> Iterator[bytes]:
    """Each has its own names, and so its own input, outputs and loops. Messages that are joined merge their nodes."""
    kind = message_factory.GetMessages([text_format.Parse(SCHEMA, descriptor_pb2.FileDescriptorProto())])["Graph"]
    for copy in range(count):
        graph, scope = kind.FromString(frozen), f"copy{copy}/"
        for node in graph.nodes:
            node.name = scope + node.name
            node.inputs[:] = [f"^{scope}{name[1:]}" if name.startswith("^") else scope + name for name in node.inputs]
            for attribute in node.attributes:
                if attribute.key == "frame_name":
                    attribute.value.text = scope.encode() + attribute.value.text
        yield graph.SerializeToString()


def write_layers(path: Path, count: int, x: npt.NDArray[np.float32]) -> npt.NDArray[np.float32]:
    """Writes a chain of layers, with its weights as external data, and returns what it makes of `x`."""
    random, weights = np.random.default_rng(0), []
    with path.with_suffix(".data").open("wb") as data:
        for layer in range(count):
            weight = TensorProto(name=f"w{layer}", data_type=TensorProto.FLOAT, dims=[WIDTH, WIDTH])
            weight.data_location = TensorProto.EXTERNAL
            for key, value in (("location", path.with_suffix(".data").name), ("offset", data.tell())):
                weight.external_data.add(key=key, value=str(value))
            weights.append(weight)
            matrix = random.random((WIDTH, WIDTH), np.float32)
            matrix -= 0.5
            matrix *= (12 / WIDTH) ** 0.5
            data.write(matrix.data)
            x = x @ matrix
    nodes = [helper.make_node("MatMul", [f"x{layer}", f"w{layer}"], [f"x{layer + 1}"]) for layer in range(count)]
    first, last = (helper.make_tensor_value_info(f"x{at}", TensorProto.FLOAT, x.shape) for at in (0, count))
    onnx.save(helper.make_model(helper.make_graph(nodes, "layers", [first], [last], weights)), path)
    return x


class Scaling:
    def __init__(self, arguments: argparse.Namespace, folder: Path) -> None:
        self.arguments, self.folder, self.engine = arguments, folder, folder / "model.engine"

    def build(self, model: Path, *options: object) -> Usage:
        command = (self.arguments.eaves, "build", model, "-o", self.engine, "--threads", 1, "--cache", "none", *options)
        return min(usage_of(*command) for _ in range(self.arguments.rounds))

    def nodes(self, times: int) -> Usage:
        model = self.folder / "copies.pb"
        model.write_bytes(b"".join(copies_of(self.arguments.graph.read_bytes(), times)))
        shapes = [f"--shape=copy{copy}/image_tensor=1x120x160x3" for copy in range(times)]
        return self.build(model, "--device", "reference", *shapes)

    def weights(self, times: int) -> Usage:
        model, given, answer = (self.folder / name for name in ("layers.onnx", "x.npy", "y.npz"))
        x = np.random.default_rng(1).standard_normal((1, WIDTH), np.float32)
        np.save(given, x)
        expected = write_layers(model, 2 * times, x)
        usage = self.build(model, "--device", "cpu", "--effort", 0)
        Eaves(self.arguments.eaves, "cpu", timeout=600).call("run", self.engine, "-i", given, "-o", answer)
        with np.load(answer) as outputs:
            if relative_error(outputs[f"x{2 * times}"], expected) > ERROR_BOUNDS["fp32"]:
                raise SystemExit("the engine's answer differs from NumPy's")
        return usage


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", nargs="+", choices=("nodes", "weights"), default=("nodes", "weights"))
    parser.add_argument("--eaves", type=Path, default=ROOT / "build/bin/eaves", help="the command to measure")
    parser.add_argument("--graph", type=Path, default=ZOO, help="a frozen graph of the Object Detection API")
    parser.add_argument("--rounds", type=int, default=3, help="default: 3")
    arguments = parser.parse_args()
    print("| Ten times the | s | MiB | Then s | Then MiB | Time grows | Memory grows |\n|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for row in arguments.rows:
            small, large = map(getattr(Scaling(arguments, Path(folder)), row), (1, 10))
            cells = [f"{usage.seconds:.2f} | {usage.mebibytes:.0f}" for usage in (small, large)]
            cells += [f"{after / before:.1f}" for before, after in zip(small, large, strict=True)]
            print(f"| {row} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
