"""Lists with a header, which are read as people save them: any separator, a title, empty rows."""

import gzip
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from spkrec_mpi.arrays import Array
from spkrec_mpi.data.cells import SEPARATORS, TextFile
from spkrec_mpi.errors import UserError, named_faults
from spkrec_mpi.files import replacing
from spkrec_mpi.kernels.cells import Words

LINE = "Line"  # users' column names are folded to lower case, so this is none of them
ROWS_AT_ONCE = 10**6


@dataclass(frozen=True)
class Table:
    """Every cell is text, and an empty one is null."""

    path: Path
    rows: pl.DataFrame

    @property
    def columns(self) -> list[str]:
        """The user's own."""
        return [name for name in self.rows.columns if name == name.lower()]

    def faults(self, wrong: pl.Expr, message: Callable[[dict[str, Any]], str]) -> list[str]:
        """A message with file and line for each row that is `wrong`."""
        found = self.rows.filter(wrong)
        return named_faults(self.path, found[LINE], lambda at: message(found.row(at, named=True)))

    def blanks(self, column: str, among: pl.Expr | bool = True) -> list[str]:
        return self.faults(pl.col(column).is_null() & among, lambda _: f"the {column} is missing")

    def repeats(self, what: str, *columns: str) -> list[str]:
        rows = self.rows.drop_nulls(columns)
        if not rows.select(pl.struct(columns).hash().is_duplicated().any()).item():
            return []  # the quick way out for millions of trials
        marked = Table(self.path, rows.with_columns(First=pl.col(LINE).min().over(columns)))
        return marked.faults(
            pl.col(LINE) != pl.col("First"),
            lambda row: (
                f"duplicate {what} {' '.join(repr(row[column]) for column in columns)}, "
                f"first on line {row['First']}"
            ),
        )

    def with_columns(self, *columns: pl.Expr) -> Table:
        return Table(self.path, self.rows.with_columns(columns))


def read_table(
    path: Path, required: Sequence[str], optional: Mapping[str, Sequence[str]] = {}
) -> Table:
    """The rows under the first line that names the `required` columns.

    Each `optional` column comes with its other names, and is empty if it is absent.
    """
    file, words = TextFile(path), Words()
    header_line, separator, names = _find_header(file, required)
    usual = {other: name for name in optional if name not in names for other in optional[name]}
    names = [usual.get(name, name) for name in names]
    if repeated := [name for name in filter(None, names) if names.count(name) > 1]:
        raise UserError(f"{path}:{header_line}: two columns are named {repeated[0]!r}")

    cells = file.cells(separator, header_line, len(names), words)
    named = {name: one for name, one in zip(names, cells.words, strict=True) if name}
    rows = spelled(words, named).with_columns(pl.Series(LINE, cells.lines))
    rows = rows.filter(pl.any_horizontal(pl.exclude(LINE).is_not_null()))
    if rows.is_empty():
        raise UserError(f"{path}:{header_line}: there are no rows under the header")
    absent = [pl.lit(None, pl.String).alias(name) for name in optional if name not in names]
    return Table(path, rows.with_columns(absent))


def spelled(words: Words, columns: Mapping[str, Array]) -> pl.DataFrame:
    """From the numbers of words."""
    text = pl.Series([None, *words.known[1:]], dtype=pl.String)
    return pl.DataFrame({name: text.gather(numbers) for name, numbers in columns.items()})


def label_column(is_target: Array) -> pl.Series:
    return pl.Series("label", ["nontarget", "target"]).gather(is_target.view(np.uint8))


def write_table(rows: pl.DataFrame, path: Path, has_header: bool = True) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.writelines(encode_file(rows, path, has_header))


def encode_file(rows: pl.DataFrame, path: Path, has_header: bool = True) -> Iterator[bytes]:
    """Return the file's content in chunks, which are gzipped if `path` ends in `.gz`."""
    chunks = encoded(rows, has_header)
    return map(gzip.compress, chunks) if path.suffix == ".gz" else chunks


def encoded(rows: pl.DataFrame, has_header: bool = True) -> Iterator[bytes]:
    """With tabs under a header, and else with spaces."""
    separator = "\t" if has_header else " "
    for at, some in enumerate(rows.iter_slices(ROWS_AT_ONCE)):
        yield some.write_csv(separator=separator, include_header=has_header and not at).encode()


def _find_header(file: TextFile, required: Sequence[str]) -> tuple[int, str, list[str]]:
    nearest: tuple[int, list[str]] = (1, list(required))
    for separator in SEPARATORS:
        for number, cells in enumerate(file.opening(separator), 1):
            names = [cell.lower() for cell in cells]
            missing = [name for name in required if name not in names]
            if not missing:
                return number, separator, names
            if len(missing) < len(nearest[1]):
                nearest = number, missing
    raise UserError(
        f"{file.path}:{nearest[0]}: expected a header with the columns {', '.join(required)}; "
        f"found no {', '.join(nearest[1])}"
    )
