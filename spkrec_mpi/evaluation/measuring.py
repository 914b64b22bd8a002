"""The figures of `spkrec eval`."""

import logging
import math
from collections.abc import Sequence
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.errors import UserError
from spkrec_mpi.evaluation.speakers import Speakers
from spkrec_mpi.evaluation.systems import INVERTED, Trials
from spkrec_mpi.report.columns import POINTS
from spkrec_mpi.scoring import resampling
from spkrec_mpi.scoring.metrics import Costs, Ranked

log = logging.getLogger(__name__)

SEED = 0


class Evaluation:
    def __init__(
        self,
        trials: Trials,
        points: Sequence[Costs],
        threshold: float | None,
        speakers: Speakers | None,
    ) -> None:
        """The figures are at the first of the `points`; C_primary is their mean over all."""
        if threshold is not None and not math.isfinite(threshold):
            raise UserError(f"the threshold {threshold} is not a finite number")
        self.trials, self.costs, self.points = trials, points[0], points
        self.main = next(iter(trials.scores))
        self._given = threshold
        # By system, on the scale of `trials.scores`.
        self.thresholds = {name: self._get_threshold(name) for name in trials.scores}
        self.speakers = speakers
        self.figures = {name: self._measure(name, one) for name, one in trials.scores.items()}

    def summary(self) -> dict[str, Any]:
        others = {
            name: self.figures[name] | {"difference": one} for name, one in self.differences.items()
        }
        costs = {"costs": self.costs.model_dump()}
        return self.figures[self.main] | costs | ({"against": others} if others else {})

    def short_thresholds(self, name: str) -> dict[str, float]:
        """By point, with Bayes' rounded as far as leaves every decision the same."""
        thresholds = {point: self.figures[name][f"{point}_threshold"] for point in POINTS}
        if self._given is None:
            short = _rounded(self.thresholds[name], self.trials.scores[name])
            thresholds["act_dcf"] = -short if name in self.trials.negated else short
        return thresholds

    def remarks(self) -> list[str]:
        uses = "Cllr takes" if self._given is not None else "The actual DCF and Cllr take"
        remarks = [f"{uses} the scores for natural log-likelihood ratios."]
        if self.trials.negated:
            names = ", ".join(self.trials.negated)
            remarks.append(f"Negated: {names}. A threshold accepts the file's scores up to it.")
        return remarks + ([self.speakers.remark] if self.speakers else [])

    @cached_property
    def differences(self) -> dict[str, dict[str, float]]:
        """The main system's figures less each other's, on the same draws of speakers."""
        if len(self.figures) == 1 or not self.speakers:
            return {}
        groups, key = self.speakers.groups, self.trials.is_target
        drawn = resampling.draw_speakers(groups.max() + 1, SEED)
        draws = {
            name: resampling.resampled(
                scores, key, groups, drawn, self.costs, self.thresholds[name]
            )
            for name, scores in self.trials.scores.items()
        }
        own, found = draws.pop(self.main), dict[str, dict[str, float]]()
        for name, theirs in draws.items():
            found[name] = row = {}
            for metric in own:
                gaps = (gaps := own[metric] - theirs[metric])[~np.isnan(gaps)]
                row[metric] = self.figures[self.main][metric] - self.figures[name][metric]
                row[f"{metric}_low"], row[f"{metric}_high"] = resampling.interval(gaps)
                row[f"{metric}_better"] = float(np.mean(gaps < 0))
        return found

    def _get_threshold(self, name: str) -> float:
        """Return Bayes' threshold, or the user's, which is on the scale of the system's file."""
        if self._given is None:
            return float(self.costs.threshold)
        return -self._given if name in self.trials.negated else self._given

    def _measure(self, name: str, scores: Array) -> dict[str, Any]:
        actual = self.thresholds[name]
        ranked, cuts = Ranked(scores, key := self.trials.is_target), {"threshold": actual}
        figures: dict[str, Any] = {"trials": len(key), "targets": len(ranked.targets)}
        figures |= ranked.figures(self.costs, cuts) | {"auc": ranked.auc()}
        if figures["auc"] < INVERTED:
            log.warning(
                "warning: %s looks inverted: its non-targets score higher than its targets "
                "(AUC %.3f). If its scores are distances, add --negate",
                *(name, figures["auc"]),
            )
        cheapest, equal = ranked.thresholds(self.costs)
        for point, threshold in zip(POINTS, (equal, cheapest, actual), strict=True):
            miss, false_alarm = map(float, ranked.rates_at(threshold))
            figures[f"{point}_threshold"] = -threshold if name in self.trials.negated else threshold
            figures |= {f"{point}_miss": miss, f"{point}_false_alarm": false_alarm}
        if len(self.points) > 1:
            fixed_threshold = None if self._given is None else actual
            at_each = [ranked.evaluate(costs, fixed_threshold) for costs in self.points]
            for kind in ("min", "act"):
                figures[f"{kind}_cprimary"] = fmean(one[f"{kind}_dcf"] for one in at_each)

        groups, conditions = self.speakers and self.speakers.groups, self.trials.conditions
        subsets = [*conditions.values(), *[slice(None)] * bool(self.speakers)]
        rows = resampling.by_subset(scores, key, subsets, self.costs, cuts, groups, SEED)
        figures |= rows.pop() if self.speakers else {}
        return figures | ({"conditions": dict(zip(conditions, rows, strict=True))} if rows else {})


def _rounded(threshold: float, scores: Array) -> float:
    cuts = [*(round(threshold, digits) for digits in range(3, 17)), threshold]
    near = scores[(scores >= min(cuts)) & (scores < max(cuts))]
    return next(cut for cut in cuts if np.array_equal(near >= cut, near >= threshold))
