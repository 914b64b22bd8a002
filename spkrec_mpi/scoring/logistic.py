"""Logistic regression on a few scores of many trials."""

from typing import NamedTuple

import numpy as np

from spkrec_mpi.arrays import Array

MOST_STEPS = 200


class Linear(NamedTuple):
    weights: Array  # [systems]
    offset: Array

    def __call__(self, scores: Array) -> Array:
        """Of `scores[systems, trials]`; elementwise, so no trial's rounding depends on others."""
        return (self.weights[:, None] * scores).sum(0) + self.offset


def logistic_regression(
    scores: Array, targets: Array, shares: Array, ridge: float, positive: bool = False
) -> Linear:
    """Log-odds that fit `targets` between 0 and 1, with each trial's share of the loss.

    With `positive`, no weight is under zero.
    """
    from scipy.optimize import lsq_linear  # slow to load, and few workers need it
    from scipy.special import expit

    means, deviations = scores.mean(1), scores.std(1)
    deviations[deviations < 1e-9] = 1
    inputs = np.vstack([(scores - means[:, None]) / deviations[:, None], np.ones(len(targets))])
    ridges = np.append(np.full(len(scores), ridge), 0)

    def loss(weights: Array) -> float:
        odds = weights @ inputs
        return shares @ (np.logaddexp(0, odds) - targets * odds) + ridges @ weights**2 / 2

    # Newton's steps, each the least of the loss's parabola within the bounds.
    lowest = np.append(np.full(len(scores), 0 if positive else -np.inf), -np.inf)
    best, least = np.zeros(len(inputs)), np.log(2) * shares.sum()
    for _ in range(MOST_STEPS):
        posteriors = expit(best @ inputs)
        slope = inputs @ (shares * (posteriors - targets)) + ridges * best
        weighted = inputs * np.sqrt(shares * posteriors * (1 - posteriors))
        root = np.linalg.cholesky(weighted @ weighted.T + np.diag(ridges + 1e-12))
        aim = -np.linalg.solve(root, slope)
        step = lsq_linear(root.T, aim, (lowest - best, np.inf), "bvls", tol=1e-14).x
        if -slope @ step < 1e-14:
            break
        while (value := loss(best + step)) > least and abs(step).max() > 1e-12:
            step /= 2
        best, least = np.maximum(best + step, lowest), value
    weights = best[:-1] / deviations
    return Linear(weights, best[-1] - weights @ means)
