"""What `system.json` holds. Users keep it, so any change needs a new version and a migration."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from spkrec_mpi.scoring.fusion import Rule
from spkrec_mpi.scoring.metrics import Costs
from spkrec_mpi.store import StoredShard
from spkrec_mpi.systems import AnySystem
from spkrec_mpi.systems.protocol import Trained
from spkrec_mpi.type_tags import tag_type

if TYPE_CHECKING:
    from spkrec_mpi.features.frontend import FrontEnd as AnyFrontEnd
else:
    from spkrec_mpi.features import AnyFrontEnd

FORMAT_VERSION = 2  # of system.json and of speaker files
DURATION = "duration"  # the measure that new audio has by itself
EVERYONE = ""  # the label of what is not divided, and of the cohort for all other labels

type ModelKey = tuple[str, str]  # a system's name and its id


@tag_type("stored_front_end")
@dataclass(frozen=True)
class Analysis:
    front_end: AnyFrontEnd
    shape: StoredShard  # has the `dims` of its frames
    mapping: list[StoredShard]  # the root and the channels, if features are mapped


@tag_type("stored_cohort")
@dataclass(frozen=True)
class KeptCohort:
    """Only what the normalisation needs."""

    models: list[StoredShard]
    tests: list[StoredShard]
    table: StoredShard | None  # those models' scores on those tests
    model_speakers: list[str]
    test_speakers: list[str]


@tag_type("stored_partition")
@dataclass(frozen=True)
class KeptPartition:
    trained: Trained
    cohorts: dict[str, KeptCohort]  # by label
    models: list[StoredShard]  # of a closed set's speakers, unless they were trained together


@tag_type("stored_system")
@dataclass(frozen=True)
class KeptSystem:
    analyses: list[Analysis]  # several are joined
    settings: AnySystem
    split_by: str
    cohort_by: str
    cohort_top: int
    partitions: dict[str, KeptPartition]  # by label

    def labels(self) -> dict[str, list[str]]:
        """By column, those that it has a partition or a cohort for."""
        cohorts = {label for one in self.partitions.values() for label in one.cohorts}
        known = {self.cohort_by: cohorts - {EVERYONE}}
        if EVERYONE not in self.partitions:
            known[self.split_by] = set(self.partitions)
        return {column: sorted(labels) for column, labels in known.items() if labels}


@dataclass(frozen=True)
class KeptFusion:
    rule: Rule
    inputs: list[str]
    measures: list[tuple[str, str]]  # each one's side and name
    learned: StoredShard | None


@dataclass(frozen=True)
class Detector:
    analyses: list[Analysis]
    mixtures: dict[str, StoredShard]  # by label


@dataclass(frozen=True)
class Description:
    format_version: int
    spkrec_mpi: str
    seed: int
    costs: Costs
    main: str  # the scores that decide
    systems: dict[str, KeptSystem]
    fusions: dict[str, KeptFusion]
    detectors: dict[str, Detector]  # by column
    on_dev: dict[str, StoredShard]  # the metrics, with their thresholds
    closed_set: list[str]  # an identification run's speakers
    mixes_channels: bool  # as its corpus does
    system_ids: dict[str, str]  # literals, which speakers' models refer to
    nontarget_tails: dict[str, StoredShard]  # of the uncalibrated scores on dev

    @property
    def score_names(self) -> list[str]:
        return [*self.systems, *self.fusions]

    def list_systems(self, score_name: str) -> list[str]:
        """Return the systems from which the score is computed."""
        if score_name not in self.fusions:
            return [score_name]
        inputs = self.fusions[score_name].inputs
        return [system for source in inputs for system in self.list_systems(source)]

    def get_model_key(self, system: str) -> ModelKey:
        return system, self.system_ids[system]


def select_description(
    descriptions: Sequence[Description], model_keys: Container[ModelKey], score_name: str | None
) -> int | None:
    """Return the index of the first description that can score a speaker with these models.

    A `score_name` of None stands for each description's main score.
    """
    for index, description in enumerate(descriptions):
        name = score_name or description.main
        if name in description.score_names:
            required_keys = map(description.get_model_key, description.list_systems(name))
            if all(key in model_keys for key in required_keys):
                return index
    return None
