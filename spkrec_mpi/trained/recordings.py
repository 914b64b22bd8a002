"""New audio, from a file or an array, through the kept front ends."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from numbers import Real
from typing import NoReturn

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.data.audio import (
    CHANNELS,
    Clip,
    Speech,
    check_channel,
    conditioned,
    digest_of,
    measure,
)
from spkrec_mpi.data.ready import FRAME_SECONDS, checked
from spkrec_mpi.errors import Faults, UserError
from spkrec_mpi.features.frontend import AudioFrontEnd, FrontEnd
from spkrec_mpi.features.non_speech import SegmentInput
from spkrec_mpi.systems.mapping import mapped
from spkrec_mpi.trained.description import Analysis

# A file, samples with their rate as soundfile reads them, or ready features.
type Source = str | os.PathLike[str] | tuple[Array, float] | Array


def mark_of(clip: Clip) -> str:
    """Equal for the same stretch of files with the same content. Users keep these."""
    span = f"{clip.start or 0:.3f} {clip.end or 0:.3f}"
    return hashlib.sha256(f"{clip.digest} {span} {clip.channel}".encode()).hexdigest()[:16]


class Recording:
    def __init__(
        self, source: Source, channel: int | str | None, start: float | None, end: float | None
    ) -> None:
        if channel is not None:
            check_channel(channel)
        if not 0 <= (start or 0) < (np.inf if end is None else end):
            raise UserError(f"start {start} and end {end} are not a span in seconds")
        is_pair = (
            isinstance(source, tuple | list) and len(source) == 2 and isinstance(source[1], Real)
        )
        if not (is_pair or isinstance(source, str | os.PathLike | np.ndarray)):
            raise UserError("a recording is a path, or its samples first and then their rate")
        path = os.fspath(source) if isinstance(source, str | os.PathLike) else ""
        clip = Clip(path, start=start, end=end, channel=CHANNELS.get(str(channel).lower()))
        self._source, self._clip, self._extracted = source, clip, cache(self._extract)
        self._seconds: float | None = None  # known once it has been read, unless it is no audio
        self._get_input = cache(lambda: SegmentInput(self._open()))

    def frames(self, analyses: Sequence[Analysis]) -> Array:
        with self._naming_faults():
            parts = [(one.mapping, self._extracted(one.front_end)) for one in analyses]
            for one, (_, frames) in zip(analyses, parts, strict=True):
                if frames.shape[1] != (dims := one.shape.read()["dims"]):
                    raise UserError(f"gives {frames.shape[1]} values a frame, and not {dims}")
        return np.hstack([mapped(models, [one])[0] if models else one for models, one in parts])

    def select_samples(self, front_end: AudioFrontEnd) -> Array:
        with self._naming_faults():
            return front_end.select_samples(self._get_input())

    def measure_duration(self, analyses: Sequence[Analysis]) -> float | None:
        """Return the seconds that the first front end analyses; None for an embedding."""
        front_end = analyses[0].front_end
        segment = self._get_input()
        if isinstance(front_end, AudioFrontEnd):
            return front_end.measure_duration(segment)
        return self._seconds

    def measure_speech(self, analyses: Sequence[Analysis]) -> float | None:
        """Return the seconds of speech without pauses. All ready features count as speech."""
        front_end = analyses[0].front_end
        if isinstance(front_end, AudioFrontEnd):
            return self._get_input().filter_samples(front_end.rate).speech_seconds
        return self.measure_duration(analyses)

    def mark(self) -> str | None:
        if not (path := self._clip.path):
            return None
        with self._naming_faults():
            channel = self._clip.channel if measure(path).channels > 1 else None
            return mark_of(replace(self._clip, digest=digest_of(path), channel=channel))

    @contextmanager
    def _naming_faults(self) -> Iterator[None]:
        faults = Faults()
        with faults.gathering(f"{self._clip.path or 'the array'}: "):
            yield
        faults.raise_any()

    def _extract(self, front_end: FrontEnd) -> Array:
        return front_end.of(self._get_input())

    def _open(self) -> Speech:
        if isinstance(self._source, str | os.PathLike):
            facts = measure(self._clip.path)
            seconds = self._clip.seconds(facts.seconds)
            self._seconds = seconds if facts.seconds > FRAME_SECONDS else None
            return Speech.of(self._clip)
        if isinstance(self._source, np.ndarray):
            if self._clip.start or self._clip.end:
                raise UserError("it has no rate, and so no start or end")
            if self._source.ndim == 2 and len(self._source) > 1:
                self._seconds = len(self._source) * FRAME_SECONDS
            features = partial(checked, np.asarray(self._source))
            return Speech(
                partial(_refuse, "give audio as a pair of samples and their rate"), features
            )
        block, rate = _as_block(*self._source)
        self._seconds = self._clip.seconds(len(block) / rate)
        first = round((self._clip.start or 0) * rate)
        end = round(self._clip.end * rate) if self._clip.end else None
        samples = cache(partial(conditioned, [block[first:end]], self._clip.channel, rate))
        return Speech(samples, partial(_refuse, "this system takes ready features, and not audio"))


def _as_block(samples: Array, rate: float) -> tuple[Array, float]:
    """float32 [samples, channels] within 1, which is where an integer type's range ends."""
    samples = np.asarray(samples)
    if not (np.ndim(rate) == 0 and 1000 <= rate <= 10**6):
        raise UserError("expected the samples first, and then a rate of 1,000 Hz or more")
    if samples.dtype.kind not in "fiu" or samples.ndim not in (1, 2) or not samples.size:
        raise UserError(f"{samples.dtype} of shape {samples.shape} is not audio")
    if samples.dtype.kind != "f" and samples.itemsize > 4:
        raise UserError("64-bit integers have no usual scale; give floats, int16 or int32")
    if samples.ndim == 2 and samples.shape[0] < samples.shape[1]:  # channels first
        samples = samples.T
    scale = 1 if samples.dtype.kind == "f" else 2.0 ** (1 - 8 * samples.itemsize)
    return (samples.astype(np.float32) * np.float32(scale)).reshape(len(samples), -1), rate


def _refuse(message: str, *_: object) -> NoReturn:
    raise UserError(message)
