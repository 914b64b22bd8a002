"""DET plots: miss against false-alarm rate, on normal-deviate axes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.special import ndtri

from spkrec_mpi.arrays import Array
from spkrec_mpi.report.images import Panel, grid, label, line_styles
from spkrec_mpi.scoring.metrics import Costs, Ranked, Rates

TICKS = np.array([0.001, 0.01, 0.1, 0.5, 2, 5, 10, 20, 40, 60, 80, 95, 99])  # per cent
POINT = {"linestyle": "", "clip_on": False}
MINIMUM: dict[str, Any] = POINT | {"marker": "o", "markerfacecolor": "white"}
ACTUAL: dict[str, Any] = POINT | {"marker": "x", "markeredgewidth": 2}
MOST_NAMED = 6  # curves that can be told apart
NAMED_OF_MANY = 4
UNNAMED: dict[str, Any] = {"color": "0.78", "linewidth": 0.7, "zorder": 1.8}

type Point = tuple[str, Rates, dict[str, Any]]  # with its system and its style


def draw(title: str, panels: Sequence[Panel], main: str, costs: Costs) -> Figure:
    figure, every = grid(title, len(panels), 3, (5.4, 5.4), footer=0.3)
    ranked = [
        {name: Ranked(one, panel.is_target) for name, one in panel.scores.items()}
        for panel in panels
    ]
    curves = [{name: one.bins.rates() for name, one in some.items()} for some in ranked]
    named, points = _named(curves, main), list[list[Point]]()
    for panel, own, rates in zip(panels, ranked, curves, strict=True):
        least = [(name, rates[name].cheapest(costs), MINIMUM) for name in named]
        cuts = {name: panel.thresholds[name] for name in named if name in panel.thresholds}
        points.append(least + [(name, own[name].rates_at(cuts[name]), ACTUAL) for name in cuts])
    # All panels' axes reach every operating point; a rate of 0 or 1 is drawn on their edge.
    shown = [float(rate) for some in points for _, point, _ in some for rate in point]
    shown += [rates.equal_error() for some in curves for rates in some.values()]
    shown = [0.002, 0.5, *(rate for rate in shown if 0 < rate < 1)]
    low, high = np.clip([ndtri(min(shown)) - 0.25, ndtri(max(shown)) + 0.3], -4.5, 3)
    for axes, panel, rates, marked in zip(every, panels, curves, points, strict=True):
        colours = _draw_curves(axes, rates, named, main)
        for name, point, style in marked:
            axes.plot(*_deviates(point, low, high), color=colours[name], zorder=3, **style)
        _draw_frame(axes, panel, low, high)
    marks = {f"minimum DCF ({costs})": MINIMUM}
    if any(panel.thresholds for panel in panels):
        marks["actual DCF"] = ACTUAL
    lines = [Line2D([], [], color="black", label=text, **style) for text, style in marks.items()]
    figure.legend(handles=lines, loc="lower center", ncols=2, frameon=False, fontsize=9)
    return figure


def _named(curves: Sequence[Mapping[str, Rates]], main: str) -> list[str]:
    """All systems, or of many the `main` one and those of least EER over the panels."""
    if len(names := list(curves[0])) <= MOST_NAMED:
        return names
    errors = {name: sum(some[name].equal_error() for some in curves) for name in names}
    best = sorted(names, key=lambda name: (name != main, errors[name]))[:NAMED_OF_MANY]
    return [name for name in names if name in best]


def _draw_curves(
    axes: Axes, curves: Mapping[str, Rates], named: Sequence[str], main: str
) -> dict[str, str]:
    """Returns the colours of those that are `named`."""
    styles, errors = dict(line_styles(named, main)), []
    for name, style in styles.items():
        text = f"{label(name, 24)}: EER {100 * curves[name].equal_error():.2f} %"
        axes.plot(*_deviates(curves[name], -9, 9), label=text, **style)
    for rates in (one for name, one in curves.items() if name not in named):
        [line] = axes.plot(*_deviates(rates, -9, 9), **UNNAMED)
        errors.append(100 * rates.equal_error())
    if errors:
        line.set_label(f"{len(errors)} others: EER {min(errors):.1f} to {max(errors):.1f} %")
    axes.legend(loc="upper right", fontsize=9, labelspacing=0.3)
    return {name: style["color"] for name, style in styles.items()}


def _draw_frame(axes: Axes, panel: Panel, low: float, high: float) -> None:
    axes.plot([low, high], [low, high], color="grey", linewidth=0.6, linestyle=":")
    ticks = TICKS[(ndtri(TICKS / 100) >= low) & (ndtri(TICKS / 100) <= high)]
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(ndtri(ticks / 100), [f"{tick:g}" for tick in ticks])
    axes.set(xlim=(low, high), ylim=(low, high), xlabel="False alarms (%)", ylabel="Misses (%)")
    trials = f"{len(panel.is_target):,} trials, {panel.is_target.sum():,} targets"
    axes.set_title(f"{label(panel.name, 28)}: {trials}", fontsize=10)
    axes.grid(color="0.9")


def _deviates(rates: Rates, low: float, high: float) -> Array:
    return ndtri([rates.false_alarm, rates.miss]).clip(low, high)
