"""Feature mapping: from a segment's likeliest channel to the space of the root UBM."""

from collections.abc import Sequence

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.models.gmm import Gmm, log_likelihood_ratios

TOP = 5


def detect(root: Gmm, channels: Sequence[Gmm], segments: Sequence[Array]) -> Array:
    """Each segment's channel, among models that were adapted from the root."""
    terms = [root.terms_of(channel, squares=True) for channel in channels]
    selections = [root.select(frames, min(TOP, len(root.weights))) for frames in segments]
    return log_likelihood_ratios(terms, selections).argmax(1)


def mapped(root: Gmm, channel: Gmm, frames: Array) -> Array:
    """Each frame moves as its best Gaussian in the channel must, to become the root's."""
    best = channel.select(frames, 1).gaussians[:, 0]
    scales = np.sqrt(root.variances / channel.variances)
    shifts = root.means - scales * channel.means
    return frames * scales.astype(np.float32)[best] + shifts.astype(np.float32)[best]
