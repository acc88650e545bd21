#!/usr/bin/env python3
"""Runs clang-tidy on the sources under the given paths (default: src), skipping those that passed before.

A pass is remembered in the user's cache folder, under a hash of the tool, its settings, the compile command, the
source and every project header that it reaches.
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
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TIDY = ["clang-tidy-19", "--quiet", "-p", "build", "--extra-arg=-w"]  # The build reports the compiler's warnings.
PASSES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "eaves-tidy"
INCLUDE = re.compile(r'^#include "(.+?)"', re.MULTILINE)


def reached_texts(source: Path, folders: list[Path]) -> list[str]:
    """The text of the source, and of each header that it includes in quotes, however indirectly."""
    files, texts = [source], []
    for file in files:
        texts.append(file.read_text())
        for name in INCLUDE.findall(texts[-1]):
            header = next((path for folder in (file.parent, *folders) if (path := folder / name).is_file()), None)
            if header and header not in files:
                files.append(header)
    return texts


def passes(source: Path, command: str, settings: str) -> bool:
    folders = [Path(word[2:]) for word in shlex.split(command) if word.startswith("-I")]
    key = json.dumps([settings, command.replace(str(ROOT), ""), reached_texts(source, folders)])
    record = PASSES / hashlib.sha256(key.encode()).hexdigest()
    if record.exists():
        return True
    done = subprocess.run([*TIDY, str(source)], cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        print(done.stdout or done.stderr, flush=True)
        return False
    record.touch()
    return True


def main() -> int:
    wanted = [Path(path).resolve() for path in sys.argv[1:]] or [ROOT / "src"]
    entries = json.loads((ROOT / "build/compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in entries}
    sources = [source for source in commands if any(map(source.is_relative_to, wanted))]
    version = subprocess.run([TIDY[0], "--version"], capture_output=True, text=True, check=True).stdout
    settings = json.dumps([version, TIDY, (ROOT / ".clang-tidy").read_text()])

    PASSES.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = sum(pool.map(lambda source: passes(source, commands[source], settings), sources))
    print(f"clang-tidy: {passed} of {len(sources)} files pass")
    return 0 if sources and passed == len(sources) else 1


if __name__ == "__main__":
    sys.exit(main())
