"""Checks a FLAC file's stated length against its frame headers (RFC 9639), without decoding."""

import re
from typing import NamedTuple

from spkrec_mpi.data import tags
from spkrec_mpi.data.file_view import FileView

MAGIC = b"fLaC"
STREAM_STARTS = (MAGIC + b"\0\0\0\x22", MAGIC + b"\x80\0\0\x22")  # with the STREAMINFO header
STREAM_INFO_END = 42
MAX_FRAME_HEADER_BYTES = 16
DEFAULT_MAX_FRAME_BYTES = 1 << 16  # if STREAMINFO does not state it
# Fractions of the file size. Joined streams of equal length each end as the first header states,
# but their frame numbers do not increase across these.
PROBE_FRACTIONS = (0.3, 0.4, 0.6)
BLOCK_SIZES = (0, 192, 576, 1152, 2304, 4608, 0, 0, *(256 << shift for shift in range(8)))
BLOCK_SIZE_BYTES = {6: 1, 7: 2}  # by block size code
RATE_BYTES = {12: 1, 13: 2, 14: 2}  # by sample rate code
SYNC_CODE = re.compile(rb"\xff[\xf8\xf9]")


class StreamInfo(NamedTuple):
    rate: int
    channel_count: int
    sample_count: int  # 0 if unknown
    max_block_size: int
    max_frame_bytes: int


def read_stream_info(view: FileView) -> StreamInfo:
    header = view.read(0, STREAM_INFO_END)
    fields = int.from_bytes(header[18:26])
    return StreamInfo(
        rate=fields >> 44,
        channel_count=(fields >> 41 & 7) + 1,
        sample_count=fields & (1 << 36) - 1,
        max_block_size=int.from_bytes(header[10:12]),
        max_frame_bytes=int.from_bytes(header[15:18]) or DEFAULT_MAX_FRAME_BYTES,
    )


def has_stated_length(view: FileView, info: StreamInfo) -> bool:
    """Return True if `view` appears to be a single stream of exactly the length in `info`."""
    if not (info.rate and info.sample_count and info.max_block_size):
        return False
    block_count = -(-info.sample_count // info.max_block_size)
    if view.size > block_count * info.max_frame_bytes + _find_first_frame(view):
        return False
    window_bytes = info.max_frame_bytes + MAX_FRAME_HEADER_BYTES
    previous_end = 0
    for fraction in PROBE_FRACTIONS:
        window = view.read(int(fraction * view.size), window_bytes)
        for match in SYNC_CODE.finditer(window):
            if frame_end := _get_frame_end(window, match.start(), info):
                if frame_end < previous_end:
                    return False
                previous_end = frame_end
                break
    return _find_last_frame_end(view, info, window_bytes) == info.sample_count


def split_sections(view: FileView) -> list[FileView]:
    """Return a view of each FLAC stream that was joined into `view`."""
    offsets = [offset for pattern in STREAM_STARTS for offset in view.find_all(pattern, 1)]
    return view.split(sorted(offsets))


def _find_first_frame(view: FileView) -> int:
    offset = len(MAGIC)
    while header := view.read(offset, 4):
        offset += 4 + int.from_bytes(header[1:])
        if header[0] & 0x80:  # the last metadata block
            break
    return offset


def _find_last_frame_end(view: FileView, info: StreamInfo, window_bytes: int) -> int | None:
    view = tags.strip_trailing_tags(view)
    window = view.read(max(view.size - window_bytes, 0), window_bytes)
    offset = len(window)
    while (offset := window.rfind(b"\xff", 0, offset)) >= 0:
        if SYNC_CODE.match(window, offset) and (frame_end := _get_frame_end(window, offset, info)):
            return frame_end
    return None


def _get_frame_end(window: bytes, offset: int, info: StreamInfo) -> int | None:
    """Return the sample index after the frame at `offset`, or None if its header is invalid."""
    header = window[offset : offset + MAX_FRAME_HEADER_BYTES].ljust(MAX_FRAME_HEADER_BYTES, b"\0")
    leading_ones = 8 - (header[4] ^ 0xFF).bit_length()  # the number is coded like UTF-8
    if leading_ones in (1, 8) or header[3] & 1:
        return None
    number_end = 4 + max(leading_ones, 1)
    size_code, rate_code = divmod(header[2], 16)
    size_end = number_end + BLOCK_SIZE_BYTES.get(size_code, 0)
    crc = 0
    for byte in header[: size_end + RATE_BYTES.get(rate_code, 0) + 1]:
        crc = CRC8_TABLE[crc ^ byte]
    if crc:
        return None
    number = header[4] & 0x7F >> leading_ones
    for byte in header[5:number_end]:
        number = number << 6 | byte & 0x3F
    counts_samples = header[1] & 1
    first_sample = number if counts_samples else number * info.max_block_size
    block_size = BLOCK_SIZES[size_code] or int.from_bytes(header[number_end:size_end]) + 1
    return first_sample + block_size


def _compute_crc8(byte: int) -> int:
    for _ in range(8):
        byte = byte << 1 ^ 0x107 if byte & 0x80 else byte << 1
    return byte


CRC8_TABLE = bytes(map(_compute_crc8, range(256)))
