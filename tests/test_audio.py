import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

from spkrec_mpi.data.audio import Clip, digest_of, measure, read_samples, stamp_of
from spkrec_mpi.errors import UserError


def tone(rate, seconds=2, hertz=440):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(rate * seconds) / rate)


def read(path, rate=8000, **stretch):
    measure(str(path))
    return read_samples(Clip(str(path), **stretch), rate)


@pytest.mark.parametrize("rate", [8000, 16_000, 44_100])
@pytest.mark.parametrize("container", ["WAV", "FLAC", "NIST", "AIFF"])
def test_formats_and_rates_give_the_same_tone(tmp_path, container, rate):
    soundfile.write(tmp_path / "a.raw", 0.1 + tone(rate, 7), rate, "PCM_16", format=container)
    assert_allclose(read(tmp_path / "a.raw")[200:-200], tone(8000, 7)[200:-200], atol=2e-4)


def test_resampling_does_not_alias(tmp_path):
    soundfile.write(tmp_path / "a.wav", tone(16_000, hertz=6000), 16_000)
    assert abs(read(tmp_path / "a.wav")[200:-200]).max() < 1e-3


@pytest.mark.parametrize("coding", ["PCM_16", "GSM610"])  # the second cannot seek
def test_start_and_end(tmp_path, coding):
    soundfile.write(tmp_path / "a.wav", tone(8000, 40, 333.3), 8000, coding)
    expected = soundfile.read(tmp_path / "a.wav")[0][268_000:280_000]
    assert_allclose(
        read(tmp_path / "a.wav", start=33.5, end=35), expected - expected.mean(), atol=1e-6
    )


def test_channels(tmp_path):
    soundfile.write(tmp_path / "call.wav", np.c_[tone(8000), tone(8000, hertz=900)], 8000)
    soundfile.write(tmp_path / "twice.wav", np.c_[tone(8000), tone(8000)], 8000)
    assert_allclose(read(tmp_path / "call.wav", channel=1), tone(8000, hertz=900), atol=1e-4)
    assert_array_equal(read(tmp_path / "twice.wav"), read(tmp_path / "call.wav", channel=0))
    with pytest.raises(UserError, match="2 different channels"):
        read(tmp_path / "call.wav")
    with pytest.raises(UserError, match="only 2 channels"):
        read(tmp_path / "call.wav", channel=2)


@pytest.mark.parametrize(
    "container", ["WAV", "FLAC", "NIST", "AIFF", "AU", "W64", "RF64", "OGG", "CAF"]
)
def test_a_cut_file_is_refused(tmp_path, container):
    path, samples = tmp_path / "a", np.random.default_rng(0).normal(0, 0.1, 80_000)
    soundfile.write(path, samples, 8000, format=container)
    assert len(read(path)) == 80_000
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(UserError, match="truncated"):
        read(path)


def test_a_wav_from_a_pipe_is_whole(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", tone(8000), 8000)
    content = path.read_bytes()
    path.write_bytes(content[:4] + b"\xff" * 4 + content[8:40] + b"\xff" * 4 + content[44:])
    assert len(read(path)) == 16_000


def test_audio_that_changed_after_its_hashing_is_refused(tmp_path):
    soundfile.write(path := str(tmp_path / "a.wav"), tone(8000), 8000)
    clip = Clip(path, "", stamp_of(path), digest_of(path))
    soundfile.write(path, tone(8000), 8000)
    assert len(read_samples(clip, 8000)) == 16_000
    soundfile.write(path, tone(8000, 3), 8000)
    with pytest.raises(UserError, match="changed during the run"):
        read_samples(clip, 8000)


def test_samples_that_are_not_numbers(tmp_path):
    soundfile.write(tmp_path / "a.wav", [0, np.nan, 0], 8000, "FLOAT")
    with pytest.raises(UserError, match="not numbers"):
        read(tmp_path / "a.wav")


@pytest.mark.parametrize(
    ("stretch", "seconds", "message"),
    [
        ({"start": 11}, 10, "passes the end"),
        ({"end": 11}, 10, "passes the end"),
        ({}, 2e4, "4 hours"),
    ],
)
def test_impossible_stretches(stretch, seconds, message):
    with pytest.raises(UserError, match=message):
        Clip("a.wav", **stretch).seconds(seconds)


def test_real_files(data):
    for path in (data / "formats/wav").iterdir():
        if "early-eof" in path.name:
            with pytest.raises(UserError, match="cut short"):
                read(path)
        else:
            samples, rate = soundfile.read(path, always_2d=True)
            assert_allclose(
                read(path, rate, channel=0), samples[:, 0] - samples[:, 0].mean(), atol=1e-6
            )
