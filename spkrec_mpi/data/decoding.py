"""Chooses the decoder for an audio file by its content.

A file is split into sections, one for each file that was joined into it. libsndfile decodes the
sections if it can read all of them whole, and FFmpeg otherwise.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial

from spkrec_mpi.data import containers, ffmpeg, flac, mpeg, ogg, sndfile, sphere, tags, wav
from spkrec_mpi.data.file_view import FileView
from spkrec_mpi.data.parts import Block, Part, read_span
from spkrec_mpi.data.sndfile import SndfileError
from spkrec_mpi.data.spool import spool_blocks

HEADER_BYTES = 12
MAX_32_BIT_SIZE = b"\xff" * 4


@dataclass(frozen=True)
class AudioFile:
    """Valid while the file of `view` is open."""

    view: FileView  # without leading tags
    headerless_format: str | None
    header: bytes = field(compare=False)

    @classmethod
    def from_descriptor(cls, descriptor: int, path: str) -> AudioFile:
        view = tags.strip_leading_tags(FileView.from_descriptor(descriptor))
        return cls(view, ffmpeg.get_headerless_format(path), view.read(0, HEADER_BYTES))


def read_info(file: AudioFile) -> tuple[float, int]:
    """Return the seconds and the largest channel count. Decode only if no header proves them."""
    if not file.view.size:
        return 0, 0
    with suppress(SndfileError), ExitStack() as open_files:
        if (parts := _open_parts(file, open_files)) is not None:
            seconds = sum(part.sample_count / part.rate for part in parts)
            return seconds, max((part.channel_count for part in parts), default=0)
    return _read_ffmpeg_info(file)


def process_span[T](
    file: AudioFile, start: float | None, end: float | None, process: Callable[[Iterator[Block]], T]
) -> T:
    """Return `process` of the audio from `start` to `end`, in seconds.

    `process` is called again, with FFmpeg's blocks, if libsndfile fails part of the way through.
    """
    with suppress(SndfileError), ExitStack() as open_files:
        if (parts := _open_parts(file, open_files)) is not None:
            return process(read_span(parts, start, end))
    if start or end:
        return process(read_span(_spool_with_ffmpeg(file), start, end))
    return process(_decode_with_ffmpeg(file))


def _split_sections(file: AudioFile) -> list[FileView] | None:
    """Return None for a format whose structure is not checked here."""
    if wav.MAGIC.match(file.header):
        return wav.split_sections(file.view)
    if file.header.startswith(ogg.MAGIC):
        return ogg.split_sections(file.view)
    if file.header.startswith(flac.MAGIC):
        return flac.split_sections(file.view)
    return containers.split_sections(file.view)


def _open_parts(file: AudioFile, open_files: ExitStack) -> list[Part] | None:
    """Return None, or raise SndfileError, if FFmpeg must decode the file from its beginning."""
    view = file.view
    if file.header.startswith(sphere.MAGIC):
        return sphere.open_parts(view)
    if file.header.startswith(flac.MAGIC):
        info = flac.read_stream_info(view)
        if not flac.has_stated_length(view, info):
            return None
        read = partial(sndfile.read_view, view)
        return [Part(info.rate, info.channel_count, info.sample_count, read)]
    if wav.MAGIC.match(file.header) or file.header.startswith(ogg.MAGIC):
        parts = []
        for section in _split_sections(file) or []:
            parts += _open_section(section, open_files)
        return parts
    if _split_sections(file):
        return None
    if mpeg.starts_with_frames(view):
        return mpeg.open_parts(view)
    if not mpeg.starts_with_sync_code(file.header) or mpeg.is_free_format(view):
        with suppress(SndfileError):
            return [sndfile.open_part(view, open_files)]
    if not file.headerless_format and ffmpeg.detect_format(view) == "mp3":
        return mpeg.open_parts(view)
    return None


def _open_section(section: FileView, open_files: ExitStack) -> list[Part]:
    if section.patch == MAX_32_BIT_SIZE:  # libsndfile would stop after 4 GiB
        raise SndfileError
    if not section.is_whole_file():
        header = section.read(0, HEADER_BYTES)
        if not (wav.MAGIC.match(header) or header.startswith(ogg.MAGIC)):  # from a WAV file
            return mpeg.open_parts(section)
    return [sndfile.open_part(section, open_files)]


def _decode_with_ffmpeg(file: AudioFile) -> Iterator[Block]:
    if sections := _split_sections(file):
        return ffmpeg.decode_sections(sections, None)
    return ffmpeg.decode_sections([file.view], file.headerless_format)


@lru_cache(1)  # a recording is often cut into many segments
def _spool_with_ffmpeg(file: AudioFile) -> list[Part]:
    return spool_blocks(_decode_with_ffmpeg(file))


@lru_cache(1)
def _read_ffmpeg_info(file: AudioFile) -> tuple[float, int]:
    is_single_mp4 = containers.is_mp4(file.header) and _split_sections(file) == [file.view]
    if is_single_mp4 and (info := ffmpeg.read_mp4_info(file.view)):
        return info
    seconds = 0.0
    channel_count = 0
    for block in _decode_with_ffmpeg(file):
        seconds += len(block.samples) / block.rate
        channel_count = max(channel_count, block.samples.shape[1])
    return seconds, channel_count
