"""Calls of SciPy's LAPACK, which is slow to load."""

import numpy as np

from libc.math cimport log
from libc.string cimport memcpy
from scipy.linalg.cython_lapack cimport spotrf, spotri, spotrs, ssyevr


def largest_eigenpairs(float[:, ::1] symmetric, int count):
    """Rising eigenvalues, and their vectors as rows; the matrix is overwritten.

    SciPy's `eigh` holds the GIL, for so long that the master would take the host for lost.
    """
    cdef int size = symmetric.shape[0], first = size - count + 1, found, failed
    cdef int room = 100 * size
    if not 0 < count <= size == symmetric.shape[1]:
        raise ValueError("the matrix is not square, or has fewer eigenvalues")
    cdef float[::1] values = np.empty(size, np.float32), work = np.empty(room, np.float32)
    cdef float[:, ::1] vectors = np.empty((count, size), np.float32)
    cdef int[:, ::1] integers = np.empty((2, room), np.intc)
    cdef float zero = 0
    with nogil:
        ssyevr("V", "I", "L", &size, &symmetric[0, 0], &size, &zero, &zero, &first, &size, &zero,
               &found, &values[0], &vectors[0, 0], &size, &integers[0, 0], &work[0], &room,
               &integers[1, 0], &room, &failed)
    if failed:
        raise ArithmeticError("the eigenvalues did not converge")
    return values.base[:found], vectors.base[:found]


def solve_packed(float[:, ::1] matrices, float[:, :, ::1] sides, bint moments=False):
    """Overwrites each of `sides[count, right-hand sides, size]` with its solution.

    The positive definite `matrices` are packed as by `np.triu_indices`. With `moments`, each becomes
    its inverse plus its first solution's outer product. Returns their log-determinants.
    """
    cdef int size = sides.shape[2], many = sides.shape[1], failed = 0
    cdef Py_ssize_t at, row, column, start
    if matrices.shape[0] != sides.shape[0] or 2 * matrices.shape[1] != size * (size + 1):
        raise ValueError("the matrices and the sides do not belong together")
    cdef float[:, ::1] square = np.empty((size, size), np.float32)
    cdef double[::1] logarithms = np.zeros(sides.shape[0])
    cdef float *solution
    cdef float *packed
    with nogil:
        for at in range(sides.shape[0]):
            solution, start = &sides[at, 0, 0], 0
            for row in range(size):
                memcpy(&square[row, row], &matrices[at, start], (size - row) * sizeof(float))
                start += size - row
            spotrf("L", &size, &square[0, 0], &size, &failed)
            if failed:
                break
            for row in range(size):
                logarithms[at] += 2 * log(square[row, row])
            spotrs("L", &size, &many, &square[0, 0], &size, solution, &size, &failed)
            if moments:
                spotri("L", &size, &square[0, 0], &size, &failed)
                packed = &matrices[at, 0]
                for row in range(size):
                    for column in range(row, size):
                        packed[column - row] = square[row, column] + solution[row] * solution[column]
                    packed += size - row
    if failed:
        raise ArithmeticError("a matrix is not positive definite")
    return logarithms.base
