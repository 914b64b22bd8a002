"""The NIST-sized job on two cores beside its kernels' rates, and simulated on many ranks."""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import nist_job
from benchmarks.nist_job import BACKGROUND, COHORT, SIZES, Size
from benchmarks.simulation import replay
from benchmarks.tables import print_header, print_row
from benchmarks.timing import best_time
from benchmarks.whole_job import MPIEXEC, watch
from spkrec_mpi.experiment.trace import read_trace
from spkrec_mpi.kernels.rows import inner_products
from spkrec_mpi.models.gmm import Gmm, log_likelihood_ratios
from spkrec_mpi.models.linear import Impostors, against_the_rest, weight_vectors
from spkrec_mpi.systems.vector_machines import VectorSklr

CORES = 2


def ranks(count: int, module: str, *arguments: object) -> list[str]:
    return [MPIEXEC, "-n", str(count), sys.executable, "-m", module, *map(str, arguments)]


def predicted(ubm: Gmm, size: Size) -> float:
    """Seconds on two cores, if the kernels ran at their best rates and nothing else took time."""
    frames = nist_job.speech(nist_job.world(), "t0")
    selection, (selecting, _) = ubm.select(frames, 5), best_time(lambda: ubm.select(frames, 5))
    accumulating, statistics = best_time(lambda: ubm.statistics(frames))
    models = np.array([ubm.terms_of(ubm.adapted(statistics, 16))] * 100)
    scoring, _ = best_time(lambda: log_likelihood_ratios(models, [selection]))
    vectors = np.random.default_rng(0).standard_normal((BACKGROUND + 50, ubm.means.size), "f") / 145
    targets, others = np.split(vectors, [50])
    multiplying, gram = best_time(lambda: others @ others.T)
    products, _ = best_time(lambda: inner_products(targets, others))
    machine, usable = VectorSklr().machine(), np.ones(BACKGROUND, bool)
    training, _ = best_time(
        lambda: weight_vectors(
            targets,
            Impostors([others], gram, others[:0]),
            lambda at, kernel: against_the_rest(machine, kernel, usable, at),
        )
    )
    enrolled, pairs = size.models + COHORT, size.trials + size.tests * COHORT
    gmm = size.tests * selecting + enrolled * accumulating + pairs * scoring / 100
    sklr = (size.tests + enrolled + BACKGROUND) * accumulating + multiplying
    return (gmm + sklr + enrolled * training / 50 + pairs * products / 50 / BACKGROUND) / CORES


@contextmanager
def slowdowns(ubm: Gmm) -> Iterator[list[float]]:
    """How much slower than before the block the kernels run in it, every few seconds.

    A shared machine's speed drifts, and one core may slow the other.
    """
    frames, ended, found = nist_job.speech(nist_job.world(), "t0"), Event(), list[float]()
    models = np.array([ubm.terms_of(ubm)] * 100)

    def probe() -> float:
        start = time.thread_time()
        ubm.statistics(frames)
        log_likelihood_ratios(models, [ubm.select(frames, 5)])
        return time.thread_time() - start

    def keep_probing() -> None:
        while not ended.wait(4):
            found.append(min(probe(), probe()) / best)

    best = min(probe() for _ in range(3))
    (thread := Thread(target=keep_probing)).start()
    try:
        yield found
    finally:
        ended.set()
        thread.join()


def measure(folder: Path, size: Size) -> list[str]:
    nist_job.write_lists(folder, size)
    for phase in ("features", "ubm"):
        subprocess.run(ranks(CORES, "benchmarks.nist_job", folder, phase), check=True)
    plan, [ubm], scores = nist_job.plan_job(folder)
    kept = {task.key for task in plan.needed([ubm])}
    for task in plan.needed(scores):
        if task.shard and not task.source and task.key not in kept:
            task.shard.path.unlink(missing_ok=True)
    subprocess.run(["sync"], check=True)  # or writing the features would take the job's time
    least = predicted(Gmm(**ubm.read()), size)
    with slowdowns(Gmm(**ubm.read())) as slower:
        seconds, *megabytes = watch(ranks(CORES, "benchmarks.nist_job", folder, "scores"))
    predictions = (f"{one:.1f} ({seconds / one:.2f})" for one in (least, least * np.mean(slower)))
    return [f"{seconds:.1f}", *predictions, *(f"{one:.0f}" for one in megabytes)]


def simulate(folder: Path, training: Path) -> None:
    costs = json.loads(subprocess.check_output(ranks(8, "benchmarks.messages")))
    print(f"\nThe master hands out {costs['tasks_a_second']:,.0f} empty tasks a second.")
    handling, trip = (f"{1e6 * costs[name]:.0f} µs" for name in ("handling", "round_trip"))
    print(f"A message costs it {handling}, and a round trip takes {trip}.")
    plan, _, scores = nist_job.plan_job(folder)
    trace, ubm = (read_trace(path / "trace.tsv") for path in (folder / "scores", training))
    real = (trace["start"] + trace["seconds"]).max() - trace["start"].min()
    print(f"On two ranks, {len(trace):,} tasks really took {real:.1f} s.")
    print_header("Simulated seconds (efficiency)", "2 ranks", "64 ranks", "256 ranks")
    for name, rows in (("From the UBM on", trace), ("With the UBM's training", trace.vstack(ubm))):
        seconds, cells = dict(rows.select("task", "seconds").rows()), []
        tasks = [task for task in plan.needed(scores) if task.key in seconds]
        for count in (2, 64, 256):
            span = np.median([replay(tasks, max(count - 1, 2), seconds, costs) for _ in range(3)])
            cells.append(f"{span:.2f} ({100 * sum(seconds.values()) / span / count:.0f} %)")
        print_row(name, *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder for the 14 GB of features and results")
    threadpool_limits(1)
    with TemporaryDirectory() as scratch:
        root = (parser.parse_args().keep or Path(scratch)).absolute()
        predictions = "Predicted by the rates before it (ratio)", "By those during it"
        print_header("Size", "Seconds", *predictions, "Private MB", "With mapped files")
        for name, size in SIZES.items():
            print_row(name, *measure(root / name, size))
        simulate(root / "whole", root / "tenth/ubm")


if __name__ == "__main__":
    main()
