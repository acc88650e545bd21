"""Exports tiny, untrained members of many families of networks, each with two requests, for test_models.py.

Run it in an environment of its own, with torch, onnxscript and optimum-onnx. It downloads nothing.
"""

from __future__ import annotations

import argparse
import re
import tempfile
from pathlib import Path

import numpy as np
import onnx
import torch
import transformers
from optimum.exporters.onnx import onnx_export_from_model
from transformers.integrations.executorch import sdpa_mask_without_vmap

import tiny_networks as networks

RANDOM = np.random.default_rng(0)
# Each free axis's size in the two requests.
SIZES = {
    **dict.fromkeys(["batch_size", "image_batch_size"], (2, 3)),
    **dict.fromkeys(["sequence_length", "decoder_sequence_length", "target_length"], (5, 8)),
    **dict.fromkeys(["past_sequence_length", "past_decoder_sequence_length"], (6, 3)),
    **dict.fromkeys(["encoder_sequence_length", "encoder_sequence_length_out"], (7, 4)),
    "text_batch_size": (3, 1),
    "num_channels": (3, 3),
    "height": (32, 48),
    "width": (48, 16),
    "frames": (4, 7),
}
IMAGE = ("batch_size", 3, "height", "width")
TOKENS = ("batch_size", "sequence_length")
SQUARE = {"height": (32, 32), "width": (32, 32)}
SOUND = {"sequence_length": (400, 270)}

NETWORKS = {
    "yolo": (networks.Yolo, {"image": IMAGE}),
    "yolo_suppressed": (networks.YoloWithSuppression, {"image": IMAGE}),
    "retinanet": (networks.RetinaNet, {"image": (1, *IMAGE[1:])}),
    "deeplab": (networks.DeepLab, {"image": IMAGE}),
    "unet": (networks.DiffusionUNet, {"x": ("batch_size", 4, *IMAGE[2:]), "step_ids": (1,), "text": (*TOKENS, 8)}),
    "super_resolution": (networks.SuperResolution, {"image": IMAGE}),
    "video": (networks.video_network, {"clip": ("batch_size", 3, "frames", *IMAGE[2:])}),
    "packed_lstm": (networks.PackedLstm, {"ids": TOKENS, "attention_mask": TOKENS}),
    "flow": (networks.Flow, {"first": IMAGE, "second": IMAGE}),
    "point_cloud": (networks.PointCloud, {"points": (*TOKENS, 3)}),
    "recommender": (networks.Recommender, {"dense": ("batch_size", 4), "ids": TOKENS}),
    "translator": (
        networks.Translator,
        {"ids": TOKENS, "attention_mask": TOKENS, "target_ids": ("batch_size", "target_length")},
    ),
}
ONLY_TRACED = {"yolo_suppressed", "retinanet", "packed_lstm", "translator"}
# The exporters fix some sizes that they are told to leave free.
FIXED_BY_EXPORT = {"translator": {"sequence_length": (5, 5), "target_length": (5, 5)}, "flow_dynamo": SQUARE}

LAYER = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4, "intermediate_size": 32}
TEXT = LAYER | {"vocab_size": 50, "max_position_embeddings": 32, "pad_token_id": 0}
GROUPED = TEXT | {"num_key_value_heads": 2, "head_dim": 8}
VISION = LAYER | {"image_size": 32, "patch_size": 8}
SPEECH = LAYER | {
    **{"conv_dim": (16, 16), "conv_stride": (5, 2), "conv_kernel": (10, 3), "num_conv_pos_embeddings": 8},
    **{"num_conv_pos_embedding_groups": 2, "conv_depthwise_kernel_size": 5, "max_source_positions": 64},
}
PAIR = {"vocab_size": 50, "d_model": 16, "max_position_embeddings": 32} | {
    f"{half}_{name}": size
    for half in ("encoder", "decoder")
    for name, size in {"layers": 1, "attention_heads": 2, "ffn_dim": 16}.items()
}
T5 = {"vocab_size": 50, "d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
STAGES = {"num_encoder_blocks": 2, "num_stages": 2, "depths": [1, 1], "hidden_sizes": [8, 16]}
WINDOWS = {"image_size": 32, "embed_dim": 8, "depths": [2, 1], "num_heads": [1, 2], "window_size": 4}
PYRAMID = STAGES | {"sr_ratios": [2, 1], "patch_sizes": [7, 3], "strides": [4, 2], "num_attention_heads": [1, 2]}
RESNET = {"model_type": "rt_detr_resnet", "embedding_size": 8, "hidden_sizes": [8] * 3, "depths": [1] * 3}
RT_DETR = PAIR | {
    **{"backbone_config": RESNET | {"out_indices": [2, 3]}, "encoder_in_channels": [8, 8], "feat_strides": [8, 16]},
    **{"encoder_hidden_dim": 16, "encode_proj_layers": [1], "decoder_in_channels": [16, 16]},
    **{"num_feature_levels": 2, "num_queries": 5},
    "initializer_range": 0.3,  # With less, the scores that it ranks differ only by their rounding.
}

GENERATE = ("AutoModelForCausalLM", "text-generation-with-past")
TRANSLATE = ("AutoModelForSeq2SeqLM", "text2text-generation-with-past")
ENCODE = ("AutoModel", "feature-extraction")
# The class and task, the configuration, and any sizes that differ from SIZES.
TRANSFORMERS = {
    "llama": (GENERATE, GROUPED, {}),
    "qwen3_moe": (GENERATE, GROUPED | {"num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 8}, {}),
    "gemma2": (GENERATE, GROUPED | {"sliding_window": 4, "query_pre_attn_scalar": 8}, {}),
    "phi3": (GENERATE, GROUPED | {"eos_token_id": 1}, {}),
    "gptj": (GENERATE, {"vocab_size": 50, "n_embd": 16, "n_layer": 1, "n_head": 2, "rotary_dim": 4}, {}),
    "bloom": (GENERATE, {"vocab_size": 50, "hidden_size": 24, "n_layer": 1, "n_head": 3}, {}),
    "falcon": (GENERATE, TEXT, {}),
    "t5": (TRANSLATE, T5 | {"feed_forward_proj": "gated-gelu", "decoder_start_token_id": 0}, {}),
    "bart": (TRANSLATE, PAIR, {}),
    "deberta-v2": (ENCODE, TEXT | {"relative_attention": True, "position_buckets": 6, "pos_att_type": "p2c|c2p"}, {}),
    "modernbert": (ENCODE, TEXT | {"num_hidden_layers": 2, "local_attention": 4}, {}),
    "xlm-roberta": (ENCODE, TEXT, {}),
    "mpnet": (ENCODE, TEXT, {}),
    "convbert": (ENCODE, TEXT | {"embedding_size": 16}, {}),
    "longformer": (ENCODE, TEXT | {"attention_window": 4}, {"sequence_length": (16, 16)}),
    "clip": (ENCODE, {"text_config": TEXT, "vision_config": VISION, "projection_dim": 8}, SQUARE),
    "siglip": (ENCODE, {"text_config": TEXT, "vision_config": VISION}, SQUARE),
    "wav2vec2": (ENCODE, SPEECH, SOUND),
    "wavlm": (ENCODE, SPEECH, SOUND),
    "wav2vec2-conformer": (ENCODE, SPEECH, SOUND),
    "segformer": (
        ("AutoModelForSemanticSegmentation", "semantic-segmentation"),
        PYRAMID | {"decoder_hidden_size": 8},
        {},
    ),
    "swin": (ENCODE, WINDOWS, SQUARE),
    "swin2sr": (("AutoModelForImageToImage", "image-to-image"), WINDOWS | {"patch_size": 1}, SQUARE),
    "convnextv2": (ENCODE, STAGES, {}),
    "beit": (ENCODE, VISION | {"use_relative_position_bias": True}, SQUARE),
    "rt_detr": (("AutoModelForObjectDetection", "object-detection"), RT_DETR, {"width": (48, 32)}),
}
ALSO_CAPTURED = {
    "llama": {"input_ids": TOKENS, "attention_mask": TOKENS},
    "deberta-v2": {"input_ids": TOKENS, "attention_mask": TOKENS},
    "modernbert": {"input_ids": TOKENS, "attention_mask": TOKENS},
    "wav2vec2-conformer": {"input_values": TOKENS},
    "segformer": {"pixel_values": IMAGE},
}


def draw(name, axes, sizes, request):
    """An input that suits its name. Optimum may name an axis as a sum of others."""
    shape = [
        axis if isinstance(axis, int) else sum(sizes[term][request] for term in axis.split(" + ")) for axis in axes
    ]
    if name == "use_cache_branch":
        return np.array([request == 0])
    if name == "global_attention_mask":
        return np.broadcast_to(np.arange(shape[1]) == 0, shape).astype(np.int64)
    if "mask" in name:
        return (np.arange(shape[1]) < shape[1] - np.arange(shape[0])[:, None]).astype(np.int64)
    if name.endswith("ids"):
        return RANDOM.integers(1, 2 if "type" in name else 30, shape)
    return RANDOM.standard_normal(shape, np.float32)


def save_requests(path, inputs, sizes):
    for request in (0, 1):
        arrays = {name: draw(name, axes, SIZES | sizes, request) for name, axes in inputs.items()}
        np.savez(path.with_suffix(f".{request}.npz"), **arrays)


def untrained(module):
    """Stirs the weights, since zero biases and unit scales would hide faults."""
    for name, tensor in module.state_dict().items():
        if tensor.is_floating_point():
            tensor.add_(0.1 * (torch.rand_like(tensor) if "var" in name else torch.randn_like(tensor)))
    return module.eval()


def export_with_torch(module, inputs, sizes, path, dynamo, by_name=False):
    example = {name: torch.from_numpy(draw(name, axes, SIZES | sizes, 0)) for name, axes in inputs.items()}
    free = {name: {i: axis for i, axis in enumerate(axes) if isinstance(axis, str)} for name, axes in inputs.items()}
    shapes = {"dynamic_shapes": free if by_name else [*free.values()]} if dynamo else {"dynamic_axes": free}
    given = {"args": (), "kwargs": example} if by_name else {"args": tuple(example.values())}
    torch.onnx.export(
        module,
        f=path,
        input_names=list(inputs),
        opset_version=23 if dynamo and by_name else 18,
        dynamo=dynamo,
        external_data=False,
        **given,
        **shapes,
    )
    # ONNX Runtime refuses a RotaryEmbedding whose angles a batch shares.
    save_requests(path, inputs, sizes | ({"batch_size": (1, 1)} if dynamo and by_name else {}))


def export_with_optimum(module, task, sizes, path):
    with tempfile.TemporaryDirectory() as scratch:
        onnx_export_from_model(module, scratch, task=task, do_validation=False)
        model = onnx.load(next(Path(scratch).glob("*model_merged.onnx"), Path(scratch, "model.onnx")))
    onnx.save(model, path)
    inputs = {
        x.name: [size.dim_param or size.dim_value for size in x.type.tensor_type.shape.dim] for x in model.graph.input
    }
    save_requests(path, inputs, sizes)


def export(name, folder):
    """A name that ends in _dynamo takes PyTorch's newer exporter."""
    torch.manual_seed(0)
    family, path = name.removesuffix("_dynamo"), folder / f"{name}.onnx"
    if family in NETWORKS:
        make, inputs = NETWORKS[family]
        export_with_torch(untrained(make()), inputs, FIXED_BY_EXPORT.get(name, {}), path, dynamo=family != name)
        return
    (kind, task), settings, sizes = TRANSFORMERS[family]
    module = untrained(getattr(transformers, kind).from_config(transformers.AutoConfig.for_model(family, **settings)))
    if family == name:
        export_with_optimum(module, task, sizes, path)
    else:
        module.config.use_cache = False
        transformers.AttentionMaskInterface.register("sdpa", sdpa_mask_without_vmap)
        export_with_torch(module, ALSO_CAPTURED[family], sizes, path, dynamo=True, by_name=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", default="", metavar="PATTERN", help="a regular expression for their names")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    captured = [f"{name}_dynamo" for name in [*NETWORKS, *ALSO_CAPTURED] if name not in ONLY_TRACED]
    for name in filter(re.compile(arguments.models).search, [*NETWORKS, *TRANSFORMERS, *captured]):
        export(name, arguments.folder)
        print(f"exported {name}", flush=True)


if __name__ == "__main__":
    main()
