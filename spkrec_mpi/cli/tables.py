"""What the command prints."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Column, Table

from spkrec_mpi.report.columns import COLUMNS, LEAK_MARK, POINTS, Metric, described, format_marks
from spkrec_mpi.scoring.metrics import Costs, Rates

if TYPE_CHECKING:
    from spkrec_mpi.evaluation.measuring import Evaluation


def print_results(summary: dict[str, Any], out: Path) -> None:
    columns = COLUMNS[summary["task"]]

    def cells(figures: dict[str, Any]) -> list[str]:
        return [metric.text(figures) for metric in columns.values()]

    if grid := summary["grid"]:
        print(f"\nTuning on {grid[0]['set']}")
        tried = [
            (
                one["system"] + format_marks(one),
                "> " * one["chosen"] + described(one["settings"]),
                *cells(one),
            )
            for one in grid
        ]
        print_table(["system", "settings (> chosen)"], list(columns), tried)
    rows = [
        (name, system + format_marks(one), *cells(one))
        for name, systems in summary["sets"].items()
        for system, one in systems.items()
        if "targets" in one
    ]
    if rows:
        print(f"\nResults on {summary['corpus']}")
        print_table(["set", "system"], list(columns), rows)
        if summary["task"] == "verify":
            print(f"DCF at {Costs(**summary['costs'])}: normalised (unnormalised).")
            if summary["thresholds"]:
                print(f"Actual DCF and HTER at thresholds from {summary['thresholds']}.")
        if any("*" in row[1] for row in rows):
            print("* Trained or tuned on this set.")
        for name, descriptions in summary["leaks"].items():
            for description in descriptions.values():
                print(f"{LEAK_MARK} The figures of {name} may be too good: {description}.")
        print(f"DET plot: {out / 'det.png'}")
        if summary["task"] == "identify":
            print(f"Confusions: {out / 'confusion.png'}")
    if "report.html" in summary["files"]:
        print(f"Report: {out / 'report.html'}")
    print(f"Scores: {out / 'scores'}")


def print_evaluation(evaluation: Evaluation, out: Path | None) -> None:
    columns = {name: one for name, one in COLUMNS["verify"].items() if one.name != "hter"}
    columns["AUC"] = Metric("auc", digits=4)
    main, rows = evaluation.figures[evaluation.main], []
    for system, whole in evaluation.figures.items():
        for name, one in [(system, whole), *whole.get("conditions", {}).items()]:
            label, counts = name if one is whole else f"  {name}", (one["trials"], one["targets"])
            cells = (metric.text(one | {"calibrated": True}) for metric in columns.values())
            rows.append([label, *(f"{count:,}" for count in counts), *cells])
            if "eer_low" in one:
                intervals = (metric.interval(one) for metric in columns.values())
                rows.append(["    95 %", "", "", *intervals])
    print_table(["scores"], ["trials", "targets", *columns], rows)
    print(f"DCF at {evaluation.costs}: normalised (unnormalised).", *evaluation.remarks(), sep="\n")
    if "min_cprimary" in main:
        priors = " and ".join(f"{one.p_target:g}" for one in evaluation.points)
        print(
            f"C_primary, the mean over Ptar {priors}: "
            f"minimum {main['min_cprimary']:.3f}, actual {main['act_cprimary']:.3f}."
        )
    for system in evaluation.figures:
        _print_thresholds(evaluation, system)
    for other, gaps in evaluation.differences.items():
        _print_differences(evaluation.main, other, gaps, columns)
    if out:
        print(f"DET plot: {out / 'det.png'}\nReport: {out / 'report.html'}")


def _print_thresholds(evaluation: Evaluation, system: str) -> None:
    figures, rows = evaluation.figures[system], []
    for point, threshold in evaluation.short_thresholds(system).items():
        rates = (f"{100 * figures[f'{point}_{rate}']:.4f}" for rate in Rates._fields)
        rows.append([POINTS[point], threshold, *rates])
    accept = "accept up to" if system in evaluation.trials.negated else "accept from"
    print_table([f"thresholds of {system}"], [accept, "misses %", "false alarms %"], rows)


def _print_differences(
    main: str, other: str, gaps: dict[str, float], columns: dict[str, Metric]
) -> None:
    rows = [
        [heading, one.text(gaps), one.interval(gaps), f"{100 * gaps[f'{one.name}_better']:.1f}"]
        for heading, one in columns.items()
        if one.name in gaps
    ]
    print(f"A is {main}, and B is {other}. A negative difference favours A.")
    print_table([""], ["A minus B", "95 %", "A better in % of draws"], rows)


def print_preview(stages: Sequence[tuple[str, int, int]]) -> None:
    total = ("all", sum(done for _, done, _ in stages), sum(left for *_, left in stages))
    print_table(["stage"], ["stored", "to run"], [*stages, total])


def print_table(left: Sequence[str], right: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    numbers = (Column(name, justify="right") for name in right)
    table = Table(*left, *numbers, box=SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*map(str, row))
    Console(markup=False, emoji=False, highlight=False, width=1000).print(table)
