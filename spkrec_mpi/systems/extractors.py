"""The ways to one float32 row for each list of segments."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.models.gmm import Gmm
from spkrec_mpi.models.transforms import at_unit_length
from spkrec_mpi.store import Shard
from spkrec_mpi.systems.factors import factors_in, summaries
from spkrec_mpi.type_tags import tag_type

type Speech = Sequence[Sequence[Array]]

VARIANCE_RELEVANCE = 2  # times that of the means


@tag_type("mean_embedding_extractor")
@dataclass(frozen=True)
class MeanEmbeddings:
    def of(self, speech: Speech) -> Array:
        return np.array([np.concatenate(segments).mean(0) for segments in speech])


@tag_type("ivector_extractor")
@dataclass(frozen=True)
class IVectors:
    ubms: Sequence[Shard]
    widening: float
    loadings: Sequence[Shard]  # by UBM

    def of(self, speech: Speech) -> Array:
        found = (summaries(ubm, self.widening, own) for ubm, own in _by_ubm(self.ubms, speech))
        pairs = zip(self.loadings, found, strict=True)
        return np.hstack([factors_in(loadings).means(some) for loadings, some in pairs])


@tag_type("supervector_extractor")
@dataclass(frozen=True)
class Supervectors:
    """The MAP offsets, weighted as in the KL-divergence kernel, at unit length."""

    ubms: Sequence[Shard]
    widening: float
    relevance: float
    variances: float

    def of(self, speech: Speech) -> Array:
        parts = [self._under(ubm, own) for ubm, own in _by_ubm(self.ubms, speech)]
        return np.hstack(parts) / np.float32(len(parts) ** 0.5)

    def _under(self, ubm: Gmm, speech: Speech) -> Array:
        wide, roots = ubm.widened(self.widening), np.sqrt(ubm.weights[:, None])
        scales, vectors = roots / np.sqrt(ubm.variances), []
        for segments in speech:
            statistics = wide.pooled(segments, squares=bool(self.variances))
            parts = [_unit(wide.map_offsets(statistics, self.relevance) * scales)]
            if self.variances:
                changes = ubm.variance_changes(statistics, VARIANCE_RELEVANCE * self.relevance)
                parts.append(self.variances * _unit(changes * roots))
            vectors.append(np.concatenate(parts, dtype=np.float32))
        return np.array(vectors) / np.float32(np.hypot(1, self.variances))


type Extractor = MeanEmbeddings | IVectors | Supervectors


def _by_ubm(ubms: Sequence[Shard], speech: Speech) -> Iterator[tuple[Gmm, Speech]]:
    """Those of joined front ends share out the frames' columns."""
    end = 0
    for ubm in (Gmm(**shard.read()) for shard in ubms):
        columns = slice(end, end := end + len(ubm.centre))
        yield ubm, [[np.ascontiguousarray(one[:, columns]) for one in some] for some in speech]


def _unit(offsets: Array) -> Array:
    return at_unit_length(offsets.reshape(1, -1))[0]
