"""Names for the array types."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]
type Arrays = Mapping[str, Array]
