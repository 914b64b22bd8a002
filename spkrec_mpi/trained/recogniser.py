"""Enrolment, verification and identification with the system that a run has kept."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from itertools import batched
from pathlib import Path
from typing import NamedTuple

from spkrec_mpi.errors import UserError, suggestion
from spkrec_mpi.scoring.metrics import Costs
from spkrec_mpi.store import Damaged, Shard
from spkrec_mpi.trained.description import select_description
from spkrec_mpi.trained.enrolment import Enroller
from spkrec_mpi.trained.recordings import Recording, Source
from spkrec_mpi.trained.speakers import (
    Speaker,
    get_speaker_file,
    list_speaker_files,
    read_speaker,
    write_speaker,
)
from spkrec_mpi.trained.storage import (
    find_system_directory,
    is_stored,
    load_descriptions,
    lock_system,
)
from spkrec_mpi.trained.verifier import Verifier

log = logging.getLogger(__name__)

SPEAKER_BATCH_SIZE = 500


class Verdict(NamedTuple):
    speaker: str
    score: float
    llr: float | None  # the score again, where it is a calibrated natural log-likelihood ratio
    threshold: float | None  # where the run had a labelled set to take one from
    accept: bool | None
    speech_seconds: float | None  # in the recording, without pauses; None for an embedding


class Comparison(NamedTuple):
    """A speaker's score, before a threshold is applied."""

    speaker: str
    score: float
    verifier: Verifier


class Recogniser:
    """Decides by the run's last fusion and its costs, unless it is given others.

    A speaker who was enrolled before a later run changed the system is scored with the earlier one.
    """

    def __init__(
        self,
        run: str | os.PathLike[str],
        system: str | None = None,
        *,
        p_target: float | None = None,
        c_miss: float | None = None,
        c_fa: float | None = None,
    ) -> None:
        self._directory = find_system_directory(Path(run).absolute())
        self._requested_system = system
        descriptions = list(load_descriptions(self._directory).values())
        self._current = descriptions[0]
        self._descriptions = [
            description
            for description in descriptions
            if not system or system in description.score_names
        ]
        if not self._descriptions:
            names = ", ".join(self._current.score_names)
            raise UserError(f"{run}: no system {system!r} among {names}")
        run_costs = self._descriptions[0].costs
        self.costs: Costs = run_costs.changed(p_target, c_miss, c_fa)
        self._has_custom_costs = self.costs != run_costs
        self._verifiers = [
            Verifier(description, system or description.main, self.costs)
            for description in self._descriptions
        ]
        self._check_costs(self._verifiers[0])
        self.system = self._verifiers[0].name
        self._enroller = Enroller(self._verifiers[0], self._directory)

    @property
    def speakers(self) -> list[str]:
        enrolled_names = (speaker.name for speaker in self._read_speakers())
        return sorted(self._current.closed_set or enrolled_names)

    @property
    def threshold(self) -> float | None:
        with _translate_damage():
            return self._verifiers[0].threshold

    def enrol(
        self,
        name: str,
        *sources: Source,
        gender: str | None = None,
        labels: Mapping[str, str] = {},
        replace: bool = False,
        channel: int | str | None = None,
        start: float | None = None,
        end: float | None = None,
    ) -> dict[str, str]:
        """Stores the speaker with the system, and returns their labels, given or detected."""
        self._check_open_set()
        if not (isinstance(name, str) and name.strip() and sources):
            raise UserError("enrolment needs a name, as text, and at least one recording")
        if self._descriptions[0] is not self._current:
            raise UserError(f"the latest run has no system {self.system!r} to enrol with")
        self._check_name_is_free(name, replace)
        if all(isinstance(source, str | os.PathLike) for source in sources):
            sources = tuple(sorted(sources, key=str))
        recordings = [
            _open_recording(source, channel, start, end, self._current.mixes_channels)
            for source in sources
        ]
        user_labels = {**labels, "gender": gender} if gender else labels
        systems = list(self._current.systems)
        if self._requested_system:
            systems = self._current.list_systems(self._requested_system)
        with _translate_damage():
            speaker = self._enroller.enrol(name, recordings, user_labels, systems)
            self._store_speaker(speaker, replace)
        return dict(speaker.models[self._current.get_model_key(systems[0])].labels)

    def remove(self, name: str) -> None:
        file = self._find_speaker_file(name)
        with lock_system(self._directory):
            file.path.unlink(missing_ok=True)

    def verify(
        self,
        name: str,
        source: Source,
        *,
        channel: int | str | None = None,
        start: float | None = None,
        end: float | None = None,
    ) -> Verdict:
        file = self._find_speaker_file(name)
        with _translate_damage():
            speaker = read_speaker(file)
            verifier = self._select_verifier(speaker)
            mixes_channels = verifier.description.mixes_channels
            recording = _open_recording(source, channel, start, end, mixes_channels)
            [score] = verifier.compute_scores([speaker], recording)
            verifier.warn_if_unreachable(verifier.threshold)
            return _decide(Comparison(name, float(score), verifier), verifier.threshold, recording)

    def identify(
        self,
        source: Source,
        best: int = 5,
        *,
        channel: int | str | None = None,
        start: float | None = None,
        end: float | None = None,
    ) -> list[Verdict]:
        """The likeliest speakers, the best first. In an open set, all may be rejected."""
        open_recording = cache(partial(_open_recording, source, channel, start, end))
        with _translate_damage():
            if self._current.closed_set:
                comparisons = self._compare_closed_set(open_recording(self._current.mixes_channels))
            else:
                comparisons = []
                for verifier, speakers in self._batch_speakers():
                    recording = open_recording(verifier.description.mixes_channels)
                    scores = verifier.compute_scores(speakers, recording).tolist()
                    for speaker, score in zip(speakers, scores, strict=True):
                        comparisons.append(Comparison(speaker.name, score, verifier))
            if not comparisons:
                raise UserError(f"{self._directory}: nobody is enrolled yet with {self.system}")
            thresholds = {
                verifier: verifier.compute_open_set_threshold(len(comparisons))
                for verifier in dict.fromkeys(comparison.verifier for comparison in comparisons)
            }
            for verifier, threshold in thresholds.items():
                verifier.warn_if_unreachable(threshold)

        def get_rank_key(comparison: Comparison) -> tuple[float, str]:
            """Thresholds align the scales of different systems' scores."""
            return (thresholds[comparison.verifier] or 0) - comparison.score, comparison.speaker

        return [
            _decide(
                comparison,
                thresholds[comparison.verifier],
                open_recording(comparison.verifier.description.mixes_channels),
            )
            for comparison in sorted(comparisons, key=get_rank_key)[: max(best, 0)]
        ]

    def _compare_closed_set(self, recording: Recording) -> list[Comparison]:
        names = self._current.closed_set
        verifier = self._verifiers[0]
        scores = verifier.get_scorer(self.system).closed_set_scores(recording, names).tolist()
        return [Comparison(*pair, verifier) for pair in zip(names, scores, strict=True)]

    def _batch_speakers(self) -> Iterator[tuple[Verifier, list[Speaker]]]:
        """Yield groups of speakers that share a verifier, and skip those who have none."""
        for batch in batched(self._read_speakers(), SPEAKER_BATCH_SIZE, strict=False):
            groups = defaultdict(list)
            for speaker in batch:
                try:
                    groups[self._select_verifier(speaker)].append(speaker)
                except UserError as error:
                    log.warning("warning: skipped a speaker: %s", error)
            yield from groups.items()

    def _read_speakers(self) -> Iterator[Speaker]:
        """Skip unreadable files, so that one speaker cannot block all the others."""
        for file in list_speaker_files(self._directory):
            try:
                with _translate_damage():
                    speaker = read_speaker(file)
            except UserError as error:
                log.warning("warning: skipped a speaker: %s", error)
            else:
                yield speaker

    def _select_verifier(self, speaker: Speaker) -> Verifier:
        index = select_description(self._descriptions, speaker.models, self._requested_system)
        if index is None:
            systems = ", ".join(dict.fromkeys(system for system, _ in speaker.models))
            raise UserError(
                f"{speaker.name!r} was enrolled without the system {self.system} as it is now, "
                f"with models for {systems}; choose another system, or enrol them again"
            )
        self._check_costs(self._verifiers[index])
        return self._verifiers[index]

    def _store_speaker(self, speaker: Speaker, replace: bool) -> None:
        file = get_speaker_file(self._directory, speaker.name)
        with lock_system(self._directory):
            self._check_name_is_free(speaker.name, replace)
            if not is_stored(self._current, self._directory):
                raise UserError(f"{self._directory}: a run has replaced the system; enrol again")
            if self._requested_system and file.path.exists():
                speaker = speaker._replace(models=read_speaker(file).models | speaker.models)
            write_speaker(speaker, file)

    def _check_name_is_free(self, name: str, replace: bool) -> None:
        if not replace and get_speaker_file(self._directory, name).path.exists():
            raise UserError(f"{name!r} is enrolled already; use another name, or --replace")

    def _check_costs(self, verifier: Verifier) -> None:
        if self._has_custom_costs and not verifier.is_calibrated:
            raise UserError(f"{verifier.name} is not calibrated, so its costs are the run's")

    def _find_speaker_file(self, name: str) -> Shard:
        self._check_open_set()
        file = get_speaker_file(self._directory, str(name))
        if not file.path.exists():
            hint = suggestion(str(name), self.speakers) or "; enrol them first"
            raise UserError(f"{self._directory}: nobody is enrolled as {name!r}{hint}")
        return file

    def _check_open_set(self) -> None:
        if self._current.closed_set:
            raise UserError(
                "an identification run only identifies the speakers of its enrol.tsv; "
                "to enrol or verify, use a verification job"
            )


def _open_recording(
    source: Source,
    channel: int | str | None,
    start: float | None,
    end: float | None,
    mixes_channels: bool,
) -> Recording:
    return Recording(source, "mix" if channel is None and mixes_channels else channel, start, end)


def _decide(comparison: Comparison, threshold: float | None, recording: Recording) -> Verdict:
    speaker, score, verifier = comparison
    llr = score if verifier.is_calibrated else None
    accept = None if threshold is None else score >= threshold
    return Verdict(speaker, score, llr, threshold, accept, verifier.measure_speech(recording))


@contextmanager
def _translate_damage() -> Iterator[None]:
    try:
        yield
    except Damaged as damaged:
        remedy = "copy the system again, or repeat the run or the enrolment that made it"
        raise UserError(f"{damaged.args[0].path}: damaged or gone; {remedy}") from None
