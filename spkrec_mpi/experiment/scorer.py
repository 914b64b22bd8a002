"""Plans one trained system's way from frames to scores."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.experiment import results, steps
from spkrec_mpi.experiment.blocks import FEW_MODELS
from spkrec_mpi.experiment.job import Job
from spkrec_mpi.experiment.layout import Batch, Cohort, Model, SetLayout
from spkrec_mpi.experiment.results import Part
from spkrec_mpi.parallel.batches import batches
from spkrec_mpi.parallel.plan import Plan
from spkrec_mpi.scoring.normalisation import (
    NEEDS_COHORT,
    NEEDS_MODELS,
    NEEDS_TESTS,
    NEEDS_TOP,
    Norm,
)
from spkrec_mpi.store import Item, Shard, shards_of
from spkrec_mpi.systems.protocol import ClosedSet, System, add_views
from spkrec_mpi.trained.description import KeptCohort

MODELS_A_TASK = 21  # in enrolment, unless they are long
MODELS_A_PASS = 100  # that cost as much to score as a pass through the UBM
MODELS_A_TABLE = 250  # in a task that scores the cohort's segments
LEAST_PIECES = 16  # in a task that normalises


class Scorer:
    def __init__(
        self, plan: Plan, name: str, system: System, frames: Mapping[str, Item], job: Job
    ) -> None:
        self._plan, self._name, self.system = plan, name, system
        self._frames, self._job = frames, job

    def add(
        self, layout: SetLayout, cohorts: Sequence[tuple[Cohort, list[str]]], norm: Norm, top: int
    ) -> list[Part]:
        """The scores, normalised if there are `cohorts`; each has the models that it is for."""
        models = self.enrol("enrolment", layout.models)
        views = self._views("tests", layout.tests)
        tests, raw = [self._tests(batch.tests, views) for batch in layout.batches], []
        for batch, some in zip(layout.batches, tests, strict=True):
            tried = [models[model] for model in batch.models]
            call = partial(steps.trial_scores, self.system.score, tried, some, batch.trials)
            effort = max(len(batch.trials) / len(batch.tests), FEW_MODELS) / MODELS_A_PASS
            shard = self._plan.add(f"{self._name}: scoring", call, (), len(batch.trials), effort)
            raw.append(Part(shard, batch.rows))

        parts = []
        for cohort, users in cohorts:
            others, of_cohort = self._cohort(cohort, norm)
            own = {model: models[model] for model in users}
            tables = self._table(own, cohort) if norm in NEEDS_MODELS else [], of_cohort
            pieces = list(self._pieces(zip(layout.batches, tests, raw, strict=True), users, others))
            # As many tasks as each has pieces, so that neither they nor their gathering take long.
            for at in range(0, len(pieces), size := max(math.isqrt(len(pieces)), LEAST_PIECES)):
                some, rows = zip(*pieces[at : at + size], strict=True)
                call = partial(results.normalised, norm, top * (norm in NEEDS_TOP), some, *tables)
                shard = self._plan.add(f"{self._name}: normalising", call)
                parts.append(Part(shard, np.hstack(rows)))
        return parts or raw

    def kept(self, cohort: Cohort, norm: Norm) -> KeptCohort:
        """What normalising the scores of new models and tests takes."""
        models, table = self._cohort(cohort, norm)
        batches = cohort.tests if norm in NEEDS_MODELS else []
        views = self._views("cohort", batches)
        calls = (partial(steps.collected, self._tests(batch, views)) for batch in batches)
        tests = [self._plan.add(f"{self._name}: cohort", call) for call in calls]
        speakers = [str(cohort.models[name].speaker) for name in models]
        return KeptCohort(
            shards_of(models.values()), tests, table, speakers, cohort.speakers if tests else []
        )

    def _cohort(self, cohort: Cohort, norm: Norm) -> tuple[dict[str, Item], Shard | None]:
        """Its models, and their scores on its segments, as far as they are needed."""
        models = self.enrol("cohort", cohort.models if norm in NEEDS_TESTS else {})
        if norm not in NEEDS_COHORT:
            return models, None
        call = partial(results.cohort_table, self._table(models, cohort), cohort.alike)
        return models, self._plan.add(f"{self._name}: Z-norm", call)

    def _pieces(
        self,
        scored: Iterable[tuple[Batch, steps.Tests, Part]],
        normalised: Sequence[str],
        others: Mapping[str, Item],
    ) -> Iterator[tuple[results.Piece, Array]]:
        """Each batch's trials that the cohort normalises, with their places in the trial list."""
        places = {model: at for at, model in enumerate(normalised)}
        for batch, tests, raw in scored:
            users = np.array([places.get(model, -1) for model in batch.models])[batch.trials[:, 1]]
            if len(chosen := np.flatnonzero(users >= 0)):
                used, numbers = np.unique(batch.trials[chosen, 0], return_inverse=True)
                some = [tests[at] for at in used]
                against = self._all("T-norm", others, some) if others else None
                trials = np.column_stack([numbers, users[chosen]])
                yield results.Piece(raw.scores, chosen, trials, against), batch.rows[chosen]

    def _table(self, models: Mapping[str, Item], cohort: Cohort) -> list[list[Shard]]:
        """Blocks of the models' scores on the cohort's segments."""
        groups = list(batches(dict.fromkeys(models, 1), MODELS_A_TABLE))
        views = self._views("cohort", cohort.tests)
        return [
            [self._all("Z-norm", {name: models[name] for name in group}, tests) for group in groups]
            for tests in (self._tests(batch, views) for batch in cohort.tests)
        ]

    def _all(self, stage: str, models: Mapping[str, Item], tests: steps.Tests) -> Shard:
        call = partial(steps.all_scores, self.system.score, list(models.values()), tests)
        return self._plan.add(f"{self._name}: {stage}", call, effort=len(models) / MODELS_A_PASS)

    def _views(self, stage: str, groups: Sequence[Sequence[str]]) -> dict[str, Item]:
        stage = f"{self._name}: {stage}"
        return add_views(self._plan, stage, self.system.view, self._frames, groups)

    def _tests(self, segments: Sequence[str], views: Mapping[str, Item]) -> steps.Tests:
        sources = [self._frames, views] if self.system.scores_frames else [views]
        return [[source[segment] for source in sources] for segment in segments]

    def enrol(self, stage: str, models: Mapping[str, Model]) -> dict[str, Item]:
        enrolled, typical = dict[str, Item](), self._job.shard_seconds
        least = typical / MODELS_A_TASK * self.system.trains_models
        seconds = {
            name: max(sum(self._frames[one].seconds for one in segments), least)
            for name, (_, segments) in models.items()
        }
        for batch in batches(seconds, typical):
            enrolments = [
                steps.StoredEnrolment(
                    self._job.seed,
                    models[name].speaker,
                    [self._frames[segment] for segment in models[name].segments],
                )
                for name in batch
            ]
            call = partial(steps.models, self.system.enrol, enrolments)
            items = self._plan.add_items(f"{self._name}: {stage}", call, len(batch))
            enrolled |= zip(batch, items, strict=True)
        return enrolled


def add_closed_set(
    plan: Plan, name: str, system: ClosedSet, frames: Mapping[str, Item], layout: SetLayout
) -> list[Part]:
    parts = []
    for batch in layout.batches:
        tests = [frames[test] for test in batch.tests]
        call = partial(steps.closed_set_scores, system.score, tests)
        parts.append(Part(plan.add(f"{name}: scoring", call, trials=len(batch.trials)), batch.rows))
    return parts
