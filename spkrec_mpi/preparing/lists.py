"""Users' own trial and enrolment lists, whose ids are matched to the segments."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import starmap
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import polars as pl

from spkrec_mpi.data.id_lists import read_rows
from spkrec_mpi.data.joining import alone
from spkrec_mpi.data.labels import GENDER_WORDS, SIDES, as_label, composed
from spkrec_mpi.data.table import LINE, Table, label_column, spelled
from spkrec_mpi.data.trial_lists import IDS, Reading, TrialList, readings
from spkrec_mpi.errors import Faults, UserError, line_faults
from spkrec_mpi.kernels.cells import Words
from spkrec_mpi.preparing.index import Index

log = logging.getLogger(__name__)

PAIR = ["model", "segment"]
NO_LINE = 0


class Lists(NamedTuple):
    enrolment: pl.DataFrame
    trials: pl.DataFrame


class UserLists(NamedTuple):
    """A set's lists with their lines. Enrolment rows that `prepare` chose have NO_LINE."""

    enrolment: Table
    trials: Table

    def drop_lines(self) -> Lists:
        return Lists(self.enrolment.rows.drop(LINE), self.trials.rows.drop(LINE))


class Enrolled(NamedTuple):
    line: int
    model: str
    word: str  # for its segment
    gender: str | None = None


def read_lists(trials: Path, enrolment: Path | None, index: Index) -> UserLists:
    table = _as_table(_likeliest(readings(trials, PAIR, Words()), index), "trial")
    models, tests = (  # each with its first line
        dict(table.filter(pl.col(name).is_first_distinct()).select(name, LINE).rows())
        for name in PAIR
    )
    faults = _unknown(trials, ((line, word) for word, line in tests.items()), index)
    if enrolment:
        rows = _tried(
            enrolment, _respelled(_enrolled(enrolment, models, index), models), models, faults
        )
        faults += _unknown(enrolment, ((row.line, row.word) for row in rows), index)
        reason = f"is not in {enrolment}"
    else:
        rows = list(_implied(models, tests, index))
        reason = "is no file, and no speaker with untested files; give --enrol"
    lacking = sorted(models.keys() - {row.model for row in rows}, key=models.__getitem__)
    faults += line_faults(trials, [(models[one], f"the model {one!r} {reason}") for one in lacking])
    faults.raise_any()

    stated = dict(table.select("model", "gender").drop_nulls().rows()) if "gender" in table else {}
    for row in rows:
        index.take(row.word, as_label("gender", row.gender or stated.get(row.model, "")) or None)
    for word in sorted(tests):
        index.take(word)
    enrolled = pl.DataFrame([row[:3] for row in rows], [LINE, *PAIR], orient="row")
    enrolled = enrolled.unique(PAIR, keep="first", maintain_order=True)
    return UserLists(
        Table(enrolment or trials, enrolled), Table(trials, table.drop("gender", strict=False))
    )


def _likeliest(options: Sequence[Reading], index: Index) -> TrialList:
    """Where several layouts fit, the one whose tests are known."""

    def known(option: Reading) -> float:
        try:
            words = list(option.read().distinct("segment").values())[:1000]
        except UserError:
            return 0.001  # its fault tells more than a list of unknown ids would
        return fmean(index.find(word) is not None for word in words)

    return alone([max(options, key=known)]).key


def _as_table(pairs: TrialList, what: str) -> pl.DataFrame:
    table = spelled(pairs.words, pairs.columns).with_columns(pl.Series(LINE, pairs.lines))
    if "side" in table:
        table = table.with_columns(segment=pl.concat_str("segment", "side", separator=":"))
    if len(pairs.is_target):
        table = table.with_columns(label_column(pairs.is_target))
    Faults(Table(pairs.path, table).repeats(what, *PAIR)).raise_any()
    return table.select(*PAIR, pl.exclude(IDS))


def _implied(models: Mapping[str, int], tests: Iterable[str], index: Index) -> Iterator[Enrolled]:
    """Without an enrolment list, a model is a segment, or a speaker with all but their tests."""
    tested = {one.name for word in tests if (one := index.find(word))}
    are_speakers = all(map(index.of_speaker, models))
    for model in models:
        if not are_speakers and index.find(model):
            yield Enrolled(models[model], model, model)
        else:
            untested = (one for one in index.of_speaker(model) if one not in tested)
            yield from (Enrolled(NO_LINE, model, word) for word in untested)


def _enrolled(path: Path, models: Collection[str], index: Index) -> Iterator[Enrolled]:
    """Without a header, a line may name many segments."""
    headed = []
    with suppress(UserError):
        headed = [one for one in readings(path, PAIR, Words()) if one.has_header]
    if headed:
        table = _as_table(headed[0].read(), "enrolment")
        columns = [name for name in (LINE, *PAIR, "gender") if name in table]
        yield from starmap(Enrolled, table.select(columns).rows())
        return
    folded = set(map(_folded, models))
    for line, (model, *cells) in read_rows(path, [], lambda cells: _folded(cells[0]) in folded):
        words = [word for cell in cells for word in re.split(" *[,;] *", cell) if word]
        has_gender = len(words) > 1 and words[0].lower() in GENDER_WORDS
        gender = words.pop(0) if has_gender and not index.find(words[0]) else None
        if len(words) == 2 and words[1].lower() in SIDES and not index.find(words[1]):
            words = [":".join(words)]
        yield from (Enrolled(line, model, word, gender) for word in words or [""])


def _folded(model: str) -> str:
    return composed(model).casefold()


def _respelled(rows: Iterable[Enrolled], models: Collection[str]) -> list[Enrolled]:
    """With their accents as the trials have them."""
    tried = {composed(model): model for model in models}
    return [
        row
        if row.model in models
        else row._replace(model=tried.get(composed(row.model), row.model))
        for row in rows
    ]


def _tried(
    path: Path, rows: Sequence[Enrolled], models: Collection[str], faults: Faults
) -> list[Enrolled]:
    """A list may have further models; but a misspelt one would lose a segment unseen."""
    others = {row.line: row.model for row in rows if row.model not in models}
    folded = {_folded(model): model for model in models}
    twins = [
        (line, f"the model {model!r} has no trial; did you mean {meant!r}?")
        for line, model in others.items()
        if (meant := folded.get(_folded(model)))
    ]
    faults += line_faults(path, twins)
    if others:
        first = min(others)
        message = "note: %s:%d: left out %d lines of models without trials, such as %r"
        log.info(message, path, first, len(others), others[first])
    return [row for row in rows if row.model in models]


def _unknown(path: Path, words: Iterable[tuple[int, str]], index: Index) -> Faults:
    message = "no single file or utterance is {!r}".format
    return line_faults(
        path, [(line, message(word)) for line, word in words if not index.find(word)]
    )
