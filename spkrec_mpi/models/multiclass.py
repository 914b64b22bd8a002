"""Several classes from two-class machines."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import log_expit, log_softmax

from spkrec_mpi.arrays import Array
from spkrec_mpi.models import coupling
from spkrec_mpi.models.kernels import Kernel, column_blocks

type Scheme = Literal["ovo", "ovr", "tree"]
COMPARED = 2000  # samples from which the tree judges how alike the classes are


@dataclass(frozen=True)
class Contests:
    scheme: Scheme
    sides: Array  # [machines, classes]: 1 and -1 for a machine's two sides, 0 for the others
    sizes: Array  # [classes]

    @classmethod
    def of(cls, scheme: Scheme, kernel: Kernel, classes: Array) -> Contests:
        sizes = np.bincount(classes)
        each = np.eye(len(sizes), dtype=np.int8)
        if len(sizes) == 2:
            return cls("tree", each[1:] - each[:1], sizes)
        if scheme == "ovr":
            return cls(scheme, 2 * each - 1, sizes)
        if scheme == "ovo":
            first, second = np.triu_indices(len(sizes), 1)
            return cls(scheme, each[first] - each[second], sizes)
        return cls(
            scheme, np.array(_halve(_class_gram(kernel, classes), np.arange(len(sizes)))), sizes
        )

    def log_posteriors(self, odds: Array, couple: Literal["price", "hastie"]) -> Array:
        """[points, classes] from log-odds [points, machines]."""
        if self.scheme == "ovr":
            return log_softmax(log_expit(odds), axis=1)
        if self.scheme == "tree":
            return log_expit(odds) @ (self.sides > 0) + log_expit(-odds) @ (self.sides < 0)
        return coupling.log_posteriors(couple, self._square(odds), self.sizes)

    def merits(self, outputs: Array) -> Array:
        """[points, classes] from outputs that are no log-odds; the highest wins."""
        if self.scheme == "ovr":
            return outputs
        if self.scheme == "tree":  # only one leaf has no negative margin on its path
            margins = [(outputs * side)[:, side != 0].min(1) for side in self.sides.T]
            return np.column_stack(margins)
        pairs = self._square(outputs)
        return (pairs > 0).sum(2) + np.arctan(pairs.mean(2)) / 4  # votes; margins break their ties

    def _square(self, outputs: Array) -> Array:
        pairs = np.zeros((len(outputs), len(self.sizes), len(self.sizes)), outputs.dtype)
        pairs[:, *np.triu_indices(len(self.sizes), 1)] = outputs
        return pairs - pairs.transpose(0, 2, 1)


def _class_gram(kernel: Kernel, classes: Array) -> Array:
    """Inner products of the classes' means in feature space."""
    members = classes[:, None] == np.arange(classes.max() + 1)
    most = max(COMPARED // members.shape[1], 1)
    some = [np.flatnonzero(column)[:most] for column in members.T]
    means = [sum(rows.sum(0) for rows in column_blocks(kernel, one)) / len(one) for one in some]
    gram = np.array(means) @ (members / members.sum(0))
    return (gram + gram.T) / 2


def _halve(gram: Array, group: Array) -> list[Array]:
    """Half against half along the principal axis of the classes' means, and so on in each half."""
    if len(group) == 1:
        return []
    centring = np.eye(len(group)) - 1 / len(group)
    axis = np.linalg.eigh(centring @ gram[np.ix_(group, group)] @ centring).eigenvectors[:, -1]
    lower, upper = np.array_split(group[axis.argsort(kind="stable")], 2)
    sides = np.zeros(len(gram), np.int8)
    sides[lower], sides[upper] = -1, 1
    return [sides, *_halve(gram, lower), *_halve(gram, upper)]
