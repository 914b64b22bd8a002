"""One linear SVM or SKLR a speaker: their vector against the impostors'."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from spkrec_mpi.arrays import Array, Arrays
from spkrec_mpi.errors import UserError
from spkrec_mpi.kernels.rows import inner_products
from spkrec_mpi.models import svm
from spkrec_mpi.models.kernels import Expansion, Kernel
from spkrec_mpi.models.linear import against_the_rest, weight_vectors
from spkrec_mpi.models.machines import Machine
from spkrec_mpi.parallel.plan import Plan, step
from spkrec_mpi.systems.impostors import StoredImpostors, add_impostors
from spkrec_mpi.systems.protocol import Background, Enrolment, System, Trained
from spkrec_mpi.systems.vectors import Vectors, VectorSystem, vectors


class VectorMachines(VectorSystem):
    trains_on_impostors: ClassVar = True

    centre: bool = False

    @abstractmethod
    def machine(self) -> Machine: ...

    def train(self, plan: Plan, name: str, background: Background) -> Trained:
        trained = (raw := self._extract(plan, name, background)).trained
        reshapes = self.centre or self.wccn or self.pca.rank or self.lda.rank
        if reshapes or not raw.are_supervectors:  # which have unit length already
            trained = self._transformed(plan, name, raw, 0, self.pca.rank)
        segments, speakers = background.impostors(name, self.impostors)
        items = {one: raw.vectors[one] for one in segments}  # a smaller sample is within a larger
        source = self.source(trained)
        blocks, gram = add_impostors(plan, name, source, items, speakers, self.nap.rank)
        return Trained(trained.parts | {"impostors": blocks, "gram": [gram]}, speakers)

    def system(self, trained: Trained) -> System:
        source, [gram] = self.source(trained), trained.parts["gram"]
        impostors = StoredImpostors(trained.parts["impostors"], trained.impostors, gram)
        enrol = partial(vector_models, source, impostors, self.machine())
        return System(enrol, partial(linear_scores), partial(vectors, source), scores_frames=False)


class VectorSvm(VectorMachines):
    kind: Literal["svm"] = "svm"
    C: float = Field(100, ge=1e-6, le=1e6)

    def machine(self) -> Machine:
        return Machine("svm", self.C, svm.TOLERANCE, svm.MOST_STEPS)


class VectorSklr(VectorMachines):
    kind: Literal["sklr"] = "sklr"
    penalty: float = Field(1e-8, ge=1e-12, le=1e3)
    functions: int = Field(30, ge=1, le=2000)
    tolerance: float = Field(1e-4, ge=0)

    def machine(self) -> Machine:
        return Machine("sklr", 1 / self.penalty, self.tolerance, self.functions)


@step("vector_models", version=2)
def vector_models(
    source: Vectors,
    impostors: StoredImpostors,
    machine: Machine,
    enrolments: Sequence[Enrolment],
) -> list[Arrays]:
    speakers = np.array(impostors.speakers, object)

    def solve(at: int, kernel: Kernel) -> Expansion:
        one = enrolments[at]
        fit = against_the_rest(machine, kernel, speakers != one.speaker, one.seed)
        if not fit.converged:
            raise UserError(f"an {machine.kind} model did not converge; lower C or raise penalty")
        return fit

    targets = source.of([one.frames for one in enrolments])
    weights, biases = weight_vectors(targets, impostors.read(), solve)
    return [{"weights": w[None], "bias": b[None]} for w, b in zip(weights, biases, strict=True)]


@step("linear_scores", version=1)
def linear_scores(models: Sequence[Arrays], tests: Sequence[Arrays]) -> Array:
    weights = np.concatenate([model["weights"] for model in models])
    rows = np.concatenate([test["vector"] for test in tests])
    return inner_products(rows, weights) + np.concatenate([model["bias"] for model in models])
