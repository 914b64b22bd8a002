"""Plans what a run keeps of its systems, so that they can be used on new audio."""

from collections.abc import Mapping
from functools import partial
from importlib.metadata import version

from spkrec_mpi.data.audio import MIX
from spkrec_mpi.experiment.inventory import Recording
from spkrec_mpi.experiment.job import Job, Recipe
from spkrec_mpi.experiment.layout import LEAST_COHORT, Division, Layout
from spkrec_mpi.experiment.measures import sides_of
from spkrec_mpi.experiment.planning import Planner, Results
from spkrec_mpi.experiment.results import Labelled, extract_nontarget_tail
from spkrec_mpi.parallel.plan import fingerprint
from spkrec_mpi.store import Shard, shards_of
from spkrec_mpi.trained.description import (
    EVERYONE,
    FORMAT_VERSION,
    Description,
    Detector,
    KeptFusion,
    KeptPartition,
    KeptSystem,
)
from spkrec_mpi.trained.recordings import mark_of


def describe(
    planner: Planner, job: Job, recipes: Mapping[str, Recipe], results: Results
) -> Description | None:
    if not job.keep_system:
        return None
    systems = {name: _system(planner, job, name, recipe) for name, recipe in recipes.items()}
    detectors = {}
    for name, system in systems.items():
        for column, labels in system.labels().items():
            if column not in detectors:
                mixtures = _plan_detector_mixtures(planner, recipes[name], column, labels)
                detectors[column] = Detector(system.analyses, mixtures)
    fusions = {
        name: KeptFusion(
            one.rule, job.inputs(one), sides_of(planner.corpus, one.measures), planner.learned[name]
        )
        for name, one in job.all_fusions().items()
    }
    dev = results[job.report.thresholds] if job.report.thresholds else {}
    return Description(
        FORMAT_VERSION,
        version("spkrec-mpi"),
        job.seed,
        job.report.costs,
        job.main,
        systems,
        fusions,
        detectors,
        {name: one.metrics for name, one in dev.items() if one.metrics},
        list(planner.layout.closed_set),
        planner.corpus.segments.rows["Channel"].drop_nulls().unique().to_list() == [MIX],
        {name: fingerprint(system).digest for name, system in systems.items()},
        _plan_nontarget_tails(planner, job, results),
    )


def _plan_detector_mixtures(
    planner: Planner, recipe: Recipe, column: str, labels: list[str]
) -> dict[str, Shard]:
    """Plan none if a label has few sessions: its mixture would fit only those speakers."""
    divisions = [Division(column, label) for label in labels]
    if min(map(planner.layout.count_sessions, divisions)) < LEAST_COHORT:
        return {}
    return {division.label: planner.streams.detector(recipe, division) for division in divisions}


def _plan_nontarget_tails(planner: Planner, job: Job, results: Results) -> dict[str, Shard]:
    """Plan what `identify` needs to set the thresholds of uncalibrated scores."""
    if not job.report.thresholds:
        return {}
    is_target = planner.corpus.sets[job.report.thresholds].key
    fusions = job.all_fusions()
    tails = {}
    for name, scores in results[job.report.thresholds].items():
        if name not in fusions or not fusions[name].rule.is_calibrated:
            call = partial(extract_nontarget_tail, Labelled(scores.scores, is_target))
            tails[name] = planner.plan.add("metrics", call)
    return tails


def background_marks(layout: Layout, recordings: Mapping[str, Recording]) -> dict[str, list[str]]:
    """By speaker: what tells enrolment that it was given their audio."""
    marks: dict[str, list[str]] = {speaker: [] for speaker in layout.speakers.values()}
    for segment, speaker in layout.speakers.items():
        if segment in recordings:
            marks[speaker].append(mark_of(recordings[segment].clip))
    return marks


def _system(planner: Planner, job: Job, name: str, recipe: Recipe) -> KeptSystem:
    used = [planner.layout.divisions(one, recipe.split_by) for one in job.sets]
    partitions = {
        division.label: _partition(planner, job, name, recipe, division)
        for division in sorted(set().union(*used))
    }
    columns = recipe.split_by.lower(), recipe.cohort.by.lower()
    analyses = planner.streams.analyses(recipe)
    return KeptSystem(analyses, recipe.system, *columns, recipe.cohort.top, partitions)


def _partition(
    planner: Planner, job: Job, name: str, recipe: Recipe, division: Division
) -> KeptPartition:
    if together := planner.trained_together(name, recipe):
        return KeptPartition(together, {}, [])
    layout, scorer = planner.layout, planner.scorer(name, recipe, division)
    trained = planner.trained(name, recipe, division)
    if layout.closed_set:
        models = scorer.enrol("enrolment", layout.closed_set)
        return KeptPartition(trained, {}, shards_of(models.values()))
    cohorts = {
        label: one for label, one in layout.cohorts(division, recipe).items() if one.is_usable
    }
    # Beside several labels' cohorts, everyone's is not worth enrolling unless a set needs it.
    sets = [one for one in job.sets if division in layout.divisions(one, recipe.split_by)]
    users = (layout.users(one, division, recipe) for one in sets)
    if len(cohorts) > 2 and not any(EVERYONE in one for one in users):
        del cohorts[EVERYONE]
    kept = {label: scorer.kept(one, recipe.system.norm) for label, one in cohorts.items()}
    return KeptPartition(trained, kept, [])
