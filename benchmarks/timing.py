"""CPU time, which other work on the machine disturbs less than it does the clock."""

import resource
import time
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")


def best_time(work: Callable[[], Result], repeats: int = 3) -> tuple[float, Result]:
    """The least seconds of this process and its children, and the result."""
    times = []
    for _ in range(repeats):
        start = cpu_seconds()
        result = work()
        times.append(cpu_seconds() - start)
    return min(times), result


def cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime
