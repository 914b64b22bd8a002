"""Writes scores in our form, or in another tool's."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from spkrec_mpi.arrays import Array
from spkrec_mpi.data.joining import WITH_SIDE, Joined
from spkrec_mpi.data.labels import GENDERS
from spkrec_mpi.data.table import label_column, spelled
from spkrec_mpi.data.trial_lists import IDS
from spkrec_mpi.errors import UserError
from spkrec_mpi.evaluation.corpus_columns import CorpusColumns
from spkrec_mpi.evaluation.output_file import OutputFile
from spkrec_mpi.evaluation.systems import read_systems, segments_beside

UNFIT = r'[\s"]'  # for ids in the forms whose cells are parted by blanks


class Form(NamedTuple):
    name: str
    task: Sequence[str]  # the words that begin a line of nist08
    threshold: float  # of its decisions
    underscores: bool

    @property
    def has_header(self) -> bool:
        return self.name in ("tsv", "nist")

    @property
    def ids(self) -> Sequence[str]:
        return IDS if self.name.startswith("nist") else IDS[:2]


def export_file(
    scores: Path,
    trials: Path | None,
    form: Form,
    out: Path,
    key_out: Path | None = None,
    columns: str = "",
    key_columns: str = "",
    replace: bool = False,
) -> int:
    """Returns the number of trials."""
    outputs = {OutputFile(out, "scores", [scores, trials], replace): _scores_in}
    if key_out:
        outputs[OutputFile(key_out, "key", [scores, trials], replace)] = _key_in
        if key_out.resolve() == out.resolve():
            raise UserError(
                f"{out}: cannot hold both the scores and the key; use another --key-out"
            )
    [join] = read_systems([scores], trials, columns, key_columns, needs=()).joins
    if key_out and not len(join.key.is_target):
        raise UserError(f"{join.key.path}: has no labels for --key-out; give a key with --trials")
    table = as_table(join, join.scores, labelled=form.name == "tsv" or bool(key_out))
    if form.name == "nist08" and "gender" not in table and trials and segments_beside(trials):
        table = table.with_columns(gender=CorpusColumns(trials).of_models("gender"))
    if form.underscores:
        table = _with_underscores(table, scores)
    if form.name != "tsv":
        table = _with_ids_of(form, table, scores)
    tables = {output: convert(form, table) for output, convert in outputs.items()}
    # Both files are checked before either is written.
    pending = [output for output in tables if output.needs_writing(tables[output], form.has_header)]
    for output in pending:
        output.write_table(tables[output], form.has_header)
    return len(table)


def as_table(join: Joined, scores: Array, labelled: bool) -> pl.DataFrame:
    """The ids and the score; and any conditions and label, after them."""
    names = dict.fromkeys([*join.key.columns, *join.scored.columns])
    table = spelled(join.key.words, {one: join.column(one) for one in names if one != "decision"})
    table = table.with_columns(score=pl.Series(scores + 0))  # which leaves no -0.0
    table = table.select(*(one for one in IDS if one in names), "score", pl.exclude(*IDS, "score"))
    has_labels = labelled and len(join.key.is_target)
    return table.with_columns(label_column(join.key.is_target)) if has_labels else table


def _with_underscores(table: pl.DataFrame, source: Path) -> pl.DataFrame:
    ids = [one for one in IDS if one in table.columns]
    for old in (table[name].unique().sort() for name in ids):
        new = old.str.replace_all(UNFIT, "_")
        if len(merged := new.filter(new.is_duplicated())):
            first, second, *_ = old.filter(new == merged[0])
            raise UserError(
                f"{source}: --underscores would merge {first!r} and {second!r}; rename one"
            )
    return table.with_columns(pl.col(ids).str.replace_all(UNFIT, "_"))


def _with_ids_of(form: Form, table: pl.DataFrame, source: Path) -> pl.DataFrame:
    fault, segment, ids = f"{source}: the form {form.name}", pl.col("segment"), form.ids
    if not {"model", "segment"} <= set(table.columns):
        raise UserError(f"{fault} needs the ids of models and tests")
    if "side" in ids and "side" not in table.columns:
        # Only after a colon, since names like take-a are no sides.
        pattern = "^" + WITH_SIDE.pattern.replace("[:_-]", ":") + "$"
        side = segment.str.extract(pattern, 2).str.to_lowercase().fill_null("a")
        table = table.with_columns(segment.str.replace(pattern, "$1"), side=side)
    elif "side" in table.columns and "side" not in ids and table["side"].n_unique() > 1:
        table = table.with_columns(segment=pl.concat_str(segment, "side", separator=":"))
    if len(repeated := table.select(ids).filter(pl.struct(ids).is_duplicated())):
        raise UserError(f"{fault} cannot tell apart the trials {repeated.row(0)}")
    is_unfit = pl.any_horizontal(pl.all().str.contains(UNFIT))
    if not form.has_header and len(unfit := table.select(ids).filter(is_unfit)):
        raise UserError(
            f"{fault} cannot hold the blanks or quotes in {unfit.row(0)}; "
            "add --underscores, and for a key with the same ids --trials KEY --key-out FILE"
        )
    return table


def _scores_in(form: Form, table: pl.DataFrame) -> pl.DataFrame:
    match form.name:
        case "tsv":
            return table
        case "nist":
            return table.select(modelid="model", segmentid="segment", side="side", LLR="score")
        case "kaldi":
            return table.select(*form.ids, "score")
        case "voxsrc":
            return table.select("score", *form.ids)
    if "gender" not in table.columns or table["gender"].has_nulls() or len(form.task) != 3:
        raise UserError(
            "nist08 needs three words in --task, and the models' genders; "
            "for those give --trials: NIST's index, or the trials.tsv of a corpus that has genders"
        )
    decision = pl.when(pl.col("score") >= form.threshold).then(pl.lit("t")).otherwise(pl.lit("f"))
    return table.select(
        *(pl.lit(word).alias(f"task {at}") for at, word in enumerate(form.task)),
        pl.col("gender").str.to_lowercase().replace(GENDERS),
        *form.ids,
        decision,
        "score",
    )


def _key_in(form: Form, table: pl.DataFrame) -> pl.DataFrame:
    match form.name:
        case "tsv":
            return table.drop("score")
        case "nist":
            return table.select(
                modelid="model", segmentid="segment", side="side", targettype="label"
            )
        case "voxsrc":
            return table.select((pl.col("label") == "target").cast(int), *form.ids)
    return table.select(*form.ids, "label")
