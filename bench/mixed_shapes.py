#!/usr/bin/env python3
"""Times bert_base in FP16 with batch 1 to 32 and length 8 to 512 changing on every request, against static engines.

One engine serves the whole range. Its requests cycle through a few shapes that are spread evenly over both sizes, and
each of those also gets an engine of its own. A second run draws 200 shapes at random, to time them when first met.
The model is exported with seeded weights unless --folder has it, which needs PyTorch and transformers.
"""

from __future__ import annotations

import json
import random
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from harness import CommandError, Eaves, argument_parser, option, replacing, set_up

Shape = tuple[int, int]  # Batch and length.

SMALLEST, TUNED_FOR, LARGEST = (1, 8), (16, 256), (32, 512)
RANDOM_REQUESTS = 200


def export(path: Path) -> None:
    import torch
    import transformers

    torch.manual_seed(0)
    module = transformers.BertModel(transformers.BertConfig(return_dict=False)).eval()
    sizes = ({0: "N", 1: "length"},)
    with replacing(path) as draft:
        tokens = torch.randint(30000, (2, 128))
        torch.onnx.export(module, (tokens,), draft, input_names=["input"], dynamic_shapes=sizes, external_data=False)


def spread(count: int) -> list[Shape]:
    """The middles of `count` equal parts of each range, paired at random."""
    batches, lengths = (
        [round(low + (high - low) * (part + 0.5) / count) for part in range(count)]
        for low, high in zip(SMALLEST, LARGEST, strict=True)
    )
    random.Random(1).shuffle(lengths)
    return list(zip(batches, lengths, strict=True))


def dims(*shapes: Shape) -> list[str]:
    batch, length = (",".join(map(str, sizes)) for sizes in zip(*shapes, strict=True))
    return ["--dim", f"N={batch}", "--dim", f"length={length}"]


def bench(eaves: Eaves, engine: Path, *options: object) -> dict[str, Any]:
    return dict(json.loads(eaves.call("bench", engine, "--json", *options)))


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--shapes", type=int, default=8, choices=range(2, 33), metavar="N", help="default: 8")
    parser.add_argument("--jobs", type=int, default=1, help="builds at once; above 1 they disturb each other's timings")
    arguments = parser.parse_args()
    eaves, files = set_up(arguments)
    model = files.path("bert_base_any_length.onnx")
    if not model.exists():
        files.folder.mkdir(parents=True, exist_ok=True)
        export(model)

    def build(name: str, sizes: list[str]) -> Path:
        engine = files.path(f"bert_base-{name}.engine")
        flags = ["--precision", "fp16", "--own-kernels", *option("--effort", arguments.effort)]
        eaves.build(model, "-o", engine, *flags, *sizes)
        return engine

    shapes = spread(arguments.shapes)
    names = ["mixed", *(f"{batch}x{length}" for batch, length in shapes)]
    with ThreadPoolExecutor(arguments.jobs) as pool:
        dynamic, *statics = pool.map(build, names, [dims(SMALLEST, TUNED_FOR, LARGEST), *map(dims, shapes)])

    static_us = [bench(eaves, engine)["back_to_back_us"] for engine in statics]
    for (batch, length), time in zip(shapes, static_us, strict=True):
        print(f"static engine for {batch} x {length}: {time:.1f} us", flush=True)
    mean_us = statistics.mean(static_us)
    turns = [word for shape in shapes for word in ("--profile", *dims(shape))]
    cycled = bench(eaves, dynamic, "--mixed", len(shapes), *turns)
    for title, time in (("in turns", cycled["back_to_back_us"]), ("when first met", cycled["mixed"]["first_pass_us"])):
        print(f"one engine, {title}: {time:.1f} us, {time / mean_us:.2f} times the static engines' mean", flush=True)

    drawn = bench(eaves, dynamic, "--mixed", RANDOM_REQUESTS)
    first_us, later_us = drawn["mixed"]["first_pass_us"], drawn["back_to_back_us"]
    print(f"{RANDOM_REQUESTS} random shapes: {first_us:.1f} us when first met, and {later_us:.1f} us later")
    print(f"activations: {drawn['activation_bytes'] / 2**20:.0f} MiB, on {drawn['device_name']}")


if __name__ == "__main__":
    try:
        main()
    except CommandError as error:
        raise SystemExit(str(error)) from None
