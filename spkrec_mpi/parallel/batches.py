"""Choices that follow from ids alone, and so are the same on any number of ranks."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping


def seed_of(name: str, seed: int = 0) -> int:
    """64 bits that look random."""
    return int.from_bytes(hashlib.blake2b(f"{seed}:{name}".encode(), digest_size=8).digest())


def sample(names: Iterable[str], most: int, seed: int) -> list[str]:
    """At most `most` of the names, in their own order."""
    names = list(names)
    chosen = set(sorted(names, key=lambda name: seed_of(name, seed))[:most])
    return [name for name in names if name in chosen]


def batches(weights: Mapping[str, float], typical: float) -> Iterator[list[str]]:
    """Runs of names that weigh about `typical`, and within 3/4 to 3/2 of it where they can.

    The names choose the cuts, so adding or removing one leaves nearly all batches as they were.
    """
    batch, total = [], 0.0
    for name, weight in weights.items():
        batch.append(name)
        total += weight
        if total >= 1.5 * typical or (
            total >= 0.75 * typical and seed_of(name) / 2**64 < 4 * weight / typical
        ):
            yield batch
            batch, total = [], 0.0
    if batch:
        yield batch
