"""What a job file can say. `docs/jobs.md` explains each key."""

from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, StringConstraints

from spkrec_mpi.data.synthetic import Synthetic
from spkrec_mpi.experiment.grid import Keys
from spkrec_mpi.features import AnyFrontEnd
from spkrec_mpi.features.frontend import Embeddings, FrontEnd
from spkrec_mpi.report.conditions import Condition
from spkrec_mpi.scoring.fusion import Rule
from spkrec_mpi.scoring.metrics import Costs
from spkrec_mpi.settings import Settings
from spkrec_mpi.systems import AnySystem
from spkrec_mpi.systems.mapping import FeatureMapping
from spkrec_mpi.systems.protocol import SystemSettings
from spkrec_mpi.systems.ubm import Ubm

FUSION = "fusion"  # the name of the last fusion's scores
KINDED = ("features", "systems")  # whose tables each have a kind

type Name = Annotated[str, StringConstraints(pattern=r"^\w[\w.+-]{0,59}$")]  # a file's, too
type Folder = Annotated[str, StringConstraints(pattern=r"^[^./][^/]*$")]


class Cohort(Settings):
    by: str = "gender"
    size: int = Field(300, ge=2, le=10_000)
    top: int = Field(100, ge=2, le=10_000)


class Fusion(Settings):
    kind: Literal["logistic", "spline", "average", "weighted", "maximum", "none"] = "logistic"
    systems: tuple[str, ...] = ()  # all, if none is named
    weights: dict[str, Annotated[float, Field(ge=-1e6, le=1e6)]] = Field(default_factory=dict)
    measures: tuple[str, ...] = ()
    train: str | None = None  # dev, if the corpus has it
    prior: float = Field(0.1, ge=1e-6, lt=1)
    inputs: Literal["raw", "platt", "isotonic"] = "raw"
    calibration: Literal["platt", "isotonic", "none"] = "platt"

    @property
    def rule(self) -> Rule:
        calibration = self.calibration if self.train else "none"
        return Rule(self.kind, tuple(self.weights.values()), self.prior, self.inputs, calibration)

    @property
    def is_possible(self) -> bool:
        return self.kind != "none" and bool(self.train or not self.rule.needs_training)


class Report(Costs):
    by: tuple[str, ...] = ("gender",)
    conditions: dict[str, Condition] = Field(default_factory=dict)
    thresholds: str | None = None  # the set that they come from; by default the fusion's, or dev
    page: bool = True

    @property
    def costs(self) -> Costs:
        return Costs(p_target=self.p_target, c_miss=self.c_miss, c_fa=self.c_fa)


class Tuning(Settings):
    metric: Literal["eer", "min_dcf", "min_cllr"] = "eer"


class Recipe(NamedTuple):
    """All that one system's scores depend on, beside the corpus and the seed."""

    front_ends: tuple[tuple[str, FrontEnd], ...]  # by name; several are joined
    mapping: FeatureMapping
    split_by: str
    ubm: Ubm
    system: SystemSettings
    cohort: Cohort

    @property
    def uses_ubm(self) -> bool:
        return not self.is_embedded and (self.system.uses_ubm or bool(self.mapping.by))

    @property
    def is_embedded(self) -> bool:
        return isinstance(self.front_ends[0][1], Embeddings)


class Job(Settings):
    task: Literal["verify", "identify"] = "verify"
    corpus: Path | None = None
    sets: tuple[Folder, ...] = ()
    seed: int = Field(0, ge=0)
    shard_seconds: float = Field(720, ge=1, le=7200)
    split_by: str = ""
    keep_system: bool = True
    synthetic: Synthetic | None = None
    features: dict[Name, AnyFrontEnd] = Field(min_length=1)
    mapping: FeatureMapping = Field(default_factory=FeatureMapping)
    ubm: Ubm = Field(default_factory=Ubm)
    systems: dict[Name, AnySystem] = Field(min_length=1)
    cohort: Cohort = Field(default_factory=Cohort)
    fusions: dict[Name, Fusion] = Field(default_factory=dict)
    fusion: Fusion = Field(default_factory=Fusion)
    tuning: Tuning = Field(default_factory=Tuning)
    report: Report = Field(default_factory=Report)

    def scorers(self) -> list[tuple[str, str, tuple[str, ...]]]:
        """The name of each score file, with its system and its front ends."""
        scorers = []
        for name, system in self.systems.items():
            features = self.features_of(system)
            if len(features) == 1 or system.join != "none":
                scorers.append((name, name, features))
            else:
                scorers += [(f"{name}-{one}", name, (one,)) for one in features]
        return scorers

    def features_of(self, system: SystemSettings) -> tuple[str, ...]:
        """Those that it names, or else all that it can use."""
        takes = system.takes_vectors and system.join == "none"
        usable = (
            name for name, one in self.features.items() if takes or not isinstance(one, Embeddings)
        )
        return system.features or tuple(usable) or tuple(self.features)

    def recipe(self, system: str, features: tuple[str, ...]) -> Recipe:
        front_ends = tuple((name, self.features[name]) for name in features)
        settings = self.systems[system]
        return Recipe(front_ends, self.mapping, self.split_by, self.ubm, settings, self.cohort)

    @property
    def main(self) -> str:
        """The scores that sum the job up."""
        return [self.scorers()[0][0], *self.all_fusions()][-1]

    def fusion_tables(self) -> dict[Keys, Fusion]:
        """In order, by their keys in the file, of which the last is the name."""
        earlier: dict[Keys, Fusion] = {("fusions", name): one for name, one in self.fusions.items()}
        return earlier | {(FUSION,): self.fusion}

    def all_fusions(self) -> dict[str, Fusion]:
        """Those that are made, in order."""
        every = self.fusion_tables() if self.task == "verify" else {}
        return {str(keys[-1]): one for keys, one in every.items() if one.is_possible}

    def inputs(self, fusion: Fusion) -> list[str]:
        """The scores that it fuses. A system's name stands for those of all its front ends."""
        if fusion.weights:
            return list(fusion.weights)
        names, scorers = [], self.scorers()
        for wanted in fusion.systems or self.systems:
            names += [name for name, system, _ in scorers if system == wanted] or [wanted]
        return list(dict.fromkeys(names))
