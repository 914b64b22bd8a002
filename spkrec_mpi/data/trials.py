"""Enrolment, trial and identification lists."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import polars as pl

from spkrec_mpi.arrays import Array
from spkrec_mpi.data.labels import is_target
from spkrec_mpi.data.segments import BACKGROUND
from spkrec_mpi.data.table import LINE, Table, read_table
from spkrec_mpi.errors import Faults, is_misspelling

IDENTIFY = "identify"
MOST_IDENTIFICATION_TRIALS = 10**8


@dataclass(frozen=True)
class TrialSet:
    enrolment: pl.DataFrame  # model, segment
    trials: pl.DataFrame  # model, segment and the boolean `target`, which is null without a key
    enrolment_list: Table  # the rows of `enrolment`, with their lines
    trial_list: Table  # likewise of `trials`; of an identification, only the target trials
    others: pl.DataFrame = field(default_factory=pl.DataFrame)  # the trials' further columns
    untried: pl.DataFrame = field(default_factory=pl.DataFrame)  # enrolment rows without trials

    @cached_property
    def key(self) -> Array:
        return self.trials["target"].to_numpy()

    @property
    def models(self) -> list[str]:
        return self.enrolment["model"].unique().sort().to_list()

    @property
    def truth(self) -> Array:
        """Each test's speaker, in a set that tries every test against all models in order."""
        return self.key.reshape(-1, len(self.models)).argmax(1)

    @cached_property
    def has_both_classes(self) -> bool:
        return self.trials["target"].drop_nulls().n_unique() == 2


def read_trial_set(folder: Path, segments: Table | None, faults: Faults) -> TrialSet | None:
    enrolment = _read_pairs(folder / "enrol.tsv", "enrolment", segments, faults)
    if trials := _read_pairs(folder / "trials.tsv", "trial", segments, faults):
        trials = _with_targets(trials, faults)
    if not (enrolment and trials):
        return None
    if (respelled := _matched(trials, "model", enrolment, faults)) is not trials:
        faults += (trials := respelled).repeats("trial", "model", "segment")
    tried = enrolment.rows.join(trials.rows, on="model", how="semi")
    own = ["model", "segment", "target"]
    others = trials.rows.drop(LINE, "label", *own)
    return TrialSet(
        enrolment=tried.select("model", "segment"),
        trials=trials.rows.select(own),
        enrolment_list=Table(enrolment.path, tried.select(LINE, "model", "segment").sort(LINE)),
        trial_list=Table(trials.path, trials.rows.select(LINE, *own)),
        others=others,
        untried=enrolment.rows.join(tried, on="model", how="anti").select(LINE, "model"),
    )


def read_identification(
    folder: Path, names: Sequence[str], segments: Table | None, faults: Faults
) -> dict[str, TrialSet]:
    """Sets that try each test, in its list's order, against all speakers in sorted order."""
    enrolment = _read_pairs(folder / "enrol.tsv", "enrolment", segments, faults)
    if enrolment and enrolment.rows["model"].n_unique() < 2:
        faults.append(f"{enrolment.path}: identification needs at least two models")
    parts = [name.removeprefix(f"{IDENTIFY}-") for name in names]
    sets = {}
    for part in parts or (["dev", "test"] if (folder / "dev.tsv").exists() else ["test"]):
        tests = _read_pairs(folder / f"{part}.tsv", "test", segments, faults, who="speaker")
        if not (enrolment and tests):
            continue
        tests = _matched(tests, "speaker", enrolment, faults, among="model")
        models = enrolment.rows.select(pl.col("model").unique().sort())
        if len(models) * len(tests.rows) > MOST_IDENTIFICATION_TRIALS:
            faults.append(f"{tests.path}: over {MOST_IDENTIFICATION_TRIALS:,} tests times models")
            continue
        every = tests.rows.select("speaker", "segment").join(
            models, how="cross", maintain_order="left_right"
        )
        trials = every.select("model", "segment", target=pl.col("model") == pl.col("speaker"))
        targets = tests.rows.select(LINE, "segment", model="speaker", target=pl.lit(True))
        sets[f"{IDENTIFY}-{part}"] = TrialSet(
            enrolment.rows.select("model", "segment"), trials, enrolment, Table(tests.path, targets)
        )
    return sets


def _read_pairs(
    path: Path, what: str, segments: Table | None, faults: Faults, who: str = "model"
) -> Table | None:
    with faults.gathering():
        table = read_table(path, [who, "segment"], {"label": ("target", "key", "targettype")})
        faults += table.blanks(who) + table.blanks("segment")
        if segments:
            table = _matched(table, "segment", segments, faults)
            faults += _leaks(table, segments)
        faults += table.repeats(what, *(["segment"] if who == "speaker" else [who, "segment"]))
        return table
    return None


def _with_targets(trials: Table, faults: Faults) -> Table:
    for name in trials.columns:
        if is_misspelling(name, "label"):
            faults.append(f"{trials.path}: unknown column {name!r}; did you mean 'label'?")
    label = pl.col("label")
    meanings = {word: is_target(word) for word in trials.rows["label"].drop_nulls().unique()}
    meaning = label.replace_strict(meanings, default=None, return_dtype=pl.Boolean)
    trials = trials.with_columns(meaning.alias("target"))
    faults += trials.faults(
        pl.col("target").is_null() & label.is_not_null().any(),
        lambda row: f"the label is {row['label'] or ''!r}; expected target or nontarget",
    )
    return trials


def _matched(table: Table, column: str, source: Table, faults: Faults, among: str = "") -> Table:
    """With the source's spelling, where only the coding of accents differs."""
    known = source.rows[among or column].drop_nulls().unique(maintain_order=True)
    is_known = pl.col(column).is_in(known.implode())
    if table.rows.select(is_known.all()).item():
        return table
    spellings = dict(zip(known.str.normalize(), known, strict=True))
    respelled = pl.col(column).str.normalize().replace(spellings)
    table = table.with_columns(pl.when(is_known).then(column).otherwise(respelled))

    def message(name: str) -> str:
        alike = known.filter(known.str.to_lowercase() == name.lower())
        hint = f"; did you mean {alike[0]!r}?" if len(alike) else ""
        return f"unknown {column} {name!r}: it is not in {source.path.name}{hint}"

    wrong = ~is_known & pl.col(column).is_first_distinct()
    faults += table.faults(wrong, lambda row: message(row[column]))
    return table


def _leaks(table: Table, segments: Table) -> list[str]:
    """Speakers who are evaluated and also trained on, each at the first line that uses them."""
    speakers = segments.rows.select(LINE, "segment", "part", pl.col("speaker").str.normalize())
    trained = speakers.filter(BACKGROUND).group_by("speaker").agg(Trained=pl.col(LINE).min())
    leaked = speakers.select("segment", "speaker").join(trained, on="speaker")
    rows = table.rows.select(LINE, "segment").join(leaked, on="segment", maintain_order="left")
    return Table(table.path, rows).faults(
        pl.col("speaker").is_first_distinct(),
        lambda row: (
            f"speaker {row['speaker']!r} of segment {row['segment']!r} is also in the background "
            f"data ({segments.path.name}:{row['Trained']})"
        ),
    )
