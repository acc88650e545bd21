"""Exports well-known models to ONNX with their usual tools, for test_models.py.

Run it in an environment of its own, with torch, torchvision, timm and optimum-onnx. It downloads 1 GB of weights.
"""

from __future__ import annotations

import argparse
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path


def export_with_optimum(repository: str, task: str, files: dict[str, str], folder: Path) -> None:
    """`files` gives our name for each of Optimum's files that is kept."""
    from optimum.exporters.onnx import main_export

    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        main_export(repository, scratch, task, do_validation=False)
        for theirs, ours in files.items():
            Path(scratch, f"{theirs}.onnx").replace(folder / f"{ours}.onnx")


def download_piper(folder: Path) -> None:
    from huggingface_hub import hf_hub_download

    voice = hf_hub_download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    shutil.copyfile(voice, folder / "piper.onnx")


def export_mask_rcnn(folder: Path) -> None:
    import torch
    from torchvision.models.detection import maskrcnn_resnet50_fpn

    torch.manual_seed(0)
    model = maskrcnn_resnet50_fpn(
        weights=None,
        weights_backbone=None,
        num_classes=4,
        min_size=64,
        max_size=96,
        rpn_post_nms_top_n_test=12,
        box_detections_per_img=3,
    )
    for name, parameter in model.named_parameters():
        if name.endswith("bn3.weight"):
            parameter.data.fill_(0.1)  # Untrained residual blocks would otherwise double the signal, each in turn.
    torch.onnx.export(
        model.eval(),
        ([torch.rand(3, 60, 80)],),
        folder / "mask_rcnn.onnx",
        input_names=["image"],
        output_names=["boxes", "labels", "scores", "masks"],
        dynamic_axes={"image": {1: "height", 2: "width"}},
        opset_version=17,
        dynamo=False,
    )


EXPORTS: dict[str, Callable[[Path], None]] = {
    "minilm": partial(
        export_with_optimum, "sentence-transformers/all-MiniLM-L6-v2", "feature-extraction", {"model": "minilm"}
    ),
    "distilgpt2": partial(
        export_with_optimum, "distilbert/distilgpt2", "text-generation-with-past", {"model": "distilgpt2"}
    ),
    "whisper": partial(
        export_with_optimum,
        "openai/whisper-tiny",
        "automatic-speech-recognition-with-past",
        {"encoder_model": "whisper_encoder", "decoder_model_merged": "whisper_decoder"},
    ),
    "t5": partial(
        export_with_optimum,
        "google-t5/t5-small",
        "text2text-generation",
        {"encoder_model": "t5_encoder", "decoder_model": "t5_decoder"},
    ),
    "detr": partial(export_with_optimum, "facebook/detr-resnet-50", "object-detection", {"model": "detr"}),
    "vit": partial(export_with_optimum, "google/vit-base-patch16-224", "image-classification", {"model": "vit"}),
    "piper": download_piper,
    "mask_rcnn": export_mask_rcnn,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=EXPORTS, default=list(EXPORTS), help="default: all")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.models:
        EXPORTS[name](arguments.folder)
        print(f"exported {name}", flush=True)


if __name__ == "__main__":
    main()
