"""Kernel functions, and their matrices over a training set as the solvers see them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.kernels import rows, simd

BUDGET = 400 * 2**20  # bytes of kernel values that training may keep
BLOCK = 2**17  # kernel values that stay in the cache between their product and their use
MOST_FUSED = 128  # dimensions up to which our own loop beats BLAS and a separate exponential
MOST_SUMS = 32  # that a function joins on average, likewise
LEAST_ROUNDED = 256  # functions
MOST_ROUNDED = 200  # the widest exponent in bits, times the length of the coefficients
LEAST_ROWS = 64  # of a block: thinner matrix products are slow


class Expansion(NamedTuple):
    """A trained machine's output at x is `coefficients @ k(samples[indices], x) + bias`."""

    indices: Array
    coefficients: Array
    bias: float
    converged: bool
    steps: int

    def dense(self, samples: int) -> Array:
        """A coefficient for every sample."""
        return np.bincount(self.indices, self.coefficients, samples)


class KernelFunction(NamedTuple):
    kind: Literal["linear", "poly", "rbf", "sigmoid"]
    gamma: float = 1
    degree: int = 3
    coef0: float = 0

    def against(self, vectors: Array) -> Basis:
        if self.kind != "rbf":
            return Basis(self, np.zeros_like(vectors[0]), vectors)
        # -gamma |x - v|^2 in bits, as one product; centred, or the squares would swamp it.
        centre = vectors.mean(0)
        centred = vectors - centre
        terms = [2 * centred, -_squares(centred), np.full_like(centred[:, 0], -1)]
        return Basis(self, centre, np.column_stack(terms) * float(self.gamma / np.log(2)))

    def diagonal(self, samples: Array) -> Array:
        return self.finish(_squares(samples) * (self.kind != "rbf"))

    def finish(self, products: Array) -> Array:
        """From inner products to kernel values, in place."""
        if self.kind == "linear":
            return products
        if self.kind == "rbf":
            if products.dtype != np.float32:
                return np.exp2(np.clip(products, -100, 0, out=products), out=products)
            simd.exponentiate(products.reshape(-1))
            return products
        products *= self.gamma
        products += self.coef0
        if self.kind == "poly":
            return _power(products, self.degree)
        return np.tanh(products, out=products)

    def suits_float32(self, vectors: Array, points: Array) -> bool:
        """Only RBF's values are bounded; far from the centre, its exponents lose their digits."""
        if self.kind != "rbf" or not 1e-12 < self.gamma < 1e12:
            return False
        centre = vectors.mean(0)
        with np.errstate(over="ignore"):
            widest = max(_squares(some - centre).max() for some in (vectors, points))
        return self.gamma * float(widest) < 100

    def matrix(self, samples: Array, budget: int = BUDGET) -> Kernel:
        """Whole if it fits the budget, and otherwise computed as it is asked for."""
        check_size(self.diagonal(samples.astype(float)))
        lazy = OnDemand(self.against(samples), samples, budget)
        if 4 * len(samples) ** 2 > budget:
            return lazy
        return Precomputed(lazy.columns(np.arange(len(samples))), budget)


@dataclass(frozen=True)
class Basis:
    """Kernel functions at fixed vectors. They compute in the vectors' own precision."""

    function: KernelFunction
    centre: Array
    terms: Array

    def values(self, points: Array) -> Array:
        """float32 [points, vectors]"""
        values = np.empty((len(points), len(self.terms)), np.float32)
        inputs, step = self._inputs(points), max(2 * BLOCK // len(self.terms), LEAST_ROWS)
        for at in range(0, len(points), step):
            block = values[at : at + step]
            if inputs.dtype == block.dtype:
                self.function.finish(np.matmul(inputs[at : at + step], self.terms.T, out=block))
            elif self.function.kind == "rbf":  # only the differences needed more digits
                np.maximum(inputs[at : at + step] @ self.terms.T, -100, out=block)
                self.function.finish(block)
            else:
                block[:] = self.function.finish(inputs[at : at + step] @ self.terms.T)
        return values

    def sums(self, points: Array, coefficients: Any, outputs: bool = False) -> Array:
        """`values(points) @ coefficients`, without that matrix; the coefficients may be sparse.

        A machine's `outputs` need be no more exact than the SVM's tolerance, which can be faster.
        """
        return self.summing(coefficients, outputs)(points)

    def summing(self, coefficients: Any, outputs: bool = False) -> Callable[[Array], Array]:
        """`sums`, prepared for several calls."""
        if not self._suits_our_loop(coefficients):
            return partial(self._sums_by_tiles, coefficients)
        table = coefficients.reshape(len(self.terms), -1)
        loop = simd.ExponentialSums(
            self.terms[:, :-1], table, outputs and self._bears_rounding(table)
        )

        def sums(points: Array) -> Array:
            centred = np.ascontiguousarray(points - self.centre, np.float32)
            offsets = self.terms[0, -1] * _squares(centred)
            return loop(centred, offsets).reshape(-1, *coefficients.shape[1:])

        return sums

    def _suits_our_loop(self, coefficients: Any) -> bool:
        return (
            self.function.kind == "rbf"
            and isinstance(coefficients, np.ndarray)
            and self.terms.dtype == coefficients.dtype == np.float32
            and len(self.centre) <= MOST_FUSED
            and int(np.count_nonzero(coefficients)) <= MOST_SUMS * len(coefficients)
        )

    def _bears_rounding(self, coefficients: Array) -> bool:
        """Whether 16-bit products are worth it, and leave the sums within 1e-3."""
        widest, longest = -self.terms[:, -2].min(), np.sqrt(_squares(coefficients.T).max(initial=1))
        return len(self.terms) >= LEAST_ROUNDED and bool(widest * longest < MOST_ROUNDED)

    def _sums_by_tiles(self, coefficients: Any, points: Array) -> Array:
        inputs, width = self._inputs(points), min(len(self.terms), 512)
        sums = np.zeros(
            (len(points), *coefficients.shape[1:]), np.result_type(inputs, coefficients.dtype)
        )
        for first in range(0, len(self.terms), width):
            terms, weights = (
                self.terms[first : first + width].T,
                coefficients[first : first + width],
            )
            for at in range(0, len(points), height := BLOCK // width):
                sums[at : at + height] += (
                    self.function.finish(inputs[at : at + height] @ terms) @ weights
                )
        return sums

    def _inputs(self, points: Array) -> Array:
        centred = (points - self.centre).astype(self.terms.dtype, copy=False)
        if self.function.kind != "rbf":
            return centred
        return np.column_stack([centred, np.ones_like(centred[:, 0]), _squares(centred)])


class Kernel(Protocol):
    @property
    def gram(self) -> Array | None:
        """The whole matrix, if it is kept."""

    @property
    def budget(self) -> int: ...

    @property
    def size(self) -> int: ...

    def diagonal(self) -> Array: ...

    def columns(self, indices: Array) -> Array:
        """float32 [indices, samples]"""

    def products(self, indices: Array, vector: Array) -> Array:
        """`columns(indices) @ vector`, in float32"""

    def subset(self, indices: Array) -> Kernel:
        """Over those samples, which may repeat."""


@dataclass(frozen=True)
class Precomputed:
    gram: Array  # float32
    budget: int = BUDGET

    @property
    def size(self) -> int:
        return len(self.gram)

    def diagonal(self) -> Array:
        return self.gram.diagonal()

    def columns(self, indices: Array) -> Array:
        return self.gram[indices]

    def products(self, indices: Array, vector: Array) -> Array:
        return rows.row_products(self.gram, indices, vector.astype(np.float32))

    def subset(self, indices: Array) -> Kernel:
        return Precomputed(rows.submatrix(self.gram, indices), self.budget)


@dataclass(frozen=True)
class OnDemand:
    basis: Basis
    samples: Array
    budget: int
    gram: None = None

    @property
    def size(self) -> int:
        return len(self.samples)

    def diagonal(self) -> Array:
        return self.basis.function.diagonal(self.samples)

    def columns(self, indices: Array) -> Array:
        return self.basis.values(self.samples[indices])

    def products(self, indices: Array, vector: Array) -> Array:
        sums = self.basis.sums(self.samples[indices], vector.astype(self.samples.dtype))
        return sums.astype(np.float32, copy=False)

    def subset(self, indices: Array) -> Kernel:
        return self.basis.function.matrix(self.samples[indices], self.budget)


def check_size(values: Array) -> None:
    """The solvers square kernel values in float32."""
    if not max(values.max(), -values.min()) < 1e18:
        raise ValueError("the kernel's values are too large; scale the data or lower gamma")


def column_blocks(kernel: Kernel, indices: Array) -> Iterator[Array]:
    step = max(BLOCK // kernel.size, LEAST_ROWS)
    return (kernel.columns(indices[at : at + step]) for at in range(0, len(indices), step))


def _squares(vectors: Array) -> Array:
    return np.einsum("ij,ij->i", vectors, vectors)


def _power(values: Array, degree: int) -> Array:
    """In place and by squaring; NumPy's own takes fifty times as long for a negative value."""
    base = values.copy() if degree.bit_count() > 1 else values
    for bit in f"{degree:b}"[1:]:
        values *= values
        if bit == "1":
            values *= base
    return values
