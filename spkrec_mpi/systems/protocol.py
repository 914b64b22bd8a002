"""What every system offers the experiment, and what it is given to train on."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from spkrec_mpi.arrays import Array, Arrays
from spkrec_mpi.errors import UserError
from spkrec_mpi.parallel.batches import batches, sample
from spkrec_mpi.parallel.plan import Plan, step
from spkrec_mpi.scoring.normalisation import NEEDS_MODELS, Norm
from spkrec_mpi.settings import Settings
from spkrec_mpi.store import Item, Shard, StoredShard, pack, unpack
from spkrec_mpi.type_tags import tag_type

MODEL_BYTES = 48 * 2**20  # of the models that are scored together


class Enrolment(NamedTuple):
    seed: int
    speaker: str | None  # known for cohort models, which come from the background
    frames: Sequence[Array]  # of each segment


# From tests' frames to what is computed of each once, to serve all models.
type View = Callable[[Sequence[Array]], Sequence[Arrays]]
type Enrol = Callable[[Sequence[Enrolment]], Sequence[Arrays]]
# From models and tests to scores[tests, models]. A test holds its view and its `frames`.
type Score = Callable[[Sequence[Arrays], Sequence[Arrays]], Array]


@tag_type("trained_parameters")
@dataclass(frozen=True)
class Trained:
    """All that training leaves. Users keep it, so its names and arrays are a stored format."""

    parts: dict[str, list[StoredShard]]
    impostors: list[str] = field(default_factory=list)  # their speakers


@step("no_view", version=1)
def no_view(tests: Sequence[Array]) -> list[Arrays]:
    return [{} for _ in tests]


class System(NamedTuple):
    """A trained system at work. Each part is a `partial` of a step, with only what it needs."""

    enrol: Enrol
    score: Score
    view: View = partial(no_view)
    scores_frames: bool = True  # or else the views are enough, and a test's length costs nothing
    trains_models: bool = True  # or else enrolment costs no more than its segments' views


class ClosedSet(NamedTuple):
    """A system that was trained on all its speakers together, and scores them together."""

    score: Callable[[Sequence[Array]], Array]  # from tests' frames to scores[tests, speakers]
    sizes: Shard  # its single numbers are reported with the metrics


class Background(NamedTuple):
    """The training data through one front end."""

    frames: Mapping[str, Item]  # by segment
    speakers: Mapping[str, str]  # by segment
    ubms: Sequence[Shard]  # one, or one for each of the front ends whose vectors are joined
    seed: int
    task_seconds: float  # of audio, in a typical task

    def impostors(self, system: str, most: int) -> tuple[list[str], list[str]]:
        """A sample of the segments, and their speakers."""
        segments = sample(self.frames, most, self.seed)
        speakers = [self.speakers[segment] for segment in segments]
        if len(set(speakers)) < 2:
            raise UserError(f"the system {system} needs at least two background speakers")
        return segments, speakers

    def views(self, plan: Plan, stage: str, view: View, segments: Sequence[str]) -> dict[str, Item]:
        groups = batches({one: self.frames[one].seconds for one in segments}, self.task_seconds)
        return add_views(plan, stage, view, self.frames, groups)


class SystemSettings(Settings):
    uses_ubm: ClassVar[bool] = True
    identifies_without_background: ClassVar[bool] = False
    trains_on_impostors: ClassVar[bool] = False
    takes_vectors: ClassVar[bool] = False

    features: tuple[str, ...] = ()  # all front ends, if none is named
    join: Literal["none", "frames", "vectors"] = "none"
    norm: Norm = "t"

    @property
    def holds_out(self) -> bool:
        """Whether the cohort's segments are kept from training, which would pin their scores."""
        return self.trains_on_impostors and self.norm in NEEDS_MODELS

    @abstractmethod
    def train(self, plan: Plan, name: str, background: Background) -> Trained:
        """Adds any training to the plan, in stages that begin with `name`."""

    @abstractmethod
    def system(self, trained: Trained) -> System: ...

    def train_together(
        self, plan: Plan, name: str, speakers: Sequence[Sequence[Item]], seed: int
    ) -> Trained | None:
        """For identification, where a system does better than to enrol each speaker alone."""
        return None

    def closed_set(self, trained: Trained) -> ClosedSet:
        """From what `train_together` gave."""
        raise NotImplementedError


def score_all(score: Score, models: Sequence[Arrays], tests: Sequence[Arrays]) -> Array:
    most = max(MODEL_BYTES // sum(array.nbytes for array in models[0].values()), 1)
    chunks = (models[at : at + most] for at in range(0, len(models), most))
    return finite(np.hstack([score(chunk, tests) for chunk in chunks]))


def finite(scores: Array) -> Array:
    if not np.isfinite(scores).all():
        raise ArithmeticError("a system gave a score that is not finite")
    return scores


def add_views(
    plan: Plan, stage: str, view: View, frames: Mapping[str, Item], groups: Iterable[Sequence[str]]
) -> dict[str, Item]:
    """By segment, with a task for each group of them."""
    found: dict[str, Item] = {}
    for group in groups:
        call = partial(views, view, [frames[segment] for segment in group])
        found |= zip(group, plan.add_items(stage, call, len(group)), strict=True)
    return found


@step("views", version=1)
def views(view: View, frames: Sequence[Item]) -> Arrays:
    return pack(view([segment["frames"] for segment in unpack(frames)]))
