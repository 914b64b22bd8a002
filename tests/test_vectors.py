"""Factor analysis, transforms and PLDA against their plain formulas."""

from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import subspace_angles
from scipy.stats import multivariate_normal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from spkrec_mpi.features.mfcc import Mfcc
from spkrec_mpi.kernels.rows import inner_products, paired_products, row_products, top_moments
from spkrec_mpi.models.factors import Factors, Summaries
from spkrec_mpi.models.plda import refinements
from spkrec_mpi.models.transforms import fit_transform


def summaries(count=400, components=6, dims=5, rank=3):
    random = np.random.default_rng(0)
    true = random.normal(0, 0.4, (rank, components * dims))
    counts = random.gamma(1, 8, (count, components))
    counts[:, 0] = 0
    each = counts.repeat(dims, 1)
    offsets = each * (random.normal(size=(count, rank)) @ true) + random.normal(0, each**0.5)
    return true[:, dims:], Summaries(np.float32(counts), np.float32(offsets))


def speakers(count, each, dims):
    random, labels = np.random.default_rng(0), np.arange(count).repeat(each)
    means = random.normal(size=(count, dims)) @ random.normal(size=(dims, dims))
    noise = random.normal(size=(len(labels), dims)) @ random.normal(size=(dims, dims))
    return np.float32(3 + means[labels] + noise), labels


def test_factors_are_the_posterior_means_and_the_objective_is_the_likelihood():
    _, some = summaries(20)
    factors, expected, objective = Factors.drawn(4, 6, 5, 0), [], 0
    loadings = factors.matrix.astype(float)
    for counts, offsets in zip(some.counts.repeat(5, 1), some.offsets, strict=True):
        expected.append(
            np.linalg.solve(np.eye(4) + loadings * counts @ loadings.T, loadings @ offsets)
        )
        means, noise, own = offsets[5:] / counts[5:], np.diag(1 / counts[5:]), loadings[:, 5:]
        objective += multivariate_normal.logpdf(means, cov=noise + own.T @ own)
        objective -= multivariate_normal.logpdf(means, cov=noise)
    assert_allclose(factors.means(some), expected, atol=1e-4)
    assert_array_equal(
        factors.means(Summaries(*(one[3:4] for one in some))), factors.means(some)[3:4]
    )
    assert factors.accumulate(some)["objective"] == pytest.approx(objective, rel=1e-4)


def test_em_never_falls_and_finds_the_subspace():
    true, some = summaries()
    factors, objectives = Factors.drawn(3, 6, 5, 0), []
    for _ in range(10):
        objectives.append((sums := factors.accumulate(some))["objective"])
        factors = factors.updated(sums)
    assert np.diff(objectives).min() > -1e-6 * objectives[-1]
    assert subspace_angles(factors.matrix[:, 5:].T, true.T).max() < 0.1
    # Minimum divergence leaves the factors standard, after so few steps already.
    assert_allclose(sums["prior"] / 400, np.eye(3)[np.triu_indices(3)], atol=1e-3)


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize("sizes", [(50, 4, 6), (3, 2, 12), (5, 1, 12)])
def test_plda_scores_are_the_gaussian_likelihood_ratio(sizes, count):
    vectors, labels = speakers(*sizes)
    plda, _ = next(islice(refinements(vectors, labels, 0.1), 5, None))
    back = np.linalg.inv(plda.basis)
    within, between = back @ back.T, back * plda.between @ back.T

    def likelihood(rows):
        covariance = np.kron(np.ones((len(rows),) * 2), between) + np.kron(
            np.eye(len(rows)), within
        )
        return multivariate_normal.logpdf((rows - plda.mean).ravel(), cov=covariance)

    own, test = vectors[:count].astype(float), vectors[-1:].astype(float)
    expected = likelihood(np.vstack([own, test])) - likelihood(own) - likelihood(test)
    found = plda.model_terms(own.mean(0)[None], np.array([count])) @ plda.test_terms(test).T
    assert found.item() == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("smoothing", [1e-6, 1])
@pytest.mark.parametrize("sizes", [(200, 3, 5), (4, 3, 30), (9, 1, 4)])
def test_pldas_em_never_falls(sizes, smoothing):
    vectors, labels = (one[1:] if sizes[1] > 1 else one for one in speakers(*sizes))
    objectives = [one for _, one in islice(refinements(vectors, labels, smoothing), 25)]
    assert np.diff(objectives).min() > -1e-9 * abs(objectives[-1])


def test_plda_reaches_the_closed_form_of_equal_counts():
    vectors, labels = speakers(300, 5, 4)
    vectors += np.random.default_rng(1).normal(0, 2, (300, 4))[labels]  # apart in every direction
    plda, _ = next(islice(refinements(vectors, labels, 1e-9), 500, None))
    grouped, back = vectors.astype(float).reshape(300, 5, 4), np.linalg.inv(plda.basis)
    within = np.mean([np.cov(one.T) for one in grouped], 0)
    assert_allclose(back @ back.T, within, atol=1e-3)
    assert_allclose(
        back * plda.between @ back.T, np.cov(grouped.mean(1).T, ddof=0) - within / 5, atol=1e-3
    )


@pytest.mark.parametrize("sizes", [(60, 5, 8), (6, 3, 40)])
def test_wccn_and_nap(sizes):
    vectors, labels = speakers(*sizes)
    within = vectors - vectors.reshape(sizes).mean(1)[labels]
    covariance, centred = within.T @ within / len(within), vectors - vectors.mean(0)
    mixed = 0.7 * covariance + 0.3 * covariance.trace() / sizes[2] * np.eye(sizes[2])
    found = fit_transform(vectors, labels, True, 0, 0.7, 0, 0)(vectors)
    products = centred @ np.linalg.solve(mixed, centred.T)
    lengths = np.sqrt(products.diagonal())
    assert_allclose(found @ found.T, products / np.outer(lengths, lengths), atol=1e-4)
    axes = np.linalg.eigh(covariance)[1][:, -2:]
    found = fit_transform(vectors, labels, False, 2, 0, 0, 0)(vectors, unit_length=False)
    assert_allclose(found, vectors - vectors @ axes @ axes.T, atol=1e-3)


def test_lda_is_scikit_learns_and_has_no_more_axes_than_the_speakers_give():
    vectors, labels = speakers(30, 20, 8)
    expected = LinearDiscriminantAnalysis().fit(vectors, labels).scalings_[:, :3]
    found = fit_transform(vectors, labels, True, 0, 1 - 1e-6, 0, 3).projection
    assert subspace_angles(found.T, expected).max() < 1e-2
    assert fit_transform(*speakers(4, 2, 50), True, 0, 0.9, 20, 20).projection.shape == (3, 50)


@given(
    st.lists(st.integers(-5, 5) | st.floats(-9, 9, width=32), min_size=1, max_size=80),
    st.integers(0, 99),
)
def test_top_moments(instruction_set, values, top):
    highest = np.sort(values)[-(top := 1 + top % len(values)) :]
    assert_allclose(
        top_moments(np.float32([values]), top), [[highest.mean(), highest.var()]], atol=1e-4
    )


def test_paired_products(instruction_set):
    first, second = np.random.default_rng(0).standard_normal((2, 9, 77), np.float32)
    pairs = np.array([3, 3, 8]), np.array([0, 5, 8])
    assert_array_equal(
        paired_products(first, pairs[0], second, pairs[1]), inner_products(first, second)[pairs]
    )


@pytest.mark.parametrize("length", [1, 16, 77])
@pytest.mark.parametrize("count", [0, 1, 6, 13])
def test_row_products(instruction_set, length, count):
    matrix = (random := np.random.default_rng(0)).standard_normal((9, length), np.float32)
    rows, vector = random.integers(9, size=count), matrix[0]
    expected = matrix[rows].astype(float) @ vector
    assert_allclose(row_products(matrix, rows, vector), expected, atol=2e-5)


@pytest.mark.parametrize(("rate", "window"), [(8000, 20), (16_000, 25), (11_025, 60)])
@pytest.mark.parametrize("hertz", [85, 130, 240])
def test_pitch(rate, window, hertz):
    times = np.arange(rate) / rate
    voice = sum(np.sin(2 * np.pi * hertz * at * times + at) / at for at in range(1, 12))
    noise = np.random.default_rng(0).normal(size=rate)
    front_end = Mfcc(rate=rate, window_ms=window, pitch=True, speech="all")
    frames = front_end.extract(np.float32(np.append(voice, noise) / 9))
    assert_allclose(np.exp(frames[5:90, -4]), hertz, rtol=0.03)
    assert frames[5:90, -3].min() > frames[105:, -3].max()
