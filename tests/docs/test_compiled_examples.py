"""Compiles the manual's C++ and C blocks against an installed eaves, by the manual's own commands, and runs them."""

import os
import subprocess

import numpy as np
import onnx
import pytest

from conftest import BINARY, ROOT
from example_files import assert_logits, endless, images, logits_of, normal, provide
from manual import PAGES, blocks, find
from small_models import parse

BUILD = BINARY.parents[1]
BATCH = images(2)

# Each program holds all blocks of its language, so that it is compiled once. A block stands at the @ of its frame,
# which gives the names that it assumes. `pixels` are those of pixels.bin, and `keep` writes floats to result.bin.
LOADED = 'const eaves::Engine engine = eaves::load("model.engine");'
FRAMES = {
    ("cpp-api.md", "BuildOptions options"): "@ keep(logits, 2000);",
    ("cpp-api.md", "enqueue_copy"): LOADED
    + """
        const auto image = eaves::Tensor::borrow(eaves::DType::Float32, {2, 3, 224, 224}, pixels);
        const eaves::DeviceStream queue = engine.create_stream();
        void* stream = queue.handle();
        @
        float logits[2000];
        context.enqueue_copy(logits, out.data(), sizeof logits, stream);
        context.wait();
        keep(logits, 2000);""",
    ("explain.md", "eaves::Explanation"): LOADED + "@",
    ("custom-operators.md", "CustomOperator"): """
        @
        const auto x = eaves::Tensor::borrow(eaves::DType::Float32, {100}, pixels);
        keep(eaves::build("square.onnx").run({{"x", x}}).at("y").data<float>(), 100);""",
    ("faults.md", "CancelWhen"): """
        const eaves::Engine engine = eaves::build("endless.onnx");
        const eaves::NamedTensors inputs = {{"x", eaves::Tensor(eaves::DType::Float32, {1})}};
        const std::atomic<bool> is_stopping = true;
        try { @ } catch (const eaves::Error& error) {
          if (error.kind() == eaves::ErrorKind::Cancelled) puts("cancelled");
        }""",
    ("c-api.md", "eaves_context_run"): "@",
}
PRELUDE = """
#include <stdio.h>
#include <stdlib.h>
#ifdef __cplusplus
#include <atomic>
#include <iostream>
#endif

static float pixels[2 * 3 * 224 * 224];

void keep(const float* values, size_t count) { fwrite(values, sizeof *values, count, fopen("result.bin", "wb")); }

int main(int count, char** words) {
  if (count != 2 || fread(pixels, 1, sizeof pixels, fopen("pixels.bin", "rb")) == 0) return 1;
"""
# For each language: its page, and the file that the command on that page compiles.
PROGRAMS = {"cpp": ("cpp-api.md", "app.cpp"), "c": ("c-api.md", "app.c")}


def program(language):
    """Its argument is the place in FRAMES of the example to run."""
    includes, cases = [], []
    for number, (example, frame) in enumerate(FRAMES.items()):
        if (block := find(*example)).language == language:
            lines = block.text.splitlines()
            includes += [line for line in lines if line.startswith("#include")]
            body = "\n".join(line for line in lines if not line.startswith("#include"))
            cases.append(f"if (atoi(words[1]) == {number}) {{" + frame.replace("@", f"\n{body}\n") + "}")
    return "\n".join([*includes, PRELUDE, *cases, "}"])


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """Builds both, and gives a function that runs one."""
    if not (BUILD / "cmake_install.cmake").exists():
        pytest.skip(f"{BUILD} is no build folder")
    home = tmp_path_factory.mktemp("compiled")
    subprocess.run(["cmake", "--install", BUILD, "--prefix", home / "prefix"], check=True, stdout=subprocess.DEVNULL)
    (packages,) = home.rglob("pkgconfig")
    variables = os.environ | {"PKG_CONFIG_PATH": str(packages), "LD_LIBRARY_PATH": str(packages.parent)}

    def run(command, folder):
        done = subprocess.run(["bash", "-c", command], cwd=folder, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    for language, (page, source) in PROGRAMS.items():
        (home / language).mkdir()
        (home / language / source).write_text(program(language))
        run(find(page, "pkg-config").text, home / language)
    return lambda language, number, folder: run(f"'{home / language}/a.out' {number}", folder)


@pytest.fixture
def run(programs, tmp_path):
    """Runs an example on these pixels, and returns what it prints."""

    def run_example(page, words, pixels=BATCH):
        pixels.tofile(tmp_path / "pixels.bin")
        return programs(find(page, words).language, list(FRAMES).index((page, words)), tmp_path)

    return run_example


def result(folder):
    return np.fromfile(folder / "result.bin", np.float32)


def test_building_and_running(run, tmp_path):
    provide(tmp_path, "model.onnx")
    run("cpp-api.md", "BuildOptions options")
    assert_logits(result(tmp_path).reshape(2, 1000), BATCH)


def test_buffers_on_the_device(run, tmp_path):
    provide(tmp_path, "model.engine")
    run("cpp-api.md", "enqueue_copy")
    assert_logits(result(tmp_path).reshape(2, 1000), BATCH)


def test_explaining(run, tmp_path):
    provide(tmp_path, "model.engine")
    assert "A request takes" in run("explain.md", "eaves::Explanation")


def test_a_custom_operator(run, tmp_path):
    model = parse("(float[100] x) => (float[100] y) { y = com.example.Square(x) }")
    model.opset_import.add(domain="com.example", version=1)
    onnx.save(model, tmp_path / "square.onnx")
    run("custom-operators.md", "CustomOperator", normal(100))
    np.testing.assert_allclose(result(tmp_path), normal(100) ** 2, rtol=1e-6)


def test_cancelling(run, tmp_path):
    onnx.save(endless(), tmp_path / "endless.onnx")
    assert run("faults.md", "CancelWhen") == "cancelled\n"


def test_c(run, tmp_path):
    provide(tmp_path, "model.onnx")
    assert float(run("c-api.md", "eaves_context_run")) == pytest.approx(logits_of(BATCH)[0, 0], abs=1e-2)


def test_every_other_block_is_quoted_from_the_source():
    """The architecture page shows parts of eaves itself, which its build compiles."""
    others = set(blocks(*PROGRAMS)) - {find(*example) for example in FRAMES}
    assert others <= set(PAGES["architecture.md"].blocks), "give each new example a frame and a test"
    source = "".join(path.read_text() for path in ROOT.glob("src/formats/onnx/operators/*.cpp"))
    for block in others:
        assert "".join(block.text.split()) in "".join(source.split()), block
