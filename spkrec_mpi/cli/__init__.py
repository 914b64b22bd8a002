"""The `spkrec` command. Verbs import what they need when called, so that help comes at once."""

import os
from typing import Annotated

import typer

from spkrec_mpi.cli.clean import clean
from spkrec_mpi.cli.enrol import enrol
from spkrec_mpi.cli.evaluate import evaluate
from spkrec_mpi.cli.export import export
from spkrec_mpi.cli.fuse import fuse
from spkrec_mpi.cli.identify import identify
from spkrec_mpi.cli.prepare import prepare
from spkrec_mpi.cli.run import run
from spkrec_mpi.cli.speakers import speakers
from spkrec_mpi.cli.verify import verify
from spkrec_mpi.logbook import log_to_terminal
from spkrec_mpi.parallel import stopping

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (prepare, run, evaluate, fuse, export, enrol, verify, identify, speakers, clean):
    app.command("eval" if command is evaluate else None)(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("spkrec-mpi"))
        raise typer.Exit


def _print_mpi(asked: bool) -> None:
    if asked:
        from spkrec_mpi.errors import exit_status
        from spkrec_mpi.parallel.launch import mpi_library

        raise typer.Exit(exit_status(lambda: print(mpi_library())))


@app.callback()
def spkrec(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, is_eager=True)] = False,
    __: Annotated[
        bool,
        typer.Option("--mpi", callback=_print_mpi, is_eager=True, help="Names the MPI library."),
    ] = False,
) -> None:
    """Speaker-recognition evaluation from audio to a DET plot."""


def main() -> None:
    # Before BLAS loads: its idle threads would spin on the other ranks' cores.
    for library in ("OPENBLAS_NUM", "OMP_NUM", "MKL_NUM", "VECLIB_MAXIMUM"):
        os.environ[f"{library}_THREADS"] = "1"
    stopping.listen()
    log_to_terminal()
    app(prog_name="spkrec")
