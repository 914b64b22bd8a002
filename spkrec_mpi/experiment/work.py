"""Gets a run's tasks done, keeps the records of them, and makes damaged shards again."""

import logging
from collections import Counter
from collections.abc import Callable, Collection
from itertools import compress

from spkrec_mpi.errors import UserError
from spkrec_mpi.experiment.progress import run_with_progress
from spkrec_mpi.experiment.trace import Trace
from spkrec_mpi.parallel.plan import Plan
from spkrec_mpi.parallel.workers import Workers
from spkrec_mpi.report.folder import RunFolder
from spkrec_mpi.store import Damaged, Shard, is_damaged
from spkrec_mpi.usage import Usage

log = logging.getLogger(__name__)


MOST_MENDINGS = 2  # of one shard


class Work:
    def __init__(self, workers: Workers, folder: RunFolder, usage: Usage, start: float) -> None:
        self._workers, self._folder = workers, folder
        self.trace = Trace(folder.path / "trace.tsv", folder.token, start)
        self._usage, self._needed = usage, list[Shard]()

    def complete(self, plan: Plan, goals: Collection[Shard], announcement: str = "") -> None:
        self._folder.check_claim()
        self._needed = [task.shard for task in plan.needed(goals) if task.shard]
        self._usage.add(shard.key for shard in self._needed)
        missing = plan.missing(goals)
        if announcement:
            remark = "" if missing else ": everything is stored"
            log.info("%d %s%s", len(missing), announcement, remark)
        try:
            run_with_progress(missing, self._workers, self.trace.add, self._tick)
        finally:
            self.trace.flush()

    def mending[Result](self, compute: Callable[[], Result]) -> Result:
        """Starts `compute` again whenever it meets damaged shards, which are then missing."""
        met, checked = Counter[Shard](), set[Shard]()
        while True:
            try:
                return compute()
            except Damaged as damaged:
                found = set(damaged.args)
                if met:  # so there may be many, of which each start would meet only the first
                    checked.update(others := list(set(self._needed) - checked))
                    found.update(compress(others, self._workers.map(is_damaged, others)))
                met.update(found)
                for shard in found:
                    if met[shard] > MOST_MENDINGS:
                        raise UserError(
                            f"{shard.path}: damaged or gone each time that it is made; is the disk "
                            "sound, and do all hosts share it?"
                        ) from None
                    log.warning("warning: %s is damaged or gone, and is made again", shard.path)
                    shard.path.unlink(missing_ok=True)

    def _tick(self) -> None:
        self._folder.check_claim()
        self.trace.flush()
