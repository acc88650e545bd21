"""Times eaves on the CPU beside TensorFlow, on Keras's applications at full size, with random weights, at batch 1.

It needs TensorFlow and tf-keras. Each network is written by Keras's `model.export` and by tf-keras's `model.save`, and
both runtimes load that SavedModel. They take turns, and each keeps its fastest run: other load only ever adds time.
"""

from __future__ import annotations

import importlib
import json
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from harness import CommandError, Eaves, argument_parser, option, set_up

NETWORKS = ("ResNet50", "MobileNetV2", "VGG19")
WRITERS = ("keras", "tf_keras")
LEAST_LEAD, MOST_ERROR = 1.3, 1e-4
IMAGE = np.random.default_rng(1).uniform(-1, 1, (1, 224, 224, 3)).astype(np.float32)


def write(network: str, writer: str, folder: Path) -> None:
    """Keras's own random weights make the signal fade, and any runtime would match the constant that is left."""
    model = getattr(importlib.import_module(writer).applications, network)(weights=None, classifier_activation=None)
    random = np.random.default_rng(0)
    weights = []
    for weight in model.weights:
        shape = tuple(weight.shape)
        noise = random.standard_normal(shape, np.float32)
        if len(shape) > 1:
            is_depthwise = len(shape) == 4 and shape[-1] == 1
            weights.append(noise * math.sqrt(1.5 / math.prod(shape[: 2 if is_depthwise else -1])))
        else:
            weights.append(0.05 * noise + ("gamma" in weight.name or "variance" in weight.name))
    model.set_weights(weights)
    draft = folder.with_suffix(".draft")
    if writer == "keras":
        model.export(draft, verbose=False)
    else:
        model.save(draft, save_format="tf")
    draft.rename(folder)


def fastest_us(run: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < 4 or sum(times) < 0.7:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times) * 1e6


def compare(eaves: Eaves, model: Path, arguments: Any) -> bool:
    """Prints a row of the table, and returns whether it meets the targets."""
    tf = importlib.import_module("tensorflow")
    loaded = tf.saved_model.load(model)
    signature = loaded.signatures["serving_default"]
    (name,) = signature.structured_input_signature[1]
    inputs = {name: tf.constant(IMAGE)}
    ((output, expected),) = ((key, tensor.numpy()) for key, tensor in signature(**inputs).items())

    engine, image, answer = (model.with_name(f"keras{suffix}") for suffix in (".engine", ".npy", ".npz"))
    np.save(image, IMAGE)
    eaves.build(model, "-o", engine, f"--shape={name}=1x224x224x3", *option("--effort", arguments.effort))
    eaves.call("run", engine, "-i", image, "-o", answer)
    with np.load(answer) as actual:
        error = np.abs(actual[output] - expected).max() / np.ptp(expected)

    ours = theirs = math.inf
    for _ in range(arguments.rounds):
        ours = min(ours, json.loads(eaves.call("bench", engine, "-i", image, "--json"))["on_device"]["min_us"])
        theirs = min(theirs, fastest_us(lambda: signature(**inputs)[output].numpy()))
    is_met = bool(error <= MOST_ERROR) and theirs >= LEAST_LEAD * ours
    cells = [model.name, f"{ours / 1e3:.1f}", f"{theirs / 1e3:.1f}", f"{theirs / ours:.2f}", f"{error:.0e}"]
    print(f"| {' | '.join(cells)} |{'' if is_met else ' misses a target'}", flush=True)
    return is_met


def main() -> None:
    parser = argument_parser(__doc__)
    parser.set_defaults(device="cpu")
    parser.add_argument("--rows", nargs="+", choices=NETWORKS, default=NETWORKS)
    parser.add_argument("--rounds", type=int, default=3, help="turns for each runtime (default: 3)")
    arguments = parser.parse_args()
    eaves, files = set_up(arguments)
    files.folder.mkdir(parents=True, exist_ok=True)

    print("| Network and writer | eaves, ms | TensorFlow, ms | Lead | Error |\n|---|--:|--:|--:|--:|")
    verdicts = []
    for network in arguments.rows:
        for writer in WRITERS:
            if not (model := files.folder / f"{network}-{writer}").exists():
                write(network, writer, model)
            verdicts.append(compare(eaves, model, arguments))
    raise SystemExit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    try:
        main()
    except CommandError as error:
        raise SystemExit(str(error)) from None
