"""`spkrec fuse`"""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from spkrec_mpi.cli.options import Columns, KeyColumns, Replace, verb


@verb
def fuse(
    scores: Annotated[list[Path], Argument(help="A file for each system; one is only calibrated.")],
    out: Annotated[Path, Option(metavar="FILE", help="For the fused scores.")],
    key: Annotated[
        Path | None,
        Option(metavar="FILE", help="The trials to train on; by default the scores' own labels."),
    ] = None,
    apply: Annotated[
        list[Path] | None,
        Option(metavar="SCORES", help="Fuses these instead: --apply A --apply B, in order."),
    ] = None,
    kind: Annotated[
        Literal["auto", "logistic", "spline", "weighted", "average", "maximum"],
        Option(help="auto takes spline where it clearly beats logistic."),
    ] = "auto",
    inputs: Annotated[
        Literal["raw", "platt", "isotonic"], Option(help="Calibrates each system first.")
    ] = "raw",
    calibration: Annotated[
        Literal["platt", "isotonic", "none"], Option(help="Of the result.")
    ] = "platt",
    prior: Annotated[
        float, Option(min=1e-6, max=1 - 1e-6, metavar="P", help="Of a target, in training.")
    ] = 0.1,
    columns: Columns = "",
    key_columns: KeyColumns = "",
    replace: Replace = False,
    keep_order: Annotated[
        bool, Option("--keep-order", help="Skips the check that --apply files are in order.")
    ] = False,
) -> None:
    """Fuse and calibrate anyone's scores."""
    from spkrec_mpi.evaluation.fusing import fuse_files
    from spkrec_mpi.scoring.fusion import Rule

    rule = Rule(kind, (), prior, inputs, calibration)
    messages = fuse_files(
        rule, scores, key, apply or (), out, columns, key_columns, replace, keep_order
    )
    print(*messages, sep="\n")
