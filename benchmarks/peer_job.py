"""The baseline job on one core, from PCM audio, beside the same job from the peers' stages (Linux).

The peers are spared much: what passes between their stages is not timed, one pass of statistics
serves both systems, and they neither fuse nor report. An SVM stands in for SKLR, which none has.
"""

import argparse
import json
import os
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import soundfile
from sklearn import config_context
from sklearn.svm import SVC

from benchmarks import plain
from benchmarks.kaldi import Kaldi
from benchmarks.stages import RELEVANCE, TOP, in_own_python
from benchmarks.timing import cpu_seconds
from benchmarks.whole_job import SPKREC
from spkrec_mpi.arrays import Array
from spkrec_mpi.models.gmm import Gmm
from spkrec_mpi.parallel import node
from spkrec_mpi.scoring.metrics import Costs, Ranked

COHORT, SUPERVECTOR_RELEVANCE = 300, 4
KALDI_MODELS = 5  # that Kaldi scores of each group; its time is then scaled to all


def as_pcm(corpus: Path, copy: Path) -> None:
    def decode(source: str, target: str) -> None:
        if source.endswith(".wav"):
            soundfile.write(target, *soundfile.read(source, dtype="int16"), "PCM_16")
        else:
            shutil.copyfile(source, target)

    shutil.copytree(corpus, copy, copy_function=decode)


class PeerJob:
    def __init__(self, corpus: Path, peers: Path, scratch: Path) -> None:
        self.seconds = Counter[str]()
        self._corpus, self._sidekit, self._scratch = corpus, peers / "sidekit", scratch
        self._kaldi = Kaldi(peers / "kaldi-mkl", scratch)
        self._segments = _read(corpus / "segments.tsv")
        self._background = self._segments.filter(part="background")

    def run(self) -> dict[str, float]:
        """Each system's EER on eval."""
        sets = {name: _read(self._corpus / name / "trials.tsv") for name in ("dev", "eval")}
        enrolled = pl.concat(_read(self._corpus / name / "enrol.tsv") for name in sets)
        trials = pl.concat(one.with_columns(set=pl.lit(name)) for name, one in sets.items())
        used = pl.concat(one["segment"] for one in (self._background, enrolled, trials))
        paths = self._segments.filter(pl.col("segment").is_in(used.implode()))
        self.seconds["Kaldi: features"], self._frames = self._kaldi.features(
            {name: self._corpus / path for name, path in paths.select("segment", "path").rows()}
        )
        self._train()
        trials = trials.join(self._segments.select("segment", "gender"), on="segment")
        scored = []
        for (gender,), own in trials.group_by("gender"):
            sessions = self._background.filter(gender=gender).group_by(
                "session", maintain_order=True
            )
            cohort = self._models(sessions.agg("segment").head(COHORT)["segment"].to_list())
            for _, some in own.group_by("set"):
                scored.append(self._score(some, enrolled, cohort))
        results = pl.concat(scored).filter(set="eval")
        is_target = (results["label"] == "target").to_numpy()
        return {
            name: Ranked(results[name].to_numpy(), is_target).evaluate(Costs())["eer"]
            for name in ("gmm", "svm")
        }

    def _train(self) -> None:
        segments = self._background["segment"].to_list()
        frames = np.vstack([self._frames[one] for one in segments])
        seconds, table = in_own_python(self._sidekit, "train", {"frames": frames}, self._scratch)
        self.seconds["SIDEKIT: UBM"] = seconds
        self._ubm = Gmm(table[:, 0], *np.hsplit(table[:, 1:], 2))
        self._impostors = self._supervectors(self._statistics([[one] for one in segments]))
        with self._timing("scikit-learn: SVMs"):
            self._gram = np.pad(self._impostors @ self._impostors.T, (0, 1)).astype(float)

    def _statistics(self, groups: Sequence[Sequence[str]]) -> Array:
        """[groups, Gaussians, 1 + dims]"""
        speech = [np.vstack([self._frames[one] for one in group]) for group in groups]
        given = {"frames": np.vstack(speech), "ends": np.cumsum(list(map(len, speech)))}
        given |= self._ubm.arrays()
        seconds, sums = in_own_python(self._sidekit, "statistics", given, self._scratch)
        self.seconds["SIDEKIT: statistics"] += seconds
        return sums

    def _offsets(self, sums: Array, relevance: float) -> Array:
        counts = sums[..., :1]
        return (sums[..., 1:] - counts * np.float32(self._ubm.means)) / (counts + relevance)

    def _supervectors(self, sums: Array) -> Array:
        scales = np.sqrt(self._ubm.weights[:, None] / self._ubm.variances, dtype="f")
        vectors = (self._offsets(sums, SUPERVECTOR_RELEVANCE) * scales).reshape(len(sums), -1)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def _models(self, groups: Sequence[Sequence[str]]) -> tuple[Array, Array]:
        """The adapted means, and the SVMs' weights with their biases last."""
        sums = self._statistics(groups)
        targets, count = self._supervectors(sums), len(self._gram)
        duals, biases = np.zeros((len(targets), count), np.float32), np.empty(len(targets), "f")
        with self._timing("scikit-learn: SVMs"), config_context(assume_finite=True):
            for at, products in enumerate(targets @ self._impostors.T):
                self._gram[-1] = self._gram[:, -1] = np.hstack([products, 1])
                fit = SVC(kernel="precomputed", C=100).fit(
                    self._gram, np.arange(count) == count - 1
                )
                duals[at, fit.support_], biases[at] = fit.dual_coef_[0], fit.intercept_[0]
            weights = duals[:, :-1] @ self._impostors + duals[:, -1:] * targets
        return self._ubm.means + self._offsets(sums, RELEVANCE), np.column_stack([weights, biases])

    def _score(
        self, trials: pl.DataFrame, enrolled: pl.DataFrame, cohort: tuple[Array, Array]
    ) -> pl.DataFrame:
        """Of one gender in one set, where every model meets nearly every test."""
        names, rows = np.unique(trials["model"].to_numpy(), return_inverse=True)
        tests, columns = np.unique(trials["segment"].to_numpy(), return_inverse=True)
        own = self._models([enrolled.filter(model=name)["segment"].to_list() for name in names])
        means, weights = map(np.concatenate, zip(own, cohort, strict=True))
        vectors = self._supervectors(self._statistics([[one] for one in tests]))
        with self._timing("scikit-learn: SVMs"):
            margins = weights[:, :-1] @ vectors.T + weights[:, -1:]
        ratios = self._ratios(means, [self._frames[one] for one in tests])
        for name, scores in ("gmm", ratios), ("svm", margins):
            others = scores[len(names) :]
            normalised = (scores - others.mean(0)) / others.std(0)
            trials = trials.with_columns(pl.Series(name, normalised[rows, columns]))
        return trials

    def _ratios(self, means: Array, tests: Sequence[Array]) -> Array:
        frames, ends = np.vstack(tests), np.cumsum(list(map(len, tests)))
        seconds, chosen = self._kaldi.select(self._ubm, frames, TOP)
        self.seconds["Kaldi: selection"] += seconds
        seconds, theirs = self._kaldi.score(self._ubm, means[:KALDI_MODELS], frames, chosen, 1)
        self.seconds["Kaldi: scoring"] += seconds * (1 + len(means))
        with self._timing("NumPy: scoring"):
            bank = plain.bank(self._ubm, means, np.float32)
            ratios = plain.frame_ratios(bank, frames, chosen.astype(np.int16))
        np.testing.assert_allclose(ratios[:, :KALDI_MODELS].mean(0, float), theirs, atol=1e-3)
        return np.array([one.mean(0) for one in np.split(ratios, ends[:-1])]).T

    @contextmanager
    def _timing(self, stage: str) -> Iterator[None]:
        start = cpu_seconds()
        yield
        self.seconds[stage] += cpu_seconds() - start


def _read(path: Path) -> pl.DataFrame:
    return pl.read_csv(path, separator="\t", infer_schema=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--peers", type=Path, default=Path("build/peers"))
    arguments = parser.parse_args()
    os.sched_setaffinity(0, {min(node.usable_cores())})
    node.prepare(node.common_instruction_set([node.this_node()]), "benchmarks.plain")
    with TemporaryDirectory() as folder:
        as_pcm(arguments.corpus, corpus := Path(folder, "corpus"))

        def our_seconds(out: Path) -> float:
            start, command = cpu_seconds(), [*SPKREC, "baseline", "--corpus", corpus, "--out", out]
            subprocess.run(command, check=True, capture_output=True)
            return cpu_seconds() - start

        before = our_seconds(out := Path(folder, "before"))
        errors = (job := PeerJob(corpus, arguments.peers, Path(folder))).run()
        after = our_seconds(Path(folder, "after"))
        figures = json.loads((out / "metrics.json").read_text())["sets"]["eval"]
    for stage, seconds in job.seconds.items():
        print(f"{stage:24}{seconds:8.1f} s")
    print(f"{'ours, before and after':24}{before:8.1f} s{after:8.1f} s")
    for scorer, other in ("Kaldi", "NumPy"), ("NumPy", "Kaldi"):
        total = job.seconds.total() - job.seconds[f"{other}: scoring"]
        ratio = 2 * total / (before + after)
        print(f"peers, {scorer} scoring    {total:8.1f} s: {ratio:.1f} times ours")
    print("EER on eval, theirs:", *(f"{name} {eer:.1%}" for name, eer in errors.items()))
    print("EER on eval, ours:", *(f"{name} {one['eer']:.1%}" for name, one in figures.items()))


if __name__ == "__main__":
    main()
