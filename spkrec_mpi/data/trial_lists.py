"""Anyone's trial lists, keys and scores, from text or from BOSARIS's and SIDEKIT's HDF5."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.data.cells import TextFile
from spkrec_mpi.data.labels import SIDES, is_target
from spkrec_mpi.data.layouts import IGNORED, TRUE_SPEAKER, UNNAMED, Layout, Naming, layouts
from spkrec_mpi.errors import UserError, named_faults
from spkrec_mpi.kernels.cells import Words

IDS = ("model", "segment", "side")
HDF5 = b"\x89HDF"
HDF5_IDS = [("ID/row_ids", "ID/column_ids"), ("modelset", "segset")]
NO_KEY = np.empty(0, bool)
MOST_CELLS = 2 * 10**9  # models times tests, in HDF5


@dataclass(frozen=True)
class TrialList:
    path: Path
    words: Words
    lines: Array
    columns: dict[str, Array]  # the numbers of words
    scores: Array  # empty where there are none, and so is the key
    is_target: Array
    note: str = ""

    def __len__(self) -> int:
        return len(self.lines)

    def faults(self, rows: Array, message: Callable[[int], str]) -> list[str]:
        return named_faults(self.path, self.lines[rows], lambda at: message(rows[at]))

    def trial(self, row: int, ids: Collection[str] = IDS) -> str:
        words = (
            repr(self.words.known[self.columns[one][row]]) for one in ids if one in self.columns
        )
        return " ".join(["the trial", *words])

    def distinct(self, column: str) -> dict[int, str]:
        present = np.zeros(len(self.words.known), bool)
        present[self.columns[column]] = True
        return {number: self.words.known[number] for number in np.flatnonzero(present).tolist()}

    def changed(self, column: str, change: Callable[[str], str]) -> Array:
        """The column, with each of its words changed."""
        old, table = self.distinct(column), np.zeros(len(self.words.known), np.int32)
        table[list(old)] = self.words.numbers(list(map(change, old.values())))
        return table[self.columns[column]]

    def with_columns(self, **columns: Array) -> TrialList:
        return replace(self, columns=self.columns | columns)


class Reading(NamedTuple):
    """One way to understand a file."""

    read: Callable[[], TrialList]
    names: str = ""
    is_likely: bool = True
    has_header: bool = False

    @classmethod
    def of(cls, trials: TrialList) -> Reading:
        return cls(lambda: trials)


def readings(
    path: Path, needs: Collection[str], words: Words, naming: Naming = UNNAMED
) -> list[Reading]:
    """The likeliest first. Lists that are to be joined share their `words`."""
    if path.is_file():
        with path.open("rb") as raw:
            if raw.read(len(HDF5)) == HDF5:
                return [Reading(cache(partial(_from_hdf5, path, needs, words)))]
    file = TextFile(path)

    def reading(layout: Layout) -> Reading:
        read = cache(partial(_from_text, file, layout, needs, words))
        return Reading(read, ",".join(layout.names), layout.is_likely, layout.has_header)

    return list(map(reading, layouts(file, needs, naming)))


def _from_text(file: TextFile, layout: Layout, needs: Collection[str], words: Words) -> TrialList:
    names = layout.names
    numeric = names.index("score") if "score" in names else -1
    cells = file.cells(layout.separator, layout.skip, len(names), words, numeric, layout.point)
    columns = {name: one for name, one in zip(names, cells.words, strict=True) if name != IGNORED}
    unread = columns.pop("score", cells.lines)
    note = f"{file.path}: taken for a title: {layout.title[:60]!r}" if layout.title else ""
    found = TrialList(file.path, words, cells.lines, columns, cells.numbers, NO_KEY, note)

    def cell(row: int, column: Array) -> str:
        return repr(words.known[column[row]]) if column[row] else "missing"

    def blanks(name: str) -> list[str]:
        return cells.faults(columns[name] == 0, lambda _: f"the {name} is missing")

    faults = [fault for name in IDS if name in columns for fault in blanks(name)]
    if "score" in needs:
        faults += cells.faults(
            np.isnan(cells.numbers),
            lambda row: (
                f"the score of {found.trial(row)} is {cell(row, unread)}, and not a finite number"
            ),
        )
    if "side" in columns:
        columns["side"] = found.changed("side", lambda side: SIDES.get(side.lower(), side))
    if TRUE_SPEAKER in columns:
        found = replace(found, is_target=columns["model"] == columns[TRUE_SPEAKER])
    elif "label" in columns:
        kinds = np.full(len(words.known), -1, np.int8)
        for number, word in found.distinct("label").items():
            kinds[number] = -1 if (meaning := is_target(word)) is None else meaning
        kinds = kinds[labels := columns.pop("label")]
        if "label" in needs or (labels.any() and "score" not in needs):
            faults += cells.faults(
                kinds < 0,
                lambda row: (
                    f"the label of {found.trial(row)} is {cell(row, labels)}; "
                    "expected target or nontarget"
                ),
            )
        found = replace(found, is_target=kinds == 1) if kinds.min() >= 0 else found
    if faults:
        raise UserError(*faults)
    return found


def _from_hdf5(path: Path, needs: Collection[str], words: Words) -> TrialList:
    import h5py  # slow to load

    mask_name = "score_mask" if "score" in needs else "trial_mask"
    try:
        with h5py.File(path, locking=False) as file:
            ids = next((pair for pair in HDF5_IDS if all(name in file for name in pair)), None)
            if not ids or mask_name not in file or {"score", "label"} <= set(needs):
                wanted = " and ".join(f"{name}s" for name in needs if name in ("score", "label"))
                raise UserError(
                    f"{path}: holds no {wanted or 'trials'} in BOSARIS's or SIDEKIT's form"
                )
            if file[mask_name].size > MOST_CELLS:
                raise UserError(f"{path}: over the limit of {MOST_CELLS:,} models times tests")
            models, tests = (
                [one.strip() for one in file[name].asstr("utf-8")[()].ravel()] for name in ids
            )
            mask, scores = file[mask_name][()], file["scores"][()] if "score" in needs else None
        if mask.shape != (len(models), len(tests)):  # as MATLAB may write it
            mask, scores = mask.T, None if scores is None else scores.T
        if mask.shape != (len(models), len(tests)) or not mask.any():
            raise ValueError("its mask is empty, or does not fit its ids")
        rows, columns = places = np.nonzero(mask)
        has_key = scores is None and ("label" in needs or (mask < 0).any())
        found = TrialList(
            path,
            words,
            np.zeros(len(rows), np.uint8),
            {"model": words.numbers(models)[rows], "segment": words.numbers(tests)[columns]},
            np.empty(0) if scores is None else scores[places].astype(float),
            mask[places] > 0 if has_key else NO_KEY,
        )
    except (OSError, KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
        raise UserError(f"{path}: cannot be read as HDF5 trials: {error}") from None
    if len(wrong := np.flatnonzero(~np.isfinite(found.scores))):
        message = "the score of {} is not a finite number".format
        raise UserError(*found.faults(wrong, lambda row: message(found.trial(row))))
    return found
