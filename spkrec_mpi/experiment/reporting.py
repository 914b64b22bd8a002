"""Plans the plots and the report's tables, and reads them once they are made."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from spkrec_mpi.data.corpus import Corpus
from spkrec_mpi.experiment import report_steps, results
from spkrec_mpi.experiment.checks import dev_set
from spkrec_mpi.experiment.job import Job
from spkrec_mpi.experiment.leaks import Leaks
from spkrec_mpi.experiment.planning import Results
from spkrec_mpi.parallel.plan import Plan
from spkrec_mpi.report.columns import LEAK_MARK
from spkrec_mpi.report.conditions import Trials
from spkrec_mpi.scoring.identification import n_best_key
from spkrec_mpi.store import Shard

MOST_HISTOGRAMS = 12


class Reporting:
    def __init__(
        self, plan: Plan, job: Job, corpus: Corpus, sets: Results, title: str, leaks: Leaks
    ) -> None:
        self._plan, self._job, self._corpus, self._title = plan, job, corpus, title
        self._all = sets
        self.leaks = leaks
        self._sets = {name: one for name, one in sets.items() if corpus.sets[name].has_both_classes}
        self._fusions = job.all_fusions()
        self.main = job.main
        trained = {dev_set(corpus), *(one.train for one in self._fusions.values())}
        self.tested = [name for name in self._sets if name not in trained] or list(self._sets)
        self.plots: dict[str, Shard] = {}
        self._conditions: dict[tuple[str, str], tuple[list[str], Shard]] = {}
        self._speakers: dict[str, tuple[list[str], Shard]] = {}
        self._formats = ["svg", "pdf"] * job.report.page
        if self._sets:
            self._add_identification() if job.task == "identify" else self._add_verification()

    def goals(self) -> list[Shard]:
        scores = (shard for table in self._all.values() for one in table.values() for shard in one)
        tables = (shard for _, shard in [*self._conditions.values(), *self._speakers.values()])
        return [*filter(None, scores), *self.plots.values(), *tables]

    def intervals(self, set_name: str, system: str) -> dict[str, Any]:
        """Of the system's figures, and its figures under `conditions`."""
        if (set_name, system) not in self._conditions:
            return {}
        names, shard = self._conditions[set_name, system]
        whole, *parts = (
            {
                name: int(value) if name in ("trials", "targets") else value
                for name, value in row.items()
                if not np.isnan(value)
            }
            for row in _rows(shard)
        )
        return whole | {"conditions": dict(zip(names, parts, strict=True))}

    def speakers(self) -> list[dict[str, Any]]:
        """By set, the worst first."""
        table = []
        for name, (speakers, shard) in self._speakers.items():
            pairs = zip(speakers, _rows(shard), strict=True)
            rows = [
                {"set": name, "speaker": speaker, **row, "leaks": self.list_leaks(name)}
                for speaker, row in pairs
            ]
            table += sorted(rows, key=lambda row: -row["share"])
        return table

    def list_leaks(self, set_name: str) -> list[str]:
        """Return the kinds of leak that mark the figures of the set."""
        return list(self.leaks.get(set_name, {}))

    def _mark_panel(self, text: str, set_name: str) -> str:
        return f"{text} {LEAK_MARK}" if set_name in self.leaks else text

    def _mark_title(self, title: str, set_names: Iterable[str]) -> str:
        if self.leaks.keys().isdisjoint(set_names):
            return title
        return f"{title} ({LEAK_MARK} possible leak)"

    def _add_verification(self) -> None:
        report, tested = self._job.report, self.tested
        self._add_plot("det", {name: list(systems) for name, systems in self._sets.items()}, "png")
        if not report.page:
            return
        systems = [name for name in self._sets[tested[0]] if name != self.main]
        shown = [*systems[: max(MOST_HISTOGRAMS // len(tested) - 1, 0)], self.main]
        self._add_plot("histograms", dict.fromkeys(tested, shown))
        if self.main in self._fusions and self._fusions[self.main].rule.is_calibrated:
            for kind in ("bayes-error", "tippett"):
                self._add_plot(kind, {name: [self.main] for name in self._sets})

        add = partial(self._plan.add, "report")
        for name, table in self._sets.items():
            trials = Trials(self._corpus, name)
            subsets = trials.subsets(report.by, report.conditions)
            names, speakers = trials.speakers()
            key = self._corpus.sets[name].key
            facts = add(partial(report_steps.trial_facts, key, speakers, list(subsets.values())))
            errors = partial(report_steps.speaker_errors, table[self.main].scores, facts)
            self._speakers[name] = names, add(errors)
            for system, (scores, metrics, _) in table.items():
                assert metrics
                arguments = scores, facts, metrics, report.costs, self._job.seed
                shard = add(partial(report_steps.by_condition, *arguments))
                self._conditions[name, system] = list(subsets), shard

    def _add_plot(self, kind: str, systems: dict[str, list[str]], *formats: str) -> None:
        trains = {one.train for one in self._fusions.values() if one.rule.needs_training}
        panels = [
            (
                self._mark_panel(name + " (trains the fusion)" * (name in trains), name),
                self._corpus.sets[name].key,
                {system: self._sets[name][system][:2] for system in some},
            )
            for name, some in systems.items()
        ]
        costs, kinds = self._job.report.costs, [*formats, *self._formats]
        title = self._mark_title(self._title, systems)
        call = partial(report_steps.plot, kind, title, panels, self.main, costs, kinds)
        self.plots[kind] = self._plan.add("plots", call)

    def _add_identification(self) -> None:
        panels, formats, add = [], ["png", *self._formats], self._plan.add
        for name, table in self._sets.items():
            truth, speakers = self._corpus.sets[name].truth, self._corpus.sets[name].models
            systems = {system: one.scores for system, one in table.items()}
            listed = {
                system: (add("metrics", partial(results.n_best_scores, one, truth)), None)
                for system, one in systems.items()
            }
            is_target = n_best_key(len(truth), len(speakers))
            panels.append((self._mark_panel(name, name), is_target, listed))
        title = self._mark_title(f"{self._title}: normalised N-best scores", self._sets)
        costs = self._job.report.costs
        det = partial(report_steps.plot, "det", title, panels, "", costs, formats)
        last = self._mark_title(f"{self._title}: {name}", [name]), speakers, systems, truth, formats
        self.plots["det"] = add("plots", det)
        self.plots["confusion"] = add("plots", partial(report_steps.confusion_plot, *last))


def _rows(shard: Shard) -> list[dict[str, Any]]:
    columns = {name: column.tolist() for name, column in shard.read().items()}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
