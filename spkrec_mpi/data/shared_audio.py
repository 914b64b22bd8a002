"""Errors for audio that reaches both sides of an evaluation under different segment ids.

A list that names the same id on both sides asks for the leak, so that is not an error here.
"""

from collections.abc import Sequence

import polars as pl

from spkrec_mpi.data.segments import BACKGROUND
from spkrec_mpi.data.spans import find_overlaps
from spkrec_mpi.data.table import LINE, Table


def find_background_leaks(spans: pl.DataFrame, segments: Table) -> list[str]:
    """Return an error for each evaluated row of `segments` that shares audio with a trained one."""
    rows = segments.rows.select("segment", "part", LINE)
    overlaps = find_overlaps(spans, rows.filter(~BACKGROUND), rows.filter(BACKGROUND))
    other_lines = rows.select(Other="segment", OtherLine=LINE)
    overlaps = overlaps.join(other_lines, on="Other", maintain_order="left")
    return Table(segments.path, overlaps).faults(
        pl.lit(True),
        lambda row: (
            f"segment {row['segment']!r} is evaluated, but all or part of the same audio is "
            f"background at {segments.path}:{row['OtherLine']}"
        ),
    )


def find_trial_leaks(
    spans: pl.DataFrame, trials: Table, enrolment: pl.DataFrame, by: Sequence[str]
) -> list[str]:
    """Return an error for each test that shares audio with the enrolment that it is tried against.

    `by` is ["model"] for trials, and empty where each test is tried against all models.
    """
    overlaps = find_overlaps(spans, trials.rows.select(LINE, *by, "segment"), enrolment, by)
    overlaps = overlaps.join(enrolment, on=[*by, "segment"], how="anti", maintain_order="left")
    return Table(trials.path, overlaps).faults(
        pl.lit(True),
        lambda row: (
            f"test segment {row['segment']!r} shares audio with enrolment segment "
            f"{row['Other']!r}; remove one of them"
        ),
    )


def find_set_leaks(
    spans: pl.DataFrame, lists: Sequence[Table], fitted_lists: Sequence[Table], fitted_name: str
) -> list[str]:
    """Return an error for each segment in `lists` that shares audio with one in `fitted_lists`."""
    fitted_segments = list_segments(fitted_lists)
    errors = []
    for table in lists:
        rows = table.rows.select(LINE, "segment").filter(pl.col("segment").is_first_distinct())
        rows = rows.join(fitted_segments, on="segment", how="anti", maintain_order="left")
        errors += Table(table.path, find_overlaps(spans, rows, fitted_segments)).faults(
            pl.lit(True),
            lambda row: (
                f"segment {row['segment']!r} shares audio with segment {row['Other']!r} of "
                f"{fitted_name}, the set that trains, tunes or calibrates; remove one of them"
            ),
        )
    return errors


def list_segments(lists: Sequence[Table]) -> pl.DataFrame:
    """Return the distinct values of `segment` in `lists`."""
    return pl.concat(table.rows.select("segment").unique() for table in lists).unique()
