"""What a process can compute with, and making it compute as all the others do."""

import importlib
import os
import resource
import socket
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from threadpoolctl import threadpool_info, threadpool_limits

from spkrec_mpi.errors import UserError
from spkrec_mpi.kernels import simd


class Node(NamedTuple):
    host: str
    instruction_sets: tuple[str, ...]
    blas: str
    wanted: str  # the instruction set that SPKREC_ISA names


def this_node() -> Node:
    libraries = {
        f"{library['internal_api']} {library['version']} {library.get('architecture', '')}".strip()
        for library in threadpool_info()
        if library["user_api"] == "blas"
    }
    blas = ", ".join(sorted(libraries)) or "the system's"
    wanted = os.environ.get("SPKREC_ISA", "").lower()
    return Node(socket.gethostname(), tuple(simd.instruction_sets()), blas, wanted)


def usable_cores() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def common_instruction_set(nodes: Sequence[Node]) -> str:
    """The fastest that every node has, unless the first wants another."""
    common = [
        name
        for name in nodes[0].instruction_sets
        if all(name in node.instruction_sets for node in nodes)
    ]
    wanted = nodes[0].wanted or common[0]
    if wanted not in common:
        raise UserError(f"SPKREC_ISA is {wanted!r}, but the processors have {', '.join(common)}")
    return wanted


def describe(nodes: Sequence[Node], instruction_set: str) -> list[str]:
    hosts = Counter((node.host, node.blas) for node in nodes).items()
    return [
        *(f"{host}: {count} of them, with BLAS {blas}" for (host, blas), count in hosts),
        f"kernels use the instruction set {instruction_set}",
    ]


def prepare(instruction_set: str, module: str) -> None:
    """Readies this process for the tasks in `module`."""
    importlib.import_module(module)  # first, since only a loaded BLAS can be limited
    threadpool_limits(1)
    simd.use_instruction_set(instruction_set)
    # Every mapped shard holds a descriptor. macOS refuses its own hard limit.
    with suppress(ValueError):
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
