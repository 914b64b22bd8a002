"""How each metric is written in a table."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Metric(NamedTuple):
    name: str
    scale: float = 1
    digits: int = 3

    def text(self, figures: Mapping[str, Any]) -> str:
        """Empty where it is missing, or has no meaning for these scores."""
        if self.name not in figures or (self.name == "cllr" and not figures.get("calibrated")):
            return ""
        raw = figures.get(f"{self.name}_unnormalised")
        return self._number(figures[self.name]) + ("" if raw is None else f" ({raw:.4f})")

    def interval(self, figures: Mapping[str, Any]) -> str:
        ends = (figures.get(f"{self.name}_{end}") for end in ("low", "high"))
        return " to ".join(self._number(end) for end in ends if end is not None)

    def _number(self, value: float) -> str:
        return f"{self.scale * value:.{self.digits}f}"


def _per_cent(name: str) -> Metric:
    return Metric(name, 100, 2)


COLUMNS = {
    "verify": {
        "EER %": _per_cent("eer"),
        "minDCF": Metric("min_dcf"),
        "actual DCF": Metric("act_dcf"),
        "HTER %": _per_cent("hter"),
        "minCllr": Metric("min_cllr"),
        "Cllr": Metric("cllr"),
    },
    "identify": {
        "error %": _per_cent("error"),
        "5-best %": _per_cent("five_best_error"),
        "recall %": _per_cent("recall"),
        "precision %": _per_cent("precision"),
        "F %": _per_cent("f_measure"),
        "N-best EER %": _per_cent("n_best_eer"),
        "sparseness %": _per_cent("sparseness"),
    },
}
LEAK_MARK = "†"
POINTS = {"eer": "equal errors", "min_dcf": "least cost", "act_dcf": "actual DCF"}  # of thresholds


def format_marks(metrics: Mapping[str, Any]) -> str:
    """Return the footnote marks that follow the name of the system that has these `metrics`."""
    marks = ""
    if metrics.get("trained_on_this_set"):
        marks += " *"
    if metrics.get("leaks"):
        marks += f" {LEAK_MARK}"
    return marks


def described(settings: Mapping[str, Any]) -> str:
    return " ".join(f"{key}={value}" for key, value in settings.items())
