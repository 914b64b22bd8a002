"""The tasks from scores to what the report shows. Each loads its slow libraries itself."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from spkrec_mpi.arrays import Array, Arrays
from spkrec_mpi.experiment.results import by_test, scores_in
from spkrec_mpi.parallel.plan import step
from spkrec_mpi.scoring import identification
from spkrec_mpi.scoring.metrics import Costs, errors_by_speaker
from spkrec_mpi.store import Shard


@step("trial_facts", version=1)
def trial_facts(is_target: Array, speakers: Array, conditions: Sequence[Array]) -> Arrays:
    """Stored once, rather than sent with every system's tasks."""
    subsets = {f"rows {number}": rows for number, rows in enumerate(conditions)}
    return {"is_target": is_target, "speakers": speakers, **subsets}


@step("by_condition", version=2)
def by_condition(stored: Shard, facts: Shard, metrics: Shard, costs: Costs, seed: int) -> Arrays:
    """Figures and intervals for all trials and then each condition; NaN where there are none."""
    from spkrec_mpi.scoring.resampling import by_subset

    scores, known, cuts = scores_in(stored), dict(facts.read()), _thresholds(metrics)
    is_target, speakers = known.pop("is_target"), known.pop("speakers")
    subsets = [slice(None), *(known[f"rows {at}"] for at in range(len(known)))]
    table = by_subset(scores, is_target, subsets, costs, cuts, speakers, seed)
    return {name: np.array([row.get(name, np.nan) for row in table], float) for name in table[0]}


@step("speaker_errors", version=1)
def speaker_errors(scores: Shard, facts: Shard) -> Arrays:
    known = facts.read()
    return errors_by_speaker(scores_in(scores), known["is_target"], known["speakers"])


@step("plot", version=3)
def plot(
    kind: str,
    title: str,
    sets: Sequence[tuple[str, Array, Mapping[str, tuple[Shard, Shard | None]]]],
    main: str,
    costs: Costs,
    formats: Sequence[str],
) -> Arrays:
    """Each set has its name, its key, and its systems' scores and metrics."""
    from spkrec_mpi.report.images import Panel
    from spkrec_mpi.report.plots import plotted

    panels = []
    for name, is_target, systems in sets:
        scores = {system: scores_in(one) for system, (one, _) in systems.items()}
        cuts = {system: _thresholds(one) for system, (_, one) in systems.items() if one}
        thresholds = {system: one["threshold"] for system, one in cuts.items() if one}
        panels.append(Panel(name, is_target, scores, thresholds))
    return _as_arrays(plotted(kind, title, panels, main, costs, formats))


@step("confusion_plot", version=2)
def confusion_plot(
    title: str,
    speakers: Sequence[str],
    systems: Mapping[str, Shard],
    truth: Array,
    formats: Sequence[str],
) -> Arrays:
    from spkrec_mpi.report.confusion import draw
    from spkrec_mpi.report.images import rendered

    counts = {
        name: identification.confusions(by_test(one, truth), truth) for name, one in systems.items()
    }
    return _as_arrays(rendered(partial(draw, title, speakers, counts), formats))


def _thresholds(metrics: Shard) -> dict[str, float]:
    return {name: float(one) for name, one in metrics.read().items() if name.endswith("threshold")}


def _as_arrays(images: Mapping[str, bytes]) -> Arrays:
    return {name: np.frombuffer(image, np.uint8) for name, image in images.items()}
