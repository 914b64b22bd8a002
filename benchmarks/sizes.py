"""The GMM kernels beside careful NumPy at many sizes, each varied from the usual one."""

import argparse
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import plain
from benchmarks.timing import best_time
from spkrec_mpi.arrays import Array
from spkrec_mpi.data.audio import Clip, read_samples
from spkrec_mpi.experiment.blocks import dense_blocks
from spkrec_mpi.features.mfcc import Mfcc
from spkrec_mpi.models import em
from spkrec_mpi.models.gmm import Gmm, log_likelihood_ratios
from spkrec_mpi.parallel import node
from spkrec_mpi.systems.gmm_ubm import likelihood_ratios
from spkrec_mpi.systems.protocol import score_all

LEAST_FRAMES = 6000  # that are timed; a shorter test is repeated


class Size(NamedTuple):
    gaussians: int = 512
    dims: int = 41
    top: int = 5
    models: int = 100
    seconds: int = 60


VALUES = {
    "gaussians": (32, 2048),
    "dims": (13, 120),
    "top": (1, 20),
    "models": (1, 10, 5000),
    "seconds": (1, 600),
}


def generated(size: Size) -> tuple[Gmm, Array]:
    random, apart = np.random.default_rng(1), 0.85 * 0.955 ** np.arange(size.dims)
    shape = size.gaussians, size.dims
    variances = (1 - apart**2) * random.uniform(0.7, 1.3, shape)
    ubm = Gmm(random.dirichlet([20] * size.gaussians), random.normal(0, apart, shape), variances)
    drawn = random.choice(size.gaussians, 100 * size.seconds, p=ubm.weights)
    return ubm, np.float32(random.normal(ubm.means[drawn], np.sqrt(variances[drawn])))


def real(folder: Path, size: Size) -> tuple[Gmm, Array]:
    paths = sorted(folder.glob("**/*.wav"))[::25]
    frames = np.vstack([Mfcc().extract(read_samples(Clip(str(one)), 8000)) for one in paths])
    return em.grow(frames, size.gaussians, 0.01), frames[: 100 * size.seconds]


def ratio(
    ours: Callable[[], Array], theirs: Callable[[], Array], tolerance: float, repeats: int = 1
) -> float:
    """NumPy's time over ours."""
    (own, found), (other, expected) = (
        best_time(lambda one=one: [one() for _ in range(repeats)].pop()) for one in (ours, theirs)
    )
    if not np.mean(abs(found - expected.astype(float)) > tolerance) < 0.01:
        sys.exit("the outputs differ")
    return other / own


def ratios(ubm: Gmm, frames: Array, size: Size) -> Iterator[float]:
    """Of statistics, selection and scoring."""
    repeated = partial(ratio, repeats=-(-LEAST_FRAMES // len(frames)))

    def adapted() -> Array:
        return ubm.means + ubm.map_offsets(ubm.statistics(frames), 16)

    yield repeated(adapted, partial(plain.adapt, ubm, frames, 16), 1e-3)
    select = partial(ubm.select, frames, size.top)
    yield repeated(lambda: select().gaussians, partial(plain.select, ubm, frames, size.top), 0)
    means = np.random.default_rng(2).normal(
        ubm.means, 0.1, (min(size.models, 100), *ubm.means.shape)
    )
    copies, selection = size.models // len(means), select()
    models = [{"terms": ubm.terms_of(replace(ubm, means=one))} for one in means] * copies
    bank = plain.bank(ubm, means, np.float32)
    yield repeated(
        lambda: score_all(likelihood_ratios, models, [selection._asdict()])[0],
        lambda: np.hstack([plain.score(bank, frames, selection.gaussians) for _ in range(copies)]),
        1e-3,
    )


def sparse_ratio(tried: int) -> float:
    """Each of 60 tests of 10 s meets that many of 1,000 models."""
    (ubm, frames), random = generated(Size(seconds=600)), np.random.default_rng(3)
    means = (random.normal(ubm.means, 0.1) for _ in range(1000))
    models = [ubm.terms_of(replace(ubm, means=one)) for one in means]
    tests = [ubm.select(one, 5) for one in np.split(frames, 60)]
    wanted = np.sort([random.choice(len(models), tried, replace=False) for _ in tests])
    trials = np.column_stack([np.arange(len(tests)).repeat(tried), wanted.ravel()])

    def ours() -> Array:
        scores = np.empty(len(trials))
        for rows in dense_blocks(trials):
            (some, down), (few, across) = (
                np.unique(one, return_inverse=True) for one in trials[rows].T
            )
            table = log_likelihood_ratios([models[at] for at in few], [tests[at] for at in some])
            scores[rows] = table[down, across]
        return scores

    def theirs() -> Array:
        pairs = zip(wanted, tests, strict=True)
        return np.hstack(
            [plain.score_few([models[at] for at in few], *test) for few, test in pairs]
        )

    return ratio(ours, theirs, 1e-3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", type=Path, nargs="?", help="a folder of speech, for real features")
    audio = parser.parse_args().audio
    node.prepare(node.common_instruction_set([node.this_node()]), "benchmarks.plain")
    cases = {"usual": (Size(), generated)}
    for name, values in VALUES.items():
        cases |= {f"{name} {value}": (Size(**{name: value}), generated) for value in values}
    if audio:
        cases["real features"] = Size(), partial(real, audio)
    print(f"{'times NumPy':16}{'statistics':>12}{'selection':>12}{'scoring':>12}")
    for name, (size, make) in cases.items():
        print(f"{name:16}", *(f"{one:11.1f}" for one in ratios(*make(size), size)), flush=True)
    for tried in (1, 10):
        print(f"{f'sparse, {tried} a test':40}{sparse_ratio(tried):12.1f}")


if __name__ == "__main__":
    main()
