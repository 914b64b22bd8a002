"""Trains a fusion on the trials of a key, and applies it to whole files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from spkrec_mpi.arrays import Array, Arrays
from spkrec_mpi.data.joining import joined
from spkrec_mpi.data.trial_lists import Reading
from spkrec_mpi.errors import UserError
from spkrec_mpi.evaluation.apply_order import check_apply_order
from spkrec_mpi.evaluation.exporting import as_table
from spkrec_mpi.evaluation.output_file import OutputFile
from spkrec_mpi.evaluation.systems import log_notes, read_systems
from spkrec_mpi.scoring.fusion import Rule
from spkrec_mpi.scoring.metrics import Ranked
from spkrec_mpi.scoring.splines import MOST_TRIALS

CLEAR_GAIN = 0.95  # of the held-out Cllr; trials share speakers, so less would not carry over
LEAST_TRIALS = 100  # of each class, to tell by


def fuse_files(
    rule: Rule,
    scores: Sequence[Path],
    key: Path | None,
    apply: Sequence[Path],
    out: Path,
    columns: str = "",
    key_columns: str = "",
    replace: bool = False,
    keep_order: bool = False,
) -> list[str]:
    """Returns what there is to tell."""
    output = OutputFile(out, "scores", [*scores, key, *apply], replace)
    output.check_header("score")
    if apply and len(apply) != len(scores):
        raise UserError(
            f"got {', '.join(map(str, scores))} to train on, but {', '.join(map(str, apply))} to "
            "apply to; write --apply before each system's file, as in "
            "a.dev b.dev --apply a.eval --apply b.eval"
        )
    trains = rule.kind == "auto" or rule.needs_training
    systems = read_systems(scores, key, columns, key_columns, ["label"] * trains)
    joins = systems.joins
    if apply:
        joins = read_systems(apply, None, columns, needs=()).joins
        is_symmetric = rule.kind in ("average", "maximum") and rule.inputs == "raw"
        if not (is_symmetric or keep_order):
            check_apply_order(systems.joins, joins)
    elif key:  # which may hold only some of the trials
        lists = [Reading.of(one.scored) for one in joins]
        joins = [joined(lists[:1], [one]) for one in lists]
        log_notes(note for one in joins[1:] for note in one.notes())

    learned: Arrays = {}
    told = []
    if trains:
        trials = systems.trials()
        table = np.stack(list(trials.scores.values()))
        rule = _chosen(rule, table, trials.is_target) if rule.kind == "auto" else rule
        learned = rule.fit(table, trials.is_target)
        told.append(f"Trained {rule.kind} fusion on {len(table.T):,} trials of {systems.key.path}.")
        weights = [*zip(trials.scores, learned.get("weights", ()), strict=False)]
        weights += [("offset", learned["offset"])] if rule.kind == "logistic" else []
        told += [f"{float(weight):12.6g}  {name}" for name, weight in weights]
        if "bounds" in learned:
            lower, upper = learned["bounds"]
            told.append(f"Those trials support ratios from {lower:.6g} to {upper:.6g}.")

    fused = rule.apply(learned, np.stack([one.scores for one in joins]))
    fused_table = as_table(joins[0], fused, labelled=not key)
    if output.needs_writing(fused_table):
        output.write_table(fused_table)
    kind = "log-likelihood ratios" if rule.is_calibrated else "scores"
    return [*told, f"Wrote {len(fused):,} {kind} to {out}."]


def _chosen(rule: Rule, scores: Array, is_target: Array) -> Rule:
    """A weighted sum, unless splines do clearly better from each half to the other."""
    straight, bent = rule._replace(kind="logistic"), rule._replace(kind="spline")
    classes = [np.flatnonzero(is_target == one) for one in (True, False)]
    if min(map(len, classes)) < LEAST_TRIALS:
        return straight
    random = np.random.default_rng(0)
    drawn = np.concatenate([random.permutation(rows)[:MOST_TRIALS] for rows in classes])

    def cllr(one: Rule, train: Array, test: Array) -> float:
        fused = one.apply(one.fit(scores[:, train], is_target[train]), scores[:, test])
        return Ranked(fused, is_target[test]).cllr()

    halves = drawn[::2], drawn[1::2]
    plain, gained = (cllr(one, *halves) + cllr(one, *halves[::-1]) for one in (straight, bent))
    return bent if gained < CLEAR_GAIN * plain else straight
