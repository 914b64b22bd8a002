"""Each verb from a cold start, and the Python API, on a finished run with dev and eval sets."""

import argparse
import logging
import shutil
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.whole_job import MPIEXEC, SPKREC
from spkrec_mpi.parallel import node
from spkrec_mpi.trained import Recogniser

SPEAKERS = 100  # among whom to identify


def report(name: str, work: Callable[[], object]) -> None:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    print(f"{name:32}{min(times):8.3f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument(
        "corpus", type=Path, help="the run's, with a folder for each speaker in audio/"
    )
    run, corpus = vars(parser.parse_args()).values()
    folders = sorted(corpus.glob("audio/*"))[:SPEAKERS]
    first, second = sorted(corpus.glob("audio/*/*"))[:2]
    key, fused = corpus / "eval/trials.tsv", run / "scores/eval/fusion.tsv"
    systems = sorted(set(run.glob("scores/eval/*.tsv")) - {fused})[:2]
    with TemporaryDirectory() as folder:
        shutil.copytree(run / "system", system := Path(folder, "system"))
        out = Path(folder, "out")

        def command(*words: object, launcher: tuple[str, ...] = ()) -> None:
            shutil.rmtree(out, ignore_errors=True)
            out.mkdir()
            argv = [*launcher, SPKREC[0], *map(str, words)]
            subprocess.run(argv, check=True, capture_output=True, stdin=subprocess.DEVNULL)

        node.prepare(node.common_instruction_set([node.this_node()]), "spkrec_mpi.trained")
        logging.disable(logging.WARNING)  # that some of these speakers trained the system
        recogniser = Recogniser(system)
        for at, speaker in enumerate(folders):
            recogniser.enrol(f"speaker {at}", min(speaker.iterdir()), replace=True)
        report("Python: enrol", partial(recogniser.enrol, "speaker 0", first, replace=True))
        report("Python: verify", partial(recogniser.verify, "speaker 0", second))
        report("Python: identify", partial(recogniser.identify, second))
        for words in (
            ["--help"],
            ["enrol", system, "speaker 0", first, "--replace"],
            ["verify", system, "speaker 0", second],
            ["identify", system, second],
            ["eval", fused, key],
            ["fuse", *systems, "--key", key, "--out", out / "fused.tsv"],
            ["export", fused, "--to", "kaldi", "--out", out / "scores"],
            ["prepare", corpus / "audio", "--out", out],
            ["clean", run, "--yes"],
            ["run", "demo", "--out", out],
        ):
            report(f"spkrec {words[0]}", partial(command, *words))
        report("mpiexec -n 3 spkrec run", partial(command, *words, launcher=(MPIEXEC, "-n", "3")))


if __name__ == "__main__":
    main()
