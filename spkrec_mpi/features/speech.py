"""Speech detection by energy."""

import numpy as np

from spkrec_mpi.arrays import Array

SILENCE_DB = -90.0  # below full scale: the size of one step in 16-bit audio
MARGIN_DB = 3.0  # above the quiet frames' mean: keeps weak consonants, but no steady hum or hiss
SMOOTHING = np.array([1, 2, 3, 2, 1]) / 9


def detect_speech(powers: Array) -> Array:
    """Which frames hold speech, given each frame's mean square."""
    speech = powers > 10 ** (SILENCE_DB / 10)
    if speech.sum() < len(SMOOTHING):
        return np.zeros_like(speech)
    # Digital silence is left out first: it would pull the quiet class below the real noise.
    levels = np.pad(10 * np.log10(powers[speech]), len(SMOOTHING) // 2, mode="edge")
    levels = np.convolve(levels, SMOOTHING, mode="valid")
    speech[speech] = levels > quiet_level(levels) + MARGIN_DB
    return speech


def quiet_level(levels: Array) -> float:
    """The lower mean of the two classes that leave the least variance, found by sorting."""
    sums = np.cumsum(np.sort(levels))
    below = np.arange(1, len(levels))
    quiet, loud = sums[:-1] / below, (sums[-1] - sums[:-1]) / below[::-1]
    best = np.argmax(below * below[::-1] * (loud - quiet) ** 2)
    return quiet[best]
