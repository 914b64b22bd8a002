"""Support vector classification and regression, as cases of the problem in `csrc/smo.pyx`."""

from dataclasses import dataclass

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.kernels import smo
from spkrec_mpi.models.kernels import Expansion, Kernel

TOLERANCE = 1e-3  # on the worst violation of optimality, as in LIBSVM
MOST_STEPS = 10**7


def classify(
    kernel: Kernel,
    labels: Array,
    costs: Array,
    tolerance: float = TOLERANCE,
    steps: int = MOST_STEPS,
) -> Expansion:
    """Minimises `|f|^2 / 2 + costs @ hinge losses`; a sample whose cost is zero takes no part."""
    bounds = (labels - 1.0) * costs, labels * costs.astype(float)
    return _solve(kernel, 2.0 * labels - 1, *bounds, tolerance, steps, len(labels))


def regress(
    kernel: Kernel,
    targets: Array,
    costs: Array,
    epsilon: float,
    tolerance: float = TOLERANCE,
    steps: int = MOST_STEPS,
) -> Expansion:
    """Each sample has a variable that pushes up and one that pushes down."""
    middle, none = targets.mean(), np.zeros(len(targets))  # float32 compares the slopes
    twice = np.concatenate([targets - middle - epsilon, targets - middle + epsilon])
    bounds = np.concatenate([none, -costs]), np.concatenate([costs, none])
    fit = _solve(_Twice(kernel, kernel.budget), twice, *bounds, tolerance, steps, len(targets))
    return fit._replace(bias=fit.bias + middle)


@dataclass(frozen=True)
class _Twice:
    kernel: Kernel
    budget: int
    gram: None = None

    def diagonal(self) -> Array:
        return np.tile(self.kernel.diagonal(), 2)

    def columns(self, indices: Array) -> Array:
        return np.tile(self.kernel.columns(indices % self.kernel.size), 2)


def _solve(
    kernel: Kernel | _Twice,
    targets: Array,
    lower: Array,
    upper: Array,
    tolerance: float,
    steps: int,
    samples: int,
) -> Expansion:
    duals, slopes, converged, taken = smo.solve(kernel, targets, lower, upper, tolerance, steps)
    rises, falls = duals < upper, duals > lower
    if len(free := slopes[rises & falls]):
        bias = free.sum() / len(free)
    else:
        bias = (slopes[rises].max() + slopes[falls].min()) / 2
    coefficients = duals.reshape(-1, samples).sum(0)
    [indices] = (coefficients != 0).nonzero()
    return Expansion(indices, coefficients[indices], float(bias), converged, taken)
