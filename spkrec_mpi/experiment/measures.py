"""What is known of a trial beside its scores, as further inputs to a fusion."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import polars as pl

from spkrec_mpi.arrays import Array
from spkrec_mpi.data.corpus import Corpus
from spkrec_mpi.data.segments import as_number
from spkrec_mpi.data.table import LINE, Table
from spkrec_mpi.data.trials import TrialSet
from spkrec_mpi.errors import Faults, UserError
from spkrec_mpi.experiment.steps import compute_log_durations
from spkrec_mpi.parallel.plan import Plan
from spkrec_mpi.report.conditions import Column
from spkrec_mpi.store import Item, Shard
from spkrec_mpi.trained.description import DURATION

DURATION_COLUMNS = ("seconds", DURATION)  # which stand in for the audio


def sides_of(corpus: Corpus, measures: Sequence[str]) -> list[tuple[str, str]]:
    """Each input's side and measure. A column of the trial lists has no side."""
    listed = any(DURATION in one.others for one in corpus.sets.values())
    known = [DURATION] * (not listed) + corpus.segments.columns
    columns = map(Column.of, measures)
    return [
        (side, one.name) for one in columns for side in (one.sides if one.name in known else [""])
    ]


def plan_log_durations(
    plan: Plan, lists: TrialSet, side: str, features: Mapping[str, Item]
) -> Shard:
    """Plan each trial's log duration from the audio that the `features` analysed."""
    if side == "model":
        members = lists.enrolment.select("segment", group="model")
        trial_groups = lists.trials["model"]
    else:
        members = lists.trials.select("segment", group="segment").unique()
        trial_groups = lists.trials["segment"]
    members = members.sort("group", "segment")
    groups = pl.Enum(members["group"].unique(maintain_order=True))
    call = partial(
        compute_log_durations,
        [features[segment] for segment in members["segment"]],
        members["group"].cast(groups).to_physical().to_numpy(),
        trial_groups.cast(groups).to_physical().to_numpy(),
    )
    return plan.add("fusion", call)


def read_listed_measure(
    corpus: Corpus, set_name: str, side: str, name: str, seconds: Mapping[str, float]
) -> Array:
    """Return a value for each trial.

    A model has its segments' mean, and a duration is the logarithm of their sum.
    """
    lists = corpus.sets[set_name]
    if not side:
        cells = lists.others.select(as_number(name))[:, 0] if name in lists.others else None
        if cells is None or not cells.is_finite().fill_null(False).all():
            raise UserError(f"{set_name}/trials.tsv: some trial has no number for {name}")
        return cells.to_numpy().round(9)
    used = lists.enrolment if side == "model" else lists.trials
    values = _of_segments(corpus, used["segment"], name, seconds)
    if side == "model":
        aggregate = pl.col("value").sum() if name == DURATION else pl.col("value").mean()
        enrolled = used.join(values, "segment", maintain_order="left")
        values = enrolled.group_by("model").agg(aggregate)
    by_trial = lists.trials.join(values, values.columns[0], maintain_order="left")["value"]
    return (np.log(by_trial.to_numpy()) if name == DURATION else by_trial.to_numpy()).round(9)


def _of_segments(
    corpus: Corpus, segments: pl.Series, name: str, seconds: Mapping[str, float]
) -> pl.DataFrame:
    if name == DURATION and seconds:
        return pl.DataFrame({"segment": list(seconds), "value": list(seconds.values())})
    columns = DURATION_COLUMNS if name == DURATION else [name]
    if not (column := next((one for one in columns if one in corpus.segments.columns), None)):
        raise UserError(
            f"{corpus.segments.path}: without audio, a duration needs the column seconds"
        )
    used = corpus.segments.rows.filter(pl.col("segment").is_in(segments.unique().implode()))
    table = Table(corpus.segments.path, used.select(LINE, "segment", value=as_number(column)))
    is_sound = pl.col("value").is_finite() & ((pl.col("value") > 0) | (name != DURATION))
    message = f"the {column} is not a{' positive' * (name == DURATION)} number"
    Faults(table.faults(~is_sound.fill_null(False), lambda _: message)).raise_any()
    return table.rows.drop(LINE)
