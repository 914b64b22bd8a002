"""A whole corpus of synthetic voices, for trying the engine without any data."""

from collections.abc import Iterable, Sequence
from functools import partial
from io import BytesIO
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from pydantic import Field

from spkrec_mpi.data.voices import RATE, Voice
from spkrec_mpi.files import write_bytes
from spkrec_mpi.parallel.plan import step
from spkrec_mpi.parallel.workers import Spread
from spkrec_mpi.settings import Settings
from spkrec_mpi.type_tags import tag_type

SETS = ("dev", "eval")


@tag_type("synthetic_corpus")
class Synthetic(Settings):
    background_speakers: int = Field(60, ge=4, le=10_000)
    test_speakers: int = Field(24, ge=4, le=200)
    sessions: int = Field(3, ge=2, le=20)
    files: int = Field(3, ge=1, le=20)
    seconds: float = Field(4, ge=2, le=600)


class Row(NamedTuple):
    segment: str
    path: str
    speaker: str
    session: str
    gender: str
    part: str


@step("write_corpus", version=3)
def write_corpus(settings: Synthetic, seed: int, folder: Path, spread: Spread = map) -> None:
    """Each speaker's first session enrols; the others test every model of that gender."""
    speakers = _speakers(settings)
    lacking = [(at, rows) for at, rows in enumerate(speakers) if not _are_whole(rows, folder)]
    list(spread(partial(_write_speaker, settings, seed, folder), lacking))
    for name in SETS:
        members = [rows for rows in speakers if rows[0].part == name]
        enrolment = [
            (row.speaker, row.segment) for rows in members for row in rows[: settings.files]
        ]
        trials = [
            (model.speaker, test.segment, "target" if model is rows[0] else "nontarget")
            for model, *_ in members
            for rows in members
            for test in rows[settings.files :]
            if test.gender == model.gender
        ]
        _write_list(folder / name / "enrol.tsv", [("model", "segment"), *enrolment])
        _write_list(folder / name / "trials.tsv", [("model", "segment", "label"), *trials])
    _write_identification(folder / "identify", members, settings.files)
    # Last, so that its presence shows that the corpus is whole.
    _write_list(folder / "segments.tsv", [Row._fields, *(row for rows in speakers for row in rows)])


def is_whole(settings: Synthetic, folder: Path) -> bool:
    rows = [row for some in _speakers(settings) for row in some]
    return (folder / "segments.tsv").exists() and _are_whole(rows, folder)


def _speakers(settings: Synthetic) -> list[list[Row]]:
    parts = ["background"] * settings.background_speakers
    parts += [name for name in SETS for _ in range(settings.test_speakers)]

    def row(number: int, day: int, take: int) -> Row:
        speaker = f"synthetic{number:03}"
        session, segment = f"{speaker}-{day}", f"{speaker}-{day}-{take}"
        path = f"audio/{speaker}/day{day}/{segment}.wav"
        return Row(segment, path, speaker, session, "fm"[number % 2], parts[number])

    takes = list(product(range(settings.sessions), range(settings.files)))
    return [[row(number, *take) for take in takes] for number in range(len(parts))]


def _are_whole(rows: Sequence[Row], folder: Path) -> bool:
    """All files are equally long."""
    sizes = {path.exists() and path.stat().st_size for path in (folder / row.path for row in rows)}
    return len(sizes) == 1 and all(sizes)


def _write_identification(folder: Path, speakers: Sequence[Sequence[Row]], files: int) -> None:
    """The first session enrols; the later files go in turn to the tests and to dev."""
    lists = {
        "enrol": ("model", slice(files)),
        "test": ("speaker", slice(files, None, 2)),
        "dev": ("speaker", slice(files + 1, None, 2)),
    }
    for name, (column, share) in lists.items():
        if pairs := [(row.speaker, row.segment) for rows in speakers for row in rows[share]]:
            _write_list(folder / f"{name}.tsv", [(column, "segment"), *pairs])


def _write_speaker(
    settings: Synthetic, seed: int, folder: Path, who: tuple[int, list[Row]]
) -> None:
    number, rows = who
    random = np.random.default_rng([seed, number])
    voice = Voice.draw(rows[0].gender == "f", random)
    for first in range(0, len(rows), settings.files):
        today = voice.in_session(random)
        for row in rows[first : first + settings.files]:
            samples = today.speak(settings.seconds, random)
            soundfile.write(wave := BytesIO(), samples, RATE, format="WAV")
            write_bytes(folder / row.path, wave.getvalue())


def _write_list(path: Path, rows: Iterable[Sequence[str]]) -> None:
    write_bytes(path, "".join("\t".join(row) + "\n" for row in rows).encode())
