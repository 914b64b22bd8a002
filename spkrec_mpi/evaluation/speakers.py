"""Finds the speakers behind a key's ids, since trials that share one are not independent."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.data.id_lists import read_pairs
from spkrec_mpi.data.labels import composed
from spkrec_mpi.errors import UserError
from spkrec_mpi.evaluation.systems import Trials, segments_beside

MOST_GROUPS = 500  # more speakers are drawn in random groups, which have the same variance
LEAST_SPEAKERS = 3


class Speakers(NamedTuple):
    names: list[str]  # each one's first id; none, where single trials are drawn
    of_trials: Array  # each trial's model's and test's
    groups: Array  # likewise, as they are drawn
    remark: str


def speakers_of(trials: Trials, listed: Path | None, key: Path | None) -> Speakers:
    """Those that the ids show; or else each trial stands for one."""
    if len(trials.ids) == 2:
        # An id names one thing on both sides where the trials are between files, as in VoxCeleb;
        # but models and tests may also just be numbered alike. Then the tests' are shifted.
        pairs = np.column_stack(trials.ids)
        are_numbers = all(trials.words[one].isdecimal() for one in np.unique(pairs[:1000]))
        pairs[:, 1] += (shift := len(trials.words) * are_numbers)
        if found := _tied(trials, pairs, _stated(trials.words, shift, listed, key)):
            return found
    own = _groups(len(trials.is_target))
    remark = "The ids show no speakers, so intervals draw single trials, and may be too narrow."
    return Speakers([], np.empty((0, 2), int), np.column_stack([own, own]), remark)


def _stated(
    words: Sequence[str], shift: int, listed: Path | None, key: Path | None
) -> dict[int, str]:
    """The speakers of ids, by their numbers. A corpus's key finds the lists beside it."""
    enrolled = {}
    if key and (segments := segments_beside(key)):
        listed, enrolment = listed or segments, key.with_name("enrol.tsv")
        enrolled = read_pairs(enrolment, "model", "segment") if enrolment.is_file() else {}
    speakers = read_pairs(listed, "segment", "speaker") if listed else {}
    words = list(map(composed, words)) if speakers else []
    tests = {at + shift: speakers[word] for at, word in enumerate(words) if word in speakers}
    if listed and not tests:
        raise UserError(f"{listed}: names none of the key's tests")
    models = {model: speakers[one] for model, one in enrolled.items() if one in speakers}
    return tests | {at: models[word] for at, word in enumerate(words) if word in models}


def _tied(trials: Trials, pairs: Array, stated: dict[int, str]) -> Speakers | None:
    """Target trials tie models and tests into one speaker, and so does a stated name."""
    from scipy.sparse import coo_array  # slow to load
    from scipy.sparse.csgraph import connected_components

    count, anchors = len(trials.words), {name: at for at, name in stated.items()}
    named = np.array([(at, anchors[name]) for at, name in stated.items()], int).reshape(-1, 2)
    ties = np.vstack([pairs[trials.is_target], named])
    graph = coo_array((np.ones(len(ties), bool), tuple(ties.T)), (2 * count, 2 * count))
    owners = connected_components(graph, directed=False)[1]
    if len(np.unique(owners[ties[:, 0]])) < (2 if stated else LEAST_SPEAKERS):
        return None
    used = np.flatnonzero(np.bincount(pairs.ravel()))
    labels = {owners[at]: name for name, at in anchors.items()}
    _, starts, numbers = np.unique(owners[used], return_index=True, return_inverse=True)
    names = [labels.get(owners[one], trials.words[one % count]) for one in used[starts]]
    owners[used] = numbers
    drawn = "speakers" if stated else "groups that target trials tie together (see --speakers)"
    remark = f"Intervals draw the {len(names):,} {drawn}."
    return Speakers(names, of_trials := owners[pairs], _groups(len(names))[of_trials], remark)


def _groups(count: int) -> Array:
    return np.random.default_rng(0).permutation(count).astype(np.int32) % MOST_GROUPS
