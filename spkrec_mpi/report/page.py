"""`report.html`, which needs no other file, and its tables for spreadsheets."""

import platform
from base64 import b64encode
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any, NamedTuple

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined

from spkrec_mpi.report.columns import COLUMNS, LEAK_MARK, described, format_marks
from spkrec_mpi.report.conditions import ALL_TRIALS
from spkrec_mpi.report.timeline import by_stage, coloured, over_systems, timeline
from spkrec_mpi.scoring.metrics import Costs

type Rows = Sequence[Mapping[str, Any]]

LIBRARIES = ("spkrec-mpi", "numpy", "scipy", "soundfile", "av", "soxr", "matplotlib")
SYSTEM_FLAGS = ("calibrated", "trained_on_this_set", "leaks")  # which hold for every condition


class Report(NamedTuple):
    title: str
    summary: Mapping[str, Any]  # the content of `metrics.json`
    main: str  # the system that is looked at closely
    tested: Sequence[str]  # the sets that say most about it
    plots: Mapping[str, Mapping[str, bytes]]  # by name and format
    speakers: Rows
    trace: pl.DataFrame | None = None  # scores from elsewhere have none, and no job
    job: str = ""

    def files(self) -> dict[str, bytes | pl.DataFrame]:
        return {
            "report.html": self._page().encode(),
            **{f"report/{name}.pdf": one["pdf"] for name, one in self.plots.items()},
            **{f"report/{name}.tsv": table for name, table in self._tables().items()},
        }

    def _page(self) -> str:
        pages = Environment(
            loader=PackageLoader(__package__, "."),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        sources = {
            name: f"data:image/svg+xml;base64,{b64encode(images['svg']).decode()}"
            for name, images in self.plots.items()
        }
        labelled = {
            name: systems
            for name, systems in self.summary["sets"].items()
            if "targets" in systems[self.main]
        }
        stages, lanes = [], None
        if self.trace is not None:
            stages = coloured(by_stage(trace := over_systems(self.trace)))
            lanes = timeline(trace, {one["stage"]: one["colour"] for one in stages})
        columns = COLUMNS[self.summary["task"]].items()
        versions = {name: version(name) for name in LIBRARIES}
        return pages.get_template("page.html").render(
            self._asdict(),
            images=sources,
            versions=versions | {"Python": platform.python_version()},
            stages=stages,
            timeline=lanes,
            timeline_image=lanes and b64encode(lanes.image).decode(),
            sets=sorted(labelled.items(), key=lambda one: one[0] not in self.tested),
            columns={name: one for name, one in columns if self.job or one.name != "hter"},
            costs=Costs(**self.summary["costs"]),
            described=described,
            format_marks=format_marks,
            leak_mark=LEAK_MARK,
            leaks=self.summary.get("leaks", {}),
            warnings=self.summary.get("warnings", []),
        )

    def _tables(self) -> dict[str, pl.DataFrame]:
        results = [
            {"set": name, "system": system, "condition": condition}
            | {key: value for key, value in (one | figures).items() if key != "conditions"}
            for name, systems in self.summary["sets"].items()
            for system, whole in systems.items()
            for one in [{key: whole[key] for key in SYSTEM_FLAGS if key in whole}]
            for condition, figures in [(ALL_TRIALS, whole), *whole.get("conditions", {}).items()]
        ]
        tables = {
            "results": results,
            "speakers": self.speakers,
            "times": [] if self.trace is None else by_stage(self.trace).to_dicts(),
        }
        return {name: sheet(rows) for name, rows in tables.items() if rows}


def sheet(rows: Rows) -> pl.DataFrame:
    """With an apostrophe before any text that a spreadsheet would run as a formula."""
    table = pl.DataFrame(rows, infer_schema_length=None)
    if "leaks" in table:
        kinds = table["leaks"].cast(pl.List(pl.String)).list.join(" ")
        table = table.select(pl.exclude("leaks"), leaks=kinds.replace("", None))
    return table.with_columns(pl.col(pl.String).str.replace(r"^\s*[=+\-@]", "'$0"))
