#!/usr/bin/env python3
"""Runs clang-tidy on the sources under the given paths (default: all of ours), skipping those that passed before.

Most of a source's time goes into its headers. So those are precompiled, and several sources are checked as one
translation unit. A batch that does not compile, as when its sources use one name, is halved.

A pass is remembered in the user's cache folder, under a hash of the tool, its settings, the source's flags, the source
and every project header that it reaches.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PASSES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "eaves-tidy"
# From version 22 on, checks skip the system's headers, which makes them several times faster.
TIDY, CLANG = "clang-tidy-22", "clang++-22"
BATCH_SIZE = 12

INCLUDE = re.compile(r'^#include "(.+?)"', re.MULTILINE)
# Formatted code declares a namespace's members, and nothing else, at the start of a line.
DECLARED = re.compile(
    r"^(?!namespace|using namespace|template|TEST)[\w\[][^(=;{\n]*?[ *&](\w+)(?:[(;\[]| ?[={]| : )", re.MULTILINE
)


class Source:
    """A file, with those of its flags that change its meaning. The build reports the compiler's warnings."""

    def __init__(self, entry: dict[str, str]) -> None:
        self.path = Path(entry["file"]).resolve()
        self.suite = self.path.parent if self.path.is_relative_to(ROOT / "tests") else None  # Each is its own program.
        self.flags = ["-w"]
        self.precompiled = ""
        for word, following in pairwise(shlex.split(entry["command"])):
            if word.startswith(("-D", "-I", "-std=", "-march=")):
                self.flags.append(word)
            elif word == "-isystem":
                self.flags += [word, following]
            elif word == "-include":
                self.precompiled = following

    @cached_property
    def texts(self) -> list[str]:
        """Its text, and that of each header that it includes in quotes, however indirectly."""
        folders = [Path(flag[2:]) for flag in self.flags if flag.startswith("-I")]
        files, texts = [self.path], []
        for file in files:
            texts.append(file.read_text())
            for name in INCLUDE.findall(texts[-1]):
                header = next((path for folder in (file.parent, *folders) if (path := folder / name).is_file()), None)
                if header and header not in files:
                    files.append(header)
        return texts

    @cached_property
    def names(self) -> set[str]:
        return {name for text in self.texts for name in DECLARED.findall(text)}

    @cached_property
    def private_names(self) -> set[str]:
        return set(DECLARED.findall(self.texts[0])).difference(*map(DECLARED.findall, self.texts[1:]))

    def goes_with(self, other: Source) -> bool:
        """A guess at whether the two compile as one. A wrong one only costs time."""
        clash = self.private_names & other.names or other.private_names & self.names
        alike = (self.suite, self.flags, self.precompiled) == (other.suite, other.flags, other.precompiled)
        return alike and not clash

    def record(self, settings: str) -> Path:
        key = json.dumps([settings, self.flags, self.texts]).replace(str(ROOT), "")
        return PASSES / hashlib.sha256(key.encode()).hexdigest()


def precompile(maker: Source) -> None:
    """Does with Clang what `maker` does with GCC in the build, unless the result is newer than the build's own."""
    ours, theirs = Path(f"{maker.precompiled}.tidy"), Path(f"{maker.precompiled}.gch")
    if not (ours.exists() and theirs.exists() and ours.stat().st_mtime > theirs.stat().st_mtime):
        options = ["-fpch-instantiate-templates", "-x", "c++-header", maker.precompiled, "-o", str(ours)]
        subprocess.run([CLANG, *maker.flags, *options], check=True)


def batches_of(sources: list[Source]) -> list[list[Source]]:
    batches: list[list[Source]] = []
    for source in sources:
        fitting = (batch for batch in batches if len(batch) < BATCH_SIZE and all(map(source.goes_with, batch)))
        if batch := next(fitting, None):
            batch.append(source)
        else:
            batches.append([source])
    return batches


def check(batch: list[Source], settings: str) -> bool:
    """Prints the findings, and returns whether there were none."""
    first = batch[0]
    header = ["-include-pch", f"{first.precompiled}.tidy"] if first.precompiled else []
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as unit:
        unit.writelines(f'#include "{source.path}"\n' for source in batch)
        unit.flush()
        command = [TIDY, "--quiet", f"--config-file={ROOT}/.clang-tidy", unit.name, "--", *first.flags, *header]
        done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode == 0:
        for source in batch:
            source.record(settings).touch()
        return True
    if (half := len(batch) // 2) and "[clang-diagnostic-error]" in done.stdout:
        return check(batch[:half], settings) & check(batch[half:], settings)
    print(done.stdout or done.stderr, flush=True)
    return False


def main() -> int:
    wanted = [Path(path).resolve() for path in sys.argv[1:]] or [ROOT / "src", ROOT / "python", ROOT / "tests"]
    everything = [Source(entry) for entry in json.loads((ROOT / "build/compile_commands.json").read_text())]
    sources = [source for source in everything if any(map(source.path.is_relative_to, wanted))]
    version = subprocess.run([TIDY, "--version"], capture_output=True, text=True, check=True).stdout
    settings = version + (ROOT / ".clang-tidy").read_text()

    PASSES.mkdir(parents=True, exist_ok=True)
    unchecked = [source for source in sources if not source.record(settings).exists()]
    needed = {source.precompiled for source in unchecked}
    makers = [source for source in everything if source.path.stem == "cmake_pch.hxx" and source.precompiled in needed]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(precompile, makers))
        passed = list(pool.map(lambda batch: check(batch, settings), batches_of(unchecked)))
    print(f"clang-tidy: {len(sources)} files, {'no findings' if all(passed) else 'findings above'}")
    return 0 if sources and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
