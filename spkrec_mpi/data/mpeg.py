"""MPEG audio (MP3, MP2, MP1): an index of the frames, which gives exact lengths and seeking.

libsndfile estimates the length, stops at the end of the first of several joined files, and lets
libmpg123 print to the terminal. So frames are located here, and FFmpeg decodes them one by one.
"""

import re
from array import array
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from typing import NamedTuple

from spkrec_mpi.arrays import Array
from spkrec_mpi.data import ffmpeg, tags
from spkrec_mpi.data.file_view import FileView
from spkrec_mpi.data.parts import Part, TruncatedAudioError

MPEG1_RATES = (44_100, 48_000, 32_000)
RATE_DIVISORS = {3: 1, 2: 2, 0: 4}  # by version code: MPEG-1, MPEG-2, MPEG-2.5
LOW_RATE_KILOBITS = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
KILOBITS = {  # by whether the version is MPEG-1, and by layer
    (True, 1): tuple(range(32, 449, 32)),
    (True, 2): (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
    (True, 3): (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
    (False, 1): (32, 48, 56, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256),
    (False, 2): LOW_RATE_KILOBITS,
    (False, 3): LOW_RATE_KILOBITS,
}
FRAME_OR_TAG = re.compile(rb"\xff[\xe2-\xff]|ID3|APETAGEX")
FREE_FORMAT_HEADER = re.compile(rb"\xff[\xe2\xe3\xf2-\xf7\xfa-\xff][\0-\x0b]")
SEARCH_BYTES = 1 << 14
INFO_FRAME_BYTES = 192  # enough for the Xing and LAME fields
VBRI_OFFSET = 36
MIN_CHAIN_FRAMES = 4  # consecutive headers that tell audio from other bytes
DECODER_DELAY_SAMPLES = 529
PREROLL_BYTES = 4096  # decoded before a span, to fill the bit reservoir
PREROLL_FRAMES = 2  # for the overlap of the filter bank


class FrameFormat(NamedTuple):
    layer: int
    rate: int
    channel_count: int
    samples_per_frame: int


class FrameHeader(NamedTuple):
    format: FrameFormat
    size: int
    xing_offset: int


class StatedLength(NamedTuple):
    """What a Xing, Info or VBRI frame states. A count of 0 is unknown."""

    offset: int = 0
    frame_count: int = 0
    byte_count: int = 0
    start_trim: int = 0  # samples that the encoder and the decoder add
    end_trim: int = 0


@dataclass
class FrameRun:
    """The consecutive frames of one encoded file."""

    format: FrameFormat
    stated: StatedLength
    offsets: array[int] = field(default_factory=lambda: array("q"))
    end_offset: int = 0


def starts_with_sync_code(header: bytes) -> bool:
    return header[:2] >= b"\xff\xe0"


def starts_with_frames(view: FileView) -> bool:
    return _is_frame_chain(view, 0)


def is_free_format(view: FileView) -> bool:
    """Return True for a stream with a non-standard bit rate, which only libsndfile decodes."""
    start = view.read(0, SEARCH_BYTES)
    return bool(FREE_FORMAT_HEADER.match(start)) and start.count(start[:3]) >= MIN_CHAIN_FRAMES


def open_parts(view: FileView) -> list[Part]:
    parts = []
    for run in _index_frames(view):
        _check_complete(run)
        sample_count = len(run.offsets) * run.format.samples_per_frame - run.stated.start_trim
        if len(run.offsets) <= run.stated.frame_count:
            sample_count -= run.stated.end_trim
        read = partial(_read_samples, view, run)
        parts.append(Part(run.format.rate, run.format.channel_count, max(sample_count, 0), read))
    return parts


def _parse_header(header: bytes) -> FrameHeader | None:
    if len(header) < 4 or not starts_with_sync_code(header):
        return None
    return _parse_header_fields(header[1], header[2], header[3] >> 6 == 3)


@cache
def _parse_header_fields(version_byte: int, rate_byte: int, is_mono: bool) -> FrameHeader | None:
    divisor = RATE_DIVISORS.get(version_byte >> 3 & 3)
    layer = 4 - (version_byte >> 1 & 3)
    bitrate_code = rate_byte >> 4
    rate_code = rate_byte >> 2 & 3
    if divisor is None or layer == 4 or bitrate_code in (0, 15) or rate_code == 3:
        return None
    is_mpeg1 = divisor == 1
    rate = MPEG1_RATES[rate_code] // divisor
    sample_count = (384, 1152, 1152 if is_mpeg1 else 576)[layer - 1]
    bitrate = 1000 * KILOBITS[is_mpeg1, layer][bitrate_code - 1]
    slot_bytes = 4 if layer == 1 else 1
    slot_count = sample_count * bitrate // (8 * slot_bytes * rate) + (rate_byte >> 1 & 1)
    side_info_bytes = ((17, 9), (32, 17))[is_mpeg1][is_mono]
    frame_format = FrameFormat(layer, rate, 1 if is_mono else 2, sample_count)
    return FrameHeader(frame_format, slot_count * slot_bytes, 4 + side_info_bytes)


def _is_frame_chain(view: FileView, offset: int) -> bool:
    """Return True if frames of one rate follow from `offset`, several or up to the end."""
    rates = set()
    for _ in range(MIN_CHAIN_FRAMES):
        header = _parse_header(view.read(offset, 4))
        if header is None:
            return False
        rates.add(header.format.rate)
        offset += header.size
        if offset == view.size:
            break
    return len(rates) == 1


def _find_frame_chain(view: FileView, offset: int) -> int:
    """Return the offset of the next frames, or the size of `view`. Tags are skipped whole."""
    while offset < view.size:
        match = FRAME_OR_TAG.search(view.read(offset, SEARCH_BYTES + len(tags.APE_MAGIC)))
        if not match:
            offset += SEARCH_BYTES
            continue
        offset += match.start()
        if _is_frame_chain(view, offset):
            return offset
        offset += tags.get_tag_size(view.read(offset, tags.TAG_HEADER_BYTES)) or 1
    return view.size


@lru_cache(1)  # a recording is often cut into many segments
def _index_frames(view: FileView) -> list[FrameRun]:
    view = tags.strip_trailing_tags(view)
    runs: list[FrameRun] = []
    offset = 0
    while offset < view.size:
        frame = view.read(offset, INFO_FRAME_BYTES)
        header = _parse_header(frame)
        continues_run = bool(header and runs and header.format == runs[-1].format)
        if not header or not (continues_run or _is_frame_chain(view, offset)):
            tag_size = tags.get_tag_size(frame)
            offset = _find_frame_chain(view, offset + (tag_size or 1))
            continue
        stated = _parse_xing(frame, header, offset) or _parse_vbri(frame, offset)
        if stated or not continues_run:
            runs.append(FrameRun(header.format, stated or StatedLength()))
        if offset + header.size > view.size:
            break
        if not (stated and stated.start_trim):  # a Xing frame holds no audio
            runs[-1].offsets.append(offset)
        offset += header.size
        runs[-1].end_offset = offset
    return runs


def _parse_xing(frame: bytes, header: FrameHeader, offset: int) -> StatedLength | None:
    if not frame.startswith((b"Xing", b"Info"), header.xing_offset):
        return None
    position = header.xing_offset + 8
    flags = int.from_bytes(frame[position - 4 : position])
    fields = []
    for bit, size in enumerate((4, 4, 100, 4)):  # frame count, byte count, seek table, quality
        if flags >> bit & 1:
            fields.append(int.from_bytes(frame[position : position + size]))
            position += size
        else:
            fields.append(0)
    lame_tag = frame[position : min(position + 24, header.size)]
    delay = padding = 0
    if len(lame_tag) == 24 and lame_tag[0]:
        delay, padding = divmod(int.from_bytes(lame_tag[21:]), 1 << 12)
    start_trim = delay + DECODER_DELAY_SAMPLES
    end_trim = max(padding - DECODER_DELAY_SAMPLES, 0)
    return StatedLength(offset, fields[0], fields[1], start_trim, end_trim)


def _parse_vbri(frame: bytes, offset: int) -> StatedLength | None:
    if not frame.startswith(b"VBRI", VBRI_OFFSET):
        return None
    fields = frame[VBRI_OFFSET + 10 : VBRI_OFFSET + 18]
    return StatedLength(offset, int.from_bytes(fields[4:]), int.from_bytes(fields[:4]))


def _check_complete(run: FrameRun) -> None:
    """Refuse a run that lacks both frames and bytes, since encoders count each differently."""
    missing_frames = run.stated.frame_count - len(run.offsets)
    if run.stated.byte_count:
        lacks_bytes = run.end_offset - run.stated.offset < run.stated.byte_count
    else:
        lacks_bytes = missing_frames > 1
    if missing_frames > 0 and lacks_bytes:
        frame_seconds = run.format.samples_per_frame / run.format.rate
        raise TruncatedAudioError.from_durations(
            len(run.offsets) * frame_seconds, run.stated.frame_count * frame_seconds
        )


def _read_samples(view: FileView, run: FrameRun, start: int, end: int) -> Iterator[Array]:
    start += run.stated.start_trim
    end += run.stated.start_trim
    frame_samples = run.format.samples_per_frame
    first_frame = max(start // frame_samples - PREROLL_FRAMES, 0)
    first_frame = bisect_left(run.offsets, run.offsets[first_frame] - PREROLL_BYTES)
    offsets = run.offsets[first_frame : -(-end // frame_samples)]
    packets = (_read_frame(view, offset) for offset in offsets)
    position = first_frame * frame_samples
    for samples in ffmpeg.decode_mpeg_frames(packets, *run.format):
        yield samples[max(start - position, 0) : end - position]
        position += len(samples)


def _read_frame(view: FileView, offset: int) -> bytes:
    header = _parse_header(view.read(offset, 4))
    return view.read(offset, header.size if header else 4)
