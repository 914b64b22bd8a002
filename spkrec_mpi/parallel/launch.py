"""Chooses between MPI and local processes by how the program was started."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from spkrec_mpi.errors import UserError, exit_status
from spkrec_mpi.parallel.local import local_workers
from spkrec_mpi.parallel.node import usable_cores
from spkrec_mpi.parallel.workers import Workers

# Not SLURM_NTASKS: a batch script's plain commands have that too.
SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")
PATIENCE = 15  # seconds without a sign of life from a host that has work


def launch(master: Callable[[Workers], None], module: str, processes: int | None = None) -> int:
    """Calls `master` once, with workers that have `module` loaded; returns the exit status."""
    launched = _first_set(SIZE_VARIABLES)
    status = 0

    def start() -> None:
        nonlocal status
        if launched == 1 or (launched is None and "PMIX_RANK" not in os.environ):
            with local_workers(processes or launched or len(usable_cores()), module) as workers:
                master(workers)
            return
        try:
            run_ranks = _load_mpi(launched)
        except UserError:
            if not _first_set(RANK_VARIABLES):
                raise
            time.sleep(3)  # the first rank tells why, before our exit has it killed
            status = 1
        else:
            status = run_ranks(master, module)

    return exit_status(start) or status


def mpi_library() -> str:
    """Its name and version, found without starting it."""
    import mpi4py

    mpi4py.rc.initialize = False
    with _loading_mpi():
        from mpi4py import MPI
    return " ".join(MPI.Get_library_version().splitlines()[0].partition(",")[0].split())


@contextmanager
def _loading_mpi() -> Iterator[None]:
    try:
        yield
    except (ImportError, RuntimeError) as error:
        remedy = "Load your site's MPI, or pip install 'spkrec-mpi[mpich]'"
        raise UserError(f"{str(error).splitlines()[0]}. {remedy}") from None


def _first_set(names: Sequence[str]) -> int | None:
    return next((int(os.environ[name]) for name in names if name in os.environ), None)


def _load_mpi(launched: int | None) -> Callable[[Callable[[Workers], None], str], int]:
    with _loading_mpi():
        from spkrec_mpi.parallel.mpi import WORLD, run_ranks
    if launched not in (None, WORLD.size):
        raise UserError(
            f"the launcher started {launched} ranks, but the MPI library sees {WORLD.size}: "
            "they do not belong together. Use the library's own mpiexec, or srun --mpi=pmi2 "
            "(MPICH) or srun --mpi=pmix (Open MPI)"
        )
    if not (patience := os.environ.get("SPKREC_PATIENCE", str(PATIENCE))).isdecimal():
        raise UserError(f"SPKREC_PATIENCE is {patience!r}, and not a whole number of seconds")
    return partial(run_ranks, int(patience))
