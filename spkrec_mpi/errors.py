"""Faults that the user can mend, which are shown without a traceback."""

import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from difflib import SequenceMatcher, get_close_matches
from typing import Any

log = logging.getLogger(__name__)

MOST_NAMED = 20  # faults of one kind in one file
MORE = re.compile(
    r"(?:^|: )(\d[\d,]*) more (?:of that kind|faults)"
)  # a line that stands for several


class UserError(Exception):
    """Its arguments are the faults, a line each, beginning with file and line where known."""

    def __str__(self) -> str:
        return "\n".join(self.args)


class Stopped(Exception):
    """On request, between tasks."""


class HostLost(Exception):
    """Its ranks cannot be reached."""


class Faults(list[str]):
    """Gathers faults, so that all of them are reported together."""

    @contextmanager
    def gathering(self, prefix: str = "") -> Iterator[None]:
        try:
            yield
        except UserError as error:
            self.extend(prefix + fault for fault in error.args)

    def raise_any(self) -> None:
        if self:
            raise UserError(*dict.fromkeys(self))


def named_faults(path: object, lines: Any, message: Callable[[int], str]) -> list[str]:
    """For faults of one kind, on these `lines`; a file without lines has 0 for each."""
    faults = list(map(message, range(min(len(lines), MOST_NAMED))))
    if len(lines) > MOST_NAMED:
        faults.append(f"{len(lines) - MOST_NAMED:,} more of that kind from here on")
    places = (f"{path}:{line}" if line else path for line in lines[: len(faults)])
    return [f"{place}: {fault}" for place, fault in zip(places, faults, strict=True)]


def line_faults(path: object, faults: Sequence[tuple[int, str]]) -> Faults:
    """Likewise, from pairs of line and message."""
    return Faults(named_faults(path, [line for line, _ in faults], lambda at: faults[at][1]))


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown word; empty where nothing is like it."""
    close = get_close_matches(word.lower(), list(known), n=1)
    return f"; did you mean {close[0]!r}?" if close else ""


def is_misspelling(word: str, right: str) -> bool:
    """Stricter than `suggestion`, for places where other words are allowed."""
    return 0.8 <= SequenceMatcher(None, word, right).ratio() < 1


def exit_status(action: Callable[[], object], remedy: str = "; run again to resume") -> int:
    """Runs `action`, and logs as one message whatever the user can do something about."""
    try:
        action()
    except UserError as error:
        return report(error)
    except OSError as error:
        return report(UserError(f"{error.filename or 'system'}: {error.strerror or error}"))
    except MemoryError, BrokenExecutor:
        return report(UserError(f"a process was killed or ran out of memory{remedy}"))
    except HostLost as error:
        return report(UserError(f"{error}{remedy}"))
    except Stopped:
        log.error("stopped on SIGUSR1%s", remedy)
        return os.EX_TEMPFAIL
    except KeyboardInterrupt:
        log.error("interrupted%s", remedy)
        return 130
    return 0


def report(error: UserError) -> int:
    lines = _abridged(error.args)
    count = sum(int(more[1].replace(",", "")) if (more := MORE.search(one)) else 1 for one in lines)
    log.error("error: %s%s", f"{count:,} faults\n" if count > 1 else "", "\n".join(lines))
    return 1


def _abridged(faults: Iterable[str]) -> list[str]:
    """Many files may have the same fault."""
    lines, counts = [], Counter[str]()
    for fault in faults:
        counts[cause := fault.rpartition(": ")[2]] += 1
        if counts[cause] <= MOST_NAMED or MORE.search(fault):
            lines.append(fault)
    left = counts - Counter(line.rpartition(": ")[2] for line in lines)
    return lines + [f"{count:,} more of that kind: {cause}" for cause, count in left.items()]
