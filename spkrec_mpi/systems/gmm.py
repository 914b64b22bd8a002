"""A small GMM for each speaker, trained by EM on their frames alone."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from spkrec_mpi.arrays import Array, Arrays
from spkrec_mpi.models import em
from spkrec_mpi.models.gmm import Gmm
from spkrec_mpi.parallel.plan import Plan, step
from spkrec_mpi.systems.protocol import Background, Enrolment, System, SystemSettings, Trained


class SpeakerGmm(SystemSettings):
    uses_ubm: ClassVar = False
    identifies_without_background: ClassVar = True

    kind: Literal["gmm"] = "gmm"
    components: int = Field(16, ge=1, le=2048)
    iterations: int = Field(10, ge=0, le=200)
    variance_floor: float = Field(0.01, gt=0, le=1)

    def train(self, plan: Plan, name: str, background: Background) -> Trained:
        return Trained({})

    def system(self, trained: Trained) -> System:
        enrol = partial(speaker_gmms, self.components, self.iterations, self.variance_floor)
        return System(enrol, partial(mean_log_likelihoods))


@step("speaker_gmms", version=1)
def speaker_gmms(
    components: int, iterations: int, variance_floor: float, enrolments: Sequence[Enrolment]
) -> list[Arrays]:
    models = []
    for one in enrolments:
        frames = np.concatenate(one.frames)
        gmm = em.grow(frames, components, variance_floor)
        models.append(em.refine(gmm, frames, iterations, variance_floor).arrays())
    return models


@step("mean_log_likelihoods", version=1)
def mean_log_likelihoods(models: Sequence[Arrays], tests: Sequence[Arrays]) -> Array:
    gmms, segments = [Gmm(**model) for model in models], [test["frames"] for test in tests]
    return np.array(
        [[gmm.statistics(one).log_likelihood / len(one) for gmm in gmms] for one in segments]
    )
