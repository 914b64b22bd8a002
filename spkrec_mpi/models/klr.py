"""Full kernel logistic regression, by Newton steps that conjugate gradients solve.

It minimises `|f|^2 / 2 + costs @ logistic losses`, with a free bias. At the optimum each
coefficient is `cost * (label - probability)`, and they sum to zero.
"""

from collections.abc import Callable

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.models.kernels import Expansion, Kernel, column_blocks

TOLERANCE = 1e-8  # on a Newton step's promised gain, as a share of the objective
MOST_STEPS = 100


def fit(
    kernel: Kernel,
    labels: Array,
    costs: Array,
    tolerance: float = TOLERANCE,
    steps: int = MOST_STEPS,
) -> Expansion:
    from scipy.special import expit  # slow to load, and few workers need it

    times = _multiplier(kernel)

    def objective(coefficients: Array, outputs: Array, bias: float) -> float:
        losses = np.logaddexp(0, np.where(labels, -1, 1) * (outputs + bias))
        return costs @ losses + coefficients @ outputs / 2

    coefficients, outputs = np.zeros((2, len(labels)))
    bias, converged = np.log(costs[labels].sum() / costs[~labels].sum()), False
    gain = np.inf
    for taken in range(1, steps + 1):  # noqa: B007
        before, probabilities = objective(coefficients, outputs, bias), expit(outputs + bias)
        errors = costs * (labels - probabilities)
        weights = costs * np.maximum(probabilities * (1 - probabilities), 1e-12)
        # Conjugate gradients may lose a share of the last gain, down to one of the tolerance.
        slack = max(1e-3 * min(abs(gain), before), least := 0.01 * tolerance * before)
        change, shift = _newton_step(times, errors - coefficients, weights, slack)
        moved = times(change)
        bias_change = shift - weights @ moved / weights.sum()
        gain = (errors - coefficients) @ moved + errors.sum() * bias_change
        converged = abs(gain) <= tolerance * before
        for length in 0.5 ** np.arange(30):
            point = (
                coefficients + length * change,
                outputs + length * moved,
                bias + length * bias_change,
            )
            if converged or objective(*point) <= before - 0.1 * length * abs(gain):
                coefficients, outputs, bias = point
                break
        else:
            if slack == least:
                break  # uphill: the kernel is not positive definite
        if converged:
            break
    indices = np.flatnonzero(costs)
    return Expansion(indices, coefficients[indices], float(bias), bool(converged), taken)


def _newton_step(
    times: Callable[[Array], Array], residuals: Array, weights: Array, slack: float
) -> tuple[Array, float]:
    """Solves `(1 + W K) change + weights * bias change = residuals` for a change that sums to zero.

    Also gives the weighted mean change of the outputs.
    """
    from scipy.sparse.linalg import LinearOperator, cg  # likewise

    roots, shift = np.sqrt(weights), residuals.sum() / weights.sum()
    unit, start = roots / np.linalg.norm(roots), residuals - shift * weights

    def across(vector: Array) -> Array:
        """The bias takes up whatever lies along `roots`."""
        return vector - (unit @ vector) * unit

    def apply(vector: Array) -> Array:
        return vector + across(roots * times(roots * across(vector)))

    system, target = (
        LinearOperator((len(roots),) * 2, apply, dtype=float),
        across(roots * times(start)),
    )
    with np.errstate(all="ignore"):  # an indefinite kernel shows in the line search
        solution, _ = cg(system, target, rtol=1e-14, atol=np.sqrt(slack), maxiter=2000)
    return start - roots * across(solution), shift


def _multiplier(kernel: Kernel) -> Callable[[Array], Array]:
    """In float64, since the coefficients nearly cancel."""
    # Rounding the kernel to float32 leaves it negative eigenvalues of about this size.
    jitter = 1e-7 * np.sqrt(kernel.size) * np.abs(kernel.diagonal())
    whole = None
    if kernel.gram is not None and 2 * kernel.gram.nbytes <= kernel.budget:
        whole = [kernel.gram.astype(float)]

    def times(vector: Array) -> Array:
        blocks = whole or column_blocks(kernel, np.arange(kernel.size))
        return np.concatenate([rows @ vector for rows in blocks]) + jitter * vector

    return times
