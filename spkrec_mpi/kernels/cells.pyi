from collections.abc import Sequence

from spkrec_mpi.arrays import Array

OPEN_QUOTE: int

class Words:
    known: list[str]
    def numbers(self, words: Sequence[str]) -> Array: ...

def split(
    lines: str, between: str, words: Words, width: int, numeric: int = -1, decimal: str = "."
) -> tuple[Array, Array, Array]: ...
