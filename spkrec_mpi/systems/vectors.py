"""One fixed vector for some speech: a supervector, an i-vector or an embedding, transformed."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from spkrec_mpi.arrays import Array, Arrays
from spkrec_mpi.models.transforms import Transform, fit_transform
from spkrec_mpi.parallel.plan import Plan, step
from spkrec_mpi.settings import Settings
from spkrec_mpi.store import Item, Shard, joined
from spkrec_mpi.systems.extractors import Extractor, IVectors, MeanEmbeddings, Speech, Supervectors
from spkrec_mpi.systems.factors import Subspace
from spkrec_mpi.systems.protocol import Background, SystemSettings, Trained
from spkrec_mpi.type_tags import tag_type

MOST_SHORT_VECTORS = 300_000  # of the background, to train on; `impostors` limits supervectors


class Rank(Settings):
    rank: int = Field(0, ge=0, le=8192)


class TotalVariability(Subspace):
    rank: int = Field(200, ge=1, le=800)


@tag_type("vector_source")
class Vectors(NamedTuple):
    extractor: Extractor
    transform: Shard | None = None
    unit_length: bool = True

    def of(self, speech: Speech) -> Array:
        return self.transformed(self.extractor.of(speech))

    def transformed(self, vectors: Array) -> Array:
        if not self.transform:
            return vectors
        return Transform(**self.transform.read())(vectors, self.unit_length)


class Extracted(NamedTuple):
    """A trained extractor, and its vectors of a sample of the background."""

    trained: Trained
    are_supervectors: bool
    vectors: dict[str, Item]  # by segment
    speakers: Array  # their numbers


class VectorSystem(SystemSettings):
    takes_vectors: ClassVar = True

    vectors: Literal["supervector", "i-vector"] = "supervector"
    widening: float = Field(1, ge=1, le=4)
    relevance: float = Field(4, ge=1e-3, le=1e4)
    variances: float = Field(0, ge=0, le=10)
    ivector: TotalVariability = Field(default_factory=TotalVariability)
    impostors: int = Field(4096, ge=2, le=8192)
    centre: bool = True
    nap: Rank = Field(default_factory=Rank)
    wccn: float = Field(0, ge=0, le=0.999)
    pca: Rank = Field(default_factory=Rank)
    lda: Rank = Field(default_factory=Rank)
    unit_length: bool = True

    def source(self, trained: Trained) -> Vectors:
        if transforms := trained.parts["transform"]:
            return Vectors(self._extractor(trained), transforms[0], self.unit_length)
        return Vectors(self._extractor(trained))

    def _extractor(self, trained: Trained) -> Extractor:
        if not (ubms := trained.parts["ubm"]):
            return MeanEmbeddings()
        if self.vectors == "i-vector":
            return IVectors(ubms, self.widening, trained.parts["loadings"])
        return Supervectors(ubms, self.widening, self.relevance, self.variances)

    def _extract(self, plan: Plan, name: str, background: Background) -> Extracted:
        loadings = [
            self.ivector.train(plan, f"{name}: i-vector", background, at, self.widening)
            for at in range(len(background.ubms))
            if self.vectors == "i-vector"
        ]
        trained = Trained({"ubm": list(background.ubms), "loadings": loadings, "transform": []})
        source = self.source(trained)
        are_long = isinstance(source.extractor, Supervectors)
        most = self.impostors if are_long else MOST_SHORT_VECTORS
        segments, speakers = background.impostors(name, most)
        items = background.views(plan, f"{name}: background", partial(vectors, source), segments)
        return Extracted(trained, are_long, items, numbered(speakers))

    def _transformed(self, plan: Plan, name: str, raw: Extracted, nap: int, pca: int) -> Trained:
        settings = self.centre, nap, self.wccn, pca, self.lda.rank
        call = partial(transform, list(raw.vectors.values()), raw.speakers, *settings)
        return Trained(raw.trained.parts | {"transform": [plan.add(f"{name}: transform", call)]})


def numbered(speakers: Sequence[str]) -> Array:
    return np.unique(np.array(speakers, object), return_inverse=True)[1]


@step("vectors", version=1)
def vectors(source: Vectors, tests: Sequence[Array]) -> list[Arrays]:
    return [{"vector": vector[None]} for vector in source.of([[frames] for frames in tests])]


@step("transform", version=1)
def transform(
    items: Sequence[Item], speakers: Array, centre: bool, nap: int, wccn: float, pca: int, lda: int
) -> Arrays:
    return fit_transform(joined(items, "vector"), speakers, centre, nap, wccn, pca, lda)._asdict()
