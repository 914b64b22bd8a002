"""Sparse kernel logistic regression by forward selection.

With labels y in {0, 1}, sample weights c and a growing set S of samples, it minimises

    sum_i c_i (log(1 + exp f_i) - y_i f_i) + penalty / 2 * a' K_SS a,    f = K_NS a + b.

The chosen functions are kept orthonormal (a pivoted Cholesky factor of K), so the penalty is a
plain ridge, the Hessian stays well conditioned and near-duplicates show as a vanishing residual.
The solver sees the kernel only as its diagonal and as columns that it asks for.
"""

import numpy as np

from libc.math cimport fabs, log, sqrt
from scipy.linalg.cython_blas cimport ddot, dgemm, dgemv, dsyrk, dtrsv
from scipy.linalg.cython_lapack cimport dpotrf, dpotri, dtrtri

from loops cimport Logistic, Loops

from spkrec_mpi.kernels import simd

DUPLICATE = 1e-5  # a residual under this share of K_jj is float32 rounding
cdef double duplicate = DUPLICATE
cdef double DRIFT = 0.25  # how far the IRLS weights may move before the Hessian is refactored
# Of the slope. A parabola gains half of it; on the loss's tail, where steps fall short, 1 - 1 / e.
cdef double SATURATED = 0.6
cdef int ONE = 1


cdef void product(
    double[:, :] out, const double[:, :] a, const double[:, :] b, char *flips, double factor,
    double kept,
) noexcept nogil:
    """out = factor * a @ b + kept * out, without NumPy's cost for each call; "NT" transposes b."""
    cdef int rows = out.shape[0], columns = out.shape[1], inner = a.shape[flips[0] == b"N"]
    cdef int stride_a = a.strides[0] // 8, stride_b = b.strides[0] // 8, stride = out.strides[0] // 8
    dgemm(&flips[1], &flips[0], &columns, &rows, &inner, &factor, <double *> &b[0, 0], &stride_b,
          <double *> &a[0, 0], &stride_a, &kept, &out[0, 0], &stride)


cdef void invert_lower(double[:, ::1] matrix) noexcept nogil:
    cdef int size = matrix.shape[0], stride = matrix.strides[0] // 8, failed
    dtrtri("U", "N", &size, &matrix[0, 0], &stride, &failed)


cdef void multiply(
    const double *rows, int count, int length, int stride, const double *x, double *out
) noexcept nogil:
    """out = rows @ x"""
    cdef double one = 1, zero = 0
    dgemv("T", &length, &count, &one, <double *> rows, &stride, <double *> x, &ONE, &zero, out, &ONE)


cdef inline double dot(const double *x, const double *y, int length) noexcept nogil:
    return ddot(&length, <double *> x, &ONE, <double *> y, &ONE)


cdef inline void scale(double *out, const double *x, const double *by, size_t length) noexcept nogil:
    for i in range(length):
        out[i] = x[i] * by[i]


cdef void eliminate(
    const double[::1] row, double[:, ::1] factor, int k, double[::1] left, int pivot
) noexcept nogil:
    """Row k of a Cholesky factor; `left` is the diagonal that remains."""
    cdef int c, earlier
    cdef double root = sqrt(left[pivot]), along
    factor[k, : row.shape[0]] = row
    for earlier in range(k):
        along = factor[earlier, pivot]
        for c in range(row.shape[0]):
            factor[k, c] -= along * factor[earlier, c]
    for c in range(row.shape[0]):
        factor[k, c] /= root
        left[c] -= factor[k, c] * factor[k, c]
    factor[k, pivot], left[pivot] = root, 0


cdef class Solver:
    """Row 0 of `basis` is the bias; row k is the k-th chosen function at every sample."""

    cdef readonly double objective
    cdef readonly list chosen
    cdef readonly double[::1] errors  # the loss's slope in each output
    cdef int samples, size, capacity
    cdef double penalty
    cdef const Loops *loops
    cdef Logistic loss
    cdef const double[::1] labels, costs, diagonal
    cdef double[:, ::1] basis, scaled, inverse
    cdef double[::1] coefficients, gradient, direction, unexplained
    cdef double[::1] outputs, change, weights, factored_weights
    cdef double[:, :, ::1] long_rows, short_rows, squares  # a round's room, a row a candidate

    def __init__(self, diagonal, labels, costs, double penalty, int most_functions):
        self.diagonal, self.penalty = diagonal, penalty
        self.samples, self.size, self.capacity = len(labels), 1, 1 + most_functions
        if not len(diagonal) == len(costs) == self.samples:
            raise ValueError("the kernel, labels and costs differ in length")
        self.chosen = []
        self.basis, self.scaled = np.empty((2, self.capacity, self.samples))
        self.make_room(16)
        self.inverse = np.empty((self.capacity, self.capacity))
        self.coefficients, self.gradient, self.direction = np.zeros((3, self.capacity))
        rows = np.zeros((7, self.samples + 8))[:, : self.samples]
        rows[0], rows[1] = labels, costs
        self.labels, self.costs, self.outputs, self.change = rows[:4]
        self.errors, self.weights, self.factored_weights = rows[4:]
        self.loops = <const Loops *> <size_t> simd.loops_address()
        self.loss = Logistic(
            self.samples, &self.labels[0], &self.costs[0], &self.outputs[0], &self.change[0],
            &self.errors[0], &self.weights[0],
        )
        self.unexplained = np.array(diagonal)
        self.basis[0, :] = 1
        self.coefficients[0] = log(np.dot(costs, labels) / np.dot(costs, 1 - labels))
        self.outputs[:] = self.coefficients[0]
        self.objective = self.evaluate(0)
        self.differentiate()
        self.refactor()

    def draw(self, const double[::1] uniforms):
        """A sample for each random number, of those that count and are not spanned yet."""
        cdef Py_ssize_t[::1] pool = np.empty(self.samples, np.intp)
        cdef Py_ssize_t i, other, count = 0
        for i in range(self.samples):
            pool[count] = i
            count += self.costs[i] > 0 and self.unexplained[i] > duplicate * self.diagonal[i]
        if count > uniforms.shape[0]:
            for i in range(uniforms.shape[0]):
                other = i + <Py_ssize_t> (uniforms[i] * (count - i))
                pool[i], pool[other] = pool[other], pool[i]
        return pool.base[: min(count, uniforms.shape[0])]

    def steepest(self, const Py_ssize_t[::1] candidates, const float[::1] products, int count):
        """The `count` candidates along whose orthonormalised functions the slope is steepest.

        `products` are those of the candidates' kernel columns with the `errors`.
        """
        cdef int c, k, at, kept = 0
        count = min(count, candidates.shape[0])
        cdef Py_ssize_t[::1] best = np.empty(count + 1, np.intp)
        cdef double[::1] spanned = self.change, slopes = np.empty(count + 1)
        cdef double slope
        with nogil:
            for k in range(self.size):
                self.direction[k] = (self.gradient[k] - self.penalty * self.coefficients[k]) * (k > 0)
            self.combine(self.direction, spanned)
            for c in range(candidates.shape[0]):
                slope = (products[c] - spanned[candidates[c]]) ** 2 / self.unexplained[candidates[c]]
                at = kept
                while at and slopes[at - 1] < slope:
                    slopes[at], best[at] = slopes[at - 1], best[at - 1]
                    at -= 1
                slopes[at], best[at] = slope, candidates[c]
                kept = min(kept + 1, count)
        return best.base[:count]

    def add_best(self, const Py_ssize_t[::1] candidates, const float[:, ::1] columns, int count):
        """Adds up to `count` of the candidates, and takes a Newton step.

        Each is the one whose Newton step gains most after those before it, at the present weights.
        """
        cdef int c, i, k, size = self.size, total = candidates.shape[0], n = self.samples
        if count > self.capacity - size:
            raise ValueError("the basis is full")
        if columns.shape[0] != total or columns.shape[1] != n:
            raise ValueError("the columns are not the candidates'")
        if total > self.squares.shape[1]:
            self.make_room(2 * total)
        cdef double[:, ::1] basis = self.basis[:size]
        cdef double[:, ::1] functions = self.long_rows[0, :total]
        cdef double[:, ::1] weighted = self.long_rows[1, :total]
        cdef double[:, :] borders = self.short_rows[0, :total, :size]
        cdef double[:, :] solved = self.short_rows[1, :total, :size]
        cdef double[:, :] overlaps = self.squares[0, :total, :total]
        cdef double[:, :] curvatures = self.squares[1, :total, :total]
        cdef double[:] gains = self.change[:total]
        with nogil:
            # Each candidate's function, less what the basis spans, and their inner products.
            for c in range(total):
                for i in range(n):
                    functions[c, i] = columns[c, i]
                for k in range(size):
                    borders[c, k] = basis[k, candidates[c]] if k else 0
            product(functions, borders, basis, "NN", -1, 1)
            for c in range(total):
                scale(&weighted[c, 0], &functions[c, 0], &self.factored_weights[0], n)
                for k in range(total):
                    curvatures[c, k] = overlaps[c, k] = functions[c, candidates[k]]
            # What they would add to the Hessian, less what the present functions can make up for.
            product(borders, weighted, basis, "NT", 1, 0)
            product(solved, borders, self.inverse[:size, :size], "NN", 1, 0)
            product(curvatures, weighted, functions, "NT", 1, self.penalty)
            product(curvatures, solved, borders, "NT", -1, 1)
            for c in range(total):
                gains[c] = dot(&functions[c, 0], &self.errors[0], n)
                gains[c] -= dot(&solved[c, 0], &self.gradient[0], size)
        if picked := self.pick(candidates, gains, count):
            self.border(picked)
            self.chosen.extend([candidates[c] for c in picked])
            self.newton_step()

    def newton_step(self, bint exact=False):
        """A step of a fitting length; returns how much it lowered the objective."""
        cdef double step = 1, slope, further, before = self.objective
        cdef int i, attempt, n = self.samples, size = self.size
        with nogil:
            if exact or self.drift() > DRIFT:
                self.refactor()
            multiply(
                &self.inverse[0, 0], size, size, self.capacity, &self.gradient[0], &self.direction[0]
            )
            self.combine(self.direction, self.change)
            slope = dot(&self.gradient[0], &self.direction[0], size)
            for attempt in range(40):
                self.objective = self.evaluate(step)
                if self.objective <= before - 0.1 * step * slope + 1e-14 * before:
                    break
                step /= 2
            if step == 1 and before - self.objective > SATURATED * slope > 1e-6 * before:
                while (further := self.evaluate(2 * step)) < self.objective:
                    step, self.objective = 2 * step, further
                self.evaluate(step)
            for i in range(size):
                self.coefficients[i] -= step * self.direction[i]
            for i in range(n):
                self.outputs[i] -= step * self.change[i]
            self.differentiate()
        return before - self.objective

    def expansion(self):
        """The chosen samples' coefficients a, and the bias b."""
        cdef int count = self.size - 1
        cdef double[::1] coefficients = np.array(self.coefficients[1 : self.size])
        cdef double[:, ::1] factor = np.asarray(self.basis[1 : self.size]).take(self.chosen, 1)
        if count:
            dtrsv("L", "T", "N", &count, &factor[0, 0], &count, &coefficients[0], &ONE)
        return coefficients.base, self.coefficients[0]

    cdef make_room(self, int candidates):
        self.long_rows = np.empty((2, candidates, self.samples))
        self.short_rows = np.empty((2, candidates, self.capacity))
        self.squares = np.empty((5, candidates, candidates))

    cdef void combine(self, const double[::1] coefficients, double[::1] out) noexcept nogil:
        """out = coefficients @ basis"""
        cdef double one = 1, zero = 0
        dgemv("N", &self.samples, &self.size, &one, &self.basis[0, 0], &self.samples,
              <double *> &coefficients[0], &ONE, &zero, &out[0], &ONE)

    cdef list pick(self, const Py_ssize_t[::1] candidates, double[:] slopes, int count):
        """Greedy choice as a pivoted Cholesky of the overlaps and the curvatures.

        Their factors, a row for each pick, follow them in `squares`.
        """
        cdef int c, k, best, which, total = slopes.shape[0]
        cdef double[:, ::1] left = self.squares[4, :2]
        cdef double gain, best_gain
        for which in range(2):
            for c in range(total):
                left[which, c] = self.squares[which, c, c]
        picked = []
        for k in range(min(count, total)):
            best, best_gain = -1, -1
            for c in range(total):
                if left[0, c] <= duplicate * self.diagonal[candidates[c]] or left[0, c] <= 0:
                    if not k:  # so that it is not drawn again
                        self.unexplained[candidates[c]] = 0
                    continue
                left[1, c] = max(left[1, c], self.penalty * left[0, c])  # less is rounding
                gain = slopes[c] * slopes[c] / left[1, c]
                if gain > best_gain:
                    best, best_gain = c, gain
            if best < 0:
                break
            for which in range(2):
                eliminate(
                    self.squares[which, best, :total], self.squares[2 + which], k, left[which], best
                )
            gain = slopes[best] / self.squares[3, k, best]
            for c in range(total):
                slopes[c] -= gain * self.squares[3, k, c]
            self.unexplained[candidates[best]] = 0
            picked.append(best)
        return picked

    cdef border(self, list picked):
        """Grows the basis by the picks, and the inverse Hessian by Sherman-Morrison-Woodbury.

        The Schur complement's inverse is `right.T @ right`, and `left` is `right` times the new
        rows of the Hessian times its old inverse.
        """
        cdef int c, i, k, count = len(picked), old = self.size, new = old + count
        cdef double[:, ::1] functions = self.long_rows[1, :count], inverse = self.inverse
        cdef double[:, ::1] orthonormal = self.squares[0, :count], whitening = self.squares[1, :count]
        cdef double[:, :] solved = self.short_rows[0, :count, :old]
        cdef double[:, :] left = self.short_rows[1, :count, :old]
        cdef double[:, :] right = self.squares[4, :count, :count]
        for k, c in enumerate(picked):
            functions[k, :] = self.long_rows[0, c]
            solved[k, :] = self.short_rows[1, c, :old]
            for i in range(count):
                orthonormal[k, i] = self.squares[2, i, c] if i <= k else 0
                whitening[k, i] = self.squares[3, i, c] if i <= k else 0
        with nogil:
            invert_lower(whitening)
            product(right, whitening[:, :count], orthonormal[:, :count], "NN", 1, 0)
            product(left, whitening[:, :count], solved, "NN", 1, 0)
            invert_lower(orthonormal)
            product(self.basis[old:new], orthonormal[:, :count], functions, "NN", 1, 0)
            product(inverse[:old, :old], left, left, "TN", 1, 1)
            product(inverse[old:new, :old], right, left, "TN", -1, 0)
            product(inverse[old:new, old:new], right, right, "TN", 1, 0)
            for k in range(old, new):
                self.gradient[k] = dot(&self.basis[k, 0], &self.errors[0], self.samples)
                for i in range(old):
                    inverse[i, k] = inverse[k, i]
                for i in range(self.samples):
                    self.unexplained[i] -= self.basis[k, i] ** 2
        self.size = new

    cdef double evaluate(self, double step) noexcept nogil:
        """The objective a `step` downhill; leaves that point's errors and IRLS weights."""
        cdef double total = self.loops.logistic_loss(&self.loss, step)
        cdef int i
        for i in range(1, self.size):
            total += self.penalty / 2 * (self.coefficients[i] - step * self.direction[i]) ** 2
        return total

    cdef void differentiate(self) noexcept nogil:
        cdef int i, n = self.samples
        multiply(&self.basis[0, 0], self.size, n, n, &self.errors[0], &self.gradient[0])
        for i in range(1, self.size):
            self.gradient[i] += self.penalty * self.coefficients[i]

    cdef double drift(self) noexcept nogil:
        cdef double moved = 0, total = 0
        cdef int i
        for i in range(self.samples):
            moved += fabs(self.weights[i] - self.factored_weights[i])
            total += self.weights[i]
        return moved / total

    cdef int refactor(self) except -1 nogil:
        """Inverts the Hessian at the current weights."""
        cdef int i, k, failed, n = self.samples, size = self.size
        cdef double one = 1, zero = 0
        for i in range(n):
            self.factored_weights[i] = self.weights[i]
            self.scaled[0, i] = sqrt(self.weights[i])
        for k in range(1, size):
            scale(&self.scaled[k, 0], &self.basis[k, 0], &self.scaled[0, 0], n)
        dsyrk("L", "T", &size, &n, &one, &self.scaled[0, 0], &n, &zero,
              &self.inverse[0, 0], &self.capacity)
        for k in range(1, size):
            self.inverse[k, k] += self.penalty
        dpotrf("L", &size, &self.inverse[0, 0], &self.capacity, &failed)
        if failed:
            raise ArithmeticError("the Hessian is singular; raise the penalty")
        dpotri("L", &size, &self.inverse[0, 0], &self.capacity, &failed)
        for k in range(size):
            for i in range(k):
                self.inverse[k, i] = self.inverse[i, k]
        return 0
