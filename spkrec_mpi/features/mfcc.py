"""Mel-frequency cepstra, in HTK's conventions."""

from functools import cache
from typing import Literal

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.features.frontend import FLOOR
from spkrec_mpi.features.mel import MelFrontEnd
from spkrec_mpi.kernels import simd


class Mfcc(MelFrontEnd):
    kind: Literal["mfcc"] = "mfcc"

    def analyse(self, samples: Array) -> tuple[Array, Array]:
        filter_bank, transform = _analysis(self)
        bands, energies = filter_bank(samples)
        return np.log(np.maximum(bands, FLOOR, out=bands), out=bands) @ transform, energies


@cache
def _analysis(mfcc: Mfcc) -> tuple[simd.FilterBank, Array]:
    """The filter bank, and the liftered DCT of its logarithms."""
    angles = np.pi * np.outer(np.arange(mfcc.filters) + 0.5, range(1 + mfcc.ceps)) / mfcc.filters
    transform = np.sqrt(2 / mfcc.filters) * np.cos(angles) @ mfcc.liftering()
    return mfcc.filter_bank(mfcc.triangles()), transform.astype(np.float32)
