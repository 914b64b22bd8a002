"""Progress by stage: bars on a terminal, plain lines anywhere else."""

import logging
import os
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from spkrec_mpi.parallel.plan import Task
from spkrec_mpi.parallel.scheduler import Done, run_tasks
from spkrec_mpi.parallel.workers import Workers

log = logging.getLogger(__name__)

QUIET_SECONDS = 30  # the longest that a batch log goes without a line, while tasks end
NOTABLE_SECONDS = 1  # of a stage's work; trace.tsv has the shorter ones too


def run_with_progress(
    tasks: Sequence[Task],
    workers: Workers,
    record: Callable[[Done], None] = lambda _: None,
    tick: Callable[[], None] = lambda: None,
) -> None:
    totals, done = Counter(task.stage for task in tasks), Counter[str]()
    trials = Counter[str]()
    worked: dict[str, float] = defaultdict(float)
    bars = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        console=Console(stderr=True, force_terminal=True),
        transient=True,
        disable=not _reaches_a_terminal(),
    )
    overall = bars.add_task("all tasks", total=len(tasks))
    rows = {stage: bars.add_task(stage, total=n, visible=False) for stage, n in totals.items()}
    last_line = time.monotonic()

    def finished(one: Done) -> None:
        nonlocal last_line
        record(one)
        task, seconds = one.task, one.seconds
        stage = task.stage
        done[stage] += 1
        worked[stage] += seconds
        trials[stage] += task.trials
        complete = done[stage] == totals[stage]
        bars.advance(overall)
        bars.update(rows[stage], advance=1, visible=not complete)
        is_notable = complete and (task.trials or worked[stage] >= NOTABLE_SECONDS)
        if is_notable or (bars.disable and time.monotonic() - last_line > QUIET_SECONDS):
            line = f"{stage}: {done[stage]}/{totals[stage]} tasks, {worked[stage]:.1f} s of work"
            each = f", {1000 * worked[stage] / trials[stage]:.3f} ms a trial" if task.trials else ""
            log.info("%s%s", line, each)
            last_line = time.monotonic()

    with bars:
        run_tasks(tasks, workers, finished, tick)


def _reaches_a_terminal() -> bool:
    """A rank writes to a pipe, so on Linux this looks at where its launcher writes."""
    with suppress(OSError):
        process = Path("/proc", str(os.getppid()))
        for _ in range(2):  # there may be a proxy between them
            if (process / "comm").read_text().startswith(("mpiexec", "mpirun", "prterun")):
                return str((process / "fd/2").readlink()).startswith(("/dev/pts", "/dev/tty"))
            process = Path("/proc", (process / "stat").read_text().rpartition(")")[2].split()[1])
    return sys.stderr.isatty()
