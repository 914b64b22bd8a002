"""SIDEKIT's stages. Runs in SIDEKIT's own Python: `-m benchmarks.sidekit_peer STAGE IN OUT`."""

import copy
import sys
from functools import partial
from typing import Any
from unittest.mock import MagicMock

import numpy as np

from benchmarks.timing import best_time

sys.modules["torch"] = sys.modules["sidekit.nnet"] = MagicMock()  # imported, but never used here

import sidekit  # noqa: E402


def mixture(given: Any) -> Any:
    ubm = sidekit.Mixture()
    ubm.w, ubm.mu, ubm.cov_var_ctl = given["weights"], given["means"], given["variances"]
    ubm.invcov = 1 / given["variances"]
    ubm._compute_all()
    return in_float32(ubm)


def in_float32(ubm: Any) -> Any:
    """Faster than the float64 that SIDEKIT's own training gives."""
    vars(ubm).update({key: np.float32(vars(ubm)[key]) for key in ("w", "mu", "invcov", "cst", "A")})
    return ubm


def iterated(ubm: Any, frames: Any) -> Any:
    new, sums = copy.deepcopy(ubm), copy.deepcopy(ubm)
    sums._reset()
    for at in range(0, len(frames), 512):
        new._expectation(sums, frames[at : at + 512])
    new._maximization(sums)
    return new


def accumulated(ubm: Any, segments: Any) -> Any:
    features = sidekit.FeaturesServer()
    features.load = lambda name, **_: (one := segments[int(name)], np.ones(len(one), bool))
    server = sidekit.StatServer()
    server.modelset = server.segset = np.arange(len(segments)).astype(str).astype(object)
    server.start = server.stop = np.full(len(segments), None)
    server.accumulate_stat(ubm=ubm, feature_server=features)
    return server


def em(given: Any) -> Any:
    new = iterated(mixture(given), given["frames"])
    return np.hstack([new.mu, 1 / new.invcov])


def adapt(given: Any) -> Any:
    server = accumulated(ubm := mixture(given), given["frames"])
    return server.adapt_mean_map(ubm, given["relevance"]).stat1.reshape(-1, *ubm.mu.shape)


def statistics(given: Any) -> Any:
    server = accumulated(mixture(given), np.split(given["frames"], given["ends"][:-1]))
    return np.dstack([server.stat0, server.stat1.reshape(*server.stat0.shape, -1)]).astype("f")


def train(given: Any) -> Any:
    """On our schedule: grown on a sample, and then eight iterations on all the frames."""
    frames = given["frames"]
    sample = frames[:: max(len(frames) // (200 * 512), 1)].copy()
    moments = {"means": sample.mean(0)[None], "variances": sample.var(0)[None]}
    ubm = mixture({"weights": np.ones(1), **moments})
    while len(ubm.w) < 512:
        ubm._split_ditribution()
        for _ in range(5):
            ubm = iterated(in_float32(ubm), sample)
    for _ in range(8):
        ubm = iterated(in_float32(ubm), frames)
    return np.column_stack([ubm.w, ubm.mu, 1 / ubm.invcov]).astype(float)


if __name__ == "__main__":
    _, stage, source, target = sys.argv
    work = partial(globals()[stage], dict(np.load(source)))
    seconds, result = best_time(work) if stage in ("em", "adapt") else best_time(work, repeats=1)
    np.savez(target, seconds=seconds, result=result)
