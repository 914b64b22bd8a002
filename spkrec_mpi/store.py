"""The store: one HDF5 file for each result, named by what made it, and whole or absent."""

import errno
import json
import mmap
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from io import BytesIO
from pathlib import Path
from typing import Annotated, NamedTuple

import h5py
import numpy as np
from pydantic import PlainSerializer, PlainValidator, ValidationInfo
from xxhash import xxh3_64_intdigest

from spkrec_mpi.arrays import Array, Arrays
from spkrec_mpi.errors import UserError
from spkrec_mpi.files import write_bytes

FORMAT_VERSION = 1
BOUNDS = ".bounds"  # after an array's name: where each item's rows begin


class Damaged(Exception):
    """Its arguments are shards that are cut, changed or gone, and must be made again."""


@dataclass(frozen=True)
class Shard:
    """Names some arrays, which may not be computed yet."""

    store: Path
    key: str

    @property
    def path(self) -> Path:
        return self.store / f"{self.key}.h5"

    def write(self, arrays: Arrays) -> None:
        write_bytes(self.path, serialise_arrays(arrays))

    def read(self) -> Arrays:
        """Read-only maps of the file, so that a node holds one copy for all its ranks."""
        opened = _Opened(self)
        return {name: opened.rows(name) for name in opened.entries}

    def read_array(self, name: str) -> Array:
        """Return a copy of one array, without reading the others."""
        return _Opened(self).rows(name).copy()


def serialise_arrays(arrays: Arrays) -> bytes:
    """Return the content of a shard's file."""
    # Built in memory: HDF5 itself neither locks the disk nor has to survive its filling up.
    # From version 1.10 on, it has checksums for its own structures.
    image, index = BytesIO(), {}
    with h5py.File(image, "w", libver=("v110", "v110"), alignment_interval=64) as file:
        file.attrs["format_version"] = FORMAT_VERSION
        for name, array in arrays.items():
            bounds = arrays.get(name + BOUNDS)
            pieces = [array] if bounds is None else np.split(array, bounds[1:-1])
            offset = file.create_dataset(name, data=array).id.get_offset() or 0
            index[name] = np.shape(array), array.dtype.str, offset, list(map(_checksum, pieces))
        file.attrs["index"] = np.bytes_(json.dumps(index))  # far quicker than asking HDF5
    return image.getvalue()


def _named(key: object, info: ValidationInfo) -> Shard:
    if not (isinstance(key, str) and re.fullmatch(r"\w+/\w+", key) and info.context):
        raise ValueError("not the key of a shard")
    return Shard(info.context, key)


# In JSON it is its key; the context of validation is the store.
type StoredShard = Annotated[
    Shard, PlainValidator(_named), PlainSerializer(lambda shard: shard.key, str)
]


@dataclass(frozen=True)
class Item:
    """One of the things that were packed into a shard: a segment's frames, a model."""

    shard: Shard
    position: int
    seconds: float = field(default=0, compare=False)  # of audio: what it costs to go through


def is_damaged(shard: Shard) -> bool:
    """One that is not there is merely missing."""
    try:
        shard.read()
    except Damaged:
        return shard.path.exists()
    return False


def pack(items: Sequence[Arrays]) -> Arrays:
    """Joins the items' arrays along their first axis, in which they may differ."""
    packed = {}
    for name in items[0]:
        packed[name] = np.concatenate([item[name] for item in items])
        packed[name + BOUNDS] = np.cumsum([0, *(len(item[name]) for item in items)])
    return packed


def unpack(items: Iterable[Item]) -> list[Arrays]:
    opened = cache(_Opened)
    return [opened(item.shard).item(item.position) for item in items]


def shards_of(items: Iterable[Item]) -> list[Shard]:
    return list(dict.fromkeys(item.shard for item in items))


def unpack_all(shards: Iterable[Shard]) -> list[Arrays]:
    return [one.item(at) for one in map(_Opened, shards) for at in range(one.count)]


def joined(items: Sequence[Item], name: str) -> Array:
    """One of the items' arrays, end to end; not a copy where they lie so in one shard."""
    shard, positions = items[0].shard, range(items[0].position, items[0].position + len(items))
    if list(items) == [Item(shard, position) for position in positions]:
        return _Opened(shard).rows(name, positions)
    return np.concatenate([item[name] for item in unpack(items)])


class _Entry(NamedTuple):
    shape: list[int]
    dtype: str
    offset: int
    unchecked: dict[int, int]  # the checksums of the items that this process has not read yet


class _Opened:
    """Checks only what is read, since a task may want one item of a large shard."""

    def __init__(self, shard: Shard) -> None:
        self._shard = shard
        try:
            with shard.path.open("rb") as raw:
                status = os.fstat(raw.fileno())
                self.entries = _entries(shard, status.st_ino, status.st_size, status.st_ctime_ns)
                self._memory = mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ)
        except (OSError, KeyError, RuntimeError) as error:
            number = getattr(error, "errno", None)
            if number and number != errno.ENOENT:  # the system's fault, and not the file's
                raise OSError(number, os.strerror(number), str(shard.path)) from None
            raise Damaged(shard) from None

    @property
    def count(self) -> int:
        return next(one.shape[0] - 1 for name, one in self.entries.items() if name.endswith(BOUNDS))

    def item(self, position: int) -> Arrays:
        packed = (name for name in self.entries if name + BOUNDS in self.entries)
        return {name: self.rows(name, range(position, position + 1)) for name in packed}

    def rows(self, name: str, positions: range | None = None) -> Array:
        """Those of some items, or else the whole array."""
        shape, dtype, offset, unchecked = self.entries[name]
        array = np.ndarray(shape, dtype, self._memory, offset)
        bounds = self.rows(name + BOUNDS) if name + BOUNDS in self.entries else None
        for at in positions or list(unchecked):
            if (expected := unchecked.get(at)) is not None:
                piece = array if bounds is None else array[bounds[at] : bounds[at + 1]]
                if _checksum(piece) != expected:
                    raise Damaged(self._shard)
                unchecked.pop(at, None)
        if positions is None or bounds is None:
            return array
        return array[bounds[positions.start] : bounds[positions.stop]]


@lru_cache(4096)
def _entries(shard: Shard, *stamp: int) -> dict[str, _Entry]:
    with h5py.File(shard.path, locking=False) as file:
        if file.attrs["format_version"] > FORMAT_VERSION:
            raise UserError(f"{shard.path}: written by a later spkrec-mpi; upgrade")
        index = json.loads(file.attrs["index"])
    return {
        name: _Entry(shape, dtype, offset, dict(enumerate(sums)))
        for name, (shape, dtype, offset, sums) in index.items()
    }


def _checksum(array: Array) -> int:
    return xxh3_64_intdigest(np.ravel(array).view(np.uint8).data)
