#!/usr/bin/env python3
"""Times eaves on the benchmark networks, and prints a Markdown table against the best peer on an H100.

Times are microseconds a batch: inputs on the GPU, runs back to back for 30 ms, the median of 15 such rounds.
The ratio is the best peer's time over eaves's. The exit status is 1 if a command or a check fails.

    bench/table.py --rows resnet50 vgg19:10 fcn:1:tf32 --check --logs logs
    bench/table.py --rows resnet50:32 vgg19:30 --versus int8
"""

from __future__ import annotations

import argparse
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from harness import EIGHT_BITS, ERROR_BOUNDS, CommandError, argument_parser, option, relative_error, set_up


@dataclass(frozen=True)
class Case:
    network: str
    batch: int
    precision: str = "fp16"

    def __str__(self) -> str:
        return f"{self.network}:{self.batch}:{self.precision}"

    @property
    def stem(self) -> str:
        return str(self).replace(":", "-")

    def is_named_by(self, word: str) -> bool:
        return f"{self}:".startswith(f"{word}:")


@dataclass(frozen=True)
class Row:
    """Microseconds on one H100 80GB HBM3. The peers are PyTorch 2.11 (eager, cuDNN, inductor) and JAX 0.11 (XLA)."""

    case: Case
    best_peer: int
    floor: int | None
    target: int
    error_bound: float = 0  # Where the peer's own error in FP16 is beyond the usual bound: twice that.


TUNED_ROWS = [
    Row(Case("fcn", 1), 172, 59, 88),
    Row(Case("fcn", 1, "tf32"), 317, 117, 210),
    Row(Case("resnet50", 1), 389, 42, 155),
    Row(Case("resnet50", 32), 1330, 328, 760),
    Row(Case("vgg19", 1), 337, 92, 215),
    Row(Case("vgg19", 10), 947, 492, 800),
    Row(Case("vgg19", 30), 2452, 1476, 2100),
    Row(Case("mobilenet_v2", 1), 268, 45, 85),
    Row(Case("mobilenet_v2", 32), 815, 45, 290),
    Row(Case("ssdlite", 1), 436, 56, 130),
    Row(Case("ssd_inception_v2", 1), 826, 37, 220),
    Row(Case("ssd_inception_v2_1080p", 1), 1828, 265, 720),
    Row(Case("ssd_resnet50_fpn", 1), 1433, 228, 560),
    Row(Case("bert_base", 1), 513, 55, 330),
    Row(Case("vit_b16", 32), 4711, 1409, 2900),
]

# Networks of other kinds, which show whether the gains are general. The peer is inductor, and the target to beat it.
OTHER_ROWS = [
    Row(Case(network, batch), peer, None, peer, error_bound)
    for network, peers, error_bound in [
        ("efficientnet_b0", (446, 849), 0.014),
        ("convnext_tiny", (509, 1230), 0),
        ("resnext50_32x4d", (318, 1014), 0.068),
        ("swin_t", (495, 1573), 0),
    ]
    for batch, peer in zip((1, 16), peers, strict=True)
]

ROWS = TUNED_ROWS + OTHER_ROWS

TIME_COLUMNS = ("Best peer", "Floor", "Target", "Measured", "Ratio", "Meets target", "Launches", "Arena MiB", "Build s")
VERSUS_COLUMNS = ("Its own", "Measured", "Speed-up", "Samples a second", "Launches", "Build s")
CHECK_COLUMNS = ("Relative L2", "Bound", "Two runs", "Verdict")


class Table:
    """Prints each line as it comes, so that a run that is cut short still shows its results."""

    def __init__(self, columns: tuple[str, ...]) -> None:
        self.widths = [len(column) for column in columns]
        self.add("Network:batch:precision", *columns)
        print("|" + "-" * 31 + "".join(f"|{'-' * (width + 1)}:" for width in self.widths) + "|")

    def add(self, title: object, *cells: object) -> None:
        padded = "".join(f"| {cell!s:>{width}} " for cell, width in zip(cells, self.widths, strict=False))
        print(f"| {title!s:<29} {padded}|", flush=True)


class Benchmark:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.eaves, self.files = set_up(arguments)
        self.arguments = arguments

    def engine(self, case: Case) -> Path:
        return self.files.path(f"{case.stem}.engine")

    def build(self, case: Case, effort: int | None) -> float:
        return self.eaves.build(
            self.files.model(case.network),
            *("-o", self.engine(case), "--precision", case.precision, "--dim", f"N={case.batch}"),
            *(["--calibrate", self.files.samples(case.network)] if case.precision in EIGHT_BITS else []),
            *([] if self.arguments.libraries else ["--own-kernels"]),
            *option("--effort", effort),
            *option("--cache", self.arguments.cache),
            log=self.arguments.logs and self.arguments.logs / f"{case.stem}.log",
        )

    def time(self, rows: list[Row]) -> list[Case]:
        """Prints the table of times, and returns the cases that ran."""
        table = Table(TIME_COLUMNS)
        ratios, devices = {}, set()
        for row in rows:
            try:
                build_s = self.build(row.case, self.arguments.effort)
                report = self.eaves.bench(self.engine(row.case))
            except CommandError as error:
                table.add(row.case, row.best_peer, row.floor or "", row.target, f"FAILED {error}")
                continue
            measured = report["back_to_back_us"]
            ratios[row.case] = row.best_peer / measured
            devices.add(report["device_name"])
            table.add(
                *(row.case, row.best_peer, row.floor or "", row.target, f"{measured:.1f}", f"{ratios[row.case]:.2f}"),
                "yes" if measured <= row.target else "NO",
                *(report["launches"], f"{report['activation_bytes'] / 2**20:.1f}", f"{build_s:.1f}"),
            )
        for title, group in (("tuned", TUNED_ROWS), ("other", OTHER_ROWS)):
            if found := [ratios[row.case] for row in group if row.case in ratios]:
                mean = statistics.geometric_mean(found)
                where = ", ".join(devices)
                print(f"\nGeometric mean of {len(found)} of {len(group)} {title} rows: {mean:.2f}, on {where}")
        return list(ratios)

    def time_versus(self, cases: list[Case], precision: str) -> list[Case]:
        """Prints how cases that are built compare with the same in another precision, and returns those that ran."""
        print()
        table, ran = Table(VERSUS_COLUMNS), []
        for own in cases:
            case = replace(own, precision=precision)
            try:
                build_s = self.build(case, self.arguments.effort)
                before, report = (self.eaves.bench(self.engine(it)) for it in (own, case))
            except CommandError as error:
                table.add(case, f"FAILED {error}")
                continue
            before_us, measured = before["back_to_back_us"], report["back_to_back_us"]
            table.add(
                *(case, f"{before_us:.1f}", f"{measured:.1f}", f"{before_us / measured:.2f}"),
                *(f"{case.batch * 1e6 / measured:.0f}", report["launches"], f"{build_s:.1f}"),
            )
            ran.append(case)
        return ran

    def run(self, case: Case) -> Path:
        outputs = self.files.path(f"{case.stem}-outputs.npz")
        image = self.files.image(case.network, case.batch)
        self.eaves.call("run", self.engine(case), "-i", image, "-o", outputs, "--replan", "never")
        return outputs

    def verdict(self, case: Case, is_built: bool) -> tuple[str, ...]:
        """The cells of CHECK_COLUMNS. The error is that of the worst output."""
        try:
            if not is_built:
                self.build(case, effort=0)  # It times nothing, so it may share the GPU.
            first = self.run(case).read_bytes()
            second = self.run(case)
        except CommandError as error:
            return "", "", "", f"FAILED {error}"
        with np.load(second) as actual, np.load(self.files.expected(case.network, case.batch)) as expected:
            worst = max(relative_error(actual[name], expected[name]) for name in expected)
        bound = max([ERROR_BOUNDS[case.precision], *(row.error_bound for row in ROWS if row.case == case)])
        repeats = first == second.read_bytes()
        passed = repeats and worst <= bound
        return f"{worst:.1e}", f"{bound:.1e}", "equal" if repeats else "DIFFER", "ok" if passed else "FAILED"

    def check(self, built: list[Case], unbuilt: list[Case]) -> bool:
        """Prints how each case compares with ONNX Runtime, and returns whether all agree."""
        print()
        table = Table(CHECK_COLUMNS)
        cases, passed = built + unbuilt, True
        with ThreadPoolExecutor(6) as pool:
            for case, cells in zip(cases, pool.map(lambda case: self.verdict(case, case in built), cases), strict=True):
                table.add(case, *cells)
                passed &= cells[-1] == "ok"
        return passed


def parse_arguments() -> argparse.Namespace:
    def words(value: str) -> list[str]:
        return value.split(",")

    parser = argument_parser(__doc__)
    parser.add_argument("--rows", nargs="+", type=words, default=[], metavar="NETWORK[:BATCH[:PRECISION]]")
    parser.add_argument("--check", action="store_true", help="compare each engine with ONNX Runtime, and with itself")
    parser.add_argument("--precisions", type=words, default=[], help="check these too, at batch 1: fp32,tf32,fp16")
    parser.add_argument("--versus", choices=["bf16", *EIGHT_BITS], help="time the FP16 rows in this precision too")
    parser.add_argument("--libraries", action="store_true", help="let cuDNN and cuBLASLt compete too")
    parser.add_argument("--logs", type=Path, help="a folder for each build's --verbose output")
    parser.add_argument("--cache", help="eaves's cache folder, or none (default: its own)")
    arguments = parser.parse_args()
    arguments.rows = [word for group in arguments.rows for word in group]
    for word in arguments.rows:
        if not any(row.case.is_named_by(word) for row in ROWS):
            parser.error(f"no row is named {word}; the rows are {', '.join(str(row.case) for row in ROWS)}")
    if not set(arguments.precisions) <= set(ERROR_BOUNDS):
        parser.error(f"--precisions takes any of {','.join(ERROR_BOUNDS)}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    rows = [row for row in ROWS if not arguments.rows or any(map(row.case.is_named_by, arguments.rows))]
    cases = [row.case for row in rows]
    networks = list(dict.fromkeys(case.network for case in cases))
    further = [case for name in networks for kind in arguments.precisions if (case := Case(name, 1, kind)) not in cases]
    checked = cases + further if arguments.check or arguments.precisions else []

    benchmark = Benchmark(arguments)
    benchmark.files.prepare({name: {case.batch for case in checked if case.network == name} for name in networks})
    if arguments.logs:
        arguments.logs.mkdir(parents=True, exist_ok=True)
    timed = benchmark.time(rows)
    rivalled = [case for case in timed if arguments.versus and case.precision == "fp16"]
    rivals = benchmark.time_versus(rivalled, arguments.versus) if rivalled else []
    agrees = not checked or benchmark.check(timed + rivals, further)
    return 0 if agrees and timed == cases and len(rivals) == len(rivalled) else 1


if __name__ == "__main__":
    sys.exit(main())
