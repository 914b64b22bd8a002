"""The tasks whose needs are met, those with the costliest chain from them on first."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from spkrec_mpi.arrays import Arrays
from spkrec_mpi.parallel.plan import Call, Task


class Queue:
    def __init__(self, tasks: Sequence[Task]) -> None:
        self._users: dict[Task, list[Task]] = {task: [] for task in tasks}
        self._unmet: dict[Task, int] = defaultdict(int)
        self._sums: dict[Task, OrderedSum] = {}
        for task in tasks:
            for need in filter(self._users.__contains__, task.needs):
                self._users[need].append(task)
                self._unmet[task] += 1
            if addends := [need for need in task.needs if not need.shard]:
                self._sums[task] = OrderedSum(addends)
        self._ranks: dict[Task, tuple[float, int]] = {}
        for position, task in reversed(list(enumerate(tasks))):
            later = min((self._ranks[user][0] for user in self._users[task]), default=0)
            self._ranks[task] = later - task.cost, position
        self._bundles: dict[str | Task, list[Task]] = defaultdict(list)
        for task in sorted(tasks, key=self._ranks.__getitem__):
            self._bundles[task.source.key if task.source else task].append(task)
        firsts = (bundle[0] for bundle in self._bundles.values())
        self.ready = [(self._ranks[task], task) for task in firsts if not self._unmet[task]]

    def pop(self) -> list[Task]:
        """The next task, and those that share its source."""
        _, task = heapq.heappop(self.ready)
        return self._bundles[task.source.key if task.source else task]

    def call(self, task: Task) -> Call:
        return partial(task.call, self._sums.pop(task).total) if task in self._sums else task.call

    def finish(self, task: Task, result: Arrays) -> None:
        for user in self._users[task]:
            if not task.shard:
                self._sums[user].add(task, result)
            self._unmet[user] -= 1
            if not self._unmet[user]:
                heapq.heappush(self.ready, (self._ranks[user], user))

    def keep_only(self, stage: str) -> None:
        self.ready = sorted(entry for entry in self.ready if entry[1].stage == stage)


class OrderedSum:
    """Adds results in the plan's order, however they arrive: rounding depends on the order."""

    def __init__(self, addends: Sequence[Task]) -> None:
        self._awaited = list(reversed(addends))
        self._early: dict[Task, Arrays] = {}
        self.total: Arrays = {}

    def add(self, addend: Task, result: Arrays) -> None:
        self._early[addend] = result
        while self._awaited and self._awaited[-1] in self._early:
            term = self._early.pop(self._awaited.pop())
            self.total = {name: self.total.get(name, 0) + array for name, array in term.items()}
