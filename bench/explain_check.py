#!/usr/bin/env python3
"""Checks what `eaves explain` says of the benchmark networks, and follows each piece of advice that promises a gain.

Operations must be within 1% of the count of bench/models.py, the steps must add up to within 10% of the request, no
step may be under its floor, and advice must deliver within a factor of 1.5. The exit status is 1 otherwise.

Engines that are newer than the command are reused. So --prepare, which times nothing, can build them on a shared GPU.
"""

from __future__ import annotations

import argparse
import json
import shlex
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx

from harness import argument_parser, option, set_up
from table import ROWS, Case, Table

Report = dict[str, Any]


class Explainer:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.effort, self.jobs = arguments.effort, arguments.jobs
        self.eaves, self.files = set_up(arguments)
        self.reports: dict[Case, Report] = {}

    def engine(self, case: Case) -> Path:
        return self.files.path(f"{case.stem}-effort-{self.effort}.engine")

    def build(self, cases: Iterable[Case]) -> None:
        with ThreadPoolExecutor(self.jobs) as pool:
            list(pool.map(self.build_one, cases))

    def build_one(self, case: Case) -> None:
        engine = self.engine(case)
        if engine.exists() and engine.stat().st_mtime > self.eaves.binary.stat().st_mtime:
            return
        flags = ("--precision", case.precision, "--dim", f"N={case.batch}", *option("--effort", self.effort))
        self.eaves.build(self.files.model(case.network), "-o", engine, *flags)

    def explain(self, cases: Iterable[Case]) -> None:
        """Keeps each report beside its engine too."""
        new = [case for case in dict.fromkeys(cases) if case not in self.reports]
        self.build(new)
        for case in new:
            report = self.eaves.call("explain", self.engine(case), "--json")
            self.files.path(f"{case.stem}.json").write_text(report)
            self.reports[case] = json.loads(report)

    def flops_per_image(self, network: str) -> float | None:
        """PyTorch's exports come without a count."""
        metadata = onnx.load(self.files.model(network)).metadata_props
        return next((float(entry.value) for entry in metadata if entry.key == "flops_per_image"), None)


def followed(case: Case, advice: Report) -> Case:
    words = shlex.split(advice["command"])
    batch = int(words[words.index("--dim") + 1].removeprefix("N="))
    return replace(case, batch=batch, precision=words[words.index("--precision") + 1])


def likely_advised(case: Case) -> list[Case]:
    """Where the advice on a case may lead."""
    return [replace(case, precision="fp16"), *([replace(case, batch=8)] if case.batch == 1 else [])]


def check_figures(explainer: Explainer) -> bool:
    table = Table(("Measured", "  Floor", "      Bound", "    GFLOP", "Sum of steps", "Most floor/time", "Verdict"))
    flops = {network: explainer.flops_per_image(network) for network in {case.network for case in explainer.reports}}
    passed = True
    for case, report in explainer.reports.items():
        expected = flops[case.network]
        counts_right = expected is None or abs(report["flops"] / (expected * case.batch) - 1) <= 0.01
        summed = sum(step["measured_us"] for step in report["steps"]) / report["measured_us"]
        nearest = max(step["floor_us"] / step["measured_us"] for step in report["steps"])
        holds = counts_right and abs(summed - 1) <= 0.1 and nearest <= 1
        table.add(
            *(case, f"{report['measured_us']:.1f}", f"{report['floor_us']:.1f}", report["bound"]),
            *(f"{report['flops'] / 1e9:.3f}", f"{summed:.3f}", f"{nearest:.3f}", "ok" if holds else "FAILED"),
        )
        passed &= holds
    return passed


def check_advice(explainer: Explainer, promises: list[tuple[Case, Report]]) -> bool:
    table = Table(("   Advice", "Promised", "Delivered", "Ratio", "Verdict"))
    passed = True
    for case, advice in promises:
        other = followed(case, advice)
        after_us = explainer.reports[other]["measured_us"] * case.batch / other.batch
        delivered = explainer.reports[case]["measured_us"] - after_us
        ratio = delivered / advice["saves_us"]
        holds = 1 / 1.5 <= ratio <= 1.5
        figures = (f"{advice['saves_us']:.1f}", f"{delivered:.1f}", f"{ratio:.2f}")
        table.add(case, advice["kind"], *figures, "ok" if holds else "FAILED")
        passed &= holds
    return passed


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--rows", nargs="+", default=[], metavar="NETWORK[:BATCH[:PRECISION]]")
    parser.add_argument("--jobs", type=int, default=1, help="builds at once, which disturb each other's tuning")
    parser.add_argument("--prepare", action="store_true", help="only build, also what advice is likely to ask for")
    arguments = parser.parse_args()
    every = [row.case for row in ROWS] + [Case(row.case.network, 1, "tf32") for row in ROWS]
    cases = [case for case in dict.fromkeys(every) if not arguments.rows or any(map(case.is_named_by, arguments.rows))]
    if not cases:
        parser.error(f"no row has such a name; the rows are {', '.join(map(str, dict.fromkeys(every)))}")

    explainer = Explainer(arguments)
    explainer.files.prepare({case.network: () for case in cases})
    if arguments.prepare:
        explainer.build(dict.fromkeys([*cases, *(other for case in cases for other in likely_advised(case))]))
        return 0
    explainer.explain(cases)
    figures_hold = check_figures(explainer)
    promises = [
        (case, advice)
        for case in cases
        for advice in explainer.reports[case]["advice"]
        if advice["saves_us"] and advice["command"]
    ]
    explainer.explain(followed(*promise) for promise in promises)
    print()
    return 0 if check_advice(explainer, promises) and figures_hold else 1


if __name__ == "__main__":
    sys.exit(main())
