import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import sqrtm
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import linear_kernel, rbf_kernel

from spkrec_mpi.kernels.sklr import Solver
from spkrec_mpi.models import sklr
from spkrec_mpi.models.kernels import Precomputed
from spkrec_mpi.models.machines import Machine


def problem(count=151, kernel=rbf_kernel):
    random = np.random.default_rng(count)
    points = random.normal(size=(count, 6))
    labels = points[:, 0] * points[:, 1] + points[:, 2] + random.normal(0, 0.5, count) > 0.7
    return kernel(points).astype(np.float32), labels


def fit(gram, labels, functions, penalty=1e-3, tolerance=0, usable=None, seed=0, **options):
    costs = sklr.balanced(labels, np.ones(len(labels)) if usable is None else usable)
    limits, random = sklr.Limits(penalty, functions, tolerance), np.random.default_rng(seed)
    return sklr.fit(Precomputed(gram), labels, costs, limits, random, **options)


def outputs(gram, expansion):
    return expansion.coefficients @ gram[expansion.indices] + expansion.bias


def objective_of(gram, labels, expansion, penalty=1e-3):
    odds, costs = outputs(gram, expansion), sklr.balanced(labels, np.ones(len(labels)))
    norm = expansion.coefficients @ (odds - expansion.bias)[expansion.indices]
    return costs @ (np.logaddexp(0, odds) - labels * odds) + penalty / 2 * norm


def optimum(gram, labels, chosen, penalty=1e-3):
    """Outputs and objective on the chosen functions, by scikit-learn in their whitened span."""
    gram, costs = gram.astype(float), sklr.balanced(labels, np.ones(len(labels)))
    inputs = gram[:, chosen] @ np.linalg.inv(sqrtm(gram[np.ix_(chosen, chosen)]))
    model = LogisticRegression(alpha=penalty, tol=1e-12, solver="newton-cholesky")
    odds = model.fit(inputs, labels, costs).decision_function(inputs)
    loss = costs @ (np.logaddexp(0, odds) - labels * odds)
    return odds, loss + penalty / 2 * np.sum(model.coef_**2)


@pytest.mark.parametrize(("count", "functions"), [(151, 1), (151, 23), (37, 37)])
def test_the_coefficients_are_optimal_for_the_chosen_functions(count, functions):
    gram, labels = problem(count)
    expansion = fit(gram, labels, functions)
    odds, objective = optimum(gram, labels, expansion.indices)
    assert len(expansion.indices) == functions
    assert_allclose(outputs(gram, expansion), odds, atol=1e-4)
    assert objective_of(gram, labels, expansion) == pytest.approx(objective, rel=1e-6)


def test_selection_is_near_exhaustive_greedy_and_far_better_than_chance():
    gram, labels = problem(80)
    chosen = []
    for _ in range(8):
        others = [at for at in range(80) if at not in chosen]
        chosen.append(min(others, key=lambda at: optimum(gram, labels, [*chosen, at])[1]))
    ours = np.mean(
        [objective_of(gram, labels, fit(gram, labels, 8, seed=seed)) for seed in range(5)]
    )
    assert ours < 1.03 * optimum(gram, labels, chosen)[1]
    assert ours < 0.85 * optimum(gram, labels, list(range(8)))[1]


def test_the_bordered_inverse_gives_the_exact_newton_step():
    """From the bias alone, the weights stand still until the first round's step."""
    gram, labels = problem()
    costs = sklr.balanced(labels, np.ones(len(labels)))
    solver = Solver(gram.diagonal().astype(float), labels.astype(float), costs, 0.01, 3)
    solver.add_best(np.array([7, 8, 9]), gram[7:10], 3)
    inputs = np.column_stack([gram[solver.chosen].T, np.ones(len(labels))])
    ridge = 0.01 * np.pad(gram[np.ix_(solver.chosen, solver.chosen)], (0, 1))
    hessian = inputs.T @ (inputs * costs[:, None] / 4) + ridge
    step = np.linalg.solve(hessian, inputs.T @ (costs * (labels - 0.5)))
    assert_allclose(np.hstack(solver.expansion()), step, rtol=1e-6)


def test_a_linear_kernel_stops_at_its_rank():
    gram, labels = problem(kernel=linear_kernel)
    expansion = fit(gram, labels, 50)
    assert len(expansion.indices) in (6, 7)  # float32 rounding can pass for one more direction
    assert_allclose(outputs(gram, expansion), optimum(gram, labels, list(range(6)))[0], atol=1e-3)


def test_duplicates_are_chosen_once():
    gram, labels = problem(20)
    expansion = fit(np.tile(gram, (2, 2)), np.tile(labels, 2), 40)
    assert sorted(expansion.indices % 20) == list(range(20))


def test_the_tolerance_ends_selection():
    assert 5 <= len(fit(*problem(), 151, tolerance=1e-2).indices) < 40


def test_unusable_samples_take_no_part():
    gram, labels = problem(40)
    expansion = fit(gram, labels, 40, usable=np.arange(40) < 30)
    assert expansion.indices.max() < 30
    odds, _ = optimum(gram[:30, :30], labels[:30], list(range(30)))
    assert_allclose(outputs(gram, expansion)[:30], odds, atol=1e-4)


@pytest.mark.parametrize("penalty", [1e-2, 1e-8, 1e-12])
def test_one_required_target_is_separated_from_many(penalty):
    gram, labels = problem(500)[0], np.arange(500) == 77
    expansion = fit(gram, labels, 30, penalty, required=[77])
    assert expansion.indices[0] == 77
    assert outputs(gram, expansion).argmax() == 77


def test_one_class_is_refused():
    machine, gram = Machine("sklr", 1, 0, 1), Precomputed(np.eye(3, dtype=np.float32))
    with pytest.raises(ValueError, match="both classes"):
        machine.fit(gram, np.ones(3, bool), np.ones(3), np.random.default_rng(0))
