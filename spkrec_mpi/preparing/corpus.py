"""Puts segments, users' lists and a split together, and writes the corpus."""

import logging
from collections.abc import Container, Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import polars as pl

from spkrec_mpi.data.segments import BACKGROUND
from spkrec_mpi.data.table import encoded, write_table
from spkrec_mpi.data.trials import IDENTIFY
from spkrec_mpi.errors import UserError
from spkrec_mpi.preparing.duplicates import (
    check_user_lists,
    locate_segments,
    remove_duplicates,
    remove_overlapping,
    select_disjoint,
)
from spkrec_mpi.preparing.index import Index
from spkrec_mpi.preparing.lists import Lists, UserLists, read_lists
from spkrec_mpi.preparing.segment import Segment
from spkrec_mpi.preparing.sources import measured
from spkrec_mpi.preparing.splitting import (
    LEAST,
    Speakers,
    grouped,
    hold_out,
    identification,
    make_lists,
)

log = logging.getLogger(__name__)

SETS = ("dev", "eval")
LEAST_SECONDS = 0.5  # of a segment that no list asks for
SEGMENT_COLUMNS = ("path", "speaker", "session", "gender", "start", "end", "channel", "seconds")
WRITTEN = [
    "segments.tsv",
    *(f"{name}/{kind}.tsv" for name in SETS for kind in ("enrol", "trials")),
    *(f"{IDENTIFY}/{kind}.tsv" for kind in ("enrol", "dev", "test")),
]


class NewCorpus(NamedTuple):
    segments: pl.DataFrame
    sets: dict[str, Lists]
    identification: dict[str, pl.DataFrame]

    def write(self, out: Path, replace: bool) -> None:
        tables = {f"{IDENTIFY}/{name}.tsv": one for name, one in self.identification.items()}
        for name, lists in self.sets.items():
            tables |= {f"{name}/enrol.tsv": lists.enrolment, f"{name}/trials.tsv": lists.trials}
        filled = [one.name for one in self.segments.drop("seconds") if one.is_not_null().any()]
        tables["segments.tsv"] = self.segments.select(filled)  # last: it marks a whole corpus

        def is_same(name: str) -> bool:
            return name in tables and (out / name).read_bytes() == b"".join(encoded(tables[name]))

        if others := [name for name in WRITTEN if (out / name).exists() and not is_same(name)]:
            if not replace:
                remedy = "add --replace, or use another --out"
                raise UserError(f"{out / others[0]}: holds another list; {remedy}")
            for name in ["segments.tsv", *others]:
                (out / name).unlink(missing_ok=True)
        for name, table in tables.items():
            write_table(table, out / name)

    def sizes(self, part: str) -> list[str]:
        """Speakers, segments and hours; and of a set, models, trials and targets."""
        own = self.segments.filter(part=part).unique(["path", "start", "end", "channel"])
        speakers, hours = own["speaker"].drop_nulls().n_unique(), float(own["seconds"].sum()) / 3600
        row = [f"{speakers:,}", f"{len(own):,}", f"{hours:,.2f}"]
        if part in self.sets:
            trials = self.sets[part].trials
            row += [f"{trials['model'].n_unique():,}", f"{len(trials):,}"]
            row += [f"{(trials['label'] == 'target').sum():,}"] if "label" in trials else []
        return row


def make_corpus(
    found: Sequence[Segment], given: Mapping[str, tuple[Path, Path | None]], seed: int
) -> NewCorpus:
    """`given` has trial and enrolment lists by set; other sets are split from what they leave."""
    index = Index(found)
    user_lists: dict[str, UserLists] = {}
    parts: dict[str, str] = {}
    for name, paths in given.items():
        user_lists[name] = read_lists(*paths, index)
        parts = dict.fromkeys(index.listed, name) | parts
    listed = measured(list(index.listed.values()))
    taken = {one.speaker: parts[one.name] for one in listed}
    unlisted = [one for one in found if not one.speaker or one.speaker not in taken]
    _note_unlisted_segments(found, index, taken)
    unlisted = _usable(unlisted, listed)
    spans = locate_segments([*unlisted, *listed])
    sets = check_user_lists(user_lists, spans)
    _warn_of_shared_speakers(sets, index)
    unlisted = remove_duplicates(remove_overlapping(unlisted, listed, spans), spans)

    # No two candidates share audio, so no trial or pair of sets that is made from them does.
    candidates = select_disjoint(unlisted, spans)
    speakers = grouped(candidates, lambda one: one.speaker)
    held = hold_out(speakers, [name for name in SETS if name not in sets], seed)
    for name, groups in held.items():
        sets[name] = make_lists(speakers, groups, seed)
        held_speakers = [speaker for group in groups for speaker in group]
        taken |= dict.fromkeys(held_speakers, name)
        _warn_of_single_sessions(name, held_speakers, speakers)
    evaluated = [segment for segment in candidates if segment.speaker in taken]
    evaluated_names = {segment.name for segment in evaluated}
    remaining = [segment for segment in unlisted if segment.name not in evaluated_names]
    remaining = remove_overlapping(remaining, evaluated, spans)
    if not sets or len({segment.speaker for segment in remaining} - taken.keys()) < LEAST:
        raise UserError(_too_few(list(speakers), bool(given)))
    if "dev" not in sets:
        log.warning("warning: too few speakers for a set dev, so runs have no fusion or thresholds")

    rows = [(one, taken.get(one.speaker, "background")) for one in [*evaluated, *remaining]]
    rows += [(one, parts[one.name]) for one in listed]
    segments = _with_usable_genders(_build_segment_table(rows), sets)
    tested = select_disjoint([one for one in [*evaluated, *listed] if one.speaker], spans)
    lists = identification(grouped(tested, lambda one: one.speaker), seed)
    return NewCorpus(segments, dict(sorted(sets.items())), lists)


def _build_segment_table(rows: Sequence[tuple[Segment, str]]) -> pl.DataFrame:
    """`rows` has each segment with its part."""
    get_fields = attrgetter("name", *SEGMENT_COLUMNS)
    values = [(*get_fields(segment), part) for segment, part in rows]
    columns = ["segment", *SEGMENT_COLUMNS, "part"]
    return pl.DataFrame(values, columns, orient="row", infer_schema_length=None).sort("segment")


def _note_unlisted_segments(
    segments: Sequence[Segment], index: Index, listed_speakers: Container[str | None]
) -> None:
    listed_names = {segment.name for segment in map(index.find, index.listed) if segment}
    names = [
        segment.name
        for segment in segments
        if segment.speaker and segment.speaker in listed_speakers
        if segment.name not in listed_names
    ]
    if names:
        message = "note: left out %d unlisted segments of the speakers in your lists, such as %s"
        log.info(message, len(names), names[0])


def _warn_of_single_sessions(set_name: str, names: Sequence[str], speakers: Speakers) -> None:
    count = sum(len({segment.session for segment in speakers[name]}) == 1 for name in names)
    if count:
        log.warning(
            "warning: %d speakers of %s have under two sessions, so runs mark its figures as "
            "possibly too good; give each recording session a directory of its own",
            *(count, set_name),
        )


def _too_few(speakers: Sequence[str], has_lists: bool) -> str:
    count = f"{len(speakers)} speaker{'s' * (len(speakers) != 1)}"
    names = f" ({', '.join(speakers[:4])}{', ...' * (len(speakers) > 4)})" * bool(speakers)
    if has_lists:
        return (
            f"your lists leave {count}{names} to train on, and a corpus needs {LEAST}; "
            "add a source with other speakers"
        )
    return (
        f"found {count}{names}, but a corpus needs at least {2 * LEAST}, of whom {LEAST} have "
        "several files; name the folder that holds a folder for each speaker"
    )


def _warn_of_shared_speakers(sets: Mapping[str, Lists], index: Index) -> None:
    speakers = [
        {index.listed[one].speaker for table in lists for one in table["segment"].unique()}
        for lists in sets.values()
    ]
    if len(speakers) > 1 and (both := len(set.intersection(*speakers) - {None})):
        message = "warning: %d speakers are in both dev and eval, so runs mark eval's figures"
        log.warning(message, both)


def _usable(segments: Sequence[Segment], listed: Sequence[Segment]) -> list[Segment]:
    paths, owned = {one.path for one in listed}, measured([one for one in segments if one.speaker])
    unowned = [one.path for one in segments if not one.speaker and one.path not in paths]
    short = [one.name for one in owned if one.seconds < LEAST_SECONDS]
    kinds = {"files in no speaker's folder": unowned, f"segments under {LEAST_SECONDS} s": short}
    for kind, some in kinds.items():
        if some:
            log.info("note: left out %d %s, such as %s", len(some), kind, some[0])
    return [one for one in owned if one.seconds >= LEAST_SECONDS]


def _with_usable_genders(segments: pl.DataFrame, sets: Mapping[str, Lists]) -> pl.DataFrame:
    """Jobs split by gender, which takes background speakers of every model's."""
    enrolled = pl.concat(one.enrolment for one in sets.values()).join(segments, on="segment")
    trained = segments.filter(BACKGROUND).group_by("gender").agg(pl.col("speaker").n_unique())
    enough = set(trained.filter(pl.col("speaker") >= LEAST)["gender"]) - {None}
    if set(enrolled["gender"]) <= enough or segments["gender"].is_null().all():
        return segments
    log.info(
        "note: too few speakers have each gender for jobs to go by it; the column is stated_gender"
    )
    return segments.rename({"gender": "stated_gender"})
