"""Front ends on triangular filters that are evenly spaced in mels, as in HTK."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from spkrec_mpi.arrays import Array
from spkrec_mpi.features.frontend import AudioFrontEnd


class MelFrontEnd(AudioFrontEnd):
    filters: int = Field(24, ge=2, le=256)

    @model_validator(mode="after")
    def _check_filters(self) -> Self:
        if self.ceps >= self.filters:
            raise ValueError(f"ceps ({self.ceps}) must be under filters ({self.filters})")
        if not self.triangles().any(1).all():
            raise ValueError("some filters hold no FFT bin; use fewer, or a longer window")
        return self

    def triangles(self) -> Array:
        """[filters, bins]"""
        corners = self._corners()
        distances = np.abs(_mel(self.bins()) - corners[1:-1, None])
        return np.maximum(0, 1 - distances / (corners[1] - corners[0]))

    def centres(self) -> Array:
        """In hertz."""
        return 700 * (10 ** (self._corners()[1:-1] / 2595) - 1)

    def _corners(self) -> Array:
        low, high = _mel(np.array(self.edges))
        return np.linspace(low, high, self.filters + 2)


def _mel(hertz: Array) -> Array:
    return 2595 * np.log10(1 + hertz / 700)
