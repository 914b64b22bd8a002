"""A corpus's lists, read and checked against each other before any audio is touched."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from spkrec_mpi.data.audio import Stamp, measure
from spkrec_mpi.data.labels import GENDERS, IDS
from spkrec_mpi.data.segments import BACKGROUND, read_segments, resolve_training_parts, stamp_audio
from spkrec_mpi.data.table import LINE, Table
from spkrec_mpi.data.trials import IDENTIFY, TrialSet, read_identification, read_trial_set
from spkrec_mpi.errors import Faults, UserError
from spkrec_mpi.parallel.workers import Spread


@dataclass(frozen=True)
class Corpus:
    segments: Table  # those in use
    sets: dict[str, TrialSet]
    stamps: dict[str, Stamp]  # by path; none where the job needs no audio
    unused_rows: pl.DataFrame  # the line and `part` of the other rows of `segments.tsv`
    _model_labels: dict[tuple[str, str], pl.DataFrame] = field(default_factory=dict)

    def holds_features(self) -> bool:
        """By its first file. The others, and any fault, are looked at later."""
        with suppress(UserError):
            return bool(measure(self.segments.rows["path"][0]).dims)
        return False

    def labels(self, column: str) -> pl.DataFrame:
        """Each `segment` with its `label` in that column; without a column they are null."""
        rows = self.segments.rows
        labels = as_labels(column, rows[column.lower()]) if column else pl.lit(None, pl.String)
        return rows.select("segment", label=labels)

    def background_labels(self, column: str) -> list[str]:
        labels = self.labels(column).filter(self.segments.rows.select(BACKGROUND).to_series())
        return labels["label"].drop_nulls().unique().sort().to_list()

    def has_labels(self, column: str) -> bool:
        return self.labels(column)["label"].is_not_null().any()

    def model_labels(self, set_name: str, column: str) -> pl.DataFrame:
        """Each `model` with the `label` of its segments, or null where they differ."""
        if (key := (set_name, column.lower())) not in self._model_labels:
            enrolled = self.sets[set_name].enrolment.join(self.labels(column), on="segment")
            if enrolled["model"].is_duplicated().any():
                enrolled = enrolled.group_by("model").agg(common_label())
            self._model_labels[key] = enrolled.select("model", "label").sort("model")
        return self._model_labels[key]


def as_labels(column: str, cells: pl.Series) -> pl.Series:
    """`as_label` of each."""
    if column.lower() in IDS:
        return cells
    distinct = cells.drop_nulls().unique()
    labels = distinct.str.to_lowercase().replace(GENDERS if column.lower() == "gender" else {})
    return cells.replace(distinct.filter(differs := distinct != labels), labels.filter(differs))


def common_label() -> pl.Expr:
    label = pl.col("label")
    return pl.when(label.min() == label.max()).then(label.min()).alias("label")


def read_corpus(
    folder: Path,
    set_names: Sequence[str] = (),
    identify: bool = False,
    background: bool = True,
    spread: Spread = map,
    audio: bool = True,
) -> Corpus:
    """Reads the named sets, or else all; raises every fault that it finds, together.

    Where no `background` is wanted, its segments are like any others.
    """
    if not folder.is_dir():
        raise UserError(f"{folder}: no such corpus folder")
    if not ((folder / "segments.tsv").exists() or any(folder.glob("*/trials.tsv"))):
        command = shlex.join(["spkrec", "prepare", str(folder), "--out", "corpus"])
        raise UserError(
            f"{folder}: not a corpus, since it has no segments.tsv; "
            f"if it holds recordings or Kaldi's lists, make one with: {command}"
        )
    faults = Faults()
    segments = None
    with faults.gathering():
        segments = read_segments(folder, faults, audio)
        if not background:
            segments = segments.with_columns(pl.col("part").replace("background", ""))
    if identify:
        sets = read_identification(folder / IDENTIFY, set_names, segments, faults)
    else:
        names = set_names or _set_names(folder, faults)
        sets = {
            name: one for name in names if (one := read_trial_set(folder / name, segments, faults))
        }
    if segments:
        lists = [rows for one in sets.values() for rows in (one.enrolment, one.trials)]
        listed = [pl.col("segment").is_in(rows["segment"].unique().implode()) for rows in lists]
        is_listed = pl.any_horizontal(pl.lit(False), *listed)
        if background:
            segments = resolve_training_parts(segments, is_listed)
            faults += _check_background(segments)
        is_used = BACKGROUND | is_listed
        unused_rows = segments.rows.filter(~is_used, pl.col("part") != "").select(LINE, "part")
        segments = Table(segments.path, segments.rows.filter(is_used))
        stamps = stamp_audio(segments, faults, spread) if audio else {}
    faults.raise_any()
    assert segments
    return Corpus(segments, sets, stamps, unused_rows)


def _check_background(segments: Table) -> list[str]:
    if segments.rows.select(BACKGROUND.any()).item():
        return []
    return [
        f"{segments.path}: no segment's part is 'background', so none can train; "
        "'train' counts too, for speakers who are not evaluated"
    ]


def _set_names(folder: Path, faults: Faults) -> list[str]:
    """Either list marks a set, so that a misnamed one is missed aloud."""
    enrolling, trying = (
        {path.parent.name for path in folder.glob(f"[!.]*/{name}.tsv")}
        for name in ("enrol", "trials")
    )
    if not (names := sorted(trying | (enrolling - {IDENTIFY}))):
        faults.append(f"{folder}: no trial set, which is a folder with enrol.tsv and trials.tsv")
    return names
