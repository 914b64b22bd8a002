"""What is done to any fixed vector before scoring: centring, NAP, WCCN, PCA, LDA and unit length.

All of it goes by a scatter's main axes, so that it stays sound with fewer vectors than dimensions.
"""

from typing import NamedTuple

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.errors import UserError
from spkrec_mpi.kernels.rows import add_combinations, inner_products

ROUNDING = 1e-5  # an eigenvalue under this share of the largest is none
MOST_DIMS = 1024  # that WCCN scales one by one; of longer vectors it scales only the main
MOST_AXES = 256


class Transform(NamedTuple):
    mean: Array
    axes: Array  # [count, dims], orthonormal
    scales: Array  # of a vector's parts along them
    projection: Array  # [rank, dims], or empty

    def __call__(self, vectors: Array, unit_length: bool = True) -> Array:
        """Of float32 rows, each rounded as if it were alone."""
        vectors = rescale(vectors - self.mean, self.axes, self.scales)
        if len(self.projection):
            vectors = inner_products(vectors, self.projection).astype(np.float32)
        return at_unit_length(vectors) if unit_length else vectors


def fit_transform(
    vectors: Array, speakers: Array, centre: bool, nap: int, wccn: float, pca: int, lda: int
) -> Transform:
    """What is whitened is the share `wccn` of the covariance within speakers, and else flat."""
    mean, dims = (vectors.mean(0, float) * centre).astype(np.float32), vectors.shape[1]
    axes, scales = vectors[:0], np.empty(0)
    if nap or wccn:
        check_nap(nap, dims)
        within = within_speakers(vectors, speakers)
        wanted = nap if not wccn else dims if dims <= MOST_DIMS else max(nap, MOST_AXES)
        variances, axes = main_axes(within, wanted)
        flat = (1 - wccn) * np.einsum("ij,ij->", within, within, dtype=float) / within.size
        scales = np.sqrt(flat / (wccn * variances + flat))
        scales[:nap] = 0
    transform = Transform(mean, axes, scales, vectors[:0])
    if not (pca or lda):
        return transform
    projection, scaled = None, transform(vectors, unit_length=False)
    scaled -= scaled.mean(0)
    if pca:
        projection = main_axes(scaled, pca)[1]
        scaled = scaled @ projection.T
    if lda:
        apart = main_axes(speaker_means(scaled, speakers), lda)[1]
        projection = apart if projection is None else apart @ projection
    assert projection is not None
    if not len(projection):
        raise UserError("a system's transform cannot be trained: its background vectors are equal")
    return Transform(mean, axes[:0], scales[:0], rescale(projection, axes, scales))


def check_nap(rank: int, dims: int) -> None:
    if rank >= dims:
        raise UserError(f"a nap.rank of {rank} would leave nothing of {dims} dimensions")


def rescale(vectors: Array, axes: Array, scales: Array | float) -> Array:
    """Scales the float32 rows' parts along the orthonormal `axes`, in place."""
    if len(axes):
        add_combinations(vectors, inner_products(vectors, axes) * (scales - 1), axes)
    return vectors


def main_axes(rows: Array, most: int) -> tuple[Array, Array]:
    """The mean squares along them, falling, and the axes; fewer where the rows span fewer."""
    is_wide = len(rows) < rows.shape[1]
    values, vectors = main_eigenpairs(rows @ rows.T if is_wide else rows.T @ rows, most)
    axes = vectors / np.sqrt(values)[:, None] @ rows if is_wide else vectors
    return values / len(rows), np.ascontiguousarray(axes)


def main_eigenpairs(scatter: Array, most: int, scale: float = 1e-25) -> tuple[Array, Array]:
    """Falling, without those that are rounding beside the largest or beside `scale`."""
    from spkrec_mpi.kernels.lapack import largest_eigenpairs  # slow to load

    values, vectors = (one[::-1] for one in largest_eigenpairs(scatter, min(most, len(scatter))))
    is_real = values > ROUNDING * max(values[0], scale)
    return values[is_real], vectors[is_real]


def within_speakers(vectors: Array, speakers: Array) -> Array:
    return vectors - speaker_means(vectors, speakers)[speakers]


def speaker_means(vectors: Array, speakers: Array) -> Array:
    """The `speakers` are numbered from 0, without gaps."""
    return group_means(vectors[speakers.argsort(kind="stable")], np.bincount(speakers))


def group_means(rows: Array, counts: Array) -> Array:
    """Of consecutive rows."""
    if len(counts) == len(rows):
        return rows
    starts = counts.cumsum() - counts
    return np.array(
        [rows[at : at + n].mean(0, float) for at, n in zip(starts, counts, strict=True)], rows.dtype
    )


def at_unit_length(vectors: Array) -> Array:
    lengths = np.sqrt(np.square(vectors).sum(1, float, keepdims=True))
    return vectors / np.maximum(lengths, 1e-30).astype(vectors.dtype)
