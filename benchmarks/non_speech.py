"""Accept rates when every enrolment and test file holds the same non-speech sound.

    python -m benchmarks.non_speech write LIBRITEL CORPUS [--part dev]
    spkrec run JOB --corpus CORPUS --out RUN --set report.page=false
    python -m benchmarks.non_speech run CORPUS RUN
    python -m benchmarks.non_speech verify CORPUS RUN [--sets PATTERN]

The corpus has libritel's background and dev, and a trial set for each sound, plain and through GSM.
`run` reads a run's scores. `verify` enrols the sets' speakers with any run's system.
"""

import argparse
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np
import polars as pl
import soundfile
from threadpoolctl import threadpool_limits

from benchmarks.sounds import RATE, apply_gsm, generate_sounds
from benchmarks.tables import print_header, print_row
from spkrec_mpi.arrays import Array
from spkrec_mpi.trained import Recogniser

SPEAKERS_PER_GENDER = 8
ENROLMENT_FILE_COUNT = 3
TEST_FILE_COUNT = 4
CLEAN = "clean"
CODINGS = ("plain", "gsm")
MAX_FALSE_ACCEPT_RISE = 1  # points
MAX_TRUE_ACCEPT_FALL = 10


def read_table(path: Path) -> pl.DataFrame:
    return pl.read_csv(path, separator="\t", infer_schema=False)


def select_segments(segments: pl.DataFrame) -> pl.DataFrame:
    """Return some speakers' segments, with `is_enrolment` for those of their first session."""
    session_rank = pl.col("session").rank("dense").over("speaker")
    rows = segments.filter(pl.col("session").n_unique().over("speaker") > 1, session_rank <= 2)
    rows = rows.filter(pl.col("speaker").rank("dense").over("gender") <= SPEAKERS_PER_GENDER)
    rows = rows.sort("segment").with_columns(is_enrolment=session_rank == 1)
    file_count = pl.when("is_enrolment").then(ENROLMENT_FILE_COUNT).otherwise(TEST_FILE_COUNT)
    return rows.filter(pl.int_range(pl.len()).over("session") < file_count)


def write_set(corpus: Path, rows: pl.DataFrame, sound: str, coding: str) -> pl.DataFrame:
    """Insert the sound before, inside or after each file, and return the new segments."""
    name = f"{sound} {coding}"
    (corpus / name).mkdir(parents=True)
    inserted = generate_sounds(np.random.default_rng(0)).get(sound, np.empty(0))
    for index, (segment, path) in enumerate(rows.select("segment", "path").rows()):
        samples = soundfile.read(path)[0]
        samples = np.insert(samples, len(samples) * (index % 3) // 2, inserted)
        samples = apply_gsm(samples) if coding == "gsm" else samples
        encoded = BytesIO()  # soundfile would wait for the disk after each file
        soundfile.write(encoded, samples.clip(-1, 1), RATE, format="WAV")
        (corpus / name / f"{segment}.wav").write_bytes(encoded.getvalue())
    rows = rows.with_columns(segment=f"{name}/" + pl.col("segment"))
    rows = rows.with_columns(path=pl.col("segment") + ".wav")
    enrolment = rows.filter("is_enrolment").select("segment", "gender", model="speaker")
    models = enrolment.select("model", "gender").unique(maintain_order=True)
    trials = models.join(rows.filter(~pl.col("is_enrolment")), on="gender")
    trials = trials.select("model", "segment", label=pl.col("model") == pl.col("speaker"))
    enrolment.drop("gender").write_csv(corpus / name / "enrol.tsv", separator="\t")
    trials.sort("segment", "model").write_csv(corpus / name / "trials.tsv", separator="\t")
    return rows.drop("is_enrolment")


def write_corpus(source: Path, corpus: Path, part: str) -> None:
    segments = read_table(source / "segments.tsv").drop("seconds")
    segments = segments.with_columns(path=f"{source.absolute()}/" + pl.col("path"))
    rows = select_segments(segments.filter(part=part))
    sounds = [CLEAN, *generate_sounds(np.random.default_rng(0))]
    sets = [write_set(corpus, rows, sound, coding) for sound in sounds for coding in CODINGS]
    training = segments.filter(pl.col("part").is_in(["background", "dev"]))
    pl.concat([training, *sets]).write_csv(corpus / "segments.tsv", separator="\t")
    shutil.copytree(source / "dev", corpus / "dev", copy_function=shutil.copyfile)
    (corpus / "dev").chmod(0o755)


def read_run_decisions(corpus: Path, run: Path, name: str) -> Array:
    threshold = json.loads((run / "metrics.json").read_text())["sets"][name]["fusion"]["threshold"]
    scores = read_table(run / "scores" / name / "fusion.tsv")["score"].cast(float)
    return scores.to_numpy() >= threshold


@contextmanager
def open_empty_recogniser(run: Path) -> Iterator[Recogniser]:
    """Yield a recogniser on a linked copy of the run's system, without its speakers."""
    with tempfile.TemporaryDirectory(dir=run) as scratch, threadpool_limits(1):
        ignore = shutil.ignore_patterns("speakers", ".lock")
        system = Path(scratch, "system")
        shutil.copytree(run / "system", system, ignore=ignore, copy_function=os.link)
        yield Recogniser(system)


def compute_verify_decisions(corpus: Path, run: Path, name: str) -> Array:
    """Score each test against all the set's speakers, and decide at the threshold of `verify`."""
    genders = dict(read_table(corpus / "segments.tsv").select("speaker", "gender").rows())
    trials = read_table(corpus / name / "trials.tsv")
    with open_empty_recogniser(run) as recogniser:
        enrolment = read_table(corpus / name / "enrol.tsv").group_by("model").agg("segment")
        for model, segments in enrolment.rows():
            paths = [corpus / f"{segment}.wav" for segment in segments]
            recogniser.enrol(model, *paths, gender=genders[model])
        scores = {
            (verdict.speaker, segment): verdict.score
            for segment in trials["segment"].unique()
            for verdict in recogniser.identify(corpus / f"{segment}.wav", len(enrolment))
        }
    trial_scores = [scores[trial] for trial in trials.select("model", "segment").rows()]
    return np.array(trial_scores) >= recogniser.threshold


def report_rates(corpus: Path, decisions: dict[str, Array]) -> bool:
    """Print the rates, and return whether all are within the limits."""
    is_target = (read_table(corpus / f"{CLEAN} plain/trials.tsv")["label"] == "true").to_numpy()
    print(f"{is_target.sum()} target and {(~is_target).sum()} non-target trials in each set")
    print_header("Set", "false accepts %", "true accepts %", "")
    passed = True
    for name, accepted in decisions.items():
        clean = decisions[f"{CLEAN} {name.split()[-1]}"]
        change = 100 * (accepted.astype(int) - clean)
        is_within_limits = (
            change[~is_target].mean() <= MAX_FALSE_ACCEPT_RISE
            and -change[is_target].mean() <= MAX_TRUE_ACCEPT_FALL
        )
        passed &= is_within_limits
        rates = (f"{100 * accepted[rows].mean():.1f}" for rows in (~is_target, is_target))
        print_row(name, *rates, "" if is_within_limits else "MISSED")
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["write", "run", "verify"])
    parser.add_argument("paths", type=Path, nargs=2)
    parser.add_argument("--part", default="eval", help="whose speakers `write` takes")
    parser.add_argument("--sets", default="", help="a regular expression that selects sets")
    arguments = parser.parse_args()
    if arguments.action == "write":
        write_corpus(*arguments.paths, arguments.part)
        return
    corpus, run = arguments.paths
    names = sorted(path.parent.name for path in corpus.glob("* */trials.tsv"))
    names = [name for name in names if re.search(arguments.sets, name) or name.startswith(CLEAN)]
    decide = read_run_decisions if arguments.action == "run" else compute_verify_decisions
    with ProcessPoolExecutor() as pool:
        decisions = dict(zip(names, pool.map(partial(decide, corpus, run), names), strict=True))
    raise SystemExit(not report_rates(corpus, decisions))


if __name__ == "__main__":
    main()
