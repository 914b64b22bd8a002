"""Plots of the scores themselves, and of how far they can be read as likelihood ratios."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from spkrec_mpi.report.images import NONTARGET, TARGET, Panel, grid, label
from spkrec_mpi.scoring.metrics import Costs, Ranked

THRESHOLD: dict[str, Any] = {"color": "black", "linewidth": 0.8, "linestyle": ":"}
CLASSES = ((True, "targets", TARGET), (False, "non-targets", NONTARGET))
SHARES = np.linspace(0, 1, 501)


def histograms(title: str, panels: Sequence[Panel], main: str, costs: Costs) -> Figure:
    shown = [(panel, system) for panel in panels for system in panel.scores]
    figure, every = grid(title, len(shown), 4, (3.4, 2.7), footer=0.3)
    for axes, (panel, system) in zip(every, shown, strict=True):
        scores = panel.scores[system]
        ends = [np.quantile(scores[panel.is_target == is_], [0.001, 0.999]) for is_, *_ in CLASSES]
        edges = np.histogram_bin_edges(ends, 60)
        for is_target, _, colour in CLASSES:
            counts, _ = np.histogram(
                scores[panel.is_target == is_target].clip(*edges[[0, -1]]), edges
            )
            axes.stairs(100 * counts / counts.sum(), edges, fill=True, color=colour, alpha=0.55)
        if system in panel.thresholds:
            axes.axvline(panel.thresholds[system], **THRESHOLD)
        axes.set_title(f"{label(panel.name, 12)}: {label(system, 24)}", fontsize=10)
        axes.set(xlabel="Score", ylabel="% of the class")
        axes.locator_params(nbins=4)
    marks = [Patch(color=colour, alpha=0.55, label=name) for _, name, colour in CLASSES]
    lines = [Line2D([], [], label="threshold", **THRESHOLD)] * bool(panels[0].thresholds)
    figure.legend(handles=[*marks, *lines], loc="lower center", ncols=3, frameon=False, fontsize=9)
    return figure


def bayes_error(title: str, panels: Sequence[Panel], main: str, costs: Costs) -> Figure:
    """The normalised DCF of the `main` system's Bayes decisions, at every effective prior."""
    figure, every = grid(title, len(panels), 3, (5.4, 3.9), footer=0.3)
    reach = max(7, abs(costs.threshold) + 1)
    odds = np.linspace(-reach, reach, 281)
    weights = np.maximum(np.exp(odds), 1), np.maximum(np.exp(-odds), 1)
    for axes, (name, is_target, scores, _) in zip(every, panels, strict=True):
        ranked = Ranked(scores[main], is_target)
        rates, hull = ranked.rates_at(-odds), ranked.bins.pooled().rates()
        actual = weights[0] * rates.miss + weights[1] * rates.false_alarm
        least = (np.outer(hull.miss, weights[0]) + np.outer(hull.false_alarm, weights[1])).min(0)
        axes.plot(odds, actual, color="black", label="actual")
        axes.plot(odds, least, color=TARGET, linestyle="--", label="minimum")
        axes.axhline(1, color="grey", linewidth=0.8, label="prior alone")
        axes.axvline(-costs.threshold, label="these costs", **THRESHOLD)
        axes.set(xlim=(-reach, reach), ylim=(0, 1.3), ylabel="Normalised DCF")
        axes.set_xlabel("Effective prior log-odds of a target")
        axes.set_title(f"{label(name, 28)}: {label(main, 24)}", fontsize=10)
        axes.grid(color="0.9")
    lines = every[0].get_lines()
    figure.legend(handles=lines, loc="lower center", ncols=4, frameon=False, fontsize=9)
    return figure


def tippett(title: str, panels: Sequence[Panel], main: str, costs: Costs) -> Figure:
    """The share of each class whose likelihood ratio is above each value."""
    figure, every = grid(title, len(panels), 3, (5.4, 3.9))
    for axes, (name, is_target, scores, _) in zip(every, panels, strict=True):
        for wanted, text, colour in CLASSES:
            ratios = scores[main][is_target == wanted] / np.log(10)
            misleading = np.mean(ratios < 0 if wanted else ratios > 0)
            text += f":\n{100 * misleading:.1f} % mislead"
            quantiles = np.quantile(ratios, SHARES, method="inverted_cdf")
            axes.plot(quantiles, 100 * (1 - SHARES), color=colour, label=text)
        axes.axvline(0, **THRESHOLD)
        axes.set(ylim=(0, 100), xlabel="log10 likelihood ratio", ylabel="Trials above it (%)")
        axes.set_title(f"{label(name, 28)}: {label(main, 24)}", fontsize=10)
        axes.grid(color="0.9")
        axes.legend(loc="lower left", fontsize=8)
    return figure
