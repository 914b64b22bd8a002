"""NIST SPHERE files. libsndfile knows neither shorten nor pculaw, and reads on past a cut."""

import re
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.data import sndfile
from spkrec_mpi.data.file_view import FileView
from spkrec_mpi.data.parts import Part, TruncatedAudioError
from spkrec_mpi.data.wav import has_only_padding
from spkrec_mpi.errors import UserError
from spkrec_mpi.kernels import shorten

MAGIC = b"NIST_1A"
MOST_SAMPLES = 2**31
CODINGS = {"pcm": "pcm", "alaw": "alaw", "a-law": "alaw", "pculaw": "pculaw"}
CODINGS |= dict.fromkeys(["ulaw", "mu-law", "mulaw", "u-law"], "ulaw")
LINEAR = {1: "PCM_S8", 2: "PCM_16", 3: "PCM_24", 4: "PCM_32"}
ORDERS = {"01": "LITTLE", "012": "LITTLE", "0123": "LITTLE"}
ORDERS |= {order[::-1]: "BIG" for order in ORDERS}
REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class Header(NamedTuple):
    size: int
    samples: int  # of each channel
    channels: int
    rate: int
    coding: str
    width: int  # of a sample, in bytes
    endian: str
    is_shortened: bool
    checksum: int | None


def open_parts(view: FileView) -> list[Part]:
    """Return a part for each uncompressed file that was joined into `view`."""
    parts = []
    while True:
        header = read_header(view)
        read = partial(_read_samples, view, header)
        parts.append(Part(header.rate, header.channels, header.samples, read))
        data_end = header.size + header.samples * header.channels * header.width
        if header.is_shortened or view.read(data_end, len(MAGIC)) != MAGIC:
            return parts
        view = view.slice(data_end)


def read_header(view: FileView) -> Header:
    start = re.match(rb"NIST_1A\s+(\d{3,6})\s", view.read(0, 16))
    text = view.read(16, max(int(start[1]) - 16, 0)).decode("latin-1") if start else ""
    if not start or "end_head" not in text:
        raise UserError("its SPHERE header is damaged or cut short")
    fields = dict(re.findall(r"(?m)^(\w+) +-\w+ +(.*?)\s*$", text.partition("end_head")[0].lower()))

    def number(name: str, least: int, most: int, default: str = "") -> int:
        found = re.fullmatch(r"(\d{1,12})(\.\d*)?", fields.get(name, default))
        if not (found and least <= int(found[1]) <= most):
            raise UserError(f"its SPHERE header has no {name} from {least} to {most:,}")
        return int(found[1])

    stated, order = fields.get("sample_coding", ""), fields.get("sample_byte_format", "")
    name, _, packing = (part.strip() for part in stated.partition(","))
    width = number("sample_n_bytes", 1, 4, "2" if name in ("", "pcm") else "1")
    coding = CODINGS.get(name or ("ulaw" if width == 1 else "pcm"))  # as in the oldest corpora
    if "shortpack" in order or not coding or (packing and "shorten" not in packing):
        raise UserError(
            f"the SPHERE coding {order if 'shortpack' in order else stated!r} is not read; "
            "only pcm, ulaw, pculaw and alaw are, plain or with shorten"
        )
    if (width > 1 and (coding != "pcm" or order not in ORDERS)) or (packing and width > 2):
        raise UserError(f"SPHERE {coding} of {width} bytes in the order {order!r} is not read")
    channels = number("channel_count", 1, 64, "1")
    size = int(start[1])
    samples = number("sample_count", 0, MOST_SAMPLES // channels, "" if packing else "0")
    rate, endian = number("sample_rate", 1, 10**6), ORDERS.get(order, "BIG")
    has_checksum = fields.get("sample_checksum", "").isdecimal()
    checksum = number("sample_checksum", 0, 2**32) if has_checksum else None
    if not packing:
        samples = _count_samples(view.slice(size), samples, channels * width)
    return Header(size, samples, channels, rate, coding, width, endian, bool(packing), checksum)


def _count_samples(data: FileView, stated_count: int, row_bytes: int) -> int:
    """Return `stated_count`, or the count in `data` if the header's is stale or absent."""
    stated_bytes = stated_count * row_bytes
    if data.size < stated_bytes:
        raise TruncatedAudioError.from_sizes(data.size, stated_bytes)
    if data.size == stated_bytes:
        return stated_count
    if data.read(stated_bytes, len(MAGIC)) == MAGIC or has_only_padding(data.slice(stated_bytes)):
        return stated_count
    return data.size // row_bytes


def _read_samples(view: FileView, header: Header, start: int, end: int) -> Iterator[Array]:
    row_bytes = header.channels * header.width
    if header.is_shortened:
        data = decompress_file(view, header)[start * row_bytes : end * row_bytes]
    else:
        data = view.read(header.size + start * row_bytes, (end - start) * row_bytes)
    if header.coding == "pculaw":
        data = data.translate(REVERSED_BITS)
    subtype = LINEAR[header.width] if header.coding == "pcm" else header.coding[-4:].upper()
    return sndfile.read_raw(data, header.rate, header.channels, subtype, header.endian)


@lru_cache(1)  # a call is often cut into many segments
def decompress_file(view: FileView, header: Header) -> bytes:
    return _unshortened(view.read(header.size, view.size), header)


def _unshortened(stream: bytes, header: Header) -> bytes:
    try:
        coding, samples = shorten.decode(stream, header.samples, header.channels)
    except ValueError as error:
        raise UserError(str(error)) from None
    if (coding, 1 + (coding == "pcm")) != (header.coding.replace("pcu", "u"), header.width):
        raise UserError(f"its header says {header.coding}, but its shorten stream holds {coding}")
    if header.checksum is not None and (samples.sum(dtype=np.int64) - header.checksum) % 2**16:
        raise UserError("its samples do not have the checksum in its header, so it is damaged")
    order = "<" if header.endian == "LITTLE" else ">"
    return samples.astype(f"{order}i2" if coding == "pcm" else np.uint8).tobytes()
