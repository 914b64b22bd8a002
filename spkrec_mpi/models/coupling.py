"""From the log-odds of every pair of classes to the classes' log-posteriors.

`odds[..., i, j]` is for class i against class j, so it is antisymmetric.
"""

import numpy as np

from spkrec_mpi.arrays import Array

SUREST = 60  # log-odds beyond this would overflow float32's sums
MOST_ROUNDS = 200


def log_posteriors(method: str, odds: Array, sizes: Array | None = None) -> Array:
    return price(odds) if method == "price" else hastie(odds, sizes)


def price(odds: Array) -> Array:
    """Price and others' closed form, renormalised; the diagonal's zero supplies its 1."""
    return _normalised(1 / np.exp(-odds.clip(-SUREST, SUREST)).sum(-1))


def hastie(odds: Array, sizes: Array | None = None) -> Array:
    """Hastie and Tibshirani's: the least KL divergence from the pairs, weighted by their samples.

    It takes Newton steps on the log-posteriors; their own iteration crawls when a class is sure.
    """
    count = odds.shape[-1]
    sizes = np.ones(count) if sizes is None else sizes
    weights = np.add.outer(sizes, sizes) * (1 - np.eye(count)) / sizes.sum()
    pairs = odds.reshape(-1, count, count).astype(float).clip(-20, 20)
    wins, logs = (weights * _sigmoid(pairs)).sum(-1), np.zeros((len(pairs), count))
    active = np.arange(len(pairs))  # each row stops by itself, so it depends on no other
    for _ in range(MOST_ROUNDS):
        implied = _sigmoid(logs[active, :, None] - logs[active, None])
        links = weights * implied * (1 - implied)
        hessian = np.eye(count) * (links.sum(-1, keepdims=True) + 1e-12) - links + 1e-3
        slopes = wins[active] - (weights * implied).sum(-1)
        step = np.linalg.solve(hessian, slopes[..., None])[..., 0]
        length = np.ptp(step, axis=1)
        logs[active] += step / np.maximum(length / 2, 1)[:, None]
        if not len(active := active[length > 1e-5]):
            break
    return _normalised(np.exp(logs - logs.max(1, keepdims=True))).reshape(odds.shape[:-1])


def _sigmoid(odds: Array) -> Array:
    return 1 / (1 + np.exp(-odds))


def _normalised(masses: Array) -> Array:
    return np.log(masses) - np.log(masses.sum(-1, keepdims=True))
