"""`spkrec eval`"""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from spkrec_mpi.cli.options import CFa, CMiss, Columns, Json, Key, KeyColumns, Preset, PTarget, verb


@verb
def evaluate(
    scores: Annotated[Path, Argument(help="Text, gzipped text or HDF5.")],
    key: Key = None,
    preset: Preset = None,
    p_target: PTarget = None,
    c_miss: CMiss = None,
    c_fa: CFa = None,
    threshold: Annotated[
        float | None, Option(metavar="T", help="Of the actual DCF; by default Bayes'.")
    ] = None,
    by: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Adds figures for each of its values.")
    ] = None,
    where: Annotated[
        list[str] | None, Option(metavar="COLUMN=VALUE,...", help="Keeps only those trials.")
    ] = None,
    against: Annotated[
        list[Path] | None, Option(metavar="SCORES", help="Another system, to compare with.")
    ] = None,
    intervals: Annotated[bool, Option("--intervals", help="By drawing speakers.")] = False,
    speakers: Annotated[
        Path | None, Option(metavar="FILE", help="Of the tests: a segments.tsv or an utt2spk.")
    ] = None,
    negate: Annotated[bool, Option("--negate", help="For scores that are distances.")] = False,
    columns: Columns = "",
    key_columns: KeyColumns = "",
    out: Annotated[Path | None, Option(metavar="DIR", help="For the plots and the report.")] = None,
    as_json: Json = False,
) -> None:
    """Measure anyone's scores: EER, DCF, Cllr and thresholds."""
    from spkrec_mpi.evaluation.measuring import Evaluation
    from spkrec_mpi.evaluation.presets import operating_points
    from spkrec_mpi.evaluation.speakers import speakers_of
    from spkrec_mpi.evaluation.systems import read_systems

    points = operating_points(preset, p_target, c_miss, c_fa)
    if out:
        from spkrec_mpi.evaluation.publishing import open_report_directory, publish  # slow to load

        report_directory = open_report_directory(out)
    systems = read_systems([scores, *(against or ())], key, columns, key_columns)
    trials = systems.trials(where or (), by or (), negate)
    draws = intervals or against or out or speakers
    found = speakers_of(trials, speakers, key) if draws else None
    evaluation = Evaluation(trials, points, threshold, found)
    if out:
        publish(evaluation, report_directory)
    if as_json:
        print(json.dumps(evaluation.summary(), indent=2))
    else:
        from spkrec_mpi.cli.tables import print_evaluation

        print_evaluation(evaluation, out)
