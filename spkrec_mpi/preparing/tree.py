"""Folders of `speaker/file` or `speaker/session/file`."""

import logging
import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from spkrec_mpi.data.labels import composed
from spkrec_mpi.errors import UserError
from spkrec_mpi.preparing.segment import Segment

log = logging.getLogger(__name__)

DEPTH = 3  # of speaker/session/file
HOLDERS = {"wav", "wavs", "flac", "aac", "audio", "data", "recordings", "speakers"}
GROUPS = {*HOLDERS, "train", "dev", "eval", "test", *(f"dr{n}" for n in range(1, 9))}  # TIMIT's
AUDIO = "wav wave flac sph sphere nist wv1 wv2 ogg oga opus mp3 m4a mp4 webm mka mkv"
AUDIO += " aif aiff aifc au snd caf w64 rf64 bwf voc ircam sox mp1 mp2 mpa mpga spx"
AUDIO += " aac adts m4b m4r weba amr awb 3ga gsm g722 sln qcp dss wma ra ac3 eac3 ec3 dts"
AUDIO += " shn wv ape tta tak mpc dsf oma"
AUDIO += " mov qt m4v 3gp 3gpp 3g2 avi asf wmv flv f4v ogv mpg mpeg vob ts mts m2ts mxf nut rm"
FEATURES = "npy htk mfc mfcc fea plp fbk"
UNREAD = "raw pcm ul al"  # headerless PCM: collected so that it is refused, not skipped
USUAL_SESSIONS = 5  # of a speaker; with more, and more than there are speakers, it may be a group
REMEDY = "name the folders that hold the speakers, each as a source"


def read_tree(folder: Path, features: bool = False) -> list[Segment]:
    """Files that lie directly in the folder have no speaker, and serve only in lists."""
    files = list(_walk(folder, frozenset()))
    audio, ready = (
        [one for one in files if ending(one.name) in kind.split()]
        for kind in (f"{AUDIO} {UNREAD}", FEATURES)
    )
    if not (files := ready if features else audio or ready):
        lacking = "features" if features else "audio files, and no wav.scp"
        raise UserError(f"{folder}: holds no {lacking}")
    root = _root(folder, files)
    places = {one: [*map(composed, one.relative_to(root).parts)] for one in files}
    level = _speakers_level(places.values())
    if deep := next((one for one, parts in places.items() if parts[level + DEPTH :]), None):
        raise UserError(f"{deep}: deeper than speaker/session/file in {root}; {REMEDY}")
    stems = Counter(one.with_suffix("") for one in files)
    segments = [
        Segment(
            name="/".join(
                [*above, composed(path.stem) if stems[path.with_suffix("")] == 1 else name]
            ),
            path=str(path.absolute()),
            speaker=above[level].strip() if above[level:] else None,
            session="/".join(above) if above[level + 1 :] else None,
        )
        for path, (*above, name) in places.items()
    ]
    _tell_speakers(root, segments)
    return segments


def ending(name: str) -> str:
    return os.path.splitext(name)[1][1:].lower()


def _root(folder: Path, files: Sequence[Path]) -> Path:
    """Where ids begin. A lone folder is a speaker, unless it cannot be."""
    common = Path(os.path.commonpath([one.parent for one in files]))
    deepest = max(files, key=lambda one: len(one.parts))
    for name in common.relative_to(folder).parts:
        if name.lower() not in HOLDERS and len(deepest.relative_to(folder).parts) <= DEPTH:
            break
        folder /= name
    return folder


def _speakers_level(places: Collection[Sequence[str]]) -> int:
    """The first whose folders are not all named like groups, or else the last."""
    level = 0
    while any(parts[level + 2 :] for parts in places) and all(
        parts[level].lower() in GROUPS for parts in places if parts[level + 1 :]
    ):
        level += 1
    return level


def _tell_speakers(root: Path, segments: Sequence[Segment]) -> None:
    speakers = list(dict.fromkeys(one.speaker for one in segments if one.speaker))
    log.info("%s: %d speakers, such as %s", root, len(speakers), ", ".join(speakers[:3]) or "none")
    sessions = {one.session for one in segments if one.session}
    if len(sessions) > len(speakers) * max(len(speakers), USUAL_SESSIONS):
        message = "warning: so few speakers have %d sessions; if %s is a speaker instead, %s"
        log.warning(message, len(sessions), root / min(sessions), REMEDY)


def _walk(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    """Through links too, but never in a circle. Hidden files are macOS's and editors' own."""
    if (real := folder.resolve()) not in above:
        for entry in sorted(os.scandir(folder), key=lambda one: one.name):
            if not entry.name.startswith((".", "__MACOSX")):
                path = folder / entry.name
                yield from _walk(path, above | {real}) if entry.is_dir() else [path]
