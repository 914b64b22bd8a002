"""`spkrec export`"""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from spkrec_mpi.cli.options import CFa, CMiss, Columns, KeyColumns, Preset, PTarget, Replace, verb


@verb
def export(
    scores: Annotated[Path, Argument(help="In any form that eval reads.")],
    to: Annotated[Literal["kaldi", "voxsrc", "nist", "nist08", "tsv"], Option(help="The form.")],
    out: Annotated[Path, Option(metavar="FILE", help="For the scores.")],
    trials: Annotated[
        Path | None, Option(metavar="FILE", help="A list whose trials, order and columns to take.")
    ] = None,
    underscores: Annotated[
        bool, Option("--underscores", help="In place of blanks and quotes in ids.")
    ] = False,
    key_out: Annotated[
        Path | None, Option(metavar="FILE", help="For the labels, in that form and with those ids.")
    ] = None,
    task: Annotated[
        str, Option(metavar="WORDS", help="The three words that begin each line of nist08.")
    ] = "short2 n short3",
    preset: Preset = None,
    p_target: PTarget = None,
    c_miss: CMiss = None,
    c_fa: CFa = None,
    columns: Columns = "",
    key_columns: KeyColumns = "",
    replace: Replace = False,
) -> None:
    """Write scores in NIST's, Kaldi's or VoxSRC's form."""
    from spkrec_mpi.evaluation.exporting import Form, export_file
    from spkrec_mpi.evaluation.presets import operating_points

    threshold = operating_points(preset, p_target, c_miss, c_fa)[0].threshold
    form = Form(to, task.split(), threshold, underscores)
    count = export_file(scores, trials, form, out, key_out, columns, key_columns, replace)
    print(
        f"Wrote {count:,} scores to {out}" + f", and their key to {key_out}" * bool(key_out) + "."
    )
