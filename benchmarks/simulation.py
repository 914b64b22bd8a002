"""Replays a trace through the real scheduler, on workers that only exist as times."""

import heapq
import pickle
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from itertools import count
from pathlib import Path
from typing import Any

from spkrec_mpi.experiment.progress import run_with_progress
from spkrec_mpi.experiment.trace import Trace
from spkrec_mpi.parallel.plan import Task
from spkrec_mpi.parallel.workers import LONGEST_PAUSE, Errand, Worker, Workers


class SimulatedWorkers(Workers):
    """The master's own work, pickling included, takes the time that it really takes here."""

    def __init__(
        self, workers: int, seconds: Mapping[str, float], costs: Mapping[str, float]
    ) -> None:
        super().__init__([Worker(at, "", lambda _: Future()) for at in range(workers)], [])
        self._seconds, self._costs, self._order = seconds, costs, count()
        self._ends: list[tuple[float, int, Future[Any]]] = []
        self._idle_since = [0.0] * workers
        self._ahead = -time.perf_counter()

    def clock(self) -> float:  # type: ignore[override]
        return time.perf_counter() + self._ahead

    def start(self, label: Any, call: Callable[[], object]) -> None:
        message, worker = pickle.dumps(call), self.idle.pop()
        now = self.clock() + self._costs["handling"]
        pickle.loads(message)
        unpickling = self.clock() + self._costs["handling"] - now
        sleep = min((now - self._idle_since[worker.number]) / 8, LONGEST_PAUSE)
        results = [({}, self._seconds[task.key]) for task in label]
        end = (
            now
            + sleep / 2
            + unpickling
            + self._costs["round_trip"]
            + sum(one for _, one in results)
        )
        (future := Future[Any]()).set_result(results)
        self.busy[future], self._idle_since[worker.number] = Errand(label, worker, now), end
        heapq.heappush(self._ends, (end, next(self._order), future))
        self._ahead = now - time.perf_counter()

    def wait(self, seconds: float) -> tuple[Errand, Future[Any]]:
        end, _, future = heapq.heappop(self._ends)
        self._ahead += max(end - self.clock(), 0)
        self.idle.append(self.busy[future].worker)
        return self.busy.pop(future), future


def replay(
    tasks: Sequence[Task], workers: int, seconds: Mapping[str, float], costs: Mapping[str, float]
) -> float:
    """The seconds from the first task to the last."""
    simulated = SimulatedWorkers(workers, seconds, costs)
    run_with_progress(tasks, simulated, Trace(Path("unwritten"), "", 0).add)
    return simulated.clock()
