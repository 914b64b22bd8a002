"""Decoded audio as consecutive parts, since joined files can differ in rate and channels."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from spkrec_mpi.arrays import Array
from spkrec_mpi.errors import UserError

BLOCK_SAMPLES = 1 << 18  # per channel, decoded at a time


class TruncatedAudioError(UserError):
    """The file's own structure proves that its end is missing."""

    @classmethod
    def from_evidence(cls, evidence: str) -> TruncatedAudioError:
        return cls(f"cut short (truncated): {evidence}")

    @classmethod
    def from_sizes(cls, actual_bytes: int, stated_bytes: int) -> TruncatedAudioError:
        return cls.from_evidence(f"holds {actual_bytes:,} of {stated_bytes:,} stated bytes")

    @classmethod
    def from_durations(cls, actual_seconds: float, stated_seconds: float) -> TruncatedAudioError:
        return cls.from_evidence(f"holds {actual_seconds:.2f} s of a stated {stated_seconds:.2f} s")


class Block(NamedTuple):
    rate: float
    samples: Array  # float32 [samples, channels]


class Part(NamedTuple):
    """Audio of constant rate and channel count, with random access."""

    rate: int
    channel_count: int
    sample_count: int  # per channel
    read: Callable[[int, int], Iterator[Array]]  # from a start index up to an end index


def read_span(parts: Iterable[Part], start: float | None, end: float | None) -> Iterator[Block]:
    """Yield the audio from `start` to `end`, in seconds from the beginning of the first part."""
    elapsed_seconds = 0.0
    for part in parts:
        start_index = max(round(((start or 0) - elapsed_seconds) * part.rate), 0)
        end_index = part.sample_count
        if end:
            end_index = min(round((end - elapsed_seconds) * part.rate), end_index)
        if start_index < end_index:
            for samples in part.read(start_index, end_index):
                yield Block(part.rate, samples)
        elapsed_seconds += part.sample_count / part.rate
