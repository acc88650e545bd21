"""A short, seeded pass of each of libFuzzer's targets, and of scripts/damage.py. scripts/fuzz runs the real thing."""

import os
import random
import subprocess
import sys

import pytest

from conftest import BINARY, ROOT
from damage import damaged
from seeds import all_seeds, write

FUZZER = BINARY.with_name("eaves_fuzz")
COPIES = 600


@pytest.fixture(scope="module")
def seeds():
    return all_seeds()


def replay(target, paths, **environment):
    environment = os.environ | environment | {"EAVES_FUZZ_TARGET": target}
    done = subprocess.run([FUZZER, *paths], env=environment, capture_output=True, errors="replace", timeout=300)
    assert done.returncode == 0, f"{target}: {done.stderr[done.stderr.rfind('Running: ') :]}"
    assert done.stderr.count("Running: ") == len(paths)


@pytest.mark.skipif(not FUZZER.exists(), reason=f"{FUZZER} is not built")
def test_parsers_take_their_seeds_and_survive_damage(seeds, tmp_path):
    for target, contents in seeds.items():
        replay(target, write(tmp_path / "seeds" / target, contents), EAVES_FUZZ_MUST_ACCEPT="1")
        draw = random.Random(target)
        replay(target, write(tmp_path / target, [damaged(draw.choice(contents), draw) for _ in range(COPIES)]))


def test_the_command_survives_damage(seeds, tmp_path):
    models = write(tmp_path, [seeds["onnx"][0], seeds["onnx"][3], *seeds["uff"], *seeds["saved_model"]])
    command = [sys.executable, ROOT / "scripts/damage.py", *models, "--eaves", BINARY, "--keep", tmp_path / "kept"]
    done = subprocess.run([*command, "--copies", "160"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "80 engines: refused" in done.stdout
