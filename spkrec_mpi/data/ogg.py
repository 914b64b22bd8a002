"""Splits an Ogg file into its chained links, and checks that each one has its last page."""

from functools import lru_cache
from struct import Struct

from spkrec_mpi.data.file_view import FileView
from spkrec_mpi.data.parts import TruncatedAudioError

MAGIC = b"OggS\0"
PAGE_HEADER = Struct("<5xB8xI8xB")  # flags, serial number, segment count
MAX_SEGMENT_COUNT = 255
BEGINS_STREAM = 2
ENDS_STREAM = 4


def split_sections(view: FileView) -> list[FileView]:
    return [view.slice(start, end) for start, end in _find_links(view)]


@lru_cache(1)  # a recording is often cut into many segments
def _find_links(view: FileView) -> list[tuple[int, int]]:
    """Return the start and end offset of each link."""
    links: list[tuple[int, int]] = []
    open_streams: set[int] = set()
    has_data_page = False
    offset: int | None = 0
    while offset is not None and offset < view.size:
        header = view.read(offset, PAGE_HEADER.size + MAX_SEGMENT_COUNT)
        if not header.startswith(MAGIC):  # a tag, or corrupt bytes
            offset = view.find(MAGIC, offset)
            continue
        flags, serial, segment_count = PAGE_HEADER.unpack_from(header.ljust(PAGE_HEADER.size))
        header_size = PAGE_HEADER.size + segment_count
        end = offset + header_size + sum(header[PAGE_HEADER.size : header_size])
        if end > view.size:
            raise TruncatedAudioError.from_evidence("the file ends inside an Ogg page")
        begins_stream = flags & BEGINS_STREAM
        if not links or (begins_stream and has_data_page):
            _check_ended(open_streams)
            links.append((offset, end))
        links[-1] = links[-1][0], end
        has_data_page = not begins_stream
        if begins_stream:
            open_streams.add(serial)
        if flags & ENDS_STREAM:
            open_streams.discard(serial)
        offset = end
    _check_ended(open_streams)
    return links


def _check_ended(open_streams: set[int]) -> None:
    if open_streams:
        raise TruncatedAudioError.from_evidence("an Ogg stream lacks its end-of-stream page")
