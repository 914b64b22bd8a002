"""The tasks on a table of embeddings."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spkrec_mpi.arrays import Array, Arrays
from spkrec_mpi.data.embeddings import read_embeddings
from spkrec_mpi.kernels.rows import paired_products
from spkrec_mpi.parallel.plan import step
from spkrec_mpi.scoring.normalisation import moments, standardised
from spkrec_mpi.store import Shard, pack
from spkrec_mpi.systems.products import BackEnd
from spkrec_mpi.systems.protocol import finite
from spkrec_mpi.type_tags import tag_type

ROWS_AT_ONCE = 1024


@tag_type("embedding_file")
@dataclass(frozen=True)
class EmbeddingFile:
    path: Path = field(compare=False)
    digest: str


@tag_type("row_groups")
class Groups(NamedTuple):
    rows: Array  # of the table
    counts: Array  # of each group's, which are consecutive


@step("embedding_table", version=1)
def embedding_table(file: EmbeddingFile, segments: str) -> Arrays:
    return {"vectors": read_embeddings(file.path, segments.split("\n"))}


@step("embedded", version=1)
def embedded(table: Shard, rows: Array) -> Arrays:
    """As any front end gives its frames: one for each segment."""
    return pack([{"frames": one[None]} for one in table.read()["vectors"][rows]])


@step("cohort_terms", version=1)
def cohort_terms(back_end: BackEnd, table: Shard, groups: Groups, are_models: bool) -> Arrays:
    vectors = _vectors(back_end, table, groups.rows)
    if are_models:
        return {"terms": back_end.model_terms(vectors, groups.counts)}
    return {"terms": back_end.test_terms(vectors)}


@step("tests", version=1)
def tests(back_end: BackEnd, table: Shard, rows: Array, cohort: Shard | None, top: int) -> Arrays:
    terms = back_end.test_terms(_vectors(back_end, table, rows))
    return {"terms": terms} | ({"moments": _moments(terms, cohort, top)} if cohort else {})


@step("scores", version=1)
def scores(
    back_end: BackEnd,
    table: Shard,
    models: Groups,
    stored: Sequence[Shard],
    trials: Array,
    cohort: Shard | None,
    top: int,
) -> Arrays:
    """`trials` holds rows of (test, model); tests are numbered through all that are `stored`."""
    terms = back_end.model_terms(_vectors(back_end, table, models.rows), models.counts)
    (test, model), first = trials.T.astype(np.intp), 0
    raw, of_tests = np.empty(len(trials)), []
    for arrays in (shard.read() for shard in stored):
        some = np.flatnonzero((test >= first) & (test < first + len(arrays["terms"])))
        raw[some] = paired_products(arrays["terms"], test[some] - first, terms, model[some])
        of_tests += [arrays["moments"]] if "moments" in arrays else []
        first += len(arrays["terms"])
    sides = [_moments(terms, cohort, top)[model]] if cohort else []
    sides += [np.concatenate(of_tests)[test]] if of_tests else []
    return {"scores": standardised(finite(raw), *sides) if sides else finite(raw)}


def _vectors(back_end: BackEnd, table: Shard, rows: Array) -> Array:
    return back_end.source.transformed(table.read()["vectors"][rows])


def _moments(terms: Array, cohort: Shard, top: int) -> Array:
    others = cohort.read()["terms"]
    room = np.empty((ROWS_AT_ONCE, len(others)), np.float32)
    parts = np.split(terms, range(ROWS_AT_ONCE, len(terms), ROWS_AT_ONCE))
    return np.concatenate(
        [moments(np.matmul(one, others.T, room[: len(one)]), top) for one in parts]
    )
