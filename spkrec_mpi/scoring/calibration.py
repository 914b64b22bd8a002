"""From a classifier's held-out outputs to log-odds."""

from typing import NamedTuple

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.scoring.logistic import logistic_regression

# The least slope: a few held-out outputs may show no skill, but must not flatten or turn the order.
FAINT = 1e-6


class Sigmoid(NamedTuple):
    slope: float
    offset: float

    def __call__(self, outputs: Array) -> Array:
        return self.slope * outputs + self.offset


class Isotonic(NamedTuple):
    knots: Array
    probabilities: Array

    def __call__(self, outputs: Array) -> Array:
        probabilities = np.interp(outputs, self.knots, self.probabilities)
        return np.log(probabilities / (1 - probabilities)) + FAINT * outputs


def fit_sigmoid(outputs: Array, labels: Array, weights: Array) -> Sigmoid:
    """Platt's."""
    targets, weights = softened(labels, weights)
    fit = logistic_regression(outputs[None], targets, weights / weights.sum(), ridge=1e-9)
    if fit.weights[0] > FAINT:
        return Sigmoid(float(fit.weights[0]), float(fit.offset))
    prior = np.average(targets, weights=weights)
    return Sigmoid(FAINT, np.log(prior / (1 - prior)))


def fit_isotonic(outputs: Array, labels: Array, weights: Array) -> Isotonic:
    from scipy.optimize import isotonic_regression  # slow to load, and few workers need it

    targets, weights = softened(labels, weights)
    knots, places = np.unique(outputs[weights > 0], return_inverse=True)
    totals, sums = (np.bincount(places, one[weights > 0]) for one in (weights, weights * targets))
    fit = isotonic_regression(sums / totals, weights=totals)
    corners = np.union1d(fit.blocks[:-1], fit.blocks[1:] - 1)
    return Isotonic(knots[corners], fit.x[corners])


def softened(labels: Array, weights: Array) -> tuple[Array, Array]:
    """Platt's targets, which keep a finite sample from claiming certainty, and their weights.

    The part of a sample that goes to the other class weighs as that class does.
    """
    soft = np.where(labels, 1 - 1 / (labels.sum() + 2), 1 / ((~labels).sum() + 2))
    ratio = weights[labels].mean() / weights[~labels].mean()
    total = soft * ratio + 1 - soft
    return soft * ratio / total, weights * total / np.where(labels, ratio, 1)
