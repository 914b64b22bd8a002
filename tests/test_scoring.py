import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import roc_curve

from spkrec_mpi.kernels.unsorted import tally
from spkrec_mpi.scoring.metrics import (
    Costs,
    Ranked,
    errors_by_speaker,
)
from spkrec_mpi.scoring.resampling import draw_speakers, interval, resampled

tied_scores = st.lists(st.integers(-4, 4), min_size=1, max_size=30)


def metrics(targets, nontargets, **costs):
    scores = np.array([*targets, *nontargets], float)
    return Ranked(scores, np.arange(len(scores)) < len(targets)).evaluate(Costs(**costs))


def test_evalita_gives_its_published_values(data):
    table = pl.read_csv(data / "scores/evalita2009.tsv.gz", separator="\t")
    scores, key = table["score"].to_numpy(), table["target"].to_numpy()
    found = Ranked(scores, key).evaluate(Costs())
    assert [found["min_dcf"], found["act_dcf"]] == pytest.approx(
        [0.345930624, 0.358778718], abs=1e-9
    )
    assert [found["eer"], found["eer_hull"]] == pytest.approx([0.077708, 0.077385], abs=5e-7)
    assert [found["cllr"], found["min_cllr"]] == pytest.approx([0.28985, 0.27132], abs=5e-6)
    found = Ranked(scores, key).evaluate(Costs(p_target=0.5))
    assert found["min_dcf_unnormalised"] == pytest.approx(0.2184302469, abs=1e-10)
    assert found["act_dcf_unnormalised"] == pytest.approx(0.2309494247, abs=1e-10)


@pytest.mark.parametrize(
    ("name", "sign", "eer"),
    [("softmax", 1, 5.0578), ("amsoftmax", 1, 3.1621), ("ocsoftmax", -1, 2.1806)],
)
def test_asvspoof_gives_its_known_error_rates(data, name, sign, eer):
    table = pl.read_csv(
        data / f"scores/asvspoof2019-{name}.txt.gz", separator=" ", has_header=False
    )
    found = Ranked(sign * table[:, 3].to_numpy(), (table[:, 2] == "bonafide").to_numpy()).evaluate(
        Costs()
    )
    assert 100 * found["eer"] == pytest.approx(eer, abs=5e-5)


@given(tied_scores, tied_scores)
def test_metrics_match_scikit_learn_with_ties(targets, nontargets):
    scores, key = [*targets, *nontargets], np.repeat([1, 0], [len(targets), len(nontargets)])
    false_alarms, hits, _ = roc_curve(key, scores)
    weights = np.where(key, 1 / len(targets), 1 / len(nontargets))
    posteriors = IsotonicRegression().fit_transform(scores, key, sample_weight=weights)
    found = metrics(targets, nontargets)
    assert found["eer"] == pytest.approx(np.interp(1, false_alarms + hits, false_alarms))
    assert found["min_dcf"] == pytest.approx(np.min(1 - hits + 9.9 * false_alarms))
    assert found["min_cllr"] == pytest.approx(-weights @ np.log2(abs(1 - key - posteriors)) / 2)
    assert found["eer_hull"] <= min(found["eer"], 0.5) + 1e-12


@pytest.mark.parametrize("count", [0, 1, 1024, 2049, 50_000])
@pytest.mark.parametrize("outliers", [[], [1e6], [-np.inf, np.inf]])
def test_the_tally_matches_a_binary_search(count, outliers):
    random = np.random.default_rng(count)
    edges = np.unique([*random.normal(2, 1, 300).round(2), *outliers])
    values = np.append(random.normal(0, 2, count).round(3), outliers)
    bins = edges.searchsorted(values) + edges.searchsorted(values, "right")
    assert np.array_equal(tally(values, edges), np.bincount(bins, minlength=2 * len(edges) + 1))


@pytest.mark.parametrize("score", [-1e300, -800, -41, -39, 0, 39, 41, 800, 1e300])
def test_cllr_holds_at_any_score(score):
    ranked = Ranked(np.array([-score, score]), np.array([True, False]))
    assert ranked.cllr() == pytest.approx(np.logaddexp(0, score) / np.log(2), rel=1e-14, abs=0)


def test_a_score_at_the_threshold_is_accepted():
    found = metrics([0], [0, -1], p_target=0.5, c_miss=1)
    assert found["act_dcf_unnormalised"] == 0.25
    assert metrics([0], [0])["cllr"] == pytest.approx(1)


def test_one_class_has_no_metrics():
    with pytest.raises(ValueError, match="non-target"):
        metrics([1, 2], [])


@given(tied_scores, tied_scores)
def test_thresholds_reach_the_least_cost_between_two_scores(targets, nontargets):
    scores, key = (
        np.array([*targets, *nontargets], float),
        np.arange(len(targets + nontargets)) < len(targets),
    )
    cheapest, equal = Ranked(scores, key).thresholds(Costs())
    found = Ranked(scores, key).evaluate(Costs(), cheapest)
    assert found["act_dcf"] == pytest.approx(found["min_dcf"])
    assert cheapest not in scores and equal not in scores


def test_thresholds_and_the_half_total_error_by_hand():
    scores, key = np.arange(8.0), np.array([0, 0, 1, 0, 1, 0, 1, 1], bool)
    assert Ranked(scores, key).thresholds(Costs()) == (5.5, 3.5)
    assert Ranked(scores, key).figures(Costs(), {"hter_threshold": 5.5})["hter"] == 0.25


def test_errors_by_speaker_by_hand():
    scores, key = np.array([0, 3, 1, 2.0]), np.array([1, 1, 0, 0], bool)
    found = errors_by_speaker(scores, key, np.array([[0, 0], [1, 1], [0, 2], [1, 2]]))
    assert [found[name].tolist() for name in found] == [
        [1, 0, 0], [1, 1, 0], [0, 1, 1], [1, 1, 2], [0.5, 0.25, 0.25],
    ]  # fmt: skip


def test_a_draw_of_speakers_equals_repeating_their_trials():
    random = np.random.default_rng(0)
    speakers = random.integers(8, size=(2000, 2))
    key = speakers[:, 0] == speakers[:, 1]
    scores, drawn = random.normal(2 * key + speakers[:, 0] / 8), draw_speakers(8, 0)
    found = resampled(scores, key, speakers, drawn, Costs(), 1.5)
    for at, times in enumerate(drawn.T[:20].astype(int)):
        repeats = times[speakers[:, 0]] * np.where(key, 1, times[speakers[:, 1]])
        expected = Ranked(scores.repeat(repeats), key.repeat(repeats)).evaluate(Costs(), 1.5)
        for name in ("eer", "min_dcf", "act_dcf"):
            assert found[name][at] == pytest.approx(expected[name])


def test_intervals_cover_the_true_error_rate_when_speakers_differ():
    speakers = np.column_stack(np.divmod(np.arange(1600), 40)).repeat(3, axis=0)
    key, covered = speakers[:, 0] == speakers[:, 1], 0
    for seed in range(40):
        random = np.random.default_rng(seed)
        scores = (
            2 * key + 0.8 * random.normal(size=40)[speakers[:, 0]] + random.normal(0, 0.6, 4800)
        )
        draws = resampled(scores, key, speakers, draw_speakers(40, seed), Costs(), 1)
        low, high = interval(draws["act_dcf"])
        covered += low < 0.158655 * (1 + 9.9) < high
    assert covered >= 34
