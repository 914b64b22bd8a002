"""The plots and the report of a run, for scores from elsewhere."""

from importlib.metadata import version
from pathlib import Path

from spkrec_mpi.errors import UserError
from spkrec_mpi.evaluation.measuring import Evaluation
from spkrec_mpi.report.folder import FORMAT_VERSION, RunFolder, list_report_files
from spkrec_mpi.report.images import Panel
from spkrec_mpi.report.page import Report, Rows
from spkrec_mpi.report.plots import PLOTS, plotted
from spkrec_mpi.scoring.metrics import errors_by_speaker


def open_report_directory(output_directory: Path) -> RunFolder:
    """Check, before any work, that `publish` would replace nothing but an earlier evaluation."""
    directory = RunFolder(output_directory)
    if directory.holds_run():
        raise UserError(
            f"{output_directory}: holds a run, whose results would be replaced; use another --out"
        )
    directory.check_replaceable(["det.png", *list_report_files(PLOTS, ["results", "speakers"])])
    return directory


def publish(evaluation: Evaluation, folder: RunFolder) -> None:
    trials, main = evaluation.trials, evaluation.main
    marks = {"calibrated": True, "trained_on_this_set": False}
    summary = {
        "format_version": FORMAT_VERSION,
        "spkrec_mpi": version("spkrec-mpi"),
        "task": "verify",
        "corpus": trials.name,
        "costs": evaluation.costs.model_dump(),
        "thresholds": None,
        "sets": {trials.name: {name: one | marks for name, one in evaluation.figures.items()}},
        "grid": [],
        "differences": evaluation.differences,
        "remarks": evaluation.remarks(),
    }
    thresholds = evaluation.thresholds
    panels = [Panel(trials.name, trials.is_target, trials.scores, thresholds)]
    formats = {kind: ["svg", "pdf"] for kind in PLOTS} | {"det": ["svg", "pdf", "png"]}
    plots = {one: plotted(one, main, panels, main, evaluation.costs, formats[one]) for one in PLOTS}
    report = Report(main, summary, main, [trials.name], plots, _speakers(evaluation))
    files = {"det.png": plots["det"]["png"], **report.files()}
    folder.claim()
    folder.publish(files, summary | {"files": list(files)})


def _speakers(evaluation: Evaluation) -> Rows:
    trials, speakers = evaluation.trials, evaluation.speakers
    if not (speakers and speakers.names):
        return []
    errors = errors_by_speaker(trials.scores[evaluation.main], trials.is_target, speakers.of_trials)
    return [
        {"set": trials.name, "speaker": speakers.names[at]}
        | {name: column[at].item() for name, column in errors.items()}
        for at in (-errors["share"]).argsort(kind="stable")
    ]
