"""Logistic regression on a monotone broken line of each score, for scores that saturate."""

from itertools import pairwise

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.scoring.calibration import FAINT
from spkrec_mpi.scoring.logistic import logistic_regression

MOST_PIECES = 16
TRIALS_A_PIECE = 50  # of the rarer class
MOST_TRIALS = 100_000  # of each class, evenly through the list


def fit_splines(
    scores: Array, is_target: Array, prior: float, ridge: float
) -> tuple[list[Array], Array]:
    """Each system's knots above its values there, and the offset of their sum's log-odds."""
    classes = [np.flatnonzero(is_target == one) for one in (True, False)]
    targets, others = (scores[:, rows[:: -(-len(rows) // MOST_TRIALS)]] for rows in classes)
    sizes = [targets.shape[1], others.shape[1]]
    both, weights = np.hstack([targets, others]), np.repeat(1 / np.array(sizes), sizes)
    shares = np.linspace(0, 1, 1 + np.clip(min(sizes) // TRIALS_A_PIECE, 1, MOST_PIECES))
    knots = [
        np.unique(np.quantile(one, shares, weights=weights, method="inverted_cdf")) for one in both
    ]
    rises = np.median(targets, 1) - np.median(others, 1)
    signs = np.where(np.where(rises, rises, targets.mean(1) - others.mean(1)) < 0, -1, 1)
    pieces = [
        sign * (one.clip(low, high) - low) / (high - low)
        for one, own, sign in zip(both, knots, signs, strict=True)
        for low, high in pairwise(own)
    ]
    key, inputs = np.repeat([True, False], sizes), np.reshape(pieces, (-1, len(weights)))
    fit = logistic_regression(inputs, key, weights * np.where(key, prior, 1 - prior), ridge, True)
    steps = np.split(fit.weights + FAINT, np.cumsum([len(own) - 1 for own in knots[:-1]]))
    values = (sign * np.append(0, one.cumsum()) for sign, one in zip(signs, steps, strict=True))
    return [np.array(pair) for pair in zip(knots, values, strict=True)], fit.offset
