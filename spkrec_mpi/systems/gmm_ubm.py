"""GMM-UBM: MAP-adapted models, scored by the likelihood ratio over each frame's best Gaussians."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np
from pydantic import Field

from spkrec_mpi.arrays import Array, Arrays
from spkrec_mpi.kernels.simd import MOST_SELECTED
from spkrec_mpi.models.gmm import Gmm, Selection, log_likelihood_ratios
from spkrec_mpi.parallel.plan import Plan, step
from spkrec_mpi.store import Shard
from spkrec_mpi.systems.factors import Subspace, factors_in, summaries
from spkrec_mpi.systems.protocol import Background, Enrolment, System, SystemSettings, Trained

SPEAKER_RELEVANCE = 1.0  # of the means from which a background speaker's sessions vary
SHIFTING = 5  # Gaussians for each frame


class GmmUbm(SystemSettings):
    kind: Literal["gmm-ubm"] = "gmm-ubm"
    relevance: float = Field(16, ge=1e-3, le=1e4)
    adapt_weights: bool = False
    adapt_variances: bool = False
    top: int = Field(5, ge=1, le=MOST_SELECTED)
    lfa: Subspace = Field(default_factory=Subspace)

    def train(self, plan: Plan, name: str, background: Background) -> Trained:
        parts = {"ubm": list(background.ubms)}
        if self.lfa.rank:
            lfa = self.lfa.train(plan, f"{name}: lfa", background, 0, 1, within=SPEAKER_RELEVANCE)
            parts["sessions"] = [lfa]
        return Trained(parts)

    def system(self, trained: Trained) -> System:
        [ubm], [sessions] = trained.parts["ubm"], trained.parts.get("sessions", [None])
        adaptation = self.relevance, self.adapt_weights, self.adapt_variances
        return System(
            view=partial(best_gaussians, ubm, sessions, self.top),
            enrol=partial(adapted_models, ubm, sessions, *adaptation),
            score=partial(likelihood_ratios),
        )


@step("best_gaussians", version=1)
def best_gaussians(
    ubm: Shard, sessions: Shard | None, top: int, tests: Sequence[Array]
) -> list[Arrays]:
    """Compensated frames take the place of the test's own."""
    gmm = Gmm(**ubm.read())
    selections = (
        gmm.select(one, min(top, len(gmm.weights))) for one in compensated(gmm, sessions, tests)
    )
    return [
        one._asdict() if sessions else {"gaussians": one.gaussians, "densities": one.densities}
        for one in selections
    ]


@step("adapted_models", version=1)
def adapted_models(
    ubm: Shard,
    sessions: Shard | None,
    relevance: float,
    weights: bool,
    variances: bool,
    enrolments: Sequence[Enrolment],
) -> list[Arrays]:
    gmm = Gmm(**ubm.read())
    statistics = (
        gmm.pooled(compensated(gmm, sessions, one.frames), squares=variances) for one in enrolments
    )
    models = (gmm.adapted(one, relevance, weights, variances) for one in statistics)
    return [{"terms": gmm.terms_of(model, squares=variances)} for model in models]


@step("likelihood_ratios", version=1)
def likelihood_ratios(models: Sequence[Arrays], tests: Sequence[Arrays]) -> Array:
    terms = [model["terms"] for model in models]
    return log_likelihood_ratios(terms, [Selection(**test) for test in tests])


def compensated(gmm: Gmm, sessions: Shard | None, segments: Sequence[Array]) -> Sequence[Array]:
    """Each frame less its Gaussians' offsets in the segment's session."""
    if not sessions:
        return segments
    factors, moved = factors_in(sessions), []
    own = factors.means(summaries(gmm, 1, [[frames] for frames in segments]))
    spreads = np.sqrt(gmm.variances, dtype="f")
    for frames, session in zip(segments, own, strict=True):
        offsets = (session @ factors.matrix).reshape(gmm.means.shape) * spreads
        _, gaussians, densities = gmm.select(frames, min(SHIFTING, len(gmm.weights)))
        shares = np.exp(densities)
        shares /= shares.sum(1, keepdims=True)
        moved.append(frames - np.einsum("fg,fgd->fd", shares, offsets[gaussians]))
    return moved
