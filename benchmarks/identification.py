"""The identification job's SKLR beside LIBSVM, and sparseness by training size."""

import argparse
import subprocess
import time
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from benchmarks.tables import print_header, print_row
from benchmarks.timing import cpu_seconds
from benchmarks.whole_job import SPKREC
from spkrec_mpi.arrays import Array
from spkrec_mpi.estimators import SVM, SparseKLR
from spkrec_mpi.experiment.jobfile import JobFile, find_job
from spkrec_mpi.store import Shard


def run_sklr(corpus: str, settings: dict[str, object], out: Path) -> float:
    """The CPU seconds of the whole job, from audio to plots, with SKLR as its only system."""
    table = ", ".join(f"{key} = {value!r}" for key, value in settings.items())
    command = [*SPKREC, "identify", "--corpus", corpus, "--out", str(out)]
    start = cpu_seconds()
    subprocess.run([*command, "--set", f"systems = {{sklr = {{{table}}}}}"], check=True)
    return cpu_seconds() - start


def problem(first: Array, second: Array, per_cent: int = 100) -> tuple[Array, Array]:
    parts = [frames[: len(frames) * per_cent // 100] for frames in (first, second)]
    return np.vstack(parts), np.repeat([1, 0], list(map(len, parts)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--every", type=int, default=1, help="time LIBSVM on every nth pair only")
    arguments = parser.parse_args()
    threadpool_limits(1)
    systems = JobFile(find_job(Path("identify"))).job().systems
    svm, sklr = (systems[name].model_dump(exclude_unset=True) for name in ("svm", "sklr"))

    with TemporaryDirectory() as out:
        ours = run_sklr(arguments.corpus, sklr, Path(out))
        [path] = Path(out).glob("store/frame_pool/*.h5")
        pool = Shard(path.parent, path.stem).read()
        pairs = list(combinations(np.split(pool["frames"].copy(), pool["bounds"][1:-1]), 2))

    timed, start = pairs[:: arguments.every], time.process_time()
    for pair in timed:
        SVC(gamma=svm["gamma"], C=svm["C"], class_weight="balanced").fit(*problem(*pair))
    theirs = (time.process_time() - start) * len(pairs) / len(timed)
    print(f"\nCPU seconds for {len(pairs):,} pairs: SKLR's whole job {ours:.0f}, LIBSVM's training")
    print(f"{theirs:.0f} (from {len(timed):,} of them); a share of {ours / theirs:.2f}.")

    machines = {
        "SVM": SVM(gamma=svm["gamma"], C=svm["C"]),
        "SKLR, as in the job": SparseKLR(
            gamma=sklr["gamma"], C=sklr["C"], max_functions=sklr["functions"], tol=0
        ),
        "SKLR, stopping at a gain of 0.1 %": SparseKLR(gamma=sklr["gamma"], C=sklr["C"], tol=1e-3),
    }
    print_header("Sparseness % on this share of the frames", *machines)
    for per_cent in range(50, 101, 10):
        problems = [problem(*pair, per_cent) for pair in pairs[:: -(-len(pairs) // 10)]]
        kept = [
            [one.fit(x, y).n_functions_ / len(y) for x, y in problems] for one in machines.values()
        ]
        print_row(f"{per_cent} %", *(f"{100 - 100 * np.mean(shares):.1f}" for shares in kept))


if __name__ == "__main__":
    main()
