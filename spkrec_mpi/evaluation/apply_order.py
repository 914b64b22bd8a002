"""Detects `--apply` files that are in another order than the files that train a fusion."""

import os
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from operator import and_
from pathlib import Path

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.data.joining import Joined
from spkrec_mpi.errors import UserError

TOKEN = re.compile(r"\d+|[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")
QUANTILES = np.linspace(0.01, 0.99, 25)
MIN_TRIAL_COUNT = 30  # to compare distributions
MIN_DISTANCE = 0.03  # plus sampling error: distributions that are closer count as equal
# How many times closer each misplaced file must be to another system than to its own.
MIN_RATIO = 3
MIN_RATIO_AGAINST_NAMES = 10


def check_apply_order(training: Sequence[Joined], applied: Sequence[Joined]) -> None:
    """Raise UserError if the paths or the score distributions show `applied` to be permuted.

    A domain shift moves a system's scores away from its training scores. That is no evidence: only
    files that each resemble another system's training scores are.
    """
    if len(training) < 2:
        return
    training_paths = [join.scored.path for join in training]
    applied_paths = [join.scored.path for join in applied]
    name_distances = _compute_name_distances(training_paths, applied_paths)
    evidence = "paths"
    order = _find_better_order(name_distances, min_ratio=1, min_distance=0)
    trial_count = min(len(training[0].key), len(applied[0].key))
    if order is None and trial_count >= MIN_TRIAL_COUNT:
        evidence = "score distributions"
        order = _find_better_order(
            _compute_score_distances(training, applied),
            min_ratio=MIN_RATIO_AGAINST_NAMES if _confirms_order(name_distances) else MIN_RATIO,
            min_distance=MIN_DISTANCE + 3 / np.sqrt(trial_count),
        )
    if order is not None:
        options = " ".join(f"--apply {shlex.quote(str(applied_paths[index]))}" for index in order)
        raise UserError(
            f"by their {evidence}, the --apply files are not in the order of "
            f"{', '.join(map(str, training_paths))}; write {options}, "
            "or add --keep-order if the given order is right"
        )


def _find_better_order(distances: Array, min_ratio: float, min_distance: float) -> Array | None:
    """Return the best column for each row, if it is clearly better for every row that changes."""
    from scipy.optimize import linear_sum_assignment  # slow to load

    rows, order = linear_sum_assignment(distances)
    moved = rows[order != rows]
    given = distances[moved, moved]
    proposed = distances[moved, order[moved]]
    is_clear = (given > min_ratio * proposed) & (given > min_distance)
    return order if len(moved) and is_clear.all() else None


def _confirms_order(distances: Array) -> bool:
    """Return True if the diagonal holds the only minimum of each row."""
    return np.count_nonzero(distances <= distances.diagonal()[:, None]) == len(distances)


def _compute_name_distances(training: Sequence[Path], applied: Sequence[Path]) -> Array:
    """[training, applied]: how many of the training paths' tokens only one of a pair has."""
    rows = _find_distinctive_tokens(training)
    vocabulary = set().union(*rows)
    columns = [tokens & vocabulary for tokens in _find_distinctive_tokens(applied)]
    return np.array([[len(row ^ column) for column in columns] for row in rows])


def _find_distinctive_tokens(paths: Sequence[Path]) -> list[set[str]]:
    """Return the words and numbers of each path, without those that all `paths` have."""
    counts = [Counter(map(str.lower, TOKEN.findall(os.path.abspath(path)))) for path in paths]
    common = reduce(and_, counts)
    return [set(count - common) for count in counts]


def _compute_score_distances(training: Sequence[Joined], applied: Sequence[Joined]) -> Array:
    """[training, applied]: the mean absolute difference of the systems' relative quantiles."""
    rows = _compute_relative_quantiles(training)
    columns = _compute_relative_quantiles(applied)
    return np.abs(rows[:, None] - columns[None]).mean(2)


def _compute_relative_quantiles(joins: Sequence[Joined]) -> Array:
    """[systems, quantiles]: the deviations from the mean over systems, in units of dispersion.

    What moves or scales all systems alike, as a domain shift tends to, therefore cancels.
    """
    quantiles = np.array([np.quantile(join.scores, QUANTILES) for join in joins])
    dispersion = quantiles.std(1).mean() or 1
    return (quantiles - quantiles.mean(0)) / dispersion
