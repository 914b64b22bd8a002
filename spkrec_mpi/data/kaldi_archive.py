"""Matrices and vectors in Kaldi's archives: binary, compressed or text."""

import os
import re
import struct
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.errors import UserError

PLAIN = {b"FM": ("<f4", 2), b"DM": ("<f8", 2), b"FV": ("<f4", 1), b"DV": ("<f8", 1)}
LONGEST_KEY = 4096


def read_archive(raw: BinaryIO) -> Iterator[tuple[str, Array]]:
    while key := _token(raw):
        yield key.decode(errors="replace"), read_array(raw)


def read_array(raw: BinaryIO) -> Array:
    """The one that begins here."""
    if (start := raw.read(2)) != b"\0B":
        return _from_text(start, raw)
    if (kind := _token(raw)) in PLAIN:
        dtype, axes = PLAIN[kind]
        return _array(raw, dtype, *struct.unpack("<" + "xi" * axes, _bytes(raw, 5 * axes)))
    if kind not in (b"CM", b"CM2", b"CM3"):
        raise UserError(f"holds Kaldi's {kind[:20].decode('latin-1')!r}, and no matrix or vector")
    least, span, rows, columns = struct.unpack("<ffii", _bytes(raw, 16))
    if kind != b"CM":
        codes = _array(raw, "<u2" if kind == b"CM2" else "u1", rows, columns)
        return least + span / np.iinfo(codes.dtype).max * codes
    # Each column's bytes lie on straight lines between four of its quantiles.
    quantiles = least + span / 65535 * _array(raw, "<u2", columns, 4)
    pairs = zip(_array(raw, "u1", columns, rows), quantiles, strict=True)
    values = [np.interp(codes, [0, 64, 192, 255], ends) for codes, ends in pairs]
    return np.reshape(values, (columns, rows)).T


def _from_text(start: bytes, raw: BinaryIO) -> Array:
    lines = [start + raw.readline(2**20)] if b"\n" not in start else [start]
    if not re.match(rb"\s*\[", lines[0]):
        raise UserError("no Kaldi matrix or vector begins there")
    while b"]" not in lines[-1]:
        lines.append(raw.readline(2**20))
        if not lines[-1]:
            raise UserError("cut short: a Kaldi matrix has no end")
    try:
        rows = np.array([row for one in lines if (row := one.strip(b"[] \r\n\t").split())], float)
    except ValueError:
        raise UserError("a Kaldi matrix has rows of unequal length, or more than numbers") from None
    return rows.ravel() if len(lines) == 1 else rows


def _token(raw: BinaryIO) -> bytes:
    here, text = raw.tell(), raw.read(64)
    if not (found := re.match(rb"\s*(\S+) ", text)):
        found = re.match(rb"\s*(\S+) ", text := text + raw.read(LONGEST_KEY))
    if not found:
        if text.strip():
            raise UserError(f"not a Kaldi archive, or cut short, at byte {here:,}")
        return b""
    raw.seek(here + found.end())
    return found[1]


def _array(raw: BinaryIO, dtype: str, *shape: int) -> Array:
    size = np.dtype(dtype).itemsize * shape[0] * (shape[1] if shape[1:] else 1)
    return np.frombuffer(_bytes(raw, size if min(shape) >= 0 else -1), dtype).reshape(shape)


def _bytes(raw: BinaryIO, count: int) -> bytes:
    fits = 0 <= count <= 2**20 or 0 <= count <= os.fstat(raw.fileno()).st_size
    if not fits or len(data := raw.read(count)) < count:
        raise UserError("cut short or damaged: it holds less than a Kaldi matrix says")
    return data
