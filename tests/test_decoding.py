"""Audio is read whole or refused with a true message, and no library prints."""

import socket
import subprocess
import sys
from io import BytesIO

import av
import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

from spkrec_mpi.data import ffmpeg, spool
from spkrec_mpi.data.audio import Clip, measure, read_samples
from spkrec_mpi.errors import UserError
from spkrec_mpi.preparing.tree import read_tree
from tests.audio_files import (
    build_ape_tag,
    build_id3v2_tag,
    build_riff_chunk,
    encode_vbr_mp3,
    encode_with_ffmpeg,
    encode_with_soundfile,
    generate_sweep,
)

RATE = 16_000
NOISE = np.random.default_rng(0).bytes(5001)
ID3V1_TAG = b"TAG" + b"title".ljust(125)
ENCODERS = {  # by file name; each gives 3 s
    "pcm.wav": lambda: encode_with_soundfile("WAV"),
    "pcm.aiff": lambda: encode_with_soundfile("AIFF"),
    "pcm.au": lambda: encode_with_soundfile("AU"),
    "pcm.caf": lambda: encode_with_soundfile("CAF"),
    "pcm.w64": lambda: encode_with_soundfile("W64"),
    "pcm.rf64": lambda: encode_with_soundfile("RF64"),
    "pcm.sph": lambda: encode_with_soundfile("NIST"),
    "plain.flac": lambda: encode_with_soundfile("FLAC"),
    "vorbis.ogg": lambda: encode_with_soundfile("OGG"),
    "opus.opus": lambda: encode_with_ffmpeg("ogg", "libopus", 48_000),
    "flac.oga": lambda: encode_with_ffmpeg("ogg", "flac"),
    "xing.mp3": encode_vbr_mp3,
    "g722.wav": lambda: encode_with_ffmpeg("wav", "g722"),
    "mp3.wav": lambda: encode_with_ffmpeg("wav", "mp3"),
    "alac.caf": lambda: encode_with_ffmpeg("caf", "alac"),
    "aac.m4a": lambda: encode_with_ffmpeg("mp4", "aac"),
    "late.mka": lambda: encode_with_ffmpeg("matroska", "flac", start_seconds=10),
    "live.webm": lambda: encode_with_ffmpeg("webm", "libopus", 48_000, is_piped=True),
    "wma.wma": lambda: encode_with_ffmpeg("asf", "wmav2"),
    "wavpack.wv": lambda: encode_with_ffmpeg("wv", "wavpack"),
    "video.mp4": lambda: encode_with_ffmpeg("mp4", "aac", video_seconds=6),
    "video.mkv": lambda: encode_with_ffmpeg("matroska", "flac", video_seconds=6),
    "video.avi": lambda: encode_with_ffmpeg("avi", "pcm_s16le", video_seconds=6),
}
STATED_LENGTH_FILES = list(ENCODERS)
ENCODERS |= {
    "piped.mp3": lambda: encode_vbr_mp3(is_piped=True),
    "layer2.mp2": lambda: encode_with_ffmpeg("mp2", "mp2"),
    "adts.aac": lambda: encode_with_ffmpeg("adts", "aac"),
    "ac3.ac3": lambda: encode_with_ffmpeg("ac3", "ac3", 48_000),
    "video.ts": lambda: encode_with_ffmpeg("mpegts", "aac", video_seconds=3),
    "piped.flac": lambda: encode_with_ffmpeg("flac", "flac", is_piped=True),
    "headerless.g722": lambda: encode_with_ffmpeg("g722", "g722"),
}


@pytest.fixture(autouse=True)
def assert_nothing_printed(capfd):
    yield
    assert capfd.readouterr() == ("", "")


@pytest.fixture
def read(tmp_path):
    """Return a function that reads a file's content, and checks `measure` against the result."""

    def read_content(content, name="audio", rate=RATE, **span):
        (path := tmp_path / name).write_bytes(content)
        clip = Clip(str(path), **span)
        seconds = clip.seconds(measure(clip.path).seconds)
        samples = read_samples(clip, rate)
        assert len(samples) / rate == pytest.approx(seconds, abs=0.07 if "mp4" in name else 0.03)
        return samples

    return read_content


def assert_equal_but_for_mean(actual, expected, tolerance=1e-6):
    assert_allclose(actual - actual.mean(), expected - expected.mean(), atol=tolerance)


def compute_similarity_to_sweep(samples):
    """Return the normalised correlation at the best of the delays that codecs add."""
    sweep = generate_sweep()[RATE : 2 * RATE].astype(float)
    window = samples[RATE - 1500 : 2 * RATE + 2500]
    return np.correlate(window, sweep).max() / (sweep @ sweep) * 32768


@pytest.mark.parametrize("name", ENCODERS)
def test_format_is_read_whole_and_by_span(read, name):
    content = ENCODERS[name]()
    whole = read(content, name)
    assert len(whole) / RATE == pytest.approx(3, abs=0.11)
    assert compute_similarity_to_sweep(whole) == pytest.approx(1, abs=0.1)
    span = read(content, name, start=2, end=2.5)
    assert_equal_but_for_mean(span[200:-200], whole[32_200:39_800], 1e-3)


@pytest.mark.parametrize("name", ENCODERS)
def test_joined_files_are_read_whole(read, name):
    content = ENCODERS[name]()
    single = read(content, name)
    joined = read(content * 2, name)
    assert len(joined) == pytest.approx(2 * len(single), abs=2)
    assert compute_similarity_to_sweep(joined[len(single) :]) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("name", STATED_LENGTH_FILES)
@pytest.mark.parametrize("fraction", [0.5, 0.9])
def test_truncated_file_is_refused_by_measure(tmp_path, name, fraction):
    content = ENCODERS[name]()
    (path := tmp_path / name).write_bytes(content[: int(fraction * len(content))])
    with pytest.raises(UserError, match="truncated"):
        measure(str(path))


@pytest.mark.parametrize("name", ["xing.mp3", "plain.flac", "vorbis.ogg", "pcm.wav"])
def test_file_without_its_last_bytes_is_refused(read, name):
    with pytest.raises(UserError, match="truncated"):
        read(ENCODERS[name]()[:-10])


@pytest.mark.parametrize("name", ["vorbis.ogg", "opus.opus"])
def test_ogg_without_last_page_is_refused(read, name):
    content = ENCODERS[name]()
    truncated = content[: content.rindex(b"OggS")]
    for variant in (truncated, truncated + content):
        with pytest.raises(UserError, match=r"truncated.*end-of-stream"):
            read(variant)


@pytest.mark.parametrize(
    "encode",
    [
        lambda rate: encode_vbr_mp3(rate, layout="mono" if rate == RATE else "stereo"),
        lambda rate: encode_vbr_mp3(rate, is_piped=True),
        lambda rate: encode_with_soundfile("OGG", rate=rate),
        lambda rate: encode_with_soundfile("FLAC", rate=rate),
        lambda rate: encode_with_soundfile("WAV", rate=rate),
        lambda rate: encode_with_ffmpeg("adts", "aac", rate),
    ],
    ids=["mp3", "piped-mp3", "ogg", "flac", "wav", "aac"],
)
def test_joined_parts_keep_their_own_rates(read, encode):
    contents = [encode(RATE), encode(44_100)]
    first, second = (read(content, channel=0) for content in contents)
    joined = read(b"".join(contents), channel=0)
    assert len(joined) == len(first) + len(second)
    assert_equal_but_for_mean(joined[len(first) + 2000 :], second[2000:], 0.01)
    span = read(b"".join(contents), channel=0, start=2, end=5)
    assert_equal_but_for_mean(span[:-200], joined[2 * RATE : 5 * RATE - 200], 1e-3)


@pytest.mark.parametrize("count", range(2, 9))
def test_joined_flac_files_of_equal_length(read, count):
    assert len(read(encode_with_soundfile("FLAC") * count)) == count * 3 * RATE


def test_flac_with_stale_sample_count(read):
    content = encode_with_soundfile("FLAC")
    assert_array_equal(read(content[:22] + RATE.to_bytes(4) + content[26:]), read(content))


def test_corrupt_flac_frame_is_refused(read):
    content = bytearray(encode_with_soundfile("FLAC"))
    content[len(content) // 2] ^= 1
    with pytest.raises(UserError, match="corrupt"):
        read(content)


@pytest.mark.parametrize("rate", [8000, 16_000, 44_100])
def test_mp3_samples_equal_those_of_libsndfile(read, rate):
    for content in (encode_vbr_mp3(rate), encode_with_soundfile("MP3", rate=rate)):
        expected, _ = soundfile.read(BytesIO(content))
        assert_equal_but_for_mean(read(content, rate=rate), expected, 1e-5)
        span = read(content, rate=rate, start=2, end=3)
        assert_equal_but_for_mean(span, expected[2 * rate : 3 * rate], 1e-5)


def test_mp3_that_begins_inside_a_frame(read):
    content = encode_with_ffmpeg("mp3", "mp3", is_piped=True)
    whole = read(content)
    tail = read(content[len(content) // 3 :])
    assert len(tail) / len(whole) == pytest.approx(2 / 3, abs=0.02)
    assert_equal_but_for_mean(tail[-RATE:], whole[-RATE:])


def test_free_format_mp3(read):
    options = {"id3v2_version": "0"}
    content = encode_with_ffmpeg("mp3", "mp3", is_piped=True, options=options)
    free_header = content[:2] + bytes([content[2] & 0x0F])
    assert_allclose(read(content.replace(content[:3], free_header)), read(content), atol=1e-5)


@pytest.mark.parametrize(
    "name", ["xing.mp3", "piped.mp3", "adts.aac", "plain.flac", "vorbis.ogg", "pcm.wav"]
)
def test_tags_are_not_audio(read, name):
    content = ENCODERS[name]()
    artwork = NOISE + encode_vbr_mp3(seconds=1, is_piped=True)  # looks like frames
    tagged = build_id3v2_tag(artwork) + content + build_ape_tag(artwork) + ID3V1_TAG
    assert_array_equal(read(tagged), read(content))
    if name.endswith(".mp3"):
        assert len(read(tagged * 2)) == 2 * len(read(content))


@pytest.mark.parametrize("subtype", ["PCM_16", "ULAW", "GSM610", "FLOAT"])
@pytest.mark.parametrize("stated_size", [0, 1300, 0x7FFFFFFF, 0xFFFFFFFF])
@pytest.mark.parametrize("trailer", [b"", build_riff_chunk(b"LIST", b"INFO" + NOISE[:99])])
def test_wav_with_wrong_data_size(read, subtype, stated_size, trailer):
    content = encode_with_soundfile("WAV", subtype)
    offset = content.index(b"data") + 4
    stale = content[:offset] + stated_size.to_bytes(4, "little") + content[offset + 4 :]
    actual = read(stale + trailer)
    has_extra_block = subtype == "GSM610" and stated_size > 1300 and not trailer  # by libsndfile
    assert len(actual) == 3 * RATE + (320 if has_extra_block else 0)
    assert_equal_but_for_mean(actual[: 3 * RATE], read(content))


@pytest.mark.parametrize("container", ["wav", "aiff", "au", "caf", "w64"])
def test_piped_pcm_is_read_whole(read, container):
    codec = "pcm_s16be" if container in ("aiff", "au") else "pcm_s16le"
    content = encode_with_ffmpeg(container, codec, is_piped=True)
    assert_equal_but_for_mean(read(content), generate_sweep() / 32768)


@pytest.mark.parametrize(
    "trailer",
    [
        build_riff_chunk(b"LIST", NOISE) + build_riff_chunk(b"id3 ", build_id3v2_tag(NOISE)),
        build_riff_chunk(b"xyzw", NOISE),
        build_riff_chunk(b"xyzw", NOISE)[:-1] + build_riff_chunk(b"abcd", NOISE),
        build_riff_chunk(b"LIST", NOISE)[:3000],
        build_id3v2_tag(NOISE),
        bytes(5000),
        NOISE[:100],
    ],
    ids=["known", "unknown", "unaligned", "truncated", "id3v2", "zeros", "junk"],
)
def test_wav_trailer_is_not_audio(read, trailer):
    content = encode_with_soundfile("WAV")
    assert_array_equal(read(content + trailer), read(content))


@pytest.mark.long
def test_wav_larger_than_its_size_field(tmp_path):
    content = encode_with_soundfile("WAV", "DOUBLE")
    offset = content.index(b"data") + 8
    with open(path := tmp_path / "audio", "wb") as file:
        file.write(content[: offset - 4] + b"\xff" * 4)
        file.seek(offset + 2**32)  # a sparse file
        file.write(content[offset:])
    assert measure(str(path)).seconds == pytest.approx(2**32 / 8 / RATE + 3)


def test_amr_is_read_whole(read):
    content = b"#!AMR\n" + (b"\x3c" + NOISE[:31]) * 50  # 12.2 kbit/s frames of 20 ms
    assert len(read(content)) == RATE
    assert len(read(content * 2)) == 2 * RATE


def test_spans_decode_the_file_once_and_spill_to_disk(tmp_path, monkeypatch):
    (path := tmp_path / "audio").write_bytes(ENCODERS["late.mka"]())
    calls = []
    decode_sections = ffmpeg.decode_sections

    def record_call(*arguments):
        calls.append(arguments)
        return decode_sections(*arguments)

    monkeypatch.setattr(ffmpeg, "decode_sections", record_call)
    monkeypatch.setattr(spool, "MAX_MEMORY_BYTES", 1000)
    for start in (2, 0, 1):
        actual = read_samples(Clip(str(path), start=start, end=start + 1), RATE)
        assert_equal_but_for_mean(actual, generate_sweep()[start * RATE :][:RATE] / 32768)
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no samples"),
        (encode_with_soundfile("WAV", seconds=0), "holds no samples"),
        (encode_with_soundfile("WAV")[:30], "truncated"),
        (build_id3v2_tag(NOISE)[:1000], "truncated"),
        (build_id3v2_tag(NOISE) + b"some text" * 50, "cannot be decoded"),
        (b"\xff\xfb\x90\0" + b"some text" * 500, "cannot be decoded"),
        (generate_sweep().tobytes(), "headerless PCM"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_file_without_audio_is_refused(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


def test_video_without_audio_is_refused(read):
    with av.open(buffer := BytesIO(), "w", "matroska") as file:
        video = file.add_stream("mpeg4", 5, width=32, height=32)
        file.mux(video.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))))
    with pytest.raises(UserError, match="no audio track"):
        read(buffer.getvalue())


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("list.ffconcat", "ffconcat version 1.0\nfile {}\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{}\n#EXT-X-ENDLIST\n"),
    ],
)
def test_playlist_is_refused_and_not_followed(read, tmp_path, monkeypatch, name, template):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.aac").write_bytes(ENCODERS["adts.aac"]())
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        for target in ("other.aac", f"http://127.0.0.1:{server.getsockname()[1]}/other.aac"):
            with pytest.raises(UserError, match="playlists"):
                read(template.format(target).encode(), name)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_common_formats_do_not_import_pyav(tmp_path):
    contents = [ENCODERS[name]() for name in ("pcm.wav", "plain.flac", "pcm.sph")]
    contents.append(encode_with_soundfile("WAV", "GSM610"))
    for index, content in enumerate(contents):
        (tmp_path / str(index)).write_bytes(content)
    program = """if True:
        import sys
        from spkrec_mpi.data.audio import Clip, measure, read_samples
        for path in sys.argv[1:]:
            measure(path)
            read_samples(Clip(path, start=1), 8000)
        assert "av" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", program, *tmp_path.iterdir()], check=True)


def test_prepare_collects_every_format(tmp_path):
    (tmp_path / "anna").mkdir()
    for name in [*ENCODERS, "call.amr", "notes.txt", "list.m3u8"]:
        (tmp_path / "anna" / name).touch()
    assert len(read_tree(tmp_path)) == len(ENCODERS) + 1


@pytest.mark.parametrize(
    ("name", "seconds"),
    [
        ("amr-aac/call.amr", 1.02),
        ("amr-aac/memo.aac", 1.15),
        ("mp3-vbr-no-xing/piped.mp3", 4.10),
        ("mp3-vbr-no-xing/with-xing.mp3", 4),
        ("partial-audio/joined.mp3", 12),
        ("partial-audio/stale-header.wav", 6),
        ("wav-zero-length/riff0-data0.wav", 1),
        ("wav-zero-length/riff36-data0.wav", 1),
    ],
)
def test_sample_file_is_read_whole(data, read, name, seconds):
    content = (data / "cases" / name).read_bytes()
    assert len(read(content)) / RATE == pytest.approx(seconds, abs=0.005)
    assert len(read(content, start=int(seconds) - 1, end=int(seconds))) == RATE


def test_truncated_sample_file_is_refused(data):
    with pytest.raises(UserError, match=r"truncated.*2\.27 s of a stated 6\.08 s"):
        measure(str(data / "cases/partial-audio/cut.mp3"))
