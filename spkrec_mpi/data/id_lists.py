"""Lists that have a line for each id: Kaldi's, NIST's enrolments, and anyone's genders."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from spkrec_mpi.data.cells import COMMENT, OPENING, TextFile
from spkrec_mpi.data.labels import GENDER_WORDS, as_label, composed
from spkrec_mpi.data.layouts import bare
from spkrec_mpi.errors import UserError

type Row = tuple[int, list[str]]  # a line's number and its cells

SEPARATORS = "\t|;, "  # first those that a cell is least likely to hold
HEADINGS = {  # the likeliest first
    "segment": "segment segmentid utterance utteranceid utt uttid",
    "speaker": "speaker speakerid spk spkid id",
    "recording": "recording recordingid",
    "gender": "gender sex",
}
SCRIPT_LINE = re.compile(r'"?(\S+?)"?(?:[,;]?\s[\s,;]*|[,;](?=\S+$))(.+)')


def read_rows(
    path: Path,
    columns: Sequence[str],
    fits: Callable[[list[str]], bool] = lambda cells: len(cells) > 1,
) -> Iterator[Row]:
    """Those `columns`, where a header names them. Else each line is split so that it `fits`."""
    lines = list(TextFile(path).lines())
    for at, ((_, text), (_, below)) in enumerate(pairwise(lines[:OPENING] if columns else [])):
        for separator in SEPARATORS:
            names = [bare(cell.lower()) for cell in _cells(text, separator)]
            is_title = separator == " " and (
                COMMENT.match(text) or len(names) != len(_cells(below, separator))
            )
            if not is_title and (places := _places(columns, names)):
                for line, row in _uncommented(lines[at + 1 :]):
                    cells = _cells(row, separator) + [""] * len(names)
                    yield line, [cells[place] for place in places]
                return
    for line, text in _uncommented(lines):
        ways = [_cells(text, one) for one in SEPARATORS if one == " " or one in text]
        yield line, next(filter(fits, ways), ways[0]) if ways[1:] else ways[0]


def read_pairs(path: Path, key: str, value: str) -> dict[str, str]:
    rows = read_rows(path, [key, value])
    return {
        composed(cells[0]): composed(cells[1]) for _, cells in rows if len(cells) > 1 and cells[1]
    }


def read_genders(path: Path) -> dict[str, str]:
    """Without a header, a line's speaker is its first cell that is no gender."""

    def has_gender(cells: list[str]) -> bool:
        return len(cells) > 1 and not GENDER_WORDS.isdisjoint(map(str.lower, cells))

    found = dict[str, str]()
    for line, cells in read_rows(path, ["speaker", "gender"], has_gender):
        if has_gender(cells):
            at = next((at for at, one in enumerate(cells) if at and one.lower() in GENDER_WORDS), 0)
            speaker, gender = composed(cells[not at]), as_label("gender", cells[at])
            if found.setdefault(speaker, gender) != gender:
                raise UserError(f"{path}:{line}: {speaker!r} has two genders")
    return found


def read_script(path: Path) -> Iterator[Row]:
    """Kaldi's `.scp`: an id, and the rest of its line, if there is any."""
    for line, text in _uncommented(TextFile(path).lines()):
        found = SCRIPT_LINE.fullmatch(text := text.strip().strip(",;"))
        yield line, list(found.groups()) if found else [text]


def _uncommented(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    return (one for one in lines if not COMMENT.match(one[1]))


def _cells(text: str, separator: str) -> list[str]:
    """Up to the last that is not empty."""
    text = text.replace("\t", " ").strip() if separator == " " else text.rstrip(f"{separator} \t")
    if '"' not in text:
        return text.split() if separator == " " else [one.strip() for one in text.split(separator)]
    [cells] = csv.reader([text], delimiter=separator, skipinitialspace=True)
    return [one.strip() for one in cells]


def _places(columns: Sequence[str], names: list[str]) -> list[int]:
    """Of all the columns, or of none."""
    found = [[one for one in HEADINGS.get(name, name).split() if one in names] for name in columns]
    return [names.index(some[0]) for some in found] if all(found) else []
