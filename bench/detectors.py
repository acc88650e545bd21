"""Measures what TensorFlow's SSD exports spend outside their networks, and times exports against their tf2onnx twins.

The time outside is that of the whole detector, less that of an engine that ends at the network's heads, plus what the
tuner measured for that engine's resizing and decoding. Each runs on its folder's picture, since the time of a
suppression depends on the scores.
"""

from __future__ import annotations

import json
import re
import tarfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness import ROOT, Eaves, argument_parser, option, set_up

MOST_LAUNCHES, MOST_US, MOST_TWIN_RATIO = 25, 100, 1.05
FROZEN, SAVED = "frozen_inference_graph.pb", "saved_model.tar.xz"
HEADS = ("concat", "concat_1")
# Each export's file, its input's name there and in the twin, and the tensors at which its network ends.
EXPORTS = {
    "ssd_inception_v2": (FROZEN, "image_tensor", None, HEADS),
    "ssdlite_mobilenet_v2": (FROZEN, "image_tensor", "image_tensor:0", HEADS),
    "ssdlite_mobilenet_v2_zoo": (FROZEN, "image_tensor", "image_tensor:0", HEADS),
    "ssd_resnet50_fpn": (SAVED, "input_tensor", "input_tensor", ("raw_detection_boxes", "raw_detection_scores")),
    "fcn": ("saved_model", "image", "image", ()),
}


@dataclass(frozen=True)
class Job:
    model: Path
    input_name: str
    picture: Path
    engine: Path
    outputs: tuple[str, ...] = ()

    def build(self, eaves: Eaves, options: list[object]) -> None:
        shape = "x".join(map(str, np.load(self.picture).shape))
        outputs = [word for name in self.outputs for word in ("--output", name)]
        arguments = [self.model, "-o", self.engine, "--shape", f"{self.input_name}={shape}", *outputs, *options]
        eaves.build(*arguments, log=self.engine.with_suffix(".log"))

    def time_us(self, eaves: Eaves) -> float:
        return float(json.loads(eaves.call("bench", self.engine, "-i", self.picture, "--json"))["back_to_back_us"])

    def steps_outside(self) -> list[float]:
        """The tuner's time for each step that is no layer, and lies before the network, after it, or decodes."""
        lines = self.engine.with_suffix(".log").read_text().splitlines()
        steps = [re.split(r"\s{2,}", line.strip()) for line in lines if re.match(r" *\d+  \w+  ", line)]
        layers = [i for i, step in enumerate(steps) if re.search("/BiasAdd|/Conv2D|/depthwise|separable", step[-1])]
        is_outside = re.compile("Resize|Decode|/Exp|convert_scores")
        return [
            float(next(word for word in step[3:] if re.fullmatch(r"[\d.]+", word)))
            for i, step in enumerate(steps)
            if not layers[0] <= i <= layers[-1] or is_outside.search(step[-1])
        ]


def jobs_for(source: Path, folder: Path) -> dict[str, Job]:
    file, input_name, twin_input, heads = EXPORTS[source.name]
    model, picture = source / file, source / "input.npy"
    if file == SAVED:
        with tarfile.open(model) as archive:
            archive.extractall(folder, filter="data")
        model = folder / "saved_model"
    jobs = {"whole": Job(model, input_name, picture, folder / f"{source.name}.engine")}
    if heads:
        jobs["heads"] = Job(model, input_name, picture, folder / f"{source.name}-heads.engine", heads)
    if twin_input:
        jobs["twin"] = Job(source / "model.onnx", twin_input, picture, folder / f"{source.name}-twin.engine")
    return jobs


def report(name: str, jobs: dict[str, Job], eaves: Eaves) -> bool:
    """Prints a row of the table, and returns whether it meets the targets."""
    us = {part: job.time_us(eaves) for part, job in jobs.items()}
    cells, is_met = [name, f"{us['whole']:.1f}", "", "", ""], True
    if "heads" in jobs:
        launches = len(jobs["whole"].steps_outside())
        outside_us = us["whole"] - us["heads"] + sum(jobs["heads"].steps_outside())
        cells[2:4] = str(launches), f"{outside_us:.1f}"
        is_met = launches <= MOST_LAUNCHES and outside_us <= MOST_US
    if "twin" in jobs:
        cells[4] = f"{us['twin']:.1f}"
        is_met &= max(us["twin"], us["whole"]) <= MOST_TWIN_RATIO * min(us["twin"], us["whole"])
    print(f"| {' | '.join(cells)} |{'' if is_met else ' misses a target'}", flush=True)
    return is_met


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--exports", type=Path, default=ROOT.parent / "shared/tensorflow/exports")
    parser.add_argument("--rows", nargs="+", choices=EXPORTS, default=list(EXPORTS))
    parser.add_argument("--precision", default="fp16", help="default: fp16")
    parser.add_argument("--jobs", type=int, default=1, help="builds side by side, which disturbs the tuner")
    arguments = parser.parse_args()
    eaves, files = set_up(arguments)
    files.folder.mkdir(parents=True, exist_ok=True)
    rows = {name: jobs_for(arguments.exports / name, files.folder) for name in arguments.rows}
    options = ["--precision", arguments.precision, *option("--effort", arguments.effort)]

    def build(jobs: dict[str, Job]) -> None:
        for job in jobs.values():  # In turn, so that the cache gives them all the same kernels.
            job.build(eaves, options)

    with ThreadPoolExecutor(arguments.jobs) as pool:
        list(pool.map(build, rows.values()))
    print("| Export | us | Launches outside | us outside | Twin's us |\n|---|--:|--:|--:|--:|")
    verdicts = [report(name, jobs, eaves) for name, jobs in rows.items()]
    raise SystemExit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
