from io import BytesIO

import av
import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

from spkrec_mpi.data.audio import MIX, Clip, measure, read_samples
from spkrec_mpi.errors import UserError
from spkrec_mpi.kernels import shorten
from tests.shorten import encode, sphere

SHORTENED = "pcm,embedded-shorten-v2.00"
SAME = {  # as the files' readme says
    "ex1_01": ["ex1_10", "ex1_01st", "ex1_10st"],
    "ex4_01": ["ex4", "ex4_10", "ex4_sh"],
    "ex5_p": ["ex5", "ex5_p01", "ex5_p_sh", "ex5_sh"],
    "ex6": [],
    "ex7_01": ["ex7"],
}
OBSOLETE = dict.fromkeys(["ex1_01sh", "ex1_10sh"], "shortpack") | dict.fromkeys(
    ["ex1_01wp", "ex1_10wp"], "wavpack"
)


def call(count=3000, channels=2):
    samples = np.random.default_rng(0).normal(0, 60, (count, channels)).cumsum(0).clip(-3e4, 3e4)
    samples[512:800] = 0
    return samples.astype(np.int16)


def read(path, rate=8000, **stretch):
    measure(str(path))
    return read_samples(Clip(str(path), **stretch), rate)


def centred(samples):
    return samples / 32768 - np.mean(samples / 32768)


def test_nists_own_files(data):
    folder = data / "formats/sphere"
    assert {one.stem for one in folder.glob("*.wav")} == {*SAME, *OBSOLETE}.union(*SAME.values())
    for plain, others in SAME.items():
        expected, rate = soundfile.read(folder / f"{plain}.wav", dtype="int16", always_2d=True)
        for name in [plain, *others]:
            for channel, samples in enumerate(expected.T):
                found = read(folder / f"{name}.wav", rate, channel=channel)
                assert_allclose(found, centred(samples), atol=1e-7)
    for name, coding in OBSOLETE.items():
        with pytest.raises(UserError, match=coding):
            read(folder / f"{name}.wav")


@pytest.mark.parametrize("shift", [0, 3])
@pytest.mark.parametrize("channels", [1, 2])
def test_every_command_decodes_as_in_ffmpeg(channels, shift):
    samples = call(3000, channels) >> shift << shift
    stream = encode(samples, shift=shift)
    assert_array_equal(shorten.decode(stream, *samples.shape)[1], samples)
    with av.open(BytesIO(sphere(stream, *samples.shape, SHORTENED)), format="nistsphere") as file:
        assert_array_equal(np.hstack([one.to_ndarray() for one in file.decode()]).T, samples)


@pytest.mark.parametrize(("stream_type", "coding"), [(8, "ulaw"), (9, "alaw")])
def test_companded_ranks_rise_with_their_levels(tmp_path, stream_type, coding):
    ranks = np.arange(-128, 128)[:, None]
    stated = f"{coding},embedded-shorten-v2.00"
    (tmp_path / "a").write_bytes(sphere(encode(ranks, stream_type), 256, 1, stated, 1, "1"))
    levels, _ = soundfile.read(
        BytesIO(bytes(range(256))), -1, 0, None, "int16", False, None, None, 8000, 1, "RAW", coding
    )
    assert_allclose(read(tmp_path / "a"), centred(np.sort(levels)), atol=1e-7)


def test_shifted_mu_law_has_the_formats_codes():
    codes = shorten.companded_codes(0)
    assert codes[0, [0, 1, 127, 128, 255]].tolist() == [127, 0, 126, 255, 128]
    assert codes[8, 125:134].tolist() == [39, 47, 62, 255, 190, 175, 167, 159, 155]
    assert codes[5, 128:134].tolist() == [255, 231, 219, 211, 205, 201]


@pytest.mark.parametrize("subtype", ["ULAW", "ALAW", "PCM_S8", "PCM_24", "PCM_32"])
def test_plain_codings_are_libsndfiles(tmp_path, subtype):
    soundfile.write(path := tmp_path / "a", call(), 8000, subtype, format="NIST")
    expected = soundfile.read(path)[0][800:1600, 1]
    assert_allclose(
        read(path, channel=1, start=0.1, end=0.2), expected - expected.mean(), atol=1e-6
    )


@pytest.mark.parametrize("stated_count", [0, 1000, None])
def test_stale_or_absent_sample_count_is_ignored(tmp_path, stated_count):
    samples = call()[:, 0].astype("<i2")
    (path := tmp_path / "a").write_bytes(sphere(samples.tobytes(), stated_count, order="01"))
    assert_allclose(read(path), centred(samples), atol=1e-7)


def test_sides_of_a_shortened_call(tmp_path):
    (path := tmp_path / "a.sph").write_bytes(sphere(encode(call()), 3000, 2, SHORTENED))
    assert_allclose(read(path, channel=1, start=0.25), centred(call()[2000:, 1]), atol=1e-7)
    assert_allclose(read(path, channel=MIX), centred(call().mean(1)), atol=1e-7)
    with pytest.raises(UserError, match="2 different channels"):
        read(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (sphere(encode(call())[:2000], 3000, 2, SHORTENED), "cut short"),
        (sphere(encode(call()), 3256, 2, SHORTENED), "cut short"),
        (sphere(encode(call()), 2000, 2, SHORTENED), "damaged"),
        (sphere(encode(call()), 3000, 2, SHORTENED, sample_checksum=1), "checksum"),
        (sphere(encode(call()), 3000, 2, "ulaw,embedded-shorten-v2.00", 1), "stream holds pcm"),
        (sphere(bytes(100), 3000), "cut short"),
        (sphere(bytes(6000), 3000, coding="adpcm"), "'adpcm' is not read"),
        (sphere(bytes(6000), 3000, order=None), "order"),
        (sphere(bytes(6000), 3000, rate=None), "no sample_rate"),
        (sphere(bytes(6000), 3000)[:100], "header is damaged or cut short"),
    ],
    ids=lambda one: one if isinstance(one, str) else "",
)
def test_faults_are_named(tmp_path, content, message):
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read(tmp_path / "a", channel=0)


def test_the_decoder_survives_fuzzing():
    random, refused = np.random.default_rng(0), 0
    streams = [encode(call(600), size=50), encode(call(600) % 100, 8, size=50)]
    for turn in range(20_000):
        stream = bytearray(streams[turn % 2])
        reach = random.choice([16, 64, len(stream)])
        for at in random.integers(5, reach, random.integers(1, 6)):
            stream[at : at + 1 + turn % 3] = random.choice([random.bytes(1), bytes(9), b"\xff" * 5])
        try:
            assert shorten.decode(bytes(stream), 600, 2)[1].shape == (600, 2)
        except ValueError:
            refused += 1
    assert refused > 10_000


@pytest.mark.parametrize(("container", "codec"), [("mp4", "aac"), ("matroska", "flac")])
def test_containers_that_libsndfile_lacks(tmp_path, container, codec):
    tone = np.int16(9000 * np.sin(2 * np.pi * 440 * np.arange(48_000) / 16_000))
    options = {"movflags": "faststart"} if container == "mp4" else {}
    with av.open(path := tmp_path / "a", "w", container, options=options) as file:
        stream = file.add_stream(codec, 16_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(tone[None], "s16", "mono")
        frame.rate, frame.pts = 16_000, 0
        file.mux([*stream.encode(frame), *stream.encode()])
    assert measure(str(path)).seconds == pytest.approx(3, abs=0.1)
    assert_allclose(read(path, 16_000)[4000:40_000], tone[4000:40_000] / 32768, atol=0.03)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(UserError, match="truncated"):
        read(path)
