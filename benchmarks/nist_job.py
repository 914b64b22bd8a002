"""A job in the shape of the NIST 2006 core test, whose features are generated into the store."""

import argparse
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.data.audio import Clip, Facts
from spkrec_mpi.models.gmm import Gmm
from spkrec_mpi.parallel.batches import seed_of
from spkrec_mpi.parallel.launch import launch
from spkrec_mpi.parallel.plan import Plan
from spkrec_mpi.parallel.workers import Workers
from spkrec_mpi.store import Shard, pack
from spkrec_mpi.usage import Usage

SECONDS, FRAMES, DIMS, GAUSSIANS = 120, 12_000, 41, 512
COHORT, BACKGROUND = 225, 900
JOB = f"""
features.mfcc.kind = "mfcc"
ubm.components = {GAUSSIANS}
systems.gmm = {{ kind = "gmm-ubm", norm = "t" }}
systems.sklr = {{ kind = "sklr", norm = "t" }}
cohort.size = {COHORT}
fusion.kind = "none"
"""


class Size(NamedTuple):
    models: int
    tests: int
    trials: int


SIZES = {"tenth": Size(82, 370, 5145), "whole": Size(816, 3700, 51_448)}


def write_lists(folder: Path, size: Size) -> None:
    """Each test is tried against some 14 models, drawn at random."""
    random = np.random.default_rng(0)
    segments = [f"b{at} job.toml b{at % COHORT} {at} background" for at in range(BACKGROUND)]
    segments += [f"m{at} job.toml s{at} m eval" for at in range(size.models)]
    segments += [f"t{at} job.toml s{at % size.models} t eval" for at in range(size.tests)]
    shares = np.array_split(range(size.trials), size.tests)
    trials = [
        f"m{model} t{test}"
        for test, share in enumerate(shares)
        for model in random.choice(size.models, len(share), replace=False)
    ]
    lists = {
        "segments.tsv": ["segment path speaker session part", *segments],
        "core/enrol.tsv": ["model segment", *(f"m{at} m{at}" for at in range(size.models))],
        "core/trials.tsv": ["model segment", *trials],
        "job.toml": [JOB],
    }
    (folder / "core").mkdir(parents=True, exist_ok=True)
    for name, lines in lists.items():
        (folder / name).write_text("\n".join(lines))


def world() -> Gmm:
    from benchmarks.stages import generated_ubm  # slow to load, and the timed job has no use for it

    return generated_ubm(np.random.default_rng(0))


def speech(gmm: Gmm, segment: str) -> Array:
    random = np.random.default_rng(seed_of(segment))
    means = np.float32(gmm.means + random.normal(0, 0.1, gmm.means.shape))
    drawn = random.choice(GAUSSIANS, FRAMES, p=gmm.weights)
    return means[drawn] + np.sqrt(gmm.variances, dtype="f")[drawn] * random.standard_normal(
        (FRAMES, DIMS), "f"
    )


def write_features(order: tuple[Shard, list[str]]) -> None:
    gmm, (shard, segments) = world(), order
    shard.write(pack([{"frames": speech(gmm, segment)} for segment in segments]))


def plan_job(folder: Path) -> tuple[Plan, list[Shard], list[Shard]]:
    """The plan, its UBM and its scores. No audio is opened: the lists name a stand-in."""
    from spkrec_mpi.data.corpus import read_corpus  # the workers need none of these
    from spkrec_mpi.experiment.inventory import Recording
    from spkrec_mpi.experiment.jobfile import JobFile
    from spkrec_mpi.experiment.planning import Planner

    job, corpus = JobFile(folder / "job.toml").job(), read_corpus(folder)
    recordings = {
        one: Recording(Clip("", digest=one), SECONDS, Facts(SECONDS))
        for one in corpus.segments.rows["segment"]
    }
    planner = Planner(plan := Plan(folder.parent / "store"), job, corpus, recordings)
    results = planner.experiment({name: job.recipe(*rest) for name, *rest in job.scorers()})
    scores = [one.scores for one in results["core"].values()]
    ubms = [task.shard for task in plan.needed(scores) if task.stage.endswith("EM") and task.shard]
    return plan, ubms[-1:], scores


def master(folder: Path, phase: str, workers: Workers) -> None:
    from spkrec_mpi.experiment.work import Work
    from spkrec_mpi.report.folder import RunFolder

    plan, ubm, scores = plan_job(folder)
    if phase == "features":
        tasks = [task for task in plan.missing(scores) if task.source]
        orders = [(one.shard, [clip.digest for clip in one.source.make.args[0]]) for one in tasks]
        workers.map(write_features, orders)
        return
    (out := RunFolder(folder / phase)).claim()
    work = Work(workers, out, Usage(folder.parent / "store", out.path, out.token), workers.clock())
    work.complete(plan, ubm if phase == "ubm" else scores)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("phase", choices=["features", "ubm", "scores"])
    arguments = parser.parse_args()
    sys.exit(
        launch(
            partial(master, arguments.folder.absolute(), arguments.phase),
            "spkrec_mpi.experiment.steps",
        )
    )
