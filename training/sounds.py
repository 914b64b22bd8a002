"""Random synthetic sounds that are not speech. Each function returns `length` samples at 8 kHz."""

import numpy as np
from scipy import fft, signal

from spkrec_mpi.arrays import Array
from spkrec_mpi.features.sound_classifier import RATE

type Rng = np.random.Generator

WAVETABLE_SIZE = 16384


def generate_sound(length: int, rng: Rng) -> Array:
    """Return one source, or a mixture of several as in music, with unit power."""
    sources = [generate_tones, generate_music, generate_buzz, generate_noise, generate_impulses]
    mixture = np.zeros(length)
    for _ in range(rng.choice([1, 2, 3], p=[0.65, 0.23, 0.12])):
        source = sources[rng.choice(5, p=[0.39, 0.2, 0.14, 0.17, 0.1])](length, rng)
        source = source * generate_envelope(length, rng)
        mixture += normalise_power(source) * draw_gain(-15, 0, rng)
    if rng.random() < 0.3:
        mixture = apply_equaliser(mixture, rng.uniform(0, 9), rng)
    if rng.random() < 0.25:
        mixture = add_reverberation(mixture, rng)
    if rng.random() < 0.1:
        mixture = np.tanh(normalise_power(mixture) * rng.uniform(0.5, 5))
    if rng.random() < 0.35:
        mixture = normalise_power(mixture) + generate_steady_noise(length, rng) * draw_gain(
            -50, -5, rng
        )
    return normalise_power(mixture)


def generate_tones(length: int, rng: Rng) -> Array:
    """Return a tone, chord, melody, sweep, siren or modem signal."""
    onsets = draw_onsets(length, rng)
    note_indices = np.searchsorted(onsets, np.arange(length), side="right") - 1
    note_times = (np.arange(length) - onsets[note_indices]) / RATE
    tones = np.zeros(length)
    for _ in range(rng.choice([1, 2, 3, 4], p=[0.6, 0.25, 0.1, 0.05])):
        frequencies = generate_frequencies(note_indices, note_times, rng)
        tones += generate_oscillation(frequencies, note_times, rng) * draw_gain(-8, 0, rng)
    match rng.integers(4):
        case 0:  # plucked or struck
            tones *= np.exp(-note_times / draw_log_uniform(0.03, 1, rng))
        case 1:  # blown or bowed
            note_seconds = np.diff(onsets, append=length)[note_indices] / RATE
            tones *= abs(np.sin(np.pi * note_times / note_seconds)) ** rng.uniform(0.2, 2)
    return tones


def generate_buzz(length: int, rng: Rng) -> Array:
    """Return harmonics at the pitch and the syllable rate of speech, but without formants."""
    times = np.arange(length) / RATE
    vibrato = np.sin(2 * np.pi * rng.uniform(0.5, 7) * times) * rng.choice([0, 0, 0.03, 0.2])
    glide = generate_drift(length, draw_log_uniform(0.5, 5, rng), rng) * rng.choice([0, 0, 0.3])
    pitch = draw_log_uniform(70, 400, rng)
    cycles = np.cumsum(pitch * 2 ** (vibrato + glide)) / RATE
    orders = np.arange(1, int(RATE / 2 / pitch))[: rng.choice([4, 8, 15, 60, 60])]
    amplitudes = orders ** -rng.choice([0, 0.5, 1, 1, 1, 2])
    amplitudes[1::2] *= rng.choice([1, 1, 1, 0])
    buzz = sum_harmonics(-1j * amplitudes, cycles)
    if rng.random() < 0.3:
        buzz = signal.sawtooth(2 * np.pi * cycles)
    syllables = np.sin(2 * np.pi * (rng.uniform(1.5, 8) * times + rng.random()))
    return buzz * (1 + rng.uniform(0.3, 1) * syllables) ** rng.choice([0.5, 1, 1, 2])


def sum_harmonics(amplitudes: Array, cycles: Array) -> Array:
    """Return the sum of harmonics with these complex amplitudes, at phases given in `cycles`."""
    wavetable = np.fft.irfft(np.append(0, amplitudes), WAVETABLE_SIZE)
    return normalise_power(wavetable[(cycles % 1 * WAVETABLE_SIZE).astype(int)])


def generate_music(length: int, rng: Rng) -> Array:
    """Return overlapping notes of a few instruments, perhaps with drums, in a room."""
    lead_in = RATE  # so that notes are already sounding at the start
    music = np.zeros(lead_in + length)
    for _ in range(rng.integers(1, 4)):
        music += normalise_power(generate_instrument(len(music), rng)) * draw_gain(-12, 0, rng)
    if rng.random() < 0.4:
        music += normalise_power(generate_impulses(len(music), rng)) * draw_gain(-15, 3, rng)
    if rng.random() < 0.6:
        music = add_reverberation(music, rng)
    return music[lead_in:]


def generate_instrument(length: int, rng: Rng) -> Array:
    """Return notes of one timbre, which darkens as each note decays."""
    times = np.arange(int(RATE * draw_log_uniform(0.15, 1.5, rng))) / RATE
    orders = np.arange(1, rng.integers(3, 24))[:, None]
    amplitudes = orders ** -rng.uniform(0.3, 2) * 10 ** rng.normal(0, 0.3, orders.shape)
    decay_rates = rng.uniform(0, 4) / times[-1] * orders ** rng.uniform(0, 0.8)
    envelopes = amplitudes * np.exp(-decay_rates * times)
    envelopes *= np.minimum(times / draw_log_uniform(0.002, 0.15, rng), 1)
    envelopes *= np.minimum(times[::-1] / 0.03, 1)
    vibrato = rng.choice([0, draw_log_uniform(0.003, 0.04, rng)])
    bend = rng.choice([0, 0, rng.normal(0, 0.08)])
    deviation = vibrato * np.sin(2 * np.pi * rng.uniform(4, 7) * times) + bend * np.exp(-15 * times)
    unit_phases = 2 * np.pi * np.cumsum(1 + deviation) / RATE
    pitches = draw_log_uniform(55, 700, rng) * 2 ** (rng.integers(-7, 13, 5) / 12)
    notes = [
        (envelopes * np.sin(np.float32(orders * pitch * unit_phases)))[
            orders[:, 0] * pitch < RATE / 2
        ].sum(0)
        for pitch in pitches
    ]
    part = np.zeros(length + len(times))
    for onset in draw_onsets(length, rng)[:400]:
        for _ in range(rng.choice([1, 1, 1, 3])):
            part[onset : onset + len(times)] += notes[rng.integers(len(notes))] * draw_gain(
                -9, 0, rng
            )
    return part[:length]


def generate_frequencies(note_indices: Array, note_times: Array, rng: Rng) -> Array:
    """Return the instantaneous frequency in hertz."""
    times = np.arange(len(note_times)) / RATE
    octaves = np.zeros(len(times))
    kind = rng.choice(6, p=[0.22, 0.36, 0.14, 0.1, 0.1, 0.08])
    if kind == 1:  # notes
        steps = rng.uniform(-1, 1, note_indices[-1] + 1) * rng.uniform(0.1, 1.2)
        octaves = steps[note_indices]
    elif kind == 2:  # one sweep
        octaves = (times / times[-1] - 0.5) * rng.uniform(-6, 6)
    elif kind == 3:  # a sweep in each note
        octaves = (note_times * draw_log_uniform(0.5, 20, rng)).clip(0, 3) * rng.choice([-1, 1])
    elif kind == 4:  # siren
        octaves = np.sin(2 * np.pi * draw_log_uniform(0.2, 30, rng) * times) * rng.uniform(0.05, 1)
    elif kind == 5:  # random glide
        octaves = generate_drift(len(times), draw_log_uniform(0.5, 15, rng), rng) * rng.uniform(
            0, 0.5
        )
    if rng.random() < 0.3:  # vibrato
        depth = draw_log_uniform(0.003, 0.08, rng)
        octaves = octaves + depth * np.sin(2 * np.pi * rng.uniform(3, 9) * times)
    return (draw_log_uniform(40, 3500, rng) * 2**octaves).clip(15, 3950)


def generate_oscillation(frequencies: Array, note_times: Array, rng: Rng) -> Array:
    """Return an oscillator's output with a random timbre."""
    cycles = np.cumsum(frequencies) / RATE + rng.random()
    phases = 2 * np.pi * cycles
    kind = rng.choice(5, p=[0.27, 0.38, 0.15, 0.1, 0.1])
    if kind == 0:
        return np.sin(phases)
    if kind == 1:  # harmonics
        harmonic_count = max(int(RATE / 2 / np.median(frequencies)), 1)
        orders = np.arange(1, 1 + min(harmonic_count, int(draw_log_uniform(2, 100, rng))))
        amplitudes = orders ** -rng.uniform(0, 2.5)
        amplitudes *= 10 ** (rng.normal(0, rng.choice([0, 3, 8]), len(orders)) / 20)
        amplitudes[1::2] *= rng.choice([1, 1, 0.2, 0])
        return sum_harmonics(amplitudes, cycles)
    if kind == 2:  # aliased, as simple programs make them
        waveforms = [signal.square, signal.sawtooth]
        return waveforms[rng.integers(2)](phases, rng.choice([0.5, 0.5, 0.1, 0.98]))
    if kind == 3:  # frequency modulation
        index = rng.uniform(0.5, 8) * np.exp(-note_times * rng.choice([0, 2, 8]))
        return np.sin(phases + index * np.sin(phases * rng.choice([0.5, 1, 1.41, 2, 3.5])))
    partials = np.zeros(len(phases))  # a bell, or a string whose partials decay at different rates
    is_string = rng.random() < 0.5
    for order in range(1, 8):
        ratio = order if is_string else rng.uniform(0.5, 6)
        decay = np.exp(-note_times * order * rng.uniform(0.5, 4))
        partials += np.sin(ratio * phases) * decay * (ratio * frequencies < RATE / 2)
    return partials


def generate_steady_noise(length: int, rng: Rng) -> Array:
    """Return noise with unit power, between blue and brown."""
    white = rng.standard_normal(length)
    if rng.random() < 0.25:
        return white
    coloured = signal.lfilter([1], [1, -rng.choice([-0.6, 0.3, 0.7, 0.9, 0.98, 0.998])], white)
    return normalise_power(apply_equaliser(coloured, rng.choice([0, 3, 8]), rng))


def generate_noise(length: int, rng: Rng) -> Array:
    """Return broadband noise, or a band of noise whose centre may move."""
    if rng.random() < 0.6:
        return generate_steady_noise(length, rng)
    low_pass = signal.butter(rng.integers(1, 5), draw_log_uniform(20, 1200, rng), fs=RATE)
    band = signal.lfilter(*low_pass, rng.standard_normal(length))
    octaves = generate_drift(length, draw_log_uniform(0.3, 6, rng), rng) * rng.choice([0, 0.5])
    centres = (draw_log_uniform(100, 3500, rng) * 2**octaves).clip(max=3900)
    return band * np.cos(2 * np.pi * np.cumsum(centres) / RATE)


def generate_impulses(length: int, rng: Rng) -> Array:
    """Return clicks, crackle, knocks or drum beats."""
    impulses = np.zeros(length)
    mean_interval = RATE / draw_log_uniform(1, 70, rng)
    intervals = np.full(int(length / mean_interval) + 1, mean_interval)
    if rng.random() < 0.5:
        intervals = rng.exponential(intervals)
    positions = (np.cumsum(intervals) - intervals[0]).astype(int)
    positions = positions[positions < length]
    impulses[positions] = rng.normal(1, rng.choice([0, 0.3, 2]), len(positions))
    decay_samples = draw_log_uniform(0.5, 1200, rng)
    offsets = np.arange(int(6 * decay_samples) + 1)
    carrier = generate_steady_noise(len(offsets) + 64, rng)[: len(offsets)]
    if rng.random() < 0.4:
        glide = np.exp(-offsets / decay_samples * rng.choice([0, 0.5]))
        carrier = np.cos(2 * np.pi * np.cumsum(draw_log_uniform(60, 3500, rng) * glide) / RATE)
    return signal.fftconvolve(impulses, carrier * np.exp(-offsets / decay_samples))[:length]


def generate_envelope(length: int, rng: Rng) -> Array:
    """Return a steady, gated, periodic or random gain."""
    times = np.arange(length) / RATE
    match rng.choice(5, p=[0.5, 0.2, 0.12, 0.12, 0.06]):
        case 1:
            return (times * draw_log_uniform(0.3, 15, rng) % 1 < rng.uniform(0.2, 0.9)).astype(
                float
            )
        case 2:
            depth = rng.choice([rng.random(), 1])
            return 1 + depth * np.sin(2 * np.pi * draw_log_uniform(0.5, 30, rng) * times)
        case 3:
            return np.exp(
                generate_drift(length, draw_log_uniform(1, 20, rng), rng) * rng.uniform(0.2, 1.5)
            )
        case 4:
            return np.exp(-times * draw_log_uniform(0.5, 8, rng))
    return np.ones(length)


def draw_onsets(length: int, rng: Rng) -> Array:
    """Return the first sample of each note."""
    beat_samples = RATE * draw_log_uniform(0.003 if rng.random() < 0.1 else 0.06, 0.8, rng)
    note_count = int(2 * length / beat_samples) + 1
    beats = rng.choice([0.5, 1, 1, 2], note_count) if rng.random() < 0.5 else np.ones(note_count)
    onsets = np.append(0, np.cumsum(beats * beat_samples)).astype(int)
    return onsets[onsets < length]


def generate_drift(length: int, points_per_second: float, rng: Rng) -> Array:
    """Return a piecewise linear curve through standard normal values."""
    positions = np.arange(length) * points_per_second / RATE
    values = rng.standard_normal(int(positions[-1]) + 2)
    return np.interp(positions, np.arange(len(values)), values)


def apply_equaliser(samples: Array, deviation_db: float, rng: Rng) -> Array:
    """Apply a random smooth frequency response."""
    fft_size = fft.next_fast_len(len(samples) + 256, real=True)
    spectrum = fft.rfft(samples, fft_size)
    gains_db = rng.normal(0, deviation_db, rng.integers(3, 12))
    positions = np.sqrt(np.linspace(0, 1, len(spectrum))) * (len(gains_db) - 1)
    response = 10 ** (np.interp(positions, np.arange(len(gains_db)), gains_db) / 20)
    return fft.irfft(spectrum * response, fft_size)[: len(samples)]


def add_reverberation(samples: Array, rng: Rng) -> Array:
    """Convolve with a room response whose reverberation time is 0.1 to 1.2 s."""
    tail_length = int(RATE * rng.uniform(0.1, 1.2))
    response = rng.standard_normal(tail_length) * 10 ** np.linspace(0, -3, tail_length)
    response *= draw_gain(-12, 10, rng) / np.linalg.norm(response)
    response[0] = 1
    return signal.fftconvolve(samples, response)[: len(samples)]


def normalise_power(samples: Array) -> Array:
    return samples / np.sqrt(np.mean(samples**2) + 1e-30)


def draw_gain(min_db: float, max_db: float, rng: Rng) -> float:
    return 10 ** (rng.uniform(min_db, max_db) / 20)


def draw_log_uniform(low: float, high: float, rng: Rng) -> float:
    return low * (high / low) ** rng.random()
