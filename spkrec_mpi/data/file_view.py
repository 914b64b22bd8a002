"""A read-only byte range of an open file, which a decoder can treat as a file of its own."""

import io
import os
from collections.abc import Buffer, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

SEARCH_BLOCK_BYTES = 1 << 20


@dataclass(frozen=True, slots=True)
class FileView:
    """Views of an unchanged file are equal even if it was reopened, so they can be cache keys.

    Offsets in the methods are relative to the view. A view is valid while its file is open.
    """

    descriptor: int = field(compare=False)
    signature: tuple[int, ...]  # file size, device, inode, mtime and ctime
    start: int
    size: int
    patch_offset: int = 0
    patch: bytes = b""  # what `open` shows in place of the bytes at `patch_offset`

    @classmethod
    def from_descriptor(cls, descriptor: int) -> FileView:
        stat = os.fstat(descriptor)
        signature = stat.st_size, stat.st_dev, stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns
        return cls(descriptor, signature, 0, stat.st_size)

    def is_whole_file(self) -> bool:
        return self.size == self.signature[0] and not self.patch

    def read(self, offset: int, count: int) -> bytes:
        """Return up to `count` bytes, or none if `offset` is outside the view."""
        if not 0 <= offset < self.size:
            return b""
        count = min(count, self.size - offset)
        data = os.pread(self.descriptor, count, self.start + offset)
        if 0 < len(data) < count:  # one system call reads at most 2 GiB
            data += self.read(offset + len(data), count - len(data))
        return data

    def slice(self, start: int, end: int | None = None) -> FileView:
        end = self.size if end is None else min(end, self.size)
        return FileView(self.descriptor, self.signature, self.start + start, max(end - start, 0))

    def split(self, offsets: Sequence[int]) -> list[FileView]:
        """Return the views before, between and after `offsets`."""
        return [self.slice(start, end) for start, end in pairwise([0, *offsets, self.size])]

    def find(self, pattern: bytes, offset: int) -> int | None:
        """Return the first offset of `pattern` at or after `offset`."""
        for block_start in range(offset, self.size, SEARCH_BLOCK_BYTES):
            index = self.read(block_start, SEARCH_BLOCK_BYTES + len(pattern)).find(pattern)
            if index >= 0:
                return block_start + index
        return None

    def find_all(self, pattern: bytes, offset: int) -> list[int]:
        offsets = []
        while (match_offset := self.find(pattern, offset)) is not None:
            offsets.append(match_offset)
            offset = match_offset + len(pattern)
        return offsets

    def open(self) -> ViewReader:
        return ViewReader(self)


class ViewReader(io.RawIOBase):
    """A file object with its own position. It has no name, so only content decides a format."""

    def __init__(self, view: FileView) -> None:
        self._view = view
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._view.size}
        self._position = min(max(origins[whence] + offset, 0), 2**62)
        return self._position

    def readinto(self, buffer: Buffer) -> int:
        target = memoryview(buffer)
        data = self._view.read(self._position, len(target))
        target[: len(data)] = data
        for index, byte in enumerate(self._view.patch, self._view.patch_offset - self._position):
            if 0 <= index < len(data):
                target[index] = byte
        self._position += len(data)
        return len(data)
