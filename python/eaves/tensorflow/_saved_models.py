"""A converted SavedModel: the original as it is, with a folder of engines among its extra assets."""

from __future__ import annotations

import dataclasses
import functools
import json
import os
import shutil
import tempfile
import types
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from .._build import load
from .._engine import Engine
from .._precision import Scales
from ..errors import BadInputError, ResourceError, UnsupportedError
from ._engines import Engines, Settings, log
from ._signature import Signature

FOLDER = Path("assets.extra/eaves")
_MANIFEST = "manifest.json"
_FORMAT = 1

load_original: Callable[..., Any] = tf.compat.v2.saved_model.load


@dataclasses.dataclass(frozen=True)
class Entry:
    """What the manifest says of a signature that runs in eaves."""

    dtypes: dict[str, str]
    free_batches: list[str]

    def open(
        self, model: Path, name: str, tags: Sequence[str], settings: Settings, root: Callable[[], Any]
    ) -> Signature:
        """Without engines as yet. `root` gives the model as TensorFlow loads it."""
        engines = Engines(model, {"signature": name, "tags": tags}, settings, self.free_batches)
        return Signature(engines, self.dtypes, lambda: root().signatures[name])


def _copy_files(source: Path, destination: Path) -> None:
    """Without their permissions, since a model from a cache may be read-only."""
    for folder, _, names in list(os.walk(source, followlinks=True)):
        relative = Path(folder).relative_to(source)
        if relative.is_relative_to(FOLDER) or Path(folder).is_relative_to(destination):
            continue
        (destination / relative).mkdir(parents=True, exist_ok=True)
        for name in names:
            shutil.copyfile(Path(folder, name), destination / relative / name)


def save(
    source: Path,
    destination: Path,
    tags: Sequence[str],
    settings: Settings,
    signatures: Mapping[str, tuple[Entry, Signature]],
    *,
    with_engines: bool,
) -> None:
    folder = destination / FOLDER
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=destination.parent) as temporary:
        draft = Path(temporary, "eaves")
        draft.mkdir()
        entries = {}
        for number, (name, (entry, signature)) in enumerate(signatures.items()):
            engines, scales = signature.engines.built_ahead if with_engines else [], signature.engines.scales
            files = [f"{number}-{index}.engine" for index in range(len(engines))]
            for engine, file in zip(engines, files, strict=True):
                engine.save(draft / file)
            scales_file = None if scales is None else f"{number}.scales"
            if scales is not None:
                scales.save(draft / str(scales_file))
            entries[name] = dataclasses.asdict(entry) | {"engines": files, "scales": scales_file}
        manifest = {"format": _FORMAT, "tags": tags, "settings": dataclasses.asdict(settings), "signatures": entries}
        (draft / _MANIFEST).write_text(json.dumps(manifest, indent=2))
        shutil.rmtree(folder, ignore_errors=True)  # Engines must never stay beside another model.
        if not destination.samefile(source):
            _copy_files(source, destination)
        shutil.move(draft, folder)


def _load_engines(files: Sequence[Path]) -> list[Engine]:
    try:
        return [load(file) for file in files]
    except ResourceError as error:
        log.warning("the saved engines are left out, as if build() had not been called: %s", error)
        return []


def _attach_engines(root: Any, model: Path, tags: Any) -> None:
    folder = model / FOLDER
    try:
        manifest = json.loads((folder / _MANIFEST).read_text())
        if manifest["format"] > _FORMAT:
            raise UnsupportedError(f"{str(model)!r} was converted by a later release of eaves; update it")
        if tags is not None and set([tags] if isinstance(tags, str) else tags) != set(manifest["tags"]):
            return
        settings = Settings(**manifest["settings"])
        own = types.SimpleNamespace(signatures=dict(root.signatures))
        signatures = dict(own.signatures)
        for name, stored in manifest["signatures"].items():
            entry = Entry(stored["dtypes"], stored["free_batches"])
            signature = signatures[name] = entry.open(model, name, manifest["tags"], settings, lambda: own)
            signature.engines.built_ahead = _load_engines([folder / file for file in stored["engines"]])
            signature.engines.scales = Scales.load(folder / stored["scales"]) if stored["scales"] else None
    except (json.JSONDecodeError, KeyError, TypeError) as error:
        raise BadInputError(f"{str(folder / _MANIFEST)!r} is damaged ({error!r}); convert the model again") from error
    object.__setattr__(root, "signatures", types.MappingProxyType(signatures))  # Out of sight of TensorFlow's tracking.


@functools.wraps(load_original)
def _load(export_dir: Any, tags: Any = None, *arguments: Any, **options: Any) -> Any:
    root = load_original(export_dir, tags, *arguments, **options)
    model = Path(os.fsdecode(export_dir)).absolute()
    if (model / FOLDER / _MANIFEST).is_file():
        _attach_engines(root, model, tags)
    return root


def extend_load() -> None:
    """Makes tf.saved_model.load, under each of its names, put the engines behind a converted model's signatures."""
    tf.saved_model.load = tf.compat.v2.saved_model.load = tf.compat.v1.saved_model.load_v2 = _load
