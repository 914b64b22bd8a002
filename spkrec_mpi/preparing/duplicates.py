"""Keeps shared audio out of the lists that `prepare` makes."""

import logging
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched

import polars as pl

from spkrec_mpi.data.audio import Clip, digest_of
from spkrec_mpi.data.content_hashes import hash_tracks
from spkrec_mpi.data.shared_audio import find_set_leaks, find_trial_leaks, list_segments
from spkrec_mpi.data.spans import build_spans, find_overlaps, select_disjoint_segments
from spkrec_mpi.data.table import LINE, Table
from spkrec_mpi.errors import Faults
from spkrec_mpi.preparing.lists import NO_LINE, Lists, UserLists
from spkrec_mpi.preparing.segment import Segment
from spkrec_mpi.preparing.sources import FILES_A_TASK, READERS

log = logging.getLogger(__name__)

type SessionKey = tuple[str | None, str | None]  # speaker and session


def locate_segments(segments: Sequence[Segment]) -> pl.DataFrame:
    """Return the spans of `segments`, which must have been measured."""
    feature_paths = list({segment.path for segment in segments if segment.facts.dims})
    with ThreadPoolExecutor(READERS) as pool:
        digests = dict(zip(feature_paths, pool.map(digest_of, feature_paths), strict=True))
    # Audio files are compared by their samples, so the path can stand in for their digest.
    sources = {
        segment.name: (segment.to_clip(digests.get(segment.path, segment.path)), segment.facts)
        for segment in segments
    }
    return build_spans(sources, _hash_tracks_in_threads)


def check_user_lists(sets: Mapping[str, UserLists], spans: pl.DataFrame) -> dict[str, Lists]:
    """Refuse the shared audio that a run would refuse, and return the lists to write.

    An enrolment that `prepare` chose loses the segments that share audio with any set's tests.
    """
    errors = Faults()
    all_trials = [lists.trials for lists in sets.values()]
    checked = {}
    for name, lists in sets.items():
        enrolment = _remove_tested_audio(lists.enrolment, list_segments(all_trials), spans)
        checked[name] = UserLists(enrolment, lists.trials)
        models = enrolment.rows["model"].implode()
        errors += lists.trials.faults(
            ~pl.col("model").is_in(models) & pl.col("model").is_first_distinct(),
            lambda row: f"all audio of the model {row['model']!r} is also tested; give --enrol",
        )
        errors += find_trial_leaks(spans, lists.trials, enrolment.rows, ["model"])
    if "dev" in checked and "eval" in checked:
        errors += find_set_leaks(spans, checked["eval"], checked["dev"], "dev")
    errors.raise_any()
    return {name: lists.drop_lines() for name, lists in checked.items()}


def remove_duplicates(segments: Sequence[Segment], spans: pl.DataFrame) -> list[Segment]:
    """Keep one copy of each segment, or none if the copies have different speakers.

    A speaker's sessions that hold the same recording become one session.
    """
    rows = _build_table(segments).join(spans, on="segment")
    tracks = pl.col("track").sort().cast(pl.String).str.join(" ")
    copies = rows.group_by("segment").agg(tracks, pl.col("speaker", "start", "end").first())
    content = ["track", "start", "end"]
    first_segment = pl.col("segment").min().over(content)
    last_segment = pl.col("segment").max().over(content)
    is_copy = pl.col("segment") != first_segment
    copies = copies.with_columns(
        Other=pl.when(is_copy).then(first_segment).otherwise(last_segment),
        IsAmbiguous=pl.col("speaker").n_unique().over(content) > 1,
        IsCopy=is_copy,
    )
    ambiguous = copies.filter("IsAmbiguous")
    repeated = copies.filter(pl.col("IsCopy") & ~pl.col("IsAmbiguous"))
    aliases = _find_session_aliases(rows.join(ambiguous, on="segment", how="anti"))
    unique = _drop_segments(segments, ambiguous, "whose audio is filed under several speakers")
    unique = _drop_segments(unique, repeated, "that are copies")
    return [
        segment._replace(session=aliases.get((segment.speaker, segment.session), segment.session))
        for segment in unique
    ]


def remove_overlapping(
    segments: Sequence[Segment], evaluated: Sequence[Segment], spans: pl.DataFrame
) -> list[Segment]:
    """Return those `segments` that share no audio with the `evaluated` ones."""
    overlaps = find_overlaps(spans, _build_table(segments), _build_table(evaluated))
    return _drop_segments(segments, overlaps, "that share audio with evaluated ones")


def select_disjoint(segments: Sequence[Segment], spans: pl.DataFrame) -> list[Segment]:
    """Return a subset of `segments` in which no two share audio."""
    selected = select_disjoint_segments(spans.join(_build_table(segments), "segment", "semi"))
    return [segment for segment in segments if segment.name in selected]


def _remove_tested_audio(enrolment: Table, tests: pl.DataFrame, spans: pl.DataFrame) -> Table:
    overlaps = find_overlaps(spans, enrolment.rows.filter(pl.col(LINE) == NO_LINE), tests)
    _warn_of_dropped(overlaps, "from the enrolment, since they share audio with tests")
    rows = enrolment.rows.join(overlaps, ["model", "segment"], "anti", maintain_order="left")
    return Table(enrolment.path, rows)


def _hash_tracks_in_threads(clips: Sequence[Clip]) -> list[bytes]:
    with ThreadPoolExecutor(READERS) as pool:
        results = pool.map(hash_tracks, batched(clips, FILES_A_TASK, strict=False))
        return [value for arrays in results for value in arrays["hashes"].tolist()]


def _build_table(segments: Sequence[Segment]) -> pl.DataFrame:
    rows = [(segment.name, segment.speaker, segment.session) for segment in segments]
    schema = dict.fromkeys(["segment", "speaker", "session"], pl.String)
    return pl.DataFrame(rows, schema, orient="row")


def _drop_segments(
    segments: Sequence[Segment], dropped: pl.DataFrame, reason: str
) -> list[Segment]:
    _warn_of_dropped(dropped, reason)
    names = set(dropped["segment"])
    return [segment for segment in segments if segment.name not in names]


def _warn_of_dropped(dropped: pl.DataFrame, reason: str) -> None:
    """`dropped` has each `segment` with the `Other` one that has its audio."""
    if len(dropped):
        example = dropped.select("segment", "Other").sort("segment").row(0)
        message = "warning: left out %d segments %s, such as %r (see %r)"
        log.warning(message, len(dropped), reason, *example)


def _find_session_aliases(rows: pl.DataFrame) -> dict[SessionKey, str]:
    """Map speaker and session to the first session that shared tracks connect it with."""
    sessions = rows.drop_nulls("session").group_by("speaker", "track")
    groups = sessions.agg(pl.col("session").unique()).filter(pl.col("session").list.len() > 1)
    components: dict[SessionKey, set[str]] = {}
    for speaker, names in groups.select("speaker", "session").iter_rows():
        merged = set(names).union(*(components.get((speaker, name), ()) for name in names))
        components |= {(speaker, name): merged for name in merged}
    aliases = {key: min(names) for key, names in components.items() if key[1] != min(names)}
    if aliases:
        example = min(aliases)
        message = "warning: merged %d sessions with others that hold the same audio: %r with %r"
        log.warning(message, len(aliases), example[1], aliases[example])
    return aliases
