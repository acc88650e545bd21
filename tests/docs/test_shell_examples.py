"""Runs each `eaves` command of the manual as it is written, on the GPU if there is one, and checks what it gives."""

import json
import os
import re
import shlex
import subprocess

import numpy as np
import onnxruntime
import pytest

import eaves as package
from conftest import ROOT, load_arrays
from example_files import assert_logits, images, provide
from manual import blocks

# Why each other command is not run here, and what runs it. test_references.py checks its targets, paths and flags.
ELSEWHERE = {
    r"(g\+\+|cc) ": "tests/docs/test_compiled_examples.py runs it",
    r"make test\b": "it is what runs this test",
    r"make demo\b": "it downloads weights: test_the_demo runs it on request",
    r"make install\b": "it installs software: tests/package/test_install.py does the same in a folder of its own",
    r"(make wheel|pip install)\b": "it installs software: tests/package/test_pip.py does that on request",
    r"examples/ray_": "it needs Ray: tests/python/test_ray.py runs it where that is installed",
    r"(\S+=\S+ )?\S*python bench/": "it is a benchmark: tests/networks/test_bench_scripts.py runs its small form",
    r"scripts/(compile_kernels.py|standalone|test-arm) ": "it needs other compilers and many minutes: no test runs it",
    r"\S*python tests/explain/readme_picture.py ": "tests/explain/test_page.py runs it where Chromium is installed",
    r"(\S+=\S+ )?\S*python tests/(interface|golden)/": "it writes into the repository: the tests beside it check that",
}
WRITES = ("-o", "--html")


def values_of(words, flag):
    """Those after the flag, up to the next one."""
    rest = words[words.index(flag) + 1 :] if flag in words else []
    return rest[: next((i for i, word in enumerate(rest) if word.startswith("-")), len(rest))]


def check_engine(eaves, words, printed):
    (name,) = values_of(words, "-o")
    engine = package.load(eaves.folder / name)
    if engine.outputs[0].name != "logits":
        eaves.call("compare", name)
        return
    batch = images(engine.inputs[0].shape[0].min, seed=1)
    error = 0.1 if "--calibrate" in words else 1e-2
    assert_logits(engine.run({"image": batch})["logits"], batch, seed=int(words[0] == "refit"), error=error)


def check_run(eaves, words, printed):
    """The reference device gives the same."""
    saved = [load_arrays(eaves.folder / name) for name in values_of(words, "-o")]
    expected = eaves.call(*words, "--device", "reference").stdout
    assert [row.split()[0] for row in printed.splitlines()[:2]] == [row.split()[0] for row in expected.splitlines()[:2]]
    assert saved or printed
    for actual, name in zip(saved, values_of(words, "-o"), strict=True):
        for tensor, array in load_arrays(eaves.folder / name).items():
            np.testing.assert_allclose(actual[tensor], array, rtol=0, atol=1e-2 * np.abs(array).max(), strict=True)


def check_bench(eaves, words, printed):
    assert json.loads(printed)["median_us"] > 0 if "--json" in words else "back to back" in printed


def check_explain(eaves, words, printed):
    assert printed.startswith(words[1])
    assert re.search(r"^ +floor |  floor\b", printed, re.MULTILINE)
    for page in values_of(words, "--html"):
        assert (eaves.folder / page).read_text(encoding="utf-8").lower().startswith("<!doctype html>")


def check_compare(eaves, words, printed):
    assert "The outputs agree" in printed


def check_inspect(eaves, words, printed):
    assert re.search("^supported +yes", printed, re.MULTILINE)


def check_extract(eaves, words, printed):
    (name,) = values_of(words, "-o")
    part = onnxruntime.InferenceSession(eaves.folder / name)
    for flag, tensors in {"--from": part.get_inputs(), "--to": part.get_outputs()}.items():
        assert flag not in words or values_of(words, flag) == [tensor.name for tensor in tensors]


CHECKS = {
    "build": check_engine,
    "refit": check_engine,
    "run": check_run,
    "bench": check_bench,
    "explain": check_explain,
    "compare": check_compare,
    "inspect": check_inspect,
    "extract": check_extract,
}


def examples_in(block):
    """A synopsis is none."""
    return [(line, shown) for line, shown in block.commands() if line.startswith("eaves ") and "MODEL" not in line]


@pytest.mark.parametrize(
    "block",
    [
        pytest.param(block, id=str(block), marks=[pytest.mark.nvrtc] if "--target" in block.text else [])
        for block in blocks("sh", "console")
        if examples_in(block)
    ],
)
def test_commands(eaves, block):
    for line, shown in examples_in(block):
        words = shlex.split(line, comments=True)[1:]
        written = [name for flag in WRITES for name in values_of(words, flag)]
        provide(eaves.folder, *(word.rpartition("=")[2] for word in words if word not in written))
        printed = eaves.call(*words).stdout
        CHECKS[words[0]](eaves, words, printed)
        # The figures that a page shows are those of a real model, so only how its output starts can be compared.
        titles = [row.split()[:2] for row in shown if row[:1].isalpha()]
        assert not titles or titles[0] in [row.split()[:2] for row in printed.splitlines()]


def test_every_other_command_is_accounted_for():
    others = [
        line for block in blocks("sh", "console") for line, _ in block.commands() if not line.startswith("eaves ")
    ]
    assert [line for line in others if not any(re.match(start, line) for start in ELSEWHERE)] == []
    assert [start for start in ELSEWHERE if not any(re.match(start, line) for line in others)] == []
    for test in re.findall(r"tests/\S+", " ".join(ELSEWHERE.values())):
        assert (ROOT / test).exists()


@pytest.mark.skipif("EAVES_TEST_DEMO" not in os.environ, reason="EAVES_TEST_DEMO is not set")
def test_the_demo():
    """Its photograph shows a cup of coffee."""
    printed = subprocess.run(["make", "demo"], cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert re.search(r"^class .* label\n.* (espresso|cup)$", printed, re.MULTILINE)
