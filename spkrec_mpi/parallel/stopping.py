"""SIGUSR1 asks a run to stop between tasks, as a batch system does before its time limit."""

import signal

is_requested = False


def listen() -> None:
    signal.signal(signal.SIGUSR1, _request)


def _request(*_: object) -> None:
    global is_requested
    is_requested = True
