#!/usr/bin/env python3
"""Gives the command truncated and bit-flipped copies of models and their engines, under caps on memory and time.

    scripts/damage.py ../shared/onnx/trained/*.onnx ../shared/uff/*.uff ../shared/tensorflow/saved-models/*.pb

A model may be followed by options for it, as in "model.onnx --dim height=64". A damaged model goes to
`eaves compare`, which builds and runs it. A damaged engine must be refused. The exit status is 1 if one is not, or
if the command crashes, hangs or blames itself; those copies are kept.
"""

from __future__ import annotations

import argparse
import collections
import random
import resource
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MOST_BYTES, MOST_SECONDS = 2 << 30, 10
QUICKLY = ("--effort", 0, "--cache", "none")


def damaged(whole: bytes, draw: random.Random) -> bytes:
    """Weights fill most of a file, and any bits are good weights. So half of the flips land near its two ends."""
    if draw.random() < 0.25:
        return whole[: draw.randrange(len(whole))]
    content = bytearray(whole)
    for _ in range(draw.choice((1, 1, 2, 8))):
        reach = len(whole) if draw.random() < 0.5 else min(len(whole), 2 ** draw.randint(6, 15))
        position = draw.randrange(reach)
        content[position if draw.random() < 0.5 else -1 - position] ^= 1 << draw.randrange(8)
    return bytes(content) if content != whole else damaged(whole, draw)


def cap() -> None:
    """Processor time, unlike the clock's, does not depend on what else the machine does."""
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS + 1))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


@dataclass(frozen=True)
class Subject:
    """The command is given `path`. For a SavedModel that is a folder, and the damage is to one of its files."""

    path: Path
    options: list[str]
    is_engine: bool = False

    def files(self) -> list[Path]:
        found = [*self.path.glob("saved_model.pb*"), *self.path.glob("variables/*")]
        return sorted(found) if self.path.is_dir() else [self.path]


class Trials:
    def __init__(self, arguments: argparse.Namespace, folder: Path) -> None:
        self.eaves, self.device, self.folder = arguments.eaves, arguments.device, folder

    def call(self, *words: object) -> tuple[str, str]:
        """The outcome in a word, and the command's last line."""
        command = [str(word) for word in (self.eaves, *words, "--device", self.device, "--threads", 1)]
        try:
            done = subprocess.run(command, capture_output=True, preexec_fn=cap, timeout=30 * MOST_SECONDS)
        except subprocess.TimeoutExpired:
            return "HUNG", ""
        outcomes = {0: "accepted", 1: "refused", 2: "refused", 3: "BLAMED ITSELF", -signal.SIGXCPU: "HUNG"}
        return outcomes.get(done.returncode, "CRASHED"), done.stderr.decode(errors="replace").strip().split("\n")[-1]

    def subjects_of(self, line: str, number: int) -> list[Subject]:
        """A copy of the model, and its engine."""
        source, *options = [line] if Path(line).exists() else shlex.split(line)
        copy = self.folder / f"{number}-{Path(source).name}"
        if Path(source).is_dir():
            shutil.copytree(source, copy, copy_function=shutil.copyfile)
        else:
            shutil.copyfile(source, copy)
        model, engine = Subject(copy, options), Subject(Path(f"{copy}.engine"), [], is_engine=True)
        outcome, said = self.call("build", copy, "-o", engine.path, *QUICKLY, *options)
        if outcome != "accepted":
            raise SystemExit(f"{source} does not build even when whole: {said}")
        return [model, engine]

    def attempt(self, subject: Subject) -> tuple[str, str]:
        if not subject.is_engine:
            return self.call("compare", subject.path, *QUICKLY, *subject.options)
        outcome, said = self.call("run", subject.path)
        is_noticed = f"cannot read '{subject.path}'" in said
        return "NOT REFUSED" if outcome.islower() and not is_noticed else outcome, said


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", metavar="MODEL")
    parser.add_argument("--copies", type=int, default=2000, help="in all, half of them engines (default: 2000)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--eaves", type=Path, default=ROOT / "build/bin/eaves", help="the command to try")
    parser.add_argument("--device", default="cpu", help="default: cpu")
    parser.add_argument("--keep", type=Path, default=ROOT / ".cache/damage", help="where failing copies go")
    arguments = parser.parse_args()

    counts: collections.Counter[tuple[str, str]] = collections.Counter()
    with tempfile.TemporaryDirectory() as folder:
        trials = Trials(arguments, Path(folder))
        subjects = [it for number, line in enumerate(arguments.models) for it in trials.subjects_of(line, number)]
        for copy in range(arguments.copies):
            subject, draw = subjects[copy % len(subjects)], random.Random(f"{arguments.seed} {copy}")
            file = draw.choice(subject.files())
            whole = file.read_bytes()
            file.write_bytes(damaged(whole, draw))
            outcome, said = trials.attempt(subject)
            counts["engines" if subject.is_engine else "models", outcome] += 1
            if outcome.isupper():
                arguments.keep.mkdir(parents=True, exist_ok=True)
                kept = shutil.copyfile(file, arguments.keep / f"{copy}-{file.name}")
                print(f"{outcome}: {kept}, of {subject.path.name}: {said}", flush=True)
            file.write_bytes(whole)
    for (kind, outcome), count in sorted(counts.items()):
        print(f"{count:5} {kind}: {outcome}")
    return int(any(outcome.isupper() for _, outcome in counts))


if __name__ == "__main__":
    sys.exit(main())
