"""A run as the master sees it: check, plan, hand out what is missing, write the results."""

import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from spkrec_mpi.data.corpus import Corpus
from spkrec_mpi.data.segments import BACKGROUND
from spkrec_mpi.data.synthetic import is_whole, write_corpus
from spkrec_mpi.experiment.checks import Checked, check, dev_set
from spkrec_mpi.experiment.destination import check_same_corpus, list_run_files
from spkrec_mpi.experiment.inventory import Inventory, Recording
from spkrec_mpi.experiment.job import Job, Recipe
from spkrec_mpi.experiment.jobfile import JobFile, find_job
from spkrec_mpi.experiment.keeping import background_marks, describe
from spkrec_mpi.experiment.leaks import Leaks, check_leaks
from spkrec_mpi.experiment.locating import locate_segments
from spkrec_mpi.experiment.outputs import report_files, result_files, summarise
from spkrec_mpi.experiment.planning import Planner, Results
from spkrec_mpi.experiment.progress import run_with_progress
from spkrec_mpi.experiment.reporting import Reporting
from spkrec_mpi.experiment.tuning import Tuning
from spkrec_mpi.experiment.work import Work
from spkrec_mpi.logbook import get_warnings, log_to_file, record_warnings
from spkrec_mpi.parallel.plan import Plan, fingerprint
from spkrec_mpi.parallel.workers import Workers
from spkrec_mpi.report.folder import RUN_FILES, RunFolder
from spkrec_mpi.scoring.bounds import warn_if_unreachable
from spkrec_mpi.store import Damaged, Shard
from spkrec_mpi.trained.description import Description
from spkrec_mpi.trained.storage import SYSTEM, check_speakers_survive, save_system
from spkrec_mpi.usage import Usage

log = logging.getLogger(__name__)


class Experiment(NamedTuple):
    """What follows once each system's recipe is chosen."""

    results: Results
    reporting: Reporting
    kept: Description | None
    goals: list[Shard]


class Run:
    def __init__(
        self,
        job: Path,
        corpus: Path | None = None,
        out: Path | None = None,
        store: Path | None = None,
        overrides: Sequence[str] = (),
    ) -> None:
        self._file, self._corpus = JobFile(find_job(job), overrides), corpus
        folder = corpus or self._file.corpus
        self._title = folder.resolve().name if folder else "synthetic voices"
        self.out = out or Path("runs", f"{job.stem}-{self._title}" if folder else job.stem)
        self._store = (store or self.out / "store").absolute()
        if not out:
            check_same_corpus(self.out, folder)
        self._folder = RunFolder(self.out)
        self._folder.check_replaceable(RUN_FILES)
        self._usage = Usage(self._store, self.out, self._folder.token)

    @record_warnings()
    def execute(self, workers: Workers) -> dict[str, Any]:
        """Returns the content of `metrics.json`."""
        start = workers.clock()
        checked = self._check(workers, self._store)
        self._folder.check_replaceable(list_run_files(checked.job, bool(self._file.axes)))
        check_speakers_survive(self.out / SYSTEM, checked.job.task == "identify")
        self._folder.claim()
        log_to_file(self.out / "run.log")
        log.info("job %s on %s: %s", self._file.path, self._title, _size(checked.corpus))
        for line in workers.description:
            log.info("%s", line)
        work = Work(workers, self._folder, self._usage, start)
        lists, store = checked.corpus.segments.path.parent.resolve(), self._store.resolve()
        if lists.is_relative_to(store):  # synthetic voices
            self._usage.add([str(lists.relative_to(store))])
        summary = work.mending(partial(self._compute, checked, work))
        self._usage.supersede()
        log.info("finished in %.1f s; the results are in %s", workers.clock() - start, self.out)
        return summary

    def preview(self, workers: Workers) -> list[tuple[str, int, int]]:
        """Each stage with its numbers of tasks that are done and to run. Leaves nothing behind."""
        # Not in /tmp, which ranks on other nodes cannot see.
        folders = [self._store, *self._store.parents, Path()]
        near = next((one for one in folders if one.is_dir() and os.access(one, os.W_OK)), None)
        with TemporaryDirectory(prefix=".dry-run-", dir=near) as scratch:
            corpus = (checked := self._check(workers, Path(scratch))).corpus
            try:
                recordings = Inventory(self._store, corpus).recordings()
            except Damaged:  # or not computed yet
                inventory = Inventory(Path(scratch), corpus)
                run_with_progress(inventory.plan.missing(inventory.goals), workers)
                recordings = inventory.recordings()
            spans = locate_segments(
                checked,
                recordings,
                Planner(Plan(Path(scratch)), checked.job, corpus, recordings),
                lambda plan, goals: run_with_progress(plan.missing(goals), workers),
            )
        leaks = check_leaks(checked, spans)
        planner, tuning = self._plan(checked, recordings)
        try:
            recipes, _ = tuning.choose()
        except Damaged:
            recipes = tuning.first_recipes()
        goals = tuning.goals() + self._experiment(checked.job, planner, recipes, leaks).goals
        for task in planner.plan.missing(planner.streams.tables):
            task.call()  # which checks a file of embeddings
        missing = Counter(task.stage for task in planner.plan.missing(goals))
        needed = Counter(task.stage for task in planner.plan.needed(goals))
        return [(stage, count - missing[stage], missing[stage]) for stage, count in needed.items()]

    def _compute(self, checked: Checked, work: Work) -> dict[str, Any]:
        job, corpus, _ = checked
        inventory = Inventory(self._store, corpus)
        work.complete(inventory.plan, inventory.goals)
        planner, tuning = self._plan(checked, recordings := inventory.recordings())
        leaks = check_leaks(checked, locate_segments(checked, recordings, planner, work.complete))
        if tuning.goals():
            work.complete(planner.plan, tuning.goals(), "tasks to run for tuning")
        recipes, grid = tuning.choose()
        results, reporting, kept, goals = self._experiment(job, planner, recipes, leaks)
        work.complete(planner.plan, goals, "tasks to run")
        for name, learned in planner.learned.items():
            if learned:
                warn_if_unreachable(name, learned.read(), job.report.costs.threshold)

        summary = summarise(job, self._title, corpus, results, reporting, grid, get_warnings())
        resolved = self._file.resolved(job)
        files = result_files(corpus, results, reporting, grid, resolved)
        if job.report.page:
            trace = work.trace.of(planner.plan.needed(tuning.goals() + goals))
            title = f"{self._file.path.stem} on {self._title}"
            files |= report_files(title, summary, reporting, trace, resolved)
        self._folder.check_claim()
        save_system(kept, background_marks(planner.layout, recordings), self.out / SYSTEM)
        self._folder.publish(files, summary := summary | {"files": list(files)})
        return summary

    def _check(self, workers: Workers, writable: Path) -> Checked:
        def synthesise(job: Job) -> Path:
            assert job.synthetic
            write = partial(write_corpus, job.synthetic, job.seed)
            name = Path("synthetic", fingerprint(write).digest)
            if is_whole(job.synthetic, self._store / name):
                return self._store / name
            if writable == self._store:
                self._folder.claim()
                self._usage.add([str(name)])
            log.info("making synthetic voices")
            write(writable / name, workers.map)
            return writable / name

        return check(self._file, self._corpus, synthesise, workers.map)

    def _plan(
        self, checked: Checked, recordings: Mapping[str, Recording]
    ) -> tuple[Planner, Tuning]:
        job, corpus, grids = checked
        planner = Planner(Plan(self._store), job, corpus, recordings)
        return planner, Tuning(planner, job, grids, dev_set(corpus))

    def _experiment(
        self, job: Job, planner: Planner, recipes: Mapping[str, Recipe], leaks: Leaks
    ) -> Experiment:
        results = planner.experiment(recipes)
        reporting = Reporting(planner.plan, job, planner.corpus, results, self._title, leaks)
        kept = describe(planner, job, recipes, results)
        return Experiment(results, reporting, kept, reporting.goals() + fingerprint(kept).shards)


def _size(corpus: Corpus) -> str:
    sets = (f"{len(one.trials):,} trials in {name}" for name, one in corpus.sets.items())
    trained = len(corpus.segments.rows.filter(BACKGROUND))
    others = len(corpus.segments.rows) - trained
    return ", ".join([f"{trained:,} background and {others:,} other segments", *sets])
