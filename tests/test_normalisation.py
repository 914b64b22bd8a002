"""Two models and three tests, with a cohort of four models and three segments, worked by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from spkrec_mpi.errors import UserError
from spkrec_mpi.scoring.normalisation import Normaliser, moments

NAN = np.nan
TRIALS, SCORES = np.array([[0, 0], [0, 1], [1, 1], [2, 0]]), np.array([5.0, 8, 2, 0])
# Means 2, 5, 0 and deviations 1, 5, 2.
TESTS = np.array([[1.0, 3, 1, 3], [0, 0, 10, 10], [-2, 2, 2, -2]])
# Means 1 and 4; deviations root 2 and 2 root 2.
MODELS = np.array([[0.0, 0, 3], [6, 6, 0]])
# Means 0, 1, 5, 6 and deviations 1, 2, 1, 1.
COHORT = np.array([[NAN, -1, 1], [-1, NAN, 3], [6, 4, NAN], [7, 5, NAN]])

Z = np.array([4, 2, -1, -1]) / np.sqrt(2)
T = np.array([3, 6, -0.6, 0])
# The tests' Z-normed cohort scores are [1, 1, -4, -3], [0, -0.5, 5, 4] and [-2, 0.5, -3, -8].
ZT = (Z - [-1.25, -1.25, 2.125, -3.125]) / np.sqrt([5.1875, 5.1875, 5.796875, 9.546875])
# The models' three highest are all they have. The tests' have the means 7/3, 20/3 and 2/3.
AS = (Z + np.array([8, 17, -14, -2]) / np.sqrt([8, 8, 200, 32])) / 2
# The first model is nearest to the cohort's 1, 0 and 2, and the second to its 2, 3 and 0.
AT = np.array([10, 19, -14, -2]) / np.sqrt([8, 8, 200, 32])
EXPECTED = {"z": Z, "t": T, "zt": ZT, "s": (Z + T) / 2, "as": AS, "at": AT}


@pytest.mark.parametrize("kind", EXPECTED)
def test_by_hand_and_alone(kind):
    together = Normaliser(kind, 3, MODELS, COHORT)(SCORES, TRIALS, TESTS)
    assert_allclose(together, EXPECTED[kind], atol=1e-12)
    for score, (test, model), expected in zip(SCORES, TRIALS, together, strict=True):
        alone = Normaliser(kind, 3, MODELS[[model]], COHORT)
        assert alone(score[None], np.zeros((1, 2), int), TESTS[[test]]) == expected


def test_adaptive_s_norm_takes_the_models_highest_too():
    models, tests = np.array([[9.0, -50, 5]]), np.array([[1.0, 0, 3]])
    assert Normaliser("as", 2, models, COHORT)(np.array([11]), TRIALS[:1], tests) == (2 + 9) / 2


def test_a_useless_cohort_is_named():
    with pytest.raises(UserError, match="all the same"):
        Normaliser("z", 3, np.ones((2, 3)), COHORT)
    with pytest.raises(UserError, match="too few speakers"):
        Normaliser("zt", 3, MODELS, COHORT * NAN)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("top", [0, 5, 39, 100])
def test_moments_ignore_nan(instruction_set, dtype, top):
    rows = np.random.default_rng(0).normal(3, 2, (5, 40)).astype(dtype)
    rows[0, 0] = rows[1, -1] = rows[2, 7:30] = rows[3, 3:] = NAN
    highest = [np.sort(row[~np.isnan(row)])[-top:] for row in rows]
    assert_allclose(moments(rows, top), [[row.mean(), row.std()] for row in highest], rtol=1e-5)
    assert moments(rows, top)[4].tolist() == moments(rows[4:], top)[0].tolist()
    rows[3, 1:] = NAN
    with pytest.raises(UserError, match="too few speakers"):
        moments(rows, top)
