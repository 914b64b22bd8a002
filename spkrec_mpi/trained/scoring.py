"""One kept system at work: the same steps as in a run, without tasks."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from spkrec_mpi.arrays import Array, Arrays
from spkrec_mpi.errors import UserError
from spkrec_mpi.scoring.metrics import DECIMALS
from spkrec_mpi.scoring.normalisation import UNNEEDED, Normaliser
from spkrec_mpi.store import unpack_all
from spkrec_mpi.systems.protocol import Enrolment, Score, System, score_all
from spkrec_mpi.trained.description import EVERYONE, Description, KeptCohort
from spkrec_mpi.trained.recordings import Recording
from spkrec_mpi.trained.speakers import Model

MIN_COHORT_SPEAKERS = 20  # to estimate the spread of their scores


class Scorer:
    def __init__(self, name: str, description: Description) -> None:
        self._name = name
        self._kept = description.systems[name]
        self._seed = description.seed
        self._unpacked = cache(unpack_all)

    def enrol(
        self,
        recordings: Sequence[Recording],
        labels: dict[str, str],
        background_speaker: str | None,
    ) -> Model:
        system, cohort = self._parts(*self._group(labels))
        frames = [recording.frames(self._kept.analyses) for recording in recordings]
        [arrays] = system.enrol([Enrolment(self._seed, background_speaker, frames)])
        tests = self._unpacked(tuple(cohort.tests)) if cohort else []
        cohort_scores = _all(system.score, [arrays], tests).ravel()
        durations = [recording.measure_duration(self._kept.analyses) for recording in recordings]
        seconds = sum(duration or 0 for duration in durations) or None
        return Model(arrays, cohort_scores, labels, seconds, background_speaker)

    def compute_scores(self, models: Sequence[Model], recording: Recording) -> Array:
        """Score the recording in each model's partition, and with that model's cohort."""
        indices_by_group = defaultdict(list)
        for index, model in enumerate(models):
            indices_by_group[self._group(model.labels)].append(index)
        scores = np.empty(len(models))
        for group, indices in indices_by_group.items():
            members = [models[index] for index in indices]
            scores[indices] = self._normalised(*self._parts(*group), members, recording)
        return scores.round(DECIMALS)

    def score_cohort_speakers(
        self, recordings: Sequence[Recording], labels: Mapping[str, str]
    ) -> dict[str, float]:
        """Return how far each cohort speaker's best model stands out, in standard deviations."""
        system, cohort = self._parts(*self._group(labels))
        if not cohort or len(set(cohort.model_speakers)) < MIN_COHORT_SPEAKERS:
            return {}
        tests = [self._test(system, recording) for recording in recordings]
        scores = score_all(system.score, self._unpacked(tuple(cohort.models)), tests)
        scores = np.average(scores, 0, [len(test["frames"]) for test in tests])
        offsets = scores - np.median(scores)
        deviation = np.sqrt(np.pi / 2) * abs(offsets).mean()  # which one match inflates little
        z_scores = offsets / deviation
        # In ascending order, so that a speaker's best model is the last to be assigned.
        return {cohort.model_speakers[index]: z_scores[index] for index in z_scores.argsort()}

    def closed_set_scores(self, recording: Recording, speakers: Sequence[str]) -> Array:
        partition = self._kept.partitions[EVERYONE]
        if partition.models:
            system, _ = self._parts(EVERYONE, EVERYONE)
            models = self._unpacked(tuple(partition.models))
            return _all(system.score, models, [self._test(system, recording)])[0].round(DECIMALS)
        closed = self._kept.settings.closed_set(partition.trained)
        scores = closed.score([recording.frames(self._kept.analyses)])[0]  # in sorted order
        return scores[np.searchsorted(sorted(speakers), speakers)].round(DECIMALS)

    def _normalised(
        self,
        system: System,
        cohort: KeptCohort | None,
        models: Sequence[Model],
        recording: Recording,
    ) -> Array:
        """Nobody is in their own cohort."""
        tests = [self._test(system, recording)]
        [raw] = _all(system.score, [one.arrays for one in models], tests)
        if not cohort:
            return raw
        on_cohort = np.array([one.cohort_scores for one in models])
        against = _all(system.score, self._unpacked(tuple(cohort.models)), tests)
        table = cohort.table.read()["scores"] if cohort.table else UNNEEDED
        norm, top, scores = self._kept.settings.norm, self._kept.cohort_top, np.empty(len(raw))
        for own in {model.background_speaker for model in models}:
            chosen = np.flatnonzero([model.background_speaker == own for model in models])
            rows, columns = _others(cohort.model_speakers, own), _others(cohort.test_speakers, own)
            of_others = table[rows][:, columns] if table.size else table
            normalise = Normaliser(norm, top, on_cohort[chosen][:, columns], of_others)
            trials = np.column_stack([np.zeros_like(chosen), np.arange(len(chosen))])
            scores[chosen] = normalise(raw[chosen], trials, against[:, rows])
        return scores

    def _test(self, system: System, recording: Recording) -> Arrays:
        frames = recording.frames(self._kept.analyses)
        return {"frames": frames, **system.view([frames])[0]}

    def _group(self, labels: Mapping[str, str]) -> tuple[str, str]:
        """The labels of the partition and of the cohort."""
        kept = self._kept
        partition = self._known(kept.split_by, labels, kept.partitions)
        cohorts = kept.partitions[partition].cohorts
        return partition, self._known(kept.cohort_by, labels, cohorts) if cohorts else EVERYONE

    def _known(self, column: str, labels: Mapping[str, str], known: Mapping[str, object]) -> str:
        for label in (labels.get(column), EVERYONE):
            if label is not None and label in known:
                return label
        if column not in labels and len(known) == 1:  # it could not be detected, and cannot matter
            return next(iter(known))
        raise UserError(
            f"the system {self._name} knows the {column} {' or '.join(map(repr, known))}, "
            f"and not {labels.get(column)!r}"
        )

    def _parts(self, partition: str, cohort: str) -> tuple[System, KeptCohort | None]:
        kept = self._kept.partitions[partition]
        return self._kept.settings.system(kept.trained), kept.cohorts.get(cohort)


def _others(speakers: Sequence[str], own: str | None) -> Array | slice:
    """The places of all but that speaker; in a tiny cohort, their own must do."""
    others = np.flatnonzero([one != own for one in speakers])
    return others if len(others) >= 2 else slice(None)


def _all(score: Score, models: Sequence[Arrays], tests: Sequence[Arrays]) -> Array:
    return score_all(score, models, tests) if models and tests else UNNEEDED
