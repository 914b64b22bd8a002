"""Runs the tasks that compare the content of a run's segments, and returns their spans."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

import polars as pl

from spkrec_mpi.data.audio import Clip
from spkrec_mpi.data.content_hashes import hash_tracks, hash_vectors
from spkrec_mpi.data.spans import build_spans, build_spans_from_hashes, build_spans_from_paths
from spkrec_mpi.experiment.checks import Checked
from spkrec_mpi.experiment.inventory import Recording
from spkrec_mpi.experiment.planning import Planner
from spkrec_mpi.parallel.batches import batches
from spkrec_mpi.parallel.plan import Plan
from spkrec_mpi.store import Shard

type PlanExecutor = Callable[[Plan, Collection[Shard]], None]

PREFIXES_PER_TASK = 500
WHOLE_TRACK_WEIGHT = 25  # in prefixes


def locate_segments(
    checked: Checked, recordings: Mapping[str, Recording], planner: Planner, execute: PlanExecutor
) -> pl.DataFrame:
    """Return spans that overlap where segments share audio or have the same embedding.

    `execute` runs the tasks, which are added to the plan of `planner`.
    """
    if recordings:
        sources = {segment: (item.clip, item.facts) for segment, item in recordings.items()}
        spans = build_spans(sources, partial(_hash_tracks_in_tasks, planner.plan, execute))
    else:
        spans = build_spans_from_paths(checked.corpus.segments.rows)
    recipes = [variant.recipe for variants in checked.grids.values() for variant in variants]
    for front_end in dict.fromkeys(r.front_ends[0] for r in recipes if r.is_embedded):
        table = planner.streams.table(*front_end)
        shard = planner.plan.add("embedding checks", partial(hash_vectors, table))
        execute(planner.plan, [shard])
        hashes = shard.read()["hashes"].copy()
        spans = pl.concat([spans, build_spans_from_hashes(planner.layout.segments, hashes)])
    return spans


def _hash_tracks_in_tasks(plan: Plan, execute: PlanExecutor, clips: Sequence[Clip]) -> list[bytes]:
    """Return the hash of each of `clips`, of which no two are of the same track."""
    if not clips:
        return []
    clips_by_id = {f"{clip.digest} {clip.channel}": clip for clip in clips}
    weights = {
        clip_id: 1 if clip.end else WHOLE_TRACK_WEIGHT
        for clip_id, clip in sorted(clips_by_id.items())
    }
    ids_by_shard = {}
    for ids in batches(weights, PREFIXES_PER_TASK):
        call = partial(hash_tracks, [clips_by_id[clip_id] for clip_id in ids])
        ids_by_shard[plan.add("audio checks", call)] = ids
    execute(plan, ids_by_shard)
    hashes: dict[str, bytes] = {}
    for shard, ids in ids_by_shard.items():
        hashes.update(zip(ids, shard.read()["hashes"].tolist(), strict=True))
    return [hashes[clip_id] for clip_id in clips_by_id]
