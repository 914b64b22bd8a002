"""A corpus's list of segments."""

from pathlib import Path

import polars as pl

from spkrec_mpi.data.audio import CHANNELS, Stamp, stamps_of
from spkrec_mpi.data.labels import GENDERS
from spkrec_mpi.data.table import Table, read_table
from spkrec_mpi.errors import Faults, is_misspelling
from spkrec_mpi.parallel.workers import Spread

BACKGROUND = pl.col("part") == "background"
TRAINING_PARTS = r"^(train(ing)?([ _-]?(set|data))?|trn|bg|bkg|ubm|world)$"
REQUIRED = ("segment", "path", "speaker", "part")
OPTIONAL = {  # with their other names
    "session": (),
    "gender": ("sex",),
    "start": ("begin", "start_time", "begin_time"),
    "end": ("stop", "end_time", "stop_time"),
    "channel": ("side",),
}
STAMPS_A_TASK = 2000


def read_segments(folder: Path, faults: Faults, audio: bool = True) -> Table:
    """Completes `path`, and adds `Start`, `End` and `Channel` as numbers."""
    required = [name for name in REQUIRED if audio or name != "path"]
    table = read_table(folder / "segments.tsv", required, OPTIONAL | {"path": ()})
    path = pl.col("path")
    channel = pl.col("channel").str.to_lowercase()
    table = table.with_columns(
        pl.col("part").str.to_lowercase(),
        pl.col("gender").str.to_lowercase().replace(GENDERS),
        pl.when(path.str.starts_with("/")).then(path).otherwise(f"{folder}/" + path).alias("path"),
        as_number("start").alias("Start"),
        as_number("end").alias("End"),
        channel.replace_strict(CHANNELS, default=None).alias("Channel"),
    )
    faults += table.blanks("segment") + table.blanks("path", audio) + table.blanks("part")
    faults += table.blanks("speaker", BACKGROUND) + table.repeats("segment", "segment")
    parts = table.rows["part"].drop_nulls().unique()
    faults += table.faults(
        pl.col("part").is_in([part for part in parts if is_misspelling(part, "background")]),
        lambda row: f"unknown part {row['part']!r}; did you mean 'background'?",
    )
    start, end = pl.col("Start"), pl.col("End")
    valid = {
        "start": start.is_finite() & (start >= 0),
        "end": end.is_finite() & (end > start.fill_null(0)),
    }
    wrong = (pl.col(name).is_not_null() & ~good.fill_null(False) for name, good in valid.items())
    faults += table.faults(
        pl.any_horizontal(wrong),
        lambda row: f"start {row['start']!r} and end {row['end']!r} are not a span in seconds",
    )
    return table


def resolve_training_parts(segments: Table, is_listed: pl.Expr) -> Table:
    """Set `part` to "background" in the rows that have a synonym of it, such as "train".

    NIST's protocols call enrolment "train", so rows of evaluated or unknown speakers keep their
    part. `is_listed` selects the rows that enrolment and trial lists name.
    """
    speaker = pl.col("speaker").str.normalize()
    is_evaluated = speaker.is_in(speaker.filter(is_listed).drop_nulls().implode())
    is_training = pl.col("part").str.contains(TRAINING_PARTS) & ~is_evaluated
    part = pl.when(is_training).then(pl.lit("background")).otherwise("part")
    return segments.with_columns(part.alias("part"))


def other_columns(segments: Table) -> list[str]:
    return [name for name in segments.columns if name not in (*REQUIRED, *OPTIONAL)]


def stamp_audio(segments: Table, faults: Faults, spread: Spread) -> dict[str, Stamp]:
    """By path. On a shared file system each look is a request, so workers make them."""
    paths = segments.rows["path"].drop_nulls().unique().to_list()
    groups = [paths[at : at + STAMPS_A_TASK] for at in range(0, len(paths), STAMPS_A_TASK)]
    found = (spread if len(groups) > 1 else map)(stamps_of, groups)
    stamps = {path: stamp for some in found for path, stamp in some.items()}
    faults += segments.faults(
        pl.col("path").is_in([path for path in paths if path not in stamps]),
        lambda row: f"no such audio file: {row['path']}",
    )
    return stamps


def as_number(column: str) -> pl.Expr:
    return pl.col(column).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
