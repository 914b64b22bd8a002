"""What is allowed in a corpus or a job, and yet may not be what its maker meant."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import polars as pl

from spkrec_mpi.data.corpus import Corpus
from spkrec_mpi.data.segments import other_columns
from spkrec_mpi.data.table import LINE
from spkrec_mpi.data.trials import IDENTIFY, TrialSet
from spkrec_mpi.errors import MOST_NAMED
from spkrec_mpi.experiment.job import Job, Recipe
from spkrec_mpi.experiment.jobfile import Variant
from spkrec_mpi.systems.vectors import VectorSystem

LEAST_DEV_SPEAKERS = 20


def doubts(job: Job, corpus: Corpus, used: Collection[str]) -> Iterator[str]:
    if unused := [name for name in other_columns(corpus.segments) if name not in used]:
        yield f"note: these columns of segments.tsv have no effect: {', '.join(unused)}"
    if job.split_by and not corpus.has_labels(job.split_by):
        yield f"warning: no segment has a {job.split_by}, so split_by has no effect"
    folders = {path.parent.name for path in corpus.segments.path.parent.glob("*/*.[ct]sv")}
    if job.task == "verify" and (unread := sorted(folders - {*corpus.sets, IDENTIFY})):
        yield f"note: these folders hold lists but are not scored: {', '.join(unread)}"
    yield from _describe_unused_rows(corpus)
    speakers = corpus.segments.rows.select("segment", "speaker")
    trains = {one.train for one in job.all_fusions().values()} | {job.report.thresholds}
    for name, one in corpus.sets.items():
        for count, what in _oddities(one, speakers):
            if count:
                yield f"warning: {name}: {count:,} {what}"
        if name in trains and (count := _speaker_count(one, speakers)) < LEAST_DEV_SPEAKERS:
            yield (
                f"warning: {name} has {count} speakers, too few to calibrate or fuse on: ratios "
                f"and thresholds may be far off for others. It takes {LEAST_DEV_SPEAKERS} or more"
            )
        if not one.has_both_classes:
            yield f"warning: {name} gets no metrics: it needs target and nontarget labels"


def _describe_unused_rows(corpus: Corpus) -> Iterator[str]:
    """A part that is named after a set may well have spare rows, which deserve only a note."""
    parts = corpus.unused_rows.group_by("part").agg(pl.len(), pl.col(LINE).min())
    parts = parts.sort(LINE)
    directories = corpus.segments.path.parent.glob("*/trials.tsv")
    set_names = {path.parent.name.lower() for path in directories}
    for part, row_count, line in parts.head(MOST_NAMED).iter_rows():
        level = "note" if part in set_names else "warning"
        yield (
            f"{level}: segments.tsv:{line}: {row_count:,} rows with the part {part!r} are not "
            "used, since they are not background and no scored list names them"
        )
    if len(parts) > MOST_NAMED:
        row_count = parts["len"][MOST_NAMED:].sum()
        yield f"warning: segments.tsv: {row_count:,} rows with further parts are not used either"
    for name, trial_set in corpus.sets.items():
        if len(trial_set.untried):
            line, model = trial_set.untried.sort(LINE).row(0)
            yield (
                f"warning: {name}/enrol.tsv:{line}: {len(trial_set.untried):,} rows are not used, "
                f"since their models have no trials, such as {model!r}"
            )


def idle_settings(job: Job, grids: Mapping[str, Sequence[Variant]]) -> Iterator[str]:
    """Those that bear on none of a system's scores."""
    scorers = job.scorers()
    if unused := job.features.keys() - {one for *_, features in scorers for one in features}:
        yield f"warning: no system uses the front end {', '.join(sorted(unused))}"
    for system in job.systems:
        recipes = [one.recipe for name, own, _ in scorers if own == system for one in grids[name]]
        changed = set().union(*(one.system.model_dump(exclude_defaults=True) for one in recipes))
        if idle := sorted(changed.intersection(*map(_idle, recipes))):
            yield f"warning: systems.{system}: its vectors do not depend on {', '.join(idle)}"


def _idle(recipe: Recipe) -> set[str]:
    if not isinstance(recipe.system, VectorSystem):
        return set()
    if recipe.is_embedded:
        return {"vectors", "ivector", "widening", "relevance", "variances"}
    return {"ivector"} if recipe.system.vectors == "supervector" else {"relevance", "variances"}


def shares_tests(corpus: Corpus, name: str, other: str | None) -> bool:
    if not other:
        return False
    tests, others = (corpus.sets[one].trials["segment"].unique() for one in (name, other))
    return tests.is_in(others.implode()).any()


def _speaker_count(one: TrialSet, speakers: pl.DataFrame) -> int:
    """Of its models. One without a known speaker counts as a speaker."""
    enrolled = one.enrolment.join(speakers, on="segment")
    return enrolled.select(pl.coalesce("speaker", "model").n_unique()).item()


def _oddities(one: TrialSet, speakers: pl.DataFrame) -> Iterator[tuple[int, str]]:
    enrolled = one.enrolment.join(speakers, on="segment").select("model", owner="speaker").unique()
    enrolled = enrolled.drop_nulls()
    mixed = pl.col("model").is_duplicated()
    yield enrolled.filter(mixed)["model"].n_unique(), "models are enrolled on several speakers"
    trials = one.trials.join(speakers, on="segment").join(enrolled.filter(~mixed), on="model")
    contrary = trials.filter((pl.col("speaker") == pl.col("owner")) != pl.col("target"))
    yield len(contrary), "labels contradict the speakers in segments.tsv"
