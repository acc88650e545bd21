"""Where the sources and the build are. $EAVES names the command, as for all tests."""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("EAVES", ROOT / "build/bin/eaves")).resolve()


def output_of(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8", **options).stdout


def code_of(path):
    """Without comments, and with single spaces."""
    return re.sub(r"[ \t]+", " ", re.sub(r"/\*.*?\*/|//[^\n]*", "", path.read_text(), flags=re.DOTALL))


def symbols_of(library):
    """The names that a shared library of this build exports, in C++'s spelling."""
    path = next(BINARY.parents[1].rglob(library))
    return [line.split(" ", 2)[2] for line in output_of("nm", "-DC", "--defined-only", path).splitlines()]
