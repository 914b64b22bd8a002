"""Running jobs, and reading what they wrote."""

import subprocess
import sys
from pathlib import Path

import polars as pl
import soundfile
from typer.testing import CliRunner

from spkrec_mpi.cli import app
from spkrec_mpi.experiment.run import Run
from spkrec_mpi.features.non_speech import remove_non_speech
from spkrec_mpi.logbook import PACKAGE, log_to_terminal
from spkrec_mpi.parallel.local import local_workers

STEPS = "spkrec_mpi.experiment.steps"
PROGRAMS = Path(sys.executable).parent
SMALL_JOB = """\
corpus = "corpus"
shard_seconds = 20

[features.mfcc]

[ubm]
components = 13
iterations = 3

[report]
page = false
"""
IDENTIFY = (
    "task=identify",
    "systems={gmm.components=4, svm={kind='frame-svm', frames=150}, "
    "klr={kind='frame-klr', frames=150}, sklr={kind='frame-sklr', frames=150, functions=40}}",
)


def run(job, out, *overrides, **options):
    with local_workers(1, STEPS) as workers:
        return Run(Path(job), out=out, overrides=overrides, **options).execute(workers)


def stages_to_run(job, out, *overrides, **options):
    with local_workers(1, STEPS) as workers:
        stages = Run(job, out=out, overrides=overrides, **options).preview(workers)
    return {stage: left for stage, _, left in stages if left}


def command(*arguments, ranks=None):
    launcher = [PROGRAMS / "mpiexec", "-n", ranks] if ranks else []
    return list(map(str, [*launcher, PROGRAMS / "spkrec", *arguments]))


def spkrec(*arguments, ranks=None, **options):
    words = command(*arguments, ranks=ranks)
    return subprocess.run(words, capture_output=True, text=True, timeout=600, **options)


def score_files(out):
    files = {str(path.relative_to(out)): path.read_bytes() for path in out.glob("scores/*/*")}
    assert files
    return files


def read_list(path):
    return pl.read_csv(path, separator="\t", infer_schema=False)


def rewrite(path, change):
    change(read_list(path)).write_csv(path, separator="\t")


def scores(out, name):
    rows = read_list(out / "scores" / f"{name}.tsv").rows()
    return {(model, segment): float(score) for model, segment, score in rows}


def cli(*arguments, fails=False):
    """A verb in this process; the log is its `stderr`."""
    handlers, level = PACKAGE.handlers, PACKAGE.level
    log_to_terminal()
    del PACKAGE.handlers[1:]  # the file of some earlier run
    try:
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    finally:
        PACKAGE.handlers, PACKAGE.level = handlers, level
    assert bool(result.exit_code) == fails, result.output
    return result


def read_speech(path):
    """Return the samples that front ends analyse, of a file at 8 kHz."""
    samples, rate = soundfile.read(path, dtype="float32")
    return remove_non_speech(samples - samples.mean(), rate).samples
