"""Each frame's pitch, and how strongly it is voiced."""

from functools import cache

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.kernels import simd

SECONDS = 0.04  # of a window, which holds two of the longest periods
LOWEST, HIGHEST = 60, 400  # Hz
HARMONICS = 2000  # Hz, up to which they are clear
LAGS_A_SECOND = 8000


def pitch(samples: Array, rate: int, window: int, shift: int) -> Array:
    """float32 [frames, 2], at the centres of those windows: the log pitch and its peak's height.

    The autocorrelation is of the spectrum's magnitude, in which no formant outweighs the harmonics.
    """
    bank, cosines, pitches = _analysis(rate, shift)
    spare = round(SECONDS * rate) - window
    padded = np.pad(samples, (max(spare, 0) // 2, max(spare + 1, 0) // 2))[max(-spare, 0) // 2 :]
    spectra = bank(padded)[0][: max(1 + (len(samples) - window) // shift, 0)]
    lags = np.sqrt(spectra, out=spectra) @ cosines
    best = lags[:, 1:].argmax(1)
    heights = lags[np.arange(len(best)), 1 + best] / np.maximum(lags[:, 0], 1e-10)
    return np.column_stack([pitches[best], heights])


def estimate_median_pitch(samples: Array, rate: int) -> float:
    """Return the median pitch in hertz of the louder half of the frames, which are voiced."""
    window = round(SECONDS * rate)
    log_pitches = pitch(samples, rate, window, window)[:, 0]
    energies = np.square(samples[: len(log_pitches) * window]).reshape(-1, window).sum(1)
    return float(np.exp(np.median(log_pitches[energies >= np.median(energies)])))


@cache
def _analysis(rate: int, shift: int) -> tuple[simd.FilterBank, Array, Array]:
    window = np.hanning(round(SECONDS * rate))
    bins = np.fft.rfftfreq(1 << round((SECONDS + 1 / LOWEST) * rate).bit_length(), 1 / rate)
    periods = np.arange(LAGS_A_SECOND // HIGHEST, LAGS_A_SECOND // LOWEST + 1) / LAGS_A_SECOND
    clear = (bins > 0) & (bins <= HARMONICS)
    cosines = np.cos(2 * np.pi * np.outer(bins[clear], [0, *periods]))
    bank = simd.FilterBank(window, shift, 0, np.eye(len(bins))[clear])
    return bank, cosines.astype(np.float32), -np.log(periods, dtype=np.float32)
