"""Synthetic speech: a pulse or noise source through formant filters, then a channel."""

from dataclasses import dataclass

import numpy as np

from spkrec_mpi.arrays import Array

RATE = 8000
HOP = 128
HERTZ = np.fft.rfftfreq(2 * HOP, 1 / RATE)
# Men's mean formants in ten vowels (Peterson and Barney, 1952), with a common fourth one.
VOWELS = np.array(
    [
        [270, 390, 530, 660, 730, 570, 440, 300, 640, 490],
        [2290, 1990, 1840, 1720, 1090, 840, 1020, 870, 1190, 1350],
        [3010, 2550, 2480, 2410, 2440, 2410, 2240, 2240, 2390, 1690],
        [3400] * 10,
    ]
).T
BANDWIDTHS = np.array([90, 110, 170, 250])


@dataclass(frozen=True)
class Voice:
    pitch: float
    formants: Array  # [vowels, formants]
    bandwidths: Array
    colour: Array  # log gain at each of HERTZ
    noise: float = 0

    @classmethod
    def draw(cls, female: bool, random: np.random.Generator) -> Voice:
        typical = cls(210, 1.15 * VOWELS, BANDWIDTHS, 0 * HERTZ)
        if not female:
            typical = cls(120, VOWELS, BANDWIDTHS, 0 * HERTZ)
        return typical._varied(1, random)

    def in_session(self, random: np.random.Generator) -> Voice:
        """The same speaker on another day and telephone."""
        return self._varied(0.5, random, noise=10 ** -(random.uniform(25, 40) / 20))

    def _varied(self, amount: float, random: np.random.Generator, noise: float = 0) -> Voice:
        def factor(spread: float, shape: tuple[int, ...] = ()) -> Array:
            return np.exp(random.normal(0, amount * spread, shape))

        ripple = random.normal(0, 0.25, 4) @ np.cos(np.outer([1, 2, 3, 4], np.pi * HERTZ / 4000))
        return Voice(
            float(self.pitch * factor(0.15)),
            self.formants * factor(0.04) * factor(0.04, VOWELS.shape),
            self.bandwidths * factor(0.2, BANDWIDTHS.shape),
            self.colour + ripple,
            noise,
        )

    def speak(self, seconds: float, random: np.random.Generator) -> Array:
        """Babbled vowels, hisses and pauses."""
        frames = round(seconds * RATE / HOP)
        centres = np.cumsum(random.uniform(4, 10, frames // 4 + 1))

        def track(values: Array) -> Array:
            return np.interp(np.arange(frames), centres, values)

        vowels = self.formants[random.integers(len(VOWELS), size=len(centres))]
        vowels = vowels * random.normal(1, 0.03, vowels.shape)
        ratios = HERTZ / np.array([track(formant) for formant in vowels.T])[:, :, None]
        damping = (self.bandwidths / self.formants.mean(0))[:, None, None] * ratios
        tract = 1 / np.hypot(1 - ratios**2, damping).prod(0)

        sounds = random.choice(3, len(centres), p=[0.7, 0.15, 0.15])
        pitch = np.repeat(self.pitch * track(random.normal(1, 0.08, len(centres))), HOP)
        pulses = np.diff(np.floor(np.cumsum(pitch / RATE)), prepend=0)
        source = np.repeat(track(sounds == 0), HOP) * pulses
        source += np.repeat(track(sounds == 1), HOP) * random.normal(0, 0.03, frames * HOP)

        halves = np.append(source, np.zeros(HOP)).reshape(-1, HOP)
        spectra = np.fft.rfft(np.hstack([halves[:-1], halves[1:]]) * np.hanning(2 * HOP))
        pieces = np.fft.irfft(spectra * tract * np.exp(self.colour) / np.hypot(1, HERTZ / 500))
        samples = (pieces[1:, :HOP] + pieces[:-1, HOP:]).ravel()
        samples += random.normal(0, self.noise * samples.std(), len(samples))
        return 0.5 * samples / np.abs(samples).max()
