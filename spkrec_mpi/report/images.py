"""What all plots share."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from io import BytesIO
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spkrec_mpi.arrays import Array

# Names are not formulas, and equal plots are equal bytes. A browser draws the text of an SVG.
STYLE: Any = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "",
    "pdf.fonttype": 42,
}
OPTIONS: dict[str, dict[str, Any]] = {
    "png": {"dpi": 110, "pil_kwargs": {"compress_level": 3}},
    "svg": {"metadata": {"Date": None}},
    "pdf": {"metadata": {"CreationDate": None}},
}
TARGET, NONTARGET = "#1f77b4", "#d95f02"


class Panel(NamedTuple):
    """One set."""

    name: str
    is_target: Array
    scores: Mapping[str, Array]  # by system
    thresholds: Mapping[str, float]  # of the systems that have one


def rendered(draw: Callable[[], Figure], formats: Sequence[str]) -> dict[str, bytes]:
    """The user's own style file has no say, since it is not part of a task's key."""
    images = {name: BytesIO() for name in formats}
    with matplotlib.rc_context(matplotlib.rcParamsDefault | STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = draw()
        for name, image in images.items():
            figure.savefig(image, format=name, **OPTIONS[name])
            figure.set_layout_engine(None)  # margins are fitted once
    return {name: image.getvalue() for name, image in images.items()}


def grid(
    title: str, count: int, most_columns: int, size: tuple[float, float], footer: float = 0
) -> tuple[Figure, list[Axes]]:
    """Panels of `size` inches. Fixed margins take a fraction of the time of fitted ones."""
    rows = -(-count // most_columns)
    columns = -(-count // rows)
    width, height = size[0] * columns, size[1] * rows + 0.4 + footer
    figure = Figure((width, height))
    figure.suptitle(label(title, 60), y=1 - 0.12 / height)
    edges = 0.75 / width, (0.6 + footer) / height, 1 - 0.2 / width, 1 - 0.75 / height
    figure.subplots_adjust(*edges, 0.9 / (size[0] - 0.9), 0.95 / (size[1] - 0.95))
    return figure, [figure.add_subplot(rows, columns, 1 + at) for at in range(count)]


def label(name: str, most: int) -> str:
    """Printable, since an SVG can hold nothing else, and with the middle left out if it is long."""
    name = "".join(filter(str.isprintable, name))
    return name if len(name) <= most else f"{name[: most // 2 - 1]}…{name[-(most // 2) :]}"


def line_styles(names: Sequence[str], main: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """The `main` system is black."""
    for at, name in enumerate(one for one in names if one != main):
        yield name, {"color": f"C{at}", "linewidth": 1.1}
    if main in names:
        yield main, {"color": "black", "linewidth": 1.6}
