"""Removes tones, music, noise, digital silence and long pauses from a segment's samples.

Two recordings that share such a sound would otherwise score as one speaker.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import soxr

from spkrec_mpi.arrays import Array
from spkrec_mpi.data.audio import Speech
from spkrec_mpi.features.sound_classifier import RATE, SHIFT_SAMPLES, SoundClass, classify_frames

FRAME_SECONDS = SHIFT_SAMPLES / RATE
# Thresholds of posteriors.
POSSIBLE_OTHER = 0.3
PROBABLE_OTHER = 0.7
CERTAIN_OTHER = 0.97
CERTAIN_SPEECH = 0.9
# Counts of frames.
CUT_MARGIN = 2  # removed on each side of another sound
MIN_SPEECH_FRAMES = 20  # between two cuts; less is taken for part of the other sound
MAX_PAUSE_FRAMES = 150  # readers often pause for 2 s, and rarely for 3
PAUSE_MARGIN = 10  # retained on each side of speech when a pause is shortened


class FilteredAudio(NamedTuple):
    samples: Array  # the speech with its natural pauses
    speech_seconds: float  # without those pauses


class SegmentInput:
    """A segment as front ends receive it. Decoding and filtering are shared between them."""

    def __init__(self, source: Speech) -> None:
        self.read_samples = source.samples
        self.read_frames = source.frames
        self.filter_samples = cache(lambda rate: remove_non_speech(source.samples(rate), rate))


def remove_non_speech(samples: Array, rate: int) -> FilteredAudio:
    """Return `samples` themselves if they hold only speech and short pauses."""
    narrowband = samples if rate == RATE else soxr.resample(samples, rate, RATE)
    if len(narrowband) < SHIFT_SAMPLES:
        return FilteredAudio(samples[:0], 0)
    is_retained, is_speech = select_frames(classify_frames(narrowband))
    speech_seconds = int(is_speech.sum()) * SHIFT_SAMPLES / RATE
    if is_retained.all():
        return FilteredAudio(samples, speech_seconds)
    spans = np.round(find_runs(is_retained) * FRAME_SECONDS * rate).astype(int)
    retained = np.concatenate([samples[:0], *(samples[start:end] for start, end in spans)])
    if len(retained):
        retained -= np.float32(retained.mean(dtype=float))  # the removed sounds shifted the mean
    return FilteredAudio(retained, speech_seconds)


def select_frames(posteriors: Array) -> tuple[Array, Array]:
    """Return two masks of the frames: those to retain, and the speech among them."""
    speech_posteriors = posteriors[:, SoundClass.SPEECH]
    is_other = dilate_mask(detect_other_sounds(posteriors[:, SoundClass.OTHER]), CUT_MARGIN)
    if is_other.any():
        for start, end in find_runs(~is_other):
            if (speech_posteriors[start:end] > CERTAIN_SPEECH).sum() < MIN_SPEECH_FRAMES:
                is_other[start:end] = True
    is_speech = (speech_posteriors > 0.5) & ~is_other

    is_retained = ~is_other
    for start, end in find_runs(~is_speech):
        if end - start > MAX_PAUSE_FRAMES or is_other[start:end].any():
            first = start + PAUSE_MARGIN if start else 0
            last = end - PAUSE_MARGIN if end < len(is_speech) else end
            is_retained[first : max(first, last)] = False
    return is_retained, is_speech


def detect_other_sounds(posteriors: Array) -> Array:
    """Threshold with hysteresis: return the runs of possible frames that have a probable one.

    Return none unless some frame is certain, so that clean speech stays exactly as it is.
    """
    is_other = posteriors > POSSIBLE_OTHER
    min_peak = PROBABLE_OTHER if posteriors.max() > CERTAIN_OTHER else CERTAIN_OTHER
    for start, end in find_runs(is_other):
        is_other[start:end] = posteriors[start:end].max() > min_peak
    return is_other


def find_runs(mask: Array) -> Array:
    """Return [runs, 2]: the start and the exclusive end of each run of True."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def dilate_mask(mask: Array, margin: int) -> Array:
    counts = np.convolve(mask, np.ones(2 * margin + 1))
    return counts[margin : margin + len(mask)] > 0
