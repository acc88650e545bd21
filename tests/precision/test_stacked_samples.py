"""Samples that are stacked in one file are read one at a time."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import eaves as library
from conftest import BINARY
from precision_models import DENSE, normal, parse

SIDE = 1024
WIDE = parse(f"(float[1, {SIDE}, {SIDE}] x) => (float[1, {SIDE}, {SIDE}] y) {{ y = Relu(x) }}")
SAMPLE_BYTES = 4 * SIDE * SIDE
MANY = 24
# A process starts with its parent's peak, so this small one comes between.
PEAK_KIB = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


@pytest.fixture(scope="module")
def archives(tmp_path_factory):
    paths = [tmp_path_factory.mktemp("samples") / "data.npz" for _ in range(2)]
    for path, count in zip(paths, (2, MANY), strict=True):
        np.savez_compressed(path, x=np.broadcast_to(np.float32(0), (count, SIDE, SIDE)))
    return paths


def test_the_command_holds_little_of_a_compressed_file(eaves, archives):
    build = BINARY, "build", eaves.file_of(WIDE), "-o", eaves.folder / "e", "--device", "cpu", "--effort", "0"
    few, many = (
        int(subprocess.check_output([sys.executable, "-S", "-c", PEAK_KIB, *build, "--calibrate", path]))
        for path in archives
    )
    assert (many - few) * 1024 < MANY * SAMPLE_BYTES / 3


def test_so_does_python(archives):
    tracemalloc.start()
    try:
        with np.load(archives[1]) as samples:
            assert library.calibrate(WIDE, samples, device="cpu").samples == MANY
        assert tracemalloc.get_traced_memory()[1] < MANY * SAMPLE_BYTES / 3
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("stored", [np.asarray, np.asfortranarray, lambda x: x.astype(">f4")])
def test_each_way_of_storing_gives_the_same_samples(eaves, save, stored):
    x, path = normal(9, 64), eaves.folder / "data.npz"
    save(path, x=stored(x))
    eaves.build(DENSE, "--calibrate", path, "--save-scales", "scales.json", "--effort", "0", "--device", "cpu")
    expected = library.calibrate(DENSE, list(x), device="cpu").serialize()
    assert (eaves.folder / "scales.json").read_bytes() == expected
    with np.load(path) as samples:
        assert library.calibrate(DENSE, samples, device="cpu").serialize() == expected


def test_damage_is_found_before_any_sample_is_used(eaves):
    path = eaves.folder / "data.npz"
    np.savez_compressed(path, x=normal(9, 64))
    content = bytearray(path.read_bytes())
    content[-200] ^= 1
    path.write_bytes(content)
    assert "truncated or damaged" in eaves.command("build", DENSE, "-o", "e", "--calibrate", path, status=1).stderr
