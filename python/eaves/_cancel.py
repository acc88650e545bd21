"""Ending a request whose loop goes on for too long, or for ever."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_conditions: ContextVar[tuple[Callable[[], object], ...]] = ContextVar("conditions", default=())


@contextmanager
def cancel_when(is_due: Callable[[], object]) -> Iterator[None]:
    """Within this block, a request raises CancelledError from a loop of the model's once `is_due()` is true.

    It is asked between trips, at most every 20 ms, on the thread that made the request. Give it the `is_set` of a
    threading.Event, or a function that compares the time with a deadline.
    """
    token = _conditions.set((*_conditions.get(), is_due))
    try:
        yield
    finally:
        _conditions.reset(token)


def any_is_due() -> bool:
    """The compiled module calls this. Even without a condition, running it lets Ctrl-C stop a loop."""
    return any(is_due() for is_due in _conditions.get())
