"""Trains a subspace of the UBM's means by EM, spread over the workers."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np
from pydantic import Field

from spkrec_mpi.arrays import Array, Arrays
from spkrec_mpi.errors import UserError
from spkrec_mpi.models.factors import Factors, Summaries
from spkrec_mpi.models.gmm import Gmm
from spkrec_mpi.parallel.batches import batches
from spkrec_mpi.parallel.plan import Plan, step
from spkrec_mpi.settings import Settings
from spkrec_mpi.store import Item, Shard, unpack
from spkrec_mpi.systems.protocol import Background

SEGMENTS_A_TASK = 640  # whose sums are worth their journey to the master
MOST_ADDENDS = 64
SEGMENTS_AT_ONCE = 1024
MOST_NUMBERS = 4 * 10**8  # in those sums; a message of MPI's has under 2 GB


class Subspace(Settings):
    rank: int = Field(0, ge=0, le=800)
    iterations: int = Field(5, ge=1, le=100)

    def train(
        self,
        plan: Plan,
        name: str,
        background: Background,
        part: int,
        widening: float,
        within: float = 0,
    ) -> Shard:
        """For the UBM of that `part`: of all variation, or of that `within` speakers."""
        speakers = defaultdict[str, list[Item]](list)
        for segment, item in background.frames.items():
            speakers[background.speakers[segment] if within else segment].append(item)
        seconds = {one: sum(item.seconds for item in some) for one, some in speakers.items()}
        stored, ubms = [], background.ubms[: part + 1]
        for batch in batches(seconds, background.task_seconds):
            groups = [speakers[one] for one in batch]
            call = partial(stored_summaries, ubms, widening, groups, within)
            stored.append(plan.add(f"{name} statistics", call))
        count = min(-(-len(background.frames) // SEGMENTS_A_TASK), MOST_ADDENDS, len(stored))
        start = partial(drawn_loadings, ubms[-1], self.rank, background.seed)
        loadings = plan.add(f"{name} EM", start)
        for _ in range(self.iterations):
            parts = [partial(factor_sums, loadings, stored[first::count]) for first in range(count)]
            loadings = plan.add(f"{name} EM", partial(updated_loadings, loadings), parts)
        return loadings


@lru_cache(4)
def factors_in(shard: Shard) -> Factors:
    """Kept, since their products cost as much as a hundred segments."""
    return Factors(shard.read()["loadings"].copy())


def summaries(ubm: Gmm, widening: float, speech: Sequence[Sequence[Array]]) -> Summaries:
    """One for each list of segments."""
    wide, scales = ubm.widened(widening), 1 / np.sqrt(ubm.variances)
    found = Summaries(
        *(np.empty((len(speech), one.size), np.float32) for one in (ubm.weights, scales))
    )
    for at, segments in enumerate(speech):
        found.counts[at], offsets = wide.deviations(wide.pooled(segments))
        found.offsets[at] = (offsets * scales).ravel()
    return found


@step("stored_summaries", version=1)
def stored_summaries(
    ubms: Sequence[Shard], widening: float, speakers: Sequence[Sequence[Item]], relevance: float
) -> Arrays:
    """Under the last UBM. With a `relevance`, from each speaker's own MAP means."""
    *others, ubm = (Gmm(**shard.read()) for shard in ubms)
    start = sum(len(one.centre) for one in others)
    frames = (one["frames"] for one in unpack(item for some in speakers for item in some))
    speech = [[np.ascontiguousarray(one[:, start : start + len(ubm.centre)])] for one in frames]
    counts, offsets = found = summaries(ubm, widening, speech)
    if relevance:
        ends = np.cumsum([len(some) for some in speakers])[:-1]
        for seen, own in zip(np.split(counts, ends), np.split(offsets, ends), strict=True):
            seen, own = seen[..., None], own.reshape(*seen.shape, -1)
            own -= seen * (own.sum(0) / (seen.sum(0) + relevance))
    return found._asdict()


@step("drawn_loadings", version=1)
def drawn_loadings(ubm: Shard, rank: int, seed: int) -> Arrays:
    components, dims = ubm.read()["means"].shape
    if components * rank * (rank / 2 + dims) > MOST_NUMBERS:
        raise UserError(f"a rank of {rank} is too high for {components} Gaussians; lower either")
    drawn = Factors.drawn(min(rank, components * dims), components, dims, seed)
    return {"loadings": drawn.loadings}


@step("factor_sums", version=1)
def factor_sums(loadings: Shard, stored: Sequence[Shard]) -> Arrays:
    factors, total, waiting = factors_in(loadings), dict[str, Array](), []
    for at, shard in enumerate(stored, 1):
        waiting.append(Summaries(**shard.read()))
        if at == len(stored) or sum(len(one.counts) for one in waiting) >= SEGMENTS_AT_ONCE:
            sums = factors.accumulate(Summaries(*map(np.concatenate, zip(*waiting, strict=True))))
            total = {name: total[name] + one if total else one for name, one in sums.items()}
            waiting = []
    return total


@step("updated_loadings", version=1)
def updated_loadings(loadings: Shard, total: Arrays) -> Arrays:
    """With the objective of those that went in."""
    updated = Factors(loadings.read()["loadings"]).updated(total)
    return {"loadings": updated.loadings, "objective": total["objective"]}
