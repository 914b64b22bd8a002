"""`spkrec run`"""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

if TYPE_CHECKING:
    from spkrec_mpi.parallel.workers import Workers


def run(
    job: Annotated[
        Path, Argument(help="A TOML file, or a shipped job: best, baseline, classic, ...")
    ],
    corpus: Annotated[
        Path | None, Option(metavar="DIR", help="The corpus, instead of the job's own.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="For the results; by default runs/JOB-CORPUS.")
    ] = None,
    store: Annotated[
        Path | None, Option(metavar="DIR", help="For finished work; by default OUT/store.")
    ] = None,
    processes: Annotated[
        int | None,
        Option("-j", min=1, max=1024, metavar="N", help="Processes without MPI; one a core."),
    ] = None,
    overrides: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Changes a key of the job.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only checks, and shows what is stored and what would run.")
    ] = False,
) -> None:
    """Run a job: alone, under mpirun or under srun. Run it again to resume."""
    from spkrec_mpi.parallel.launch import launch

    team: list[Workers] = []

    def master(workers: Workers) -> None:
        from spkrec_mpi.cli.tables import print_preview, print_results
        from spkrec_mpi.experiment.run import Run

        experiment = Run(job, corpus, out, store, overrides or ())
        team.append(workers)
        if dry_run:
            print_preview(experiment.preview(workers))
        else:
            print_results(experiment.execute(workers), experiment.out)

    status = launch(master, "spkrec_mpi.experiment.steps", processes)
    if any(not future.done() for workers in team for future in workers.busy):
        os._exit(status)  # or Python would wait for that thread
    raise Exit(status)
