"""Looks at every audio file's header and hashes it, so that results are keyed by content."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import mode
from typing import Any, NamedTuple

from spkrec_mpi.data.audio import MIX, Clip, Facts
from spkrec_mpi.data.corpus import Corpus
from spkrec_mpi.data.ready import located
from spkrec_mpi.data.table import LINE
from spkrec_mpi.errors import Faults, UserError
from spkrec_mpi.experiment.steps import AudioFile, audio_files
from spkrec_mpi.parallel.batches import batches
from spkrec_mpi.parallel.plan import Plan
from spkrec_mpi.store import Shard

BYTES_A_TASK = 64 * 2**20
OPENING = 2**18  # what opening a file costs, in bytes


class Recording(NamedTuple):
    clip: Clip
    seconds: float
    facts: Facts  # of the whole file


class Inventory:
    """`recordings` can be read once the `goals` are stored."""

    def __init__(self, store: Path, corpus: Corpus) -> None:
        self._segments = segments = corpus.segments
        self.plan = plan = Plan(store)
        rows = segments.rows if corpus.stamps else segments.rows.clear()
        firsts = rows.select("path", LINE).unique("path", keep="first").rows()
        self._files = files = {
            path: AudioFile(path, corpus.stamps[path], f"{segments.path}:{line}")
            for path, line in firsts
        }
        entries = Counter(located(path)[0] for path in files)  # which share out an archive
        sizes = {
            path: OPENING + files[path].stamp[0] / entries[located(path)[0]]
            for path in sorted(files)
        }
        self.goals: dict[Shard, Sequence[str]] = {
            plan.add("audio checks", partial(audio_files, [files[path] for path in paths])): paths
            for paths in batches(sizes, BYTES_A_TASK)
        }

    def recordings(self) -> dict[str, Recording]:
        """By segment; none where the job needs no audio."""
        if not self._files:
            return {}
        found: dict[str, tuple[Any, ...]] = {}
        for shard, paths in self.goals.items():
            arrays = shard.read()
            columns = (arrays[name].tolist() for name in ("digests", *Facts._fields))
            found |= zip(paths, zip(*columns, strict=True), strict=True)
        faults, recordings = Faults(), {}
        usual = mode(dims for *_, dims in found.values())
        for row in self._segments.rows.iter_rows(named=True):
            path, origin = row["path"], f"{self._segments.path}:{row[LINE]}"
            digest, length, channels, dims = found[path]
            facts = Facts(length, channels, dims)
            stretch = row["Start"] or None, row["End"], row["Channel"] if channels > 1 else None
            clip = Clip(path, origin, self._files[path].stamp, digest.decode(), *stretch)
            with faults.gathering(f"{origin}: {path}: "):
                recordings[row["segment"]] = Recording(clip, clip.seconds(length), facts)
                if channels > 1 and row["channel"] and clip.channel not in (MIX, *range(channels)):
                    raise UserError(f"its channels are 1 to {channels}, and not {row['channel']!r}")
                if dims != usual:
                    raise UserError(f"holds {_content(dims)}, and most files {_content(usual)}")
        faults.raise_any()
        return recordings


def _content(dims: int) -> str:
    return f"features of {dims} values a frame" if dims else "audio"
