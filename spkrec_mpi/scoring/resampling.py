"""How far the metrics would move with other speakers, by drawing speakers with replacement."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from spkrec_mpi.arrays import Array
from spkrec_mpi.scoring.metrics import Costs, Ranked, Rates

DRAWS = 1000
THRESHOLDS = 500  # at quantiles of the target scores
WEIGHTS_AT_ONCE = 2**21


def draw_speakers(count: int, seed: int) -> Array:
    """How often each is drawn, [speakers, draws]. Equal seeds pair the draws of two systems."""
    random, drawn = np.random.default_rng(seed), np.empty((count, DRAWS), np.uint8)
    for column in drawn.T:
        column[:] = np.bincount(random.integers(count, size=count), minlength=count)
    return drawn


def resampled(
    scores: Array, is_target: Array, speakers: Array, drawn: Array, costs: Costs, threshold: float
) -> dict[str, Array]:
    """The EER and the normalised DCFs in each draw; NaN where it lacks a class.

    `speakers` has each trial's model's and test's. A target trial counts as often as its speaker
    is drawn, and any other as often as the pair is, or as its one speaker if both are the same.
    """
    from scipy.sparse import csr_array  # slow to load

    quantiles = np.quantile(scores[is_target], np.linspace(0, 1, THRESHOLDS), method="lower")
    edges = np.unique([*quantiles, *np.nextafter(quantiles, np.inf), threshold])  # both corners
    bins, count = edges.searchsorted(scores, "right"), len(drawn)
    weights = np.vstack([drawn, np.ones_like(drawn[0])])
    is_single = is_target | (speakers[:, 0] == speakers[:, 1])
    pairs = speakers[:, 0].astype(int) * (count + 1) + np.where(is_single, count, speakers[:, 1])

    def share_below(among: Array) -> Array:
        unique, columns = np.unique(pairs[among], return_inverse=True)
        first, second = np.divmod(unique, count + 1)
        ones = np.ones(len(columns), np.float32)
        table = csr_array((ones, (1 + bins[among], columns)), (len(edges) + 2, len(unique)))
        parts = np.array_split(weights, 1 + min(len(unique) * DRAWS // WEIGHTS_AT_ONCE, 99), axis=1)
        below = np.hstack(
            [table @ np.multiply(part[first], part[second], dtype=np.float32) for part in parts]
        ).cumsum(0, float)
        return below / np.where(below[-1], below[-1], np.nan)

    rates = Rates(share_below(is_target), 1 - share_below(~is_target))
    dcf = costs.dcf(rates) / min(costs.weights)
    errors = [Rates(*one).equal_error() for one in zip(rates[0].T, rates[1].T, strict=True)]
    return {
        "eer": np.where(np.isnan(dcf[0]), np.nan, errors),
        "min_dcf": dcf.min(0),
        "act_dcf": dcf[1 + edges.searchsorted(threshold)],
    }


def interval(draws: Array) -> tuple[float, float]:
    """The middle 95 %."""
    low, high = np.quantile(draws[~np.isnan(draws)], [0.025, 0.975])
    return float(low), float(high)


def by_subset(
    scores: Array,
    is_target: Array,
    subsets: Iterable[Any],
    costs: Costs,
    cuts: dict[str, float],
    speakers: Array | None,
    seed: int,
) -> list[dict[str, float]]:
    """Each one's counts and, if it has both classes, its figures; intervals need `speakers`."""
    drawn, table = None if speakers is None else draw_speakers(speakers.max() + 1, seed), []
    for rows in subsets:
        some = scores[rows], is_target[rows]
        row: dict[str, float] = {"trials": len(some[0]), "targets": int(some[1].sum())}
        table.append(row)
        if 0 < row["targets"] < row["trials"]:
            row |= Ranked(*some).figures(costs, cuts)
        if "eer" in row and speakers is not None and drawn is not None:
            draws = resampled(*some, speakers[rows], drawn, costs, cuts.get("threshold", 0))
            for name in [name for name in draws if name in row]:
                row[f"{name}_low"], row[f"{name}_high"] = interval(draws[name])
    return table
