"""Rank 0 as the master, and the other ranks as its workers."""

import signal
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from mpi4py import MPI

from spkrec_mpi.errors import UserError, exit_status, report
from spkrec_mpi.parallel import node
from spkrec_mpi.parallel.ranks import Ranks, aborting, serve
from spkrec_mpi.parallel.workers import Worker, Workers

WORLD = MPI.COMM_WORLD
MOST_RANKS_FOR_A_WORKING_MASTER = 16  # with more, quick answers are worth more than its core


def run_ranks(patience: int, master: Callable[[Workers], None], module: str) -> int:
    """Called on every rank; all return the master's exit status."""
    world = WORLD
    with aborting(world):
        nodes, cores = zip(*world.allgather((node.this_node(), node.usable_cores())), strict=True)
        try:
            instruction_set = node.common_instruction_set(nodes)
        except UserError as error:  # the same on all ranks, so one of them tells
            return report(error) if world.rank == 0 else 1
        node.prepare(instruction_set, module)
        if world.rank > 0:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # the master answers Ctrl-C
            return serve(world)

        ranks, thread = Ranks(world, [one.host for one in nodes], patience), ThreadPoolExecutor(1)
        members = [Worker(0, nodes[0].host, thread.submit)] * _master_computes(nodes, cores)
        for rank in range(world.size - 1, 0, -1):
            members.append(Worker(rank, nodes[rank].host, partial(ranks.submit, rank)))
        summary = (
            f"ranks under {MPI.get_vendor()[0]}: {world.size}, of which {len(members)} compute"
        )
        workers = Workers(members, [summary, *node.describe(nodes, instruction_set)], ranks.poll)
        status = exit_status(lambda: master(workers))
        # Busy workers would be waited for, however long they take.
        if failure := status if workers.busy else exit_status(partial(ranks.dismiss, status)):
            world.Abort(failure)
        return status


def _master_computes(nodes: Sequence[node.Node], cores: Sequence[set[int]]) -> bool:
    """In a small job, where the master's host has a core for each of its ranks."""
    local = [own for other, own in zip(nodes, cores, strict=True) if other.host == nodes[0].host]
    return len(nodes) <= MOST_RANKS_FOR_A_WORKING_MASTER and len(set().union(*local)) >= len(local)
