"""From a job and a corpus to the graph of tasks."""

from collections.abc import Mapping
from functools import cache, partial
from typing import NamedTuple

from spkrec_mpi.arrays import Array
from spkrec_mpi.data.corpus import Corpus
from spkrec_mpi.errors import UserError
from spkrec_mpi.experiment import results
from spkrec_mpi.experiment.inventory import Recording
from spkrec_mpi.experiment.job import Fusion, Job, Recipe
from spkrec_mpi.experiment.layout import UNDIVIDED, Division, Layout
from spkrec_mpi.experiment.measures import plan_log_durations, read_listed_measure, sides_of
from spkrec_mpi.experiment.results import Measures, Part
from spkrec_mpi.experiment.scorer import Scorer, add_closed_set
from spkrec_mpi.experiment.speech import Streams
from spkrec_mpi.experiment.tables import Table
from spkrec_mpi.features.frontend import AudioFrontEnd
from spkrec_mpi.parallel.plan import Plan
from spkrec_mpi.scoring.normalisation import NEEDS_COHORT
from spkrec_mpi.store import Shard
from spkrec_mpi.systems.products import ProductSystem
from spkrec_mpi.systems.protocol import Trained
from spkrec_mpi.trained.description import DURATION


class Scores(NamedTuple):
    """One system's, on one set."""

    scores: Shard
    metrics: Shard | None  # where the set has a key
    sizes: Shard | None = None  # where the system tells how sparse it is

    def figures(self) -> dict[str, float]:
        stored = [shard.read() for shard in (self.metrics, self.sizes) if shard]
        return {
            name: float(one) for arrays in stored for name, one in arrays.items() if not one.ndim
        }


type Results = dict[str, dict[str, Scores]]  # by set and system


class Planner:
    """Equal work has equal keys, so recipes share whatever they have in common."""

    def __init__(
        self, plan: Plan, job: Job, corpus: Corpus, recordings: Mapping[str, Recording]
    ) -> None:
        self.plan, self._job, self.corpus = plan, job, corpus
        self._seconds = {name: one.seconds for name, one in recordings.items()}
        self.layout = Layout(job, corpus, self._seconds)
        self.streams = Streams(plan, self.layout, recordings, job)
        self.trained, self.trained_together = cache(self._train), cache(self._train_together)
        self.scorer, self._scores = cache(self._add_scorer), cache(self._add_scores)
        self.learned: dict[str, Shard | None] = {}  # by each fusion of the experiment

    def experiment(self, recipes: Mapping[str, Recipe]) -> Results:
        sets = {
            name: {system: self.scores(system, recipe, name) for system, recipe in recipes.items()}
            for name in self.corpus.sets
        }
        for name, fusion in self._job.all_fusions().items():
            first_recipe = recipes[self._find_first_system(name)]
            measures = {one: self._plan_measures(fusion, first_recipe, one) for one in sets}
            self.learned[name], fused = self._add_fusion(fusion, sets, measures)
            for one, table in sets.items():
                metrics = self._metrics(fused, one, fusion.rule.is_calibrated)
                table[name] = Scores(fused[one], metrics)
        return sets

    def scores(self, name: str, recipe: Recipe, set_name: str) -> Scores:
        wanted = filter(None, [set_name, self._job.report.thresholds])
        sets = {one: self._scores(name, recipe, one) for one in wanted}
        together = self.trained_together(name, recipe)
        sizes = recipe.system.closed_set(together).sizes if together else None
        return Scores(sets[set_name], self._metrics(sets, set_name), sizes)

    def _find_first_system(self, score_name: str) -> str:
        fusion = self._job.all_fusions().get(score_name)
        return self._find_first_system(self._job.inputs(fusion)[0]) if fusion else score_name

    def _plan_measures(self, fusion: Fusion, recipe: Recipe, set_name: str) -> Measures:
        """Durations are those that the first front end of `recipe` analyses, if it takes audio."""
        _, front_end = recipe.front_ends[0]
        measures: list[Array | Shard] = []
        for side, name in sides_of(self.corpus, fusion.measures):
            if side and name == DURATION and isinstance(front_end, AudioFrontEnd):
                features = self.streams.get_first_features(recipe)
                lists = self.corpus.sets[set_name]
                measures.append(plan_log_durations(self.plan, lists, side, features))
            else:
                measures.append(
                    read_listed_measure(self.corpus, set_name, side, name, self._seconds)
                )
        return measures

    def _add_fusion(
        self, fusion: Fusion, sets: Results, measures: Mapping[str, Measures]
    ) -> tuple[Shard | None, dict[str, Shard]]:
        """What it learns, and its scores by set."""
        rule, names, add = fusion.rule, self._job.inputs(fusion), partial(self.plan.add, "fusion")
        inputs = {name: [table[one].scores for one in names] for name, table in sets.items()}
        learned = None
        if (train := fusion.train) and rule.needs_training:
            key = self.corpus.sets[train].key
            learned = add(partial(results.fusion, rule, inputs[train], key, measures[train]))
        fused = partial(results.fused, rule, learned)
        return learned, {one: add(partial(fused, inputs[one], measures[one])) for one in sets}

    def _add_scores(self, name: str, recipe: Recipe, set_name: str) -> Shard:
        if together := self.trained_together(name, recipe):
            closed = recipe.system.closed_set(together)
            trials = self.layout.trials(set_name, UNDIVIDED, False)
            parts = add_closed_set(self.plan, name, closed, self.streams.frames(recipe), trials)
        else:
            divisions = self.layout.divisions(set_name, recipe.split_by)
            parts = [part for one in divisions for part in self._parts(name, recipe, set_name, one)]
        return self.plan.add(f"{name}: gathering", partial(results.gathered, parts))

    def _parts(self, name: str, recipe: Recipe, set_name: str, division: Division) -> list[Part]:
        system, norm, top = recipe.system, recipe.system.norm, recipe.cohort.top
        drawn = self.layout.cohorts(division, recipe)
        users = self.layout.users(set_name, division, recipe)
        if drawn and not all(drawn[label].is_usable for label in users):
            raise UserError(f"the background has too few sessions to normalise {name}")
        if recipe.is_embedded and isinstance(system, ProductSystem) and norm not in NEEDS_COHORT:
            back_end = system.back_end(self.trained(name, recipe, division))
            vectors, lists = self.streams.table(*recipe.front_ends[0]), self.corpus.sets[set_name]
            table = Table(self.plan, name, back_end, vectors, self.layout.segments)
            return [
                part
                for label, models in users.items()
                for part in table.add(lists, models, drawn.get(label), norm, top)
            ]
        scorer = self.scorer(name, recipe, division)
        cohorts = [(drawn[label], models.to_list()) for label, models in users.items() if drawn]
        trials = self.layout.trials(set_name, division, not scorer.system.scores_frames)
        return scorer.add(trials, cohorts, norm, top)

    def _train(self, name: str, recipe: Recipe, division: Division) -> Trained:
        return recipe.system.train(self.plan, name, self.streams.background(recipe, division))

    def _add_scorer(self, name: str, recipe: Recipe, division: Division) -> Scorer:
        system = recipe.system.system(self.trained(name, recipe, division))
        return Scorer(self.plan, name, system, self.streams.frames(recipe), self._job)

    def _train_together(self, name: str, recipe: Recipe) -> Trained | None:
        if not (models := self.layout.closed_set):
            return None
        frames = self.streams.frames(recipe)
        speakers = [[frames[part] for part in models[model].segments] for model in sorted(models)]
        return recipe.system.train_together(self.plan, name, speakers, self._job.seed)

    def _metrics(
        self, sets: Mapping[str, Shard], name: str, calibrated: bool = False
    ) -> Shard | None:
        trials, costs = self.corpus.sets, self._job.report.costs
        if not trials[name].has_both_classes:
            return None
        if self._job.task == "identify":
            call = partial(results.identification_metrics, sets[name], trials[name].truth)
        else:
            own, other = results.Labelled(sets[name], trials[name].key), self._job.report.thresholds
            dev = results.Labelled(sets[other], trials[other].key) if other else None
            call = partial(results.metrics, own, dev, calibrated, costs)
        return self.plan.add("metrics", call)
