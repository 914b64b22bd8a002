# Affine functions, in the layout of loops/terms.h.

cdef class PackedTerms:
    """`terms @ [x, 1]`, also in 16 bits if `rounded`. Spare functions are minus infinity."""

    cdef const float[:, :, ::1] factors
    cdef const int32_t[:, :, ::1] steps
    cdef const float[::1] scales
    cdef Terms terms

    def __init__(self, terms, bint rounded):
        cdef int count = terms.shape[1] - 1, pairs = (count + 1) // 2
        padded = np.zeros((round_up(len(terms), GROUP), count + 1), np.float32)
        padded[: len(terms)], padded[len(terms) :, count] = terms, -np.inf
        self.factors = grouped(padded)
        self.terms = Terms(self.factors.shape[0], count, &self.factors[0, 0, 0], NULL, NULL, 0, 0)
        if not rounded:
            return
        slopes = padded[:, :count]
        spreads = np.maximum(np.sqrt(np.square(slopes).mean(0)), 1e-18)
        even = slopes / spreads
        length = np.sqrt(np.einsum("ij,ij->i", even, even).max())
        step = max(length / LONGEST_STEPS, np.abs(even).max() / MOST_STEPS, 1e-9)
        steps = np.zeros((len(padded), 2 * pairs), np.int32)
        steps[:, :count] = np.rint(even / step)
        self.steps = grouped(steps[:, :pairs] & 0xFFFF | steps[:, pairs:] << 16)
        self.scales = spreads * step
        self.terms.steps, self.terms.scales = &self.steps[0, 0, 0], &self.scales[0]
        self.terms.heaviest = np.abs(steps).sum(1).max()
        self.terms.slack = 1e-5 * np.abs(terms[:, count]).max()


cdef grouped(rows):
    return rows.reshape(-1, GROUP, rows.shape[1]).transpose(0, 2, 1).copy()
