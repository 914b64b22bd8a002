"""Classifies each 20 ms of audio as speech, a pause in speech, or another sound.

The classifier is a small dilated convolutional network. `training/` makes its weights.
"""

from enum import IntEnum
from functools import cache
from importlib.resources import files

import numpy as np

from spkrec_mpi.arrays import Array, Arrays
from spkrec_mpi.kernels import simd

RATE = 8000
WINDOW_SAMPLES = 256
SHIFT_SAMPLES = 160
# Indices of FFT bins. Bins 0 and 1 hold any DC offset; the bands up to 1 kHz resolve harmonics.
BAND_EDGES = np.r_[2:33, 33:65:2, 65:130:4]
ENERGY_FLOOR = 1e-9  # of a band: below the quantisation noise of 16-bit audio
DYNAMIC_RANGE = 1e-6  # the lowest band energy that counts, relative to the frame's energy
FLUX_LAGS = (1, 2, 4)  # frames
DILATIONS = (1, 2, 4, 8, 16, 1)
CONTEXT_FRAMES = sum(DILATIONS)  # on each side of the frame that is classified
WEIGHTS_FILE = "sound_classifier.npz"


class SoundClass(IntEnum):
    SPEECH = 0
    PAUSE = 1
    OTHER = 2


def classify_frames(samples: Array) -> Array:
    """Return the posteriors [frames, classes] of float32 `samples` at `RATE`.

    Frame i is centred on the samples from i * SHIFT_SAMPLES to (i + 1) * SHIFT_SAMPLES.
    """
    features = compute_features(compute_band_energies(samples))
    logits = compute_logits(_load_weights(), pad_with_context(features))
    odds = np.exp(logits.T - np.maximum.reduce(logits.T.copy()))
    return (odds / odds.sum(0)).T


def compute_band_energies(samples: Array) -> Array:
    """Return float32 [frames, bands]; the last frame may be partial."""
    margin = (WINDOW_SAMPLES - SHIFT_SAMPLES) // 2
    remainder = -len(samples) % SHIFT_SAMPLES
    padded = np.pad(samples, (margin, margin + remainder), mode="reflect")
    energies, _ = _build_filter_bank()(padded)
    energies += ENERGY_FLOOR
    return energies


def compute_features(energies: Array) -> Array:
    """Return each frame's spectral shape, change of level and spectral flux.

    None of them depends on the gain, or on the rest of the recording. All are scaled to about ±1.
    """
    totals = energies.sum(1)
    fractions = energies / totals[:, None]
    shape = np.log(fractions + DYNAMIC_RANGE)
    shape *= 0.25
    shape += 2

    levels = np.log(totals)
    level_change = np.diff(levels, prepend=levels[:1]).clip(-4, 4)

    magnitudes = np.sqrt(fractions)
    flux = np.zeros((len(energies), len(FLUX_LAGS)), np.float32)
    for column, lag in enumerate(FLUX_LAGS):
        cosines = np.einsum("fb,fb->f", magnitudes[lag:], magnitudes[:-lag])
        flux[lag:, column] = 0.5 * np.log(1.001 - cosines) + 1
    return np.column_stack([shape, level_change, flux])


def pad_with_context(features: Array) -> Array:
    """Add `CONTEXT_FRAMES` rows of zeros at each end, which mark the ends of a recording."""
    zeros = np.zeros((CONTEXT_FRAMES, features.shape[1]), features.dtype)
    return np.concatenate([zeros, features, zeros])


def compute_logits(weights: Arrays, features: Array) -> Array:
    """Return logits for all rows of `features` but the first and last `CONTEXT_FRAMES`.

    Training differentiates this function, so it uses only operations that JAX arrays have too.
    """
    hidden = (features @ weights["input"] + weights["input_bias"]).clip(0)
    for layer, dilation in enumerate(DILATIONS):
        past, present, future = weights["taps"][layer]
        centre = hidden[dilation:-dilation]
        update = centre @ present
        update += hidden[: -2 * dilation] @ past
        update += hidden[2 * dilation :] @ future
        update += weights["tap_biases"][layer]
        hidden = centre + update.clip(0)
    return hidden @ weights["output"] + weights["output_bias"]


@cache
def _build_filter_bank() -> simd.FilterBank:
    bins = np.arange(WINDOW_SAMPLES // 2 + 1)
    filters = (bins >= BAND_EDGES[:-1, None]) & (bins < BAND_EDGES[1:, None])
    periodic_hann = np.hanning(WINDOW_SAMPLES + 1)[:-1]
    return simd.FilterBank(periodic_hann, SHIFT_SAMPLES, 0, filters.astype(np.float32))


@cache
def _load_weights() -> Arrays:
    with files("spkrec_mpi.features").joinpath(WEIGHTS_FILE).open("rb") as binary_file:
        return dict(np.load(binary_file))
