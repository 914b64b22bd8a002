"""The universal background model: grown on a sample, then refined by EM on all the data."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from pydantic import Field

from spkrec_mpi.arrays import Array, Arrays
from spkrec_mpi.errors import UserError
from spkrec_mpi.models import em
from spkrec_mpi.models.gmm import Gmm, Statistics
from spkrec_mpi.parallel.plan import Call, Plan, step
from spkrec_mpi.settings import Settings
from spkrec_mpi.store import Item, Shard, joined

SAMPLED_BATCHES = 64  # or more, if they hold too few frames
SAMPLED_FRAMES = 200  # for each component
MOST_ADDENDS = 1024  # that the master sums in an iteration, however large the corpus
LEAST_FRAMES = 10  # for each component
LEAST_SECONDS = 0.5  # of audio, for each component
MANY_SPEAKERS = 100  # who share the components of a mixture of any usual size


class Ubm(Settings):
    components: int = Field(512, ge=1, le=8192)
    iterations: int = Field(8, ge=0, le=200)
    variance_floor: float = Field(0.01, gt=0, le=1)
    per_speaker: int = Field(4, ge=1)  # the most components, where speakers are not many

    def fitted(self, batches: Sequence[Sequence[Item]], least: float = LEAST_SECONDS) -> Ubm:
        """Halved until there is enough audio for it."""
        return self._halved(sum(one.seconds for some in batches for one in some) / least)

    def shared_by(self, speakers: int) -> Ubm:
        """With more components it would learn each voice, and score those unlike all others."""
        return self if speakers >= MANY_SPEAKERS else self._halved(self.per_speaker * speakers)

    def _halved(self, most: float) -> Ubm:
        components = self.components
        while components > max(most, 1):
            components //= 2
        return self.model_copy(update={"components": components})

    def train(self, plan: Plan, name: str, batches: Sequence[Sequence[Item]]) -> Shard:
        start = partial(ubm_start, batches, self.components, self.variance_floor)
        ubm = plan.add(f"{name}: start", start)
        for _ in range(self.iterations):
            parts = statistics_of(ubm, batches)
            ubm = plan.add(f"{name}: EM", partial(ubm_update, ubm, self.variance_floor), parts)
        return ubm


def statistics_of(ubm: Shard, batches: Sequence[Sequence[Item]]) -> list[Call]:
    count = min(len(batches), MOST_ADDENDS)
    return [partial(ubm_statistics, ubm, batches[first::count]) for first in range(count)]


@step("ubm_start", version=2)
def ubm_start(batches: Sequence[Sequence[Item]], components: int, variance_floor: float) -> Arrays:
    frames, count, apart = list[Array](), 0, -(-len(batches) // SAMPLED_BATCHES)
    for first in range(apart):
        frames += [joined(batch, "frames") for batch in batches[first::apart]]
        if (count := sum(map(len, frames))) >= SAMPLED_FRAMES * components:
            break
    if count < LEAST_FRAMES * components and components > 1:
        raise UserError(
            f"{count:,} frames of background speech are too few for {components} Gaussians; "
            f"set ubm.components to at most {max(count // LEAST_FRAMES, 1)}"
        )
    stride = max(count // (SAMPLED_FRAMES * components), 1)
    sample = np.concatenate([some[::stride] for some in frames])
    return em.grow(sample, components, variance_floor).arrays()


@step("ubm_statistics", version=1)
def ubm_statistics(ubm: Shard, batches: Sequence[Sequence[Item]]) -> Arrays:
    statistics = em.accumulate(Gmm(**ubm.read()), (joined(one, "frames") for one in batches))
    return {"sums": statistics.sums, "log_likelihood": np.array(statistics.log_likelihood)}


@step("ubm_update", version=1)
def ubm_update(ubm: Shard, variance_floor: float, total: Arrays) -> Arrays:
    return em.update(Gmm(**ubm.read()), summed(total), variance_floor).arrays()


def summed(total: Arrays) -> Statistics:
    return Statistics(total["sums"], float(total["log_likelihood"]))
