"""Feature mapping and NAP on a corpus whose files are put through simulated handsets."""

import argparse
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import soundfile
from scipy import signal

from benchmarks.comparison import Run
from benchmarks.tables import print_header, print_row
from spkrec_mpi.arrays import Array
from spkrec_mpi.data.audio import Clip, read_samples
from spkrec_mpi.parallel.batches import seed_of

RATE = 8000
JOB = """\
[features.mfcc]
[systems.gmm]
kind = "gmm-ubm"
[systems.svm]
[systems.svm-nap]
kind = "svm"
nap.rank = 64
[report]
by = ["handset"]
"""


class Handset(NamedTuple):
    band: tuple[int, int]
    resonance: int  # hertz
    drive: float  # into a soft clipper, as a carbon microphone has
    noise_db: float  # below the speech
    noise_pole: float  # of the noise's colour

    def heard(self, samples: Array, random: np.random.Generator) -> Array:
        samples = samples + 2 * signal.lfilter(*signal.iirpeak(self.resonance, 3, RATE), samples)
        samples = np.tanh(self.drive * samples / samples.std())
        samples = signal.sosfilt(
            signal.butter(3, self.band, "band", output="sos", fs=RATE), samples
        )
        noise = signal.lfilter([1], [1, -self.noise_pole], random.standard_normal(len(samples)))
        samples += noise * samples.std() / noise.std() * 10 ** (-self.noise_db / 20)
        return 0.9 * samples / abs(samples).max()


HANDSETS = {
    "electret": Handset((100, 3800), 2800, 0.01, 40, 0),
    "carbon": Handset((400, 3000), 1500, 0.7, 25, 0),
    "cordless": Handset((300, 2400), 900, 0.1, 20, -0.5),
    "car": Handset((250, 3500), 2200, 0.2, 10, 0.9),
}


def write_file(folder: Path, row: tuple[str, str, str]) -> None:
    segment, path, handset = row
    random = np.random.default_rng(seed_of(segment))
    heard = HANDSETS[handset].heard(read_samples(Clip(path), RATE), random)
    soundfile.write(folder / f"{segment}.wav", heard, RATE)


def write_corpus(source: Path, folder: Path) -> None:
    """A model's files share a handset. Every other file draws its own."""
    folder.mkdir(parents=True, exist_ok=True)
    read = partial(pl.read_csv, separator="\t", infer_schema=False)
    calls = {}
    for name in ("dev", "eval"):
        (folder / name).unlink(missing_ok=True)
        (folder / name).symlink_to((source / name).absolute())
        calls |= dict(read(source / name / "enrol.tsv").select("segment", "model").rows())
    rows, names = read(source / "segments.tsv"), list(HANDSETS)
    handsets = [names[seed_of(calls.get(one, one)) % len(names)] for one in rows["segment"]]
    files = zip(
        rows["segment"], (str(source / path) for path in rows["path"]), handsets, strict=True
    )
    with get_context("spawn").Pool() as pool:
        pool.map(partial(write_file, folder), files)
    rows = rows.with_columns(path=pl.col("segment") + ".wav", handset=pl.Series(handsets))
    rows.write_csv(folder / "segments.tsv", separator="\t")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/handsets"))
    arguments = parser.parse_args()
    corpus, job = arguments.out / "simulated-handsets", arguments.out / "handsets.toml"
    if not (corpus / "segments.tsv").exists():
        write_corpus(arguments.corpus, corpus)
    job.write_text(JOB)
    plain = Run(job, corpus, arguments.out, "plain")
    mapped = Run(job, corpus, arguments.out, "mapped", "mapping.by=handset")
    rows = {
        "GMM-UBM": ((plain, "gmm"), None),
        "with mapping": ((mapped, "gmm"), (plain, "gmm")),
        "SVM": ((plain, "svm"), None),
        "with mapping ": ((mapped, "svm"), (plain, "svm")),
        "with NAP": ((plain, "svm-nap"), (plain, "svm")),
        "with both": ((mapped, "svm-nap"), (plain, "svm")),
    }
    print_header(
        "EER %", "dev", "eval", "same handset", "different", "Change on eval (95 % interval)"
    )
    for name, ((run, system), base) in rows.items():
        conditions = run.figures("eval", system)["conditions"]
        figures = [run.figures(one, system) for one in ("dev", "eval")]
        figures += [conditions[f"{one} handset"] for one in ("same", "different")]
        change = run.change([system], base[0], [base[1]], "eer") if base else ""
        print_row(name.strip(), *(f"{100 * one['eer']:.2f}" for one in figures), change)


if __name__ == "__main__":
    main()
