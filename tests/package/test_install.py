"""Programs in C++ and C, built against what `cmake --install` writes."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from conftest import BINARY
from small_models import parse

BUILD = BINARY.parents[1]
CONSUMER = Path(__file__).resolve().parent / "consumer"
pytestmark = pytest.mark.skipif(not (BUILD / "cmake_install.cmake").exists(), reason=f"{BUILD} is no build folder")


def output_of(*command, **variables):
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """It has been moved since it was installed."""
    folder = tmp_path_factory.mktemp("package")
    output_of("cmake", "--install", BUILD, "--prefix", folder / "installed")
    return (folder / "installed").rename(folder / "moved")


@pytest.fixture
def models(tmp_path):
    for factor in (2, 3):
        model = parse("(float[N, 2] x) => (float[N, 2] y) { y = MatMul(x, w) }", w=factor * np.eye(2, dtype=np.float32))
        onnx.save(model, tmp_path / f"{factor}.onnx")
    return tmp_path / "2.onnx", tmp_path / "3.onnx"


def test_find_package(prefix, models, tmp_path):
    output_of("cmake", "-S", CONSUMER, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", tmp_path)
    assert output_of(tmp_path / "in_cpp", *models) == output_of(tmp_path / "in_c", *models) == "8\n"
    assert re.findall(r"\[(libeaves.*)\]", output_of("readelf", "--dynamic", tmp_path / "in_c")) == ["libeaves_c.so.1"]
    assert output_of(prefix / "bin/eaves", "--version").startswith("eaves ")


@pytest.mark.parametrize(
    ("package", "compiler", "source"), [("eaves", "c++ -std=c++17", "main.cpp"), ("eaves-c", "cc -std=c99", "main.c")]
)
def test_pkg_config(prefix, models, tmp_path, package, compiler, source):
    (folder,) = prefix.rglob("pkgconfig")
    flags = output_of("pkg-config", "--cflags", "--libs", package, PKG_CONFIG_PATH=folder).split()
    strictly = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
    output_of(*compiler.split(), *strictly, CONSUMER / source, *flags, "-o", tmp_path / "app")
    assert output_of(tmp_path / "app", *models, LD_LIBRARY_PATH=folder.parent) == "8\n"


def test_the_c_library_exports_what_its_header_declares(prefix):
    (library,) = prefix.rglob("libeaves_c.so.1")
    exported = re.findall(r" T (\w+)@@EAVES_1", output_of("nm", "--dynamic", "--defined-only", library))
    assert sorted(exported) == sorted(
        re.findall(r"^EAVES_C_API .*?(\w+)\(", (prefix / "include/eaves/c.h").read_text(), re.M)
    )
