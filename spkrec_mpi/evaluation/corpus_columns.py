"""The columns of a corpus's segments, which select trials as they do in a run's report."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from spkrec_mpi.arrays import Array
from spkrec_mpi.data.corpus import read_corpus
from spkrec_mpi.report.conditions import Column, Trials


class CorpusColumns:
    """Its masks are over the trials of the corpus's `key`."""

    def __init__(self, key: Path) -> None:
        folder = key.absolute().parent
        corpus = read_corpus(folder.parent, [folder.name], background=False, audio=False)
        self.names = [
            one
            for one in corpus.segments.columns
            if one not in ("path", "part") and corpus.has_labels(one)
        ]
        self._trials, self._count = (
            Trials(corpus, folder.name),
            len(corpus.sets[folder.name].trials),
        )

    def values(self, written: str) -> list[str]:
        """Empty where there is no such column."""
        if (column := Column.of(written)).name not in self.names:
            return []
        return pl.concat(self._trials.labels(column)).drop_nulls().unique().to_list()

    def of_models(self, name: str) -> pl.Series:
        return self._trials.labels(Column(("model",), name))[0]

    def subsets(self, written: str) -> Iterator[tuple[str, Array]]:
        for name, rows in self._trials.subsets([written], {}).items():
            yield name, self._mask(rows)

    def meeting(self, written: str, values: Sequence[str]) -> Array:
        return self._mask(self._trials.matching({written: list(values)}))

    def _mask(self, rows: Array) -> Array:
        return np.bincount(rows, minlength=self._count) > 0
