"""Plans cosine and PLDA on embeddings as whole tables.

A vector costs next to nothing, so a task for some tens of them would spend its time on their
names. These tasks take thousands by their rows, and keep a cohort's moments but not its scores.
"""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np
import polars as pl

from spkrec_mpi.data.trials import TrialSet
from spkrec_mpi.experiment import table_steps
from spkrec_mpi.experiment.layout import Cohort
from spkrec_mpi.experiment.results import Part
from spkrec_mpi.parallel.plan import Plan
from spkrec_mpi.scoring.normalisation import NEEDS_MODELS, NEEDS_TESTS, NEEDS_TOP, Norm
from spkrec_mpi.store import Shard
from spkrec_mpi.systems.products import BackEnd

ROWS_A_TASK = 8192
TRIALS_A_TASK = 2**19


class Table:
    def __init__(
        self, plan: Plan, name: str, back_end: BackEnd, vectors: Shard, segments: pl.Series
    ) -> None:
        """The `vectors` have a row for each of the `segments`."""
        self._plan, self._name, self._inputs = plan, name, (back_end, vectors)
        self._places = segments.to_frame("segment").with_row_index("place")

    def add(
        self, lists: TrialSet, models: pl.Series, cohort: Cohort | None, norm: Norm, top: int
    ) -> Iterator[Part]:
        """The scores of these models."""
        of_models = of_tests = None
        if cohort and norm in NEEDS_TESTS:
            of_models = self._cohort([one.segments for one in cohort.models.values()], True)
        if cohort and norm in NEEDS_MODELS:
            of_tests = self._cohort([[one] for batch in cohort.tests for one in batch], False)
        top *= norm in NEEDS_TOP

        numbered = models.to_frame("model").with_row_index("number")
        trials = lists.trials.with_row_index("row").join(numbered, on="model")
        trials = trials.join(self._places, on="segment").select("number", "place", "row")
        numbers, places, rows = trials.sort("number", "place").to_numpy().T
        is_tested = np.bincount(places) > 0
        used, tested = np.flatnonzero(is_tested), is_tested.cumsum()[places] - 1
        calls = (
            partial(table_steps.tests, *self._inputs, some, of_models, top)
            for some in np.split(used, range(ROWS_A_TASK, len(used), ROWS_A_TASK))
        )
        tests = [self._plan.add(f"{self._name}: tests", call) for call in calls]

        enrolled, counts = self._groups(lists.enrolment.join(numbered, on="model"))
        starts = np.append(0, counts.cumsum())
        by_count = [*range(0, len(counts), ROWS_A_TASK), len(counts)]
        cuts = np.union1d(by_count, numbers[::TRIALS_A_TASK])
        for first, end in pairwise(cuts.tolist()):
            own = table_steps.Groups(enrolled[starts[first] : starts[end]], counts[first:end])
            some = slice(*numbers.searchsorted([first, end]))
            pairs = np.array([tested[some], numbers[some] - first], np.int32).T
            call = partial(table_steps.scores, *self._inputs, own, tests, pairs, of_tests, top)
            scores = self._plan.add(f"{self._name}: scoring", call, trials=len(pairs))
            yield Part(scores, rows[some])

    def _cohort(self, members: list[list[str]], are_models: bool) -> Shard:
        rows = pl.DataFrame({"segment": members}).with_row_index("number").explode("segment")
        call = partial(table_steps.cohort_terms, *self._inputs, self._groups(rows), are_models)
        return self._plan.add(f"{self._name}: cohort", call)

    def _groups(self, rows: pl.DataFrame) -> table_steps.Groups:
        rows = rows.join(self._places, on="segment").sort("number", "segment")
        return table_steps.Groups(rows["place"].to_numpy(), np.bincount(rows["number"]))
