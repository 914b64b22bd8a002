"""Workers on this machine, with no MPI library.

Pickles go straight through sockets. `ProcessPoolExecutor` copies each several times, which costs a
job with i-vectors a tenth of its time.
"""

import multiprocessing
import os
import pickle
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from multiprocessing import resource_tracker
from socket import socket, socketpair
from threading import Thread
from typing import Any

from spkrec_mpi.parallel import node
from spkrec_mpi.parallel.workers import Worker, Workers, outcome_of

SPAWN = multiprocessing.get_context("spawn")  # forking a process with threads can deadlock
LINK_LOST = (EOFError, ConnectionError, pickle.UnpicklingError)


@contextmanager
def local_workers(count: int, module: str) -> Iterator[Workers]:
    here = node.this_node()
    instruction_set = node.common_instruction_set([here])
    description = [f"local processes: {count}", *node.describe([here] * count, instruction_set)]
    prepare = partial(node.prepare, instruction_set, module)
    if count == 1:
        prepare()
        # Not joined, since its task may hang.
        yield Workers([Worker(0, here.host, ThreadPoolExecutor(1).submit)], description)
        return

    with _blocking(signal.SIGUSR1):  # Python's helper process, which ignores Ctrl-C itself
        resource_tracker.ensure_running()
    with ExitStack() as stack:
        with _blocking(signal.SIGINT, signal.SIGUSR1):
            submits = [stack.enter_context(_process(prepare)) for _ in range(count)]
        workers = [Worker(number, here.host, one) for number, one in enumerate(submits)]
        yield Workers(workers[::-1], description)


@contextmanager
def _blocking(*signals: int) -> Iterator[None]:
    """Processes that start meanwhile inherit the block, and so leave the signals to the master."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextmanager
def _process(prepare: Callable[[], None]) -> Iterator[Callable[..., Any]]:
    """Starts a worker, which loads while the master reads the lists; gives its `submit`."""
    ours, theirs = socketpair()
    with ours, ThreadPoolExecutor(1) as thread:
        with theirs:
            process = SPAWN.Process(target=_serve, args=(theirs, prepare))
            process.start()
        try:
            yield lambda call: thread.submit(_ask, ours, call)
        finally:
            process.kill()
            process.join()


def _ask(link: socket, call: Callable[[], Any]) -> Any:
    try:
        _send(link, call)
        result, error = _receive(link)
    except LINK_LOST:
        raise BrokenExecutor from None
    if error:
        raise error
    return result


def _serve(link: socket, prepare: Callable[[], None]) -> None:
    Thread(target=_end_with_master, daemon=True).start()
    prepare()
    with suppress(*LINK_LOST):
        while True:
            _send(link, outcome_of(_receive(link), f"process {os.getpid()}"))


def _end_with_master() -> None:
    if master := multiprocessing.parent_process():
        master.join()
    os._exit(0)


def _send(link: socket, message: object) -> None:
    with link.makefile("wb") as stream:
        pickle.dump(message, stream, pickle.HIGHEST_PROTOCOL)


def _receive(link: socket) -> Any:
    """The sides take turns, so the buffer never takes in part of a later message."""
    with link.makefile("rb") as stream:
        return pickle.load(stream)
