"""The master's view of its workers, be they MPI ranks, processes or a thread of its own."""

import time
import traceback
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import Empty, Queue
from typing import Any, NamedTuple

from spkrec_mpi.errors import Stopped
from spkrec_mpi.parallel import stopping

type Spread = Callable[..., Iterable[Any]]  # `map`, or that of some workers

POLLING_PAUSE = 0.0005  # seconds that a waiting master sleeps
LONGEST_PAUSE = 0.005  # and a waiting rank


class Worker(NamedTuple):
    number: int  # under MPI, its rank
    host: str
    submit: Callable[[Callable[[], Any]], Future[Any]]


class Errand(NamedTuple):
    label: Any
    worker: Worker
    start: float


def outcome_of(call: Callable[[], Any], place: str) -> tuple[Any, BaseException | None]:
    """The result or the error, whose traceback would not survive the journey to the master."""
    try:
        return call(), None
    except BaseException as error:
        error.add_note(f"On {place}:\n{traceback.format_exc()}")
        return None, error


class Workers:
    clock = staticmethod(time.monotonic)

    def __init__(
        self,
        workers: Sequence[Worker],
        description: Sequence[str],
        poll: Callable[[], None] | None = None,
    ) -> None:
        """Some futures may end only in calls of `poll`. The last worker is the first to be used."""
        self.description, self._poll = description, poll
        self.idle = list(workers)
        self.busy: dict[Future[Any], Errand] = {}
        # Not a SimpleQueue: that waits forever if its timeout passes just as it begins to wait.
        self._finished: Queue[Future[Any]] = Queue()

    def start(self, label: object, call: Callable[[], object]) -> None:
        worker = self.idle.pop()
        future = worker.submit(call)
        self.busy[future] = Errand(label, worker, self.clock())
        future.add_done_callback(self._finished.put)

    def wait(self, seconds: float) -> tuple[Errand, Future[Any]] | None:
        """The next call to end, if one does in that time."""
        deadline = self.clock() + seconds
        while (left := deadline - self.clock()) > 0:
            if self._poll and self._finished.empty():
                self._poll()
            with suppress(Empty):
                future = self._finished.get(timeout=POLLING_PAUSE if self._poll else left)
                self.idle.append(self.busy[future].worker)
                return self.busy.pop(future), future
        return None

    def map[Result](self, function: Callable[[Any], Result], values: Iterable[Any]) -> list[Result]:
        waiting = list(enumerate(values))[::-1]
        futures: dict[int, Future[Result]] = {}
        while True:
            while waiting and self.idle and not stopping.is_requested:
                at, value = waiting.pop()
                self.start(at, partial(function, value))
            if not self.busy:
                break
            if ended := self.wait(1):
                futures[ended[0].label] = ended[1]
                if ended[1].exception():
                    waiting.clear()
        if waiting:
            raise Stopped
        return [futures[at].result() for at in sorted(futures)]
