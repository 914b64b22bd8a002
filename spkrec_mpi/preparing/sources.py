"""Gathers the segments of all sources, with their speakers' genders and their lengths."""

import logging
import re
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import chain
from pathlib import Path

from spkrec_mpi.data.audio import (
    UnchosenChannel,
    check_channel,
    measure,
    read_samples,
)
from spkrec_mpi.data.id_lists import read_genders
from spkrec_mpi.errors import MOST_NAMED, Faults, UserError
from spkrec_mpi.preparing.kaldi import is_data_directory, read_data_directory
from spkrec_mpi.preparing.segment import Segment
from spkrec_mpi.preparing.tree import read_tree

log = logging.getLogger(__name__)

GENDER_LISTS = r"spk2gender|speakers\.(txt|tsv|csv)|vox\d_meta\.csv"
READERS = 8  # threads, since a shared file system answers slowly
FILES_A_TASK = 256


def read_sources(
    folders: Sequence[Path], genders: Path | None, channel: str | None, features: bool
) -> list[Segment]:
    if channel:
        check_channel(channel)
    found, faults = dict[str, Segment](), Faults()
    known, read = dict[str, str](), cache(read_genders)
    for folder in folders:
        if not folder.is_dir():
            raise UserError(f"{folder}: no such folder")
        reader = read_data_directory if is_data_directory(folder) else read_tree
        segments = reader(folder, features)
        for one in segments:
            if not f"{one.name}{one.path}".isprintable():
                faults.append(f"{one.path!r}: a list cannot hold this name; rename it")
            elif (first := found.setdefault(one.name, one)) is not one:
                faults.append(f"{one.path}: its id {one.name!r} is also that of {first.path}")
        speakers = {one.speaker for one in segments if one.speaker}
        if path := genders or _nearby_genders(folder, speakers, read):
            for name in sorted(speakers & read(path).keys()):
                if known.setdefault(name, read(path)[name]) != read(path)[name]:
                    faults.append(f"{path}: {name!r} has another gender in an earlier source")
    _raise_some(faults)
    _check_speakers(found.values(), known, genders)
    return [
        one._replace(gender=known.get(one.speaker or ""), channel=one.channel or channel)
        for one in found.values()
    ]


def measured(segments: Sequence[Segment]) -> list[Segment]:
    """With their seconds. Whatever a header shows to be wrong is refused now, and not in a run."""
    facts_of, faults, unchosen = cache(measure), Faults(), dict[str, int]()

    def complete(one: Segment) -> Segment:
        with faults.gathering(": ".join(filter(None, [one.origin, one.path])) + ": "):
            facts = facts_of(one.path)
            clip = one.to_clip()
            seconds = clip.seconds(facts.seconds)
            if facts.channels > 1 and (clip.channel is None or clip.channel >= facts.channels):
                try:
                    read_samples(clip, 8000)  # which refuses it, unless the channels are equal
                except UnchosenChannel:
                    unchosen[one.path] = facts.channels
            return one._replace(seconds=seconds, facts=facts)
        return one

    groups = (segments[at : at + FILES_A_TASK] for at in range(0, len(segments), FILES_A_TASK))
    with ThreadPoolExecutor(READERS) as pool:
        found = list(chain.from_iterable(pool.map(lambda some: [*map(complete, some)], groups)))
    _raise_some(_channel_advice(unchosen) + sorted(set(faults)))
    return found


def _channel_advice(channels: dict[str, int]) -> list[str]:
    """One line, since one option mends all these files."""
    if not channels:
        return []
    first, others = min(channels), len(channels) - 1
    return [
        f"{first}: has {channels[first]} different channels"
        + f", like {others:,} more of the files" * bool(others)
        + "; add --channel mix if they hold one speaker, or --channel 1 or 2 for a side of a call"
    ]


def _raise_some(faults: Sequence[str]) -> None:
    more = [f"{len(faults) - MOST_NAMED:,} more faults"] * (len(faults) > MOST_NAMED)
    Faults([*faults[:MOST_NAMED], *more]).raise_any()


def _nearby_genders(
    folder: Path, speakers: set[str], read: Callable[[Path], dict[str, str]]
) -> Path | None:
    """LibriSpeech and VoxCeleb keep their list beside the folder of speakers."""
    for place in (folder, folder.absolute().parent):
        for path in sorted(place.glob("*")):
            if re.fullmatch(GENDER_LISTS, path.name.lower()) and speakers & read(path).keys():
                log.info("note: genders are from %s", path)
                return path
    return None


def _check_speakers(
    segments: Collection[Segment], genders: dict[str, str], given: Path | None
) -> None:
    """A misspelt name would split a speaker, or cost their gender, unseen."""
    speakers = dict.fromkeys(one.speaker for one in segments if one.speaker)
    lacking, folded = [name for name in speakers if name not in genders], dict[str, str]()
    if given and not genders:
        example = "".join(f", such as {name!r}," for name in lacking[:1])
        raise UserError(f"{given}: names none of the speakers{example} with f or m")
    if genders and lacking:
        log.warning("warning: no f or m for %d speakers, such as %r", len(lacking), lacking[0])
    for name in speakers:
        if (twin := folded.setdefault(name.casefold(), name)) != name:
            log.warning("warning: %r and %r count as two speakers", twin, name)
