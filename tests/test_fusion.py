import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

from spkrec_mpi.scoring.fusion import Rule
from spkrec_mpi.scoring.metrics import Ranked


def fuse(scores, key, **settings):
    rule = Rule(**settings)
    return rule.apply(rule.fit(scores, key), scores)


def fuse_without_bounds(scores, key, **settings):
    rule = Rule(**settings)
    learned = dict(rule.fit(scores, key))
    del learned["bounds"]
    return rule.apply(learned, scores)


def gaussian_scores(count):
    """Two independent systems, and their true joint log-likelihood ratio."""
    key = np.arange(count) < count // 20
    raw = np.random.default_rng(0).normal(key * np.array([[2], [1]]))
    return raw * [[100], [0.01]] + 7, key, 2 * raw[0] - 2 + raw[1] - 0.5


@pytest.mark.parametrize("prior", [0.1, 0.5])
def test_fusion_gives_the_true_likelihood_ratio_at_any_prior(prior):
    scores, key, truth = gaussian_scores(200_000)
    assert np.std(fuse_without_bounds(scores, key, prior=prior) - truth) < 0.05
    assert abs(np.mean(fuse_without_bounds(scores, key, prior=prior) - truth)) < 0.05


def test_fusion_matches_scikit_learn():
    scores, key, _ = gaussian_scores(2000)
    inputs = (scores.T - scores.mean(1)) / scores.std(1)
    model = LogisticRegression(alpha=0, class_weight="balanced", tol=1e-10).fit(inputs, key)
    actual = fuse_without_bounds(scores, key, prior=0.5)
    assert_allclose(actual, model.decision_function(inputs), atol=5e-3)


def test_fusion_of_separable_identical_and_constant_systems_is_finite():
    scores, key = np.array([[1.0, 2, 3, 4], [1, 2, 3, 4], [5, 5, 5, 5]]), np.arange(4) > 1
    fused = fuse(scores, key, prior=0.1)
    assert ((fused > 0) == key).all() and abs(fused).max() < 50


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"kind": "average"}, [2, 1, 4]),
        ({"kind": "maximum"}, [3, 2, 4]),
        ({"kind": "weighted", "weights": (2, -1)}, [-1, 4, 4]),
    ],
)
def test_fixed_rules_by_hand(settings, expected):
    rule = Rule(calibration="none", **settings)
    assert not rule.needs_training and not rule.is_calibrated
    assert rule.apply({}, np.array([[1.0, 2, 4], [3, 0, 4]])).tolist() == expected


def test_learned_weights_are_shares_and_never_negative():
    key = np.arange(100_000) < 5000
    scores = np.random.default_rng(0).normal(key * np.array([[3], [1], [-1]]))
    assert_allclose(Rule("weighted").fit(scores, key)["weights"], [0.75, 0.25, 0], atol=0.02)


@pytest.mark.parametrize("calibration", ["platt", "isotonic"])
@pytest.mark.parametrize("prior", [0.05, 0.5])
def test_calibrated_inputs_add_up_to_the_true_likelihood_ratio(calibration, prior):
    scores, key, truth = gaussian_scores(200_000)
    summed = fuse(
        scores,
        key,
        kind="weighted",
        weights=(1, 1),
        inputs=calibration,
        calibration="none",
        prior=prior,
    )
    averaged = fuse(
        scores, key, kind="average", inputs="platt", calibration=calibration, prior=prior
    )
    for fused in (summed, averaged):
        assert np.median(abs(fused - truth)[abs(truth) < 3]) < 0.1


@pytest.mark.parametrize("calibration", ["platt", "isotonic"])
def test_few_trials_calibrate_at_a_tiny_prior(calibration):
    scores, key, _ = gaussian_scores(2000)
    usual, tiny = (
        Ranked(
            fuse(scores[:1], key, kind="average", calibration=calibration, prior=prior), key
        ).cllr()
        for prior in (0.5, 1e-4)
    )
    assert tiny == pytest.approx(usual, abs=0.02)


def test_isotonic_calibration_matches_scikit_learn():
    scores, key, _ = gaussian_scores(100_000)
    shares = np.where(key, 1 / key.sum(), 1 / (~key).sum())
    expected = IsotonicRegression().fit_transform(scores[0], key, sample_weight=shares)
    odds = fuse_without_bounds(scores[:1], key, kind="average", calibration="isotonic", prior=0.5)
    assert_allclose(1 / (1 + np.exp(-odds)), expected, atol=1e-3)


def test_splines_undo_saturation_and_inversion():
    random = np.random.default_rng(0)
    key = random.random(40_000) < 0.3
    ratios = random.normal(np.where(key, 1, -1), 2**0.5, (2, len(key)))  # true, and independent
    found = fuse(np.array([np.tanh(ratios[0]), np.exp(-ratios[1])]), key, kind="spline")
    assert Ranked(found, key).cllr() == pytest.approx(Ranked(ratios.sum(0), key).cllr(), abs=0.005)


def test_a_few_trials_without_an_error_claim_no_certainty():
    key = np.arange(180) < 36
    scores = (3 * key + np.random.default_rng(0).uniform(0, 2.9, 180))[None]
    ratios = Rule().apply(Rule().fit(scores, key), scores)
    assert 2 < np.median(ratios[key]) < 7 and -7 < np.median(ratios[~key]) < -2
