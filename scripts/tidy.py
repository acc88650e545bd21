#!/usr/bin/env python3
"""Runs clang-tidy on the sources under the given paths (default: all of ours), skipping those that passed before.

A pass is remembered in the user's cache folder, under a hash of the tool, its settings, the source's flags, the source
and every project header that it reaches. Clang cannot read GCC's precompiled headers, so it makes its own.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PASSES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "eaves-tidy"
# From version 22 on, checks skip the system's headers, which makes them several times faster.
TIDY, CLANG = "clang-tidy-22", "clang++-22"
INCLUDE = re.compile(r'^#include "(.+?)"', re.MULTILINE)


@dataclass(frozen=True)
class Unit:
    """A source, with those of its flags that change its meaning. The build reports the compiler's warnings."""

    source: Path
    flags: list[str]
    precompiled: Path | None

    @staticmethod
    def of(entry: dict[str, str]) -> Unit:
        flags, precompiled = ["-w"], None
        for word, following in pairwise(shlex.split(entry["command"])):
            if word.startswith(("-D", "-I", "-std=")):
                flags.append(word)
            elif word == "-isystem":
                flags += [word, following]
            elif word == "-include":
                precompiled = Path(following)
        return Unit(Path(entry["file"]).resolve(), flags, precompiled)

    def texts(self) -> list[str]:
        """The text of the source, and of each header that it includes in quotes, however indirectly."""
        folders = [Path(flag[2:]) for flag in self.flags if flag.startswith("-I")]
        files, texts = [self.source], []
        for file in files:
            texts.append(file.read_text())
            for name in INCLUDE.findall(texts[-1]):
                header = next((path for folder in (file.parent, *folders) if (path := folder / name).is_file()), None)
                if header and header not in files:
                    files.append(header)
        return texts


def precompile(unit: Unit) -> None:
    """Does with Clang what `unit` does in the build, unless the result is newer than the build's own."""
    ours, theirs = Path(f"{unit.precompiled}.tidy"), Path(f"{unit.precompiled}.gch")
    if not (ours.exists() and theirs.exists() and ours.stat().st_mtime > theirs.stat().st_mtime):
        options = ["-fpch-instantiate-templates", "-x", "c++-header", str(unit.precompiled), "-o", str(ours)]
        subprocess.run([CLANG, *unit.flags, *options], check=True)


def passes(unit: Unit, settings: str) -> bool:
    key = json.dumps([settings, unit.flags, unit.texts()]).replace(str(ROOT), "")
    record = PASSES / hashlib.sha256(key.encode()).hexdigest()
    if record.exists():
        return True
    header = ["-include-pch", f"{unit.precompiled}.tidy"] if unit.precompiled else []
    done = subprocess.run([TIDY, "--quiet", unit.source, "--", *unit.flags, *header], capture_output=True, text=True)
    if done.returncode:
        print(done.stdout or done.stderr, flush=True)
        return False
    record.touch()
    return True


def main() -> int:
    wanted = [Path(path).resolve() for path in sys.argv[1:]] or [ROOT / "src", ROOT / "python", ROOT / "tests"]
    everything = [Unit.of(entry) for entry in json.loads((ROOT / "build/compile_commands.json").read_text())]
    units = [unit for unit in everything if any(map(unit.source.is_relative_to, wanted))]
    version = subprocess.run([TIDY, "--version"], capture_output=True, text=True, check=True).stdout
    settings = version + (ROOT / ".clang-tidy").read_text()

    PASSES.mkdir(parents=True, exist_ok=True)
    needed = {unit.precompiled for unit in units}
    makers = [unit for unit in everything if unit.source.name == "cmake_pch.hxx.cxx" and unit.precompiled in needed]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(precompile, makers))
        passed = sum(pool.map(lambda unit: passes(unit, settings), units))
    print(f"clang-tidy: {passed} of {len(units)} files pass")
    return 0 if units and passed == len(units) else 1


if __name__ == "__main__":
    sys.exit(main())
