"""TensorRT's loggers."""

from __future__ import annotations

import contextlib
import logging
import sys
from collections.abc import Iterator

from ._enums import Severity


class ILogger:
    """Scripts derive from it, and define log()."""

    Severity = Severity
    INTERNAL_ERROR, ERROR, WARNING, INFO, VERBOSE = Severity

    def log(self, severity: Severity, msg: str) -> None:  # type: ignore[valid-type]
        raise NotImplementedError("a class that derives from ILogger must define log(severity, msg)")


class Logger(ILogger):
    def __init__(self, min_severity: Severity = Severity.WARNING) -> None:
        self.min_severity = min_severity

    def log(self, severity: Severity, msg: str) -> None:
        if severity <= self.min_severity:
            letter = "FEWIV"[severity]
            print(f"[TRT] [{letter}] {msg}", file=sys.stderr if severity <= Severity.WARNING else sys.stdout)


class _Forwarder(logging.Handler):
    def __init__(self, logger: ILogger) -> None:
        super().__init__()
        self.logger = logger

    def emit(self, record: logging.LogRecord) -> None:
        self.logger.log(
            Severity.WARNING if record.levelno >= logging.WARNING else Severity.VERBOSE, record.getMessage()
        )


@contextlib.contextmanager
def logging_to(logger: ILogger) -> Iterator[None]:
    """Meanwhile, eaves's own messages go to the script's logger."""
    handler = _Forwarder(logger)
    logging.getLogger("eaves").addHandler(handler)
    try:
        yield
    finally:
        logging.getLogger("eaves").removeHandler(handler)
