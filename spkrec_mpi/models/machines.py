"""The two-class kernel machines behind one interface."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.models import klr, sklr, svm
from spkrec_mpi.models.kernels import Expansion, Kernel
from spkrec_mpi.type_tags import tag_type

FOLDS = 3


@tag_type("binary_solver")
class Machine(NamedTuple):
    """Each minimises `|f|^2 / 2 + cost * weights @ losses`."""

    kind: Literal["svm", "klr", "sklr", "fvs"]
    cost: float
    tolerance: float
    limit: int  # on the solver's steps, or on the functions of a sparse machine

    def fit(
        self,
        kernel: Kernel,
        labels: Array,
        weights: Array,
        random: np.random.Generator,
        required: Sequence[int] = (),
    ) -> Expansion:
        """`labels` are booleans; a sample whose weight is zero takes no part.

        Forward selection starts from the `required` samples.
        """
        if not (weights[labels].any() and weights[~labels].any()):
            raise ValueError("both classes need samples with a positive weight")
        if self.kind in ("svm", "klr"):
            solve = svm.classify if self.kind == "svm" else klr.fit
            return solve(kernel, labels, self.cost * weights, self.tolerance, self.limit)
        if kernel.diagonal().min() < 0:
            raise ValueError("SKLR needs a kernel with k(x, x) >= 0; raise coef0")
        limits = sklr.Limits(1 / self.cost, self.limit, self.tolerance)
        if self.kind == "sklr":
            return sklr.fit(kernel, labels, weights, limits, random, required)
        chosen = sklr.feature_vectors(kernel, weights > 0, limits, random)
        return sklr.fit(kernel, labels, weights, limits._replace(functions=0), random, chosen)

    def held_out_outputs(
        self, kernel: Kernel, labels: Array, weights: Array, random: np.random.Generator
    ) -> Array:
        """Each sample's output from a machine that did not see it, where each class has two.

        The folds are runs within each class, since neighbours are often of one speaker or sound.
        """
        classes = [np.flatnonzero(labels == label) for label in (False, True)]
        count, outputs = min(FOLDS, *map(len, classes)), np.empty(len(labels))
        for parts in zip(*(np.array_split(members, count) for members in classes), strict=True):
            fold, kept = np.concatenate(parts), weights.copy()
            kept[fold] *= count == 1
            fit = self.fit(kernel, labels, kept, random)
            outputs[fold] = kernel.products(fold, fit.dense(len(labels))) + fit.bias
        return outputs
