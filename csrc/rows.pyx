"""Linear algebra on the rows of float32 matrices, without copying them and without the GIL."""

import numpy as np

from loops cimport FEW, GROUP, PRODUCT_STRETCH, Loops, Rows

from spkrec_mpi.kernels import simd


cdef Rows rows_of(const float[:, ::1] matrix) noexcept nogil:
    return Rows(&matrix[0, 0], matrix.shape[0], matrix.shape[1])


cdef size_t[::1] addresses(blocks, size_t length):
    """Of each row of the blocks."""
    cdef size_t[::1] rows = np.empty(sum(map(len, blocks)), np.uintp)
    cdef Py_ssize_t at, count = 0
    cdef const float[:, ::1] block
    for block in blocks:
        if <size_t> block.shape[1] != length:
            raise ValueError("the rows differ in length")
        for at in range(block.shape[0]):
            rows[count + at] = <size_t> &block[at, 0]
        count += block.shape[0]
    return rows


def inner_products(const float[:, ::1] few, const float[:, ::1] many):
    """`few @ many.T` in float64. Unlike BLAS's, its rounding does not depend on the other rows."""
    cdef const Loops *loops = <const Loops *> <size_t> simd.loops_address()
    cdef Rows first = rows_of(few), second = rows_of(many)
    if first.length != second.length:
        raise ValueError("the rows differ in length")
    cdef double[:, ::1] products = np.zeros((first.count, second.count))
    with nogil:
        loops.add_inner_products(first, second, &products[0, 0])
    return products.base


def rounded_products(const float[:, ::1] few, *blocks):
    """`inner_products` with the rows of all `blocks`; faster, where they are long, in 16 bits."""
    cdef const Loops *loops = <const Loops *> <size_t> simd.loops_address()
    cdef Rows some = rows_of(few)
    if not (loops.fast_pairs and some.length >= 2 * PRODUCT_STRETCH):
        return np.hstack([inner_products(few, one) for one in blocks])
    cdef size_t[::1] rows = addresses(blocks, some.length)
    cdef Py_ssize_t at, count = rows.shape[0]
    cdef double[:, ::1] products = np.zeros((few.shape[0], count))
    cdef float[::1] memory = np.empty((FEW + GROUP) * PRODUCT_STRETCH, np.float32)
    cdef float *room = <float *> ((<size_t> &memory[0] + 63) & ~<size_t> 63)
    with nogil:
        for at from 0 <= at < few.shape[0] by FEW:
            some.values, some.count = &few[at, 0], min(few.shape[0] - at, <int> FEW)
            loops.add_rounded_products(some, <const float **> &rows[0], count, room, &products[at, 0])
    return products.base


def paired_products(
    const float[:, ::1] a, const Py_ssize_t[::1] of_a, const float[:, ::1] b, const Py_ssize_t[::1] of_b
):
    """Of the rows `of_a` with the rows `of_b`, one by one; rounded as by `inner_products`."""
    cdef const Loops *loops = <const Loops *> <size_t> simd.loops_address()
    cdef Py_ssize_t at
    if b.shape[1] != a.shape[1] or of_a.shape[0] != of_b.shape[0]:
        raise ValueError("the rows do not belong together")
    cdef double[::1] products = np.zeros(of_a.shape[0])
    cdef Rows first = rows_of(a[:1]), second = rows_of(b[:1])
    with nogil:
        for at in range(of_a.shape[0]):
            first.values, second.values = &a[of_a[at], 0], &b[of_b[at], 0]
            loops.add_inner_products(first, second, &products[at])
    return products.base


def row_products(const float[:, ::1] matrix, const Py_ssize_t[::1] rows, const float[::1] vector):
    """`matrix[rows] @ vector` without the copy."""
    cdef const Loops *loops = <const Loops *> <size_t> simd.loops_address()
    if vector.shape[0] != matrix.shape[1]:
        raise ValueError("the rows differ in length")
    cdef float[::1] products = np.empty(rows.shape[0], np.float32)
    with nogil:
        loops.row_products(rows_of(matrix), <const size_t *> &rows[0], rows.shape[0], &vector[0], &products[0])
    return products.base


def top_moments(const float[:, ::1] rows, int top):
    """[rows, 2]: the mean and the variance of each one's `top` highest values."""
    cdef const Loops *loops = <const Loops *> <size_t> simd.loops_address()
    cdef Py_ssize_t at
    if not 0 < top <= rows.shape[1]:
        raise ValueError("the rows have fewer values")
    cdef double[:, ::1] moments = np.empty((rows.shape[0], 2))
    with nogil:
        for at in range(rows.shape[0]):
            loops.top_moments(&rows[at, 0], rows.shape[1], top, &moments[at, 0])
    return moments.base


def add_combinations(float[:, ::1] sums, coefficients, *blocks):
    """`sums += coefficients @ vstack(blocks)`, skipping the zeros; each sum is rounded as if alone."""
    cdef const Loops *loops = <const Loops *> <size_t> simd.loops_address()
    cdef size_t[::1] rows = addresses(blocks, sums.shape[1])
    if coefficients.shape != (sums.shape[0], rows.shape[0]):
        raise ValueError("the sums, coefficients and rows do not belong together")
    cdef const int[::1] starts, columns
    cdef const float[::1] factors
    starts, columns, factors = simd.compressed(coefficients)
    with nogil:
        loops.add_combinations(
            <const float **> &rows[0], sums.shape[1], sums.shape[0], &starts[0], &columns[0],
            &factors[0], &sums[0, 0],
        )


def submatrix(const float[:, ::1] matrix, const Py_ssize_t[::1] indices):
    """`matrix[np.ix_(indices, indices)]`, several times faster."""
    cdef Py_ssize_t row, column, count = indices.shape[0]
    cdef float[:, ::1] part = np.empty((count, count), np.float32)
    with nogil:
        for row in range(count):
            for column in range(count):
                part[row, column] = matrix[indices[row], indices[column]]
    return part.base
