"""Feature mapping, with a model for each channel that the background is labelled with."""

from collections.abc import Sequence
from functools import partial

from pydantic import Field

from spkrec_mpi.arrays import Array, Arrays
from spkrec_mpi.models import mapping
from spkrec_mpi.models.gmm import Gmm
from spkrec_mpi.parallel.plan import Plan, step
from spkrec_mpi.settings import Settings
from spkrec_mpi.store import Item, Shard, pack, unpack
from spkrec_mpi.systems.ubm import statistics_of, summed

MOST_CHANNELS = 200


class FeatureMapping(Settings):
    by: str = ""  # the column of labels; without one, nothing is mapped
    relevance: float = Field(16, ge=1e-3, le=1e6)

    def channel(
        self, plan: Plan, name: str, root: Shard, batches: Sequence[Sequence[Item]]
    ) -> Shard:
        parts = statistics_of(root, batches)
        return plan.add(f"{name}: channels", partial(channel_model, root, self.relevance), parts)


@step("channel_model", version=1)
def channel_model(root: Shard, relevance: float, total: Arrays) -> Arrays:
    return Gmm(**root.read()).adapted(summed(total), relevance, True, True).arrays()


@step("mapped_features", version=1)
def mapped_features(models: Sequence[Shard], features: Sequence[Item]) -> Arrays:
    segments = mapped(models, [one["frames"] for one in unpack(features)])
    return pack([{"frames": frames} for frames in segments])


def mapped(models: Sequence[Shard], segments: Sequence[Array]) -> list[Array]:
    """The `models` are the root and then the channels."""
    root, *channels = (Gmm(**shard.read()) for shard in models)
    pairs = zip(mapping.detect(root, channels, segments), segments, strict=True)
    return [mapping.mapped(root, channels[at], frames) for at, frames in pairs]
