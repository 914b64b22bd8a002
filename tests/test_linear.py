"""Linear machines against impostors, NAP, and the row loops under them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.svm import SVC

from spkrec_mpi.kernels.rows import add_combinations, inner_products, rounded_products
from spkrec_mpi.models import nap
from spkrec_mpi.models.kernels import KernelFunction
from spkrec_mpi.models.linear import Impostors, against_the_rest, weight_vectors
from spkrec_mpi.models.machines import Machine
from tests import oracles

SHAPES = [(1, 1, 1), (3, 7, 15), (5, 13, 131), (70, 6, 4500)]


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.mark.parametrize(("few", "many", "length"), SHAPES)
def test_products_and_sums_are_right_and_the_same_alone(instruction_set, few, many, length):
    a, b, coefficients = normal(few, length), normal(many, length) + 1, normal(few, many).round()
    products = inner_products(a, b)
    assert_allclose(products, a.astype(float) @ b.T, atol=2e-4)
    assert inner_products(a[-1:], b[-1:])[0, 0] == products[-1, -1]
    add_combinations(sums := a.copy(), coefficients, *np.array_split(b, 2))
    assert_allclose(sums, a + coefficients.astype(float) @ b, atol=1e-5)
    add_combinations(a[-1:], coefficients[-1:], b)
    assert (a[-1] == sums[-1]).all()


@pytest.mark.parametrize(("few", "many", "length"), [*SHAPES, (3, 13, 4096), (5, 9, 6145)])
def test_rounded_products_are_close_and_the_same_alone(instruction_set, few, many, length):
    a, b = normal(few, length), normal(many, length) + 1
    a[0], b[0] = 1e6, 1e6  # as large a product as the lengths allow
    a[-1, : length // 2] *= 1e-9
    b[-1, -1], b[many // 2] = 1000, 0
    products = rounded_products(a, *np.array_split(b, min(many, 2)))
    lengths = np.outer(*(np.linalg.norm(one.astype(float), axis=1) for one in (a, b)))
    errors = abs(products - a.astype(float) @ b.T)
    shares = np.full(lengths.shape, 1e-5)
    shares[:, -1] = 3e-5  # one value sets the step
    shares[0] = shares[:, 0] = 3e-4  # equal values all round the same way
    assert (errors <= shares * lengths).all()
    assert errors[1:, 1:-1].sum() <= 3e-6 * lengths[1:, 1:-1].sum()
    assert rounded_products(a[-1:], b[-1:])[0, 0] == products[-1, -1]


@pytest.mark.parametrize("dims", [1, 12, 41])
@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize(("width", "size"), [(0.5, 0.5), (1, 1), (20, 0.01), (20, 1), (0.5, 50)])
def test_sums_of_many_rbf_functions(instruction_set, dims, outputs, width, size):
    """The last are not taken in 16 bits, since they would lose too much."""
    basis, points = normal(500, dims) + 50, normal(70, dims) + 50
    points[0], points[1], points[2] = basis[0], basis.mean(0), 1e4
    coefficients = size * normal(500, outputs)
    values = np.exp(-width / dims * np.square(points[:, None].astype(float) - basis).sum(2))
    functions = KernelFunction("rbf", width / dims).against(basis)
    sums = functions.sums(points, coefficients, outputs=True)
    assert_allclose(sums, values @ coefficients, rtol=1e-6, atol=1e-3)
    assert (functions.sums(points[-1:], coefficients, outputs=True) == sums[-1]).all()


@pytest.mark.parametrize(("vectors", "outputs"), [(1, 1), (13, 5), (50, 71)])
def test_sparse_sums_of_rbf_functions(instruction_set, vectors, outputs):
    basis, points = normal(vectors, 7), normal(67, 7)
    coefficients = normal(vectors, outputs) * (normal(outputs, vectors).T > 0.5)
    values = np.exp(-0.1 * np.square(points[:, None].astype(float) - basis).sum(2))
    sums = KernelFunction("rbf", 0.1).against(basis).sums(points, coefficients)
    assert_allclose(sums, values @ coefficients, atol=2e-5)


def impostors(vectors, speakers, rank):
    blocks = np.split(vectors, [7, 20])
    axes, gram = nap.directions(blocks, vectors @ vectors.T, speakers, rank)
    return Impostors(blocks, gram, axes)


@pytest.mark.parametrize(("rank", "real"), [(1, 1), (5, 5), (20, 20), (999, 20)])
def test_nap_removes_the_scatter_within_speakers_up_to_its_rank(rank, real):
    speakers = np.arange(30) % 10
    vectors = normal(30, 50) + 5 * normal(10, 50)[speakers]
    found, projection = (
        impostors(vectors, speakers, rank),
        oracles.nuisance_projection(vectors, speakers, real),
    )
    assert len(found.nuisance) == real
    assert_allclose(nap.project(np.eye(50, dtype="f"), found.nuisance), projection, atol=1e-3)
    assert_allclose(found.gram, vectors @ projection @ vectors.T, atol=0.2)


def test_nap_finds_nothing_in_one_vector_a_speaker_or_in_copies():
    vectors = normal(30, 50)
    assert not len(impostors(vectors, np.arange(30), 8).nuisance)
    assert not len(impostors(vectors[np.arange(30) % 10], np.arange(30) % 10, 8).nuisance)


def test_svm_with_nap_matches_libsvm_on_projected_vectors():
    speakers, vectors, targets, tests = (
        np.arange(30) % 10,
        normal(30, 50),
        normal(3, 50),
        normal(4, 50),
    )
    usable, machine = speakers != 4, Machine("svm", 100, 1e-6, 10**6)
    weights, biases = weight_vectors(
        targets,
        impostors(vectors, speakers, 6),
        lambda _, kernel: against_the_rest(machine, kernel, usable, 0),
    )
    projection = oracles.nuisance_projection(vectors, speakers, 6)
    for target, weight, bias in zip(targets, weights, biases, strict=True):
        samples = np.vstack([vectors[usable], target]) @ projection
        fit = SVC(kernel="linear", C=100, tol=1e-8).fit(samples, np.arange(28) == 27)
        assert_allclose(tests @ weight + bias, fit.decision_function(tests @ projection), atol=1e-4)
