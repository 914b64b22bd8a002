"""Encodes small audio files for tests."""

from io import BytesIO

import av
import numpy as np
import soundfile


class Pipe:
    """An output without `seek`, so a muxer cannot state the length afterwards."""

    def __init__(self, buffer):
        self.write = buffer.write


def generate_sweep(rate=16_000, seconds=3):
    """Return int16 samples whose frequency rises, so that a shifted span does not match."""
    times = np.arange(rate * seconds) / rate
    return np.int16(9000 * np.sin(2 * np.pi * (200 + 100 * times) * times))


def encode_with_soundfile(container, subtype=None, rate=16_000, seconds=3):
    soundfile.write(
        buffer := BytesIO(), generate_sweep(rate, seconds), rate, subtype, None, container
    )
    return buffer.getvalue()


def encode_with_ffmpeg(
    container,
    codec,
    rate=16_000,
    seconds=3,
    *,
    layout="mono",
    is_piped=False,
    start_seconds=0,
    video_seconds=0,
    options=None,
    codec_options=None,
):
    buffer = BytesIO()
    with av.open(Pipe(buffer) if is_piped else buffer, "w", container, options=options) as file:
        if video_seconds:
            video = file.add_stream("mpeg4", 5, width=32, height=32)
        audio = file.add_stream(codec, rate, layout=layout, options=codec_options)
        if codec.startswith("wma"):
            audio.codec_context.bit_rate = 64_000
        for _ in range(5 * video_seconds):
            file.mux(video.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))))
        frame = av.AudioFrame.from_ndarray(generate_sweep(rate, seconds)[None], "s16", "mono")
        frame.rate = rate
        frame.pts = start_seconds * rate
        file.mux([*audio.encode(frame), *audio.encode()])
    return buffer.getvalue()


def encode_vbr_mp3(rate=16_000, seconds=3, **settings):
    quality = {"flags": "+qscale", "global_quality": "236"}
    return encode_with_ffmpeg("mp3", "mp3", rate, seconds, codec_options=quality, **settings)


def build_id3v2_tag(payload):
    size = bytes(len(payload) >> shift & 0x7F for shift in (21, 14, 7, 0))
    return b"ID3\4\0\0" + size + payload


def build_ape_tag(payload):
    fields = np.array([2000, len(payload) + 32, 1], "<u4").tobytes()
    header = b"APETAGEX" + fields + b"\0\0\0\xa0" + bytes(8)
    footer = b"APETAGEX" + fields + b"\0\0\0\x80" + bytes(8)
    return header + payload + footer


def build_riff_chunk(chunk_id, payload):
    return chunk_id + len(payload).to_bytes(4, "little") + payload + bytes(len(payload) % 2)
