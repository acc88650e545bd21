#!/usr/bin/env python3
"""Batch inference on Ray Data: adds an engine's outputs to a Parquet table that has a column for each of its inputs.

Each row is one sample, so the engine must take every batch from 1 to its largest, as with --dim N=1,32,32. Ray starts
on this machine, unless $RAY_ADDRESS names a cluster.
"""

from __future__ import annotations

import argparse
from typing import Any

import ray

import eaves


class Predictor:
    """One in each worker. The engine reaches it by pickle, with its tuned kernels."""

    def __init__(self, engine: eaves.Engine) -> None:
        self.engine = engine

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        inputs = {tensor.name: batch.pop(tensor.name) for tensor in self.engine.inputs}
        return batch | self.engine.run(inputs)


def predict(engine: eaves.Engine, samples: Any, workers: int) -> Any:
    """A dataset with the outputs in place of the inputs. Ray replaces a worker that dies, and repeats its rows."""
    batches = engine.inputs[0].shape[0]
    if batches.min > 1:
        raise SystemExit(f"the last batch may be small; build the engine for batches from 1 to {batches.max}")
    return samples.map_batches(
        Predictor,
        fn_constructor_args=[engine],
        batch_size=batches.max,
        compute=ray.data.ActorPoolStrategy(size=workers),
        num_gpus=1 if engine.device.startswith("cuda") else 0,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine")
    parser.add_argument("samples", help="a Parquet file, or a folder of them")
    parser.add_argument("results", help="the folder to write")
    parser.add_argument("--workers", type=int, default=2, help="each takes one GPU or one core (default: 2)")
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()

    engine = eaves.load(arguments.engine, device=arguments.device, threads=1)
    ray.init()
    # A worker takes a block at a time, and Ray would make just one of a small table.
    rows = 8 * engine.inputs[0].shape[0].max
    samples = ray.data.read_parquet(arguments.samples).repartition(target_num_rows_per_block=rows)
    predict(engine, samples, arguments.workers).write_parquet(arguments.results)


if __name__ == "__main__":
    main()
