#!/usr/bin/env python3
"""Serves an engine over HTTP on Ray Serve, which gathers the requests that arrive together into batches.

POST an .npz with one sample of each input, without the batch axis, and get an .npz of the outputs. The engine must take
every batch from 1 to its largest, as with --dim N=1,8,32. Ray starts on this machine, unless $RAY_ADDRESS names a
cluster.
"""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import io
import threading
import zipfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import ray
from ray import serve
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

import eaves

Sample = dict[str, Any]


class Replica:
    def __init__(self, engine: ray.ObjectRef[bytes], device: str, wait_s: float) -> None:
        self.engine = eaves.load(ray.get(engine), device=device, threads=1)
        self.answer.set_max_batch_size(self.engine.inputs[0].shape[0].max)
        self.answer.set_batch_wait_timeout_s(wait_s)

    async def __call__(self, request: Request) -> Response:
        try:
            sample = dict(np.lib.npyio.NpzFile(io.BytesIO(await request.body())))
        except (ValueError, zipfile.BadZipFile) as error:
            return PlainTextResponse(f"the body must be an .npz file: {error}", 400)
        return await self.answer(sample)

    @serve.batch
    async def answer(self, samples: list[Sample]) -> list[Response]:
        """Only samples of one form share a run, so a bad request never fails a good one."""
        groups = defaultdict(list)
        for place, sample in enumerate(samples):
            groups[frozenset((name, x.dtype, x.shape) for name, x in sample.items())].append(place)
        responses: dict[int, Response] = {}
        for places in groups.values():
            # The engine releases the GIL, so the next batch gathers meanwhile.
            answers = await asyncio.to_thread(self.run, [samples[place] for place in places])
            responses.update(zip(places, answers, strict=True))
        return [responses[place] for place in range(len(samples))]

    def run(self, samples: list[Sample]) -> list[Response]:
        try:
            outputs = self.engine.run({name: np.stack([sample[name] for sample in samples]) for name in samples[0]})
        except eaves.BadInputError as error:
            if len(samples) == 1:
                return [PlainTextResponse(str(error), 400)]
            return [self.run([sample])[0] for sample in samples]  # The cause may be one sample's values.
        responses = []
        for row in range(len(samples)):
            body = io.BytesIO()
            np.savez(body, **{name: output[row] for name, output in outputs.items()})
            responses.append(Response(body.getvalue(), headers={"x-batch-size": str(len(samples))}))
        return responses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", type=Path)
    parser.add_argument("--replicas", type=int, default=2, help="each takes one GPU or one core (default: 2)")
    parser.add_argument("--device", choices=["cuda", "cpu"], help="default: cuda if the cluster has a GPU now")
    parser.add_argument("--wait-ms", type=float, default=2, help="how long a batch may gather (default: 2)")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000)
    arguments = parser.parse_args()

    ray.init()
    # A replica that asks for a GPU where there is none would wait for ever.
    device = arguments.device or ("cuda" if ray.cluster_resources().get("GPU") else "cpu")
    serve.start(http_options={"host": arguments.host, "port": arguments.port})
    deployment = serve.deployment(
        Replica,
        num_replicas=arguments.replicas,
        max_ongoing_requests=256,
        ray_actor_options={"num_gpus": 1 if device == "cuda" else 0},
    )
    # The file's bytes travel, so this machine needs no GPU, and the others no shared disk.
    engine = ray.put(arguments.engine.read_bytes())
    serve.run(deployment.bind(engine, device, arguments.wait_ms / 1000))
    print(f"Serving at http://{arguments.host}:{arguments.port}/ on {device}, until Ctrl-C", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        threading.Event().wait()
    serve.delete("default")


if __name__ == "__main__":
    main()
