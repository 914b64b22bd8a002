"""What a source says of a stretch of audio."""

from typing import NamedTuple

from spkrec_mpi.data.audio import CHANNELS, Clip, Facts


class Segment(NamedTuple):
    name: str
    path: str
    origin: str = ""  # the list and line that name it
    speaker: str | None = None
    session: str | None = None
    gender: str | None = None
    start: float | None = None
    end: float | None = None
    channel: str | None = None
    seconds: float = 0
    facts: Facts = Facts(0)  # of the whole file; like `seconds`, known once it is measured

    def to_clip(self, digest: str = "") -> Clip:
        channel = CHANNELS.get((self.channel or "").lower())
        return Clip(self.path, self.origin, (), digest, self.start, self.end, channel)
