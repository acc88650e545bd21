#!/usr/bin/env python3
"""What low precision does to the answers of trained models. The truth is ONNX Runtime's in float32.

    bench/accuracy.py resnet50 --max-error 0.05   top class on crops of photographs, beside ONNX Runtime's quantiser
    bench/accuracy.py layers                      that quantiser's models, layer by layer
    bench/accuracy.py minilm t5 --models FOLDER   FP16; the folder is one that tests/models/export.py wrote

It needs the Python package on its path, huggingface_hub, safetensors and, for text, tokenizers<1. With `--device cpu`,
FP16 is emulated: tensors are stored as on a GPU, and weights are rounded here.
"""

from __future__ import annotations

import argparse
import itertools
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
import onnxruntime
from onnxruntime import quantization

import eaves
import trained_resnet
from harness import ROOT, relative_error, replacing
from layer_steps import Arrays, steps_apart

CALIBRATION_CROPS, TEST_CROPS = 128, 500
# A crop is in the test if the float32 model gives its top class at least this probability.
LEAST_CONFIDENCE = 0.5

SENTENCES = [
    "The house is wonderful.",
    "A storm closed the harbour for three days, and the fishing boats stayed at anchor.",
    "Please send the invoice before the end of the month.",
    "She planted tomatoes, beans and a row of sunflowers behind the shed.",
    "Prices rose by 4.2 per cent in 2019.",
    "Where is the nearest railway station?",
    "The committee postponed its decision until the auditors had finished their report.",
    "He reads to his daughter every evening.",
    "Cold water holds more oxygen than warm water does.",
    "We missed the last bus and had to walk home through the rain.",
    "The new bridge will be opened to traffic next spring.",
    "Nobody knew who had left the window open.",
]
CALIBRATION_SENTENCES = 4


def session_of(model: Path | onnx.ModelProto, optimises: bool = True) -> Callable[[Arrays], Arrays]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if not optimises:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model if isinstance(model, Path) else model.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(None, inputs), strict=True))


class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, crops: Iterable[npt.NDArray[np.float32]]) -> None:
        self.crops = iter(crops)

    def get_next(self) -> Arrays | None:
        return next(({"image": crop} for crop in self.crops), None)


class Study:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.options: dict[str, Any] = {"device": arguments.device, "effort": arguments.effort}

    def made(self, name: str, write: Callable[[Path], object]) -> Path:
        path: Path = self.arguments.folder / f"trained-{name}"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as draft:
                write(draft)
        return path

    def resnet(self) -> Path:
        return self.made("resnet50.onnx", lambda path: onnx.save(trained_resnet.model(), path))

    def calibration_crops(self) -> Iterable[npt.NDArray[np.float32]]:
        return itertools.islice(
            trained_resnet.crops(trained_resnet.photographs(self.arguments.root)[0]), CALIBRATION_CROPS
        )

    def write_test(self, path: Path) -> None:
        truth, kept = session_of(self.resnet()), []
        for crop in trained_resnet.crops(trained_resnet.photographs(self.arguments.root)[1]):
            logits = truth({"image": crop})["logits"]
            if 1 / np.exp(logits - logits.max()).sum() >= LEAST_CONFIDENCE:
                kept.append((crop, logits))
            if len(kept) == TEST_CROPS:
                break
        np.savez(path, crops=[crop for crop, _ in kept], logits=[logits for _, logits in kept])

    def quantized(self, form: str) -> Path:
        """By ONNX Runtime's static quantiser, with a scale for each channel of the weights."""

        def write(path: Path) -> None:
            quantization.quantize_static(
                *(self.resnet(), path, Reader(self.calibration_crops()), quantization.QuantFormat[form]),
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
            )

        return self.made(f"resnet50-{form}.onnx", write)

    def resnet50(self) -> None:
        with np.load(self.made("test.npz", self.write_test)) as test:
            crops, truths = test["crops"], test["logits"]

        def report(title: str, run: Callable[[Arrays], Arrays], note: str = "") -> None:
            logits = np.array([run({"image": crop})["logits"] for crop in crops])
            agreement = np.mean(logits.argmax(-1) == truths.argmax(-1))
            errors = np.abs(logits - truths).max(-1) / np.abs(truths).max(-1)
            print(f"| {title} | {agreement:.1%} | {np.median(errors):.3f} | {errors.max():.3f} | {note} |", flush=True)

        print(f"| On {len(crops)} crops | Same top class | Median error | Worst error | |\n|---|--:|--:|--:|---|")
        report("ONNX Runtime, static", session_of(self.quantized("QDQ")))
        builds: dict[str, dict[str, Any]] = {
            f"int8, {method}": {"calibration": method} for method in self.arguments.methods
        }
        builds |= {f"--max-error {error}": {"max_error": error} for error in self.arguments.max_error}
        for title, options in builds.items():
            start = time.perf_counter()
            engine = eaves.build(
                self.resnet(), precision="int8", calibrate=self.calibration_crops(), **options, **self.options
            )
            note = f"built in {time.perf_counter() - start:.0f} s"
            if budget := engine.budget:
                note += f", held out {budget.held_out_error:.3f}, {dict(Counter(it.precision for it in budget.layers))}"
            report(title, engine.run, note)

    def layers(self) -> None:
        for form in ("QDQ", "QOperator"):
            apart = steps_apart(
                onnx.load(self.quantized(form)),
                {"image": next(trained_resnet.crops(trained_resnet.photographs(self.arguments.root)[1][2:3]))},
                lambda model, inputs: eaves.build(model, precision="fp32", **self.options).run(inputs),
                lambda model, inputs: session_of(model, optimises=False)(inputs),
            )
            print(f"{form}: {len(apart)} tensors of codes; the most steps apart: {max(apart.values())}")

    def in_fp16(
        self, name: str, length: dict[str, Any], samples: list[Arrays] | None = None
    ) -> Callable[[Arrays], Arrays]:
        model = onnx.load(self.arguments.models / f"{name}.onnx")
        if self.arguments.device == "cpu":
            os.environ["EAVES_CPU_FP16"] = "1"
            multiplied = {node.input[1] for node in model.graph.node if node.op_type in ("MatMul", "Gemm")}
            for weights in model.graph.initializer:
                if weights.name in multiplied:
                    rounded = onnx.numpy_helper.to_array(weights).astype(np.float16).astype(np.float32)
                    weights.CopyFrom(onnx.numpy_helper.from_array(rounded, weights.name))
        dims = {"batch_size": 1} | length
        return eaves.build(model, precision="fp16", dims=dims, calibrate=samples, **self.options).run

    def minilm(self) -> None:
        requests = [
            request | {"token_type_ids": 0 * request["input_ids"]}
            for request in encoded("sentence-transformers/all-MiniLM-L6-v2", SENTENCES)
        ]
        runs = (
            session_of(self.arguments.models / "minilm.onnx"),
            self.in_fp16("minilm", {"sequence_length": (1, 16, 128)}),
        )
        exact, narrow = (np.array([run(it)["last_hidden_state"][0].mean(0) for it in requests]) for run in runs)
        cosines = (exact * narrow).sum(1) / np.linalg.norm(exact, axis=1) / np.linalg.norm(narrow, axis=1)
        print(f"MiniLM in FP16: the least cosine of {len(cosines)} sentences is {cosines.min():.7f}")

    def t5(self) -> None:
        requests = encoded("google-t5/t5-small", [f"translate English to German: {it}" for it in SENTENCES])
        encode, decode = (session_of(self.arguments.models / f"t5_{part}.onnx") for part in ("encoder", "decoder"))
        translations = [translate(request, encode, decode) for request in requests]
        lengths = {"encoder_sequence_length": (1, 16, 64)}, {"decoder_sequence_length": (1, 16, 64)}
        for title, count in (("without samples", 0), ("with samples", CALIBRATION_SENTENCES)):
            narrow_encode = self.in_fp16("t5_encoder", lengths[0], requests[:count] or None)
            narrow_decode = self.in_fp16("t5_decoder", lengths[0] | lengths[1], translations[:count] or None)
            errors, same = [], []
            for request, translation in list(zip(requests, translations, strict=True))[CALIBRATION_SENTENCES:]:
                states = narrow_encode(request)["last_hidden_state"]
                logits = narrow_decode(translation | {"encoder_hidden_states": states})["logits"]
                exact = decode(translation)["logits"]
                errors.append(relative_error(logits, exact))
                same += list(logits.argmax(-1)[0] == exact.argmax(-1)[0])
            print(f"t5-small in FP16, {title}: relative L2 {max(errors):.1e}; {sum(same)} of {len(same)} tokens agree")


def encoded(repository: str, sentences: list[str]) -> list[Arrays]:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokens = (np.array([it.ids[: sum(it.attention_mask)]]) for it in map(tokenizer.encode, sentences))
    return [{"input_ids": ids, "attention_mask": np.ones_like(ids)} for ids in tokens]


def translate(request: Arrays, encode: Callable[[Arrays], Arrays], decode: Callable[[Arrays], Arrays]) -> Arrays:
    """The decoder's inputs for the last token of the greedy translation."""
    start, end = 0, 1
    inputs = {
        "input_ids": np.array([[start]]),
        "encoder_hidden_states": encode(request)["last_hidden_state"],
        "encoder_attention_mask": request["attention_mask"],
    }
    while (token := decode(inputs)["logits"][:, -1:].argmax(-1)) != end and inputs["input_ids"].size < 64:
        inputs["input_ids"] = np.concatenate([inputs["input_ids"], token], 1)
    return inputs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("studies", nargs="+", choices=["resnet50", "layers", "minilm", "t5"])
    parser.add_argument("--device", default="cuda", help="default: cuda")
    parser.add_argument("--effort", type=int, default=2, help="how long eaves tunes (default: 2)")
    parser.add_argument("--methods", nargs="*", default=["mse"], help="of calibration (default: mse)")
    parser.add_argument("--max-error", nargs="*", type=float, default=[], help="budgets to try")
    parser.add_argument("--root", type=Path, default=Path("/"), help="where the Debian packages are unpacked")
    parser.add_argument("--models", type=Path, default=ROOT / ".cache/models", help="the exported text models")
    parser.add_argument("--folder", type=Path, default=ROOT / ".cache/bench", help="where models and crops are kept")
    arguments = parser.parse_args()
    for name in arguments.studies:
        getattr(Study(arguments), name)()


if __name__ == "__main__":
    main()
