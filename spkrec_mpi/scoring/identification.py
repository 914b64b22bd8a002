"""Closed-set identification, from `scores[tests, speakers]` and each test's true speaker."""

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.scoring.metrics import Ranked

ALTERNATIVES = 10


def confusions(scores: Array, truth: Array) -> Array:
    """Counts [true, chosen]. A tie goes against the true speaker."""
    count = scores.shape[1]
    others = _without_truth(scores, truth)
    chosen = np.where(_ranks(scores, truth) == 0, truth, others.argmax(1))
    return np.bincount(truth * count + chosen, minlength=count**2).reshape(count, count)


def n_best(scores: Array, truth: Array) -> Array:
    """The true speaker's score and then the best others', standardised over each test's scores."""
    spread = np.maximum(scores.std(1, keepdims=True), 1e-12)
    standard = (scores - scores.mean(1, keepdims=True)) / spread
    rivals = -np.sort(-_without_truth(standard, truth))[:, : min(ALTERNATIVES, scores.shape[1] - 1)]
    return np.column_stack([standard[np.arange(len(truth)), truth], rivals])


def n_best_key(tests: int, speakers: int) -> Array:
    """Which of the flattened `n_best` are targets."""
    return np.tile(np.arange(min(ALTERNATIVES + 1, speakers)) == 0, tests)


def evaluate(scores: Array, truth: Array) -> dict[str, float]:
    """Recall, precision and F-measure are unweighted means over the speakers who have tests."""
    counts, ranks = confusions(scores, truth), _ranks(scores, truth)
    tested = counts.sum(1) > 0
    right, true, chosen = (one[tested] for one in (counts.diagonal(), counts.sum(1), counts.sum(0)))
    listed = Ranked(n_best(scores, truth).ravel(), n_best_key(*scores.shape)).bins
    metrics = {
        "error": np.mean(ranks >= 1),
        "five_best_error": np.mean(ranks >= 5),
        "recall": np.mean(right / true),
        "precision": np.mean(right / np.maximum(chosen, 1)),
        "f_measure": np.mean(2 * right / (true + chosen)),
        "n_best_eer": listed.rates().equal_error(),
    }
    return {name: float(value) for name, value in metrics.items()}


def _ranks(scores: Array, truth: Array) -> Array:
    return (scores >= scores[np.arange(len(truth)), truth, None]).sum(1) - 1


def _without_truth(scores: Array, truth: Array) -> Array:
    return np.where(np.arange(scores.shape[1]) == truth[:, None], -np.inf, scores)
