"""Several systems' scores for the trials of one key."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.data.joining import Joined, alone, joined
from spkrec_mpi.data.labels import as_label, composed
from spkrec_mpi.data.layouts import UNNAMED, Naming, role_of
from spkrec_mpi.data.trial_lists import IDS, Reading, TrialList, readings
from spkrec_mpi.errors import UserError, suggestion
from spkrec_mpi.kernels.cells import Words
from spkrec_mpi.scoring.metrics import Ranked

if TYPE_CHECKING:
    from spkrec_mpi.evaluation.corpus_columns import CorpusColumns

log = logging.getLogger(__name__)

INVERTED = 0.45  # the AUC under which scores look so
MOST_VALUES = 200  # of a column that the figures go by


class Trials(NamedTuple):
    name: str
    is_target: Array
    scores: dict[str, Array]  # by system; the first is the main one
    conditions: dict[str, Array]  # their rows
    ids: list[Array]  # the models' and the tests', where there are both
    words: Sequence[str]
    negated: list[str]  # the systems whose scores are distances


@dataclass(frozen=True)
class Systems:
    joins: list[Joined]

    @property
    def key(self) -> TrialList:
        return self.joins[0].key

    def names(self) -> list[str]:
        """As little of each path as tells them apart."""
        paths = [one.scored.path.absolute() for one in self.joins]
        for depth in range(1, max(len(path.parts) for path in paths) + 1):
            if len(set(names := ["/".join(path.parts[-depth:]) for path in paths])) == len(paths):
                return names
        return [f"{path.name} ({number})" for number, path in enumerate(paths, 1)]

    def trials(
        self, where: Sequence[str] = (), by: Sequence[str] = (), negate: bool = False
    ) -> Trials:
        kept: Array | slice = slice(None)
        if where:
            kept = np.logical_and.reduce(list(map(self._meeting, where)))
        is_target = self.key.is_target[kept]
        if is_target.all() or not is_target.any():
            lacking = "non-target" if is_target.any() else "target"
            among = f" with {' and '.join(where)}" * bool(where)
            raise UserError(f"{self.key.path}: there is no {lacking} trial{among}")
        scores = dict(zip(self.names(), (one.scores[kept] for one in self.joins), strict=True))
        negated = [
            name
            for at, (name, one) in enumerate(scores.items())
            if negate and (not at or Ranked(one, is_target).auc() < INVERTED)
        ]
        scores |= {name: -scores[name] for name in negated}
        conditions = {name: rows for column in by for name, rows in self._by(column, kept)}
        ids = [self.key.columns[one][kept] for one in IDS[:2] if one in self.key.columns]
        words = self.key.words.known
        return Trials(self.key.path.name, is_target, scores, conditions, ids, words, negated)

    def _by(self, written: str, kept: Array | slice) -> Iterator[tuple[str, Array]]:
        is_target = self.key.is_target[kept]
        for name, inside in self._subsets(written, kept):
            if len(rows := np.flatnonzero(inside)):
                if (is_target[rows] == (kind := is_target[rows[0]])).all():  # as a kind of attack
                    name += f", and all {'non-' if kind else ''}targets"
                    rows = np.union1d(rows, np.flatnonzero(is_target != kind))
                yield name, rows

    def _subsets(self, written: str, kept: Array | slice) -> Iterator[tuple[str, Array]]:
        if not (column := self._column(written)):
            _check_count(written, self._corpus.values(written))
            return ((name, inside[kept]) for name, inside in self._corpus.subsets(written))
        labels, places = self._labels(column)
        _check_count(column, labels)
        places = places[kept]
        return ((f"{column} = {one}", places == at) for at, one in enumerate(labels) if one)

    def _meeting(self, condition: str) -> Array:
        written, equals, values = map(str.strip, condition.partition("="))
        if not equals:
            raise UserError(f"--where {condition}: expected COLUMN=VALUE")
        column = self._column(written)
        name = column or written.rpartition(".")[2]
        wanted = {_as_label(name, value.strip()) for value in values.split(",")}
        labels, places = self._labels(column) if column else (self._corpus.values(written), None)
        if unknown := sorted(wanted - set(map(composed, labels))):
            hint = suggestion(unknown[0], labels)
            raise UserError(f"no trial's {written} is {unknown[0]!r}{hint}")
        if places is None:
            return self._corpus.meeting(written, [one for one in labels if composed(one) in wanted])
        return np.array([label in wanted for label in labels])[places]

    def _column(self, written: str) -> str | None:
        """None for one of the corpus. A heading such as `Sex` has become the name of its role."""
        known = [*self.key.columns, *self.joins[0].scored.columns]
        if written.lower() in known:
            return written.lower()
        has_corpus = segments_beside(self.key.path)
        if has_corpus and self._corpus.values(written):
            return None
        if (role := role_of(written.lower())) in known:
            return role
        known += self._corpus.names if has_corpus else []
        among = ", ".join(dict.fromkeys(known)) or "the scores and labels"
        raise UserError(f"no column {written!r} among {among}")

    @cached_property
    def _corpus(self) -> CorpusColumns:
        from spkrec_mpi.evaluation.corpus_columns import CorpusColumns  # slow to load

        return CorpusColumns(self.key.path)

    def _labels(self, column: str) -> tuple[list[str], Array]:
        """Its values in order, and each trial's place among them."""
        numbers, words = self.joins[0].column(column), self.key.words.known
        present = np.flatnonzero(np.bincount(numbers))
        values = [_as_label(column, words[one]) for one in present]
        labels, places = np.unique(values, return_inverse=True)
        table = np.zeros(len(words), np.int32)
        table[present] = places
        return labels.tolist(), table[numbers]


def read_systems(
    paths: Sequence[Path],
    key: Path | None,
    columns: str = "",
    key_columns: str = "",
    needs: Sequence[str] = ("label",),
) -> Systems:
    """Without a `key`, the first file stands for it, and must have what that `needs`."""
    words, joins, naming = Words(), [], Naming(columns, "--columns")
    for path in paths:
        _refuse_folder(path, "a file of scores", "fusion.tsv", "*.tsv")
    if key:
        _refuse_folder(key, "a list of trials", "trials.tsv")
        keys = _key(key, paths[0], needs, words, Naming(key_columns, "--key-columns"))
    else:
        joins.append(alone(_own_key(paths[0], needs, words, naming), naming))
    for path in paths[len(joins) :]:
        keys = [Reading.of(joins[0].key)] if joins else keys
        try:
            options = readings(path, ["score"], words, naming)
        except UserError:  # the names may be meant for the first file alone
            options = readings(path, ["score"], words, naming._replace(names=columns * (not joins)))
        joins.append(joined(keys, options))
    log_notes(note for one in joins for note in one.notes())
    return Systems(joins)


def segments_beside(key: Path) -> Path | None:
    """Where the key is a corpus's."""
    segments = key.absolute().parent.parent / "segments.tsv"
    return segments if key.name == "trials.tsv" and segments.is_file() else None


def log_notes(notes: Iterable[str]) -> None:
    for note in dict.fromkeys(notes):
        log.info("note: %s", note)


def _check_count(column: str, labels: Sequence[str]) -> None:
    if len(labels) > MOST_VALUES:
        raise UserError(f"{column} has {len(labels):,} values; the limit is {MOST_VALUES}")


def _as_label(column: str, cell: str) -> str:
    return composed(cell if column == "model" else as_label(column, cell))


def _refuse_folder(path: Path, what: str, *patterns: str) -> None:
    """A run or a corpus holds several such files."""
    if path.is_dir():
        found = (
            max(path.glob(up + one), default=None) for one in patterns for up in ("", "*/", "*/*/")
        )
        example = next((f", such as {one}" for one in found if one), "")
        raise UserError(f"{path}: is a folder; name {what}{example}")


def _key(
    path: Path, scores: Path, needs: Sequence[str], words: Words, naming: Naming
) -> list[Reading]:
    try:
        return readings(path, needs or ["segment"], words, naming)
    except UserError:
        if not naming.names and _has(path, "score") and _has(scores, "label"):
            raise UserError(
                f"{path} holds scores and {scores} labels; swap them, so that the scores come first"
            ) from None
        raise


def _own_key(path: Path, needs: Sequence[str], words: Words, naming: Naming) -> list[Reading]:
    try:
        return readings(path, ["score", *needs], words, naming)
    except UserError:
        if needs and _has(path, "score", naming):
            raise UserError(
                f"{path}: has scores, but no column is clearly the label; give a key "
                "(eval SCORES KEY, or fuse --key KEY), or name the label with --columns"
            ) from None
        raise


def _has(path: Path, column: str, naming: Naming = UNNAMED) -> bool:
    try:
        return bool(readings(path, [column], Words(), naming))
    except UserError:
        return False
