"""Where a job lists several values for a setting, each system takes the best on dev."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from spkrec_mpi.experiment.job import Job, Recipe
from spkrec_mpi.experiment.jobfile import Variant
from spkrec_mpi.experiment.planning import Planner, Scores
from spkrec_mpi.store import Shard


class Candidate(NamedTuple):
    variant: Variant
    on_dev: Scores


class Tuning:
    def __init__(
        self, planner: Planner, job: Job, grids: Mapping[str, Sequence[Variant]], dev: str | None
    ) -> None:
        self._grids, self._dev = grids, dev
        self._metric = "error" if job.task == "identify" else job.tuning.metric
        self._candidates = {
            name: [Candidate(one, planner.scores(name, one.recipe, dev)) for one in variants]
            for name, variants in grids.items()
            if dev and len(variants) > 1
        }

    def goals(self) -> list[Shard]:
        listed = (one.on_dev for some in self._candidates.values() for one in some)
        return [shard for scores in listed for shard in (scores.metrics, scores.sizes) if shard]

    def first_recipes(self) -> dict[str, Recipe]:
        return {name: variants[0].recipe for name, variants in self._grids.items()}

    def choose(self) -> tuple[dict[str, Recipe], list[dict[str, Any]]]:
        """Each system's recipe, and a row for each candidate. Of equals, the first listed wins."""
        recipes, table = self.first_recipes(), []
        for name, candidates in self._candidates.items():
            figures = [one.on_dev.figures() for one in candidates]
            best = min(range(len(figures)), key=lambda at: figures[at][self._metric])
            recipes[name] = candidates[best].variant.recipe
            table += [
                {
                    "system": name,
                    "set": self._dev,
                    "settings": one.variant.values,
                    "chosen": at == best,
                    **figures[at],
                }
                for at, one in enumerate(candidates)
            ]
        return recipes, table
