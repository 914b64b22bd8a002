import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, log_softmax
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import precision_recall_fscore_support, top_k_accuracy_score

from spkrec_mpi.models import coupling, sklr
from spkrec_mpi.models.kernels import KernelFunction
from spkrec_mpi.scoring import identification
from spkrec_mpi.scoring.calibration import fit_isotonic, fit_sigmoid


@pytest.mark.parametrize("couple", [coupling.price, coupling.hastie])
def test_consistent_pairs_give_back_their_posteriors(couple):
    logs = log_softmax(np.random.default_rng(0).normal(0, 3, (9, 5)), axis=1)
    assert_allclose(couple(logs[:, :, None] - logs[:, None]), logs, atol=1e-5)


def test_coupling_of_inconsistent_pairs_matches_the_papers_formulas():
    upper = np.triu(np.random.default_rng(0).normal(0, 2, (4, 4)), 1)
    odds, sizes, others = upper - upper.T, np.array([1, 5, 2, 9]), 1 - np.eye(4)
    price = 1 / ((others / expit(odds)).sum(1) - 2)
    assert_allclose(np.exp(coupling.price(odds)), price / price.sum())
    weights, guess = others * np.add.outer(sizes, sizes), np.ones(4)
    for _ in range(2000):
        implied = guess[:, None] / np.add.outer(guess, guess)
        guess *= (weights * expit(odds)).sum(1) / (weights * implied).sum(1)
    assert_allclose(np.exp(coupling.hastie(odds, sizes)), guess / guess.sum(), atol=1e-6)


@pytest.mark.parametrize("couple", [coupling.price, coupling.hastie])
def test_certain_pairs_stay_finite(couple):
    logs = couple(np.float32(1e4 * np.subtract.outer(np.arange(6), np.arange(6))))
    assert np.isfinite(logs).all() and logs.argmax() == 5 and logs[5] > -1e-3


def test_calibration():
    random = np.random.default_rng(0)
    outputs = random.normal(size=50_000).round(2)
    labels, ones = random.random(50_000) < expit(2 * outputs - 1), np.ones(50_000)
    assert fit_sigmoid(outputs, labels, ones) == pytest.approx((2, -1), abs=0.05)
    expected = IsotonicRegression().fit_transform(outputs, labels)
    assert_allclose(expit(fit_isotonic(outputs, labels, ones)(outputs)), expected, atol=1e-4)


def test_feature_vectors_maximise_the_spanned_share():
    kernel = KernelFunction("poly", 0.3, 2, 1).matrix(np.random.default_rng(0).normal(size=(50, 4)))
    gram, expected = kernel.gram.astype(float), []

    def fitness(chosen):
        spanned = gram[chosen] * np.linalg.solve(gram[np.ix_(chosen, chosen)], gram[chosen])
        return np.mean(spanned.sum(0) / gram.diagonal())

    while not expected or fitness(expected) < 0.9:
        expected.append(
            max(set(range(50)) - set(expected), key=lambda at: fitness([*expected, at]))
        )
    limits, random = sklr.Limits(1, 50, 0.1), np.random.default_rng(0)
    assert sklr.feature_vectors(kernel, np.ones(50, bool), limits, random) == expected


def test_identification_metrics_match_scikit_learn():
    random = np.random.default_rng(0)
    truth = random.integers(11, size=200)  # the twelfth speaker has no test
    scores = random.normal(1.5 * np.eye(12)[truth])
    found = identification.evaluate(scores, truth)
    for name, best in {"error": 1, "five_best_error": 5}.items():
        accuracy = top_k_accuracy_score(truth, scores, k=best, labels=range(12))
        assert found[name] == pytest.approx(1 - accuracy)
    means = precision_recall_fscore_support(
        truth, scores.argmax(1), labels=range(11), average="macro"
    )
    assert [found["precision"], found["recall"], found["f_measure"]] == pytest.approx(means[:3])


def test_n_best_lists_and_ties_by_hand():
    scores, truth = np.array([[1.0, 1, 3, 3], [7, 7, 7, 7]]), np.array([0, 0])
    assert identification.n_best(scores, truth).tolist() == [[-1, 1, 1, -1], [0, 0, 0, 0]]
    assert identification.evaluate(scores, truth)["error"] == 1
    assert identification.confusions(scores, truth)[0].tolist() == [0, 1, 1, 0]
