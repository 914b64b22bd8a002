"""Subsets of a set's trials, by the columns of its segments or of its trial list."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
import polars as pl
from pydantic import AfterValidator

from spkrec_mpi.arrays import Array
from spkrec_mpi.data.corpus import Corpus, as_labels

ALL_TRIALS = "all trials"
SIDES = ("model", "test")
MOST_VALUES = 200  # of a column that the report goes by


class Column(NamedTuple):
    sides: tuple[str, ...]  # those of a trial that must have the value
    name: str

    @classmethod
    def of(cls, written: str) -> Column:
        side, _, name = written.lower().partition(".")
        return cls((side,), name) if side in SIDES and name else cls(SIDES, written.lower())


def terms(condition: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[Column, list[str]]]:
    for key, wanted in condition.items():
        if key in SIDES and isinstance(wanted, dict) and not prefix:
            yield from terms(wanted, f"{key}.")
            continue
        values = wanted if isinstance(wanted, list) else [wanted]
        if not all(isinstance(value, str | int | float) for value in values):
            raise ValueError(f"{key} must be a value or a list of values")
        yield Column.of(prefix + key), list(map(str, values))


def _checked(condition: dict[str, Any]) -> dict[str, Any]:
    if not list(terms(condition)):
        raise ValueError('a condition needs a column and its value, as in {language = "eng"}')
    return condition


type Condition = Annotated[dict[str, Any], AfterValidator(_checked)]


class Trials:
    """One set's, with what the corpus says of their two sides."""

    def __init__(self, corpus: Corpus, name: str) -> None:
        self._corpus, self._name, self._set = corpus, name, corpus.sets[name]

    def subsets(self, by: Sequence[str], conditions: Mapping[str, Condition]) -> dict[str, Array]:
        """The rows of each that is not empty."""
        found = {name: rows for column in by for name, rows in self._by(column)}
        found |= {name: self.matching(condition) for name, condition in conditions.items()}
        return {name: rows for name, rows in found.items() if len(rows)}

    def matching(self, condition: Condition) -> Array:
        inside = np.ones(len(self._set.trials), bool)
        for column, values in terms(condition):
            wanted = as_labels(column.name, pl.Series(values, dtype=pl.String))
            for labels in self.labels(column):
                inside &= labels.is_in(wanted.implode()).fill_null(False).to_numpy()
        return np.flatnonzero(inside)

    def speakers(self) -> tuple[list[str], Array]:
        """Their names, and each trial's model's and test's; ids stand in for the unknown."""
        trials, (models, tests) = self._set.trials, self.labels(Column(SIDES, "speaker"))
        both = pl.concat([models.fill_null(trials["model"]), tests.fill_null(trials["segment"])])
        return both.unique().sort().to_list(), (both.rank("dense") - 1).to_numpy().reshape(2, -1).T

    def labels(self, column: Column) -> list[pl.Series]:
        """Each trial's, for each of the column's sides."""
        trials, corpus, name = self._set.trials, self._corpus, column.name
        if name not in corpus.segments.columns:
            cells = self._set.others.get_column(name, default=pl.Series([None] * len(trials)))
            return [as_labels(name, cells.cast(pl.String))]
        tables = {"model": corpus.model_labels(self._name, name), "test": corpus.labels(name)}
        return [
            trials.join(table, table.columns[0], "left", maintain_order="left")["label"]
            for table in map(tables.__getitem__, column.sides)
        ]

    def _by(self, written: str) -> Iterator[tuple[str, Array]]:
        sides = self.labels(Column.of(written))
        rows = pl.DataFrame({"first": sides[0], "last": sides[-1]}).with_row_index().drop_nulls()
        same, different = (
            rows.filter((rows["first"] == rows["last"]) == is_) for is_ in (True, False)
        )
        for label, members in same.group_by("first").agg("index").sort("first").iter_rows():
            yield f"{written} = {label}", np.array(members)
        if len(different):
            yield f"same {written}", same["index"].to_numpy()
            yield f"different {written}", different["index"].to_numpy()
