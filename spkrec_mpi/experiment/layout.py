"""Cuts a corpus into the batches that tasks work on. It is the same for every system."""

import logging
from collections.abc import Container, Iterable, Mapping
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from spkrec_mpi.arrays import Array
from spkrec_mpi.data.corpus import Corpus, common_label
from spkrec_mpi.data.segments import BACKGROUND
from spkrec_mpi.experiment.job import Job, Recipe
from spkrec_mpi.parallel.batches import batches, sample
from spkrec_mpi.trained.description import EVERYONE

log = logging.getLogger(__name__)

LEAST_COHORT = 5
VIEWS_A_TASK = 64  # that are scored, where a test's length costs nothing
EMBEDDING_SECONDS = 0.25  # what a segment without audio weighs in a batch
SPARED = 5  # one background segment in so many


class Model(NamedTuple):
    speaker: str | None  # only a background speaker is named
    segments: list[str]


class Batch(NamedTuple):
    tests: list[str]
    models: list[str]
    trials: Array  # rows of (test, model), as positions in those lists
    rows: Array  # their places in the trial list


class SetLayout(NamedTuple):
    models: dict[str, Model]
    tests: list[list[str]]  # in batches of equal length
    batches: list[Batch]


class Division(NamedTuple):
    """What has a system of its own: everything, or one value of `split_by`."""

    column: str
    label: str


UNDIVIDED = Division("", "")


class Cohort(NamedTuple):
    models: dict[str, Model]  # one for each background session
    tests: list[list[str]]  # background segments, in batches
    speakers: list[str]  # of those segments

    @property
    def is_usable(self) -> bool:
        return min(len(self.models), len(self.speakers)) >= 2

    @property
    def alike(self) -> Array:
        """[models, tests]: whether they are of one speaker."""
        return np.array([one.speaker for one in self.models.values()])[:, None] == self.speakers


class Layout:
    def __init__(self, job: Job, corpus: Corpus, seconds: Mapping[str, float]) -> None:
        self._job, self._corpus, self._seconds = job, corpus, seconds
        # By gender, a batch's tests mostly share their models and their cohort. The background's
        # order shapes the UBM, and so follows from its ids alone.
        self._segments = corpus.segments.rows.sort(pl.when(~BACKGROUND).then("gender"), "segment")
        self._background = self._segments.filter(BACKGROUND).select("segment", "speaker", "session")
        self.speakers: dict[str, str] = dict(self._background.select("segment", "speaker").rows())
        self.segments, self.folder = self._segments["segment"], corpus.segments.path.parent
        self.background_batches = self._batches(self.speakers)
        self.divisions, self.background = cache(self._divisions), cache(self._batches_in)
        self.trials, self._cohorts = cache(self._trials), cache(self._draw_cohorts)
        self._users = cache(self._assign)

    @cached_property
    def other_batches(self) -> list[list[str]]:
        """Of all segments outside the background."""
        found, placed = [], set(self.speakers)
        tests = [one.trials["segment"].unique() for one in self._corpus.sets.values()]
        for segments in [*tests, self.segments]:
            found += self._batches(set(segments) - placed)
            placed.update(segments)
        return found

    @property
    def closed_set(self) -> dict[str, Model]:
        """The speakers of an identification, which all its sets share; else none."""
        if self._job.task != "identify":
            return {}
        return self.trials(next(iter(self._corpus.sets)), UNDIVIDED, False).models

    def labels(self, column: str) -> list[Division]:
        """Those of the background."""
        return [Division(column, label) for label in self._corpus.background_labels(column)]

    def seconds(self, segment: str) -> float:
        return self._seconds.get(segment, EMBEDDING_SECONDS)

    def speaker_count(self, division: Division) -> int:
        """Of the background."""
        return len({self.speakers[one] for batch in self.background(division) for one in batch})

    def count_sessions(self, division: Division) -> int:
        """Count the background's sessions. A speaker without any has one."""
        inside = _within(self._corpus.labels(division.column), division)
        background = self._background.join(inside, on="segment", how="semi")
        return background.select("speaker", "session").n_unique()

    def spared(self, division: Division) -> set[str]:
        """The background segments that a system leaves to the cohort, if it holds any out."""
        segments = [one for batch in self.background(division) for one in batch]
        return set(segments[:: SPARED if len(segments) > SPARED else 2])

    def cohorts(self, division: Division, recipe: Recipe) -> dict[str, Cohort]:
        """Everyone's, and one for each label with enough sessions; none without normalisation."""
        if recipe.system.norm == "none" or self._job.task == "identify":
            return {}
        cohort = recipe.cohort
        return self._cohorts(division, cohort.by, cohort.size, recipe.system.holds_out)

    def users(self, set_name: str, division: Division, recipe: Recipe) -> dict[str, pl.Series]:
        """The set's models, by the label of their cohort; without normalisation, all together."""
        known = frozenset(self.cohorts(division, recipe))
        return self._users(set_name, division, recipe.cohort.by if known else "", known)

    def _divisions(self, set_name: str, column: str) -> list[Division]:
        if not self._corpus.has_labels(column):
            return [UNDIVIDED]
        labels = self._corpus.model_labels(set_name, column)["label"]
        return [Division(column, label) for label in labels.unique().sort()]

    def _batches_in(self, division: Division) -> list[list[str]]:
        """Of the background."""
        inside = set(_within(self._corpus.labels(division.column), division)["segment"])
        kept = ([one for one in batch if one in inside] for batch in self.background_batches)
        return list(filter(None, kept))

    def _batches(self, segments: Iterable[str], by_count: bool = False) -> list[list[str]]:
        wanted = pl.Series(list(segments), dtype=pl.String)
        ordered = self.segments.filter(self.segments.is_in(wanted.implode()))
        if by_count:
            return list(batches(dict.fromkeys(ordered, 1), VIEWS_A_TASK))
        weights = {segment: self.seconds(segment) for segment in ordered}
        return list(batches(weights, self._job.shard_seconds))

    def _trials(self, set_name: str, division: Division, by_count: bool) -> SetLayout:
        trial_set = self._corpus.sets[set_name]
        inside = _within(self._corpus.model_labels(set_name, division.column), division)
        models = (
            trial_set.enrolment.join(inside, on="model", how="semi")
            .join(self._segments.select("segment", "gender"), on="segment")
            .group_by("model")
            .agg(pl.col("segment").sort(), pl.col("gender").min())
            .sort("gender", "model")
        )
        trials = trial_set.trials.with_row_index("row").join(inside, on="model", how="semi")
        tests = self._batches(trials["segment"].unique(), by_count)
        places = pl.DataFrame(
            [(one, batch, at) for batch, some in enumerate(tests) for at, one in enumerate(some)],
            schema={"segment": pl.String, "batch": pl.Int32, "test": pl.Int32},
            orient="row",
        )
        trials = trials.join(places, on="segment").sort("batch", "test", "model")
        return SetLayout(
            {model: Model(None, segments) for model, segments, _ in models.rows()},
            self._batches(trials["segment"].unique()) if by_count else tests,
            list(
                map(_batch, tests, trials.partition_by("batch", maintain_order=True), strict=True)
            ),
        )

    def _draw_cohorts(
        self, division: Division, by: str, size: int, held_out: bool
    ) -> dict[str, Cohort]:
        inside = _within(self._corpus.labels(division.column), division)
        background = self._background.join(inside, on="segment", how="semi").join(
            self._corpus.labels(by), on="segment"
        )
        sessions = background.sort("segment").group_by("speaker", "session", maintain_order=True)
        groups: dict[str, dict[str, Model]] = {EVERYONE: {}}
        for speaker, session, segments, label in sessions.agg("segment", common_label()).rows():
            for name in {EVERYONE, label or EVERYONE}:
                groups.setdefault(name, {})[repr((speaker, session))] = Model(speaker, segments)
        usable = self.spared(division) if held_out else self.speakers
        return {
            name: self._cohort(models, usable, size)
            for name, models in groups.items()
            if name == EVERYONE or len(models) >= LEAST_COHORT
        }

    def _assign(
        self, set_name: str, division: Division, by: str, known: frozenset[str]
    ) -> dict[str, pl.Series]:
        models = self._corpus.model_labels(set_name, by)
        if division.column:
            inside = _within(self._corpus.model_labels(set_name, division.column), division)
            models = models.join(inside, on="model", how="semi")
        is_known = pl.col("label").is_in(list(known))
        label = pl.when(is_known).then("label").otherwise(pl.lit(EVERYONE))
        groups = models.with_columns(label).sort("label", "model").partition_by("label")
        users = {one["label"][0]: one["model"] for one in groups}
        if EVERYONE in users and self._corpus.has_labels(by):
            log.info(
                "%s: %d models have no cohort of their own %s, so theirs is drawn from everyone",
                *(set_name, len(users[EVERYONE]), by),
            )
        return users

    def _cohort(self, models: dict[str, Model], usable: Container[str], size: int) -> Cohort:
        segments = [one for model in models.values() for one in model.segments if one in usable]
        chosen = {name: models[name] for name in sample(models, size, self._job.seed)}
        tests = self._batches(sample(segments, size, self._job.seed))
        return Cohort(chosen, tests, [self.speakers[test] for batch in tests for test in batch])


def _within(labels: pl.DataFrame, division: Division) -> pl.DataFrame:
    return labels.filter(label=division.label) if division.column else labels


def _batch(tests: list[str], trials: pl.DataFrame) -> Batch:
    pairs = trials.select("test", pl.col("model").rank("dense").cast(pl.Int32) - 1)
    models = trials["model"].unique().sort().to_list()
    return Batch(tests, models, pairs.to_numpy(), trials["row"].to_numpy())
