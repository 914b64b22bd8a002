"""What goes into the files of a run's folder."""

from importlib.metadata import version
from typing import Any

import polars as pl

from spkrec_mpi.data.corpus import Corpus
from spkrec_mpi.experiment.doubts import shares_tests
from spkrec_mpi.experiment.job import Job
from spkrec_mpi.experiment.planning import Results
from spkrec_mpi.experiment.reporting import Reporting
from spkrec_mpi.experiment.results import scores_in
from spkrec_mpi.report.columns import described
from spkrec_mpi.report.folder import FORMAT_VERSION
from spkrec_mpi.report.page import Report, Rows, sheet


def summarise(
    job: Job,
    title: str,
    corpus: Corpus,
    results: Results,
    reporting: Reporting,
    grid: Rows,
    warnings: list[str],
) -> dict[str, Any]:
    """The content of `metrics.json`."""
    fusions, sets = job.all_fusions(), dict[str, Any]()
    for name, systems in results.items():
        trials, sets[name] = corpus.sets[name].trials, {}
        fitted = {
            one["system"]
            for one in grid
            if one["chosen"] and shares_tests(corpus, name, one["set"])
        }
        for fusion, one in fusions.items():
            trained = one.rule.needs_training and shares_tests(corpus, name, one.train)
            fitted |= {fusion} if trained or fitted & set(job.inputs(one)) else set()
        for system, scores in systems.items():
            sets[name][system] = {"trials": len(trials)}
            if scores.metrics:
                sets[name][system] |= {
                    "targets": trials["target"].sum(),
                    **scores.figures(),
                    "calibrated": system in fusions and fusions[system].rule.is_calibrated,
                    "trained_on_this_set": system in fitted,
                    "leaks": reporting.list_leaks(name),
                    **reporting.intervals(name, system),
                }
    return {
        "format_version": FORMAT_VERSION,
        "spkrec_mpi": version("spkrec-mpi"),
        "task": job.task,
        "corpus": title,
        "costs": job.report.costs.model_dump(),
        "thresholds": job.report.thresholds,
        "sets": sets,
        "grid": _mark_grid(grid, reporting),
        "leaks": reporting.leaks,
        "warnings": warnings,
    }


def _mark_grid(grid: Rows, reporting: Reporting) -> Rows:
    return [{**row, "leaks": reporting.list_leaks(row["set"])} for row in grid]


def result_files(
    corpus: Corpus, results: Results, reporting: Reporting, grid: Rows, resolved: str
) -> dict[str, bytes | pl.DataFrame]:
    files: dict[str, bytes | pl.DataFrame] = {"resolved.toml": resolved.encode()}
    for name, systems in results.items():
        for system, one in systems.items():
            scores = scores_in(one.scores) + 0  # which turns -0.0 into 0.0
            rows = corpus.sets[name].trials.select("model", "segment", score=scores)
            files[f"scores/{name}/{system}.tsv"] = rows
    for name, plot in reporting.plots.items():
        if "png" in (images := plot.read()):
            files[f"{name}.png"] = images["png"].tobytes()
    if grid:
        grid = _mark_grid(grid, reporting)
        files["grid.tsv"] = sheet([{**one, "settings": described(one["settings"])} for one in grid])
    return files


def report_files(
    title: str, summary: dict[str, Any], reporting: Reporting, trace: pl.DataFrame, resolved: str
) -> dict[str, bytes | pl.DataFrame]:
    plots = {
        name: {kind: image.tobytes() for kind, image in plot.read().items()}
        for name, plot in reporting.plots.items()
    }
    looks = reporting.main, reporting.tested, plots, reporting.speakers()
    return Report(title, summary, *looks, trace, resolved).files()
