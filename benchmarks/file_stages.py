"""The stages on users' files: shorten, and metrics from arrays and from text."""

import json
import subprocess
import sys
from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

from benchmarks import plain
from benchmarks.stages import Run, Stage, Stages, largest_error
from benchmarks.timing import best_time
from spkrec_mpi.arrays import Array
from spkrec_mpi.data import audio
from spkrec_mpi.data.sphere import decompress_file
from spkrec_mpi.data.voices import RATE, Voice
from spkrec_mpi.scoring.metrics import Costs, Ranked
from tests.shorten import encode, sphere

TRIALS, MODELS, TESTS = 10**7, 5000, 50_000
COSTS = Costs(c_miss=1)
NAMES = ("eer_hull", "min_dcf", "cllr", "min_cllr")


class FileStages(Stages):
    def all(self) -> Iterator[Stage]:
        yield self.shorten()
        is_target = self._random.random(TRIALS) < COSTS.p_target
        scores = self._random.normal(np.where(is_target, 4, -4), 8**0.5)
        yield self.metrics(scores, is_target)
        yield self.text(scores.round(5), is_target)

    def shorten(self) -> Stage:
        """From a two-sided call's file to one side's samples."""
        seconds, path = 60, self._scratch / "call.sph"
        sides = [
            Voice.draw(one, self._random).speak(seconds, self._random) for one in (True, False)
        ]
        samples = np.int16(32767 * np.transpose(sides))
        stream = encode(samples, commands=(1, 2, 3))
        path.write_bytes(sphere(stream, *samples.shape, "pcm,embedded-shorten-v2.00"))

        def ours() -> Array:
            decompress_file.cache_clear()
            return 32768 * audio.read_samples(audio.Clip(str(path), channel=1), RATE)

        def runs() -> Iterator[Run]:
            yield "ours", *best_time(ours)
            yield "real time", seconds, reference

        error = partial(largest_error, reference := samples[:, 1] - samples[:, 1].mean())
        return Stage("shorten", seconds, "x real time", {"real time": 2000}, error, 0.01, runs)

    def metrics(self, scores: Array, is_target: Array) -> Stage:
        given = {
            "targets": scores[is_target],
            "others": scores[~is_target],
            "prior": COSTS.p_target,
        }

        def runs() -> Iterator[Run]:
            seconds, found = best_time(lambda: Ranked(scores, is_target).evaluate(COSTS))
            yield "ours", seconds, np.array([found[name] for name in NAMES])
            yield "NumPy", *best_time(lambda: plain.metrics(**given))
            yield from self._foreign("llreval", "metrics", given)

        error = partial(largest_error, plain.metrics(**given))
        return Stage("metrics", TRIALS, "trials/s", {"llreval": 10, "NumPy": 1}, error, 1e-6, runs)

    def text(self, scores: Array, is_target: Array) -> Stage:
        """We join a key to scores in another order; Kaldi gets each score beside its label."""

        def runs() -> Iterator[Run]:
            models, tests = np.divmod(
                np.sort(self._random.choice(MODELS * TESTS, TRIALS, False)), TESTS
            )
            labels = np.where(is_target, "target", "nontarget")
            table = pl.DataFrame({"m": models, "t": tests, "score": scores, "label": labels})
            table = table.with_columns(pl.format("{}_sre", "m"), pl.format("seg{}_sre", "t"))
            files = {
                self._scratch / "scores": table.select("m", "t", "score").sample(
                    TRIALS, shuffle=True, seed=0
                ),
                self._scratch / "key": table.select("m", "t", "label"),
                self._scratch / "lines": table.select("score", "label"),
            }
            for path, rows in files.items():
                rows.write_csv(path, separator=" ", include_header=False, float_precision=5)
            *ours, lines = files
            command = [sys.executable, "-m", "spkrec_mpi", "eval", *ours, "--json"]
            seconds, text = best_time(lambda: subprocess.check_output(command))
            yield "ours", seconds, json.loads(text)["eer"]
            yield from (("Kaldi", *kaldi.equal_error(lines)) for kaldi in self._kaldis[:1])

        reference = plain.metrics(scores[is_target], scores[~is_target], COSTS.p_target)[:1]
        error = partial(largest_error, reference)
        return Stage("metrics from text", TRIALS, "trials/s", {"Kaldi": 1}, error, 1e-3, runs)
