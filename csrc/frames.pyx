"""Recursions and sliding windows over feature frames."""

import numpy as np

from libc.math cimport sqrt
from libc.stdint cimport int32_t

from loops cimport MAX_ORDER, Loops

from spkrec_mpi.kernels import simd


def all_pole_cepstra(const float[:, ::1] lags, int ceps):
    """c0 ... c`ceps` of the model that fits each frame's autocorrelation; c0 is its log gain."""
    cdef const Loops *loops = <const Loops *> <size_t> simd.loops_address()
    cdef int order = lags.shape[1] - 1
    if not (0 < order <= <int> MAX_ORDER and 0 < ceps <= <int> MAX_ORDER):
        raise ValueError("the order or the number of cepstra is out of range")
    cdef float[:, ::1] cepstra = np.empty((lags.shape[0], 1 + ceps), np.float32)
    with nogil:
        loops.all_pole_cepstra(&lags[0, 0], lags.shape[0], order, ceps, &cepstra[0, 0])
    np.log(cepstra.base[:, 0], out=cepstra.base[:, 0])
    return cepstra.base


def sliding_ranks(const float[:, ::1] rows, int window):
    """Twice the values below each in its window along the row, plus those equal to it."""
    cdef const Loops *loops = <const Loops *> <size_t> simd.loops_address()
    cdef Py_ssize_t row
    if not 0 < window <= rows.shape[1]:
        raise ValueError("the window does not fit")
    cdef int32_t[:, ::1] ranks = np.empty((rows.shape[0], rows.shape[1]), np.int32)
    with nogil:
        for row in range(rows.shape[0]):
            loops.sliding_ranks(&rows[row, 0], rows.shape[1], window, &ranks[row, 0])
    return ranks.base


def slide(float[:, ::1] frames, int window, bint scale, double least_deviation):
    """Takes off each frame its window's mean, and may divide by its deviation, in place."""
    cdef Py_ssize_t at, d, first = 0, count = frames.shape[0], dims = frames.shape[1]
    if not 0 < window <= count:
        raise ValueError("the window does not fit")
    cdef const float[:, ::1] x = np.array(frames)
    cdef double[::1] sums = x.base[:window].sum(0, float)
    cdef double[::1] squares = np.square(x.base[:window], dtype=float).sum(0)
    cdef double entering, leaving, mean, variance, share = 1.0 / window
    with nogil:
        for at in range(count):
            if first < min(at - window // 2, count - window):
                for d in range(dims):
                    entering, leaving = x[first + window, d], x[first, d]
                    sums[d] += entering - leaving
                    squares[d] += entering * entering - leaving * leaving
                first += 1
            for d in range(dims):
                mean = share * sums[d]
                variance = max(share * squares[d] - mean * mean, least_deviation**2)
                frames[at, d] = (x[at, d] - mean) / (sqrt(variance) if scale else 1)
