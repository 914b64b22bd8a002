"""The bounds of calibrated ratios, and the thresholds of open-set identification."""

import numpy as np
import pytest
from scipy.stats import norm

from spkrec_mpi.scoring import open_set
from spkrec_mpi.scoring.bounds import KNEE, compute_bounds
from spkrec_mpi.scoring.fusion import Rule
from spkrec_mpi.scoring.metrics import DECIMALS, Costs, Ranked


def draw_llrs(target_count, nontarget_count, mean, seed=0):
    """Return calibrated normal log-likelihood ratios and their labels."""
    is_target = np.arange(target_count + nontarget_count) < target_count
    rng = np.random.default_rng(seed)
    return rng.normal(np.where(is_target, mean, -mean), np.sqrt(2 * mean)), is_target


def search_bounds(llrs, is_target):
    """Evaluate the normalised Bayes error rate on a grid, with two misleading trials added."""
    targets = np.append(llrs[is_target], -np.inf)
    nontargets = np.append(llrs[~is_target], np.inf)
    thresholds = np.arange(-15, 15, 0.002)
    miss_rates = (targets < thresholds[:, None]).mean(1)
    false_alarm_rates = (nontargets >= thresholds[:, None]).mean(1)
    odds = np.exp(thresholds)
    is_harmful = miss_rates + odds * false_alarm_rates > np.minimum(1, odds)
    harmful = thresholds[is_harmful]
    return harmful[harmful < 0].max(), harmful[harmful > 0].min()


@pytest.mark.parametrize("counts", [(12, 24), (102, 600), (1000, 200)])
@pytest.mark.parametrize("mean", [2, 6, 30])
def test_bounds_match_a_grid_search(counts, mean):
    llrs, is_target = draw_llrs(*counts, mean)
    expected = search_bounds(llrs, is_target)
    assert compute_bounds(llrs, is_target) == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize(
    "rule",
    [Rule(), Rule("spline"), Rule("average"), Rule("maximum", calibration="isotonic")],
    ids=str,
)
def test_small_calibration_set_bounds_the_ratios(rule):
    llrs, is_target = draw_llrs(102, 600, 12)
    learned = rule.fit(llrs[None], is_target)
    lowest, highest = rule.apply(learned, np.array([[-1000.0, 1000.0]]))
    assert -np.log(102) < lowest < -2
    assert 3 < highest < np.log(600)


def test_bounds_keep_the_order_and_the_metrics():
    llrs, is_target = draw_llrs(300, 3000, 5)
    learned = Rule().fit(llrs[None], is_target)
    bounded = Rule().apply(learned, llrs[None]).round(DECIMALS)
    assert (np.diff(bounded[np.argsort(llrs)]) >= 0).all()
    assert learned["bounds"][1] - KNEE < bounded.max() < learned["bounds"][1]
    expected, actual = (Ranked(scores, is_target).evaluate(Costs()) for scores in (llrs, bounded))
    for metric in ("eer", "min_dcf", "min_cllr"):
        assert actual[metric] == pytest.approx(expected[metric], rel=1e-3)


@pytest.mark.parametrize("speaker_count", [1, 40, 10_000, 10**6])
def test_llr_threshold_rejects_strangers_at_any_accuracy(speaker_count):
    means = np.geomspace(0.01, 100, 2000)
    threshold = open_set.compute_llr_threshold(speaker_count)
    rates = speaker_count * norm.sf(threshold, -means, np.sqrt(2 * means))
    assert rates.max() == pytest.approx(0.02, rel=1e-3)


def test_tail_threshold_rejects_new_strangers():
    rng = np.random.default_rng(0)
    tail = open_set.extract_tail(rng.standard_t(4, 90_000))
    for speaker_count in (1, 40):
        best_scores = rng.standard_t(4, (20_000, speaker_count)).max(1)
        rate = np.mean(best_scores >= open_set.find_tail_threshold(tail, speaker_count))
        assert 0.005 < rate < 0.02
    assert open_set.find_tail_threshold(tail, 1000) is None
