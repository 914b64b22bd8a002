"""Fusion of `scores[systems, trials]`: calibrate each, combine them, calibrate the result."""

from typing import NamedTuple

import numpy as np

from spkrec_mpi.arrays import Array, Arrays
from spkrec_mpi.scoring.bounds import apply_bounds, compute_bounds
from spkrec_mpi.scoring.calibration import Isotonic, Sigmoid, fit_isotonic, fit_sigmoid, softened
from spkrec_mpi.scoring.logistic import Linear, logistic_regression
from spkrec_mpi.scoring.splines import fit_splines
from spkrec_mpi.type_tags import tag_type

RIDGE = 1e-5  # on standardised scores: only there for separable trials and identical systems
NO_MEASURES = np.empty((0, 0))
REGRESSIONS = ("logistic", "spline")  # which calibrate as they combine
CALIBRATIONS = {"platt": (fit_sigmoid, Sigmoid), "isotonic": (fit_isotonic, Isotonic)}


@tag_type("fusion_rule")
class Rule(NamedTuple):
    kind: str = "logistic"  # or spline, average, weighted, maximum
    weights: tuple[float, ...] = ()  # of a weighted sum; learned where there are none
    prior: float = 0.1  # of a target, in training
    inputs: str = "raw"  # or one of the calibrations
    calibration: str = "platt"  # or another, or none

    @property
    def needs_training(self) -> bool:
        learns_weights = self.kind in REGRESSIONS or (self.kind == "weighted" and not self.weights)
        return learns_weights or self.inputs != "raw" or self.calibration != "none"

    @property
    def is_calibrated(self) -> bool:
        """Whether it gives natural log-likelihood ratios."""
        return self.kind in REGRESSIONS or self.calibration != "none"

    def fit(self, scores: Array, is_target: Array, measures: Array = NO_MEASURES) -> Arrays:
        """What the rule learns, each class weighing as the prior says.

        A logistic one also takes `measures[inputs, trials]`.
        """
        shares = np.where(
            is_target, self.prior / is_target.sum(), (1 - self.prior) / (~is_target).sum()
        )
        learned: dict[str, Array] = {}

        def calibrate(name: str, kind: str, outputs: Array) -> None:
            if kind in CALIBRATIONS:
                fit = CALIBRATIONS[kind][0](outputs, is_target, shares)
                learned[name] = np.array(fit)

        for number, system in enumerate(scores):
            calibrate(f"input {number}", self.inputs, system)
        if len(measures):
            learned["ranges"] = np.array([measures.min(1), measures.max(1)])
        inputs = self._inputs(learned, scores, measures)
        if self.kind == "logistic":
            weights, offset = _regression(inputs, is_target, shares)
            learned |= {"weights": weights, "offset": offset - self._prior_odds}
        elif self.kind == "spline":
            lines, offset = fit_splines(inputs, is_target, self.prior, RIDGE)
            learned |= {f"spline {number}": line for number, line in enumerate(lines)}
            learned["offset"] = offset - self._prior_odds
        elif self.kind == "weighted" and not self.weights:
            weights = logistic_regression(inputs, is_target, shares, RIDGE, positive=True).weights
            learned["weights"] = (weights + 1e-12) / (weights + 1e-12).sum()
        if not (self.kind in REGRESSIONS and self.calibration == "platt"):
            calibrate("output", self.calibration, self._combined(learned, inputs))
        if self.is_calibrated:
            learned["bounds"] = compute_bounds(self.apply(learned, scores, measures), is_target)
        return learned

    def apply(self, learned: Arrays, scores: Array, measures: Array = NO_MEASURES) -> Array:
        combined = self._combined(learned, self._inputs(learned, scores, measures))
        outputs = self._calibrated(self.calibration, learned.get("output"), combined)
        return apply_bounds(outputs, learned["bounds"]) if "bounds" in learned else outputs

    @property
    def _prior_odds(self) -> float:
        return np.log(self.prior / (1 - self.prior))

    def _inputs(self, learned: Arrays, scores: Array, measures: Array) -> Array:
        fits = (learned.get(f"input {number}") for number in range(len(scores)))
        inputs = [self._calibrated(self.inputs, *pair) for pair in zip(fits, scores, strict=True)]
        if len(measures):  # whose effect is unknown beyond those of the training
            inputs += list(measures.clip(*learned["ranges"][:, :, None]))
        return np.array(inputs)

    def _combined(self, learned: Arrays, inputs: Array) -> Array:
        if self.kind == "maximum":
            return inputs.max(0)
        if self.kind == "spline":
            bent = (np.interp(one, *learned[f"spline {at}"]) for at, one in enumerate(inputs))
            return sum(bent, learned["offset"])
        given = np.array(self.weights or [1 / len(inputs)] * len(inputs))
        return Linear(learned.get("weights", given), learned.get("offset", np.zeros(())))(inputs)

    def _calibrated(self, kind: str, fit: Array | None, scores: Array) -> Array:
        return scores if fit is None else CALIBRATIONS[kind][1](*fit)(scores) - self._prior_odds


def _regression(inputs: Array, is_target: Array, shares: Array) -> Linear:
    """Trials without an error set no bound to the ratios, so then their number does."""
    odds = (fit := logistic_regression(inputs, is_target, shares, RIDGE))(inputs)
    if odds[is_target].min() > odds[~is_target].max():
        return logistic_regression(inputs, *softened(is_target, shares), RIDGE)
    return fit
