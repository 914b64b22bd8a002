"""Sounds that calls and recordings hold beside speech, for testing the removal of non-speech.

They are written apart from the sound classifier's training data, and are not used to train it.
"""

from collections.abc import Callable
from io import BytesIO

import numpy as np
import soundfile
from scipy import signal

from spkrec_mpi.arrays import Array

RATE = 8000
AMPLITUDE = 0.25


def get_times(seconds: float) -> Array:
    return np.arange(round(seconds * RATE)) / RATE


def generate_tone(seconds: float, *frequencies: float) -> Array:
    """Return the mean of sines; without any frequency, silence."""
    sines = np.sin(2 * np.pi * np.outer(frequencies, get_times(seconds)))
    return AMPLITUDE * sines.sum(0) / max(len(frequencies), 1)


def generate_cadence(on_seconds: float, off_seconds: float, tones: list[list[float]]) -> Array:
    silence = generate_tone(off_seconds)
    return np.concatenate([np.append(generate_tone(on_seconds, *tone), silence) for tone in tones])


def generate_melody(harmonic_count: int, decay: float = 0, vibrato: float = 0) -> Array:
    times = get_times(0.3)
    warped_times = times + vibrato * np.sin(2 * np.pi * 6 * times) / (2 * np.pi * 6)
    orders = np.arange(1, harmonic_count + 1)
    notes = []
    for semitones in (0, 4, 7, 12, 9, 5, 2, 0):
        partials = np.sin(2 * np.pi * np.outer(220 * 2 ** (semitones / 12) * orders, warped_times))
        notes.append(1 / orders @ partials * np.exp(-decay * times))
    return 0.6 * AMPLITUDE * np.concatenate(notes)


def generate_glide(frequencies: Array, waveform: Callable[[Array], Array] = np.sin) -> Array:
    return AMPLITUDE * waveform(2 * np.pi * np.cumsum(frequencies) / RATE)


def generate_noise(
    seconds: float, level_db: float, rng: np.random.Generator, pole: float = 0
) -> Array:
    noise = signal.lfilter([1], [1, -pole], rng.standard_normal(round(seconds * RATE)))
    return noise / noise.std() * 10 ** (level_db / 20)


def generate_sounds(rng: np.random.Generator) -> dict[str, Array]:
    """Return each sound by name. Only the noises depend on `rng`."""
    times = get_times(3)
    digits = [[697, 1209], [770, 1336], [852, 1477], [941, 1336], [697, 1477]] * 3
    bits = np.repeat(rng.integers(2, size=900), 27)
    return {
        "beep": generate_tone(0.5, 1000),
        "short beep": generate_tone(0.1, 1400),
        "ring tone": generate_cadence(2, 2, [[440, 480]] * 2),
        "busy tone": generate_cadence(0.5, 0.5, [[480, 620]] * 4),
        "dial tone": generate_tone(3, 350, 440),
        "DTMF": generate_cadence(0.1, 0.06, digits),
        "information tones": generate_cadence(0.33, 0, [[950], [1400], [1800]]),
        "sweep": generate_glide(np.linspace(100, 3800, 2 * RATE)),
        "chirps": generate_glide(500 + 2500 * (5 * times % 1)),
        "siren": generate_glide(800 + 300 * np.sin(2 * np.pi * 2 * times), signal.sawtooth),
        "hum": generate_tone(4, 50, 100, 150, 200, 250, 350),
        "buzz": generate_glide(np.full(3 * RATE, 120), signal.sawtooth),
        "square wave": generate_glide(np.full(2 * RATE, 220), signal.square),
        "modem": generate_glide(1200 + 1000 * bits),
        "clicks": 0.8 * (np.arange(3 * RATE) % 800 == 0),
        "crackle": rng.normal(0, 0.3, len(times)).clip(-1, 1) * (rng.random(len(times)) < 0.004),
        "white noise": generate_noise(5, -26, rng),
        "rumble": generate_noise(5, -26, rng, pole=0.97),
        "quiet noise": generate_noise(1, -50, rng),
        "hiss": generate_noise(20, -70, rng),
        "pulsing noise": generate_noise(3, -26, rng, 0.7) * (1 + np.sin(2 * np.pi * 4 * times)),
        "digital silence": generate_tone(5),
        "melody": generate_melody(1),
        "plucked melody": generate_melody(8, decay=6),
        "melody with vibrato": generate_melody(8, vibrato=0.03),
        "chords": generate_cadence(0.6, 0, [[262, 330, 392], [349, 440, 523], [392, 494, 587]]),
    }


def apply_gsm(samples: Array) -> Array:
    """Return the samples after GSM 06.10 coding and decoding."""
    encoded = BytesIO()
    soundfile.write(encoded, samples.clip(-1, 1), RATE, "GSM610", format="WAV")
    encoded.seek(0)
    return soundfile.read(encoded, len(samples))[0]
