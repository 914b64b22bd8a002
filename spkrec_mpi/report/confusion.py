"""Confusion plots."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from spkrec_mpi.arrays import Array
from spkrec_mpi.report.images import label

MOST_LABELS = 80


def draw(title: str, speakers: Sequence[str], systems: Mapping[str, Array]) -> Figure:
    """Each system's counts [true, chosen], as shares of the true speaker's tests."""
    columns = min(len(systems), 3)
    rows = -(-len(systems) // columns)
    labelled = range(0, len(speakers), -(-len(speakers) // MOST_LABELS))
    names = [label(speakers[at], 20) for at in labelled]
    figure = Figure((6.4 * columns + 1, 6.4 * rows + 0.4), layout="constrained")
    figure.suptitle(label(title, 60))
    for number, (system, counts) in enumerate(systems.items(), 1):
        axes = figure.add_subplot(rows, columns, number)
        shares = 100 * counts / np.maximum(counts.sum(1, keepdims=True), 1)
        image = axes.imshow(shares, "Blues", PowerNorm(0.5, 0, 100), interpolation="nearest")
        size = min(360 / len(names), 9)
        axes.set_xticks(labelled, names, rotation=90, fontsize=size)
        axes.set_yticks(labelled, names, fontsize=size)
        axes.tick_params(length=1.5, pad=1)
        wrong = counts.sum() - counts.trace()
        axes.set(xlabel="Chosen speaker", ylabel="True speaker")
        axes.set_title(f"{system}: {wrong:,} of {counts.sum():,} tests wrong", fontsize=10)
    figure.colorbar(image, ax=figure.axes, shrink=0.6, label="% of the speaker's tests")
    return figure
