"""Covers a trial list with rectangles, since kernels score many tests by many models at once."""

import numpy as np

from spkrec_mpi.arrays import Array

FEW_MODELS = 15  # with the UBM they fill one vector, which costs no more than a single model


def dense_blocks(trials: Array) -> list[Array]:
    """Splits rows of (test, model), sorted by test, into groups of row numbers.

    No test is scored against more than twice the models that it needs, or `FEW_MODELS`.
    """
    blocks: list[tuple[set[int], int, list[Array]]] = []  # models, their limit, rows
    for rows in np.split(np.arange(len(trials)), np.flatnonzero(np.diff(trials[:, 0])) + 1):
        wanted = set(trials[rows, 1].tolist())
        own_limit = max(2 * len(wanted), FEW_MODELS)
        for at, (models, limit, members) in enumerate(blocks):
            if len(models) + len(wanted - models) <= min(limit, own_limit):
                members.append(rows)
                blocks[at] = models | wanted, min(limit, own_limit), members
                break
        else:
            blocks.append((wanted, own_limit, [rows]))
    return [np.concatenate(members) for _, _, members in blocks]
