"""Calls on MPI ranks: one message for a call, one for its outcome, and signs of life between.

A blocking receive spins on its core, so both sides probe and sleep. mpi4py's own executor sleeps
at every step of its handshakes, which idles a worker for some 10 ms a task.
"""

import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any

from mpi4py import MPI

from spkrec_mpi.errors import HostLost, UserError, report
from spkrec_mpi.parallel.workers import LONGEST_PAUSE, outcome_of

HEARTBEAT = 2.0  # seconds


class Ranks:
    """Rank 0's side."""

    def __init__(self, world: MPI.Intracomm, hosts: Sequence[str], patience: int) -> None:
        self._world, self._hosts, self._status = world, hosts, MPI.Status()
        self._running: dict[int, tuple[Future[Any], MPI.Request]] = {}
        self._silence, self._counted = Counter[str](), time.monotonic()
        self._patience = patience

    def submit(self, rank: int, call: Callable[[], Any]) -> Future[Any]:
        # A blocking send of a long message would wait for the worker to wake.
        self._running[rank] = Future(), self._world.isend(call, rank)
        return self._running[rank][0]

    def poll(self) -> None:
        """Ends the future of one outcome that has come."""
        while message := _probe(self._world, self._status):
            self._silence[self._hosts[self._status.source]] = 0
            if outcome := message.recv():
                future, sending = self._running.pop(self._status.source)
                sending.wait()
                result, error = outcome
                future.set_exception(error) if error else future.set_result(result)
                break
        # In our own seconds of polling, since the whole job may have been suspended.
        if time.monotonic() > self._counted + 1:
            self._counted = time.monotonic()
            self._silence.update({self._hosts[rank] for rank in self._running} - {self._hosts[0]})
            lost = [host for host, seconds in self._silence.items() if seconds > self._patience]
            if lost:
                raise HostLost(f"no sign of life from {', '.join(lost)} for {self._patience} s")

    def dismiss(self, status: int) -> None:
        """After a roll call: with a host lost while it was idle, MPI would never end."""
        others = range(1, self._world.size)
        for rank in others:
            self.submit(rank, int)
        while self._running:
            self.poll()
            time.sleep(0.0001)
        for rank in others:
            self._world.send(status, rank)


def serve(world: MPI.Intracomm) -> int:
    """The other ranks' side; returns the run's exit status."""
    with ThreadPoolExecutor(1) as thread:
        while callable(order := _receive(world)):
            future = thread.submit(outcome_of, order, f"rank {world.rank}")
            while wait([future], HEARTBEAT).not_done:
                world.send(None, 0)
            world.send(future.result(), 0)
    return order


@contextmanager
def aborting(world: MPI.Intracomm) -> Iterator[None]:
    """An uncaught exception on one rank would leave all the others waiting."""
    try:
        yield
    except KeyboardInterrupt:
        world.Abort(130)
    except MPI.Exception as error:  # as when a rank is killed in the middle of a message
        cause = str(error).splitlines()[-1]
        lost = f"rank {world.rank} lost touch with another ({cause}); run again to resume"
        world.Abort(report(UserError(lost)))
    except BaseException:
        traceback.print_exc()
        world.Abort(1)


def _receive(world: MPI.Intracomm) -> Any:
    start = time.monotonic()
    while not (message := _probe(world)):
        time.sleep(min((time.monotonic() - start) / 8, LONGEST_PAUSE))
    return message.recv()


def _probe(world: MPI.Intracomm, status: MPI.Status | None = None) -> MPI.Message | None:
    """Twice, since the first call may only bring the message in."""
    return world.improbe(status=status) or world.improbe(status=status)
