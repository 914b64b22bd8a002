"""One named score of one stored description: its systems, fusions and thresholds."""

import logging
from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.errors import UserError
from spkrec_mpi.scoring import open_set
from spkrec_mpi.scoring.bounds import warn_if_unreachable
from spkrec_mpi.scoring.metrics import DECIMALS, Costs
from spkrec_mpi.trained.description import DURATION, Description
from spkrec_mpi.trained.recordings import Recording
from spkrec_mpi.trained.scoring import Scorer
from spkrec_mpi.trained.speakers import Model, Speaker

log = logging.getLogger(__name__)


class Verifier:
    def __init__(self, description: Description, name: str, costs: Costs) -> None:
        self.description = description
        self.name = name
        self._costs = costs
        self._fusion = description.fusions.get(name)
        self.is_calibrated = bool(self._fusion and self._fusion.rule.is_calibrated)
        self.get_scorer = cache(lambda system: Scorer(system, description))

    @cached_property
    def threshold(self) -> float | None:
        """For a comparison with one speaker; None if the run had no labelled set."""
        if self.is_calibrated:
            return float(self._costs.threshold)
        metrics = self.description.on_dev.get(self.name)
        return float(metrics.read()["threshold"]) if metrics else None

    def compute_open_set_threshold(self, speaker_count: int) -> float | None:
        """For comparisons with `speaker_count` speakers; None if the stored data gives none."""
        if self.threshold is None:
            return None
        if self.is_calibrated:
            return max(self.threshold, open_set.compute_llr_threshold(speaker_count))
        tail = self.description.nontarget_tails.get(self.name)
        threshold = open_set.find_tail_threshold(tail.read(), speaker_count) if tail else None
        if threshold is None:
            log.warning(
                "warning: %s gives no decisions: too few of dev's scores are stored to set a "
                "threshold for %d speakers",
                self.name,
                speaker_count,
            )
            return None
        return max(self.threshold, threshold)

    def warn_if_unreachable(self, threshold: float | None) -> None:
        if self._fusion and self._fusion.learned and threshold is not None:
            warn_if_unreachable(self.name, self._fusion.learned.read(), threshold)

    def measure_speech(self, recording: Recording) -> float | None:
        system = self.description.list_systems(self.name)[0]
        return recording.measure_speech(self.description.systems[system].analyses)

    def compute_scores(self, speakers: Sequence[Speaker], recording: Recording) -> Array:
        return self._compute_scores(self.name, speakers, recording)

    def _compute_scores(
        self, name: str, speakers: Sequence[Speaker], recording: Recording
    ) -> Array:
        fusion = self.description.fusions.get(name)
        if not fusion:
            return self.get_scorer(name).compute_scores(self._get_models(name, speakers), recording)
        inputs = [self._compute_scores(source, speakers, recording) for source in fusion.inputs]
        measures = [
            self._compute_measure(name, side, measure, speakers, recording)
            for side, measure in fusion.measures
        ]
        learned = fusion.learned.read() if fusion.learned else {}
        return fusion.rule.apply(learned, np.stack(inputs), np.array(measures)).round(DECIMALS)

    def _compute_measure(
        self, name: str, side: str, measure: str, speakers: Sequence[Speaker], recording: Recording
    ) -> Array:
        """Return log durations, which come from the fusion's first system as they do in a run."""
        system = self.description.list_systems(name)[0]
        if side == "model":
            seconds = [model.seconds for model in self._get_models(system, speakers)]
        else:
            analyses = self.description.systems[system].analyses
            seconds = [recording.measure_duration(analyses)] * len(speakers)
        if measure != DURATION or not side or not all(seconds):
            raise UserError(f"{name} needs each trial's {measure}; choose another system")
        return np.log(np.array(seconds, float))

    def _get_models(self, system: str, speakers: Sequence[Speaker]) -> list[Model]:
        key = self.description.get_model_key(system)
        return [speaker.models[key] for speaker in speakers]
