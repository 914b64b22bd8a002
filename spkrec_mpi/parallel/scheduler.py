"""Hands ready tasks to free workers."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from spkrec_mpi.arrays import Arrays
from spkrec_mpi.errors import Faults, Stopped
from spkrec_mpi.parallel import stopping
from spkrec_mpi.parallel.plan import Call, Source, Task
from spkrec_mpi.parallel.queue import Queue
from spkrec_mpi.parallel.workers import Worker, Workers
from spkrec_mpi.store import Damaged, Shard

log = logging.getLogger(__name__)

GRACE = 5.0  # seconds after a fault, in which its stage may find more and running tasks may finish
TICK = 1.0  # seconds between looks at anything but the tasks
STALLED = 60.0  # seconds, and
STALLED_FACTOR = 5  # times the longest task of the stage so far


class Done(NamedTuple):
    task: Task
    worker: Worker
    start: float  # on the workers' clock
    seconds: float


def run_tasks(
    tasks: Sequence[Task],
    workers: Workers,
    finished: Callable[[Done], None],
    tick: Callable[[], None] = lambda: None,
) -> None:
    """Runs `tasks`, of which each comes after those it needs.

    Where inputs are `Damaged`, it raises that once everything else is done.
    """
    queue, watch = Queue(tasks), Watch(workers, tick)
    faults, damaged, deadline = Faults(), set[Shard](), math.inf
    while workers.clock() < deadline:
        while queue.ready and workers.idle and not stopping.is_requested:
            bundle = queue.pop()
            work = [(queue.call(task), task.shard) for task in bundle]
            workers.start(bundle, partial(_perform_all, work, bundle[0].source))
        if not workers.busy:
            break
        if ended := workers.wait(TICK):
            (bundle, worker, start), future = ended
            if isinstance(error := future.exception(), Damaged):
                damaged.update(error.args)
                continue
            with faults.gathering():
                for task, (addend, seconds) in zip(bundle, future.result(), strict=True):
                    finished(Done(task, worker, start, seconds))
                    watch.note(task, seconds)
                    start += seconds
                    if not faults:
                        queue.finish(task, addend)
            if faults and deadline == math.inf:
                deadline = workers.clock() + GRACE
                queue.keep_only(bundle[0].stage)
        watch.look()
    faults.raise_any()
    if queue.ready:
        raise Stopped
    if damaged:
        raise Damaged(*damaged)


class Watch:
    """Names a task that takes far longer than its kind, and again whenever its time has doubled."""

    def __init__(self, workers: Workers, tick: Callable[[], None]) -> None:
        self._workers, self._tick, self._looked = workers, tick, workers.clock()
        self._longest: dict[str, float] = defaultdict(float)
        self._named: dict[Task, float] = {}

    def note(self, task: Task, seconds: float) -> None:
        self._longest[task.stage] = max(self._longest[task.stage], seconds)

    def look(self) -> None:
        if (now := self._workers.clock()) < self._looked + TICK:
            return
        self._looked = now
        self._tick()
        for bundle, worker, start in self._workers.busy.values():
            task, usual = bundle[0], sum(self._longest[one.stage] for one in bundle)
            if now - start > max(STALLED, STALLED_FACTOR * usual, 2 * self._named.get(task, 0)):
                self._named[task] = now - start
                where = task.stage, task.key, now - start, worker.host, worker.number
                log.warning(
                    "warning: %s: %s is still running after %.0f s on %s, worker %d", *where
                )


def _perform_all(
    work: Sequence[tuple[Call, Shard | None]], source: Source | None
) -> list[tuple[Arrays, float]]:
    shared = [source.make()] if source else []
    return [_perform(partial(call, *shared), shard) for call, shard in work]


def _perform(call: Call, shard: Shard | None) -> tuple[Arrays, float]:
    start, addend = time.perf_counter(), None
    if not shard:
        addend = call()
    elif not shard.path.exists():  # another run on the same store may have been quicker
        shard.write(call())
    return addend or {}, time.perf_counter() - start
