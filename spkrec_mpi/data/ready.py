"""Features made elsewhere: HTK files, `.npy` files, and `ARCHIVE:OFFSET` for Kaldi's."""

import os
import struct
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.data.kaldi_archive import read_array
from spkrec_mpi.errors import UserError

FRAME_SECONDS = 0.01  # where a file does not say
MOST_DIMS = 4096
LARGEST = 1e15  # whose square float32 can hold
KALDI, NUMPY = b"\0B", b"\x93NUMPY"
HTK_COMPRESSED = 0o2000


class Features(NamedTuple):
    frames: Array
    seconds: float  # of one frame


def located(path: str) -> tuple[str, int | None]:
    """The file, and the offset if there is one."""
    file, _, offset = path.rpartition(":")
    if offset.isdecimal() and len(offset) < 19 and not os.path.exists(path):
        return file, int(offset)
    return path, None


def placed(script: Path) -> Callable[[str], str]:
    """Kaldi's relative paths start from a recipe's folder, which is here or above the script."""
    bases = [Path.cwd(), *script.absolute().parents]

    @cache
    def base_of(file: str) -> Path:
        return next((one for one in bases if (one / file).exists()), bases[0])

    return lambda path: os.path.join(base_of(located(path)[0]), path)


def holds_features(start: bytes, offset: int | None) -> bool:
    """By a file's first twelve bytes."""
    return offset is not None or start.startswith((KALDI, NUMPY)) or bool(_htk_header(start))


def read_features(raw: BinaryIO, offset: int | None) -> Features | None:
    """None where the file is of another kind."""
    start = os.pread(raw.fileno(), 12, 0)
    if offset is not None or start.startswith(KALDI):
        raw.seek(offset or 0)
        return Features(checked(read_array(raw)), FRAME_SECONDS)
    if start.startswith(NUMPY):
        try:
            return Features(checked(np.load(raw.name, "r", allow_pickle=False)), FRAME_SECONDS)
        except (ValueError, EOFError) as error:
            raise UserError(f"not a whole NumPy array of numbers: {error}") from None
    if header := _htk_header(start):
        order, count, period, width, kind = header
        return Features(checked(_htk(raw, order, count, width, kind)), period / 10**7)
    return None


def checked(frames: Array) -> Array:
    """As float32 [frames, dims]; a vector is one frame."""
    if frames.dtype.kind not in "fiu" or frames.ndim not in (1, 2) or not frames.size:
        raise UserError(f"holds {frames.dtype} of shape {frames.shape}, not frames by dimensions")
    if frames.shape[-1] > MOST_DIMS:
        raise UserError(f"has {frames.shape[-1]:,} values a frame; the limit is {MOST_DIMS:,}")
    if not float(np.abs(frames).max()) <= LARGEST:
        raise UserError("holds values that are infinite or not numbers")
    return np.array(frames, np.float32, order="C", ndmin=2)


def _htk_header(start: bytes) -> tuple[str, int, int, int, int] | None:
    """It has no mark, but only a few values make sense."""
    for order in "><" * (len(start) == 12):
        count, period, width, kind = struct.unpack(f"{order}iihH", start)
        if 0 < count < 2**24 and 10**4 <= period <= 10**7 and 0 < kind % 64 < 12 and width > 0:
            return order, count, period, width, kind
    return None


def _htk(raw: BinaryIO, order: str, count: int, width: int, kind: int) -> Array:
    size = 2 if kind & HTK_COMPRESSED else 4
    if width % size or kind % 64 in (5, 10) or count <= 4 * (size == 2):
        raise UserError("its kind of HTK parameters is not read")
    if os.fstat(raw.fileno()).st_size < 12 + count * width:
        raise UserError("cut short: it holds fewer frames than its HTK header says")
    raw.seek(12)
    data = raw.read(count * width)
    if size == 4:
        return np.frombuffer(data, f"{order}f4").reshape(count, -1)
    scales, shifts = np.frombuffer(data[: 4 * width], f"{order}f4").reshape(2, -1)
    codes = np.frombuffer(data[4 * width :], f"{order}i2").reshape(count - 4, -1)
    return (codes + shifts) / np.where(scales, scales, np.nan)
