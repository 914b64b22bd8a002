"""Decoding through FFmpeg's libraries. PyAV is slow to import, so each function imports it."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import groupby
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.data import tags
from spkrec_mpi.data.file_view import FileView
from spkrec_mpi.data.parts import BLOCK_SAMPLES, Block
from spkrec_mpi.errors import UserError

if TYPE_CHECKING:
    from av import AudioFrame, AudioStream, Packet
    from av.container import InputContainer

# These demuxers open the files or hosts that their input names, or run it as a script.
FORBIDDEN_FORMATS = {"concat", "hls", "dash", "imf", "webm_dash_manifest", "image2", "vobsub"}
FORBIDDEN_FORMATS |= {"sdp", "rtp", "rtsp", "sap", "mlv", "lavfi", "sbg", "avisynth", "vapoursynth"}
HEADERLESS_FORMATS = ("gsm", "g722", "sln")  # each is also its extension, and has a fixed rate
EXACT_LENGTH_FORMATS = {"flac", "wv", "tta", "ape", "tak"}  # whose header has a sample count
MAX_FAILED_PACKETS = 2  # a capture can begin and end inside a packet
MAX_FAILED_FRACTION = 0.01
MAX_TRAILING_BYTES = 4096  # a demuxing error this close to the end is an incomplete last packet
DURATION_TOLERANCE_SECONDS = 0.25


def detect_format(view: FileView) -> str:
    with _open_container(view, None) as container:
        return container.format.name


def get_headerless_format(path: str) -> str | None:
    extension = os.path.splitext(path)[1][1:].lower()
    return extension if extension in HEADERLESS_FORMATS else None


def read_mp4_info(view: FileView) -> tuple[float, int] | None:
    """Return the seconds and channel count, if the track's duration agrees with its packets."""
    with _open_container(view, "mp4") as container:
        stream = _select_stream(container)
        if not _duration_matches_packets(stream):
            return None
        return _get_stated_seconds(stream), stream.codec_context.layout.nb_channels


def decode_sections(sections: Iterable[FileView], format_name: str | None) -> Iterator[Block]:
    """Yield all audio of each section's first audio track. `format_name` None means detect."""
    for section in sections:
        if not section.patch:
            section = tags.strip_trailing_tags(section)
        with _open_container(section, format_name) as container:
            stream = _select_stream(container)
            min_seconds = _get_min_seconds(container, stream)
            if container.format.name in EXACT_LENGTH_FORMATS:  # drop frames with a wrong checksum
                stream.codec_context.options = {"err_detect": "crccheck+explode"}
            seconds = 0.0
            for block in _convert_frames(_decode_stream(container, stream)):
                seconds += len(block.samples) / block.rate
                yield block
            if seconds < min_seconds:
                raise UserError(
                    f"cut short (truncated) or corrupt: only {seconds:.2f} s of a stated "
                    f"{_get_stated_seconds(stream):.2f} s can be decoded"
                )


def decode_mpeg_frames(
    packets: Iterable[bytes], layer: int, rate: int, channel_count: int, samples_per_frame: int
) -> Iterator[Array]:
    """Decode MPEG audio frames. A corrupt frame becomes silence, so later ones keep their time."""
    import av

    def decode_packets() -> Iterator[AudioFrame]:
        decoder = av.CodecContext.create(f"mp{layer}float", "r")
        assert isinstance(decoder, av.AudioCodecContext)
        silence = np.zeros((channel_count, samples_per_frame), np.float32)
        counter = _PacketCounter()
        for packet in packets:
            try:
                frames = decoder.decode(av.Packet(packet))
            except av.FFmpegError:
                frames = []
            counter.add_packet(has_failed=not frames)
            if not frames:
                layout = "mono" if channel_count == 1 else "stereo"
                frames = [av.AudioFrame.from_ndarray(silence, "fltp", layout)]
                frames[0].sample_rate = rate
            yield from frames
        counter.check_failures()

    return (block.samples for block in _convert_frames(decode_packets()))


class _PacketCounter:
    """Like the ffmpeg command, decoding goes on after a bad packet, but not after many."""

    def __init__(self) -> None:
        self._packet_count = 0
        self._failed_count = 0

    def add_packet(self, has_failed: bool) -> None:
        self._packet_count += 1
        self._failed_count += has_failed

    def check_failures(self) -> None:
        max_count = max(MAX_FAILED_PACKETS, MAX_FAILED_FRACTION * self._packet_count)
        if self._failed_count > max_count:
            raise UserError(
                f"cannot be decoded: {self._failed_count:,} of {self._packet_count:,} "
                "audio packets are corrupt or use an unsupported coding"
            )


@cache
def _get_format_whitelist() -> str:
    import av

    return ",".join(sorted(av.formats_available - FORBIDDEN_FORMATS))


def _refuse_nested_open(url: str, flags: int, options: dict[str, str]) -> NoReturn:
    raise UserError("refers to another file or host, which is never opened")


@contextmanager
def _open_container(view: FileView, format_name: str | None) -> Iterator[InputContainer]:
    import av

    options = {"format_whitelist": _get_format_whitelist(), "protocol_whitelist": "none"}
    try:
        container = av.open(
            view.open(), "r", format_name, container_options=options, io_open=_refuse_nested_open
        )
    except av.FFmpegError:
        raise UserError(
            "cannot be decoded: no valid header of an audio or video format was found "
            "(playlists and headerless PCM are not read)"
        ) from None
    try:
        with container:
            yield container
    except av.FFmpegError as error:
        raise UserError(f"cannot be decoded: {error.strerror}") from None


def _select_stream(container: InputContainer) -> AudioStream:
    if not container.streams.audio:
        raise UserError("holds no audio track")
    for stream in container.streams.audio:
        if stream.codec_context is not None and stream.codec_context.sample_rate:
            return stream
    raise UserError("cannot be decoded: its audio track is empty or has an unsupported coding")


def _decode_stream(container: InputContainer, stream: AudioStream) -> Iterator[AudioFrame]:
    import av

    counter = _PacketCounter()
    for packet in _demux_stream(container, stream):
        try:
            frames = stream.decode(packet)
        except av.FFmpegError:
            counter.add_packet(has_failed=True)
        else:
            counter.add_packet(has_failed=False)
            yield from frames
    counter.check_failures()


def _demux_stream(
    container: InputContainer, stream: AudioStream
) -> Iterator[Packet[AudioStream] | None]:
    """Yield the packets, and then None to flush the decoder."""
    import av

    end_offset = 0
    try:
        for packet in container.demux(stream):
            if packet.size:
                end_offset = (packet.pos or end_offset) + packet.size
                yield packet
    except av.FFmpegError:
        if (container.size or 0) - end_offset > MAX_TRAILING_BYTES:
            raise
    yield None


def _get_stated_seconds(stream: AudioStream) -> float:
    return float(stream.duration * stream.time_base) if stream.duration and stream.time_base else 0


def _duration_matches_packets(stream: AudioStream) -> bool:
    """False for an MP4 track with gaps, with an edit list that drops much, or in fragments."""
    codec = stream.codec_context
    packet_seconds = stream.frames * codec.frame_size / codec.sample_rate
    difference = abs(_get_stated_seconds(stream) - packet_seconds)
    return packet_seconds > 0 and difference <= DURATION_TOLERANCE_SECONDS


def _get_min_seconds(container: InputContainer, stream: AudioStream) -> float:
    """Return how much audio an intact file holds at least, or 0 if its header proves nothing."""
    format_name = container.format.name
    if format_name in EXACT_LENGTH_FORMATS and container.duration_estimation_method == "stream":
        return _get_stated_seconds(stream) - 0.5 / stream.codec_context.sample_rate
    if "mp4" in format_name and _duration_matches_packets(stream):
        return _get_stated_seconds(stream) - DURATION_TOLERANCE_SECONDS
    return 0


def _get_frame_format(frame: AudioFrame) -> tuple[int, str, str]:
    return frame.sample_rate, frame.layout.name, frame.format.name


def _convert_frames(frames: Iterable[AudioFrame]) -> Iterator[Block]:
    """Gather frames into float32 blocks. The rate and the channels can change at any frame."""
    import av

    for _, equal_frames in groupby(frames, _get_frame_format):
        fifo = av.AudioFifo()
        for frame in equal_frames:
            frame.pts = None  # else the FIFO rejects a late start or a gap
            fifo.write(frame)
            if fifo.samples >= BLOCK_SAMPLES:
                yield from _convert_to_blocks(fifo.read())
        yield from _convert_to_blocks(fifo.read())


def _convert_to_blocks(frame: AudioFrame | None) -> Iterator[Block]:
    import av

    if frame is not None:
        frame.pts = None
        for interleaved in av.AudioResampler("flt").resample(frame):
            samples = interleaved.to_ndarray().reshape(interleaved.samples, -1)
            yield Block(frame.sample_rate, samples)
