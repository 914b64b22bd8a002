"""Linear machines of one target against the same many impostors, each folded into one vector."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.kernels.rows import add_combinations, inner_products, rounded_products
from spkrec_mpi.models import nap, sklr
from spkrec_mpi.models.kernels import Expansion, Kernel, Precomputed
from spkrec_mpi.models.machines import Machine


class Impostors(NamedTuple):
    blocks: Sequence[Array]  # of float32 [vectors, dims]
    gram: Array  # with the nuisance removed
    nuisance: Array  # [rank, dims], orthonormal; the rank may be 0


def against_the_rest(machine: Machine, kernel: Kernel, usable: Array, seed: int) -> Expansion:
    """The last sample against the others that are `usable`."""
    labels, weights = np.arange(kernel.size) == len(usable), np.append(usable, 1.0)
    if machine.kind == "sklr":  # the SVM's margin does not care how many impostors there are
        weights = sklr.balanced(labels, weights)
    return machine.fit(kernel, labels, weights, np.random.default_rng(seed), [len(usable)])


def weight_vectors(
    targets: Array, impostors: Impostors, solve: Callable[[int, Kernel], Expansion]
) -> tuple[Array, Array]:
    """Weights [targets, dims] and biases, which apply to tests that still hold the nuisance.

    `solve` gets each target's number and a kernel whose last sample is that target.
    """
    targets = nap.project(targets, impostors.nuisance)
    products = rounded_products(targets, *impostors.blocks)
    gram = np.pad(impostors.gram, (0, 1))
    coefficients, biases = np.empty((len(targets), len(gram)), np.float32), np.empty(len(targets))
    for at, target in enumerate(targets):
        gram[-1, :-1] = gram[:-1, -1] = products[at]
        gram[-1, -1] = inner_products(target[None], target[None])[0, 0]
        fit = solve(at, Precomputed(gram))
        coefficients[at], biases[at] = fit.dense(len(gram)), fit.bias
    weights = coefficients[:, -1:] * targets
    add_combinations(weights, coefficients[:, :-1], *impostors.blocks)
    return nap.project(weights, impostors.nuisance), biases
