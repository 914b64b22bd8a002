"""Each stage's seeded input, its float64 reference, and everyone who can compute it."""

import os
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info

from benchmarks import plain
from benchmarks.kaldi import Kaldi
from benchmarks.timing import best_time
from spkrec_mpi.arrays import Array
from spkrec_mpi.data.voices import Voice
from spkrec_mpi.features.mfcc import Mfcc
from spkrec_mpi.features.prediction import Lpcc, Plp
from spkrec_mpi.models import em
from spkrec_mpi.models.gmm import Gmm, log_likelihood_ratios

GAUSSIANS, DIMS, TOP, RELEVANCE = 512, 41, 5, 16.0
DENSITIES = 2 * GAUSSIANS * 2 * DIMS  # operations for a frame

Run = tuple[str, float, Any]  # who, seconds, output


@dataclass(frozen=True)
class Stage:
    name: str
    amount: float
    unit: str
    targets: dict[str, float]  # how many times faster than each peer we mean to be
    error: Callable[[Any], float]  # of an output, against the reference
    tolerance: float
    runs: Callable[[], Iterator[Run]]
    flops: float = 0  # of a dense kernel, for each unit of the amount
    rounds: int = 3  # in which all take turns, so that none is timed only in a slow spell


def generated_ubm(random: np.random.Generator) -> Gmm:
    """As in cepstra, the later dimensions tell the Gaussians apart less and less."""
    apart = 0.85 * 0.955 ** np.arange(DIMS)
    return Gmm(
        random.dirichlet([20] * GAUSSIANS),
        random.normal(0, apart, (GAUSSIANS, DIMS)),
        (1 - apart**2) * random.uniform(0.7, 1.3, (GAUSSIANS, DIMS)),
    )


class Stages:
    def __init__(self, peers: Path, scratch: Path) -> None:
        self._random = np.random.default_rng(0)
        self._scratch, self._peers = scratch, peers
        self._kaldis = [Kaldi(prefix, scratch) for prefix in sorted(peers.glob("kaldi-*"))]
        self._ubm = generated_ubm(self._random)

    def all(self) -> Iterator[Stage]:
        yield from self.front_ends()
        yield from (make() for make in (self.em, self.selection, self.map, self.scoring))

    def front_ends(self) -> Iterator[Stage]:
        voices = [
            Voice.draw(at % 2 == 0, self._random).in_session(self._random) for at in range(30)
        ]
        audio = np.array([32767 * one.speak(60, self._random) for one in voices]).astype(np.int16)
        yield self.mfcc(audio)
        plp = Plp(band=(200, 3800), window_ms=25, order=12, ceps=12, compression=1 / 3)
        yield self.prediction(audio, plp, plp)
        yield self.prediction(audio, Lpcc(band=(0, 4000), window_ms=25, order=12, ceps=12), plp)

    def prediction(self, audio: Array, settings: Lpcc | Plp, plp: Plp) -> Stage:
        """Kaldi has no LPCC, so its PLP stands in."""

        def runs() -> Iterator[Run]:
            seconds, ours = best_time(lambda: [settings.analyse(one.astype("f")) for one in audio])
            yield "ours", seconds, (settings, ours[0][0])
            for kaldi in self._kaldis:
                seconds, theirs = kaldi.cepstra(audio, plp)
                yield "Kaldi", seconds, (plp, theirs[:, 1:])

        def error(output: tuple[Lpcc | Plp, Array]) -> float:
            reference = plain.all_pole(audio[0, : 5 * settings.rate], output[0])
            return largest_error(reference, output[1][: len(reference)])

        name, seconds = settings.kind.upper(), audio.size / settings.rate
        return Stage(name, seconds, "x real time", {"Kaldi": 4}, error, 2e-2, runs)

    def mfcc(self, audio: Array) -> Stage:
        settings = Mfcc(band=(200, 3800), window_ms=25, ceps=19, c0=True)
        reference = plain.mfcc(audio[0], settings, float)

        def runs() -> Iterator[Run]:
            seconds, ours = best_time(lambda: [settings.analyse(one.astype("f")) for one in audio])
            yield "ours", seconds, np.column_stack([ours[0][0][:, -1] / 2**0.5, ours[0][0][:, :-1]])
            seconds, theirs = best_time(
                lambda: [plain.mfcc(a, settings, np.float32) for a in audio]
            )
            yield "NumPy", seconds, theirs[0]
            yield from (("Kaldi", *kaldi.cepstra(audio, settings)) for kaldi in self._kaldis)

        seconds = audio.size / settings.rate
        error = partial(largest_error, reference)
        return Stage("MFCC", seconds, "x real time", {"Kaldi": 4}, error, 2e-2, runs)

    def em(self) -> Stage:
        ubm, frames = self._ubm, self._speech(100_000)

        def ours() -> Array:
            new = em.update(ubm, em.accumulate(ubm, [frames]), variance_floor=1e-3)
            return np.hstack([new.means, new.variances])

        def runs() -> Iterator[Run]:
            yield "ours", *best_time(ours)
            yield "NumPy", *best_time(lambda: plain.em(ubm, frames))
            yield from self._sidekit("em", frames)

        error = partial(_rms_error, plain.em(ubm, frames.astype(float)))
        targets = {"SIDEKIT": 4.0, "NumPy": 2.0}
        return Stage("EM iteration", len(frames), "frames/s", targets, error, 1e-4, runs, DENSITIES)

    def selection(self) -> Stage:
        ubm, frames = self._ubm, self._speech(100_000)
        reference = np.sort(plain.select(ubm, frames.astype(float), TOP))

        def runs() -> Iterator[Run]:
            yield "ours", *best_time(lambda: ubm.select(frames, TOP).gaussians)
            yield "NumPy", *best_time(lambda: plain.select(ubm, frames, TOP))
            yield from (("Kaldi", *kaldi.select(ubm, frames, TOP)) for kaldi in self._kaldis)

        def error(chosen: Array) -> float:
            return (np.sort(chosen) != reference).any(1).mean()

        targets = {"Kaldi": 10, "NumPy": 1.8}
        return Stage(
            "top-5 selection", len(frames), "frames/s", targets, error, 2e-3, runs, DENSITIES
        )

    def map(self) -> Stage:
        ubm, segments = self._ubm, np.array([self._speech(15_000) for _ in range(6)])
        reference = np.array([plain.adapt(ubm, one.astype(float), RELEVANCE) for one in segments])

        def ours(frames: Array) -> Array:
            return ubm.means + ubm.map_offsets(ubm.statistics(frames), RELEVANCE)

        def runs() -> Iterator[Run]:
            for who, adapt in (
                ("ours", ours),
                ("NumPy", partial(plain.adapt, ubm, relevance=RELEVANCE)),
            ):
                yield who, *best_time(partial(_each, adapt, segments))
            yield from self._sidekit("adapt", segments)

        error, targets = partial(_rms_error, reference), {"SIDEKIT": 5.0, "NumPy": 2.0}
        return Stage(
            "statistics, MAP",
            segments.size / DIMS,
            "frames/s",
            targets,
            error,
            1e-4,
            runs,
            DENSITIES,
        )

    def scoring(self) -> Stage:
        ubm, frames = self._ubm, self._speech(15_000)
        models = np.array([plain.adapt(ubm, self._speech(5000), RELEVANCE) for _ in range(100)])
        selection = ubm.select(frames, TOP)
        chosen, passes = selection.gaussians.astype(np.int16), len(models) + 1
        reference = plain.score(plain.bank(ubm, models, float), frames.astype(float), chosen)

        def runs() -> Iterator[Run]:
            terms = np.array([ubm.terms_of(replace(ubm, means=means)) for means in models])
            yield "ours", *best_time(lambda: log_likelihood_ratios(terms, [selection])[0])
            bank = plain.bank(ubm, models, np.float32)
            yield "NumPy", *best_time(lambda: plain.score(bank, frames, chosen))
            for kaldi in self._kaldis:
                seconds, scores = kaldi.score(ubm, models[:2], frames, chosen)
                yield "Kaldi", passes * seconds, scores

        def error(scores: Array) -> float:
            return largest_error(reference[: len(scores)], scores)

        pairs = passes * len(frames)
        return Stage(
            "scoring 100 models",
            pairs,
            "pairs/s",
            {"NumPy": 5},
            error,
            1e-3,
            runs,
            2 * TOP * DIMS,
        )

    def _speech(self, count: int) -> Array:
        """Frames of a new speaker."""
        ubm, random = self._ubm, self._random
        means = random.normal(ubm.means, 0.15)
        drawn = random.choice(GAUSSIANS, count, p=ubm.weights)
        return random.normal(means[drawn], np.sqrt(ubm.variances[drawn])).astype(np.float32)

    def _sidekit(self, stage: str, frames: Array) -> Iterator[Run]:
        arrays = {"frames": frames, "relevance": RELEVANCE, **self._ubm.arrays()}
        return self._foreign("SIDEKIT", stage, arrays)

    def _foreign(self, who: str, stage: str, arrays: dict[str, Any]) -> Iterator[Run]:
        if (self._peers / who.lower()).exists():
            yield who, *in_own_python(self._peers / who.lower(), stage, arrays, self._scratch)


def in_own_python(
    prefix: Path, stage: str, arrays: dict[str, Any], scratch: Path
) -> tuple[float, Array]:
    """The seconds and the result of a peer that lives under `prefix`."""
    source, target = scratch / "in.npz", scratch / "out.npz"
    np.savez(source, **arrays)
    command = [prefix / "bin/python", "-m", f"benchmarks.{prefix.name}_peer", stage, source, target]
    # SIDEKIT's OpenBLAS is old, and takes a processor that it does not know for a slow one.
    core = next(one["architecture"] for one in threadpool_info() if "architecture" in one)
    settings = os.environ | {"OPENBLAS_CORETYPE": core}
    subprocess.run(command, check=True, capture_output=True, env=settings)
    with np.load(target) as saved:
        return float(saved["seconds"]), saved["result"]


def _each(function: Callable[[Array], Array], arrays: Array) -> Array:
    return np.array([function(array) for array in arrays])


def largest_error(reference: Array, output: Array) -> float:
    return np.abs(output - reference).max()


def _rms_error(reference: Array, output: Array) -> float:
    return np.sqrt(np.square(output - reference).mean())
