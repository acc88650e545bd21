"""What the benchmark scripts share: the networks' files, ONNX Runtime's answers, and calls of the eaves command."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import onnx

import models
import torch_networks

ROOT = Path(__file__).resolve().parents[1]

# The largest relative L2 distance from ONNX Runtime's float32 answer that each precision may have.
ERROR_BOUNDS = {"fp32": 1e-4, "tf32": 2e-3, "fp16": 1e-2, "bf16": 8e-2, "int8": 1e-1, "fp8": 2e-1}
EIGHT_BITS = ("int8", "fp8")


def relative_error(actual: npt.NDArray[Any], expected: npt.NDArray[Any]) -> float:
    """The relative L2 distance; infinite for another shape or type, or for values that are not finite."""
    if actual.shape != expected.shape or actual.dtype != expected.dtype or not np.isfinite(actual).all():
        return float("inf")
    exact = expected.astype(np.float64)
    return float(np.linalg.norm(actual - exact) / np.linalg.norm(exact))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write in place of `path`, so that an interrupted script leaves no half of one to be reused."""
    draft = path.with_stem(f"{path.stem}.{os.getpid()}")
    yield draft
    draft.replace(path)


@dataclass(frozen=True)
class Files:
    """The models, inputs and expected outputs in a folder. Each is made once, and reused by later runs."""

    folder: Path
    small: bool

    def path(self, name: str) -> Path:
        return self.folder / (f"small-{name}" if self.small else name)

    def model(self, network: str) -> Path:
        return self.path(f"{network}.onnx")

    def image(self, network: str, batch: int) -> Path:
        return self.path(f"{network}-{batch}-image.npy")

    def expected(self, network: str, batch: int) -> Path:
        return self.path(f"{network}-{batch}-expected.npz")

    def generated(self, network: str, batch: int) -> npt.NDArray[Any]:
        is_exported = network in torch_networks.NETWORKS
        return torch_networks.example(network, batch) if is_exported else models.image(network, batch, self.small)

    def samples(self, network: str) -> Path:
        """Generated inputs to calibrate on."""
        path = self.path(f"{network}-samples.npy")
        if not path.exists():
            with replacing(path) as draft:
                np.save(draft, self.generated(network, 4))
        return path

    def prepare(self, batches: Mapping[str, Collection[int]]) -> None:
        """Makes what is missing of these networks, side by side: the model, and an answer for each batch listed."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with ProcessPoolExecutor(min(len(batches), len(os.sched_getaffinity(0)))) as pool:
            list(pool.map(self.prepare_one, batches.keys(), batches.values()))

    def prepare_one(self, network: str, batches: Collection[int]) -> None:
        if not self.model(network).exists():
            with replacing(self.model(network)) as draft:
                if network in torch_networks.NETWORKS:
                    torch_networks.export(network, draft)
                else:
                    onnx.save(models.build(network, self.small), draft)
        if missing := [batch for batch in batches if not self.expected(network, batch).exists()]:
            self.write_answers(network, missing)

    def write_answers(self, network: str, batches: list[int]) -> None:
        import onnxruntime  # Only checks need it.

        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = len(os.sched_getaffinity(0))
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Other sessions want the cores.
        session = onnxruntime.InferenceSession(self.model(network), options, providers=["CPUExecutionProvider"])
        names = [output.name for output in session.get_outputs()]
        for batch in batches:
            image = self.generated(network, batch)
            np.save(self.image(network, batch), image)
            with replacing(self.expected(network, batch)) as draft:
                np.savez(
                    draft, **dict(zip(names, session.run(names, {session.get_inputs()[0].name: image}), strict=True))
                )


class Usage(NamedTuple):
    """Of a process: its processor time, and its peak resident memory."""

    seconds: float
    mebibytes: float


def usage_of(*command: object) -> Usage:
    # A child's peak starts at its parent's size, so a small process stands between.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True);"
        "it = resource.getrusage(resource.RUSAGE_CHILDREN); print(it.ru_utime + it.ru_stime, it.ru_maxrss / 1024)"
    )
    return Usage(*map(float, subprocess.check_output([sys.executable, "-c", measure, *map(str, command)]).split()))


class CommandError(Exception):
    """A call of eaves failed or ran out of time."""


@dataclass(frozen=True)
class Eaves:
    binary: Path
    device: str
    timeout: float

    def call(self, *arguments: object, log: Path | None = None) -> str:
        """Returns standard output. Standard error goes to `log`, even if the command hangs."""
        command = [str(word) for word in (self.binary, *arguments, "--device", self.device)]
        try:
            done = subprocess.run(command, capture_output=True, timeout=self.timeout)
            said, output, status = done.stderr, done.stdout, f"exit status {done.returncode}" if done.returncode else ""
        except subprocess.TimeoutExpired as late:
            said, output, status = late.stderr or b"", b"", f"no end after {self.timeout:.0f} s"
        if log:
            log.write_bytes(said + output)
        if status:
            messages = said.decode(errors="replace").strip()
            last = messages[messages.rfind("eaves: error:") :] if "eaves: error:" in messages else messages[-200:]
            raise CommandError(f"{arguments[0]}: {status}: {' '.join(last.split())[:400]}")
        return output.decode()

    def build(self, *arguments: object, log: Path | None = None) -> float:
        """Returns the seconds that the whole command took."""
        start = time.perf_counter()
        self.call("build", *arguments, *(["--verbose"] if log else []), log=log)
        return time.perf_counter() - start

    def bench(self, engine: Path) -> dict[str, Any]:
        return dict(json.loads(self.call("bench", engine, "--json", "--replan", "never")))


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--eaves", type=Path, default=ROOT / "build/bin/eaves", help="the command to measure")
    parser.add_argument("--device", default="cuda", help="default: cuda")
    parser.add_argument("--effort", type=int, help="how long eaves tunes (default: its own)")
    parser.add_argument("--folder", type=Path, default=ROOT / ".cache/bench", help="where models and engines are kept")
    parser.add_argument("--small", action="store_true", help="shrunken networks, to try the script without a GPU")
    parser.add_argument("--timeout", type=float, default=120, help="seconds for each command (default: 120)")
    return parser


def set_up(arguments: argparse.Namespace) -> tuple[Eaves, Files]:
    if not arguments.eaves.is_file():
        raise SystemExit(f"{arguments.eaves} does not exist; run make, or name the command with --eaves")
    eaves = Eaves(arguments.eaves.resolve(), arguments.device, arguments.timeout)
    return eaves, Files(arguments.folder, arguments.small)


def option(flag: str, value: object) -> list[object]:
    """The flag with its value, or nothing for None."""
    return [] if value is None else [flag, value]
