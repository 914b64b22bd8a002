"""Faults between the tables of a job, each with the keys that it concerns."""

from collections.abc import Iterator

from spkrec_mpi.errors import suggestion
from spkrec_mpi.experiment.grid import Keys
from spkrec_mpi.experiment.job import FUSION, Fusion, Job
from spkrec_mpi.features.frontend import Embeddings


def contradictions(job: Job) -> Iterator[tuple[Keys, str]]:
    taken: set[str] = {FUSION}
    named = [(("systems", system), name) for name, system, _ in job.scorers()]
    for keys, name in [*named, *((("fusions", name), name) for name in job.fusions)]:
        if name.lower() in taken or (keys[0] == "fusions" and name in job.systems):
            yield keys, f"the name {name!r} is taken by other scores"
        taken.add(name.lower())
    for name in job.systems:
        yield from _of_system(job, name)

    known = [name for _, name in named]
    for table, fusion in job.fusion_tables().items():
        yield from _of_fusion(job, table, fusion, known)
        known += [str(table[-1])] * (fusion.kind != "none")
    if job.task == "identify":
        if job.split_by:
            yield ("split_by",), "identification compares all speakers, so it cannot split them"
        for key in ("thresholds", "conditions"):
            if getattr(job.report, key):
                yield ("report", key), "identification has none"
        for key in ("train", "measures"):
            if getattr(job.fusion, key):
                yield (FUSION, key), "identification has no fusion"
        if job.fusions:
            yield ("fusions",), "identification has no fusion"


def _of_system(job: Job, name: str) -> Iterator[tuple[Keys, str]]:
    system = job.systems[name]
    for one in system.features:
        if one not in job.features:
            message = f"unknown front end {one!r}{suggestion(one, job.features)}"
            yield ("systems", name, "features"), message
    used = [job.features[one] for one in job.features_of(system) if one in job.features]
    if system.join != "none" and len({one.timing for one in used}) > 1:
        message = "joined front ends need the same rate, window_ms, shift_ms, speech and non_speech"
        yield ("systems", name, "join"), message
    if system.join == "vectors" and not system.takes_vectors:
        yield ("systems", name, "join"), "this kind has no vectors; it can join 'frames'"
    embedded = any(isinstance(one, Embeddings) for one in used)
    if embedded and system.join != "none" and len(used) > 1:
        yield ("systems", name, "join"), "embeddings differ in scale, so fuse their scores instead"
    if embedded and not system.takes_vectors:
        yield ("systems", name), "embeddings are for the kinds cosine, plda, svm and sklr"


def _of_fusion(
    job: Job, keys: Keys, fusion: Fusion, known: list[str]
) -> Iterator[tuple[Keys, str]]:
    if fusion.weights and (fusion.kind != "weighted" or fusion.systems):
        yield (*keys, "weights"), "they are for the kind 'weighted', in place of its systems"
    if fusion.measures and fusion.kind not in ("logistic", "none"):
        yield (*keys, "measures"), "they are for the kind 'logistic'"
    if fusion.weights and not any(fusion.weights.values()):
        yield (*keys, "weights"), "they are all zero"
    for name in job.inputs(fusion):
        if name not in known:
            hint = suggestion(name, known) or f" among {', '.join(known)}"
            yield (*keys, "weights" if fusion.weights else "systems"), f"no scores {name!r}{hint}"
