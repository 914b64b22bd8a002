"""Sequential minimal optimisation, with second-order choice of the pair. It minimises

    b' K b / 2 - targets' b    where    lower <= b <= upper    and    sum(b) = 0,

which is the dual of support vector classification and of regression alike.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY

from loops cimport FLATTEST, Duals, Loops

from spkrec_mpi.kernels import simd


cdef class Columns:
    """A whole Gram matrix, or the columns that were used last."""

    cdef object kernel
    cdef const float[:, ::1] held
    cdef bint whole
    cdef int[::1] slots, owners
    cdef long[::1] last_used
    cdef long clock

    def __init__(self, kernel, int count):
        self.kernel, self.whole = kernel, kernel.gram is not None
        room = max(min(kernel.budget // (4 * count), count), 2) if not self.whole else count
        self.held = kernel.gram if self.whole else np.empty((room, count), np.float32)
        if self.held.shape[0] != room or self.held.shape[1] != count:
            raise ValueError("the kernel and the targets differ in length")
        if not self.whole:
            self.slots, self.owners = np.full(count, -1, np.intc), np.full(room, -1, np.intc)
            self.last_used = np.zeros(room, np.long)

    cdef inline const float *get(self, int sample) except NULL nogil:
        if self.whole:
            return &self.held[sample, 0]
        if self.slots[sample] < 0:
            with gil:
                self.load(sample)
        self.clock += 1
        self.last_used[self.slots[sample]] = self.clock
        return &self.held[self.slots[sample], 0]

    cdef load(self, int sample):
        cdef int slot = np.argmin(self.last_used)
        if self.owners[slot] >= 0:
            self.slots[self.owners[slot]] = -1
        self.held.base[slot] = self.kernel.columns(np.array([sample]))[0]
        self.owners[slot], self.slots[sample] = sample, slot


def solve(
    kernel, targets, const double[::1] lower, const double[::1] upper, double tolerance,
    long most_steps,
):
    """The coefficients b, the slopes `targets - K b`, whether they converged, and the steps."""
    cdef const Loops *loops = <const Loops *> <size_t> simd.loops_address()
    cdef int i, j, k, count = len(targets), padded = count + 16
    if not count == lower.shape[0] == upper.shape[0] > 0:
        raise ValueError("the targets and bounds differ in length")
    cdef Columns columns = Columns(kernel, count)
    cdef double[::1] b = np.zeros(count), slopes = np.zeros(padded)
    cdef float[:, ::1] work = np.zeros((4, padded), np.float32)
    slopes.base[:count], work.base[0, :count] = targets, kernel.diagonal()
    cdef Duals duals = Duals(count, &slopes[0], &work[0, 0], &work[1, 0], &work[2, 0], &work[3, 0], 0)
    cdef const float *rising = duals.diagonal
    cdef const float *falling = rising
    cdef double step = 0, curvature
    cdef long steps = 0
    cdef bint converged = False
    with nogil:
        for k in range(padded):
            duals.at_lower[k] = 0 if k < count and lower[k] < 0 else INFINITY
            duals.at_upper[k] = 0 if k < count and upper[k] > 0 else INFINITY
        for steps in range(most_steps + 1):
            i = loops.steepest_after(&duals, step, rising, falling)
            converged = i < 0 or <float> slopes[i] - duals.lowest < tolerance
            if converged or steps == most_steps:
                break
            if steps % 4096 == 4095:
                with gil:
                    PyErr_CheckSignals()
            rising = columns.get(i)
            j = loops.best_partner(&duals, i, rising)
            if j < 0:
                break
            falling = columns.get(j)
            curvature = max(<double> rising[i] + falling[j] - 2.0 * rising[j], FLATTEST)
            step = min((slopes[i] - slopes[j]) / curvature, upper[i] - b[i], b[j] - lower[j])
            b[i] = upper[i] if step == upper[i] - b[i] else b[i] + step
            b[j] = lower[j] if step == b[j] - lower[j] else b[j] - step
            duals.at_lower[i] = duals.at_upper[j] = 0
            duals.at_upper[i] = 0 if b[i] < upper[i] else INFINITY
            duals.at_lower[j] = 0 if b[j] > lower[j] else INFINITY
    return b.base, slopes.base[:count], converged, steps
