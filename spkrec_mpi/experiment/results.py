"""The tasks from raw scores to metrics."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spkrec_mpi.arrays import Array, Arrays
from spkrec_mpi.parallel.plan import step
from spkrec_mpi.scoring import identification, open_set
from spkrec_mpi.scoring.fusion import Rule
from spkrec_mpi.scoring.metrics import DECIMALS, Costs, Ranked
from spkrec_mpi.scoring.normalisation import UNNEEDED, Norm, Normaliser
from spkrec_mpi.store import Shard
from spkrec_mpi.type_tags import tag_type

type Measures = Sequence[Array | Shard]  # each has a value for every trial


@tag_type("score_chunk")
class Part(NamedTuple):
    scores: Shard
    rows: Array  # their places in the trial list


@tag_type("normalisation_chunk")
class Piece(NamedTuple):
    """Those of a batch's trials that share a cohort."""

    scores: Shard
    chosen: Array
    trials: Array  # rows of (test, model)
    against_cohort: Shard | None  # the tests' scores


@tag_type("labelled_scores")
class Labelled(NamedTuple):
    scores: Shard
    is_target: Array

    def ranked(self) -> Ranked:
        return Ranked(scores_in(self.scores), self.is_target)


def scores_in(shard: Shard) -> Array:
    """A copy, so that no file stays open."""
    return shard.read()["scores"].copy()


@step("cohort_table", version=1)
def cohort_table(blocks: Sequence[Sequence[Shard]], alike: Array) -> Arrays:
    """The cohort's scores on its own segments; `alike` marks those of one speaker."""
    has_others = (~alike).sum(1, keepdims=True) >= 2  # or else, in a tiny corpus, its own must do
    return {"scores": np.where(alike & has_others, np.nan, _table(blocks))}


def _table(blocks: Sequence[Sequence[Shard]]) -> Array:
    """[models, segments], from blocks of [segments, models]."""
    return np.block([list(map(scores_in, row)) for row in blocks] or [[UNNEEDED]]).T


@step("normalised", version=2)
def normalised(
    norm: Norm,
    top: int,
    pieces: Sequence[Piece],
    of_models: Sequence[Sequence[Shard]],
    of_cohort: Shard | None,
) -> Arrays:
    cohort = scores_in(of_cohort) if of_cohort else UNNEEDED
    normalise, parts = Normaliser(norm, top, _table(of_models), cohort), []
    for raw, chosen, trials, against_cohort in pieces:
        tests = scores_in(against_cohort) if against_cohort else UNNEEDED
        parts.append(normalise(scores_in(raw)[chosen], trials, tests))
    return {"scores": np.concatenate(parts)}


@step("gathered", version=1)
def gathered(parts: Sequence[Part]) -> Arrays:
    """A set's scores in trial order."""
    scores = np.empty(sum(len(rows) for _, rows in parts))
    for part, rows in parts:
        scores[rows] = scores_in(part)
    return {"scores": scores.round(DECIMALS)}


@step("fusion", version=4)
def fusion(rule: Rule, systems: Sequence[Shard], is_target: Array, measures: Measures) -> Arrays:
    return rule.fit(np.stack(list(map(scores_in, systems))), is_target, _read_measures(measures))


@step("fused", version=2)
def fused(
    rule: Rule, trained: Shard | None, systems: Sequence[Shard], measures: Measures
) -> Arrays:
    inputs = np.stack(list(map(scores_in, systems)))
    scores = rule.apply(trained.read() if trained else {}, inputs, _read_measures(measures))
    return {"scores": scores.round(DECIMALS)}


def _read_measures(measures: Measures) -> Array:
    rows = [row.read_array("measure") if isinstance(row, Shard) else row for row in measures]
    return np.array(rows)


@step("nontarget_tail", version=1)
def extract_nontarget_tail(dev: Labelled) -> Arrays:
    return open_set.extract_tail(scores_in(dev.scores)[~dev.is_target])


@step("metrics", version=2)
def metrics(own: Labelled, dev: Labelled | None, calibrated: bool, costs: Costs) -> Arrays:
    """The thresholds are set on `dev`, except that of the DCF for log-likelihood ratios."""
    names = "threshold", "hter_threshold"
    cuts = dict(zip(names, dev.ranked().thresholds(costs), strict=True)) if dev else {}
    if calibrated:
        cuts["threshold"] = costs.threshold
    values = own.ranked().figures(costs, cuts) | cuts
    return {name: np.array(value) for name, value in values.items()}


@step("identification_metrics", version=1)
def identification_metrics(scores: Shard, truth: Array) -> Arrays:
    values = identification.evaluate(by_test(scores, truth), truth)
    return {name: np.array(value) for name, value in values.items()}


@step("n_best_scores", version=1)
def n_best_scores(scores: Shard, truth: Array) -> Arrays:
    return {"scores": identification.n_best(by_test(scores, truth), truth).ravel()}


def by_test(scores: Shard, truth: Array) -> Array:
    return scores_in(scores).reshape(len(truth), -1)
