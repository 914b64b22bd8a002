"""Normalisation of each feature over a segment, or over a window that slides along it."""

from functools import cache
from statistics import NormalDist
from typing import Literal

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.kernels import frames as compiled

type Normalisation = Literal["none", "mean", "mean-variance", "sliding-mean", "sliding", "warping"]

LEAST_DEVIATION = 1e-4


def normalised(frames: Array, kind: Normalisation, window: int) -> Array:
    """May overwrite the float32 `frames`. A window near either end moves to stay inside them."""
    window = min(window, len(frames))
    if kind == "warping":
        return _deviates(window)[
            compiled.sliding_ranks(np.ascontiguousarray(frames.T), window).T.copy()
        ]
    if kind.startswith("sliding"):
        compiled.slide(frames, window, kind == "sliding", LEAST_DEVIATION)
    elif kind != "none":
        frames -= frames.mean(0, float).astype(np.float32)
    if kind == "mean-variance":
        deviations = np.sqrt(np.square(frames).mean(0, float)).astype(np.float32)
        frames /= np.maximum(deviations, LEAST_DEVIATION)
    return frames


@cache
def _deviates(window: int) -> Array:
    """By twice the values below one in its window, plus those equal to it (it is one of them)."""
    inner = map(NormalDist().inv_cdf, np.arange(1, 2 * window) / (2 * window))
    return np.array([0, *inner], np.float32)
