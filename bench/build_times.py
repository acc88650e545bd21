#!/usr/bin/env python3
"""Times a network's cold build, its build from the cache, and the load of its engine, in FP16 at batch 1.

A build's time is that of the whole command: starting CUDA, reading the model and writing the engine included.
"""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from harness import CommandError, argument_parser, option, set_up
from models import NETWORKS


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("network", nargs="?", default="resnet50", choices=NETWORKS)
    arguments = parser.parse_args()
    eaves, files = set_up(arguments)
    files.prepare({arguments.network: []})
    os.environ["CUDA_CACHE_DISABLE"] = "1"  # NVRTC keeps a cache of its own, which would warm a cold build.

    with tempfile.TemporaryDirectory(dir=files.folder) as scratch:
        engine = Path(scratch, "network.engine")
        options = [
            "--precision",
            "fp16",
            "--own-kernels",
            "--cache",
            Path(scratch, "cache"),
            *option("--effort", arguments.effort),
        ]
        for title in ("cold build", "build from the cache"):
            print(f"{title}: {eaves.build(files.model(arguments.network), '-o', engine, *options):.2f} s", flush=True)
        report = eaves.bench(engine)
    print(f"load, once the device is up: {report['load_s']:.3f} s")
    print(f"load, with starting it: {report['first_load_s']:.3f} s")
    print(f"{arguments.network} on {report['device_name']}")


if __name__ == "__main__":
    try:
        main()
    except CommandError as error:
        raise SystemExit(str(error)) from None
