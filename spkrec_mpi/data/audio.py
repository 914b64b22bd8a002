"""A segment's file, as one channel of float32 samples at the wanted rate, or as ready frames."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from io import BufferedReader
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import soxr

from spkrec_mpi.arrays import Array
from spkrec_mpi.data import decoding
from spkrec_mpi.data.parts import Block
from spkrec_mpi.data.ready import holds_features, located, read_features
from spkrec_mpi.errors import UserError
from spkrec_mpi.type_tags import tag_type

MOST_HOURS = 4  # of one segment
END_TOLERANCE = 0.1  # seconds by which a rounded end time may pass the file's end
LOUDEST = 2.0**32  # some programs store floats on the scale of integers
MIX = -1  # in place of a channel: the mean of all
CHANNELS = {"a": 0, "b": 1, "left": 0, "right": 1, "mix": MIX} | {str(n + 1): n for n in range(64)}

type Stamp = tuple[int, ...]


class UnchosenChannel(UserError):
    """They are never mixed unasked, since the sides of a call are two speakers."""


def check_channel(channel: int | str) -> None:
    if str(channel).lower() not in CHANNELS:
        raise UserError(f"unknown channel {channel!r}; expected 1, 2, A, B or mix")


@tag_type("audio_segment")
@dataclass(frozen=True)
class Clip:
    """A stretch of audio. Equal clips hold equal samples, wherever their files are."""

    path: str = field(compare=False)
    origin: str = field(default="", compare=False)  # the list and line that name it
    stamp: Stamp = field(default=(), compare=False)  # the file's, when it had this digest
    digest: str = ""
    start: float | None = None
    end: float | None = None
    channel: int | None = None

    def seconds(self, file_seconds: float) -> float:
        start, end = self.start or 0, self.end or file_seconds
        if start >= file_seconds or end > file_seconds + END_TOLERANCE:
            raise UserError(f"the segment passes the end of the file, at {file_seconds:.2f} s")
        if end - start > MOST_HOURS * 3600:
            raise UserError(f"longer than the limit of {MOST_HOURS} hours; give a start and an end")
        return end - start


class Facts(NamedTuple):
    seconds: float
    channels: int = 1
    dims: int = 0  # of ready features; audio has none


class Speech(NamedTuple):
    """What a front end may ask of a segment."""

    samples: Callable[[int], Array]  # by rate
    frames: Callable[[], Array]

    @classmethod
    def of(cls, clip: Clip) -> Speech:
        """The samples are kept for the next front end."""
        return cls(cache(partial(read_samples, clip)), partial(read_frames, clip))


def stamp_of(path: str) -> Stamp:
    """It changes whenever the file does."""
    status = os.stat(located(path)[0])
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def stamps_of(paths: Iterable[str]) -> dict[str, Stamp]:
    """Of those that are files."""
    return {path: stamp_of(path) for path in paths if os.path.isfile(located(path)[0])}


def measure(path: str) -> Facts:
    """From the header alone, where that tells."""
    with _raw(path) as raw:
        if features := read_features(raw, located(path)[1]):
            return Facts(len(features.frames) * features.seconds, dims=features.frames.shape[1])
        seconds, channels = decoding.read_info(
            decoding.AudioFile.from_descriptor(raw.fileno(), path)
        )
    if not seconds:
        raise UserError("holds no samples")
    return Facts(seconds, channels)


def digest_of(path: str) -> str:
    """A hash of the file, or of its part of an archive."""
    with _raw(path) as raw:
        if (offset := located(path)[1]) is not None and (features := read_features(raw, offset)):
            frames = features.frames
            return hashlib.sha256(b"%d " % len(frames) + frames.tobytes()).hexdigest()
        return hashlib.file_digest(raw, "sha256").hexdigest()


def read_samples(clip: Clip, rate: int) -> Array:
    with _raw(clip.path) as raw:
        if holds_features(os.pread(raw.fileno(), 12, 0), located(clip.path)[1]):
            raise UserError("holds ready features, and the front end needs audio")
        file = decoding.AudioFile.from_descriptor(raw.fileno(), clip.path)
        preprocess = partial(_preprocess_blocks, clip.channel, rate)
        samples = decoding.process_span(file, clip.start, clip.end, preprocess)
    _check_unchanged(clip)
    return samples


def conditioned(blocks: Iterable[Array], channel: int | None, source: float, rate: int) -> Array:
    """From float32 blocks [samples, channels]; less any offset, which would pass for energy."""
    return _preprocess_blocks(channel, rate, (Block(source, samples) for samples in blocks))


def _preprocess_blocks(channel: int | None, rate: int, blocks: Iterable[Block]) -> Array:
    """Select `channel`, resample each run of blocks from its own rate, and remove the mean."""
    chunks = [np.empty(0, np.float32)]
    for source_rate, run in groupby(blocks, attrgetter("rate")):
        mono = (_one_channel(block.samples, channel) for block in run)
        chunks += mono if source_rate == rate else _resampled(mono, source_rate, rate)
    samples = np.concatenate(chunks)
    if len(samples):
        samples -= np.float32(samples.mean(dtype=float))
    return samples


def read_frames(clip: Clip) -> Array:
    with _raw(clip.path) as raw:
        if not (features := read_features(raw, located(clip.path)[1])):
            raise UserError("holds no features in HTK's, Kaldi's or NumPy's form")
    _check_unchanged(clip)
    start_index = round((clip.start or 0) / features.seconds)
    end_index = round(clip.end / features.seconds) if clip.end else None
    if not len(frames := features.frames[start_index:end_index]):
        raise UserError("the segment holds no frame")
    return frames


def _check_unchanged(clip: Clip) -> None:
    if clip.stamp and clip.stamp != stamp_of(clip.path) and clip.digest != digest_of(clip.path):
        raise UserError("changed during the run; run again")


@contextmanager
def _raw(path: str) -> Iterator[BufferedReader]:
    try:
        file = located(path)[0]
        if not stat.S_ISREG(os.stat(file).st_mode):
            raise UserError("not a regular file")
        with open(file, "rb") as raw:
            yield raw
    except OSError as error:
        raise UserError(str(error.strerror)) from None


def _one_channel(block: Array, channel: int | None) -> Array:
    count = block.shape[1]
    if not np.abs(block).max(initial=0) <= LOUDEST:
        raise UserError("holds samples that are infinite or not numbers")
    if count == 1:  # a side that was cut out of a call keeps its letter in the lists
        return block[:, 0]
    if channel == MIX:
        return block.mean(1)
    if channel is None and (block != block[:, :1]).any():
        raise UnchosenChannel(
            f"has {count} different channels; "
            "choose 1, 2 or mix, with --channel or in a corpus's column 'channel'"
        )
    if (channel or 0) >= count:
        raise UserError(f"has only {count} channels")
    return np.ascontiguousarray(block[:, channel or 0])


def _resampled(blocks: Iterator[Array], source: float, target: int) -> Iterator[Array]:
    stream = soxr.ResampleStream(source, target, 1)
    yield from map(stream.resample_chunk, blocks)
    yield stream.resample_chunk(np.empty(0, np.float32), last=True)
