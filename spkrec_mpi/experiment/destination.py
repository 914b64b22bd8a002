"""What a run is about to write, and whether its default directory is free for its corpus."""

import tomllib
from pathlib import Path

from spkrec_mpi.errors import UserError
from spkrec_mpi.experiment.job import Job
from spkrec_mpi.report.folder import RUN_FILES, list_report_files

# The names in `report.plots`, which is slow to load, by task.
PLOT_NAMES = {
    "verify": ["det", "histograms", "bayes-error", "tippett"],
    "identify": ["det", "confusion"],
}


def list_run_files(job: Job, has_grid: bool) -> list[str]:
    """Return the files outside the store that `job` may write, append to or delete."""
    systems = [name for name, *_ in job.scorers()] + list(job.all_fusions())
    names = [*RUN_FILES, "det.png"]
    names += [f"scores/{set_name}/{system}.tsv" for set_name in job.sets for system in systems]
    if job.task == "identify":
        names.append("confusion.png")
    if has_grid:
        names.append("grid.tsv")
    if job.report.page:
        names += list_report_files(PLOT_NAMES[job.task], ["results", "speakers", "times"])
    return names


def check_same_corpus(run_directory: Path, corpus_directory: Path | None) -> None:
    """Raise UserError if `run_directory` holds a run on another corpus that still exists."""
    try:
        resolved_job = tomllib.loads((run_directory / "resolved.toml").read_text("utf-8"))
        earlier_corpus = run_directory / resolved_job["corpus"]
    except OSError, ValueError, KeyError, TypeError:
        return
    if not earlier_corpus.is_dir():
        return
    if corpus_directory is not None and not corpus_directory.is_dir():
        return  # reading the corpus reports that
    if corpus_directory is None or not earlier_corpus.samefile(corpus_directory):
        raise UserError(
            f"{run_directory}: holds a run on another corpus, {earlier_corpus}; give this run its "
            f"own --out, or add --out {run_directory} to replace that run"
        )
