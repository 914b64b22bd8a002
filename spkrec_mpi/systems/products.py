"""Cosine and PLDA. Both score by the inner product of a model's terms and a test's."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from spkrec_mpi.arrays import Array, Arrays
from spkrec_mpi.errors import UserError
from spkrec_mpi.kernels.rows import inner_products
from spkrec_mpi.models.plda import Plda, refinements
from spkrec_mpi.models.transforms import at_unit_length, group_means
from spkrec_mpi.parallel.plan import Plan, step
from spkrec_mpi.store import Item, Shard, joined
from spkrec_mpi.systems.protocol import Background, Enrolment, System, Trained
from spkrec_mpi.systems.vectors import Vectors, VectorSystem
from spkrec_mpi.type_tags import tag_type

MOST_PLDA_DIMS = 2048
SUPERVECTOR_RANK = 400  # of the PCA before PLDA, unless the job reduces them itself


@tag_type("product_back_end")
class BackEnd(NamedTuple):
    """Both of its methods take vectors as the `source` gives them, and give float32 rows."""

    source: Vectors
    plda: Shard | None = None
    independent: bool = False

    def test_terms(self, vectors: Array) -> Array:
        if not self.plda:
            return vectors
        return Plda(**self.plda.read()).test_terms(vectors).astype(np.float32)

    def model_terms(self, vectors: Array, counts: Array) -> Array:
        """Each model has so many consecutive vectors."""
        means = group_means(vectors, counts)
        if self.source.unit_length and not self.independent and len(means) < len(vectors):
            means = np.where(counts[:, None] > 1, at_unit_length(means), means)
        if not self.plda:
            return means
        counts = counts if self.independent else np.ones_like(counts)
        return Plda(**self.plda.read()).model_terms(means, counts).astype(np.float32)


class ProductSystem(VectorSystem):
    @abstractmethod
    def back_end(self, trained: Trained) -> BackEnd: ...

    def system(self, trained: Trained) -> System:
        back_end = self.back_end(trained)
        view, enrol = partial(terms_of_tests, back_end), partial(terms_of_models, back_end)
        return System(enrol, partial(term_products), view, scores_frames=False, trains_models=False)


class Cosine(ProductSystem):
    kind: Literal["cosine"] = "cosine"

    def train(self, plan: Plan, name: str, background: Background) -> Trained:
        raw = self._extract(plan, name, background)
        return self._transformed(plan, name, raw, self.nap.rank, self.pca.rank)

    def back_end(self, trained: Trained) -> BackEnd:
        return BackEnd(self.source(trained))


class PldaSystem(ProductSystem):
    kind: Literal["plda"] = "plda"
    vectors: Literal["supervector", "i-vector"] = "i-vector"
    smoothing: float = Field(1, ge=1e-6, le=1e3)
    iterations: int = Field(10, ge=1, le=1000)
    files: Literal["averaged", "independent"] = "independent"

    def train(self, plan: Plan, name: str, background: Background) -> Trained:
        raw = self._extract(plan, name, background)
        pca = self.pca.rank or SUPERVECTOR_RANK * (raw.are_supervectors and not self.lda.rank)
        trained = self._transformed(plan, name, raw, self.nap.rank, pca)
        data = self.source(trained), list(raw.vectors.values()), raw.speakers
        model = plan.add(f"{name}: PLDA", partial(plda, *data, self.smoothing, self.iterations))
        return Trained(trained.parts | {"plda": [model]})

    def back_end(self, trained: Trained) -> BackEnd:
        return BackEnd(self.source(trained), trained.parts["plda"][0], self.files == "independent")


@step("plda", version=1)
def plda(
    source: Vectors, items: Sequence[Item], speakers: Array, smoothing: float, iterations: int
) -> Arrays:
    if (vectors := source.transformed(joined(items, "vector"))).shape[1] > MOST_PLDA_DIMS:
        raise UserError(f"PLDA takes up to {MOST_PLDA_DIMS:,} dimensions; set a lower pca.rank")
    model, _ = next(islice(refinements(vectors, speakers, smoothing), iterations, None))
    return model._asdict()


@step("terms_of_tests", version=1)
def terms_of_tests(back_end: BackEnd, tests: Sequence[Array]) -> list[Arrays]:
    terms = back_end.test_terms(back_end.source.of([[frames] for frames in tests]))
    return [{"terms": one[None]} for one in terms]


@step("terms_of_models", version=1)
def terms_of_models(back_end: BackEnd, enrolments: Sequence[Enrolment]) -> list[Arrays]:
    vectors = back_end.source.of([[frames] for one in enrolments for frames in one.frames])
    terms = back_end.model_terms(vectors, np.array([len(one.frames) for one in enrolments]))
    return [{"terms": one[None]} for one in terms]


@step("term_products", version=1)
def term_products(models: Sequence[Arrays], tests: Sequence[Arrays]) -> Array:
    rows, columns = (np.concatenate([one["terms"] for one in some]) for some in (tests, models))
    return inner_products(rows, columns)
