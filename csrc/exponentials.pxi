# RBF kernel functions.

def exponentiate(float[::1] x):
    """2**x in place, for x <= 0."""
    with nogil:
        loops.exponentiate(&x[0], x.shape[0])


cdef class ExponentialSums:
    """`2 ** ([x, 1] @ terms.T + offsets[:, None]) @ coefficients`, for exponents up to 0."""

    cdef PackedTerms packed
    cdef const int[::1] starts, columns
    cdef const float[::1] factors
    cdef int outputs

    def __init__(self, terms, coefficients, bint rounded):
        if len(terms) != len(coefficients):
            raise ValueError("the terms and coefficients do not belong together")
        padding = (0, round_up(len(terms), GROUP) - len(terms)), (0, 0)
        self.packed, self.outputs = PackedTerms(terms, rounded), coefficients.shape[1]
        self.starts, self.columns, self.factors = compressed(np.pad(coefficients, padding))

    def __call__(self, const float[:, ::1] x, const float[::1] offsets):
        if not (x.shape[0] == offsets.shape[0] and self.packed.terms.count == x.shape[1]):
            raise ValueError("the points, offsets and terms do not belong together")
        cdef Scratch scratch = Scratch()
        cdef Exponentials functions = Exponentials(
            self.packed.terms, self.outputs, &self.starts[0], &self.columns[0], &self.factors[0],
            scratch.take((x.shape[1] + 1) * BLOCK), scratch.take(self.outputs * BLOCK),
        )
        cdef Py_ssize_t at, count = x.shape[0]
        cdef float[:, ::1] sums = np.empty((count, self.outputs), np.float32)
        with nogil:
            for at from 0 <= at < count by BLOCK:
                loops.exponential_sums(
                    &functions, &x[at, 0], &offsets[at], min(count - at, <int> BLOCK), &sums[at, 0]
                )
        return sums.base
