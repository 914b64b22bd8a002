# A mixture's Gaussian selection and statistics.

cdef enum:
    FLOAT32_FRAMES = 1024  # frames summed in float32 before they join the float64 sums
    LEAST_ROUNDED = 128  # Gaussians, from which 16-bit products save more than they cost

MOST_SELECTED = MAX_TOP


cdef class PackedMixture:
    """A diagonal mixture in the loops' layout.

    `terms[g] @ [z, z**2, 1]` is Gaussian g's weighted log-density, where z = x - centre.
    """

    cdef const float[::1] centre
    cdef PackedTerms packed
    cdef Scratch memory
    cdef Mixture mixture

    def __init__(self, terms, centre):
        cdef int gaussians = len(terms), dims = len(centre), length = round_up(2 * dims + 1, 16)
        self.centre, self.memory = centre, Scratch()
        self.packed = PackedTerms(terms, gaussians >= LEAST_ROUNDED)
        cdef float *rows = self.memory.zeros(gaussians * length)
        np.asarray(<float[:gaussians, :length]> rows)[:, : 2 * dims + 1] = np.roll(terms, 1, axis=1)
        self.mixture = Mixture(
            gaussians, dims, &self.centre[0], self.packed.terms, length, rows,
            NULL, NULL, NULL, NULL, NULL, NULL,
        )

    cdef Mixture prepare(self, const float[:, ::1] x, Scratch scratch) except *:
        """With room of its own to work in, so that threads can share this object."""
        cdef Mixture mixture = self.mixture
        if x.shape[1] != mixture.dims:
            raise ValueError(f"the frames have {x.shape[1]} values and the mixture {mixture.dims}")
        mixture.powers = scratch.take(2 * mixture.dims * BLOCK)
        mixture.densities = scratch.take(mixture.terms.groups * GROUP * BLOCK)
        mixture.peaks = scratch.take(mixture.terms.groups * BLOCK)
        mixture.frame_rows = scratch.zeros(BLOCK * mixture.row_length)
        mixture.masks = <uint64_t *> scratch.take(2 * mixture.gaussians)
        mixture.hits = <int32_t *> scratch.take(mixture.gaussians)
        return mixture

    def select(self, const float[:, ::1] x, int top):
        """Each frame's `top` best Gaussians, and their log-densities less the best one's."""
        if not 1 <= top <= min(self.mixture.gaussians, <int> MAX_TOP):
            raise ValueError(f"cannot select {top} of {self.mixture.gaussians} Gaussians")
        cdef Scratch scratch = Scratch()
        cdef Mixture mixture = self.prepare(x, scratch)
        cdef Py_ssize_t at, frames = x.shape[0]
        cdef uint16_t[:, ::1] gaussians = np.empty((frames, top), np.uint16)
        cdef float[:, ::1] densities = np.empty((frames, top), np.float32)
        with nogil:
            for at from 0 <= at < frames by BLOCK:
                loops.select_top(
                    &mixture, &x[at, 0], min(frames - at, <int> BLOCK), top,
                    &gaussians[at, 0], &densities[at, 0],
                )
        return gaussians.base, densities.base

    def accumulate(self, const float[:, ::1] x, bint squares, float grain):
        """Posterior-weighted sums of [1, z] or [1, z, z**2], and the total log-likelihood."""
        cdef Scratch scratch = Scratch()
        cdef Mixture mixture = self.prepare(x, scratch)
        cdef int columns = 1 + (1 + squares) * mixture.dims
        cdef int width = round_up(columns, loops.lanes)
        cdef float *recent = scratch.zeros(mixture.gaussians * width)
        cdef double[:, ::1] sums = np.zeros((mixture.gaussians, columns))
        cdef double log_likelihood = 0
        cdef Py_ssize_t at, g, k, frames = x.shape[0]
        with nogil:
            for at from 0 <= at < frames by BLOCK:
                log_likelihood += loops.accumulate(
                    &mixture, &x[at, 0], min(frames - at, <int> BLOCK), grain, width, recent
                )
                if (at + BLOCK) % FLOAT32_FRAMES == 0 or at + BLOCK >= frames:
                    for g in range(mixture.gaussians):
                        for k in range(columns):
                            sums[g, k] += recent[g * width + k]
                    memset(recent, 0, mixture.gaussians * width * sizeof(float))
        return sums.base, log_likelihood
