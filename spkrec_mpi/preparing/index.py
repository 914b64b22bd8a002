"""Finds segments by the ways in which users' lists spell them."""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from spkrec_mpi.data.labels import SIDES, composed
from spkrec_mpi.preparing.segment import Segment
from spkrec_mpi.preparing.tree import AUDIO, DEPTH, FEATURES, ending

ENDINGS = frozenset(f"{AUDIO} {FEATURES}".split())


class Index:
    """`listed` has those that were taken, under the list's spelling, which the scores keep."""

    def __init__(self, segments: Sequence[Segment]) -> None:
        self.listed: dict[str, Segment] = {}
        self._named = {one.name: one for one in segments}
        self._by_ending, self._by_speaker = defaultdict(list), defaultdict(list)
        for one in segments:
            parts = _stem(one.path).split("/")
            for depth in range(1, DEPTH + 1):
                self._by_ending["/".join(parts[-depth:])].append(one)
            self._by_speaker[one.speaker].append(one.name)
        self.find = cache(lambda word: self._find(composed(word)))

    def _find(self, word: str) -> Segment | None:
        if word in self._named:
            return self._named[word]
        file, colon, side = word.rpartition(":")
        if not (colon and side.lower() in SIDES):
            return self._file(word)
        side = SIDES[side.lower()]
        sided = (f"{_stem(file)}{tie}{letter}" for tie in "-_" for letter in (side, side.upper()))
        if name := next((one for one in sided if one in self._named), None):
            return self._named[name]
        found = self._named.get(file) or self._file(file, side)
        if found and found.channel and SIDES.get(found.channel.lower(), side) != side:
            found = found._replace(speaker=None, session=None, gender=None)  # the other party
        return found and found._replace(channel=side)

    def take(self, word: str, gender: str | None = None) -> None:
        found = self.listed.get(word) or self.find(word)
        assert found
        self.listed[word] = found._replace(name=word, gender=found.gender or gender)

    def of_speaker(self, speaker: str) -> list[str]:
        return self._by_speaker.get(composed(speaker), [])

    def _file(self, word: str, side: str = "") -> Segment | None:
        """The only one whose path ends in the word, or whose id the word ends in."""
        path = "/" + _stem(word).replace("\\", "/").removeprefix("./").lstrip("/")
        parts = path.split("/")[1:]
        endings = ("/".join(parts[-depth:]) for depth in range(min(DEPTH, len(parts)), 0, -1))
        near = next((self._by_ending[one] for one in endings if one in self._by_ending), [])
        found = [
            one for one in near if _stem(one.path).endswith(path) or path.endswith(f"/{one.name}")
        ]
        found = [
            one for one in found if side and SIDES.get(f"{one.channel}".lower()) == side
        ] or found
        found = [one for one in found if composed(one.path).endswith(word)] or found
        return found[0] if len(found) == 1 else None


def _stem(word: str) -> str:
    return composed(os.path.splitext(word)[0] if ending(word) in ENDINGS else word)
