"""Faults between a job and a corpus, each with the job's keys that it concerns."""

from collections.abc import Iterator, Sequence

from spkrec_mpi.data.corpus import Corpus
from spkrec_mpi.errors import suggestion
from spkrec_mpi.experiment.grid import Keys
from spkrec_mpi.experiment.job import Job, Recipe
from spkrec_mpi.report.conditions import ALL_TRIALS, MOST_VALUES, Column, Trials, terms
from spkrec_mpi.systems.mapping import MOST_CHANNELS
from spkrec_mpi.trained.description import DURATION


def named_columns(job: Job, recipes: Sequence[Recipe]) -> list[tuple[Keys, str]]:
    named = list[tuple[Keys, str]]((("report", "by"), Column.of(one).name) for one in job.report.by)
    for name, condition in job.report.conditions.items():
        named += [(("report", "conditions", name), column.name) for column, _ in terms(condition)]
    for keys, fusion in job.fusion_tables().items():
        names = (Column.of(one).name for one in fusion.measures)
        named += [((*keys, "measures"), name) for name in names if name != DURATION]
    for one in recipes:
        named += [(("cohort", "by"), one.cohort.by), (("mapping", "by"), one.mapping.by)]
        named += [(("split_by",), one.split_by)]
    return [(keys, name.lower()) for keys, name in dict.fromkeys(named) if name or "report" in keys]


def mismatches(job: Job, recipes: Sequence[Recipe], corpus: Corpus) -> Iterator[tuple[Keys, str]]:
    yield from _of_sets(job, corpus)
    named, is_sound = named_columns(job, recipes), True
    of_trials = [name for one in corpus.sets.values() for name in one.others.columns]
    for keys, name in named:
        columns = corpus.segments.columns + of_trials * (keys[0] == "report" or "measures" in keys)
        if name not in columns:
            is_sound = False
            yield keys, f"{corpus.segments.path} has no column {name!r}{suggestion(name, columns)}"
        elif keys == ("split_by",):
            for fault in _of_split(name, corpus):
                yield keys, f'{fault}; split_by = "" splits nothing'
        elif keys[0] == "mapping":
            count, needed = len(corpus.background_labels(name)), f"2 to {MOST_CHANNELS} values"
            if not 2 <= count <= MOST_CHANNELS:
                yield keys, f"the background needs {needed} of {name}, not {count}"
    if is_sound and job.task == "verify":
        yield from _of_report(job, corpus)


def _of_split(column: str, corpus: Corpus) -> Iterator[str]:
    if not corpus.has_labels(column):
        return
    trained = corpus.background_labels(column)
    for name in corpus.sets:
        models = corpus.model_labels(name, column).group_by("label").agg("model").sort("label")
        lacking = [(label, some) for label, some in models.rows() if label not in trained]
        for label, some in lacking[:5]:
            others = f" (one of {len(some):,})" if len(some) > 1 else ""
            who = f"the model {min(some)!r} of {name}{others}"
            if label is None:
                yield f"{who} has no single {column}"
            else:
                yield f"{who} has the {column} {label!r}, which no background segment has"


def _of_sets(job: Job, corpus: Corpus) -> Iterator[tuple[Keys, str]]:
    named: dict[Keys, str | None] = {("report", "thresholds"): job.report.thresholds}
    named |= {(*keys, "train"): one.train for keys, one in job.fusion_tables().items()}
    for keys, wanted in named.items():
        if wanted and wanted not in corpus.sets:
            yield keys, f"no set {wanted!r} among {', '.join(corpus.sets)}"
        elif wanted and not corpus.sets[wanted].has_both_classes:
            yield keys, f"{wanted} needs target and nontarget labels"


def _of_report(job: Job, corpus: Corpus) -> Iterator[tuple[Keys, str]]:
    sets = [Trials(corpus, name) for name in corpus.sets]
    by = job.report.by if job.report.conditions else ()
    taken = {ALL_TRIALS}.union(*(trials.subsets(by, {}) for trials in sets))
    for name, condition in job.report.conditions.items():
        if not any(len(trials.matching(condition)) for trials in sets):
            yield ("report", "conditions", name), "no trial meets it; values are compared as text"
        if name in taken:
            yield ("report", "conditions", name), "another condition has this name"
    for written in job.report.by:
        count = max(trials.labels(Column.of(written))[0].n_unique() for trials in sets)
        if count > MOST_VALUES:
            yield ("report", "by"), f"{written} has {count:,} values; the limit is {MOST_VALUES}"
