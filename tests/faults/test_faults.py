"""After each fault of the machine the old engine is whole, nothing is left lying about, and the next build succeeds."""

import ctypes
import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from conftest import BINARY

WEIGHTS = np.random.default_rng(0).standard_normal((256, 256), np.float32)
X = np.random.default_rng(1).standard_normal((1, 256), np.float32)
CPU, TARGET, CUDA = ("--device", "cpu"), ("--target", "sm_90"), ("--device", "cuda", "--own-kernels")


@pytest.fixture(scope="session")
def saboteur(tmp_path_factory):
    if shutil.which("cc") is None:
        pytest.skip("needs a C compiler")
    library = tmp_path_factory.mktemp("saboteur") / "saboteur.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("saboteur.c")], check=True)
    return library


class Workshop:
    """A folder with a model, a cache, and an older engine that builds are to replace."""

    def __init__(self, eaves):
        self.eaves, self.cache, self.engine = eaves, eaves.folder / "cache", eaves.folder / "model.engine"
        model = onnx.parser.parse_model(
            '<ir_version: 8, opset_import: ["": 17]> g (float[N, 256] x) => (float[N, 256] y) { y = MatMul(x, w) }'
        )
        model.graph.initializer.append(onnx.numpy_helper.from_array(WEIGHTS, "w"))
        self.old = eaves.build(model, "--device", "reference").read_bytes()

    def start(self, *options, name="model.engine", before=None, **environment):
        command = [BINARY, "build", "model.onnx", "-o", name, "--cache", self.cache, "--effort", "0", *options]
        return subprocess.Popen(
            command,
            cwd=self.eaves.folder,
            env=os.environ | {key: str(value) for key, value in environment.items()},
            preexec_fn=before,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )

    def build(self, *options, status=0, **settings):
        """Returns what the command says."""
        with self.start(*options, **settings) as process:
            said = process.communicate(timeout=300)[1]
        assert process.returncode == status, said
        return said

    def assert_recovers(self, *options):
        assert self.engine.read_bytes() == self.old
        assert "warning" not in self.build(*options)
        self.assert_new_engine_works()

    def assert_new_engine_works(self, name="model.engine"):
        assert (self.eaves.folder / name).read_bytes() != self.old
        np.testing.assert_allclose(self.eaves.run(name, {"x": X}, *CPU)["y"], X @ WEIGHTS, atol=1e-3)

    def litter(self):
        return list(self.eaves.folder.rglob("*.tmp"))

    def entries(self):
        found = [path for path in self.cache.rglob("*") if path.is_file()]
        assert found
        return found


@pytest.fixture
def shop(eaves):
    return Workshop(eaves)


def has_unnamed_files(folder):
    try:
        os.close(os.open(folder, os.O_WRONLY | os.O_TMPFILE))
    except OSError:
        return False
    return True


@pytest.mark.parametrize("after", [0, 100_000])
def test_full_disk(shop, saboteur, after):
    said = shop.build(*CPU, status=1, LD_PRELOAD=saboteur, FAULT="disk-full", FAULT_AFTER=after)
    assert "cannot write 'model.engine': No space left on device; make room" in said
    assert not shop.litter()
    shop.assert_recovers(*CPU)


def test_limit_on_the_size_of_files(shop):
    said = shop.build(*CPU, status=1, before=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)))
    assert "File too large" in said
    shop.assert_recovers(*CPU)


@pytest.mark.parametrize(("fault", "cause"), [("kill", signal.SIGKILL), ("interrupt", signal.SIGINT)])
@pytest.mark.parametrize(
    ("place", "after"),
    [pytest.param(CPU, 100_000, id="saving"), pytest.param(TARGET, 0, id="compiling", marks=pytest.mark.nvrtc)],
)
def test_ended_in_mid_build(shop, saboteur, fault, cause, place, after):
    def heed_ctrl_c():  # A job in the background inherits the opposite.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    shop.build(*place, status=-cause, before=heed_ctrl_c, LD_PRELOAD=saboteur, FAULT=fault, FAULT_AFTER=after)
    assert not shop.litter() or not has_unnamed_files(shop.eaves.folder)
    shop.assert_recovers(*place)


@pytest.mark.nvrtc
def test_builds_share_a_cache_and_a_destination(shop):
    names = ["model.engine", "model.engine", "other.engine"]
    for process in [shop.start(*TARGET, name=name) for name in names]:
        with process:
            said = process.communicate(timeout=300)[1]
        assert process.returncode == 0, said
        assert "warning" not in said
    assert not shop.litter()
    assert shop.engine.read_bytes() == (shop.eaves.folder / "other.engine").read_bytes()
    shop.assert_new_engine_works()


@pytest.mark.nvrtc
@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:]],
    ids=["emptied", "truncated", "flipped"],
)
def test_damaged_cache(shop, damage):
    shop.build(*TARGET, name="sound.engine")
    sound = {path: path.read_bytes() for path in shop.entries()}
    for path, content in sound.items():
        path.write_bytes(damage(content))
    shop.assert_recovers(*TARGET)
    assert shop.engine.read_bytes() == (shop.eaves.folder / "sound.engine").read_bytes()
    assert {path: path.read_bytes() for path in shop.entries()} == sound


@pytest.mark.nvrtc
@pytest.mark.parametrize("kind", ["read-only", "a file"])
def test_cache_that_cannot_be_written(shop, kind):
    def heed_permissions():  # Root ignores them, unless it gives that up.
        drop_from_bounding_set, override_permissions = 24, 1
        ctypes.CDLL(None).prctl(drop_from_bounding_set, override_permissions, 0, 0, 0)

    shop.cache.mkdir(0o555) if kind == "read-only" else shop.cache.touch()
    assert shop.build(*TARGET, before=heed_permissions).count("cannot be written") == 1
    shop.assert_new_engine_works()


@pytest.mark.nvrtc
@pytest.mark.parametrize(
    ("fault", "place", "words"),
    [
        ("no-nvrtc", TARGET, ["needs NVRTC", "CUDA_HOME"]),
        ("old-nvrtc", TARGET, ["sm_90a needs an NVRTC that knows it", "only 10.2"]),
        ("no-driver", CUDA, ["no NVIDIA driver", "--device cpu"]),
        ("old-driver", CUDA, ["driver needs an update", "--device cpu"]),
        ("unready-driver", CUDA, ["driver does not start", "--device cpu"]),
        ("driver-refuses-kernels", CUDA, ["cannot load a kernel", "update the driver"]),
        ("gpu-full", CUDA, ["too little GPU memory", "0 B free of 80.0 GiB"]),
    ],
)
def test_what_a_gpu_build_lacks(shop, saboteur, fault, place, words):
    said = shop.build(*place, status=1, LD_PRELOAD=saboteur, FAULT=fault)
    assert "warning" not in said
    for word in words:
        assert word in said
    shop.assert_recovers(*TARGET)


@pytest.mark.nvrtc
def test_auto_takes_the_cpu_beside_an_old_driver(shop, saboteur):
    assert "using the CPU, because" in shop.build(LD_PRELOAD=saboteur, FAULT="old-driver")
    shop.assert_new_engine_works()


@pytest.mark.gpu
def test_a_real_gpu_runs_out_of_memory(shop):
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["": 17]>
        g (float[N, 1] a, float[1, N] b) => (float[N, N] y) { y = Add(a, b) }"""
    )
    onnx.save(model, shop.eaves.folder / "terabyte.onnx")
    options = ("--dim", "N=500000", "--effort", "0", "--cache", shop.cache, *CUDA)
    assert "memory" in shop.eaves.call("build", "terabyte.onnx", "-o", shop.engine, *options, status=1).stderr
    shop.assert_recovers(*CUDA)
