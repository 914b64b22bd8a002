"""Gaussian mixtures with diagonal covariances: statistics, MAP adaptation and top-N scoring."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from spkrec_mpi.arrays import Array, Arrays
from spkrec_mpi.kernels import simd

NARROWEST = 0.01  # of an adapted variance, as a share of the original
GRAIN = 1e-5  # of a frame's best likelihood: a smaller one counts as that or as nothing


@dataclass(frozen=True)
class Statistics:
    """Posterior-weighted sums of 1, z and perhaps z**2, where z = x - the mixture's centre."""

    sums: Array  # [components, 1 + dims] or [components, 1 + 2 dims]
    log_likelihood: float

    def __add__(self, other: Statistics) -> Statistics:
        return Statistics(self.sums + other.sums, self.log_likelihood + other.log_likelihood)


class Selection(NamedTuple):
    """Frames with their best Gaussians in the UBM."""

    frames: Array  # [frames, dims]
    gaussians: Array  # [frames, top], best first
    densities: Array  # [frames, top], weighted log-densities less the best one's


@dataclass(frozen=True)
class Gmm:
    weights: Array  # [components]
    means: Array  # [components, dims]
    variances: Array  # [components, dims]

    def arrays(self) -> Arrays:
        return {"weights": self.weights, "means": self.means, "variances": self.variances}

    @cached_property
    def centre(self) -> Array:
        """Taken off the frames, whose squares would otherwise swamp float32."""
        return (self.weights @ self.means).astype(np.float32)

    @cached_property
    def _centred_means(self) -> Array:
        return self.means - self.centre

    @cached_property
    def _packed(self) -> simd.PackedMixture:
        return simd.PackedMixture(self._terms(self.centre), self.centre)

    def _terms(self, origin: Array | float) -> Array:
        """The factors of [z, z**2, 1] in each weighted log-density, where z = x - origin."""
        means = self.means - origin
        slopes = means / self.variances
        quadratic = means * slopes + np.log(2 * np.pi * self.variances)
        constants = np.log(self.weights) - 0.5 * quadratic.sum(1)
        return np.column_stack([slopes, -0.5 / self.variances, constants])

    def statistics(self, frames: Array, squares: bool = False, grain: float = GRAIN) -> Statistics:
        """Of float32 `frames[:, dims]`; EM needs the `squares`, MAP does not."""
        return Statistics(*self._packed.accumulate(frames, squares, grain))

    def pooled(
        self, segments: Iterable[Array], squares: bool = False, grain: float = GRAIN
    ) -> Statistics:
        return reduce(add, (self.statistics(frames, squares, grain) for frames in segments))

    def deviations(self, statistics: Statistics) -> tuple[Array, Array]:
        """The counts [components], and the frames' summed offsets from the means."""
        counts, first = statistics.sums[:, :1], statistics.sums[:, 1 : 1 + len(self.centre)]
        return counts[:, 0], first - counts * self._centred_means

    def map_offsets(self, statistics: Statistics, relevance: float) -> Array:
        """MAP-adapted means less this mixture's, [components, dims]."""
        counts, offsets = self.deviations(statistics)
        return offsets / (counts[:, None] + relevance)

    def variance_changes(self, statistics: Statistics, relevance: float) -> Array:
        """By MAP around these means, as shares of the variances."""
        counts, first, second = np.split(statistics.sums, [1, 1 + len(self.centre)], axis=1)
        squares = second - self._centred_means * (2 * first - counts * self._centred_means)
        return (squares / self.variances - counts) / (counts + relevance)

    def widened(self, factor: float) -> Gmm:
        """Its posteriors are softer, so that a short segment tells of more Gaussians."""
        return replace(self, variances=factor * self.variances)

    def adapted(
        self,
        statistics: Statistics,
        relevance: float,
        weights: bool = False,
        variances: bool = False,
    ) -> Gmm:
        """By MAP: the means, and what else is asked for. The `variances` need the squares."""
        counts, offsets = statistics.sums[:, :1], self.map_offsets(statistics, relevance)
        model = replace(self, means=self.means + offsets)
        if weights:
            shares = (counts**2 / counts.sum())[:, 0] + relevance * self.weights
            shares /= counts[:, 0] + relevance
            model = replace(model, weights=shares / shares.sum())
        if variances:
            prior = relevance * (self.variances + self._centred_means**2)
            squares = (statistics.sums[:, 1 + len(self.centre) :] + prior) / (counts + relevance)
            spread = squares - (self._centred_means + offsets) ** 2
            model = replace(model, variances=np.maximum(spread, NARROWEST * self.variances))
        return model

    def select(self, frames: Array, top: int) -> Selection:
        return Selection(frames, *self._packed.select(frames, top))

    def terms_of(self, model: Gmm, squares: bool = False) -> Array:
        """What an adapted model adds to each log-density, as factors of [x, 1].

        One with variances of its own needs the `squares`, and has factors of [x, x**2, 1].
        """
        if squares:
            return (model._terms(0) - self._terms(0)).astype(np.float32)
        slopes = (model.means - self.means) / self.variances
        constants = (slopes * (self.means + model.means)).sum(1) / -2
        return np.column_stack([slopes, constants + np.log(model.weights / self.weights)]).astype(
            "f"
        )


def log_likelihood_ratios(models: Sequence[Array], tests: Sequence[Selection]) -> Array:
    """[tests, models] means over frames, with model and UBM summed over the same Gaussians.

    Each of the `models` is from `Gmm.terms_of`.
    """
    lengths = [len(test.frames) for test in tests]
    frames, gaussians, densities = (
        tests[0] if len(tests) == 1 else map(np.concatenate, zip(*tests, strict=True))
    )
    if models[0].shape[1] > 1 + frames.shape[1]:
        frames = np.hstack([frames, frames**2])
    sums = simd.log_likelihood_ratios(models, frames, gaussians, densities, lengths)
    return sums / np.array(lengths)[:, None]
