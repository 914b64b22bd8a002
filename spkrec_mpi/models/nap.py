"""A transform's NAP for kernel machines, which have the vectors' Gram matrix already."""

from collections.abc import Sequence

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.models.transforms import main_eigenpairs, rescale, within_speakers


def directions(
    blocks: Sequence[Array], gram: Array, speakers: Array, rank: int
) -> tuple[Array, Array]:
    """The main axes [rank, dims] of the scatter within speakers, and the Gram matrix without them.

    There are fewer axes where the data has fewer.
    """
    scatter = within_speakers(within_speakers(gram, speakers).T, speakers)
    values, vectors = main_eigenpairs(scatter, rank, scale=gram.diagonal().max())
    mixing = within_speakers(vectors.T / np.sqrt(values), speakers)
    parts = np.split(mixing, np.cumsum([len(block) for block in blocks])[:-1])
    axes = sum(part.T @ block for part, block in zip(parts, blocks, strict=True))
    along = gram @ mixing
    return np.asarray(axes), gram - along @ along.T


def project(vectors: Array, nuisance: Array) -> Array:
    return rescale(vectors.copy(), nuisance, 0) if len(nuisance) else vectors
