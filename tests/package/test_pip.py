"""The README's examples in fresh environments. Each case builds the project, so they run only with EAVES_TEST_PIP=1."""

import os
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest

from conftest import ROOT, load_arrays, run_onnxruntime
from small_models import parse

pytestmark = pytest.mark.skipif("EAVES_TEST_PIP" not in os.environ, reason="EAVES_TEST_PIP is not set")
MODEL = parse(
    "(float[N, 3, 224, 224] image) => (float[N, 8, 1, 1] y){ a = Conv(image, w) b = Relu(a) y = GlobalAveragePool(b) }",
    w=np.random.default_rng(0).standard_normal((8, 3, 3, 3), np.float32),
)


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_readme_runs(tmp_path, origin):
    """A git URL gives what is committed."""
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    variables["PATH"] = f"{tmp_path}/env/bin:{os.environ['PATH']}"

    def run(*command):
        return subprocess.run(
            command, cwd=tmp_path, env=variables, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    run(sys.executable, "-m", "venv", "env")
    if origin == "wheel":
        run("pip", "wheel", "--no-deps", ROOT)
        (wheel,) = tmp_path.glob("eaves-*-cp310-abi3-*.whl")
        run("pip", "install", f"{wheel}[cuda]")
        assert re.search(rf"NVRTC +12\.\d+ \({tmp_path}/env/", run("eaves", "--version"))
        assert f"{tmp_path}/env/" in run("python", "-c", "import eaves; print(eaves.survey().libraries)")
    else:
        run("pip", "install", f"git+file://{ROOT}")

    onnx.save(MODEL, tmp_path / "model.onnx")
    images = np.random.default_rng(1).standard_normal((2, 3, 224, 224), np.float32)
    np.save(tmp_path / "batch.npy", images)
    expected = run_onnxruntime(MODEL, {"image": images})["y"]
    readme = (ROOT / "README.md").read_text()
    for command in re.findall(r"^    (eaves .*)", readme, re.MULTILINE):
        run("bash", "-c", command)
    np.testing.assert_allclose(load_arrays(tmp_path / "outputs.npz")["y"], expected, rtol=1e-2)
    example = re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1]
    run("python", "-c", example + "import eaves.tensorrt; np.savez('python.npz', **outputs)")
    np.testing.assert_allclose(load_arrays(tmp_path / "python.npz")["y"], expected, rtol=1e-2)
