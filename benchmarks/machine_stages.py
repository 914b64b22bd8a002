"""The kernel machines' stages, after the GMM's."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from benchmarks import plain
from benchmarks.stages import DIMS, GAUSSIANS, Run, Stage, Stages, largest_error
from benchmarks.timing import best_time
from spkrec_mpi.arrays import Array
from spkrec_mpi.estimators import SVM, SparseKLR
from spkrec_mpi.models import sklr
from spkrec_mpi.models.kernels import Expansion, Kernel
from spkrec_mpi.models.linear import Impostors, against_the_rest, weight_vectors
from spkrec_mpi.models.machines import Machine
from spkrec_mpi.store import Shard
from spkrec_mpi.systems.impostors import IMPOSTORS_A_BLOCK
from spkrec_mpi.systems.vector_machines import VectorSklr, VectorSvm

GAMMA, FUNCTIONS = 1 / DIMS, 300
IMPOSTORS, TARGETS = 500, 50


class MachineStages(Stages):
    def all(self) -> Iterator[Stage]:
        yield from self.supervectors()
        yield from self.frames()

    def supervectors(self) -> Iterator[Stage]:
        """From the impostors' Gram matrix to one weight vector for each target."""
        count, size, normal = IMPOSTORS + TARGETS, GAUSSIANS * DIMS, self._random.standard_normal
        vectors = (normal((count, 60)) @ normal((60, size)) / 12 + normal((count, size))) / 100
        impostors, targets = np.split(vectors.astype(np.float32), [IMPOSTORS])
        gram, usable = impostors @ impostors.T, np.ones(IMPOSTORS, bool)
        labels, cost = np.arange(IMPOSTORS + 1) == IMPOSTORS, 1 / gram.diagonal().mean()

        def libsvm(tol: float = 1e-3) -> Array:
            matrix = np.pad(gram.astype(float), (0, 1))
            duals = np.zeros((TARGETS, IMPOSTORS + 1), np.float32)
            for dual, target, row in zip(duals, targets, targets @ impostors.T, strict=True):
                matrix[-1] = matrix[:, -1] = np.append(row, target @ target)
                with config_context(assume_finite=True, skip_parameter_validation=True):
                    fit = SVC(kernel="precomputed", C=cost, tol=tol).fit(matrix, labels)
                dual[fit.support_] = fit.dual_coef_[0]
            return duals[:, :-1] @ impostors + duals[:, -1:] * targets

        def ours(machine: Machine) -> Array:
            def solve(at: int, kernel: Kernel) -> Expansion:
                last[:] = kernel, against_the_rest(machine, kernel, usable, at)
                return last[1]

            return weight_vectors(targets, Impostors(blocks, gram, impostors[:0]), solve)[0]

        parts = np.split(impostors, range(IMPOSTORS_A_BLOCK, IMPOSTORS, IMPOSTORS_A_BLOCK))
        shard = Shard(self._scratch, "impostors")  # where a job finds them
        shard.write({str(at): part for at, part in enumerate(parts)})
        blocks = list(shard.read().values())
        last: list[Any] = []
        reference, sparse = libsvm(tol=1e-8), VectorSklr().machine()

        def runs(machine: Machine) -> Iterator[Run]:
            yield "ours", *best_time(partial(ours, machine))
            last.clear()
            yield "scikit-learn", *best_time(libsvm)

        def svm_error(weights: Array) -> float:
            return (weights - reference).std() / reference.std()

        def sklr_error(weights: Array) -> float:
            if not last:
                return svm_error(weights)
            kernel, fit = last
            costs = sparse.cost * sklr.balanced(labels, np.ones(len(labels)))
            solution = np.append(fit.dense(len(labels)), fit.bias)
            return _excess(kernel.gram.astype(float), labels, costs, solution, [IMPOSTORS])

        for name, aim, error, machine in (
            ("SVM", 4.0, svm_error, VectorSvm(C=float(cost)).machine()),
            ("SKLR", 2.0, sklr_error, sparse),
        ):
            aims = {"scikit-learn": aim}
            yield Stage(
                f"supervector {name}",
                TARGETS,
                "models/s",
                aims,
                error,
                0.01,
                partial(runs, machine),
                2 * IMPOSTORS * size,
            )

    def frames(self) -> Iterator[Stage]:
        shift = self._random.normal(0, 0.15, DIMS).astype(np.float32)
        own = self._speech(16_500) + shift
        frames, tests = np.vstack([self._speech(1500), own[:1500]]), own[1500:]
        labels = np.arange(len(frames)) >= 1500
        given = {"frames": frames, "labels": labels, "tests": tests, "gamma": GAMMA}
        exact = SVC(gamma=GAMMA, tol=1e-6).fit(frames, labels)
        reference = exact.decision_function(tests[:1000])

        def error(outputs: Array) -> float:
            return largest_error(reference, outputs[:1000])

        def fitted(machine: Any) -> tuple[float, Array]:
            seconds, _ = best_time(lambda: machine.fit(frames, labels))
            return seconds, machine.decision_function(tests[:1000])

        def training() -> Iterator[Run]:
            yield "ours", *fitted(SVM(gamma=GAMMA))
            yield "LIBSVM", *fitted(SVC(gamma=GAMMA))
            yield "NumPy", *fitted(plain.RbfSvm(GAMMA))
            yield from self._foreign("oneDAL", "train", given)

        def prediction() -> Iterator[Run]:
            for who, machine in ("ours", SVM(gamma=GAMMA)), ("NumPy", plain.RbfSvm(GAMMA)):
                yield who, *best_time(partial(machine.fit(frames, labels).decision_function, tests))
            yield from self._foreign("oneDAL", "predict", given)

        def sparse_training() -> Iterator[Run]:
            seconds, _ = fitted(machine := SparseKLR(gamma=GAMMA, max_functions=FUNCTIONS, tol=0))
            yield "ours", seconds, machine
            yield "LIBSVM", *fitted(SVC(gamma=GAMMA))

        @cache  # every round gives the same, and greedy selection is slow
        def excess(*solution: float) -> float:
            gram, costs = rbf_kernel(frames.astype(float), gamma=GAMMA), np.ones(len(frames))
            return _excess(gram, labels, costs, np.array(solution), [])

        def sparse_error(output: Any) -> float:
            if not isinstance(output, SparseKLR):
                return error(output)
            coefficients = np.bincount(output.support_, output.dual_coef_[0], len(frames))
            return excess(*coefficients, *output.intercept_)

        yield Stage("RBF SVM training", 1, "models/s", {"oneDAL": 4}, error, 0.01, training)
        yield Stage(
            "RBF SKLR training", 1, "models/s", {"LIBSVM": 2}, sparse_error, 0.01, sparse_training
        )
        flops = 2 * DIMS * len(exact.support_)
        yield Stage(
            "RBF prediction", len(tests), "frames/s", {"oneDAL": 5}, error, 0.01, prediction, flops
        )


def _excess(gram: Array, labels: Array, costs: Array, solution: Array, start: list[int]) -> float:
    """Of the objective, over that of plain greedy SKLR with as many functions."""
    greedy = plain.greedy_sklr(gram, labels, costs, np.count_nonzero(solution[:-1]), start)
    ours, theirs = (plain.sklr_objective(gram, labels, costs, one) for one in (solution, greedy))
    return ours / theirs - 1
