"""Where the log goes."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from logging.handlers import MemoryHandler
from pathlib import Path

PACKAGE = logging.getLogger("spkrec_mpi")
_for_the_file = MemoryHandler(capacity=0)  # keeps the records until it has a target
_warnings: ContextVar[list[str]] = ContextVar("warnings")


class _WarningRecorder(logging.Handler):
    def __init__(self, messages: list[str]) -> None:
        super().__init__(logging.WARNING)
        self._messages = messages

    def emit(self, record: logging.LogRecord) -> None:
        # Another thread has another context: it belongs to another run, or runs tasks, whose
        # messages would depend on the number of processes and on what is stored.
        if _warnings.get(None) is self._messages:
            self._messages.append(record.getMessage().removeprefix("warning: "))


@contextmanager
def record_warnings() -> Iterator[None]:
    """Record the warnings that the package logs in this context, for `get_warnings`."""
    messages: list[str] = []
    recorder = _WarningRecorder(messages)
    PACKAGE.addHandler(recorder)
    try:
        with _warnings.set(messages):
            yield
    finally:
        PACKAGE.removeHandler(recorder)


def get_warnings() -> list[str]:
    """Return the distinct warnings so far, in order. Call it within `record_warnings`."""
    return list(dict.fromkeys(_warnings.get()))


class _Terminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time: progress bars replace sys.stderr, to print above themselves.
        sys.stderr.write(record.getMessage() + "\n")


def log_to_terminal() -> None:
    logging.raiseExceptions = False  # a full disk must not bury its own message
    PACKAGE.setLevel(logging.INFO)
    PACKAGE.handlers = [_Terminal(), _for_the_file]


def log_to_file(path: Path) -> None:
    """From the run's first line on. It appends, so a resumed run's log tells of all its parts."""
    path.parent.mkdir(parents=True, exist_ok=True)
    handler = logging.FileHandler(path, encoding="utf-8", delay=True)
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    _for_the_file.setTarget(handler)
