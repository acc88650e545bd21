"""timm/resnet50.a1_in1k as ONNX, and crops of photographs for it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from onnx import helper
from PIL import Image

SIZE = 224
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406], np.float32), np.array([0.229, 0.224, 0.225], np.float32)

# From Debian's opencv-doc and mate-backgrounds: one photograph of each scene, and no drawing.
OPENCV = (
    "aero1.jpg aloeL.jpg apple.jpg baboon.jpg basketball1.png board.jpg box_in_scene.png building.jpg butterfly.jpg "
    "chicky_512.png ela_original.jpg fruits.jpg graf1.png home.jpg left.jpg leuvenA.jpg licenseplate_motion.jpg "
    "messi5.jpg orange.jpg rubberwhale1.png smarties.png squirrel_cls.jpg stuff.jpg"
)
MATE = "Aqua Blinds Dune FreshFlower Garden GreenMeadow LadyBird RainDrops Storm TwoWings Wood YellowFlower"


def photographs(root: Path) -> tuple[list[Path], list[Path]]:
    """Every third is for calibration, and the others for the test."""
    paths = [root / "usr/share/doc/opencv-doc/examples/data" / name for name in OPENCV.split()]
    paths += [root / f"usr/share/backgrounds/mate/nature/{name}.jpg" for name in MATE.split()]
    if missing := [path for path in paths if not path.is_file()]:
        raise SystemExit(f"{missing[0]} is missing; install opencv-doc and mate-backgrounds, or unpack them in --root")
    return paths[::3], [path for i, path in enumerate(paths) if i % 3]


def crops(paths: list[Path]) -> Iterator[npt.NDArray[np.float32]]:
    """Random squares of 40% to 100% of the shorter side, from each photograph in turn, without end."""
    pictures = [Image.open(path).convert("RGB") for path in paths]
    for picture in pictures:
        picture.thumbnail((1024, 1024))
    random = np.random.default_rng(0)
    for picture in itertools.cycle(pictures):
        side = min(picture.size) * random.uniform(0.4, 1)
        left, top = (random.uniform(0, extent - side) for extent in picture.size)
        crop = picture.resize((SIZE, SIZE), Image.Resampling.BICUBIC, (left, top, left + side, top + side))
        yield np.ascontiguousarray(((np.asarray(crop, np.float32) / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)[None])


def model() -> onnx.ModelProto:
    """With each batch norm folded into its convolution, as PyTorch's exporter does."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    given = load_file(hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors"))
    nodes, weights = [], {name: given[name] for name in ("fc.weight", "fc.bias")}

    def add(op: str, name: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def conv(x: str, name: str, norm: str, stride: int = 1) -> str:
        gain = given[f"{norm}.weight"] / np.sqrt(given[f"{norm}.running_var"] + 1e-5)
        weights[f"{name}.weight"] = filters = given[f"{name}.weight"] * gain[:, None, None, None]
        weights[f"{name}.bias"] = given[f"{norm}.bias"] - gain * given[f"{norm}.running_mean"]
        pads = [filters.shape[-1] // 2] * 4
        return add("Conv", name, x, f"{name}.weight", f"{name}.bias", pads=pads, strides=[stride] * 2)

    x = add("Relu", "act1", conv("image", "conv1", "bn1", 2))
    x = add("MaxPool", "maxpool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, blocks in enumerate((3, 4, 6, 3), 1):
        for block in range(blocks):
            at, stride = f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1
            y = add("Relu", f"{at}.act1", conv(x, f"{at}.conv1", f"{at}.bn1"))
            y = add("Relu", f"{at}.act2", conv(y, f"{at}.conv2", f"{at}.bn2", stride))
            y = conv(y, f"{at}.conv3", f"{at}.bn3")
            if block == 0:
                x = conv(x, f"{at}.downsample.0", f"{at}.downsample.1", stride)
            x = add("Relu", f"{at}.act3", add("Add", f"{at}.add", y, x))
    add("Gemm", "logits", add("Flatten", "flat", add("GlobalAveragePool", "pool", x)), "fc.weight", "fc.bias", transB=1)

    graph = helper.make_graph(
        nodes,
        "resnet50",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, SIZE, SIZE])],
        [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, [1, 1000])],
        [onnx.numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
