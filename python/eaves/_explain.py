"""Why a model takes the time that it takes. Times are microseconds for one request."""

from __future__ import annotations

import html
import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, TypeVar

from . import _core

_Record = TypeVar("_Record", "Advice", "ExplainedNode", "ExplainedStep")


@dataclass(frozen=True)
class Advice:
    kind: str
    text: str
    command: str | None
    saves_us: float | None


@dataclass(frozen=True)
class ExplainedStep:
    name: str
    operators: str
    source_nodes: list[str]
    tactic: str
    flops: float
    bytes: float
    floor_us: float
    measured_us: float | None
    """Its share of the run. None for a described target."""
    bound: str
    phase: str
    unfused: str | None
    """Why it is not part of the step before it."""
    precision: str
    error: float | None
    """Of its result, as `compare` measures it, if `explain` was asked for errors."""


@dataclass(frozen=True)
class ExplainedNode:
    name: str
    op: str
    fate: str
    reason: str
    step: int | None


def _records(kind: type[_Record], objects: list[dict[str, Any]]) -> tuple[_Record, ...]:
    return tuple(kind(*(item[field.name] for field in fields(kind))) for item in objects)


class _Report:
    _report: _core.Explanation | _core.Comparison

    def to_json(self) -> str:
        """All of its figures, as `eaves explain --json` prints them."""
        return self._report.json()

    def to_html(self) -> str:
        """One page, which needs no other file and no network."""
        return self._report.html()

    def to_trace(self) -> str:
        """The timeline, in the JSON format that Perfetto opens."""
        return self._report.trace()

    def _repr_html_(self) -> str:
        """A notebook shows the page."""
        style = "width: 100%; height: 48rem; border: 0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self.to_html())}"></iframe>'


class Explanation(_Report):
    """From `Engine.explain`. Print it."""

    _report: _core.Explanation

    def __init__(self, core: _core.Explanation) -> None:
        self._report = core
        figures = json.loads(core.json())
        self.verdict: tuple[str, ...] = tuple(figures["verdict"])
        self.flops: float = figures["flops"]
        """Of the model's convolutions, products and recurrences, a multiply-add being 2."""
        self.floor_us: float = figures["floor_us"]
        self.measured_us: float | None = figures["measured_us"]
        """None for a described target."""
        self.bound: str = figures["bound"]
        self.advice = _records(Advice, figures["advice"])
        self.steps = _records(ExplainedStep, figures["steps"])
        self.nodes = _records(ExplainedNode, figures["nodes"])

    def __repr__(self) -> str:
        return self.to_text()

    def to_text(self, *, full: bool = False) -> str:
        """With `full`, it lists every step and node."""
        return self._report.text(full)

    def versus(self, other: Explanation) -> Comparison:
        """Says why one of the two is slower."""
        return Comparison(_core.versus(self._report, other._report))


class Comparison(_Report):
    """From `Explanation.versus` or `sweep`. Print it."""

    _report: _core.Comparison

    def __init__(self, core: _core.Comparison) -> None:
        self._report = core
        self.verdict: tuple[str, ...] = tuple(json.loads(core.json())["comparison"]["verdict"])

    def __repr__(self) -> str:
        return self._report.text()


def sweep(cases: Mapping[str, Explanation]) -> Comparison:
    """Says where the bound changes over settings of one model, given by titles such as "batch=8"."""
    return Comparison(_core.sweep([(title, explanation._report) for title, explanation in cases.items()]))
