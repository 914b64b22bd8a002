"""Plans the way from audio to the frames and the UBMs that systems start from."""

import itertools
import logging
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spkrec_mpi.data.embeddings import embeddings_digest
from spkrec_mpi.experiment import steps, table_steps
from spkrec_mpi.experiment.inventory import Recording
from spkrec_mpi.experiment.job import Job, Recipe
from spkrec_mpi.experiment.layout import UNDIVIDED, Division, Layout
from spkrec_mpi.features.frontend import Embeddings, FrontEnd
from spkrec_mpi.parallel.plan import Plan
from spkrec_mpi.store import Item, Shard
from spkrec_mpi.systems.mapping import FeatureMapping, mapped_features
from spkrec_mpi.systems.protocol import Background
from spkrec_mpi.systems.ubm import Ubm
from spkrec_mpi.trained.description import Analysis

log = logging.getLogger(__name__)

DETECTOR = Ubm(components=128, iterations=1)
DETECTOR_BATCHES = 32
DETECTOR_SECONDS = 3  # of audio for each Gaussian, enough at any shift


class Stream(NamedTuple):
    """All that a segment's frames depend on."""

    front_ends: tuple[tuple[str, FrontEnd], ...]
    mapping: FeatureMapping
    ubm: Ubm

    @classmethod
    def of(cls, recipe: Recipe) -> Stream:
        mapping = FeatureMapping() if recipe.is_embedded else recipe.mapping
        return cls(recipe.front_ends, mapping, recipe.ubm)

    @property
    def name(self) -> str:
        return "+".join(name for name, _ in self.front_ends)

    @property
    def unmapped(self) -> Stream:
        return self._replace(mapping=FeatureMapping())

    def parts(self) -> list[Stream]:
        return [self._replace(front_ends=(one,)) for one in self.front_ends]


class Frames(dict[str, Item]):
    """By segment. Those outside the background are planned once any is wanted."""

    def __init__(
        self, add: Callable[[Sequence[Sequence[str]]], dict[str, Item]], layout: Layout
    ) -> None:
        super().__init__(add(layout.background_batches))
        self._add, self._layout = add, layout

    def __missing__(self, segment: str) -> Item:
        self.update(others := self._add(self._layout.other_batches))
        return others[segment]


class Streams:
    def __init__(
        self, plan: Plan, layout: Layout, recordings: Mapping[str, Recording], job: Job
    ) -> None:
        self._plan, self._layout, self._recordings, self._job = plan, layout, recordings, job
        self._frames = cache(lambda stream: Frames(partial(self._add_frames, stream), layout))
        self._ubm, self.table = cache(self._add_ubm), cache(self._add_table)
        self._warn_once = cache(log.warning)  # and not for each front end
        self.tables: list[Shard] = []  # of embeddings

    def frames(self, recipe: Recipe) -> Frames:
        return self._frames(Stream.of(recipe))

    def get_first_features(self, recipe: Recipe) -> Frames:
        """Return the output of the recipe's first front end, neither mapped nor joined."""
        return self._frames(Stream.of(recipe).parts()[0].unmapped)

    def background(self, recipe: Recipe, division: Division) -> Background:
        stream = Stream.of(recipe)
        modelled = stream.parts() if recipe.system.join == "vectors" else [stream]
        ubms = [
            self._ubm(one, division)
            for one in modelled
            if recipe.system.uses_ubm and not recipe.is_embedded
        ]
        frames, batches = self._frames(stream), self._layout.background(division)
        spared = self._layout.spared(division) if recipe.system.holds_out else ()
        training = {one: frames[one] for batch in batches for one in batch if one not in spared}
        return Background(
            training, self._layout.speakers, ubms, self._job.seed, self._job.shard_seconds
        )

    def analyses(self, recipe: Recipe) -> list[Analysis]:
        found, segment = [], next(iter(self._layout.speakers), self._layout.segments[0])
        for one in Stream.of(recipe).parts():
            call = partial(steps.frame_shape, self._frames(one)[segment])
            shape = self._plan.add(f"{one.name}: features", call)
            found.append(Analysis(one.front_ends[0][1], shape, self._mapping(one)))
        return found

    def detector(self, recipe: Recipe, division: Division) -> Shard:
        """A small mixture of the background speech that has this label."""
        batches = self._training(Stream.of(recipe), division)
        some = batches[:: -(-len(batches) // DETECTOR_BATCHES)]
        detector = (
            Ubm(components=1, iterations=0)
            if recipe.is_embedded
            else DETECTOR.fitted(some, DETECTOR_SECONDS)
        )
        return detector.train(self._plan, f"{division.label} detector", some)

    def _add_table(self, name: str, embeddings: Embeddings) -> Shard:
        path = self._layout.folder / Path(embeddings.file).expanduser()
        file = table_steps.EmbeddingFile(path, embeddings_digest(path))
        segments = self._layout.segments.str.join("\n").item()
        call = partial(table_steps.embedding_table, file, segments)
        self.tables.append(table := self._plan.add(f"{name}: features", call))
        return table

    def _add_ubm(self, stream: Stream, division: Division) -> Shard:
        name = " ".join(filter(None, [stream.name, division.label, "UBM"]))
        batches, speakers = self._training(stream, division), self._layout.speaker_count(division)
        shared = stream.ubm.shared_by(speakers)
        if (ubm := shared.fitted(batches)) != stream.ubm:
            lack = f"only {speakers} speakers" if ubm == shared else "too little audio"
            whose = f" for {division.column} {division.label}" * bool(division.column)
            sizes = f"{ubm.components} Gaussians instead of {stream.ubm.components}"
            self._warn_once(f"warning: the UBM{whose} gets {sizes}: {lack} in the background")
        return ubm.train(self._plan, name, batches)

    def _training(self, stream: Stream, division: Division) -> list[list[Item]]:
        frames = self._frames(stream)
        return [[frames[one] for one in batch] for batch in self._layout.background(division)]

    def _add_frames(self, stream: Stream, batches: Sequence[Sequence[str]]) -> dict[str, Item]:
        is_joined = len(stream.front_ends) > 1
        add = self._joined if is_joined else self._mapped if stream.mapping.by else self._extracted
        made = add(stream, batches)
        return {
            segment: Item(shard, at, self._layout.seconds(segment))
            for batch, shard in zip(batches, made, strict=True)
            for at, segment in enumerate(batch)
        }

    def _extracted(self, stream: Stream, batches: Sequence[Sequence[str]]) -> list[Shard]:
        [(name, front_end)] = stream.front_ends
        if isinstance(front_end, Embeddings):
            segments = self._layout.segments
            table, rows = self.table(name, front_end), dict(zip(segments, itertools.count()))
            places = (np.array([rows[one] for one in batch]) for batch in batches)
            calls = (partial(table_steps.embedded, table, some) for some in places)
            return [self._plan.add(f"{name}: features", call) for call in calls]
        clips = ([self._recordings[segment].clip for segment in batch] for batch in batches)
        call = partial(steps.features, front_end)
        sources = (partial(steps.decoder, some) for some in clips)
        return [self._plan.add(f"{name}: features", call, source=source) for source in sources]

    def _mapping(self, stream: Stream) -> list[Shard]:
        """The root and the channels' models, if features are mapped."""
        if not stream.mapping.by:
            return []
        root = self._ubm(raw := stream.unmapped, UNDIVIDED)
        channels = (
            stream.mapping.channel(self._plan, stream.name, root, self._training(raw, label))
            for label in self._layout.labels(stream.mapping.by)
        )
        return [root, *channels]

    def _mapped(self, stream: Stream, batches: Sequence[Sequence[str]]) -> list[Shard]:
        frames, models = self._frames(stream.unmapped), self._mapping(stream)
        items = ([frames[segment] for segment in batch] for batch in batches)
        calls = (partial(mapped_features, models, some) for some in items)
        return [self._plan.add(f"{stream.name}: mapping", call) for call in calls]

    def _joined(self, stream: Stream, batches: Sequence[Sequence[str]]) -> list[Shard]:
        parts = list(map(self._frames, stream.parts()))
        items = ([[part[segment] for segment in batch] for part in parts] for batch in batches)
        calls = (partial(steps.side_by_side, some) for some in items)
        return [self._plan.add(f"{stream.name}: features", call) for call in calls]
