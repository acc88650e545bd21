"""Runs the scripts in scripts/, which are written for NVIDIA's packages, with only their imports changed."""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
IMPORTS = {
    "import tensorrt as trt": "import eaves.tensorrt as trt",
    "import tensorflow.contrib.tensorrt as trt": "import eaves.tensorflow as trt",
    "from tensorflow.python.compiler.tensorrt import trt_convert as trt": "import eaves.tensorflow as trt",
}


def run_python(folder, code, *arguments):
    """Returns what it printed, on both streams."""
    paths = [HERE / "stand_in", *filter(None, os.environ.get("PYTHONPATH", "").split(":"))]
    done = subprocess.run(
        [sys.executable, "-X", "faulthandler", "-c", code, *map(str, arguments)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": ":".join(map(os.path.abspath, paths))},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def run_script(folder, name, *arguments):
    imports = IMPORTS | ({"import tensorflow as tf": "import tensorflow.compat.v1 as tf"} if "tf1" in name else {})
    lines = (HERE / "scripts" / name).read_text().splitlines()
    return run_python(folder, "\n".join(imports.get(line, line) for line in lines), *arguments)
