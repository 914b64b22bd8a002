"""Maximum-likelihood training of a mixture: accumulate, sum, update."""

from collections.abc import Iterable

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.models.gmm import Gmm, Statistics

STARVED = 3.0  # frames: a component with fewer cannot estimate a variance
SPLIT_DISTANCE = 0.7  # standard deviations, near where the halves of a Gaussian have their means
ITERATIONS_A_SPLIT = 5
GRAIN = 1e-4  # coarser than a segment's, since the noise averages out over many frames


def accumulate(gmm: Gmm, segments: Iterable[Array]) -> Statistics:
    """The E step on a whole background."""
    return gmm.pooled(segments, squares=True, grain=GRAIN)


def update(gmm: Gmm, statistics: Statistics, variance_floor: float) -> Gmm:
    """The M step. Variances stay above `variance_floor` times the data's own."""
    counts, first, second = np.split(statistics.sums, [1, 1 + len(gmm.centre)], axis=1)
    total = counts.sum()
    overall = second.sum(0) / total - (first.sum(0) / total) ** 2
    floor = variance_floor * np.maximum(overall, 1e-8)  # a constant column has no variance

    fed = counts[:, 0] >= min(STARVED, counts.max())
    counts, first, second = counts[fed], first[fed], second[fed]
    means = first / counts
    variances = np.maximum(second / counts - means**2, floor)
    survivors = Gmm(counts[:, 0] / counts.sum(), means + gmm.centre, variances)
    return split(survivors, len(gmm.weights))


def split(gmm: Gmm, components: int) -> Gmm:
    """Halves the heaviest components, each along its widest axis, until there are enough."""
    while missing := components - len(gmm.weights):
        heavy = np.argsort(-gmm.weights, kind="stable")[:missing]
        overall = gmm.weights @ (gmm.variances + (gmm.means - gmm.centre) ** 2)
        axes = (gmm.variances[heavy] / overall).argmax(1)
        steps = np.zeros_like(gmm.means)
        steps[heavy, axes] = SPLIT_DISTANCE * np.sqrt(gmm.variances[heavy, axes])
        weights = gmm.weights.copy()
        weights[heavy] /= 2
        gmm = Gmm(
            np.concatenate([weights, weights[heavy]]),
            np.concatenate([gmm.means - steps, (gmm.means + steps)[heavy]]),
            np.concatenate([gmm.variances, gmm.variances[heavy]]),
        )
    return gmm


def refine(gmm: Gmm, frames: Array, iterations: int, variance_floor: float) -> Gmm:
    """EM on frames that fit in memory."""
    for _ in range(iterations):
        gmm = update(gmm, gmm.statistics(frames, squares=True), variance_floor)
    return gmm


def grow(frames: Array, components: int, variance_floor: float) -> Gmm:
    """A mixture grown from one Gaussian by splitting, on frames that fit in memory."""
    means, variances = frames.mean(0, float)[None], frames.var(0, float)[None]
    gmm = Gmm(np.ones(1), means, np.maximum(variances, 1e-8))
    while len(gmm.weights) < components:
        gmm = split(gmm, min(2 * len(gmm.weights), components))
        gmm = refine(gmm, frames, ITERATIONS_A_SPLIT, variance_floor)
    return gmm
