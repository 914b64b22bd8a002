"""Feeds arrays, a block at a time and without the GIL, to the vector loops in `loops/`.

Callers in `models/` and `features/` validate values; shapes are checked here, since a wrong one
would read outside an array.
"""

import numpy as np

from libc.stdint cimport int32_t, uint16_t, uint64_t
from libc.string cimport memset

from loops cimport *

cdef const Loops *variants[4]
variants[:] = [avx512vnni_loops(), avx512_loops(), avx2_loops(), portable_loops()]
cdef const Loops *loops


def instruction_sets():
    """The sets that this processor can run, fastest first."""
    return [variants[i].name.decode() for i in range(4) if variants[i]]


def instruction_set():
    return loops.name.decode()


def use_instruction_set(str name):
    global loops
    for i in range(4):
        if variants[i] != NULL and variants[i].name.decode() == name:
            loops = variants[i]
            return
    raise ValueError(f"this processor cannot run {name}")


use_instruction_set(instruction_sets()[0])


def loops_address():
    """For the other compiled modules."""
    return <size_t> loops


cdef class Scratch:
    """Hands out float32 arrays that start on a cache line, and keeps them alive."""

    cdef list arrays

    def __cinit__(self):
        self.arrays = []

    cdef float *take(self, size_t count) except NULL:
        cdef float[::1] array = np.empty(count + 16, np.float32)
        self.arrays.append(array)
        return <float *> ((<size_t> &array[0] + 63) & ~<size_t> 63)

    cdef float *zeros(self, size_t count) except NULL:
        return <float *> memset(self.take(count), 0, count * sizeof(float))


cdef inline int round_up(int count, int unit) noexcept nogil:
    return (count + unit - 1) // unit * unit


def compressed(matrix):
    """Where each row starts among the entries that are not zero; their columns; their values."""
    rows, columns = np.nonzero(matrix)
    starts = rows.searchsorted(np.arange(len(matrix) + 1))
    return np.intc(starts), np.intc(columns), np.float32(matrix[rows, columns])


include "terms.pxi"
include "exponentials.pxi"
include "mixture.pxi"
include "likelihoods.pxi"
include "spectrum.pxi"
