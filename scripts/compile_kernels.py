#!/usr/bin/env python3
"""Compiles a kernel of every family for each GPU architecture, without a GPU, and prints which families each has.

The kernels are those of cuda_test's sweep, so a new family needs only its case there. Each --nvrtc names the folder of
another libnvrtc, and the architectures to compile with it:

    scripts/compile_kernels.py --nvrtc old/11.8/lib=37,53,62,72 --nvrtc old/10.2/lib=37

The exit status is 1 if a kernel does not compile, or if no architecture has a family.
"""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ARCHITECTURES = "75,80,86,87,89,90,100,120"


@dataclass(frozen=True)
class Outcome:
    compiler: str
    families: set[str]
    failure: str


def all_families() -> set[str]:
    kernels = (ROOT / "src/backends/cuda/kernels").glob("*.cuh")
    # The sweep has no custom operator, whose source is the user's.
    return {path.stem for path in kernels if "__global__" in path.read_text()} - {"custom"}


def compile_for(test: Path, architecture: str, folder: Path | None) -> Outcome:
    environment = os.environ | {"EAVES_TEST_TARGET": f"sm_{architecture}", "EAVES_TEST_SAMPLE": "1"}
    with tempfile.TemporaryDirectory() as home:
        if folder:
            Path(home, "lib64").symlink_to(folder.resolve())
            environment |= {"CUDA_HOME": home, "LD_LIBRARY_PATH": str(folder.resolve())}
        command = [str(test), "--gtest_filter=*/*", "--gtest_brief=1", "--gtest_fail_fast"]
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    compiled = re.findall(r"^compiled (\w+) with (NVRTC [\d.]+)", done.stdout, re.MULTILINE)
    compiler = compiled[0][1] if compiled else "no NVRTC"
    return Outcome(compiler, {family for family, _ in compiled}, done.stdout[-4000:] if done.returncode else "")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--architectures", default=ARCHITECTURES, help=f"for the usual NVRTC (default: {ARCHITECTURES})"
    )
    parser.add_argument("--nvrtc", action="append", default=[], metavar="FOLDER=N,N")
    parser.add_argument("--test", type=Path, default=ROOT / "build/bin/cuda_test", help="which make test builds")
    arguments = parser.parse_args()
    if not arguments.test.is_file():
        parser.error(f"{arguments.test} does not exist; run make test")
    jobs: list[tuple[str, Path | None]] = [(number, None) for number in arguments.architectures.split(",") if number]
    for word in arguments.nvrtc:
        folder, _, numbers = word.rpartition("=")
        if not folder or not any(Path(folder).glob("libnvrtc.so*")):
            parser.error(f"--nvrtc {word}: write FOLDER=N,N with a folder that holds libnvrtc")
        jobs += [(number, Path(folder)) for number in numbers.split(",")]

    families, seen, failed = all_families(), set(), False
    for architecture, nvrtc in jobs:
        outcome = compile_for(arguments.test, architecture, nvrtc)
        seen |= outcome.families
        failed |= bool(outcome.failure)
        absent = ", ".join(sorted(families - outcome.families)) or "none"
        verdict = f"FAILED\n{outcome.failure}" if outcome.failure else f"{len(outcome.families)}; not used: {absent}"
        print(f"sm_{architecture} with {outcome.compiler}: {verdict}", flush=True)
    if unseen := families - seen:
        print(f"never compiled: {', '.join(sorted(unseen))}")
    return int(failed or bool(unseen))


if __name__ == "__main__":
    sys.exit(main())
