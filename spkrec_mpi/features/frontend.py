"""What all front ends share: framing, deltas, speech detection and normalisation."""

from abc import abstractmethod
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from spkrec_mpi.arrays import Array
from spkrec_mpi.errors import UserError
from spkrec_mpi.features.non_speech import SegmentInput
from spkrec_mpi.features.normalisation import Normalisation, normalised
from spkrec_mpi.features.pitch import pitch
from spkrec_mpi.features.speech import detect_speech
from spkrec_mpi.kernels import simd
from spkrec_mpi.settings import Settings

LEAST_SPEECH = 0.1  # seconds
FLOOR = 2.0**-30  # of energies: one step of 16-bit audio, squared, keeps digital silence finite


class FrontEnd(Settings):
    @property
    @abstractmethod
    def timing(self) -> tuple[object, ...]:
        """Front ends that agree in this keep the very same frames of a segment."""

    @abstractmethod
    def of(self, segment: SegmentInput) -> Array:
        """The float32 features [frames, dims]."""


class Embeddings(FrontEnd):
    """Another tool's vector of each segment, which counts as its only frame."""

    kind: Literal["embeddings"] = "embeddings"
    file: str = "embeddings.npz"

    @property
    def timing(self) -> tuple[object, ...]:
        return (self.kind,)

    def of(self, segment: SegmentInput) -> Array:
        if len(frames := segment.read_frames()) != 1:
            raise UserError(f"holds {len(frames)} vectors, and the system takes one embedding")
        if not frames.any():
            raise UserError("holds only zeros")
        return frames


class FramedFrontEnd(FrontEnd):
    shift_ms: float = Field(10, ge=1, le=50)
    deltas: int = Field(2, ge=0, le=3)
    higher_deltas: int = Field(300, ge=1)
    normalise: Normalisation = "mean-variance"
    normalise_seconds: float = Field(3, ge=0.5, le=30)

    def _orders(self, static: Array) -> list[Array]:
        orders = [static]
        for order in range(self.deltas):
            orders.append(deltas(orders[-1][:, : self.higher_deltas if order else None]))
        return orders

    def _normalised(self, frames: Array) -> Array:
        window = round(1000 * self.normalise_seconds / self.shift_ms) | 1
        return normalised(frames, self.normalise, window)


class Ready(FramedFrontEnd):
    """Features that were made elsewhere. Every frame counts as speech."""

    kind: Literal["ready"] = "ready"
    deltas: int = Field(0, ge=0, le=3)

    @property
    def timing(self) -> tuple[object, ...]:
        return ()

    def of(self, segment: SegmentInput) -> Array:
        if len(frames := segment.read_frames()) * self.shift_ms < 1000 * LEAST_SPEECH:
            raise UserError(f"only {len(frames)} frames; at least {LEAST_SPEECH} s is needed")
        return self._normalised(np.hstack(self._orders(frames)))


class AudioFrontEnd(FramedFrontEnd):
    rate: int = Field(8000, ge=4000, le=192_000)
    band: tuple[float, float] | None = None
    window: Literal["hamming", "hann", "rectangular"] = "hamming"
    window_ms: float = Field(20, ge=2, le=200)
    preemphasis: float = Field(0.97, ge=0, le=1)
    ceps: int = Field(13, ge=1, le=255)
    c0: bool = False
    lifter: int = Field(0, ge=0)
    energy: Literal["none", "deltas", "all"] = "deltas"
    pitch: bool = False
    speech: Literal["energy", "all"] = "energy"
    non_speech: Literal["remove", "keep"] = "remove"

    @model_validator(mode="after")
    def _check_band(self) -> Self:
        if not 0 <= self.edges[0] < self.edges[1] <= self.rate / 2:
            raise ValueError(f"band must be [low, high] within 0 to {self.rate / 2:g} Hz")
        return self

    @property
    def edges(self) -> tuple[float, float]:
        """The band, which by default is a telephone's, or at higher rates nearly all there is."""
        if self.rate > 8000:
            return self.band or (40, 0.475 * self.rate)
        return self.band or (300, 0.425 * self.rate)

    @property
    def window_samples(self) -> int:
        return round(self.rate * self.window_ms / 1000)

    @property
    def shift_samples(self) -> int:
        return round(self.rate * self.shift_ms / 1000)

    @property
    def timing(self) -> tuple[object, ...]:
        return self.rate, self.window_samples, self.shift_samples, self.speech, self.non_speech

    def bins(self, padding: int = 0) -> Array:
        """The frequencies of an FFT that holds the window and at least that many zeros."""
        return np.fft.rfftfreq(1 << (self.window_samples + padding - 1).bit_length(), 1 / self.rate)

    def filter_bank(self, filters: Array) -> simd.FilterBank:
        shapes = {"hamming": np.hamming, "hann": np.hanning, "rectangular": np.ones}
        window = shapes[self.window](self.window_samples)  # type: ignore[operator]
        return simd.FilterBank(window, self.shift_samples, self.preemphasis, filters)

    def liftering(self) -> Array:
        """float32 [1 + ceps, coefficients], from c0 ... cN to the liftered c1 ... cN, c0."""
        orders = np.array([*range(1, self.ceps + 1), *[0] * self.c0])
        gains = 1 + self.lifter / 2 * np.sin(np.pi * orders / (self.lifter or 1))
        return (np.eye(1 + self.ceps)[:, orders] * gains).astype(np.float32)

    @abstractmethod
    def analyse(self, samples: Array) -> tuple[Array, Array]:
        """Static coefficients [frames, coefficients] and energies [frames]."""

    def of(self, segment: SegmentInput) -> Array:
        return self.extract(self.select_samples(segment))

    def select_samples(self, segment: SegmentInput) -> Array:
        """Return the samples to analyse: by default the segment's speech and short pauses."""
        samples = segment.read_samples(self.rate)
        if self.non_speech == "keep":
            return samples
        filtered = segment.filter_samples(self.rate)
        _check_speech_seconds(filtered.speech_seconds, len(samples) / self.rate)
        return filtered.samples

    def measure_duration(self, segment: SegmentInput) -> float:
        """Return the seconds of audio that are analysed."""
        return len(self.select_samples(segment)) / self.rate

    def extract(self, samples: Array) -> Array:
        """The float32 features [frames, dims] of the speech in float32 samples at `rate`."""
        static, energies = self.analyse(samples)
        powers = energies / self.window_samples
        speech = detect_speech(powers) if self.speech == "energy" else np.ones(len(powers), bool)
        _check_speech_seconds(speech.sum() * self.shift_ms / 1000, len(samples) / self.rate)
        if self.energy != "none":
            static = np.column_stack([static, np.log(np.maximum(energies, FLOOR))])
        orders = self._orders(static)
        if self.energy == "deltas":
            orders[0] = static[:, :-1]
        frames = self._normalised(np.hstack(orders)[speech])
        if not self.pitch:
            return frames
        voice = pitch(samples, self.rate, self.window_samples, self.shift_samples)
        return np.hstack([frames, voice[speech], deltas(voice)[speech]])  # no channel moves these


def _check_speech_seconds(speech_seconds: float, audio_seconds: float) -> None:
    if speech_seconds < LEAST_SPEECH:
        raise UserError(
            f"only {speech_seconds:.2f} s of speech in {audio_seconds:.2f} s of audio; "
            f"at least {LEAST_SPEECH} s is needed"
        )


def deltas(frames: Array) -> Array:
    """The regression slope over five frames; the first and last are repeated."""
    padded = np.concatenate([frames[:1], frames[:1], frames, frames[-1:], frames[-1:]])
    return 0.1 * (padded[3:-1] - padded[1:-3]) + 0.2 * (padded[4:] - padded[:-4])
