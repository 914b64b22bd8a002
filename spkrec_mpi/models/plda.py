"""Two-covariance PLDA: a speaker is a Gaussian draw, and each of their vectors a draw around it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.models.transforms import speaker_means


class Plda(NamedTuple):
    mean: Array
    basis: Array  # [dims, dims]: its rows make the covariance within speakers the identity
    between: Array  # [dims], the variances between speakers there

    def test_terms(self, vectors: Array) -> Array:
        """A score is the inner product of a test's terms and a model's."""
        placed = (vectors - self.mean) @ self.basis.T
        return np.hstack([placed, placed**2 - 1, np.ones_like(placed[:, :1])])

    def model_terms(self, means: Array, counts: Array) -> Array:
        """From the mean and the number of each speaker's vectors."""
        uncertainty = self.between / (1 + counts[:, None] * self.between)
        centres = counts[:, None] * uncertainty * ((means - self.mean) @ self.basis.T)
        same, other = 1 + uncertainty, 1 + self.between
        squares = (1 / other - 1 / same) / 2
        constants = (np.log(other / same) - centres**2 / same) / 2 + squares
        return np.hstack([centres / same, squares, constants.sum(1, keepdims=True)])


def refinements(vectors: Array, speakers: Array, smoothing: float) -> Iterator[tuple[Plda, float]]:
    """EM's models, each with its objective, without end.

    Each covariance has an inverse-Wishart prior towards a flat one, which weighs `smoothing` times
    as much as the data. That keeps them whole with few speakers, or with few vectors of each.
    """
    mean = vectors.mean(0, float)
    vectors, counts, dims = vectors - mean, np.bincount(speakers)[:, None], vectors.shape[1]
    means = speaker_means(vectors, speakers)
    scatter = vectors.T @ vectors - (counts * means).T @ means
    sizes = np.array([len(vectors), len(means)])
    spreads = np.array([scatter.trace() / max(sizes[0] - sizes[1], 1), np.sum(means**2) / sizes[1]])
    flats = np.maximum(spreads, 1e-2 * spreads.sum() + 1e-30) / dims
    covariances = [flat * np.eye(dims) for flat in flats]
    while True:
        whitening = np.linalg.inv(np.linalg.cholesky(covariances[0]))
        between, turn = np.linalg.eigh(whitening @ covariances[1] @ whitening.T)
        basis = turn.T @ whitening
        placed, uncertainty = means @ basis.T, between / (1 + counts * between)
        centres = counts * uncertainty * placed

        cost = np.sum(basis @ scatter * basis) - 2 * sizes[0] * np.log(whitening.diagonal()).sum()
        cost += np.sum(np.log1p(counts * between) + counts * placed * (placed - centres))
        for size, flat, covariance in zip(sizes, flats, covariances, strict=True):
            prior = np.linalg.slogdet(covariance)[1] + flat * np.linalg.inv(covariance).trace()
            cost += smoothing * size * prior
        yield Plda(mean, basis, between), -cost / 2

        left, back = placed - centres, np.linalg.inv(basis)
        within = (counts * left).T @ left + np.diag((counts * uncertainty).sum(0))
        among = centres.T @ centres + np.diag(uncertainty.sum(0))
        sums = scatter + back @ within @ back.T, back @ among @ back.T
        covariances = [
            (total / size + smoothing * flat * np.eye(dims)) / (1 + smoothing)
            for total, size, flat in zip(sums, sizes, flats, strict=True)
        ]
