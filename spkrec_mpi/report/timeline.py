"""Where a run's time went: by stage, and as a lane for each worker."""

from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from PIL import Image, ImageColor

WIDTH = 1600  # steps of time
# For the costliest stages; the last is for all others.
COLOURS = "#4e79a7 #f28e2b #59a14f #e15759 #b07aa1 #76b7b2 #edc948 #ff9da7 #9c755f #999999".split()  # noqa: SIM905


class Timeline(NamedTuple):
    image: bytes  # PNG
    lanes: list[str]
    seconds: float
    parts: int  # the runs that it took
    busy: float  # the share of the lanes that is filled


def by_stage(trace: pl.DataFrame) -> pl.DataFrame:
    seconds = pl.col("seconds")
    stages = trace.group_by("stage", maintain_order=True)
    return stages.agg(tasks=pl.len(), timed=seconds.count(), seconds=seconds.sum())


def over_systems(trace: pl.DataFrame) -> pl.DataFrame:
    """With the stages' names less those of their systems and front ends."""
    return trace.with_columns(
        pl.col("stage").str.replace(r"^.*?( UBM)?: ", "$1 ").str.strip_chars()
    )


def coloured(stages: pl.DataFrame) -> list[dict[str, Any]]:
    places = stages["seconds"].rank("ordinal", descending=True).clip(1, len(COLOURS)) - 1
    return stages.with_columns(colour=pl.Series(COLOURS).gather(places)).to_dicts()


def timeline(trace: pl.DataFrame, colours: dict[str, str]) -> Timeline | None:
    """The parts of a resumed run follow each other."""
    if (trace := trace.drop_nulls().sort("index")).is_empty():
        return None
    spans = trace.group_by("run", maintain_order=True).agg(
        first=pl.col("start").min(), last=(pl.col("start") + pl.col("seconds")).max()
    )
    lengths = spans["last"] - spans["first"]
    shifts = spans.select("run", shift=lengths.cum_sum() - spans["last"])
    lanes = dict(trace.select("worker", "host").sort("worker", maintain_order=True).rows())
    seconds = float(lengths.sum())
    steps, places = WIDTH / max(seconds, 1e-3), {worker: at for at, worker in enumerate(lanes)}
    pixels = np.full((len(lanes), WIDTH, 3), 255, np.uint8)
    tasks = trace.join(shifts, "run").select(
        "stage", "worker", pl.col("start") + pl.col("shift"), "seconds"
    )
    for stage, worker, start, length in tasks.rows():
        during = slice(round(steps * start), round(steps * (start + length)))
        pixels[places[worker], during] = ImageColor.getrgb(colours[stage])
    Image.fromarray(pixels).save(image := BytesIO(), "png")
    names = [f"{worker} on {host}" for worker, host in lanes.items()]
    busy = float((pixels < 255).any(2).mean())
    return Timeline(image.getvalue(), names, seconds, len(spans), busy)
