"""Finds the true extent of the audio in WAV and its relatives: RF64, Wave64, AIFF, CAF and AU.

A recorder that crashes or writes to a pipe leaves a wrong data size in the header. Decoders
trust that size, so they get a view in which it is corrected.
"""

import re
from dataclasses import replace
from struct import Struct
from typing import NamedTuple

from spkrec_mpi.data import tags
from spkrec_mpi.data.file_view import FileView
from spkrec_mpi.data.parts import TruncatedAudioError

HEADER_BYTES = 128  # read at once; most files' data chunk begins within them
MIN_PLACEHOLDER_SIZE = 0x7EFF0000  # programs that write to a pipe state at least this size
MAX_PADDING_BYTES = 512  # up to this many unknown bytes after the data are not audio
MAX_METADATA_BYTES = 1 << 22  # how far from the end metadata is sought if the size is stale
MAX_PIPED_METADATA_BYTES = 512  # the same for a placeholder size, which is common
CHUNK_ID = re.compile(rb"[ -~]{4}")
METADATA_ID = re.compile(rb"LIST|[iI][dD]3[ \2-\4]|cue |bext|iXML|_PMX|JUNK|APET|TAG\+")
MPEG_FORMAT_TAGS = (b"\x50\0", b"\x55\0")


class ChunkLayout(NamedTuple):
    first_offset: int
    id_bytes: int
    size_field: Struct
    alignment: int
    data_id: bytes = b"data"
    size_bias: int = 0  # Wave64's sizes include the chunk header


class DataChunk(NamedTuple):
    offset: int  # of the payload
    size: int  # as stated
    size_offset: int
    size_field: Struct
    is_mpeg: bool = False


RIFF = ChunkLayout(12, 4, Struct("<I"), 2)
AU = ChunkLayout(0, 4, Struct(">I"), 1)
LAYOUTS = {
    b"RIFF": RIFF,
    b"RF64": RIFF,
    b"BW64": RIFF,
    b"RIFX": ChunkLayout(12, 4, Struct(">I"), 2),
    b"FORM": ChunkLayout(12, 4, Struct(">I"), 2, b"SSND"),
    b"riff": ChunkLayout(40, 16, Struct("<Q"), 8, size_bias=24),
    b"caff": ChunkLayout(8, 4, Struct(">Q"), 1),
    b".snd": AU,
    b"dns.": AU._replace(size_field=Struct("<I")),
}
MAGIC = re.compile(
    rb"(?s)(RIF[FX]|RF64|BW64)....WAVE|FORM....AIF[FC]|riff\x2e\x91|caff\0\x01|\.snd\0|dns\....\0"
)
AU_HEADER_BYTES = 24
RF64_SIZE_OFFSET = 28
RF64_SIZE_FIELD = Struct("<Q")


def split_sections(view: FileView) -> list[FileView]:
    """Return a view of each file that was joined into `view`, with its data size corrected.

    MPEG audio in a WAV file is returned without the WAV header.
    """
    sections: list[FileView] = []
    while True:
        header = view.read(0, HEADER_BYTES)
        layout = LAYOUTS[header[:4]]
        data = _find_data_chunk(view, header, layout)
        if data is None:
            return [*sections, view]
        size, next_offset = _find_audio_extent(view, layout, data)
        if next_offset and not size:  # libsndfile repeats the header when it writes to a pipe
            view = view.slice(next_offset)
            continue
        if data.is_mpeg:
            sections.append(view.slice(data.offset, data.offset + size))
        elif size != data.size:
            sections.append(_correct_data_size(view, layout, data, size))
        else:
            sections.append(view.slice(0, next_offset) if next_offset else view)
        if not next_offset:
            return sections
        view = view.slice(next_offset)


def has_only_padding(view: FileView) -> bool:
    """Return True if `view`, the bytes after the stated audio, is too short or all zero."""
    if view.size <= MAX_PADDING_BYTES:
        return True
    offsets = range(0, view.size, MAX_METADATA_BYTES)
    return not any(view.read(offset, MAX_METADATA_BYTES).strip(b"\0") for offset in offsets)


def _find_data_chunk(view: FileView, header: bytes, layout: ChunkLayout) -> DataChunk | None:
    """Return None if a malformed chunk comes first, which a decoder may still get past."""
    size_field = layout.size_field
    if layout.first_offset == AU.first_offset and len(header) >= AU_HEADER_BYTES:
        (offset,) = size_field.unpack_from(header, 4)
        (size,) = size_field.unpack_from(header, 8)
        return DataChunk(offset, size, 8, size_field)
    offset = layout.first_offset
    header_size = layout.id_bytes + size_field.size
    is_mpeg = False
    while offset + header_size <= view.size:
        chunk = header[offset : offset + header_size + 2]
        if len(chunk) < header_size + 2:
            chunk = view.read(offset, header_size + 2)
        if not CHUNK_ID.match(chunk):
            return None
        size = max(size_field.unpack_from(chunk, layout.id_bytes)[0] - layout.size_bias, 0)
        if chunk.startswith(layout.data_id):
            size_offset = offset + layout.id_bytes
            if header[12:16] == b"ds64":
                size_offset = RF64_SIZE_OFFSET
                size_field = RF64_SIZE_FIELD
                size = int.from_bytes(header[size_offset : size_offset + 8], "little")
            return DataChunk(offset + header_size, size, size_offset, size_field, is_mpeg)
        if chunk.startswith(b"fmt "):
            is_mpeg = chunk.endswith(MPEG_FORMAT_TAGS)
        offset += header_size + size
        offset = _skip_pad_bytes(view, offset, -size % layout.alignment)
    raise TruncatedAudioError.from_evidence("the file ends before its audio data begins")


def _skip_pad_bytes(view: FileView, offset: int, count: int) -> int:
    """Return the offset of the next chunk. Some programs omit the padding that aligns it."""
    if count and not CHUNK_ID.match(view.read(offset, 4)):
        return offset + count
    return offset


def _find_audio_extent(
    view: FileView, layout: ChunkLayout, data: DataChunk
) -> tuple[int, int | None]:
    """Return the data size to decode with, and the offset of a file that is joined to this one."""
    available = view.size - data.offset
    if data.size in (available, available + 1):  # the size can include an absent pad byte
        return data.size, None
    if data.size > available:
        is_placeholder = MIN_PLACEHOLDER_SIZE <= data.size < 2**32 or data.size > 2**62
        if not is_placeholder or available < 0:
            raise TruncatedAudioError.from_sizes(max(available, 0), data.size)
        size = _strip_metadata(view.slice(data.offset), layout, MAX_PIPED_METADATA_BYTES).size
        if size == available and data.size_field.size == 4:
            return data.size, None  # decoders accept this placeholder
        return size, None
    data_end = _skip_pad_bytes(view, data.offset + data.size, -data.size % layout.alignment)
    offset = _skip_metadata(view, layout, data_end)
    if MAGIC.match(view.read(offset, 12)):
        return data.size, offset
    if offset > data_end or has_only_padding(tags.strip_trailing_tags(view.slice(offset))):
        return data.size, None
    return _strip_metadata(view.slice(data.offset), layout, MAX_METADATA_BYTES).size, None


def _skip_metadata(view: FileView, layout: ChunkLayout, offset: int) -> int:
    """Return the offset after the chunks and tags that begin at `offset`."""
    header_size = layout.id_bytes + layout.size_field.size
    while offset + header_size <= view.size:
        chunk = view.read(offset, tags.TAG_HEADER_BYTES)
        if MAGIC.match(chunk):
            break
        size = max(layout.size_field.unpack_from(chunk, layout.id_bytes)[0] - layout.size_bias, 0)
        end = _skip_pad_bytes(view, offset + header_size + size, -size % layout.alignment)
        if tag_size := tags.get_tag_size(chunk):
            offset += tag_size
        elif chunk.startswith(b"TAG") and MAGIC.match(view.read(offset + tags.ID3V1_BYTES, 12)):
            offset += tags.ID3V1_BYTES
        elif METADATA_ID.match(chunk) or (
            CHUNK_ID.match(chunk) and _is_chunk_boundary(view, layout, end)
        ):
            offset = end
        else:
            break
    return offset


def _is_chunk_boundary(view: FileView, layout: ChunkLayout, offset: int) -> bool:
    """Samples can look like a chunk id, but then hardly have a size that leads to another."""
    if offset >= view.size:
        return offset < view.size + layout.alignment
    return bool(CHUNK_ID.match(view.read(offset, 4))) or has_only_padding(view.slice(offset))


def _strip_metadata(payload: FileView, layout: ChunkLayout, max_bytes: int) -> FileView:
    """Remove the tags at the end of `payload`, and metadata chunks in its last `max_bytes`."""
    payload = tags.strip_trailing_tags(payload)
    tail_offset = max(payload.size - max_bytes, 0)
    tail = payload.read(tail_offset, max_bytes)
    end = len(tail)
    for match in reversed(list(METADATA_ID.finditer(tail))):
        size = tags.get_tag_size(tail[match.start() : match.start() + tags.TAG_HEADER_BYTES])
        size_offset = match.start() + layout.id_bytes
        header_end = size_offset + layout.size_field.size
        if not size and header_end <= end:
            size = layout.size_field.unpack_from(tail, size_offset)[0]
            size += header_end - match.start() - layout.size_bias
        if 0 <= end - match.start() - size < layout.alignment:
            end = match.start()
    return payload.slice(0, tail_offset + end)


def _correct_data_size(view: FileView, layout: ChunkLayout, data: DataChunk, size: int) -> FileView:
    max_value = 256**data.size_field.size - 1
    patch = data.size_field.pack(min(size + layout.size_bias, max_value))
    section = view.slice(0, data.offset + size)
    return replace(section, patch_offset=data.size_offset, patch=patch)
