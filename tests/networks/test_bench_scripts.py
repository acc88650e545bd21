import re
import subprocess
import sys

import pytest

from conftest import BINARY, DEVICE, ROOT


def run_script(name, folder, *options):
    shared = ["--small", "--eaves", BINARY, "--device", DEVICE, "--folder", folder, "--effort", "0"]
    return subprocess.run([sys.executable, ROOT / "bench" / name, *shared, *options], capture_output=True, text=True)


def test_table(tmp_path):
    done = run_script("table.py", tmp_path, "--rows", "mobilenet_v2:1", "--precisions", "fp32", "--logs", tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Geometric mean of 1 of 15 tuned rows" in done.stdout
    assert done.stdout.count(" ok |") == 2
    assert "source nodes" in (tmp_path / "mobilenet_v2-1-fp16.log").read_text()


def test_table_goes_on_after_a_failure(tmp_path):
    (tmp_path / "small-fcn.onnx").write_bytes(b"")
    done = run_script("table.py", tmp_path, "--rows", "fcn:1:tf32", "mobilenet_v2:1")
    assert done.returncode == 1
    assert "FAILED build: exit status 1" in done.stdout
    assert "Geometric mean of 1 of 15 tuned rows" in done.stdout


@pytest.mark.parametrize("options", [["--rounds", "1"], ["--memory"]])
def test_cpu(tmp_path, options):
    done = run_script("cpu.py", tmp_path, "fcn", "--device", "cpu", *options)
    assert done.returncode == 0, done.stderr
    assert re.search(r"^\| small-fcn( \| [\d.]+){3}", done.stdout, re.MULTILINE)


def test_build_times(tmp_path):
    done = run_script("build_times.py", tmp_path, "mobilenet_v2")
    assert done.returncode == 0, done.stderr
    assert all(title in done.stdout for title in ("cold build", "from the cache", "once the device is up"))


def test_serving(tmp_path):
    done = run_script("serving.py", tmp_path, "--rows", "fcn:2", "--seconds", "0.01", "--device", "cpu")
    assert done.returncode == 0, done.stderr
    assert all(words in done.stdout for words in ("| fcn, batch 2 |", "| A frame", "by name", "from its ONNX file"))


def test_leaks():
    options = ["--device", "cpu", "--runs", "20000", "--loads", "100"]
    done = subprocess.run([sys.executable, ROOT / "bench/leaks.py", *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "100 loads" in done.stdout
