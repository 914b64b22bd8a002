"""Kernel machines on frames, for little data: a speaker's frames against the background's."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from spkrec_mpi.arrays import Array, Arrays
from spkrec_mpi.models import klr, svm
from spkrec_mpi.models.machines import Machine
from spkrec_mpi.parallel.plan import Plan, step
from spkrec_mpi.store import Item, Shard
from spkrec_mpi.systems.frame_pool import FrameKernel, frame_pool, standardised, thinned, train
from spkrec_mpi.systems.pairs import add_pairs, coupled_scores
from spkrec_mpi.systems.protocol import (
    Background,
    ClosedSet,
    Enrolment,
    System,
    SystemSettings,
    Trained,
)

IMPOSTOR_SEGMENTS = 1000


class FrameMachines(SystemSettings):
    uses_ubm: ClassVar = False
    identifies_without_background: ClassVar = True
    trains_on_impostors: ClassVar = True

    kind: Literal["frame-svm", "frame-klr", "frame-sklr"]
    kernel: Literal["linear", "poly", "rbf", "sigmoid"] = "rbf"
    gamma: float | None = Field(None, gt=0, le=1e3)
    degree: int = Field(3, ge=1, le=8)
    coef0: float = Field(0, ge=-100, le=100)
    C: float = Field(1, ge=1e-6, le=1e6)
    frames: int = Field(2500, ge=10, le=50_000)
    impostor_frames: int = Field(4000, ge=10, le=50_000)
    selection: Literal["forward", "fvs"] = "forward"
    functions: int = Field(300, ge=1, le=5000)
    tolerance: float = Field(1e-5, ge=0)
    coupling: Literal["price", "hastie"] = "price"

    def train(self, plan: Plan, name: str, background: Background) -> Trained:
        most = min(IMPOSTOR_SEGMENTS, self.impostor_frames)
        segments, speakers = background.impostors(name, most)
        groups = [[background.frames[one]] for one in segments]
        each = self.impostor_frames // len(segments)
        pool = plan.add(f"{name}: impostors", partial(frame_pool, groups, each))
        return Trained({"pool": [pool]}, speakers)

    def system(self, trained: Trained) -> System:
        [pool], speakers = trained.parts["pool"], trained.impostors
        kernel, machine = self._kernel(), self._machine()
        return System(
            view=partial(mean_kernel_values, pool, kernel),
            enrol=partial(frame_models, pool, speakers, kernel, machine, self.frames),
            score=partial(mean_outputs, pool, kernel),
        )

    def train_together(
        self, plan: Plan, name: str, speakers: Sequence[Sequence[Item]], seed: int
    ) -> Trained:
        pool = plan.add(f"{name}: frames", partial(frame_pool, speakers, self.frames))
        machines = self._kernel(), self._machine()
        table = add_pairs(plan, name, pool, len(speakers), *machines, seed)
        return Trained({"pool": [pool], "table": [table]})

    def closed_set(self, trained: Trained) -> ClosedSet:
        [pool], [table] = trained.parts["pool"], trained.parts["table"]
        return ClosedSet(partial(coupled_scores, pool, table, self._kernel(), self.coupling), table)

    def _kernel(self) -> FrameKernel:
        return FrameKernel(self.kernel, self.gamma, self.degree, self.coef0)

    def _machine(self) -> Machine:
        if self.kind == "frame-svm":
            return Machine("svm", self.C, svm.TOLERANCE, svm.MOST_STEPS)
        if self.kind == "frame-klr":
            return Machine("klr", self.C, 1e-6, klr.MOST_STEPS)
        kind: Any = "sklr" if self.selection == "forward" else "fvs"
        return Machine(kind, self.C, self.tolerance, self.functions)


@step("mean_kernel_values", version=1)
def mean_kernel_values(
    impostors: Shard, kernel: FrameKernel, tests: Sequence[Array]
) -> list[Arrays]:
    """All models draw on the same impostor frames, and a score is linear in these means."""
    pool = impostors.read()
    views: list[Arrays] = []
    for frames in tests:
        basis = kernel.on(frames).against(standardised(pool, frames))
        shares = np.full(len(frames), 1 / len(frames), "f")
        views.append({"means": basis.sums(pool["frames"], shares)})
    return views


@step("frame_models", version=2)
def frame_models(
    impostors: Shard,
    speakers: Sequence[str],
    kernel: FrameKernel,
    machine: Machine,
    most_frames: int,
    enrolments: Sequence[Enrolment],
) -> list[Arrays]:
    pool = impostors.read()
    owners = np.repeat(np.array(speakers, object), np.diff(pool["bounds"]))
    models: list[Arrays] = []
    for one in enrolments:
        own, others = standardised(pool, thinned(one.frames, most_frames)), owners != one.speaker
        samples = np.vstack([own, pool["frames"][others]])
        labels = np.arange(len(samples)) < len(own)
        fit = train(machine, kernel, samples, labels, one.seed)
        coefficients, shared = fit.dense(len(samples)), np.zeros(len(owners))
        shared[others] = coefficients[len(own) :]
        used = np.union1d([0], fit.indices[fit.indices < len(own)])  # never empty
        models.append(
            {
                "vectors": own[used],
                "coefficients": coefficients[used].astype(np.float32),
                "impostors": shared,
                "bias": np.array([fit.bias]),
            }
        )
    return models


@step("mean_outputs", version=1)
def mean_outputs(
    impostors: Shard, kernel: FrameKernel, models: Sequence[Arrays], tests: Sequence[Arrays]
) -> Array:
    pool = impostors.read()
    segments = [standardised(pool, test["frames"]) for test in tests]
    shared = np.array([model["impostors"] for model in models])
    scores = np.array([test["means"] for test in tests], float) @ shared.T
    for column, model in enumerate(models):
        basis = kernel.on(pool["frames"]).against(model["vectors"])
        sums = basis.summing(model["coefficients"], outputs=True)
        own = [sums(frames).mean(dtype=float) for frames in segments]
        scores[:, column] += own + model["bias"]
    return scores
