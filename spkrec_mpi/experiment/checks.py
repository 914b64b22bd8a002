"""Everything that can be found wrong before any work, reported together."""

import logging
from collections.abc import Callable
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

from spkrec_mpi.data.corpus import Corpus, read_corpus
from spkrec_mpi.errors import Faults
from spkrec_mpi.experiment.doubts import doubts, idle_settings
from spkrec_mpi.experiment.job import FUSION, Fusion, Job
from spkrec_mpi.experiment.jobfile import JobFile, Variant
from spkrec_mpi.experiment.measures import DURATION_COLUMNS
from spkrec_mpi.experiment.mismatches import mismatches, named_columns
from spkrec_mpi.features.frontend import AudioFrontEnd
from spkrec_mpi.parallel.workers import Spread

log = logging.getLogger(__name__)


class Checked(NamedTuple):
    job: Job  # with what depends on the corpus settled
    corpus: Corpus
    grids: dict[str, list[Variant]]


def check(
    file: JobFile, folder: Path | None, synthesise: Callable[[Job], Path], spread: Spread
) -> Checked:
    faults = Faults()
    job = corpus = grids = None
    with faults.gathering():
        job = file.job()
        grids = file.grids(job)
    if folder := folder or file.corpus:
        folder = folder.absolute()
    elif job and not job.synthetic:
        faults.append(f"{file.path}: names no corpus; give one with --corpus DIR")
    recipes = [one.recipe for variants in (grids or {}).values() for one in variants]
    background = not file.identifies or any(
        one.uses_ubm or not one.system.identifies_without_background for one in recipes
    )
    with faults.gathering():
        if source := folder or (synthesise(job) if job and job.synthetic else None):
            sets, audio = job.sets if job else (), file.needs_audio
            corpus = read_corpus(source, sets, file.identifies, background, spread, audio)
    analyses = job and any(isinstance(one, AudioFrontEnd) for one in job.features.values())
    if job and corpus and analyses and corpus.holds_features():
        file.take_ready_features(job)
        log.info("note: the corpus holds ready features, which replace the job's front ends")
        return check(file, folder, synthesise, spread)
    if job and corpus:
        faults += starmap(file.fault, mismatches(job, recipes, corpus))
        several = [keys for keys, values in file.axes.items() if len(values) > 1]
        if several and not dev_set(corpus):
            faults.append(file.fault(several[0], "choosing among values needs a labelled dev set"))
    faults.raise_any()
    assert job and corpus and grids
    place = {"corpus": folder, "synthetic": None if folder else job.synthetic}
    job = _settled(job, corpus).model_copy(update=place)
    used = {name for _, name in named_columns(job, recipes)}
    used.update(DURATION_COLUMNS if any(one.measures for one in job.all_fusions().values()) else ())
    for doubt in [*doubts(job, corpus, used), *idle_settings(job, grids)]:
        log.warning("%s", doubt)
    return Checked(job, corpus, grids)


def dev_set(corpus: Corpus) -> str | None:
    for name, one in corpus.sets.items():
        if name.lower() in ("dev", "identify-dev") and one.has_both_classes:
            return name
    return None


def _settled(job: Job, corpus: Corpus) -> Job:
    """With the sets that train each fusion and give the thresholds."""
    dev = job.fusion.train or (dev_set(corpus) if job.task == "verify" else None)
    made, fusions = {name for name, *_ in job.scorers()}, {}
    for name, one in (job.fusions | {FUSION: job.fusion}).items():
        fusions[name] = one = one.model_copy(update={"train": one.train or dev})
        if one.is_possible and made.issuperset(job.inputs(one)):
            made.add(name)
        elif one.kind != "none" and job.task == "verify":
            log.warning("warning: no %s, since there is no labelled set 'dev' to train it on", name)
            fusions[name] = Fusion(kind="none")
    report = job.report.model_copy(update={"thresholds": job.report.thresholds or dev})
    settled = {"sets": tuple(corpus.sets), "fusion": fusions.pop(FUSION), "fusions": fusions}
    return job.model_copy(update=settled | {"report": report})
