"""A graph of tasks, each named by a hash of its step's version and its arguments."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spkrec_mpi.arrays import Arrays
from spkrec_mpi.settings import Settings
from spkrec_mpi.store import Item, Shard
from spkrec_mpi.type_tags import get_type_tag

type Call = partial[Arrays]

OVERHEAD = 50  # what any task costs
PLAIN_TYPES = frozenset([str, int, float, bool, type(None)])


class StepId(NamedTuple):
    name: str  # the step's directory in the store
    version: int


STEP_IDS: dict[Callable[..., Any], StepId] = {}


def step[Function: Callable[..., Any]](name: str, version: int) -> Callable[[Function], Function]:
    """Register a function for use in tasks.

    `name` and `version` enter the keys of its results, and the function's Python name does not.
    Increment `version` whenever the output changes.
    """

    def register(function: Function) -> Function:
        if any(step_id.name == name for step_id in STEP_IDS.values()):
            raise ValueError(f"there is another step named {name}")
        STEP_IDS[function] = StepId(name, version)
        return function

    return register


class Source(NamedTuple):
    """What several tasks draw on, and is too large to store. They run together and make it once."""

    key: str
    make: Callable[[], object]


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    stage: str  # its name in the log
    key: str
    call: Call
    needs: tuple[Task, ...]
    shard: Shard | None  # an addend has none: its result goes to the master, into a sum
    cost: float  # roughly, in seconds of audio through a UBM
    trials: int = 0  # that it scores
    source: Source | None = None


class Fingerprint(NamedTuple):
    digest: str
    shards: list[Shard]
    items: int
    seconds: float  # of the audio among them


class Plan:
    def __init__(self, store: Path) -> None:
        self._store = store
        self._tasks: dict[str, Task] = {}
        self._order: list[Task] = []  # each after all that it needs

    def add(
        self,
        stage: str,
        call: Call,
        addends: Sequence[Call] = (),
        trials: int = 0,
        effort: float = 1,
        source: Callable[[], object] | None = None,
    ) -> Shard:
        """Where the call's result will be. It waits for every shard among its arguments.

        The results of `addends` are summed in order, and are the call's last argument. Or else
        that is what the `source` makes, in a task that waits for nothing. The `effort` is that for
        each second of audio, beside a pass through a UBM.
        """
        terms = list(map(fingerprint, addends))
        shared = Source(fingerprint(source).digest, source) if source else None
        own = fingerprint((call, [one.digest for one in terms], shared and shared.key))
        shard = Shard(self._store, key := f"{STEP_IDS[call.func].name}/{own.digest}")

        def task(
            call: Call, known: Fingerprint, parts: Sequence[Task], shard: Shard | None
        ) -> Task:
            key = f"{STEP_IDS[call.func].name}/{known.digest}"
            needs = *parts, *self._makers(known.shards)
            cost = OVERHEAD + known.items + effort * known.seconds
            return Task(stage, key, call, needs, shard, cost, trials, shared)

        if key not in self._tasks:
            parts = [task(*pair, (), None) for pair in zip(addends, terms, strict=True)]
            self._tasks[key] = task(call, own, parts, shard)
            self._order += [*parts, self._tasks[key]]
        return shard

    def add_items(self, stage: str, call: Call, count: int) -> list[Item]:
        """For a call that packs `count` items."""
        shard = self.add(stage, call)
        return [Item(shard, position) for position in range(count)]

    def missing(self, goals: Iterable[Shard]) -> list[Task]:
        """The tasks that must run before all the goals are stored."""

        @cache
        def listing(step: str) -> set[str]:
            """One request for each folder, and none that makes NFS remember a file as absent."""
            folder = self._store / step
            return {f"{step}/{name}" for name in os.listdir(folder)} if folder.exists() else set()

        return self.needed(goals, lambda one: f"{one.key}.h5" in listing(one.key.partition("/")[0]))

    def needed(
        self, goals: Iterable[Shard], is_stored: Callable[[Shard], bool] = lambda _: False
    ) -> list[Task]:
        wanted = set(self._makers(goals))
        needed = []
        for task in reversed(self._order):
            if task in wanted and not (task.shard and is_stored(task.shard)):
                needed.append(task)
                wanted.update(task.needs)
        return needed[::-1]

    def _makers(self, shards: Iterable[Shard]) -> tuple[Task, ...]:
        return tuple(self._tasks[shard.key] for shard in shards)


def fingerprint(value: object) -> Fingerprint:
    """A hash of the value's content and types, and what it draws on."""
    shards: dict[str, Shard] = {}
    seconds: list[float] = []

    def describe(part: Any) -> object:
        """Return JSON data in which every object's single key names a type."""
        part_type = type(part)
        if part_type in PLAIN_TYPES:
            return part
        if part_type is list or part_type is tuple:
            return [describe(element) for element in part]
        if part_type is Item:
            shards[part.shard.key] = part.shard
            seconds.append(part.seconds)
            return {"item": f"{part.shard.key}:{part.position}"}
        if part_type is Shard:
            shards[part.key] = part
            return {"shard": part.key}
        if isinstance(part, partial):
            return {"call": describe([*STEP_IDS[part.func], part.args, part.keywords])}
        if isinstance(part, dict):
            return {"dict": describe(list(part.items()))}
        if isinstance(part, np.ndarray | np.generic) and not part.dtype.hasobject:
            digest = hashlib.sha256(part.tobytes()).hexdigest()
            return {"array": [part.dtype.str, part.shape, digest]}
        return {get_type_tag(part): describe(_list_fields(part))}

    text = json.dumps(describe(value), check_circular=False)
    digest = hashlib.sha256(text.encode()).hexdigest()[:32]
    return Fingerprint(digest, [*shards.values()], len(seconds), sum(seconds))


def _list_fields(record: Any) -> list[object]:
    if isinstance(record, Settings):
        return [record.model_dump_json()]
    if isinstance(record, tuple):
        return list(record)
    if dataclasses.is_dataclass(record):
        fields = dataclasses.fields(record)
        return [getattr(record, field.name) for field in fields if field.compare]
    raise TypeError(f"a task's key cannot be made from a {type(record).__name__}")
