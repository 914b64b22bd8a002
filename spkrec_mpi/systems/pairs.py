"""One-versus-one identification on frames: a machine for each pair of speakers."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations, pairwise

import numpy as np

from spkrec_mpi.arrays import Array, Arrays
from spkrec_mpi.errors import UserError
from spkrec_mpi.models import coupling
from spkrec_mpi.models.machines import Machine
from spkrec_mpi.parallel.plan import Plan, step
from spkrec_mpi.store import Item, Shard, pack, unpack
from spkrec_mpi.systems.frame_pool import FrameKernel, standardised, train

MOST_SPEAKERS = 300
PAIRS_A_TASK = 16
FRAMES_AT_ONCE = 256


def add_pairs(
    plan: Plan,
    name: str,
    pool: Shard,
    speakers: int,
    kernel: FrameKernel,
    machine: Machine,
    seed: int,
) -> Shard:
    if speakers > MOST_SPEAKERS:
        raise UserError(
            f"{name}: one-versus-one takes up to {MOST_SPEAKERS} speakers, not {speakers}"
        )
    pairs, machines = list(combinations(range(speakers), 2)), []
    for at in range(0, len(pairs), PAIRS_A_TASK):
        some = pairs[at : at + PAIRS_A_TASK]
        call = partial(pair_machines, pool, kernel, machine, some, seed)
        machines += plan.add_items(f"{name}: pairs", call, len(some))
    return plan.add(f"{name}: pairs", partial(pair_table, pool, machines))


@step("pair_machines", version=5)
def pair_machines(
    stored: Shard,
    kernel: FrameKernel,
    machine: Machine,
    pairs: Sequence[tuple[int, int]],
    seed: int,
) -> Arrays:
    pool = stored.read()
    members = [np.arange(*ends) for ends in pairwise(pool["bounds"])]
    machines = []
    for first, second in pairs:
        rows = np.concatenate([members[first], members[second]])
        labels = np.arange(len(rows)) < len(members[first])
        fit = train(
            machine, kernel, pool["frames"][rows], labels, [seed, first, second], calibrated=True
        )
        machines.append(
            {
                "rows": rows[fit.indices].astype(np.int32),
                "coefficients": fit.coefficients.astype(np.float32),
                "bias": np.array([fit.bias]),
            }
        )
    return pack(machines)


@step("pair_table", version=1)
def pair_table(stored: Shard, machines: Sequence[Item]) -> Arrays:
    """Each frame's coefficient for its own speaker against every other."""
    bounds = stored.read()["bounds"]
    sizes, count = np.diff(bounds), len(bounds) - 1
    table, biases = np.zeros((bounds[-1], count), np.float32), np.zeros((count, count), np.float32)
    functions, shares = [], []
    for (first, second), one in zip(combinations(range(count), 2), unpack(machines), strict=True):
        is_first = one["rows"] < bounds[first + 1]
        rivals, signs = np.where(is_first, second, first), np.where(is_first, 1, -1)
        table[one["rows"], rivals] = signs * one["coefficients"]
        biases[first, second] = one["bias"][0]
        functions.append(len(one["rows"]))
        shares.append(functions[-1] / (sizes[first] + sizes[second]))
    sparsity = {"functions": np.mean(functions), "sparseness": 1 - np.mean(shares)}
    return {"coefficients": table, "biases": biases} | {k: np.array(v) for k, v in sparsity.items()}


@step("coupled_scores", version=1)
def coupled_scores(
    stored: Shard, trained: Shard, kernel: FrameKernel, couple: str, tests: Sequence[Array]
) -> Array:
    """Each speaker's mean log-posterior over a test's frames.

    A frame's kernel values against the enrolment frames are computed once, and serve every pair.
    """
    pool, table = stored.read(), trained.read()
    function, speakers = kernel.on(pool["frames"]), []
    for start, end in pairwise(pool["bounds"]):
        used = start + np.union1d([0], np.flatnonzero(table["coefficients"][start:end].any(1)))
        basis = function.against(pool["frames"][used])
        speakers.append(basis.summing(table["coefficients"][used], outputs=True))

    def log_posteriors(frames: Array) -> Array:
        halves = np.stack([sums(frames) for sums in speakers], axis=1)
        halves += table["biases"]
        return coupling.log_posteriors(couple, halves - halves.transpose(0, 2, 1))

    scores = []
    for frames in map(partial(standardised, pool), tests):
        chunks = np.array_split(frames, -(-len(frames) // FRAMES_AT_ONCE))
        scores.append(sum(log_posteriors(chunk).sum(0, float) for chunk in chunks) / len(frames))
    return np.array(scores)
