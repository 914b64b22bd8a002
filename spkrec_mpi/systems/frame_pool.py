"""What the kernel machines on frames share: their training frames, and how they learn."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from spkrec_mpi.arrays import Array, Arrays
from spkrec_mpi.errors import UserError
from spkrec_mpi.models import sklr
from spkrec_mpi.models.kernels import Expansion, KernelFunction
from spkrec_mpi.models.machines import Machine
from spkrec_mpi.parallel.plan import step
from spkrec_mpi.scoring.calibration import fit_sigmoid
from spkrec_mpi.store import Item, unpack
from spkrec_mpi.type_tags import tag_type


@tag_type("frame_kernel")
class FrameKernel(NamedTuple):
    kind: Any
    gamma: float | None
    degree: int
    coef0: float

    def on(self, frames: Array) -> KernelFunction:
        """The frames are standardised, so 1 / dims is a fair gamma."""
        return KernelFunction(self.kind, self.gamma or 1 / frames.shape[1], self.degree, self.coef0)


@step("frame_pool", version=1)
def frame_pool(groups: Sequence[Sequence[Item]], most: int) -> Arrays:
    """Up to `most` frames of each group, standardised over all of them."""
    kept = [thinned([one["frames"] for one in unpack(group)], most) for group in groups]
    frames = np.concatenate(kept)
    pool = {"mean": frames.mean(0, float), "deviation": np.maximum(frames.std(0, float), 1e-6)}
    return pool | {"frames": standardised(pool, frames), "bounds": np.cumsum([0, *map(len, kept)])}


def thinned(segments: Sequence[Array], most: int) -> Array:
    frames = np.concatenate(segments)
    return frames[np.linspace(0, len(frames) - 1, min(most, len(frames))).round().astype(int)]


def standardised(pool: Arrays, frames: Array) -> Array:
    return ((frames - pool["mean"]) / pool["deviation"]).astype(np.float32)


def train(
    machine: Machine,
    kernel: FrameKernel,
    frames: Array,
    labels: Array,
    seed: Any,
    calibrated: bool = False,
) -> Expansion:
    """With equal weight for both classes. A `calibrated` SVM gives log-odds, as the others do."""
    weights, function = len(labels) * sklr.balanced(labels, np.ones(len(labels))), kernel.on(frames)
    random = np.random.default_rng(seed)
    try:
        matrix = function.matrix(frames)
        if not (fit := machine.fit(matrix, labels, weights, random)).converged:
            raise ValueError("it did not converge; lower C")
    except ValueError as error:
        settings = f"kernel={function.kind} gamma={function.gamma:g} C={machine.cost:g}"
        raise UserError(f"{machine.kind} on frames with {settings}: {error}") from None
    if not (calibrated and machine.kind == "svm"):
        return fit
    outputs = machine.held_out_outputs(matrix, labels, weights, random)
    slope, offset = fit_sigmoid(outputs, labels, weights)
    return fit._replace(coefficients=slope * fit.coefficients, bias=slope * fit.bias + offset)
