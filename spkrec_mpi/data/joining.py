"""Joins scores to a key by their ids, and never by their order."""

import re
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.data.labels import LABELS, composed
from spkrec_mpi.data.layouts import NUMBER, TRUE_SPEAKER, UNNAMED, Naming
from spkrec_mpi.data.trial_lists import IDS, Reading, TrialList
from spkrec_mpi.errors import UserError
from spkrec_mpi.kernels.unsorted import Index

WITH_SIDE = re.compile(r"(.+?)(?:\.sph)?[:_-]([abAB])")


class Joined(NamedTuple):
    key: TrialList
    scored: TrialList
    rows: Array | slice  # where each trial of the key is among the scored
    ids: Sequence[str]

    @property
    def scores(self) -> Array:
        return self.scored.scores[self.rows]

    def column(self, name: str) -> Array:
        own = self.key.columns.get(name)
        return self.scored.columns[name][self.rows] if own is None else own

    def notes(self) -> list[str]:
        notes = [self.key.note, self.scored.note]
        if further := [name for name in self.ids if name not in IDS]:
            notes.append(f"{self.scored.path}: trials are also told apart by {', '.join(further)}")
        if spare := len(self.scored) - len(self.key):
            notes.append(f"{self.scored.path}: {spare:,} of its trials are not in {self.key.path}")
        return list(filter(None, dict.fromkeys(notes)))


class _Unmatched(UserError):
    matched = 0


def alone(options: Sequence[Reading], naming: Naming = UNNAMED) -> Joined:
    """A list that has no key to tell its layout by."""
    likely = [one for one in options if one.is_likely == options[0].is_likely]
    likely = [one for one in likely if TRUE_SPEAKER not in one.names] or likely
    read, faults = dict[str, TrialList](), []
    for one in likely:
        try:
            read[one.names] = one.read()
        except UserError as error:
            faults.append(error)
    if not read:
        raise faults[0]
    found = next(iter(read.values()))
    if len(read) > 1:
        advice = naming.advice(next(iter(read)))
        raise UserError(f"{found.path}: its columns may be {' or '.join(read)}; {advice}")
    if "segment" in found.columns:
        return _join(found, found)
    return Joined(found, found, slice(None), ())


def joined(keys: Sequence[Reading], scores: Sequence[Reading]) -> Joined:
    """The first readings whose ids join, or else the faults of those that come nearest."""
    failures = []
    for key, scored in product(keys, scores):
        try:
            return _join(key.read(), scored.read())
        except UserError as error:
            failures.append(error)
    raise max(failures, key=lambda error: getattr(error, "matched", 0))


def _join(key: TrialList, scored: TrialList) -> Joined:
    for one in (key, scored):
        if "segment" not in one.columns:
            raise UserError(f"{one.path}: has no ids to join by; trials are never matched by order")
    key, scored = _with_side(key, scored), _with_side(scored, key)
    shared = [name for name in key.columns if name in scored.columns]
    ids = [name for name in IDS if name in shared]
    further = [name for name in shared if name not in ids]
    if (rows := _rows(key, scored, ids)) is None:  # so further columns may be part of the ids
        further = [name for name in further if _is_condition(key, name)]
        for some in [*([name] for name in further), *[further] * (len(further) > 1)]:
            if (rows := _rows(key, scored, ids + some)) is not None:
                ids += some
                break
        else:
            faults = (fault for one in (key, scored) for fault in _repeated(one, ids + further))
            raise UserError(*dict.fromkeys(faults))
    if _has_gaps(rows) and not all(map(str.isascii, key.words.known)):
        again = _rows(_composed(key), _composed(scored), ids)
        rows = rows if again is None else again
    if _has_gaps(rows):
        raise _missing(key, scored, np.flatnonzero(np.asarray(rows) < 0), ids)
    return Joined(key, scored, rows, ids)


def _has_gaps(rows: Array | slice) -> bool:
    return not isinstance(rows, slice) and rows.min() < 0


def _composed(trials: TrialList) -> TrialList:
    return trials.with_columns(**{name: trials.changed(name, composed) for name in trials.columns})


def _with_side(own: TrialList, other: TrialList) -> TrialList:
    """Takes the side out of ids like `call:a`, if the other list has it in a column."""
    if "side" in own.columns or "side" not in other.columns:
        return own
    segments, theirs = (set(one.distinct("segment").values()) for one in (own, other))
    parts = {one: found.groups() for one in segments if (found := WITH_SIDE.fullmatch(one))}
    if len({stem for stem, _ in parts.values()} & theirs) <= len(segments & theirs):
        return own
    return own.with_columns(
        segment=own.changed("segment", lambda one: parts.get(one, [one])[0]),
        side=own.changed("segment", lambda one: parts.get(one, "aa")[1].lower()),
    )


def _is_condition(trials: TrialList, name: str) -> bool:
    """Unlike a decision, a row's number or another system's score."""
    words = [word.lower() for word in trials.distinct(name).values()]
    is_count = len(words) > 100 or any("." in word for word in words)
    is_verdict = name.startswith("dec") or all(word in LABELS and word.isalpha() for word in words)
    return not (is_verdict or (is_count and all(map(NUMBER.fullmatch, words))))


def _rows(key: TrialList, scored: TrialList, ids: Sequence[str]) -> Array | slice | None:
    """Where each trial of the key is scored, or -1; None if either list repeats a trial."""
    is_same = all(np.array_equal(key.columns[name], scored.columns[name]) for name in ids)
    codes = _codes([scored] if is_same else [scored, key], ids)
    if (index := Index(codes[0])).has_repeats:
        return None
    if is_same:
        return slice(None)
    rows, is_taken = index.rows(codes[1]), np.zeros(len(scored) + 1, bool)
    is_taken[rows] = True
    return rows if np.count_nonzero(is_taken[:-1]) == np.count_nonzero(rows >= 0) else None


def _codes(lists: Sequence[TrialList], ids: Sequence[str]) -> list[Array]:
    """One number for each trial's ids, small enough for an `Index`."""
    codes, base = [one.columns[ids[0]].astype(np.int64) for one in lists], len(lists[0].words.known)
    limit = base
    for name in ids[1:]:
        columns, size = [one.columns[name] for one in lists], base
        if name not in IDS[:2]:  # which have few values
            values = sorted(set().union(*(one.distinct(name) for one in lists)))
            columns, size = [np.searchsorted(values, one) for one in columns], len(values)
        for code, column in zip(codes, columns, strict=True):
            code *= size
            code += column
        if (limit := limit * size) << len(lists[0]).bit_length() >= 2**63:
            distinct, places = np.unique(np.concatenate(codes), return_inverse=True)
            codes, limit = np.split(places, [len(lists[0])])[: len(lists)], len(distinct)
    return codes


def _repeated(trials: TrialList, ids: Sequence[str]) -> list[str]:
    [codes] = _codes([trials], ids)
    firsts = Index(codes).rows(codes)

    def message(row: int) -> str:
        line = trials.lines[firsts[row]]
        return f"{trials.trial(row, ids)} is repeated" + f" from line {line}" * bool(line)

    return trials.faults(np.flatnonzero(firsts != np.arange(len(trials))), message)


def _missing(key: TrialList, scored: TrialList, rows: Array, ids: Sequence[str]) -> _Unmatched:
    faults = key.faults(rows, lambda row: f"{key.trial(row, ids)} has no score in {scored.path}")
    if len(rows) == len(key):
        faults[1:] = [
            f"{scored.path}: no trial is in {key.path}; it begins with {scored.trial(0, ids)}"
        ]
    error = _Unmatched(*faults)
    error.matched = len(key) - len(rows)
    return error
