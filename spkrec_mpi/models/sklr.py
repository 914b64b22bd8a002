"""Sparse kernel logistic regression; `csrc/sklr.pyx` states the problem."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.models.kernels import Expansion, Kernel

if TYPE_CHECKING:
    from spkrec_mpi.kernels.sklr import Solver

CANDIDATES = 59  # for each function: with 95 % probability, one is among the best 5 % of all
SHORTLIST = 2  # for each function: the steepest candidates, whose exact gains are compared
GROWTH = 5  # a round adds a function for every so many that there are, to fill BLAS calls
LARGEST_ROUND = 64
PATIENCE = 5  # functions over which the gain is judged, since one draw can be poor
MOST_NEWTON_STEPS = 100


class Limits(NamedTuple):
    penalty: float
    functions: int  # the most that may be chosen
    tolerance: float  # selection ends when a function gains under this share of the objective


def balanced(labels: Array, usable: Array) -> Array:
    """Sample costs that give each class a total of one half, and nothing to unusable samples."""
    return usable / (2 * np.bincount(labels, usable, minlength=2)[labels.astype(int)])


def fit(
    kernel: Kernel,
    labels: Array,
    costs: Array,
    limits: Limits,
    random: np.random.Generator,
    required: Sequence[int] = (),
) -> Expansion:
    """Grows the basis from the `required` samples, by forward selection.

    `labels` are booleans. A sample whose cost is zero takes no part.
    """
    from spkrec_mpi.kernels.sklr import Solver  # slow to load, and scoring has no use for it

    most = min(max(limits.functions, len(required)), len(labels))
    diagonal = kernel.diagonal().astype(float)
    solver = Solver(diagonal, labels.astype(float), costs.astype(float), limits.penalty, most)
    for at in range(0, len(required), LARGEST_ROUND):
        some = np.array(required[at : at + LARGEST_ROUND])
        solver.add_best(some, kernel.columns(some), len(some))
    if len(required):
        _converge(solver, 1e-3)

    least = 2 * PATIENCE if len(required) else 1  # the weights have settled, and so rank well
    history = [(len(solver.chosen), solver.objective)]
    while (size := len(solver.chosen)) < most:
        count = min(max(1 + size // GROWTH, least), most - size, LARGEST_ROUND)
        if not len(candidates := solver.draw(random.random(CANDIDATES * count))):
            break
        products = kernel.products(candidates, np.asarray(solver.errors))
        shortlist = solver.steepest(candidates, products, SHORTLIST * count + 4)
        solver.add_best(shortlist, kernel.columns(shortlist), count)
        history.append((len(solver.chosen), solver.objective))
        if _gain(history) < limits.tolerance * solver.objective:
            break
    converged = _converge(solver, 1e-10)
    return Expansion(np.array(solver.chosen, int), *solver.expansion(), converged, len(history))


def feature_vectors(
    kernel: Kernel, usable: Array, limits: Limits, random: np.random.Generator
) -> list[int]:
    """Samples that span the others in feature space, chosen without regard to any label.

    Each adds most to the mean share of a sample that is spanned, until the tolerance is left.
    """
    from spkrec_mpi.kernels.sklr import DUPLICATE

    diagonal = kernel.diagonal().astype(float)
    usable = usable & (diagonal > 0)
    shares = usable / np.where(usable, diagonal, 1) / max(usable.sum(), 1)
    unexplained, chosen = diagonal.copy(), list[int]()
    basis = np.empty((min(limits.functions, len(diagonal)), len(diagonal)))
    while len(chosen) < len(basis) and shares @ unexplained > limits.tolerance:
        if not len(eligible := np.flatnonzero(usable & (unexplained > DUPLICATE * diagonal))):
            break
        drawn = random.choice(eligible, min(CANDIDATES, len(eligible)), replace=False)
        known = basis[: len(chosen)]
        functions = kernel.columns(drawn) - known[:, drawn].T @ known
        best = np.argmax(np.square(functions) @ shares / unexplained[drawn])
        basis[len(chosen)] = functions[best] / np.sqrt(unexplained[drawn[best]])
        unexplained -= basis[len(chosen)] ** 2
        unexplained[drawn[best]] = 0
        chosen.append(int(drawn[best]))
    return chosen


def _gain(history: Sequence[tuple[int, float]]) -> float:
    """For each function, over the fewest last rounds that hold `PATIENCE` of them."""
    size, objective = history[-1]
    for earlier_size, earlier in reversed(history):
        if size - earlier_size >= PATIENCE:
            return (earlier - objective) / (size - earlier_size)
    return np.inf


def _converge(solver: Solver, tolerance: float) -> bool:
    """Keeps the old Hessian for as long as each step gains far less than the one before."""
    earlier = gain = np.inf
    for _ in range(MOST_NEWTON_STEPS):
        earlier, gain = gain, solver.newton_step(exact=gain > earlier / 8)
        if gain <= tolerance * solver.objective:
            return True
    return False
