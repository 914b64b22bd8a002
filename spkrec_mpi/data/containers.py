"""Splits joined MP4, Matroska, ASF, AVI, WavPack and AMR files, and refuses truncated ones.

Their stated duration proves nothing, because a track can start late or have gaps. The sizes of
their top-level elements do.
"""

import struct
from collections.abc import Callable
from typing import NamedTuple

from spkrec_mpi.data.file_view import FileView
from spkrec_mpi.data.parts import TruncatedAudioError
from spkrec_mpi.data.tags import get_tag_size
from spkrec_mpi.data.wav import MIN_PLACEHOLDER_SIZE

ELEMENT_HEADER_BYTES = 32
MP4_FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"wide")
MP4_MEDIA_BOXES = (b"mdat", b"moov", b"moof")
EBML_MAGIC = b"\x1aE\xdf\xa3"
MATROSKA_SEGMENT = b"\x18S\x80g"
MATROSKA_MEDIA_IDS = (MATROSKA_SEGMENT, b"\x1fC\xb6u", b"\xa3", b"\xa0")  # cluster, blocks
ASF_HEADER = bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c")
ASF_DATA = bytes.fromhex("3626b2758e66cf11a6d900aa0062ce6c")
WAVPACK_MAGIC = b"wvpk"
WAVPACK_FIRST_CHANNEL = 0x800
AMR_MAGICS = (b"#!AMR\n", b"#!AMR-WB\n")


class Element(NamedTuple):
    size: int  # with its header; 0 if invalid or unknown
    begins_file: bool
    holds_media: bool


def is_mp4(header: bytes) -> bool:
    return header[4:8] in MP4_FIRST_BOXES


def split_sections(view: FileView) -> list[FileView] | None:
    """Return a view of each file that was joined into `view`, or None for other formats."""
    header = view.read(0, ELEMENT_HEADER_BYTES)
    if is_mp4(header):
        return _split_by_elements(view, _parse_mp4_box)
    if header.startswith(EBML_MAGIC):
        return _split_by_elements(view, _parse_ebml_element)
    if header.startswith(ASF_HEADER):
        return _split_by_elements(view, _parse_asf_object)
    if header.startswith(b"RIFF") and header[8:12] == b"AVI ":
        return _split_by_elements(view, _parse_avi_chunk)
    if header.startswith(WAVPACK_MAGIC):
        return _split_by_elements(view, _parse_wavpack_block)
    if header.startswith(AMR_MAGICS):
        return view.split(view.find_all(b"#!AMR", 1))
    return None


def _split_by_elements(view: FileView, parse: Callable[[bytes], Element]) -> list[FileView]:
    boundaries = []
    offset = 0
    while offset < view.size:
        element = parse(view.read(offset, ELEMENT_HEADER_BYTES).ljust(ELEMENT_HEADER_BYTES, b"\0"))
        if not element.size:
            break
        if element.begins_file and offset:
            boundaries.append(offset)
        offset += element.size
        if offset > view.size and (element.holds_media or element.begins_file):
            raise TruncatedAudioError.from_sizes(view.size, offset)
    return view.split(boundaries)


def _parse_mp4_box(header: bytes) -> Element:
    size = int.from_bytes(header[:4])
    if size == 1:
        size = int.from_bytes(header[8:16])
    return Element(size, header[4:8] == b"ftyp", header[4:8] in MP4_MEDIA_BOXES)


def _parse_ebml_element(header: bytes) -> Element:
    """An element of unknown size, as in a live recording, counts as its header alone."""
    id_end = 9 - header[0].bit_length()
    size_bytes = 9 - header[id_end].bit_length()
    if id_end > 4 or size_bytes > 8:
        return Element(0, False, False)
    unknown_size = (1 << 7 * size_bytes) - 1
    size = int.from_bytes(header[id_end : id_end + size_bytes]) & unknown_size
    if size == unknown_size:
        size = 0
    element_id = header[:id_end]
    total_size = id_end + size_bytes + size
    return Element(total_size, element_id == EBML_MAGIC, element_id in MATROSKA_MEDIA_IDS)


def _parse_asf_object(header: bytes) -> Element:
    size = int.from_bytes(header[16:24], "little")
    return Element(size, header.startswith(ASF_HEADER), header.startswith(ASF_DATA))


def _parse_wavpack_block(header: bytes) -> Element:
    if not header.startswith(WAVPACK_MAGIC):
        return Element(get_tag_size(header), False, False)
    size, first_sample, sample_count, flags = struct.unpack_from("<4xI8xIII", header)
    begins_file = not first_sample and sample_count > 0 and flags & WAVPACK_FIRST_CHANNEL > 0
    return Element(8 + size, begins_file, True)


def _parse_avi_chunk(header: bytes) -> Element:
    size = int.from_bytes(header[4:8], "little")
    if not header.startswith(b"RIFF") or size >= MIN_PLACEHOLDER_SIZE:
        return Element(0, False, False)
    return Element(8 + size, header[8:12] == b"AVI ", True)
