"""A vector for each background segment, with their Gram matrix and their nuisance directions."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from spkrec_mpi.arrays import Array, Arrays
from spkrec_mpi.models import nap
from spkrec_mpi.models.linear import Impostors
from spkrec_mpi.models.transforms import check_nap
from spkrec_mpi.parallel.batches import batches
from spkrec_mpi.parallel.plan import Plan, step
from spkrec_mpi.store import Item, Shard, joined
from spkrec_mpi.systems.vectors import Vectors, numbered
from spkrec_mpi.type_tags import tag_type

IMPOSTORS_A_BLOCK = 128


@tag_type("impostors")
class StoredImpostors(NamedTuple):
    blocks: list[Shard]
    speakers: list[str]
    gram: Shard

    def read(self) -> Impostors:
        blocks, arrays = _vectors(self.blocks), self.gram.read()
        return Impostors(blocks, arrays["gram"], arrays.get("nuisance", blocks[0][:0]))


def add_impostors(
    plan: Plan, name: str, source: Vectors, raw: Mapping[str, Item], speakers: list[str], rank: int
) -> tuple[list[Shard], Shard]:
    """The blocks and the Gram matrix, from the segments' vectors before the transform."""
    blocks = [
        plan.add(f"{name}: background", partial(vector_block, source, [raw[one] for one in batch]))
        for batch in batches(dict.fromkeys(raw, 1), IMPOSTORS_A_BLOCK)
    ]
    stage = f"{name}: Gram matrix"
    rows = [plan.add(stage, partial(gram_rows, blocks[: at + 1])) for at in range(len(blocks))]
    gram = plan.add(stage, partial(gram_matrix, rows))
    if rank:
        gram = plan.add(f"{name}: NAP", partial(nuisance, blocks, gram, speakers, rank))
    return blocks, gram


@step("vector_block", version=1)
def vector_block(source: Vectors, raw: Sequence[Item]) -> Arrays:
    return {"vector": source.transformed(joined(raw, "vector"))}


@step("gram_rows", version=1)
def gram_rows(blocks: Sequence[Shard]) -> Arrays:
    """The last block's rows, as far as the diagonal."""
    vectors = _vectors(blocks)
    return {"rows": np.hstack([vectors[-1] @ others.T for others in vectors])}


@step("gram_matrix", version=1)
def gram_matrix(shards: Sequence[Shard]) -> Arrays:
    strips = [shard.read()["rows"] for shard in shards]
    gram = np.empty((strips[-1].shape[1],) * 2, np.float32)
    for strip in strips:
        height, end = strip.shape
        gram[:end, end - height : end] = strip.T
        gram[end - height : end, :end] = strip
    return {"gram": gram}


@step("nuisance", version=1)
def nuisance(blocks: Sequence[Shard], gram: Shard, speakers: Sequence[str], rank: int) -> Arrays:
    check_nap(rank, (vectors := _vectors(blocks))[0].shape[1])
    axes, projected = nap.directions(vectors, gram.read()["gram"], numbered(speakers), rank)
    return {"gram": projected, "nuisance": axes}


def _vectors(blocks: Sequence[Shard]) -> list[Array]:
    return [block.read()["vector"] for block in blocks]
