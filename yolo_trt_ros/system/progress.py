"""Progress travels as log records, so it crosses to the parent process with the rest of the log."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_log = logging.getLogger(__name__)
_log.setLevel(logging.DEBUG)
_log.propagate = False


def report(task: str, share: float) -> None:
    _log.debug(task, extra={"share": share})


class _Handler(logging.Handler):
    def __init__(self, show: Callable[[str, float], None]) -> None:
        super().__init__()
        self._show = show

    def emit(self, record: logging.LogRecord) -> None:
        self._show(record.getMessage(), record.__dict__["share"])


@contextmanager
def shown_by(show: Callable[[str, float], None]) -> Iterator[None]:
    handler = _Handler(show)
    _log.addHandler(handler)
    try:
        yield
    finally:
        _log.removeHandler(handler)
