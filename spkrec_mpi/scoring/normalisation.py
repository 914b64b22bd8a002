"""Score normalisation against a cohort of background models and background segments."""

from typing import Literal

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.errors import UserError
from spkrec_mpi.kernels.rows import top_moments

type Norm = Literal["none", "z", "t", "zt", "s", "as", "at"]

# Which scores each kind needs: tests by the cohort's models, models by its segments, and the
# cohort's models by its segments.
NEEDS_TESTS = ("t", "zt", "s", "as", "at")
NEEDS_MODELS = ("z", "zt", "s", "as", "at")
NEEDS_COHORT = ("zt", "at")
NEEDS_TOP = ("as", "at")

UNNEEDED = np.empty((0, 0))  # in place of those scores
TRIALS_AT_ONCE = 2**13


class Normaliser:
    def __init__(self, kind: Norm, top: int, models: Array, cohort: Array) -> None:
        """With `models[models, segments]`, and `cohort[cohort, segments]`.

        The cohort's scores are NaN on a speaker's own segments.
        """
        self._kind, self._top = kind, top if kind == "as" else 0
        if kind == "at":
            self._nearest = _nearest(models, cohort, top)
        elif kind in NEEDS_MODELS:
            self._z = moments(models, self._top)
        if kind == "zt":
            self._z_of_cohort = moments(cohort)

    def __call__(self, scores: Array, trials: Array, tests: Array) -> Array:
        """Of `trials`, as rows of (test, model), given `tests[tests, cohort]`."""
        test, model = trials.T
        match self._kind:
            case "z":
                return standardised(scores, self._z[model])
            case "t":
                return standardised(scores, moments(tests)[test])
            case "zt":
                cohort = moments(standardised(tests, self._z_of_cohort))
                return standardised(standardised(scores, self._z[model]), cohort[test])
            case "s" | "as":
                return standardised(scores, self._z[model], moments(tests, self._top)[test])
        normalised = np.empty(len(scores))
        for at in range(0, len(scores), TRIALS_AT_ONCE):
            some = slice(at, at + TRIALS_AT_ONCE)
            own = tests[test[some, None], self._nearest[model[some]]]
            normalised[some] = standardised(scores[some], moments(own))
        return normalised


def moments(rows: Array, top: int = 0) -> Array:
    """[rows, 2]: the mean and deviation of each, or of its `top` highest. NaN is ignored."""
    if top or rows.dtype == np.float32:
        found = _compute_top_moments(np.ascontiguousarray(rows, np.float32), top or rows.shape[1])
    else:
        found = _compute_masked_moments(np.ascontiguousarray(rows))
    if (found[:, 1] < 1e-24).any():
        raise UserError("a cohort's scores are all the same; is its audio?")
    return np.column_stack([found[:, 0], np.sqrt(found[:, 1])])


def standardised(scores: Array, *sides: Array) -> Array:
    """By each side's `moments`, and averaged over the sides."""
    return np.mean([(scores - one[:, 0]) / one[:, 1] for one in sides], 0)


def _compute_top_moments(rows: Array, top: int) -> Array:
    """[rows, 2]: the mean and variance of the `top` highest values of each float32 row."""
    mean_and_variance = top_moments(rows, min(top, rows.shape[1]))
    if np.isnan(rows.min(initial=0)):  # the kernel does not support NaN
        has_nan = np.isnan(rows).any(1)
        descending = -np.sort(-rows[has_nan].astype(float))  # with NaN last
        mean_and_variance[has_nan] = _compute_masked_moments(descending[:, :top])
    return mean_and_variance


def _compute_masked_moments(rows: Array) -> Array:
    """[rows, 2]: the mean and variance of the values of each row that are not NaN."""
    is_valid = _known(rows)
    return np.column_stack([rows.mean(1, where=is_valid), rows.var(1, where=is_valid)])


def _nearest(models: Array, cohort: Array, top: int) -> Array:
    """For each model, those of the cohort that score the segments most alike, by city blocks."""
    from scipy.spatial.distance import cdist  # slow to load, and few workers need it

    known = _known(cohort)
    filled = np.where(known, cohort, cohort.mean(1, where=known, keepdims=True))
    return np.argsort(cdist(models, filled, "cityblock"), kind="stable")[:, :top]


def _known(rows: Array) -> Array:
    known = ~np.isnan(rows)
    if (known.sum(1) < 2).any():
        raise UserError('a cohort has too few speakers; set cohort.by = "", or another norm')
    return known
