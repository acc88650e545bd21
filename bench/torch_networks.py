"""The benchmark networks that PyTorch exports, with seeded weights. They need torch, torchvision and transformers."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

TRANSFORMERS = ("bert_base", "vit_b16")
NETWORKS = (*TRANSFORMERS, "efficientnet_b0", "convnext_tiny", "resnext50_32x4d", "swin_t")


def example(name: str, batch: int) -> npt.NDArray[Any]:
    random = np.random.default_rng(1)
    if name == "bert_base":
        return random.integers(30000, size=(batch, 128))
    return random.standard_normal((batch, 3, 224, 224), np.float32)


def export(name: str, path: Path) -> None:
    """Writes a model with one input, whose batch is N."""
    import torch

    torch.manual_seed(0)
    if name in TRANSFORMERS:
        import transformers

        kind = transformers.BertModel if name == "bert_base" else transformers.ViTModel
        module = kind(kind.config_class(return_dict=False)).eval()
    else:
        import torchvision

        # With batch norm's initial statistics, the activations of some networks vanish.
        module = torchvision.models.get_model(name).eval()
        for layer in module.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.train().momentum = 1.0
        with torch.no_grad():
            module(torch.from_numpy(example(name, 4)))
    inputs = (torch.from_numpy(example(name, 2)),)
    torch.onnx.export(module.eval(), inputs, path, dynamic_shapes=({0: "N"},), external_data=False, verbose=False)
