"""Thresholds that limit how often any of many enrolled speakers is accepted for a stranger.

Each of N comparisons gets 1/N of the permitted rate. That bounds the total however they correlate.
"""

from statistics import NormalDist

import numpy as np

from spkrec_mpi.arrays import Array, Arrays

# The documented limit is 3 %. The rest is a margin for the error of a calibration or of a tail
# that was estimated on some tens of speakers.
LLR_FALSE_ACCEPT_RATE = 0.02
TAIL_FALSE_ACCEPT_RATE = 0.01


def compute_llr_threshold(speaker_count: int) -> float:
    """Return the threshold for calibrated, normally distributed log-likelihood ratios.

    Their non-targets have mean -m and variance 2m, so a threshold t lies (t + m) / sqrt(2m)
    deviations above the mean. Over all m that is at least sqrt(2t), however good the system is.
    """
    deviations = NormalDist().inv_cdf(LLR_FALSE_ACCEPT_RATE / speaker_count)
    return deviations**2 / 2


def extract_tail(nontarget_scores: Array) -> Arrays:
    """Return what `find_tail_threshold` needs: the highest scores, descending, and the count."""
    tail_length = int(TAIL_FALSE_ACCEPT_RATE * len(nontarget_scores)) + 1
    highest = np.partition(nontarget_scores, -tail_length)[-tail_length:]
    return {"scores": np.sort(highest)[::-1].copy(), "count": np.array(len(nontarget_scores))}


def find_tail_threshold(tail: Arrays, speaker_count: int) -> float | None:
    """Return the threshold for uncalibrated scores; None if the tail has too few trials.

    A new non-target exceeds the k-th highest of n with probability k / (n + 1).
    """
    rank = int(TAIL_FALSE_ACCEPT_RATE / speaker_count * (tail["count"] + 1))
    return float(np.nextafter(tail["scores"][rank - 1], np.inf)) if rank else None
