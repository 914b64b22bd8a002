"""Makes a new speaker's models: finds their labels, and whether they are in the background."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from statistics import fmean

from spkrec_mpi.data.labels import composed
from spkrec_mpi.trained.labels import complete_labels
from spkrec_mpi.trained.recordings import Recording
from spkrec_mpi.trained.speakers import Speaker
from spkrec_mpi.trained.storage import load_background
from spkrec_mpi.trained.verifier import Verifier

log = logging.getLogger(__name__)

MIN_MATCH_Z_SCORE = 5.5  # no stranger among libritel's dev speakers reaches it


class Enroller:
    def __init__(self, verifier: Verifier, directory: Path) -> None:
        self._verifier = verifier
        self._description = verifier.description
        self._directory = directory

    def enrol(
        self,
        name: str,
        recordings: Sequence[Recording],
        user_labels: Mapping[str, str],
        systems: Sequence[str],
    ) -> Speaker:
        labels = complete_labels(self._description, user_labels, recordings)
        background_speaker = (
            self._find_by_file(recordings)
            or self._find_by_name(name)
            or self._find_by_voice(recordings, labels, systems)
        )
        models = {}
        for system in systems:
            model = self._verifier.get_scorer(system).enrol(recordings, labels, background_speaker)
            models[self._description.get_model_key(system)] = model
        if background_speaker:
            log.warning(
                "warning: this is taken for the background speaker %r, now left out of their own "
                "impostors and cohorts. But they trained the system, so their ratios are less "
                "sure, and wrong for any recording that is in the corpus.",
                background_speaker,
            )
        return Speaker(name, models)

    @cached_property
    def _background_marks(self) -> dict[str, list[str]]:
        return load_background(self._directory)

    def _find_by_file(self, recordings: Sequence[Recording]) -> str | None:
        marks = {recording.mark() for recording in recordings}
        for speaker, speaker_marks in self._background_marks.items():
            if not marks.isdisjoint(speaker_marks):
                return speaker
        return None

    def _find_by_name(self, name: str) -> str | None:
        folded_name = composed(name).casefold()
        for speaker in self._background_marks:
            if composed(speaker).casefold() == folded_name:
                return speaker
        return None

    def _find_by_voice(
        self, recordings: Sequence[Recording], labels: Mapping[str, str], systems: Sequence[str]
    ) -> str | None:
        """Return the cohort speaker whom the systems, on average, match beyond doubt."""
        z_scores = defaultdict(list)
        for system in systems:
            scorer = self._verifier.get_scorer(system)
            for speaker, z_score in scorer.score_cohort_speakers(recordings, labels).items():
                z_scores[speaker].append(z_score)
        means = {speaker: fmean(values) for speaker, values in z_scores.items()}
        matches = [speaker for speaker, mean in means.items() if mean >= MIN_MATCH_Z_SCORE]
        return max(matches, key=means.__getitem__, default=None)
