"""Cepstra of an all-pole model: of the spectrum itself (LPCC), or of an auditory one (PLP)."""

from functools import cache
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from spkrec_mpi.arrays import Array
from spkrec_mpi.features.frontend import FLOOR, AudioFrontEnd
from spkrec_mpi.features.mel import MelFrontEnd
from spkrec_mpi.kernels import simd
from spkrec_mpi.kernels.frames import all_pole_cepstra

WHITE_NOISE = 1e-6  # of a frame's power: stays above float32's rounding, even for a pure tone


class Lpcc(AudioFrontEnd):
    kind: Literal["lpcc"] = "lpcc"
    order: int = Field(19, ge=1, le=128)
    ceps: int = Field(19, ge=1, le=255)
    deltas: int = Field(1, ge=0, le=3)

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.order >= (count := self.in_band().sum()):
            raise ValueError(f"order must be under the band's {count} FFT bins")
        return self

    def in_band(self) -> Array:
        bins = self.bins(padding=self.order)  # or the lags would wrap around
        return (bins >= self.edges[0]) & (bins <= self.edges[1])

    def analyse(self, samples: Array) -> tuple[Array, Array]:
        lags, energies = _lag_bank(self)(samples)
        lags[:, 0] += WHITE_NOISE * lags[:, 0] + FLOOR
        return all_pole_cepstra(lags, self.ceps) @ self.liftering(), energies


class Plp(MelFrontEnd):
    kind: Literal["plp"] = "plp"
    order: int = Field(19, ge=1, le=128)
    compression: float = Field(0.33, gt=0, le=0.5)
    ceps: int = Field(19, ge=1, le=255)
    higher_deltas: int = Field(11, ge=1)

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.order > self.filters:
            raise ValueError(f"order ({self.order}) must not pass filters ({self.filters})")
        return self

    def analyse(self, samples: Array) -> tuple[Array, Array]:
        filter_bank, transform = _auditory(self)
        bands, energies = filter_bank(samples)
        np.log(np.maximum(bands, FLOOR, out=bands), out=bands)
        bands *= self.compression
        lags = np.exp(bands, out=bands) @ transform
        return all_pole_cepstra(lags, self.ceps) @ self.liftering(), energies


def _inverse_dft(points: int, order: int) -> Array:
    """[points, 1 + order], from a power spectrum between 0 and pi to its autocorrelation."""
    cosines = np.cos(np.outer(np.linspace(0, np.pi, points), range(1 + order))) / (points - 1)
    cosines[[0, -1]] /= 2
    return cosines


@cache
def _lag_bank(lpcc: Lpcc) -> simd.FilterBank:
    """The band is stretched over the whole axis, so that no pole is spent on its edges."""
    inside = lpcc.in_band()
    filters = np.zeros((1 + lpcc.order, len(inside)))
    filters[:, inside] = _inverse_dft(inside.sum(), lpcc.order).T
    return lpcc.filter_bank(filters)


@cache
def _auditory(plp: Plp) -> tuple[simd.FilterBank, Array]:
    """The filter bank, and the way from its compressed outputs to their autocorrelation."""
    squares = plp.centres() ** 2
    loudness = (squares / (squares + 1.6e5)) ** 2 * (squares + 1.44e6) / (squares + 9.61e6)
    with_ends = np.pad(np.diag(loudness**plp.compression), [(0, 0), (1, 1)], mode="edge")
    transform = with_ends @ _inverse_dft(plp.filters + 2, plp.order)
    return plp.filter_bank(plp.triangles()), transform.astype(np.float32)
