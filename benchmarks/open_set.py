"""How often `identify` accepts strangers and enrolled speakers, with libritel's 40 eval speakers.

python -m benchmarks.open_set LIBRITEL RUN
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.non_speech import open_empty_recogniser, read_table
from benchmarks.tables import print_header, print_row

ENROLMENT_FILE_COUNT = 5
STRANGER_STRIDE = 8
MEMBER_STRIDE = 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("run", type=Path)
    arguments = parser.parse_args()
    segments = read_table(arguments.corpus / "segments.tsv").sort("segment")
    segments = segments.with_columns(path=f"{arguments.corpus}/" + pl.col("path"))
    is_first_session = pl.col("session") == pl.col("session").first().over("speaker")
    members = segments.filter(part="eval")
    enrolment = members.filter(is_first_session).group_by("speaker", "gender").agg("path")
    tests = {
        "strangers (dev)": segments.filter(part="dev")[::STRANGER_STRIDE],
        "enrolled speakers, other sessions": members.filter(~is_first_session)[::MEMBER_STRIDE],
    }
    with open_empty_recogniser(arguments.run) as recogniser:
        for speaker, gender, paths in enrolment.rows():
            recogniser.enrol(speaker, *paths[:ENROLMENT_FILE_COUNT], gender=gender)
        print_header("Files of", "Count", "Accepted %", "At the 1:1 threshold %", "Wrong name")
        for name, rows in tests.items():
            verdicts = [recogniser.identify(path, 1)[0] for path in rows["path"]]
            accepted = np.array([verdict.accept for verdict in verdicts])
            one_to_one = np.array([verdict.score >= recogniser.threshold for verdict in verdicts])
            is_wrong = rows["speaker"].to_numpy() != [verdict.speaker for verdict in verdicts]
            rates = (f"{100 * decisions.mean():.1f}" for decisions in (accepted, one_to_one))
            print_row(name, len(rows), *rates, (accepted & is_wrong).sum())


if __name__ == "__main__":
    main()
