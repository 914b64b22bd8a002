import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from spkrec_mpi.errors import UserError
from spkrec_mpi.features.frontend import deltas
from spkrec_mpi.features.mfcc import Mfcc
from spkrec_mpi.features.normalisation import normalised
from spkrec_mpi.features.prediction import Lpcc, Plp
from spkrec_mpi.features.speech import detect_speech
from tests import oracles


def noise(count, level=0.1):
    return np.random.default_rng(count).normal(0, level, count).astype(np.float32)


def bursts():
    """Half a second each of hiss, sound, digital silence, sound and hiss."""
    return noise(20_000) * np.repeat(np.float32([0.01, 1, 0, 1, 0.01]), 4000)


@pytest.mark.parametrize("count", [700, 1361, 9001])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"window_ms": 32, "shift_ms": 7.1, "filters": 17, "ceps": 5, "preemphasis": 0},
        {"rate": 22_050, "band": (0, 11_025), "window_ms": 25, "filters": 40, "ceps": 20},
    ],
)
def test_mfcc(instruction_set, settings, count):
    mfcc, samples = Mfcc(**settings), noise(count)
    for ours, expected in zip(mfcc.analyse(samples), oracles.mfcc(samples, mfcc), strict=True):
        assert_allclose(ours, expected, rtol=1e-5, atol=2e-4)


@pytest.mark.parametrize(
    ("number", "last"), [(1, {"c0": True, "energy": "none"}), (2, {"energy": "all"})]
)
def test_mfcc_matches_htk(instruction_set, data, number, last):
    samples, rate = soundfile.read(data / "formats/htk/test.wav", dtype="int16")
    mfcc = Mfcc(
        rate=rate,
        band=(0, 8000),
        window_ms=25,
        preemphasis=0,
        filters=23,
        **{"ceps": 12, "lifter": 22, "speech": "all", "normalise": "none", **last},
    )
    htk = np.fromfile(data / f"formats/htk/test.wav.fea_htk.{number}", ">f4", offset=12)
    assert_allclose(mfcc.extract(np.float32(samples)), htk.reshape(-1, 39), atol=1e-3)


def test_deltas_of_a_ramp():
    assert_allclose(deltas(np.arange(6.0)[:, None])[:, 0], [0.5, 0.8, 1, 1, 0.8, 0.5])


def test_speech_is_what_stands_above_the_noise():
    powers = np.repeat([1e-6, 1e-2, 0, 1e-2, 1e-6], 50)
    assert np.flatnonzero(detect_speech(powers)).tolist() == [*range(48, 100), *range(150, 202)]


def test_the_default_has_41_normalised_values_whatever_the_gain():
    frames = Mfcc().extract(bursts())
    assert frames.shape[1] == 41 and 100 <= len(frames) <= 110
    assert_allclose(frames.mean(0), 0, atol=1e-5)
    assert_allclose(frames.std(0), 1, atol=1e-4)
    speech = noise(16_000) * np.repeat(np.float32([0.05, 1, 0.05, 1]), 4000)
    assert_allclose(Mfcc().extract(speech / 8), Mfcc().extract(speech), atol=1e-3)


@pytest.mark.parametrize(
    "samples",
    [np.zeros(8000), noise(0), noise(100), noise(700), noise(40_000), np.sin(np.arange(8000))],
    ids=["silence", "nothing", "under a frame", "short", "steady hiss", "steady tone"],
)
def test_too_little_speech_is_refused(samples):
    with pytest.raises(UserError, match=r"only 0\.0\d s of speech"):
        Mfcc().extract(np.float32(samples))


@pytest.mark.parametrize("kind", [Mfcc, Lpcc, Plp])
@pytest.mark.parametrize("normalise", ["none", "mean-variance", "sliding", "warping"])
def test_clipping_tones_and_digital_silence_give_finite_features(kind, normalise):
    steady = np.float32(np.sin(np.arange(8000))), np.ones(8000, "f"), np.zeros(8000, "f")
    for samples in (np.sign(bursts()), 2.0**31 * bursts(), *steady):
        frames = kind(speech="all", c0=True, normalise=normalise).extract(samples)
        assert np.isfinite(frames).all() and abs(frames).max() < 500


def test_plp_matches_htk(instruction_set, data):
    samples, rate = soundfile.read(data / "formats/htk/test.wav", dtype="int16")
    plp = Plp(
        rate=rate,
        band=(0, 8000),
        window_ms=25,
        preemphasis=0,
        filters=23,
        order=12,
        ceps=12,
        c0=True,
        lifter=22,
        higher_deltas=13,
        energy="none",
        speech="all",
        normalise="none",
    )
    htk = np.fromfile(data / "formats/htk/test.wav.plp_htk.1", ">f4", offset=12)
    assert_allclose(plp.extract(np.float32(samples)), htk.reshape(-1, 39), atol=1e-3)


@pytest.mark.parametrize(
    "settings", [{}, {"order": 5, "ceps": 11}, {"order": 30, "ceps": 3, "window_ms": 31}]
)
def test_lpcc(instruction_set, settings):
    lpcc, samples = Lpcc(band=(0, 4000), **settings), noise(1361)
    assert_allclose(lpcc.analyse(samples)[0], oracles.lpcc(samples, lpcc), atol=1e-4)


def test_lpcc_recovers_an_all_pole_filter():
    poles = np.array([0.9 * np.exp(0.5j), 0.85 * np.exp(1.4j), 0.8 * np.exp(2.3j)])
    denominator = np.poly([*poles, *poles.conj()])
    samples = np.float32(lfilter([1], denominator, noise(400_000)))
    lpcc = Lpcc(band=(0, 4000), preemphasis=0, window_ms=200, shift_ms=50, order=6)
    expected = oracles.all_pole_cepstrum(denominator, 19)
    assert_allclose(lpcc.analyse(samples)[0].mean(0), expected, atol=0.01)


def test_lpcc_ignores_what_is_outside_its_band():
    lpcc, hum = Lpcc(window="hann", preemphasis=0), np.float32(np.sin(0.04 * np.arange(4000)) / 4)
    assert_allclose(lpcc.analyse(noise(4000) + hum)[0], lpcc.analyse(noise(4000))[0], atol=0.02)


@pytest.mark.parametrize("rate", [8000, 16_000])
@pytest.mark.parametrize(("kind", "dims"), [(Lpcc, 39), (Plp, 50), (Mfcc, 41)])
def test_the_layouts_keep_the_same_frames(kind, dims, rate):
    frames = kind(rate=rate).extract(bursts())
    assert frames.shape == (len(Mfcc(rate=rate).extract(bursts())), dims)
    assert frames.dtype == np.float32 and frames.flags.c_contiguous


@pytest.mark.parametrize("kind", [Mfcc, Lpcc, Plp])
def test_wideband_audio_is_heard_above_4_khz(kind):
    front_end, whistle = kind(rate=16_000), np.float32(np.sin(2.4 * np.arange(9000)) / 4)
    plain, high = (front_end.analyse(noise(9000) + more)[0].mean(0) for more in (0, whistle))
    assert abs(plain - high).max() > 0.05


@pytest.mark.parametrize("kind", ["sliding-mean", "sliding", "warping"])
@pytest.mark.parametrize(("count", "window"), [(10, 301), (31, 31), (32, 31), (150, 51), (90, 11)])
def test_normalisation_in_a_window(instruction_set, kind, count, window):
    frames = (7 + noise(3 * count)).round(2).reshape(count, 3)  # with ties
    expected = oracles.sliding(frames, kind, window)
    assert_allclose(normalised(frames, kind, window), expected, atol=1e-5)
