"""What an engine says about itself."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ._sizes import Profile, SizeRange, from_plain

if TYPE_CHECKING:
    from ._core import PlainPlan


@dataclass(frozen=True)
class TensorInfo:
    """An input or output."""

    name: str
    dtype: str
    """NumPy's name for the type."""
    shape: tuple[SizeRange, ...]
    """Over all profiles, with the first one's optimum."""
    dim_names: tuple[str, ...]
    """The model's name for each axis; empty where it has none."""
    depends_on_data: bool
    """Whether only a run tells this output's shape; `shape` then bounds it."""
    has_rank: bool = True
    """False where requests may differ even in that; `shape` is then empty."""
    is_sequence: bool = False
    """Its items are the arrays "NAME[0]", "NAME[1]" and so on, and there may be none."""
    is_optional: bool = False
    format: str = ""
    """Of an input that takes video frames, such as "uint8:nhwc:bgr"."""


@dataclass(frozen=True)
class Options:
    """Those of `build` that last with the engine, and under the same names."""

    precision: str
    profiles: tuple[Profile, ...]
    outputs: tuple[str, ...]
    effort: int
    target: str | None
    workspace: int
    own_kernels: bool
    signature: str | None
    tags: tuple[str, ...]
    input_formats: dict[str, str]
    resize: str
    mean: tuple[float, ...]
    std: tuple[float, ...]
    io_types: dict[str, str]
    channels_first: tuple[str, ...]
    calibration: str
    layer_precisions: dict[str, str]
    metadata: dict[str, str]
    """Without the model's own."""
    lean: bool


def options_of(plain: dict[str, Any]) -> Options:
    fields: dict[str, Any] = {name: tuple(value) if isinstance(value, list) else value for name, value in plain.items()}
    fields["profiles"] = tuple(map(from_plain, plain["profiles"]))
    fields["layer_precisions"] = dict(plain["layer_precisions"])
    fields |= {name: plain[name] or None for name in ("signature", "target")}
    return Options(**fields)


@dataclass(frozen=True)
class StepInfo:
    """One step of a plan. Its numbers hold at the optimal shape."""

    device: str
    tactic: str
    candidate: str
    source_nodes: list[str]
    flops: float
    bytes: float
    tuned_us: float
    precision: str
    """Of its products or, if it has none, of its result."""


@dataclass(frozen=True)
class PlanInfo:
    """What an engine does for the requests of one profile."""

    steps: tuple[StepInfo, ...]
    launches: int
    weight_bytes: int
    activation_bytes: int
    """Held by each context."""
    checked: bool
    """False if it was built for a described target."""


def plan_of(plain: PlainPlan) -> PlanInfo:
    steps, launches, weight_bytes, activation_bytes, checked = plain
    return PlanInfo(tuple(StepInfo(*step) for step in steps), launches, weight_bytes, activation_bytes, checked)
