"""`trace.tsv`: when and where each task ran, for all the runs in a folder."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from spkrec_mpi.files import append
from spkrec_mpi.parallel.plan import Task
from spkrec_mpi.parallel.scheduler import Done

SCHEMA = {
    "run": pl.String,
    "task": pl.String,
    "host": pl.String,
    "worker": pl.Int32,
    "start": pl.Float64,
    "seconds": pl.Float64,
}


class Trace:
    def __init__(self, path: Path, run: str, origin: float) -> None:
        self._path, self._run, self._origin = path, run, origin
        self._lines = [] if path.exists() else ["\t".join(SCHEMA) + "\n"]
        if path.exists() and not path.read_bytes().endswith(b"\n"):  # cut by a kill
            self._lines.append("\n")

    def add(self, done: Done) -> None:
        task, (number, host, _), start, seconds = done
        times = f"{start - self._origin:.5f}\t{seconds:.5f}"
        self._lines.append(f"{self._run}\t{task.key}\t{host}\t{number}\t{times}\n")

    def flush(self) -> None:
        lines, self._lines = self._lines, []
        append(self._path, "".join(lines))

    def of(self, tasks: Sequence[Task]) -> pl.DataFrame:
        """Each task's `stage` and its latest row, so that a resumed run has its earlier parts."""
        self.flush()
        schema = {"task": pl.String, "stage": pl.String}
        stages = pl.DataFrame([(task.key, task.stage) for task in tasks], schema, orient="row")
        return stages.join(read_trace(self._path), "task", "left", maintain_order="left")


def read_trace(path: Path) -> pl.DataFrame:
    """Without the header and any line that a kill or a full disk has cut."""
    lines = (line.split("\t") for line in path.read_text("utf-8", "replace").splitlines())
    whole = [cells for cells in lines if len(cells) == len(SCHEMA)]
    rows = pl.DataFrame(whole, dict.fromkeys(SCHEMA, pl.String), orient="row")
    rows = rows.cast(pl.Schema(SCHEMA), strict=False).drop_nulls().with_row_index()
    return rows.unique("task", keep="last")
