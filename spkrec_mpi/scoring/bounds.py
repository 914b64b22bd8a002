"""Empirical lower and upper bounds (ELUB) of log-likelihood ratios (Vergeer and others, 2016)."""

import logging

import numpy as np

from spkrec_mpi.arrays import Array, Arrays

log = logging.getLogger(__name__)

KNEE = 0.1  # the distance from a bound at which ratios begin to be compressed


def compute_bounds(llrs: Array, is_target: Array) -> Array:
    """Return [lower, upper]: the thresholds between which the ratios beat the prior alone.

    One more trial of each class is taken to be misleading at every threshold.
    """
    targets = np.sort(llrs[is_target])
    nontargets = np.sort(llrs[~is_target])
    lower = -_compute_upper_bound(-nontargets[::-1], -targets[::-1])
    return np.array([lower, _compute_upper_bound(targets, nontargets)])


def apply_bounds(llrs: Array, bounds: Array) -> Array:
    """Compress the ratios into `bounds`. Unlike clipping, this keeps their order."""
    lower, upper = bounds
    inside = llrs.clip(lower + KNEE, upper - KNEE)
    excess = llrs - inside
    return inside + KNEE * excess / (KNEE + abs(excess))


def warn_if_unreachable(name: str, learned: Arrays, threshold: float) -> None:
    """Warn if the bounds among a fusion's `learned` arrays keep every ratio under `threshold`."""
    if "bounds" in learned and learned["bounds"][1] <= threshold:
        log.warning(
            "warning: %s can accept nothing: its calibration set supports log-likelihood ratios "
            "up to %.2f, and the threshold is %.2f. Calibrate on more trials",
            name,
            learned["bounds"][1],
            threshold,
        )


def _compute_upper_bound(targets: Array, nontargets: Array) -> float:
    """Return the least t > 0 with miss rate + exp(t) * false-alarm rate > 1. Scores are sorted."""
    # The rates are constant for thresholds above each start, up to and including the next.
    scores = np.concatenate([targets, nontargets])
    starts = np.append(0, np.unique(scores[scores > 0]))
    ends = np.append(starts[1:], np.inf)
    hit_rates = (len(targets) - targets.searchsorted(starts, "right")) / (len(targets) + 1)
    false_alarms = len(nontargets) - nontargets.searchsorted(starts, "right")
    false_alarm_rates = (false_alarms + 1) / (len(nontargets) + 1)
    with np.errstate(divide="ignore"):
        supported = np.log(hit_rates / false_alarm_rates)
    first = np.argmax(supported < ends)
    return max(starts[first], supported[first], KNEE)
