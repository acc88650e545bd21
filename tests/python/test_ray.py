"""The two examples, on a Ray cluster of this machine's own. `make test-ray` installs Ray, and runs them."""

import io
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import eaves
from conftest import ROOT
from small_models import LAYER, assert_layer, rows

EXAMPLES = ROOT / "examples"
SAMPLES = rows(203)


@pytest.fixture(scope="module")
def ray(tmp_path_factory):
    """Listens on the loopback address alone, and talks to nothing else."""
    home = tmp_path_factory.mktemp("home")
    # Without this file Ray asks the metadata services of three clouds where it is, even with its statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # On Linux too, this is what chooses the loopback.
        patch.setenv("RAY_worker_niceness", "0")  # At Ray's own priority, workers starve on a busy machine.
        patch.setenv("PYTHONPATH", str(EXAMPLES), prepend=os.pathsep)
        patch.syspath_prepend(EXAMPLES)
        ray = pytest.importorskip("ray")
        cluster = ray.init("local", num_cpus=3, num_gpus=0, include_dashboard=False, object_store_memory=200 << 20)
        patch.setenv("RAY_ADDRESS", cluster.address_info["address"])
        yield ray
        ray.shutdown()


@pytest.fixture(scope="module")
def engine_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("engine") / "layer.engine"
    eaves.build(LAYER, device="cpu", effort=0, dims={"N": (1, 8, 8)}).save(path)
    return path


def dataset(ray):
    return ray.data.from_items([{"id": i, "x": x} for i, x in enumerate(SAMPLES)], override_num_blocks=12)


def assert_all_rows(results, engine_file):
    results = sorted(results, key=lambda row: row["id"])
    assert [row["id"] for row in results] == list(range(len(SAMPLES)))
    outputs = np.stack([row["y"] for row in results])
    assert_layer(outputs, SAMPLES)
    engine = eaves.load(engine_file, device="cpu")
    np.testing.assert_array_equal(outputs, [engine.run({"x": x[None]})["y"][0] for x in SAMPLES])


def test_batch_inference_gives_the_outputs_of_one_process(ray, engine_file, tmp_path, monkeypatch):
    import ray_batch

    parquet = pytest.importorskip("pyarrow.parquet")
    (tmp_path / "samples").mkdir()
    for part, table in enumerate(ray.get(dataset(ray).to_arrow_refs())):
        parquet.write_table(table, tmp_path / f"samples/{part}.parquet")
    words = [engine_file, tmp_path / "samples", tmp_path / "results", "--device", "cpu"]
    monkeypatch.setattr(sys, "argv", ["ray_batch.py", *map(str, words)])
    monkeypatch.setattr(ray, "init", lambda: None)  # This process has joined already.
    ray_batch.main()
    assert_all_rows(ray.data.read_parquet(tmp_path / "results").take_all(), engine_file)


def test_no_row_is_lost_when_a_worker_is_killed(ray, engine_file, tmp_path, monkeypatch):
    import ray_batch

    victim, roll = tmp_path / "victim", tmp_path / "roll"
    roll.mkdir()

    class Mortal(ray_batch.Predictor):
        def __call__(self, batch):
            (roll / str(os.getpid())).touch()
            deadline = time.monotonic() + 120
            while len(list(roll.iterdir())) < 2:
                assert time.monotonic() < deadline, "the other worker gets no rows"
                time.sleep(0.1)
            outputs = super().__call__(batch)
            if 100 in outputs["id"] and not victim.exists():
                victim.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return outputs

    monkeypatch.setattr(ray_batch, "Predictor", Mortal)
    results = ray_batch.predict(eaves.load(engine_file, device="cpu", threads=1), dataset(ray), workers=2).take_all()
    assert_all_rows(results, engine_file)
    assert victim.exists()


def post(url, body):
    """The status, the headers and the body of the answer."""
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, body, timeout=60) as answer:
            return answer.status, answer.headers, answer.read()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.headers, refusal.read()


def npz(**arrays):
    body = io.BytesIO()
    np.savez(body, **arrays)
    return body.getvalue()


@pytest.fixture
def url(ray, engine_file):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--port", str(port), "--wait-ms", "200"]
    command = [sys.executable, EXAMPLES / "ray_serve.py", engine_file, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any("Serving at" in line for line in server.stdout), "the server did not start"
            yield f"http://127.0.0.1:{port}/"
        finally:
            server.kill()


def test_serving_gathers_batches_and_refuses_only_the_bad_requests(url):
    bad = {b"must be an .npz": b"hello", b"float32": npz(x=np.zeros(4, np.int32)), b"'x'": npz(z=SAMPLES[0])}
    with ThreadPoolExecutor(32) as clients:
        answers = list(clients.map(post, [url] * 43, [*bad.values(), *(npz(x=x) for x in SAMPLES[:40])]))
    for words, (status, _, body) in zip(bad, answers, strict=False):
        assert status == 400
        assert words in body
    statuses, headers, bodies = zip(*answers[len(bad) :], strict=True)
    assert set(statuses) == {200}
    assert_layer(np.stack([np.load(io.BytesIO(body))["y"] for body in bodies]), SAMPLES[:40])
    assert 1 < max(int(header["x-batch-size"]) for header in headers) <= 8
