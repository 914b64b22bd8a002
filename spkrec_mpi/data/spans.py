"""Locates segments on tracks, so that shared audio is found by content and not by name.

A track is one channel of a recording. Channels with equal samples are one track, whatever their
files are. A span is a row of `segment`, `track`, `start` and `end`; a mix has one on each channel.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from spkrec_mpi.arrays import Array
from spkrec_mpi.data.audio import MIX, Clip, Facts
from spkrec_mpi.data.content_hashes import SILENCE_HASH

type TrackHasher = Callable[[Sequence[Clip]], Sequence[bytes]]

OVERLAP_TOLERANCE_SECONDS = 0.02  # rounded times of adjacent segments overlap by this much at most
PREFIX_SECONDS = (0.1, 2.0, math.inf)  # compared in turn, while tracks still agree
SPAN_SCHEMA = {"segment": pl.String, "track": pl.Int64, "start": pl.Float64, "end": pl.Float64}


class _Track(NamedTuple):
    clip: Clip  # any clip of its file
    channel: int
    seconds: float

    def get_prefix(self, seconds: float) -> Clip:
        end = seconds if seconds < self.seconds else None
        return replace(self.clip, start=None, end=end, channel=self.channel)


def build_spans(sources: Mapping[str, tuple[Clip, Facts]], hasher: TrackHasher) -> pl.DataFrame:
    """Return the spans of `sources`, which maps each segment to its clip and its file's header.

    Files with the same `Clip.digest` are equal. `hasher` compares the samples of the others.
    """
    track_indices: dict[tuple[str, int], int] = {}
    tracks_by_length: dict[int, list[int]] = defaultdict(list)
    tracks: list[_Track] = []
    rows = []
    for segment, (clip, facts) in sources.items():
        for channel in _list_channels(clip, facts):
            index = track_indices.setdefault((clip.digest, channel), len(tracks))
            if index == len(tracks):
                tracks.append(_Track(clip, channel, facts.seconds))
                if not facts.dims:
                    tracks_by_length[round(1000 * facts.seconds)].append(index)
            rows.append((segment, index, clip.start or 0.0, clip.end or facts.seconds))
    candidates = [group for group in tracks_by_length.values() if len(group) > 1]
    aliases = _find_equal_tracks(tracks, candidates, hasher)
    spans = pl.DataFrame(rows, SPAN_SCHEMA, orient="row")
    return spans.with_columns(pl.col("track").replace(aliases)).unique(maintain_order=True)


def build_spans_from_paths(segments: pl.DataFrame) -> pl.DataFrame:
    """Return the spans of rows of `segments.tsv` whose audio is not read.

    An unread `path` may be a placeholder, so it identifies a recording only if a row gives a
    start or an end in it. Other segments get no span.
    """
    has_times = pl.col("Start").is_not_null() | pl.col("End").is_not_null()
    timed_paths = segments.filter(has_times).select("path")
    rows = segments.join(timed_paths, on="path", how="semi")
    channel = pl.col("Channel").fill_null(MIX)
    channels = rows.select("path", TrackChannel=channel).unique().sort("path", "TrackChannel")
    rows = rows.join(channels.with_row_index("track"), on="path")
    rows = rows.filter((channel == MIX) | (channel == pl.col("TrackChannel")))
    spans = rows.select(
        "segment",
        "track",
        start=pl.col("Start").fill_null(0),
        end=pl.col("End").fill_null(math.inf),
    )
    return spans.cast({"track": pl.Int64})


def build_spans_from_hashes(segments: pl.Series, hashes: Array) -> pl.DataFrame:
    """Return spans on which `segments` overlap exactly if their int64 `hashes` are equal."""
    rows = pl.DataFrame({"segment": segments, "track": hashes})
    rows = rows.filter(pl.col("track").is_duplicated())
    return rows.with_columns(start=pl.lit(0.0), end=pl.lit(math.inf))


def find_overlaps(
    spans: pl.DataFrame, queries: pl.DataFrame, references: pl.DataFrame, by: Sequence[str] = ()
) -> pl.DataFrame:
    """Return the rows of `queries` whose `segment` shares audio with one in `references`.

    Only rows that agree in the columns `by` are compared. The column `Other` names an overlapping
    reference. The time is O(n log n), however many pairs overlap.
    """
    keys = [*by, "track"]
    spans = _trim_ends(spans)
    right = references.select(*by, "segment").join(spans, on="segment")
    shared_spans = spans.join(right, on="track", how="semi")
    left = queries.with_row_index("Query").join(shared_spans, on="segment")
    left = left.join(right, on=keys, how="semi").sort("end")
    right = right.join(left, on=keys, how="semi").sort("start", "segment")
    # Of the references that start before a query ends, only the one that ends last matters.
    right = right.filter(pl.col("end") == pl.col("end").cum_max().over(keys))
    right = right.select(*keys, Other="segment", OtherStart="start", OtherEnd="end")
    pairs = left.join_asof(
        right,
        left_on="end",
        right_on="OtherStart",
        by=keys,
        allow_exact_matches=False,
        check_sortedness=False,
    )
    pairs = pairs.filter(pl.col("OtherEnd") > pl.col("start")).sort("Query", "Other")
    return pairs.filter(pl.col("Query").is_first_distinct()).select(*queries.columns, "Other")


def select_disjoint_segments(spans: pl.DataFrame) -> set[str]:
    """Return segments of which no two share audio. Of two that do, the earlier one is selected."""
    segments = _trim_ends(spans).group_by("segment").agg("track", pl.col("start", "end").first())
    track_ends: dict[int, float] = {}
    selected = set()
    for segment, tracks, start, end in segments.sort("start", "end", "segment").iter_rows():
        if all(track_ends.get(track, 0) <= start for track in tracks):
            selected.add(segment)
            track_ends |= dict.fromkeys(tracks, end)
    return selected


def _trim_ends(spans: pl.DataFrame) -> pl.DataFrame:
    """Subtract the tolerance from each end, but keep at least half of a very short span."""
    middle = (pl.col("start") + pl.col("end")) / 2
    trimmed = pl.col("end") - OVERLAP_TOLERANCE_SECONDS
    return spans.with_columns(end=pl.max_horizontal(middle, trimmed))


def _list_channels(clip: Clip, facts: Facts) -> Sequence[int]:
    if facts.channels == 1 or clip.channel is None or clip.channel == MIX:
        return range(facts.channels)
    return [clip.channel]


def _find_equal_tracks(
    tracks: Sequence[_Track], groups: list[list[int]], hasher: TrackHasher
) -> dict[int, int]:
    """Map the index of each track to that of the first one in its group with the same samples.

    A track is decoded whole only if its prefix equals that of another one in its group.
    """
    hashes: dict[int, bytes] = {}
    for seconds in PREFIX_SECONDS:
        indices = sorted(index for group in groups for index in group)
        clips = [tracks[index].get_prefix(seconds) for index in indices]
        hashes = dict(zip(indices, hasher(clips), strict=True))
        subgroups = defaultdict(list)
        for group_index, group in enumerate(groups):
            for index in group:
                subgroups[group_index, hashes[index]].append(index)
        groups = [group for group in subgroups.values() if len(group) > 1]
    # Unrelated recordings can both have an unused channel.
    return {index: group[0] for group in groups for index in group if hashes[index] != SILENCE_HASH}
