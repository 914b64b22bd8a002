import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm as libsvm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer, load_iris, make_blobs, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from spkrec_mpi.estimators import KLR, SVM, SVR, SparseKLR

CLASSIFIERS = [SVM(), SVM(probability=True), KLR(), SparseKLR(), SparseKLR(selection="fvs")]
KERNELS = [
    {"kernel": "linear"},
    {"kernel": "poly", "gamma": 0.2, "degree": 2, "coef0": 1},
    {"kernel": "rbf", "gamma": 0.3},
    {"kernel": "sigmoid", "gamma": 0.01, "coef0": -0.5},
]


def samples(count=203, classes=2):
    shape = {"n_informative": 4, "n_redundant": 0, "n_clusters_per_class": 2}
    return make_classification(count, 5, n_classes=classes, flip_y=0.05, random_state=0, **shape)


@parametrize_with_checks(
    [
        *CLASSIFIERS,
        SVR(),
        SVM(kernel="precomputed"),
        SVM(multiclass="tree"),
        KLR(multiclass="ovr"),
        SparseKLR(coupling="hastie"),
    ]
)
def test_scikit_learns_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("kernel", "cache_size"), [*((one, 400) for one in KERNELS), (KERNELS[2], 0.01)]
)
def test_svm_and_svr_match_libsvm(instruction_set, kernel, cache_size):
    X, y = samples()
    common = {"C": 3, "tol": 1e-5, **kernel}
    weighted = common | {"class_weight": {0: 2, 1: 0.5}}
    ours, theirs = (
        SVM(cache_size=cache_size, **weighted).fit(X, y),
        libsvm.SVC(**weighted).fit(X, y),
    )
    assert_allclose(ours.decision_function(X + 0.1), theirs.decision_function(X + 0.1), atol=2e-3)
    assert_array_equal(ours.support_, np.sort(theirs.support_))
    targets = 1000 + np.sin(X[:, 0]) + X[:, 1]
    ours, theirs = SVR(cache_size=cache_size, **common), libsvm.SVR(**common)
    assert_allclose(ours.fit(X, targets).predict(X), theirs.fit(X, targets).predict(X), atol=2e-3)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("count", "dims"), [(7, 1), (65, 17), (203, 41), (30, 200)])
def test_float32_prediction_matches_the_formula(instruction_set, classes, count, dims):
    X = np.random.default_rng(0).normal(3, 1, (count + 67, dims)).astype(np.float32)
    model = KLR(gamma=1 / dims, multiclass="ovr").fit(X[:count], np.arange(count) % classes)
    values = pairwise_kernels(X.astype(float), model.support_vectors_, "rbf", gamma=1 / dims)
    assert_allclose(model._outputs(X), values @ model.dual_coef_.T + model.intercept_, atol=2e-5)


@pytest.mark.parametrize("scheme", ["ovo", "ovr"])
def test_several_classes_match_libsvm(scheme):
    X, y = samples(301, 4)
    theirs = libsvm.SVC(break_ties=True) if scheme == "ovo" else OneVsRestClassifier(libsvm.SVC())
    assert_array_equal(SVM(multiclass=scheme).fit(X, y).predict(X), theirs.fit(X, y).predict(X))


@pytest.mark.parametrize("kernel", KERNELS[:3])
@pytest.mark.parametrize("C", [0.1, 100])
@pytest.mark.parametrize("cache_size", [400, 0.01])
def test_klr_is_logistic_regression_in_feature_space(kernel, C, cache_size):
    X, y = samples(90)
    options = {key: value for key, value in kernel.items() if key != "kernel"}
    values, vectors = np.linalg.eigh(pairwise_kernels(X, metric=kernel["kernel"], **options))
    features, common = vectors * np.sqrt(values.clip(0)), {"class_weight": {0: 3, 1: 1}}
    expected = LogisticRegression(alpha=1 / C, solver="newton-cholesky", tol=1e-10, **common)
    expected.fit(features, y)
    for ours in KLR(), SparseKLR(tol=0), SparseKLR(tol=0, selection="fvs"):
        ours.set_params(C=C, cache_size=cache_size, **common, **kernel).fit(X, y)
        assert_allclose(ours.predict_proba(X), expected.predict_proba(features), atol=3e-3)


@pytest.mark.parametrize("estimator", [*CLASSIFIERS, SVR()])
def test_float32_a_constant_column_an_offset_and_a_gram_matrix_change_nothing(estimator):
    X, y = samples(120)
    estimator = clone(estimator).set_params(gamma=0.2)
    if isinstance(estimator, SparseKLR):
        estimator.set_params(tol=0)  # else rounding may choose other functions

    def outputs(inputs, **changes):
        fitted = clone(estimator).set_params(**changes).fit(inputs, y)
        return getattr(fitted, "decision_function", fitted.predict)(inputs)

    expected = outputs(X)
    assert_allclose(outputs(np.float32(np.c_[X + 500, np.full(120, 7)])), expected, atol=5e-3)
    gram = pairwise_kernels(X, metric="rbf", gamma=0.2)
    assert_allclose(outputs(gram, kernel="precomputed"), expected, atol=5e-3)


@pytest.mark.parametrize("estimator", [SVM(tol=1e-6), KLR(), SparseKLR(tol=0)])
def test_duplicate_rows_are_a_double_cost(estimator):
    X, y = samples(60)
    twice = clone(estimator).fit(np.tile(X, (2, 1)), np.tile(y, 2))
    double = clone(estimator).set_params(C=2).fit(X, y)
    assert_allclose(twice.decision_function(X), double.decision_function(X), atol=1e-3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("estimator", CLASSIFIERS)
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_separable_and_identical_samples(estimator, kernel):
    X, y = make_blobs(60, centers=[[-5, 0], [5, 0]], random_state=0)
    estimator = clone(estimator).set_params(C=1e6, kernel=kernel)
    assert_array_equal(estimator.fit(X, y).predict(X), y)
    majority = np.arange(60) > 9
    assert estimator.set_params(C=1).fit(0 * X, majority).predict(0 * X).all()


@pytest.mark.parametrize("estimator", CLASSIFIERS)
def test_bad_input_is_named(estimator):
    X, y = samples(20)
    for inputs, labels, changes, message in [
        (X, 0 * y, {}, "one class"),
        (X * np.nan, y, {}, "NaN"),
        (X, y, {"C": 0}, "C == 0"),
        (X, y, {"kernel": "gauss"}, "kernel must be one of"),
        (X, y, {"kernel": "precomputed"}, "square"),
        (X, y, {"class_weight": {0: np.inf}}, "finite"),
        (1e12 * X, y, {"kernel": "linear"}, "scale the data"),
    ]:
        with pytest.raises(ValueError, match=message):
            clone(estimator).set_params(**changes).fit(inputs, labels)


@pytest.mark.parametrize("estimator", [SVM(max_iter=5), SVR(max_iter=5), KLR(max_iter=1)])
def test_a_solver_that_does_not_converge_says_so(estimator):
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        estimator.fit(*samples())


@pytest.mark.parametrize("probability", ["sigmoid", "isotonic"])
def test_probabilities_come_from_held_out_outputs(probability):
    """This SVM fits its own samples perfectly, so their outputs would claim certainty."""
    random = np.random.default_rng(0)
    y = random.random(4000) < 0.3
    X = random.normal(y[:, None] * 0.5, 1, (4000, 20))
    theirs = CalibratedClassifierCV(libsvm.SVC(C=100), method=probability, cv=3, ensemble=False)
    expected = theirs.fit(X[:1000], y[:1000]).predict_proba(X[1000:])
    model = SVM(C=100, probability=probability).fit(X[:1000], y[:1000])
    assert model.score(X[:1000], y[:1000]) == 1
    assert abs(model.predict_proba(X[1000:]) - expected).mean() < 0.01


@pytest.mark.parametrize("estimator", [SVM(), SVM(probability="isotonic"), KLR(), SparseKLR()])
@pytest.mark.parametrize(
    ("scheme", "machines"),
    [
        ({}, 21),
        ({"coupling": "hastie"}, 21),
        ({"multiclass": "ovr"}, 7),
        ({"multiclass": "tree"}, 6),
    ],
)
def test_every_scheme_tells_seven_classes_apart(estimator, scheme, machines):
    X, y = make_blobs(420, 6, centers=7, cluster_std=2, random_state=0)
    model = clone(estimator).set_params(C=10, **scheme).fit(X[:280], y[:280].astype(str))
    assert len(model.intercept_) == machines and model.score(X[280:], y[280:].astype(str)) > 0.95
    if hasattr(model, "predict_proba"):
        assert_allclose(model.predict_proba(X).sum(1), 1)


def test_the_tree_first_parts_the_most_unlike_classes():
    X, y = make_blobs(200, centers=[[0, 0], [30, 0], [0, 3], [30, 3]], random_state=0)
    sides = SVM(multiclass="tree").fit(X, y)._contests.sides[0]
    assert sides[0] == sides[2] != sides[1] == sides[3]


def test_many_classes_keep_a_sparse_table():
    X, y = make_blobs(440, 20, centers=110, random_state=0)
    model = SVM(C=10).fit(X, y)
    assert model.dual_coef_.nnz < 50_000 and model.score(X, y) == 1


def test_sklr_needs_few_functions_and_says_how_many():
    X, y = samples(1500)
    machines = [one.fit(X[:1000], y[:1000]) for one in (SVM(C=3), SparseKLR(C=10), KLR(C=10))]
    svm, sparse, full = machines
    assert full.n_functions_ == 1000 and sparse.n_functions_ == len(sparse.support_)
    assert sparse.n_functions_ < svm.n_functions_ / 2
    assert sparse.score(X[1000:], y[1000:]) > full.score(X[1000:], y[1000:]) - 0.015


def test_grid_search_over_speaker_groups():
    X, y = samples()
    search = GridSearchCV(SparseKLR(), {"gamma": [1e-5, 0.2], "C": [1, 10]}, cv=GroupKFold(3))
    assert search.fit(X, y, groups=np.arange(len(y)) // 20).best_params_["gamma"] == 0.2


@pytest.mark.parametrize("estimator", [SVM(), SparseKLR(max_functions=30)])
def test_100_000_samples_need_no_gram_matrix(estimator):
    X, y = make_blobs(100_000, centers=[[-3, 0], [3, 0]], random_state=0)
    tracemalloc.start()
    estimator.set_params(cache_size=50).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6 and estimator.score(X, y) > 0.998


@pytest.mark.parametrize("probability", ["sigmoid", "isotonic"])
def test_calibration_on_tiny_classes_never_turns_the_classifier(probability):
    y = np.arange(208) % 2
    X = np.random.default_rng(8).normal(size=(208, 20)) + 0.7 * y[:, None]
    plain, calibrated = (SVM(probability=one).fit(X[:8], y[:8]) for one in (False, probability))
    assert_array_equal(
        plain.decision_function(X).argsort(), calibrated.decision_function(X).argsort()
    )


@pytest.mark.parametrize("estimator", CLASSIFIERS)
def test_offsets_outliers_and_extreme_scales(estimator):
    X, y = load_iris(return_X_y=True)
    outlier = np.float32(X)
    outlier[0, 0] = 999_999
    for inputs, changes in [
        (np.c_[X + 1000, np.full(150, 2024)], {"kernel": "linear"}),
        (outlier, {"gamma": 0.5}),
        (np.float32(1e20 * X), {}),
        (np.float32(1e-25 * X), {}),
    ]:
        assert clone(estimator).set_params(**changes).fit(inputs, y).score(inputs, y) > 0.94


def test_float32_input_does_not_cost_a_model_its_precision():
    X, y = load_breast_cancer(return_X_y=True)
    X = np.float32(X[::2])
    model = SparseKLR(kernel="linear", C=100).fit(np.float64(X), y[::2])
    assert_allclose(model.predict_proba(X), model.predict_proba(np.float64(X)), atol=1e-6)


def test_sklr_refuses_a_kernel_that_it_cannot_span():
    with pytest.raises(ValueError, match="raise coef0"):
        SparseKLR(kernel="sigmoid", coef0=-1, gamma=0.05).fit(*samples())
