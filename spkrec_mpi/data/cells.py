"""The cells of a text file, which may be gzipped, as numbered words."""

import gzip
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, takewhile
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.errors import UserError, named_faults
from spkrec_mpi.kernels.cells import OPEN_QUOTE, Words, split

SEPARATORS = "\t,;| "  # spaces come last, since a title may name the columns too
BLANKS = SEPARATORS + '"'  # all that an empty row may hold
OPENING = 300  # the lines that show what a file holds
CHUNK = 2**18  # characters; also the limit of a line
MOST_MEGABYTES = 8000
MOST_COLUMNS = 1000
COMMENT = re.compile(r"\s*#+( |$)")  # but an id may begin with #
UNCLOSED = ['"']  # stands for a line whose quote is left open


class Cells(NamedTuple):
    """The rows that are not empty."""

    path: Path
    lines: Array
    words: Array  # [columns, rows]
    numbers: Array  # of one column, which has words only where these are NaN

    def faults(self, wrong: Array, message: Callable[[int], str]) -> list[str]:
        """With file and line, for each row that is `wrong`."""
        rows = np.flatnonzero(wrong)
        return named_faults(self.path, self.lines[rows], lambda at: message(int(rows[at])))


class TextFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        if path.is_dir():
            raise UserError(f"{path}: is a folder; name a file in it")
        with self._opened() as file:
            if not path.is_file():  # it is read more than once
                raise UserError(f"{path}: not a regular file; save it first")
            self._opening = next(self._chunks(file), "").split("\n")[:-1][:OPENING]
        self.top_comments = len(list(takewhile(COMMENT.match, self._opening)))

    def lines(self) -> Iterator[tuple[int, str]]:
        """Those that are not empty, with their numbers."""
        with self._opened() as file:
            texts = (text for chunk in self._chunks(file) for text in chunk[:-1].split("\n"))
            yield from (one for one in enumerate(texts, 1) if one[1].strip().strip(BLANKS))

    def opening(self, separator: str) -> list[list[str]]:
        """The cells of the first lines, up to the last that is not empty."""
        words, text = Words(), "".join(f"{line}\n" for line in self._opening)
        width = min(split(text, separator, words, 0)[0].max(initial=0), MOST_COLUMNS)
        counts, found, _ = split(text, separator, words, width)
        rows = zip(counts, found.T.tolist(), strict=True)
        return [
            UNCLOSED if n == OPEN_QUOTE else [words.known[one] for one in row[:n]]
            for n, row in rows
        ]

    def cells(
        self,
        separator: str,
        skip: int,
        width: int,
        words: Words,
        numeric: int = -1,
        point: str = ".",
    ) -> Cells:
        """Of the lines after the first `skip`."""
        with self._opened() as file:
            chunks = self._chunks(file)
            first = next(chunks, "").split("\n", skip)[-1]
            parts = (
                split(one, separator, words, width, numeric, point)
                for one in chain([first], chunks)
            )
            counts, found, numbers = _gathered(parts, self.path.stat().st_size / (len(first) + 1))
        numbers = numbers[: len(counts) * (numeric >= 0)]
        lines = np.arange(skip + 1, skip + 1 + len(counts), dtype=np.uint32)
        cells = Cells(self.path, lines, found, numbers)
        if counts.min(initial=width) == counts.max(initial=width):
            return cells
        faults = cells.faults(
            counts == OPEN_QUOTE, lambda _: "a quote is left open; a cell cannot hold a line break"
        )
        faults += cells.faults(counts > width, lambda _: f"more cells than the {width} columns")
        if separator == " ":  # where an empty cell would shift the rest
            faults += cells.faults(
                (counts > 0) & (counts < width),
                lambda row: (
                    f"fewer cells than the {width} columns, after {_shown(found[:, row], words)}"
                ),
            )
        if faults:
            raise UserError(*faults)
        kept = counts > 0
        return Cells(self.path, lines[kept], found[:, kept], numbers[kept[: len(numbers)]])

    @contextmanager
    def _opened(self) -> Iterator[TextIO]:
        try:
            with self.path.open("rb") as raw:
                opener = gzip.open if raw.read(2) == b"\x1f\x8b" else open
            with opener(self.path, "rt", encoding="utf-8-sig", errors="surrogateescape") as file:
                yield file
        except EOFError, zlib.error, gzip.BadGzipFile:
            raise UserError(f"{self.path}: its gzip data is cut short or damaged") from None
        except OSError as error:
            raise UserError(f"{self.path}: {error.strerror}") from None

    def _chunks(self, file: TextIO) -> Iterator[str]:
        """Of whole lines."""
        size = 0
        while chunk := file.read(CHUNK):
            chunk += (rest := file.readline(CHUNK))
            if max(size := size + len(chunk), self.path.stat().st_size) > MOST_MEGABYTES * 10**6:
                raise UserError(f"{self.path}: larger than the limit of {MOST_MEGABYTES:,} MB")
            if not _is_text(chunk):
                line = self._first_not_text()
                raise UserError(f"{self.path}:{line}: not UTF-8 text; save the file as UTF-8")
            if len(rest) == CHUNK:
                raise UserError(f"{self.path}: a line is longer than {CHUNK:,} characters")
            yield chunk if chunk.endswith("\n") else f"{chunk}\n"

    def _first_not_text(self) -> int:
        with self._opened() as file:
            lines = enumerate(iter(lambda: file.readline(2 * CHUNK), ""), 1)
            return next(at for at, one in lines if not _is_text(one))


def _gathered(parts: Iterator[Sequence[Array]], expected: float) -> list[Array]:
    """Joined along their last axes, into room for so many like the first; that saves a copy."""
    wholes, size = list[Array](), 0
    for part in parts:
        end = size + len(part[0])
        if not wholes or end > len(wholes[0]):
            room = int(2 * end if wholes else min(1.2 * end * expected, 2**24) + end)
            old, wholes = wholes, [np.empty((*one.shape[:-1], room), one.dtype) for one in part]
            for whole, one in zip(wholes, old, strict=False):
                whole[..., :size] = one[..., :size]
        for whole, one in zip(wholes, part, strict=True):
            whole[..., size : size + one.shape[-1]] = one
        size = end
    return [whole[..., :size] for whole in wholes]


def _is_text(text: str) -> bool:
    return "\0" not in text and (text.isascii() or text.encode(errors="ignore").decode() == text)


def _shown(numbers: Sequence[int] | Array, words: Words) -> str:
    return " ".join(repr(words.known[number]) for number in numbers if number)
