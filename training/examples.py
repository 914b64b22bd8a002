"""Labelled training recordings: varied speech, with other sounds inserted or superimposed."""

from collections.abc import Sequence
from io import BytesIO
from typing import NamedTuple

import numpy as np
import soundfile
import soxr
from scipy import ndimage, signal

from spkrec_mpi.arrays import Array
from spkrec_mpi.data.voices import Voice
from spkrec_mpi.features.sound_classifier import RATE, SHIFT_SAMPLES, SoundClass
from spkrec_mpi.features.speech import detect_speech
from training.sounds import (
    Rng,
    add_reverberation,
    apply_equaliser,
    draw_gain,
    draw_log_uniform,
    generate_drift,
    generate_sound,
    generate_steady_noise,
    normalise_power,
)

UNLABELLED = -1


class Example(NamedTuple):
    samples: Array
    labels: Array  # a SoundClass or UNLABELLED for each SHIFT_SAMPLES samples


def generate_example(utterances: Sequence[Array], rng: Rng) -> Example:
    """Return speech alone, other sounds alone, or both, through a random channel."""
    kind = rng.choice(3, p=[0.33, 0.17, 0.5])
    if kind == 0:
        example = generate_speech(utterances, rng)
    elif kind == 1:
        example = generate_insertion(rng)
    else:
        example = generate_speech(utterances, rng)
        for _ in range(rng.integers(1, 4)):
            combine = superimpose_sound if rng.random() < 0.15 else insert_sound
            example = combine(example, rng)
    return Example(apply_channel(example.samples, rng), example.labels)


def generate_speech(utterances: Sequence[Array], rng: Rng) -> Example:
    """Return real or synthetic speech with unit power, perhaps over a continuous background."""
    kind = rng.choice(3, p=[0.9, 0.06, 0.04])
    if kind == 0:
        samples = perturb_utterance(utterances[rng.integers(len(utterances))], rng)
    elif kind == 1:
        samples = Voice.draw(rng.random() < 0.5, rng).in_session(rng).speak(rng.uniform(1, 5), rng)
    else:
        samples = generate_monotone_syllables(int(RATE * rng.uniform(0.5, 4)), rng)
    frames = split_into_frames(normalise_power(samples))
    powers = np.mean(frames**2, 1)
    is_speech = detect_speech(powers) | (powers > 0.1) | (kind == 2)
    labels = np.where(is_speech, SoundClass.SPEECH, SoundClass.PAUSE)

    if rng.random() < 0.04:  # noise gate
        frames[~ndimage.binary_dilation(is_speech, iterations=rng.integers(1, 6))] = 0
        labels[~is_speech] = UNLABELLED
    samples = frames.ravel()
    background = rng.choice(4, p=[0.5, 0.3, 0.15, 0.05])
    if background == 1:
        samples = samples + generate_steady_noise(len(samples), rng) * draw_gain(-35, 2, rng)
    elif background == 2:
        samples = samples + generate_sound(len(samples), rng) * draw_gain(-40, -7, rng)
        labels[~is_speech] = UNLABELLED
    elif background == 3:
        talkers = rng.integers(len(utterances), size=rng.integers(2, 8))
        babble = sum(
            np.resize(normalise_power(utterances[index]), len(samples)) for index in talkers
        )
        samples = samples + normalise_power(babble) * draw_gain(-25, -3, rng)
    return Example(samples, labels)


def perturb_utterance(utterance: Array, rng: Rng) -> Array:
    """Return an excerpt with another speed, voice quality, microphone or room."""
    samples = draw_excerpt(utterance, rng)
    if rng.random() < 0.3:
        samples = sharpen_spectrum(samples, rng)
    if rng.random() < 0.15:
        samples = stretch_time(samples, rng.uniform(1.1, 2))
    if rng.random() < 0.5:  # from very low voices to children's
        samples = soxr.resample(samples, RATE * draw_log_uniform(0.75, 1.6, rng), RATE)
    if rng.random() < 0.03:
        samples = samples[::-1]
    if rng.random() < 0.03:
        samples = remove_voicing(samples, rng)
    if rng.random() < 0.5:
        samples = apply_equaliser(samples, rng.uniform(0, 9), rng)
    if rng.random() < 0.15:  # a close microphone, or a distant one
        samples = signal.lfilter([1], [1, -rng.uniform(-0.9, 0.97)], samples)
    if rng.random() < 0.2:
        samples = add_reverberation(samples, rng)
    if rng.random() < 0.08:
        samples = np.tanh(normalise_power(samples) * rng.uniform(0.5, 5))
    return samples


def draw_excerpt(utterance: Array, rng: Rng) -> Array:
    """Return a phrase, or about one word around a loud sample."""
    if rng.random() < 0.2:
        centre = rng.choice(np.flatnonzero(abs(utterance) >= utterance.std()))
        before, after = rng.integers(RATE // 8, RATE // 2, 2)
        return utterance[max(centre - before, 0) : centre + after].astype(float)
    length = min(int(RATE * draw_log_uniform(1.5, 14, rng)), len(utterance))
    last_start = len(utterance) - length
    start = rng.choice([0, rng.integers(last_start + 1), last_start])
    return utterance[start : start + length].astype(float)


def sharpen_spectrum(samples: Array, rng: Rng) -> Array:
    """Imitate a studio or a noise suppressor: attenuate whatever lies between the peaks."""
    *_, spectra = signal.stft(samples, nperseg=384, noverlap=288)
    magnitudes = abs(spectra) + 1e-9
    peaks = ndimage.maximum_filter(magnitudes, (rng.integers(5, 16), rng.choice([1, 1, 15])))
    gains = (magnitudes / peaks) ** rng.uniform(0.2, 1.2)
    return signal.istft(spectra * gains, noverlap=288)[1]


def stretch_time(samples: Array, factor: float) -> Array:
    """Slow the speech down at the same pitch, by waveform-similarity overlap-add."""
    shift = SHIFT_SAMPLES
    window = np.hanning(2 * shift + 1)[:-1]
    padded = np.pad(samples, (0, 6 * shift))
    frame_count = int(factor * len(samples) / shift)
    stretched = np.zeros((frame_count + 1) * shift)
    continuation = padded[: 2 * shift]
    for index in range(frame_count):
        start = int(index * shift / factor)
        start += np.correlate(padded[start : start + 3 * shift], continuation).argmax()
        stretched[index * shift : (index + 2) * shift] += window * padded[start : start + 2 * shift]
        continuation = padded[start + shift : start + 3 * shift]
    return stretched


def remove_voicing(samples: Array, rng: Rng) -> Array:
    """Imitate whispering: excite the spectral envelope with noise."""
    *_, spectra = signal.stft(samples, nperseg=128)
    envelope = np.sqrt(abs(ndimage.uniform_filter1d(abs(spectra) ** 2, 5, axis=0)))
    *_, noise = signal.stft(rng.standard_normal(len(samples)), nperseg=128)
    return signal.istft(envelope * noise)[1]


def generate_monotone_syllables(length: int, rng: Rng) -> Array:
    """Return one vowel that is repeated at a level pitch, as from an electrolarynx."""
    vibration = generate_drift(length, 4, rng) * rng.choice([0, 0, 0.02])
    cycles = np.cumsum(rng.uniform(75, 280) * np.exp(vibration)) / RATE
    source = np.diff(np.floor(cycles), prepend=0) + rng.normal(0, draw_gain(-70, -30, rng), length)
    resonances = []
    for low, high in [(300, 900), (1000, 2300), (2400, 3200)][: rng.integers(2, 4)]:
        pole = np.exp(np.pi * (2j * rng.uniform(low, high) - rng.uniform(50, 180)) / RATE)
        resonances.append([1, 0, 0, 1, -2 * pole.real, abs(pole) ** 2])
    vowel = signal.sosfilt(resonances, source - source.mean())
    phases = 2 * np.pi * (rng.uniform(2, 5) * np.arange(length) / RATE + rng.random())
    return vowel * (1 + rng.uniform(0.5, 1) * np.sin(phases)) ** rng.choice([1, 1, 2])


def generate_insertion(rng: Rng) -> Example:
    """Return a sound or digital silence, from 60 dB below speech to 20 dB above it."""
    frame_count = int(draw_log_uniform(4, 300, rng))
    length = frame_count * SHIFT_SAMPLES
    kind = rng.choice(3, p=[0.84, 0.11, 0.05])
    if kind == 0:
        samples = generate_sound(length, rng) * draw_gain(
            -25 if rng.random() < 0.85 else -55, 20, rng
        )
    elif kind == 1:
        samples = generate_steady_noise(length, rng) * draw_gain(-60, 10, rng)
    else:
        samples = np.zeros(length)
    return Example(samples, np.full(frame_count, SoundClass.OTHER))


def insert_sound(example: Example, rng: Rng) -> Example:
    sound = generate_insertion(rng)
    index = rng.choice([0, rng.integers(len(example.labels) + 1), len(example.labels)])
    samples = np.insert(example.samples, index * SHIFT_SAMPLES, sound.samples)
    return Example(samples, np.insert(example.labels, index, sound.labels))


def superimpose_sound(example: Example, rng: Rng) -> Example:
    """Add a short sound that is at least about as loud as the speech."""
    frame_count = min(int(draw_log_uniform(4, 50, rng)), len(example.labels))
    start = rng.integers(len(example.labels) - frame_count + 1)
    sound = np.zeros((len(example.labels), SHIFT_SAMPLES))
    event = generate_sound(frame_count * SHIFT_SAMPLES, rng) * draw_gain(-3, 18, rng)
    sound[start : start + frame_count] = split_into_frames(event)
    powers = np.mean(sound**2, 1)
    labels = np.where(powers > 0.003, UNLABELLED, example.labels)
    labels[powers > 0.3] = SoundClass.OTHER
    return Example(example.samples + sound.ravel(), labels)


def apply_channel(samples: Array, rng: Rng) -> Array:
    """Apply a band limit, a gain, and quantisation or a codec. Return float32 samples."""
    if rng.random() < 0.25:
        band = rng.uniform(100, 450), rng.choice([rng.uniform(3000, 3900), rng.uniform(1900, 3400)])
        band_pass = signal.butter(rng.integers(2, 9), band, "band", fs=RATE, output="sos")
        samples = signal.sosfilt(band_pass, samples)
    samples = (samples * draw_gain(-50, -18, rng)).clip(-1, 1)
    subtype = rng.choice(["FLOAT", "PCM_16", "GSM610", "ULAW"], p=[0.1, 0.5, 0.3, 0.1])
    encoded = BytesIO()
    soundfile.write(encoded, samples, RATE, subtype, format="WAV")
    encoded.seek(0)
    return soundfile.read(encoded, len(samples), dtype="float32")[0]


def split_into_frames(samples: Array) -> Array:
    """Return a copy [frames, SHIFT_SAMPLES] without the last partial frame."""
    frame_count = len(samples) // SHIFT_SAMPLES
    return samples[: frame_count * SHIFT_SAMPLES].reshape(frame_count, SHIFT_SAMPLES).copy()
