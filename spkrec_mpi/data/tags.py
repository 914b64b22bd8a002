"""Finds ID3 and APE tags, whose text and cover art must not be decoded as audio."""

import re
import struct

from spkrec_mpi.data.file_view import FileView
from spkrec_mpi.data.parts import TruncatedAudioError

ID3V2_HEADER = re.compile(rb"(?s)(?:ID3|3DI)[\2-\4].(.)([\0-\x7f]{4})")  # or its footer
ID3V2_HEADER_BYTES = 10
ID3V2_HAS_FOOTER = 0x10
ID3V1_BYTES = 128
APE_MAGIC = b"APETAGEX"
APE_HEADER = struct.Struct("<12xI4xI8x")  # size without the header, flags; the footer is alike
APE_HAS_HEADER = 1 << 31
APE_IS_HEADER = 1 << 29
TAG_HEADER_BYTES = APE_HEADER.size


def get_tag_size(header: bytes) -> int:
    """Return the size of the ID3v2 or APE tag that begins with `header`, or 0 if none does."""
    if header.startswith(b"ID3"):
        return _get_id3v2_size(header)
    if header.startswith(APE_MAGIC) and len(header) >= APE_HEADER.size:
        size, flags = APE_HEADER.unpack_from(header)
        return APE_HEADER.size + (size if flags & APE_IS_HEADER else 0)
    return 0


def strip_leading_tags(view: FileView) -> FileView:
    while tag_size := get_tag_size(view.read(0, TAG_HEADER_BYTES)):
        if tag_size > view.size:
            raise TruncatedAudioError.from_evidence("the file ends inside its leading tag")
        view = view.slice(tag_size)
    return view


def strip_trailing_tags(view: FileView) -> FileView:
    while 0 < (tag_size := _get_trailing_tag_size(view)) <= view.size:
        view = view.slice(0, view.size - tag_size)
    return view


def _get_trailing_tag_size(view: FileView) -> int:
    tail = view.read(max(view.size - ID3V1_BYTES, 0), ID3V1_BYTES)
    if len(tail) >= APE_HEADER.size and tail[-APE_HEADER.size :].startswith(APE_MAGIC):
        size, flags = APE_HEADER.unpack(tail[-APE_HEADER.size :])
        return size + (APE_HEADER.size if flags & APE_HAS_HEADER else 0)
    if len(tail) == ID3V1_BYTES and tail.startswith(b"TAG"):
        return ID3V1_BYTES
    return _get_id3v2_size(tail[-ID3V2_HEADER_BYTES:])


def _get_id3v2_size(header: bytes) -> int:
    match = ID3V2_HEADER.match(header)
    if not match:
        return 0
    size = 0
    for byte in match[2]:
        size = size << 7 | byte
    header_count = 2 if match[1][0] & ID3V2_HAS_FOOTER else 1
    return size + header_count * ID3V2_HEADER_BYTES
