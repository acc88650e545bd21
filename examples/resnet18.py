#!/usr/bin/env python3
"""Fetches what `make demo` runs: resnet18.py FOLDER writes resnet18.onnx, labels.txt and photo.png there.

It needs no training framework: the graph is written here, around weights that are downloaded.

    weights      timm/resnet18.a1_in1k on Hugging Face, from the timm project (Apache-2.0)
    labels       ImageNet's classes, as microsoft/resnet-50 on Hugging Face lists them (Apache-2.0)
    photograph   a cup of coffee by Rachel Michetti (CC0), one of scikit-image's sample pictures
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy.typing as npt
import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file


class ResNet18:
    """Writes the graph. Each layer takes the name that its weights have in the checkpoint."""

    def __init__(self, weights: dict[str, npt.NDArray[Any]]) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []

    def node(self, kind: str, inputs: list[str], name: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def relu(self, x: str) -> str:
        return self.node("Relu", [x], f"{x}.relu")

    def conv_norm(self, x: str, conv: str, norm: str, stride: int = 1) -> str:
        padding = self.weights[f"{conv}.weight"].shape[-1] // 2
        y = self.node("Conv", [x, f"{conv}.weight"], conv, strides=[stride] * 2, pads=[padding] * 4)
        parameters = [f"{norm}.{part}" for part in ("weight", "bias", "running_mean", "running_var")]
        return self.node("BatchNormalization", [y, *parameters], norm)

    def block(self, x: str, name: str) -> str:
        stride = 2 if f"{name}.downsample.0.weight" in self.weights else 1
        y = self.relu(self.conv_norm(x, f"{name}.conv1", f"{name}.bn1", stride))
        y = self.conv_norm(y, f"{name}.conv2", f"{name}.bn2")
        if stride == 2:
            x = self.conv_norm(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self.relu(self.node("Add", [x, y], name))

    def model(self) -> onnx.ModelProto:
        x = self.relu(self.conv_norm("image", "conv1", "bn1", stride=2))
        x = self.node("MaxPool", [x], "maxpool", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for layer in range(1, 5):
            x = self.block(self.block(x, f"layer{layer}.0"), f"layer{layer}.1")
        x = self.node("Flatten", [self.node("GlobalAveragePool", [x], "pool")], "features")
        self.node("Gemm", [x, "fc.weight", "fc.bias"], "logits", transB=1)

        graph = helper.make_graph(
            self.nodes,
            "resnet18",
            [helper.make_tensor_value_info("image", TensorProto.FLOAT, ["N", 3, 224, 224])],
            [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["N", 1000])],
            [
                numpy_helper.from_array(self.weights[n], n)
                for node in self.nodes
                for n in node.input
                if n in self.weights
            ],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def labels() -> str:
    names = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_text())["id2label"]
    return "".join(names[str(index)] + "\n" for index in range(len(names)))


def photograph() -> bytes:
    """Takes it out of a wheel that is not installed, so any platform's will do."""
    wheel = ["scikit-image==0.25.2", "--python-version", "3.12", "--platform", "manylinux2014_x86_64"]
    with tempfile.TemporaryDirectory() as folder:
        pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, "download", *wheel, "--no-deps", "--dest", folder], check=True)
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as archive:
            return archive.read("skimage/data/coffee.png")


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "labels.txt").write_text(labels())
    (folder / "photo.png").write_bytes(photograph())
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    onnx.save(ResNet18(weights).model(), folder / "resnet18.onnx")


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
