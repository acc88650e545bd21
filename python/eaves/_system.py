"""eaves.survey."""

from __future__ import annotations

from dataclasses import dataclass

from . import _core


@dataclass(frozen=True)
class Library:
    name: str
    version: str
    path: str


@dataclass(frozen=True)
class System:
    """What eaves finds on this machine."""

    devices: dict[str, str]
    """From what `device=` takes, such as "cuda:0", to a description."""
    why_no_gpu: str | None
    libraries: tuple[Library, ...]


def survey() -> System:
    """It loads NVIDIA's libraries, and opens no device."""
    devices, why_no_gpu, libraries = _core.survey()
    return System(dict(devices), why_no_gpu or None, tuple(Library(*library) for library in libraries))
