"""Gives random access to audio that can only be decoded from its beginning."""

import weakref
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby
from tempfile import SpooledTemporaryFile
from threading import Lock

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.data.parts import BLOCK_SAMPLES, Block, Part
from spkrec_mpi.errors import UserError

MAX_MEMORY_BYTES = 1 << 27  # more goes to a temporary file
SAMPLE_BYTES = 4


def spool_blocks(blocks: Iterable[Block]) -> list[Part]:
    """Store `blocks` for as long as a returned part is referenced."""
    spool = _Spool()
    parts = []
    for (rate, channel_count), equal_blocks in groupby(blocks, _get_block_format):
        offset = spool.size
        sample_count = 0
        for block in equal_blocks:
            spool.append(block.samples)
            sample_count += len(block.samples)
        read = partial(spool.read_samples, offset, channel_count)
        parts.append(Part(rate, channel_count, sample_count, read))
    return parts


def _get_block_format(block: Block) -> tuple[int, int]:
    return int(block.rate), block.samples.shape[1]


class _Spool:
    def __init__(self) -> None:
        self.size = 0
        self._lock = Lock()
        self._file = SpooledTemporaryFile(MAX_MEMORY_BYTES)  # noqa: SIM115 - closed with self
        weakref.finalize(self, self._file.close)

    def append(self, samples: Array) -> None:
        try:
            self.size += self._file.write(samples.tobytes())
        except OSError as error:
            raise UserError(
                f"cannot write its decoded samples to a temporary file: {error.strerror}; "
                "set TMPDIR to a directory with more space"
            ) from None

    def read_samples(
        self, offset: int, channel_count: int, start: int, end: int
    ) -> Iterator[Array]:
        row_bytes = channel_count * SAMPLE_BYTES
        for index in range(start, end, BLOCK_SAMPLES):
            with self._lock:
                self._file.seek(offset + index * row_bytes)
                data = self._file.read(min(BLOCK_SAMPLES, end - index) * row_bytes)
            yield np.frombuffer(data, np.float32).reshape(-1, channel_count)
