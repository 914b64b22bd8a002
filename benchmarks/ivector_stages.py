"""i-vectors: one EM iteration and extraction, from the frames on."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.stages import DIMS, GAUSSIANS, Run, Stage, Stages
from benchmarks.timing import best_time
from spkrec_mpi.arrays import Array
from spkrec_mpi.models.factors import Factors
from spkrec_mpi.systems.factors import SEGMENTS_A_TASK, summaries

RANK, FRAMES, ITERATIONS = 200, 700, 5
CHECKED = 5  # segments


class IvectorStages(Stages):
    def all(self) -> Iterator[Stage]:
        """Kaldi is given its posteriors; our time includes them."""
        speech = [self._speech(FRAMES) for _ in range(SEGMENTS_A_TASK)]
        summarise = partial(summaries, self._ubm, 1, [[one] for one in speech])
        start = Factors.drawn(RANK, GAUSSIANS, DIMS, 0)
        start = start.updated(start.accumulate(given := summarise()))

        def iteration() -> Factors:
            return start.updated(Factors(start.loadings).accumulate(given))

        def training() -> Iterator[Run]:
            seconds, trained = best_time(iteration)
            gain = trained.accumulate(given)["objective"] - start.accumulate(given)["objective"]
            yield "ours", seconds + best_time(summarise)[0] / ITERATIONS, gain
            for kaldi in self._kaldis:
                yield "Kaldi", kaldi.train_extractor(self._ubm, speech, start.loadings), 1

        def extraction() -> Iterator[Run]:
            yield "ours", *best_time(lambda: Factors(start.loadings).means(summarise()))
            for kaldi in self._kaldis:
                yield "Kaldi", *kaldi.extract(self._ubm, speech, start.loadings)

        def error(vectors: Array) -> float:
            loadings, worst = start.matrix.astype(float), 0
            for counts, offsets, found in zip(*given, vectors[:CHECKED], strict=False):
                precision = np.eye(RANK) + loadings * counts.repeat(DIMS) @ loadings.T
                expected = np.linalg.solve(precision, loadings @ offsets)
                worst = max(worst, np.linalg.norm(found - expected) / np.linalg.norm(expected))
            return worst

        count, aim = len(speech), {"Kaldi": 10.0}
        yield Stage(
            "i-vector iteration", count, "segments/s", aim, np.negative, 0, training, rounds=1
        )
        yield Stage(
            "i-vector extraction", count, "segments/s", aim, error, 0.1, extraction, rounds=1
        )
