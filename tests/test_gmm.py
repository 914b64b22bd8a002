from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from spkrec_mpi.models import em, mapping
from spkrec_mpi.models.gmm import Gmm, log_likelihood_ratios
from tests import oracles

pytestmark = pytest.mark.usefixtures("instruction_set")

# Gaussians, dimensions, frames: below, at and beside each size of a vector, tile and block.
SIZES = [(1, 1, 1), (5, 3, 63), (6, 16, 64), (7, 17, 65), (67, 41, 1100), (131, 120, 130)]
SCREENED = [(128, 1, 70), (200, 13, 300), (515, 41, 200)]  # enough Gaussians for 16-bit products


def mixture(components, dims, frames, offset=0):
    random = np.random.default_rng([components, dims])
    gmm = Gmm(
        random.dirichlet([5] * components),
        random.normal(offset, 0.5, (components, dims)),
        random.uniform(0.3, 2, (components, dims)),
    )
    return gmm, random.normal(offset, 1.2, (frames, dims)).astype(np.float32)


def assert_selects(gmm, frames, top, tolerance=3e-4):
    densities = oracles.log_densities(gmm, frames)
    selection = gmm.select(frames, top)
    chosen = np.take_along_axis(densities, selection.gaussians.astype(int), 1)
    assert all(len(set(row)) == top for row in selection.gaussians)
    assert_allclose(chosen, -np.sort(-densities)[:, :top], atol=tolerance, rtol=1e-6)
    assert_allclose(selection.densities, chosen - chosen[:, :1], atol=tolerance, rtol=1e-4)


@pytest.mark.parametrize("size", SIZES + SCREENED)
@pytest.mark.parametrize("top", [1, 5, 20, 64])
def test_selection(size, top):
    assert_selects(*mixture(*size), min(top, size[0]))


def test_close_rivals_of_a_narrow_gaussian():
    """The narrow one makes the integer screen's steps far coarser than the rivals' differences."""
    gmm, frames = mixture(200, 13, 200)
    variances = np.ones_like(gmm.variances)
    variances[0] = 1e-3
    gmm = Gmm(np.full(200, 0.005), gmm.means / 100, variances)
    assert_selects(gmm, frames, 5, 2e-5)
    assert_accumulates(gmm, frames)


@pytest.mark.parametrize("components", [40, 140])
def test_outliers_and_the_centre(components):
    gmm, frames = mixture(components, 9, 70)
    frames[0], frames[1], frames[2, 3] = gmm.centre, 30 * frames[1], 100
    assert_selects(gmm, frames, 3)
    assert_allclose(
        gmm.statistics(frames).sums[:, 0], oracles.posteriors(gmm, frames).sum(0), atol=1e-3
    )


@pytest.mark.parametrize("count", [50, 150])
def test_ties_go_to_the_lower_index(count):
    gmm = Gmm(np.full(count, 1 / count), np.zeros((count, 4)), np.ones((count, 4)))
    assert_array_equal(gmm.select(np.ones((70, 4), np.float32), 3).gaussians, [[0, 1, 2]] * 70)


def assert_accumulates(gmm, frames):
    centred = frames.astype(float) - gmm.centre
    terms = np.column_stack([np.ones(len(frames)), centred, centred**2])
    statistics = gmm.statistics(frames, squares=True)
    assert_allclose(
        statistics.sums, oracles.posteriors(gmm, frames).T @ terms, rtol=2e-4, atol=1e-3
    )
    expected = logsumexp(oracles.log_densities(gmm, frames), axis=1).sum()
    assert statistics.log_likelihood == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("size", SIZES + SCREENED)
@pytest.mark.parametrize("offset", [0, 300])
def test_statistics(size, offset):
    assert_accumulates(*mixture(*size, offset))


@pytest.mark.parametrize("size", SIZES)
def test_map_of_several_files_is_that_of_their_frames_together(size):
    gmm, frames = mixture(*size)
    offsets = gmm.map_offsets(gmm.statistics(frames[:30]) + gmm.statistics(frames[30:]), 7)
    assert_allclose(gmm.means + offsets, oracles.adapted_means(gmm, frames, 7), atol=1e-4)


@pytest.mark.parametrize(
    ("size", "count"),
    [*zip(SIZES, [1, 3, 16, 17, 2, 5], strict=True), ((9, 5, 2200), 129), ((7, 3, 9), 64)],
)
@pytest.mark.parametrize("distance", [0.2, 15])  # far models overflow plain sums of likelihoods
def test_likelihood_ratios(size, count, distance):
    gmm, frames = mixture(*size)
    offsets = np.random.default_rng(0).normal(0, distance, (count, *gmm.means.shape))
    tests, top = [frames, frames[: len(frames) // 3 + 1], 9 * frames[:5]], min(5, size[0])
    models = np.array([gmm.terms_of(replace(gmm, means=gmm.means + one)) for one in offsets])
    scores = log_likelihood_ratios(models, [gmm.select(test, top) for test in tests])
    expected = [[oracles.top_n_ratio(gmm, gmm.means + m, t, top) for m in offsets] for t in tests]
    assert_allclose(scores, expected, rtol=2e-5, atol=1e-4)


@pytest.mark.parametrize("weights", [False, True])
@pytest.mark.parametrize("variances", [False, True])
def test_map_of_weights_and_variances(weights, variances):
    gmm, frames = mixture(7, 5, 400, offset=3)
    own, test = 1.1 * frames[:300], frames[300:]
    model, expected = (
        gmm.adapted(gmm.statistics(own, variances), 16, weights, variances),
        oracles.adapted(gmm, own, 16),
    )
    expected.weights = expected.weights if weights else gmm.weights
    expected.variances = expected.variances if variances else gmm.variances
    for name, values in model.arrays().items():
        assert_allclose(values, getattr(expected, name), atol=1e-4)
    [[score]] = log_likelihood_ratios(gmm.terms_of(model, variances)[None], [gmm.select(test, 3)])
    assert score == pytest.approx(oracles.top_n_ratio(gmm, expected, test, 3), abs=1e-4)


def test_feature_mapping_finds_the_channel_and_undoes_it():
    random = np.random.default_rng(0)
    root = Gmm(np.full(3, 1 / 3), np.array([[-20.0, 0], [0, 20], [20, 0]]), np.ones((3, 2)))
    which, noise = random.integers(3, size=30_000), random.normal(size=(30_000, 2))
    shifts, scales = random.normal(size=(2, 3, 2)), random.uniform(0.5, 1.5, (2, 3, 2))
    heard = np.float32(root.means[which] + shifts[:, which] + scales[:, which] * noise).copy()
    channels = [root.adapted(root.statistics(one, True), 1, True, True) for one in heard]
    assert mapping.detect(root, channels, [heard[1, :99], heard[0, :99]]).tolist() == [1, 0]
    for channel, frames in zip(channels, heard, strict=True):
        assert_allclose(mapping.mapped(root, channel, frames), root.means[which] + noise, atol=0.1)


def test_a_score_has_the_same_bits_in_any_company():
    gmm, frames = mixture(33, 11, 3000)
    offsets = np.random.default_rng(0).normal(0, 0.3, (70, 33, 11))
    offsets[65] *= 100
    models = np.array([gmm.terms_of(replace(gmm, means=gmm.means + one)) for one in offsets])
    tests = [gmm.select(part, 5) for part in np.split(frames, [1900, 2500])]
    alone = log_likelihood_ratios(models[66:67], tests[1:2])
    assert alone[0, 0] == log_likelihood_ratios(models, tests)[1, 66]


def test_an_em_step():
    gmm, frames = mixture(7, 5, 3000, offset=100)
    shares = oracles.posteriors(gmm, frames)
    new = em.update(gmm, em.accumulate(gmm, [frames]), 1e-6)
    means = shares.T @ frames / shares.sum(0)[:, None]
    squares = np.einsum("fg,fgd->gd", shares, (frames[:, None] - means) ** 2)
    assert_allclose(new.weights, shares.mean(0), atol=1e-5)
    assert_allclose(new.means, means, atol=1e-4)
    assert_allclose(new.variances, squares / shares.sum(0)[:, None], atol=1e-4)


@pytest.mark.parametrize("share", [0.01, 0.1, 0.7])
def test_likelihoods_under_the_grain_keep_their_weight(share):
    weights = np.array([1] + [share * em.GRAIN] * 199)
    gmm = Gmm(weights / weights.sum(), np.zeros((200, 2)), np.ones((200, 2)))
    counts = em.accumulate(gmm, [np.ones((640, 2), np.float32)]).sums[:, 0]
    assert_allclose(counts / 640, gmm.weights, atol=em.GRAIN / 128, rtol=1e-4)


def test_growing_finds_known_clusters():
    centres = np.array([[-9, 0], [-3, 5], [3, -5], [9, 0]])
    frames = np.random.default_rng(0).normal(np.tile(centres, (1000, 1))).astype(np.float32)
    gmm = em.grow(frames, 4, 1e-3)
    for _ in range(20):
        gmm = em.update(gmm, em.accumulate(gmm, [frames]), 1e-3)
    assert_allclose(gmm.means[gmm.means[:, 0].argsort()], centres, atol=0.15)
    assert_allclose(gmm.variances, 1, atol=0.15)


def test_a_starved_component_is_replaced_and_variances_are_floored():
    frames = np.float32([[0, 1], [4, 1]] * 50)
    gmm = Gmm(np.full(3, 1 / 3), np.array([[0.0, 1], [4, 1], [99, 99]]), np.full((3, 2), 0.1))
    new = em.update(gmm, em.accumulate(gmm, [frames]), 0.01)
    assert sorted(new.weights) == pytest.approx([0.25, 0.25, 0.5])
    assert_allclose(new.variances[:, 0], 0.04, rtol=1e-3)
    assert (new.variances > 0).all() and new.means.max() < 5


def test_wrong_shapes_are_refused():
    gmm, frames = mixture(5, 3, 10)
    with pytest.raises(ValueError, match="2 values"):
        gmm.statistics(frames[:, :2].copy())
    with pytest.raises(ValueError, match="6 of 5"):
        gmm.select(frames, 6)
    with pytest.raises(ValueError, match="belong together"):
        log_likelihood_ratios(np.zeros((1, 2, 4), np.float32), [gmm.select(frames, 5)])
