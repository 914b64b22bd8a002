"""Factor analysis of a mixture's means, for i-vectors and for session compensation.

A segment's means are the UBM's plus `loadings` times its factors, whose prior is standard normal.
Offsets are in the UBM's standard deviations. Symmetric matrices are packed as their upper rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from spkrec_mpi.arrays import Array, Arrays
from spkrec_mpi.kernels.rows import inner_products

INITIAL_SPREAD = 0.1  # of a mean's offset
UNSEEN = 1e-3  # frames, which keep a Gaussian that had none solvable


class Summaries(NamedTuple):
    """Of some segments, in float32."""

    counts: Array  # [segments, components]
    offsets: Array  # [segments, components * dims], summed over the frames


@dataclass(frozen=True)
class Factors:
    loadings: Array  # float32 [rank, components, dims]

    @classmethod
    def drawn(cls, rank: int, components: int, dims: int, seed: int) -> Factors:
        normal = np.random.default_rng(seed).standard_normal((rank, components, dims), np.float32)
        return cls(normal * np.float32(INITIAL_SPREAD / rank**0.5))

    @property
    def matrix(self) -> Array:
        return self.loadings.reshape(len(self.loadings), -1)

    @cached_property
    def _upper(self) -> tuple[Array, ...]:
        return np.triu_indices(len(self.loadings))

    @cached_property
    def _precisions(self) -> Array:
        """What one frame of each Gaussian adds to the factors' precision, [packed, components]."""
        places = np.ravel_multi_index(self._upper, [len(self.loadings)] * 2)
        each = [(one @ one.T).take(places) for one in self.loadings.transpose(1, 0, 2).copy()]
        return np.stack(each, axis=1)

    def means(self, segments: Summaries) -> Array:
        """The factors [segments, rank]. No segment's rounding depends on the others."""
        precisions = inner_products(segments.counts, self._precisions).astype(np.float32)
        pulls = inner_products(segments.offsets, self.matrix).astype(np.float32)
        self._solve(precisions, pulls, moments=False)
        return pulls

    def accumulate(self, segments: Summaries) -> Arrays:
        """The E step's sums, which add over any sets of segments."""
        moments, pulls = segments.counts @ self._precisions.T, segments.offsets @ self.matrix.T
        log_determinants = self._solve(moments, means := pulls.copy(), moments=True)
        return {
            "moments": segments.counts.T @ moments,
            "products": segments.offsets.T @ means,
            "prior": moments.sum(0, float),
            "segments": np.array(len(means)),
            "objective": np.array(np.sum(pulls * means, dtype=float) - log_determinants.sum()) / 2,
        }

    def updated(self, sums: Arrays) -> Factors:
        """The M step, and then minimum divergence: the factors' own covariance is taken in."""
        from spkrec_mpi.kernels.lapack import solve_packed  # slow to load

        rank, components, dims = self.loadings.shape
        moments, rows = np.array(sums["moments"]), np.array(sums["products"])
        moments[:, np.equal(*self._upper)] += UNSEEN
        solve_packed(moments, rows.reshape(components, dims, rank))
        prior = np.zeros((rank, rank))
        prior[self._upper] = sums["prior"] / sums["segments"]
        root = np.linalg.cholesky(prior, upper=True).astype(np.float32)
        return Factors((root @ rows.T).reshape(self.loadings.shape))

    def _solve(self, precisions: Array, pulls: Array, moments: bool) -> Array:
        from spkrec_mpi.kernels.lapack import solve_packed  # slow to load

        precisions[:, np.equal(*self._upper)] += 1
        return solve_packed(precisions, pulls[:, None], moments)
