"""Counting and matching millions of trials without sorting them, which would take most of the time."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint64_t


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void *)

cdef enum:
    AHEAD = 24  # the rows whose slots are being fetched
    BLOCK = 1024  # values


cdef inline Py_ssize_t cell_of(double value, double low, double scale, Py_ssize_t cells) noexcept nogil:
    cdef double place = (value - low) * scale
    place = place if place > 0 else 0
    return <Py_ssize_t> (place if place < cells else cells)


cdef inline Py_ssize_t bin_of(double value, const double *edges, size_t count) noexcept nogil:
    cdef size_t first = 0
    while count > 1:
        first += (edges[first + count // 2] <= value) * (count // 2)
        count -= count // 2
    return 2 * first + (edges[first] <= value) + (edges[first] < value)


def tally(const double[::1] values, const double[::1] edges):
    """How many values are under the first of the rising edges, at it, between it and the next, ..."""
    cdef Py_ssize_t at, block, cell, size, waiting, count = edges.shape[0]
    cdef Py_ssize_t cells = min(4 * count, 2**17)
    cdef double low = edges[0], span = edges[count - 1] - low
    cdef double scale = cells / span if 1e-290 < span < 1e290 else 0
    cdef int32_t[::1] starts = np.zeros(cells + 2, np.int32)  # of each cell's edges
    cdef int64_t[::1] counts = np.zeros(2 * count + 1, np.int64)
    cdef Py_ssize_t[BLOCK] bins, nearby, unsettled
    cdef const double *some
    with nogil:
        for at in range(count):
            starts[1 + cell_of(edges[at], low, scale, cells)] += 1
        for cell in range(cells + 1):
            starts[cell + 1] += starts[cell]
        # Short passes without branches, so that no value waits for the memory of the one before.
        for block in range(values.shape[0] // BLOCK + 1):
            some, size = &values[0] + block * BLOCK, min(BLOCK, values.shape[0] - block * BLOCK)
            for at in range(size):
                cell = cell_of(some[at], low, scale, cells)
                bins[at], nearby[at] = 2 * starts[cell], starts[cell + 1] - starts[cell]
            waiting = 0
            for at in range(size):  # most cells hold no edge
                unsettled[waiting] = at
                waiting += nearby[at] > 0
            for at in unsettled[:waiting]:
                bins[at] += bin_of(some[at], &edges[bins[at] // 2], nearby[at])
            for at in range(size):
                counts[bins[at]] += 1
    return counts.base


cdef class Index:
    """The first row of each code. A code and a row's number must fit in 63 bits together."""

    cdef uint64_t[::1] slots
    cdef int bits
    cdef readonly bint has_repeats

    def __init__(self, const int64_t[::1] codes):
        cdef Py_ssize_t row, count = codes.shape[0]
        cdef uint64_t *slot
        self.bits, self.slots = int(count).bit_length(), np.zeros(count + count // 2 + 1, np.uint64)
        with nogil:
            for row in range(count):
                self.expect(codes[min(row + AHEAD, count - 1)])
                slot = self.slot(codes[row])
                self.has_repeats |= slot[0] != 0
                slot[0] = slot[0] or <uint64_t> codes[row] << self.bits | (row + 1)

    def rows(self, const int64_t[::1] codes):
        """-1 for one that it lacks."""
        cdef Py_ssize_t at, count = codes.shape[0]
        cdef int32_t[::1] rows = np.empty(count, np.int32)
        with nogil:
            for at in range(count):
                self.expect(codes[min(at + AHEAD, count - 1)])
                rows[at] = (self.slot(codes[at])[0] & ((<uint64_t> 1 << self.bits) - 1)) - 1
        return rows.base

    cdef inline Py_ssize_t home(self, uint64_t code) noexcept nogil:
        cdef uint64_t odd = 0x9E3779B97F4A7C15, mixed = code * odd
        return ((mixed ^ mixed >> 32) * odd >> 32) * <uint64_t> self.slots.shape[0] >> 32

    cdef inline void expect(self, uint64_t code) noexcept nogil:
        cdef uint64_t *first = &self.slots[self.home(code)]
        prefetch(first)
        prefetch(first + 5)  # a search often runs on into the next cache line

    cdef inline uint64_t *slot(self, uint64_t code) noexcept nogil:
        cdef Py_ssize_t at = self.home(code)
        while self.slots[at] and self.slots[at] >> self.bits != code:
            at = at + 1 if at + 1 < self.slots.shape[0] else 0
        return &self.slots[at]
