"""An embeddings job of VoxCeleb1-E's size on one core, beside its matrix products in NumPy."""

import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

VECTORS, DIMS, TRIALS, COHORT, SPEAKERS = 150_000, 256, 580_000, 6000, 1250
TESTS = VECTORS - COHORT
SETTINGS = (f"cohort.size={COHORT}", "cohort.top=300", "systems={cosine.norm='as'}")


def write_corpus(folder: Path) -> None:
    """Every file outside the cohort is a model and a test, and half of the trials are targets."""
    random = np.random.default_rng(0)
    owners = np.append(np.arange(TESTS) % SPEAKERS, SPEAKERS + np.arange(COHORT))
    means = random.standard_normal((SPEAKERS + COHORT, DIMS), np.float32)
    vectors = means[owners] + 1.8 * random.standard_normal((VECTORS, DIMS), np.float32)
    ids = pl.Series([f"id{owner:05}/video{at:06}/00001.wav" for at, owner in enumerate(owners)])
    np.savez(folder / "embeddings.npz", ids=ids.to_list(), vectors=vectors)
    turns, models = np.divmod(np.arange(TRIALS), TESTS)
    steps = SPEAKERS * (1 + turns) + turns % 2 * random.integers(1, SPEAKERS, TRIALS)
    tests = (models + steps) % TESTS
    labels = np.where(owners[models] == owners[tests], "target", "nontarget")
    parts = np.where(owners < SPEAKERS, "eval", "background")
    lists = {
        "segments.tsv": {"segment": ids, "speaker": owners, "part": parts},
        "eval/enrol.tsv": {"model": ids[:TESTS], "segment": ids[:TESTS]},
        "eval/trials.tsv": {"model": ids[models], "segment": ids[tests], "label": labels},
    }
    (folder / "eval").mkdir()
    for name, columns in lists.items():
        pl.DataFrame(columns).write_csv(folder / name, separator="\t")


def floor(folder: Path) -> tuple[float, float]:
    """Seconds to read the files; and for models and tests by the cohort, and the trials."""
    start = time.perf_counter()
    with np.load(folder / "embeddings.npz") as stored:
        _, vectors = stored["ids"], stored["vectors"]
    for path in folder.glob("**/*.tsv"):
        [line.split("\t") for line in path.read_text().splitlines()]
    read, room = time.perf_counter(), np.empty((1000, COHORT), np.float32)
    for at in [*range(0, TESTS, len(room))] * 2:
        np.matmul(vectors[at : at + len(room)], vectors[TESTS:].T, room)
    for pairs in np.random.default_rng(0).integers(TESTS, size=(TRIALS // 1000, 2, 1000)):
        np.einsum("ij,ij->i", *vectors[pairs])
    return read - start, time.perf_counter() - read


def main() -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    threadpool_limits(1)
    print(f"{'':14}{'reading':>8}{'products':>10}{'job':>7}{'ratio':>7}{'MB':>7}")
    with TemporaryDirectory() as scratch:
        write_corpus(corpus := Path(scratch))
        for name, page in (("with the page", "true"), ("without", "false")):
            options = [
                word for one in (*SETTINGS, f"report.page={page}") for word in ("--set", one)
            ]
            command = [sys.executable, "-m", "spkrec_mpi", "run", "embeddings", "--corpus", scratch]
            (reading, products), start = floor(corpus), time.perf_counter()
            with TemporaryDirectory() as out:
                subprocess.run([*command, "--out", out, *options], check=True, capture_output=True)
                seconds = time.perf_counter() - start
            ratio = seconds / (reading + products)
            most = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000
            print(f"{name:14}{reading:8.1f}{products:10.1f}{seconds:7.1f}{ratio:7.2f}{most:7.0f}")


if __name__ == "__main__":
    main()
