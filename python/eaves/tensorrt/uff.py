"""Stands in for the package uff: `from eaves.tensorrt import uff`.

UffParser reads TensorFlow's frozen graphs as they are, so "converting" one only marks its outputs.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import UnsupportedError
from ._strict import unsupported

__all__ = ["from_tensorflow", "from_tensorflow_frozen_model"]

_ONLY_ABOUT_PRINTING = {"quiet", "debug_mode", "list_nodes", "text"}


def _field(number: int, content: bytes) -> bytes:
    """A protobuf field that holds a string or a message."""
    length, size = bytearray(), len(content)
    while size > 127:
        length.append(size & 127 | 128)
        size >>= 7
    return bytes([number << 3 | 2, *length, size]) + content


def _mark(index: int, output: str) -> bytes:
    """A GraphDef of one node. Appended to another, it becomes part of that."""
    return _field(1, _field(1, b"MarkOutput_%d" % index) + _field(2, b"Identity") + _field(3, output.encode()))


def from_tensorflow(
    graphdef: Any, output_nodes: Sequence[str] = (), *, output_filename: str | None = None, **options: Any
) -> bytes:
    """What UffParser.parse_buffer takes, for a GraphDef or its bytes."""
    for name, value in options.items():
        if value and name not in _ONLY_ABOUT_PRINTING:
            raise UnsupportedError(
                f"uff's {name} is not supported: give the whole frozen graph, which needs no surgery"
            )
    content: bytes = graphdef if isinstance(graphdef, bytes) else graphdef.SerializeToString()
    content += b"".join(_mark(index, output) for index, output in enumerate(output_nodes))
    if output_filename:
        Path(output_filename).write_bytes(content)
    return content


def from_tensorflow_frozen_model(
    frozen_file: str | os.PathLike[str], output_nodes: Sequence[str] = (), **options: Any
) -> bytes:
    return from_tensorflow(Path(frozen_file).read_bytes(), output_nodes, **options)


def __getattr__(name: str) -> Any:
    raise unsupported("uff", name)
