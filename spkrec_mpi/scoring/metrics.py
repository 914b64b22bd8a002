"""Detection metrics. A trial is accepted when its score reaches the threshold."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from pydantic import Field, ValidationError

from spkrec_mpi.arrays import Array, Arrays
from spkrec_mpi.errors import UserError
from spkrec_mpi.kernels.unsorted import tally
from spkrec_mpi.settings import Settings
from spkrec_mpi.type_tags import tag_type

DECIMALS = 6  # a run's scores are rounded as they are written, so its files give the same metrics
IN_CACHE = 2**15  # scores


@tag_type("detection_costs")
class Costs(Settings):
    p_target: float = Field(0.01, ge=1e-9, lt=1)
    c_miss: float = Field(10, ge=1e-9, le=1e9)
    c_fa: float = Field(1, ge=1e-9, le=1e9)

    def __str__(self) -> str:
        return f"Ptar {self.p_target:g}, Cmiss {self.c_miss:g}, Cfa {self.c_fa:g}"

    def changed(self, p_target: float | None, c_miss: float | None, c_fa: float | None) -> Costs:
        given = {"p_target": p_target, "c_miss": c_miss, "c_fa": c_fa}
        try:
            return Costs(
                **dict(self) | {name: one for name, one in given.items() if one is not None}
            )
        except ValidationError as error:
            faults = (f"{one['loc'][0]}: {one['msg'].lower()}" for one in error.errors())
            raise UserError(*faults) from None

    @property
    def weights(self) -> tuple[float, float]:
        """Of the miss rate and the false-alarm rate."""
        return self.p_target * self.c_miss, (1 - self.p_target) * self.c_fa

    @property
    def threshold(self) -> float:
        """The best one for log-likelihood ratios."""
        return np.log(self.weights[1] / self.weights[0])

    def dcf(self, rates: Rates) -> Array:
        """Unnormalised."""
        return self.weights[0] * rates.miss + self.weights[1] * rates.false_alarm


class Rates(NamedTuple):
    miss: Array
    false_alarm: Array

    def equal_error(self) -> float:
        """Where the straight lines between the points cross the diagonal."""
        return float(np.interp(0, self.miss - self.false_alarm, self.miss))

    def cheapest(self, costs: Costs) -> Rates:
        best = costs.dcf(self).argmin()
        return Rates(self.miss[best], self.false_alarm[best])


@dataclass(frozen=True)
class Bins:
    """The numbers of target and non-target trials in consecutive ranges of the score."""

    targets: Array
    nontargets: Array

    def rates(self) -> Rates:
        """With the threshold at each edge, from accepting all to accepting none."""
        missed, rejected = (np.append(0, bins.cumsum()) for bins in (self.targets, self.nontargets))
        return Rates(missed / missed[-1], 1 - rejected / rejected[-1])

    def pooled(self) -> Bins:
        """Merged until the share of targets rises; their rates are the ROC's convex hull."""
        targets, others = self.targets, self.nontargets
        while not (rises := targets[1:] * others[:-1] > targets[:-1] * others[1:]).all():
            starts = np.flatnonzero(np.append(True, rises))
            targets, others = np.add.reduceat(targets, starts), np.add.reduceat(others, starts)
        return Bins(targets, others)

    def cllr(self) -> float:
        """When each bin's trials are given the bin's own likelihood ratio."""
        shares = np.array([bins / bins.sum() for bins in (self.targets, self.nontargets)])
        posteriors = shares / shares.sum(0)
        return float(shares[shares > 0] @ np.log2(1 / posteriors[shares > 0])) / 2


class Ranked:
    """The targets in order, and how many non-targets lie between them."""

    def __init__(self, scores: Array, is_target: Array) -> None:
        scores = np.asarray(scores, float)
        self.targets, self.others = np.sort(scores[is_target]), scores[~is_target]
        if not (len(self.targets) and len(self.others)) or np.isnan(scores.min()):
            raise ValueError("metrics need target and non-target trials, and no NaN")
        starts = np.flatnonzero(np.append(True, self.targets[1:] > self.targets[:-1]))
        self._values, hits = self.targets[starts], np.zeros(2 * len(starts) + 1, int)
        hits[1::2] = np.diff(starts, append=len(self.targets))
        # A bin at each target score and one between them: all that the curve's corners need.
        self._bins = Bins(hits, tally(self.others, self._values))
        filled = self._bins.targets + self._bins.nontargets > 0
        self.bins = Bins(self._bins.targets[filled], self._bins.nontargets[filled])

    def rates_at(self, threshold: float | Array) -> Rates:
        if np.ndim(threshold):
            edges, places = np.unique(threshold, return_inverse=True)
            accepted = len(self.others) - tally(self.others, edges).cumsum()[2 * places]
        else:
            accepted = np.asarray(np.count_nonzero(self.others >= threshold))
        missed = np.asarray(self.targets.searchsorted(threshold))
        return Rates(missed / len(self.targets), accepted / len(self.others))

    def thresholds(self, costs: Costs) -> tuple[float, float]:
        """Those of the least cost and of the most equal errors."""
        lowest = np.append(self._values, np.inf)  # of the scores that are accepted
        miss, false_alarm = (np.append(one[1::2], one[-1]) for one in self._bins.rates())
        cheapest = lowest[costs.dcf(Rates(miss, false_alarm)).argmin()]
        # The errors cross between two targets, perhaps at a non-target.
        after = np.argmax(miss >= false_alarm)
        ends = np.append(-np.inf, lowest)[after : after + 2]
        near = np.union1d(self.others[(self.others > ends[0]) & (self.others < ends[1])], ends)
        near = near[near > -np.inf]
        equal = near[abs(np.subtract(*self.rates_at(near))).argmin()]
        return self._cut_under(cheapest), self._cut_under(equal)

    def cllr(self) -> float:
        return (_mean_softplus(self.targets, -1) + _mean_softplus(self.others, 1)) / (2 * np.log(2))

    def auc(self) -> float:
        """The chance that a target outscores a non-target; a tie counts half."""
        miss, false_alarm = self.bins.rates()
        return float(np.trapezoid(miss - 1, false_alarm))

    def evaluate(self, costs: Costs, threshold: float | None = None) -> dict[str, float]:
        """Cllr takes the scores for natural log-likelihood ratios.

        So does the actual DCF, unless there is a `threshold`.
        """
        rates, hull = self.bins.rates(), self.bins.pooled()
        least = costs.dcf(rates).min()
        actual = costs.dcf(self.rates_at(costs.threshold if threshold is None else threshold))
        metrics = {
            "eer": rates.equal_error(),
            "eer_hull": hull.rates().equal_error(),
            "min_dcf": least / min(costs.weights),
            "act_dcf": actual / min(costs.weights),
            "min_dcf_unnormalised": least,
            "act_dcf_unnormalised": actual,
            "cllr": self.cllr(),
            "min_cllr": hull.cllr(),
        }
        return {name: float(value) for name, value in metrics.items()}

    def figures(self, costs: Costs, cuts: dict[str, float]) -> dict[str, float]:
        """Those that need a threshold are left out where `cuts` has none."""
        values = self.evaluate(costs, cuts.get("threshold"))
        if "hter_threshold" in cuts:
            values["hter"] = float(np.mean(self.rates_at(cuts["hter_threshold"])))
        return {
            name: one for name, one in values.items() if "threshold" in cuts or "act_" not in name
        }

    def _cut_under(self, score: float) -> float:
        """A short number near the middle between this score and the next below it."""
        under = max(
            one.max(where=one < score, initial=-np.inf) for one in (self.targets, self.others)
        )
        low = float(under if under > -np.inf else score - 1)
        high = float(score) if score < np.inf else max(low + 1, float(np.nextafter(low, np.inf)))
        middle = low / 2 + high / 2
        cuts = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
        return next(
            (one for one in cuts if one > low and abs(one - middle) <= (high - low) / 8), high
        )


def _mean_softplus(scores: Array, sign: int) -> float:
    total, count = 0.0, len(scores)
    for at in range(0, len(scores), IN_CACHE):
        some = sign * scores[at : at + IN_CACHE]
        is_large = some > 40  # from where the softplus is the score, to the last bit
        total += (some[is_large] / count).sum()
        some[is_large] = -np.inf
        total += np.log1p(np.exp(some, out=some), out=some).sum() / count
    return total


def errors_by_speaker(scores: Array, is_target: Array, speakers: Array) -> Arrays:
    """At the threshold of equal errors; `speakers` has each trial's model's and test's.

    A non-target trial counts for both. The shares weigh misses and false alarms the same.
    """
    wrong = (scores >= Ranked(scores, is_target).thresholds(Costs())[1]) != is_target
    count = partial(np.bincount, minlength=speakers.max() + 1)
    misses, targets = (count(speakers[is_target & some, 0]) for some in (wrong, True))
    alarms, others = (count(speakers[~is_target & some].ravel()) for some in (wrong, True))
    error = misses / targets.sum() + alarms / others.sum()
    counts = {"misses": misses, "targets": targets, "false_alarms": alarms, "nontargets": others}
    return counts | {"share": error / (error.sum() or 1)}
