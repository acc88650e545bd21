#!/usr/bin/env python3
"""Times eaves on the CPU beside ONNX Runtime and OpenVINO, whichever are installed, at batch 1.

The runtimes take turns, each in a process of its own, and each keeps the median of its best turn: other load on the
machine only ever adds time. The last columns are the faster peer's time over ours, and our distance from the first
peer's answer. With --memory, it gives the peak resident memory of a process that answers one request instead.

With --precision int8, ONNX Runtime's tool quantises each model, and all runtimes run that file. With bf16, only eaves
changes. Both add our own time for the original in float32.
"""

from __future__ import annotations

import importlib
import json
import math
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx

from harness import CommandError, Eaves, argument_parser, option, relative_error, replacing, set_up, usage_of
from models import NETWORKS

Arrays = dict[str, npt.NDArray[Any]]
DEFAULT_NETWORKS = [name for name in NETWORKS if not name.endswith("1080p")]


def onnxruntime(model: Path, inputs: Arrays, threads: int) -> Callable[[], Arrays]:
    ort = importlib.import_module("onnxruntime")
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    for value in onnx.load(model, load_external_data=False).graph.input:
        for axis, size in zip(value.type.tensor_type.shape.dim, inputs[value.name].shape, strict=True):
            if axis.dim_param:
                options.add_free_dimension_override_by_name(axis.dim_param, size)
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda: dict(zip(names, session.run(names, inputs), strict=True))


def openvino(model: Path, inputs: Arrays, threads: int) -> Callable[[], Arrays]:
    core = importlib.import_module("openvino").Core()
    network = core.read_model(model)
    network.reshape({name: list(array.shape) for name, array in inputs.items()})
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    share = {"share_inputs": True, "share_outputs": True}
    return lambda: {port.any_name: array for port, array in request.infer(inputs, **share).items()}


PEERS = {peer.__name__: peer for peer in (onnxruntime, openvino) if find_spec(peer.__name__)}


def time_peer(peer: str, model: Path, inputs: Arrays, threads: int) -> tuple[float, Arrays]:
    """The microseconds of the median run within a second, and the outputs."""
    run = PEERS[peer](model, inputs, threads)
    outputs = {name: array.copy() for name, array in run().items()}
    times: list[float] = []
    while len(times) < 3 or sum(times) < 1:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6, outputs


def random_inputs(model: Path, length: int, shapes: list[str]) -> Arrays:
    """Normal floats, and ones for integers. A free first axis is 1, and any other is `length`, unless `shapes` says."""
    given = {name: [int(size) for size in sizes.split("x")] for name, _, sizes in (s.rpartition("=") for s in shapes)}
    inputs: Arrays = {}
    for value in onnx.load(model, load_external_data=False).graph.input:
        tensor = value.type.tensor_type
        shape = [axis.dim_value or (length if position else 1) for position, axis in enumerate(tensor.shape.dim)]
        shape = given.get(value.name, shape)
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        values = np.random.default_rng(1).standard_normal(shape) if dtype.kind == "f" else np.ones(shape)
        inputs[value.name] = values.astype(dtype)
    return inputs


def quantized(model: Path, folder: Path, arguments: Any) -> Path:
    """With unsigned activations and signed weights by channel, which ONNX Runtime runs fastest."""
    tool = importlib.import_module("onnxruntime.quantization")
    path = folder / f"{model.stem}-int8.onnx"
    if not path.exists():
        samples = iter([random_inputs(model, arguments.length, arguments.shape)])
        reader = SimpleNamespace(get_next=lambda: next(samples, None))
        with replacing(path) as draft:
            tool.quant_pre_process(model, draft, skip_symbolic_shape=True)  # Folds batch norms, among other things.
            tool.quantize_static(draft, draft, reader, per_channel=True, activation_type=tool.QuantType.QUInt8)
    return path


def build(
    eaves: Eaves, model: Path, folder: Path, arguments: Any, precision: str = "auto"
) -> tuple[Path, Arrays, Path]:
    """An engine for random inputs, those, and their file."""
    inputs = random_inputs(model, arguments.length, arguments.shape)
    engine, given = folder / f"cpu-{precision}.engine", folder / "cpu-inputs.npz"
    np.savez(given, allow_pickle=False, **inputs)
    shapes = [f"--shape={name}={'x'.join(map(str, array.shape))}" for name, array in inputs.items()]
    flags = ["--precision", precision, "--cache", "none", *option("--effort", arguments.effort)]
    eaves.build(model, "-o", engine, *shapes, *flags)
    return engine, inputs, given


def compare_memory(eaves: Eaves, model: Path, folder: Path, arguments: Any) -> str:
    """A row of the table. ONNX Runtime is not charged for Python and NumPy."""
    engine, _, given = build(eaves, model, folder, arguments)
    flags = ["-i", given, "--device", "cpu", "--cache", "none", "--threads", arguments.threads]
    peaks = [usage_of(eaves.binary, "run", source, *flags).mebibytes for source in (engine, model)]
    session = (
        "import sys, numpy, onnxruntime as ort; options = ort.SessionOptions();"
        "options.intra_op_num_threads = int(sys.argv[3]);"
        "ort.InferenceSession(sys.argv[1], options).run(None, dict(numpy.load(sys.argv[2])))"
    )
    python = usage_of(sys.executable, "-c", "import numpy").mebibytes
    peaks.append(usage_of(sys.executable, "-c", session, model, given, arguments.threads).mebibytes - python)
    return f"| {model.stem} | {' | '.join(f'{peak:.0f}' for peak in peaks)} |"


def compare_times(eaves: Eaves, model: Path, folder: Path, arguments: Any) -> str:
    """A row of the table."""
    engines = {} if arguments.precision == "fp32" else {"fp32": build(eaves, model, folder, arguments, "fp32")[0]}
    if arguments.precision == "int8":
        model = quantized(model, folder, arguments)
    engine, inputs, given = build(eaves, model, folder, arguments, "bf16" if arguments.precision == "bf16" else "auto")
    engines["eaves"] = engine
    answers = folder / "cpu-outputs.npz"
    eaves.call("run", engine, "-i", given, "-o", answers)

    best = dict.fromkeys([*engines, *PEERS], math.inf)
    expected: Arrays = {}
    for _ in range(arguments.rounds):
        for name, timed in engines.items():
            report = json.loads(eaves.call("bench", timed, "-i", given, "--json", "--threads", arguments.threads))
            best[name] = min(best[name], report["on_device"]["median_us"])
        for peer in PEERS:
            with multiprocessing.Pool(1) as process:  # Its threads end with it, and so cannot spin on.
                microseconds, outputs = process.apply(time_peer, (peer, model, inputs, arguments.threads))
            best[peer] = min(best[peer], microseconds)
            expected = expected or outputs

    with np.load(answers) as actual:
        error = max(relative_error(actual[name], array) for name, array in expected.items())
    lead = min(best[peer] for peer in PEERS) / best["eaves"]
    return f"| {model.stem} | {' | '.join(f'{us / 1e3:.2f}' for us in best.values())} | {lead:.2f} | {error:.0e} |"


def main() -> None:
    parser = argument_parser(__doc__)
    parser.set_defaults(device="cpu")
    parser.add_argument("models", nargs="*", default=DEFAULT_NETWORKS, help="networks by name, or ONNX files")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: all")
    parser.add_argument("--rounds", type=int, default=5, help="turns for each runtime (default: 5)")
    parser.add_argument("--length", type=int, default=128, help="any free size but the batch (default: 128)")
    parser.add_argument("--shape", action="append", default=[], help="an input's, as NAME=1x3x224x224")
    parser.add_argument("--precision", choices=["fp32", "bf16", "int8"], default="fp32", help="default: fp32")
    parser.add_argument("--memory", action="store_true", help="compare peak memory with ONNX Runtime's")
    arguments = parser.parse_args()
    if not PEERS or ((arguments.memory or arguments.precision == "int8") and "onnxruntime" not in PEERS):
        parser.error("there is no peer to compare with; pip install onnxruntime openvino")
    if missing := [name for name in arguments.models if name not in NETWORKS and not Path(name).is_file()]:
        parser.error(f"{', '.join(missing)} is neither a file nor one of {', '.join(NETWORKS)}")
    eaves, files = set_up(arguments)
    files.folder.mkdir(parents=True, exist_ok=True)

    compare, titles = compare_times, ["eaves, ms", *PEERS, "Lead", "Error"]
    if arguments.precision != "fp32":
        titles.insert(0, "eaves in float32, ms")
    if arguments.memory:
        compare, titles = compare_memory, ["eaves from its engine, MiB", "eaves from the model", "onnxruntime"]
    print(f"| Network | {' | '.join(titles)} |\n|---|{'--:|' * len(titles)}")
    for name in arguments.models:
        if name in NETWORKS:
            files.prepare({name: []})
        print(
            compare(eaves, files.model(name) if name in NETWORKS else Path(name), files.folder, arguments), flush=True
        )


if __name__ == "__main__":
    try:
        main()
    except CommandError as error:
        raise SystemExit(str(error)) from None
