"""Kaldi's data directories."""

import math
import re
from collections.abc import Callable, Container, Iterable
from itertools import dropwhile
from pathlib import Path

from spkrec_mpi.data.id_lists import Row, read_rows, read_script
from spkrec_mpi.data.labels import composed
from spkrec_mpi.data.layouts import NUMBER
from spkrec_mpi.data.ready import FRAME_SECONDS, placed
from spkrec_mpi.errors import Faults, UserError, line_faults
from spkrec_mpi.preparing.pipes import Decoding, understand
from spkrec_mpi.preparing.segment import Segment

ById = dict[str, tuple[int, tuple[str, ...]]]  # the line, and the other cells
TO_THE_END = -1


def is_data_directory(folder: Path) -> bool:
    return (folder / "wav.scp").exists() or (folder / "feats.scp").exists()


def read_data_directory(folder: Path, features: bool = False) -> list[Segment]:
    """A recording that `segments` cuts up is a session."""
    features = features or not (folder / "wav.scp").exists()
    source = script = folder / ("feats.scp" if features else "wav.scp")
    entries = _by_id(script, read_script(script), ["id", "file"], ids=1)
    recordings = _decodings(script, entries, _matrix if features else understand)
    spans = _read_spans(folder / "segments", recordings, features)
    sessions = {name: fields[0] for name, (_, fields) in spans.items()}
    if spans and not features:
        source, cuts = folder / "segments", spans
    else:
        cuts = {name: (line, (name, "0", f"{TO_THE_END}")) for name, (line, _) in entries.items()}
    utt2spk, columns = folder / "utt2spk", ["segment", "speaker"]
    speakers = _by_id(
        utt2spk, read_rows(utt2spk, columns, lambda cells: composed(cells[0]) in cuts), columns
    )

    segments, wrong = [], []
    for name, (line, (recording, *times)) in cuts.items():
        start, end = map(_number, times)
        if recording not in recordings:
            wrong.append((line, f"the recording {recording!r} is not in {script.name}"))
        elif name not in speakers:
            wrong.append((line, f"the utterance {name!r} has no speaker in utt2spk"))
        elif not 0 <= start < (math.inf if end == TO_THE_END else end):
            wrong.append((line, "start {!r} and end {!r} are not a span in seconds".format(*times)))
        else:
            path, side, since, to = recordings[recording].cut(start, None if end < 0 else end)
            origin, (_, [speaker]) = f"{source}:{line}", speakers[name]
            session = sessions.get(name)
            segments.append(Segment(name, path, origin, speaker, session, None, since, to, side))
    lost = [
        (line, f"the utterance {name!r} is not in {source.name}")
        for name, (line, _) in speakers.items()
        if name not in cuts
    ]
    Faults(line_faults(source, wrong) + line_faults(utt2spk, lost)).raise_any()
    return segments


def _read_spans(path: Path, script_ids: Container[str], features: bool) -> ById:
    """Read any `segments`. `script_ids` are utterances with `features`, and else recordings."""
    if not path.exists():
        return {}
    columns = ["segment", "recording", "start", "end"]
    id_column = 0 if features else 1
    rows = read_rows(
        path, columns, lambda cells: len(cells) == 4 and composed(cells[id_column]) in script_ids
    )
    return _by_id(path, rows, columns)


def _by_id(path: Path, rows: Iterable[Row], columns: list[str], ids: int = 2) -> ById:
    """A faulty first row may pass for a title, but then the other lists miss its id."""
    found, wrong, width = ById(), [], len(columns)
    expected = f"expected lines of {width} cells: {', '.join(columns)}"
    for line, written in dropwhile(lambda row: len(row[1]) != width, rows):
        cells = [*map(composed, written[:ids]), *written[ids:]]
        if len(cells) != width or not all(cells):
            wrong.append((line, expected))
        elif (first := found.setdefault(cells[0], (line, tuple(cells[1:])))[0]) != line:
            wrong.append((line, f"duplicate id {cells[0]!r}, first on line {first}"))
    line_faults(path, wrong if found or wrong else [(1, expected)]).raise_any()
    return found


def _decodings(script: Path, entries: ById, read: Callable[[str], Decoding]) -> dict[str, Decoding]:
    place, found, wrong = placed(script), {}, []
    for name, (line, [entry]) in entries.items():
        try:
            decoding = read(entry)
            found[name] = decoding._replace(path=place(decoding.path))
        except (UserError, OSError, ValueError) as error:
            wrong.append((line, str(error)))
    line_faults(script, wrong).raise_any()
    return found


def _matrix(entry: str) -> Decoding:
    if entry.endswith("|"):
        raise UserError(f"the command {entry.split()[0]!r} is never run")
    if not (rows := re.fullmatch(r"(.*)\[(\d+):(\d+)\]", entry)):
        return Decoding(entry)
    return Decoding(rows[1]).cut(int(rows[2]) * FRAME_SECONDS, (int(rows[3]) + 1) * FRAME_SECONDS)


def _number(cell: str) -> float:
    return float(cell.replace(",", ".")) if NUMBER.fullmatch(cell.lower()) else math.nan
