"""The plots of verification scores, by name."""

from collections.abc import Sequence
from functools import partial

from spkrec_mpi.report import det, distributions
from spkrec_mpi.report.images import Panel, rendered
from spkrec_mpi.scoring.metrics import Costs

PLOTS = {
    "det": det.draw,
    "histograms": distributions.histograms,
    "bayes-error": distributions.bayes_error,
    "tippett": distributions.tippett,
}


def plotted(
    kind: str, title: str, panels: Sequence[Panel], main: str, costs: Costs, formats: Sequence[str]
) -> dict[str, bytes]:
    return rendered(partial(PLOTS[kind], title, panels, main, costs), formats)
