"""Each stage in careful NumPy: a rival in float32, and the reference in float64."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.linalg import solve_toeplitz
from scipy.optimize import isotonic_regression
from scipy.special import expit, xlogy
from sklearn.svm import SVC

from spkrec_mpi.arrays import Array
from spkrec_mpi.features.mfcc import Mfcc
from spkrec_mpi.features.prediction import Lpcc, Plp
from spkrec_mpi.models.gmm import Gmm

CHUNK = 512  # frames whose densities fit in the cache


def mfcc(samples: Array, settings: Mfcc, dtype: type) -> Array:
    """c0 first and with an orthonormal DCT, as Kaldi has them."""
    signal: Array = samples.astype(dtype)
    length, shift = settings.window_samples, settings.shift_samples
    filters, window = settings.triangles().T.astype(dtype), np.hamming(length).astype(dtype)
    cosines = fft.dct(np.eye(settings.filters, dtype=dtype), norm="ortho")[:, : settings.ceps + 1]
    emphasised = signal.copy()
    emphasised[1:] -= settings.preemphasis * signal[:-1]
    frames = sliding_window_view(emphasised, length)[::shift]
    openings = signal[::shift] * (1 - settings.preemphasis) * window[0]
    buffer: Array = np.zeros((CHUNK, 2 * (len(filters) - 1)), dtype)
    cepstra: Array = np.empty((len(frames), cosines.shape[1]), dtype)
    for at in range(0, len(frames), CHUNK):
        count = min(CHUNK, len(frames) - at)
        np.multiply(frames[at : at + count], window, out=buffer[:count, :length])
        buffer[:count, 0] = openings[at : at + count]
        cepstra[at : at + count] = np.log(np.abs(fft.rfft(buffer[:count])) ** 2 @ filters) @ cosines
    return cepstra


def all_pole(samples: Array, settings: Lpcc | Plp) -> Array:
    """c1 on, in float64 and a frame at a time: only a reference."""
    length, cepstra = settings.window_samples, []
    for frame in sliding_window_view(samples.astype(float), length)[:: settings.shift_samples]:
        frame = frame - settings.preemphasis * np.append(frame[0], frame[:-1])
        spectrum = np.abs(fft.rfft(frame * np.hamming(length), 256)) ** 2
        if isinstance(settings, Plp):
            squares = settings.centres() ** 2
            loudness = (squares / (squares + 1.6e5)) ** 2 * (squares + 1.44e6) / (squares + 9.61e6)
            spectrum = np.pad(
                (settings.triangles() @ spectrum * loudness) ** settings.compression, 1, "edge"
            )
        lags = fft.irfft(spectrum)[: 1 + settings.order]
        poles = np.roots([1, *-solve_toeplitz(lags[:-1], lags[1:])])
        cepstra.append([np.sum(poles**n).real / n for n in range(1, 1 + settings.ceps)])
    return np.array(cepstra)


def powers(frames: Array) -> Array:
    return np.hstack([np.ones_like(frames[:, :1]), frames, frames**2])


def factors(gmm: Gmm, means: Array, dtype: np.typing.DTypeLike) -> Array:
    """`powers(frames) @ factors` are the weighted log-densities."""
    norms = (np.log(2 * np.pi * gmm.variances) + means**2 / gmm.variances).sum(1)
    rows = [np.log(gmm.weights) - norms / 2, (means / gmm.variances).T, -0.5 / gmm.variances.T]
    return np.ascontiguousarray(np.vstack(rows), dtype)


def statistics(gmm: Gmm, frames: Array, order: int) -> Array:
    matrix = factors(gmm, gmm.means, frames.dtype)
    sums = np.zeros((len(gmm.weights), 1 + order * frames.shape[1]))
    for at in range(0, len(frames), CHUNK):
        terms = powers(frames[at : at + CHUNK])
        shares = terms @ matrix
        shares -= shares.max(1, keepdims=True)
        np.exp(np.maximum(shares, -50, out=shares), out=shares)  # denormals would be slow
        sums += shares.T @ (terms[:, : sums.shape[1]] / shares.sum(1, keepdims=True))
    return sums


def em(gmm: Gmm, frames: Array) -> Array:
    """The new means beside the new variances."""
    sums = statistics(gmm, frames, 2)
    means, squares = np.hsplit(sums[:, 1:] / sums[:, :1], 2)
    return np.hstack([means, squares - means**2])


def adapt(gmm: Gmm, frames: Array, relevance: float) -> Array:
    sums = statistics(gmm, frames, 1)
    return (sums[:, 1:] + relevance * gmm.means) / (sums[:, :1] + relevance)


def select(gmm: Gmm, frames: Array, top: int) -> Array:
    matrix, chosen = factors(gmm, gmm.means, frames.dtype), np.empty((len(frames), top), np.int16)
    for at in range(0, len(frames), CHUNK):
        densities = powers(frames[at : at + CHUNK]) @ matrix
        rows = np.arange(len(densities))
        for rank in range(top):  # faster than argpartition, for so few
            best = chosen[at : at + CHUNK, rank] = densities.argmax(1)
            densities[rows, best] = -np.inf
    return chosen


def bank(gmm: Gmm, models: Array, dtype: type) -> Array:
    """[Gaussians, terms, the UBM and the models]"""
    return np.stack([factors(gmm, means, dtype).T for means in (gmm.means, *models)], 2).copy()


def score(models: Array, frames: Array, chosen: Array) -> Array:
    totals = sum(some.sum(0, float) for some in _likelihoods(models, frames, chosen))
    return (totals[1:] - totals[0]) / len(frames)


def frame_ratios(models: Array, frames: Array, chosen: Array) -> Array:
    return np.vstack([some[:, 1:] - some[:, :1] for some in _likelihoods(models, frames, chosen)])


def _likelihoods(models: Array, frames: Array, chosen: Array) -> Iterator[Array]:
    """Sorts the (frame, Gaussian) pairs by Gaussian, so that each is one matrix product."""
    for at in range(0, len(frames), 8 * CHUNK):
        terms = powers(frames[at : at + 8 * CHUNK])
        gaussians = chosen[at : at + 8 * CHUNK].T.ravel()
        order = gaussians.argsort(kind="stable")
        edges = gaussians[order].searchsorted(np.arange(len(models) + 1)).tolist()
        ordered = terms[order % len(terms)]
        densities = np.empty((len(order), models.shape[2]), frames.dtype)
        for matrix, start, end in zip(models, edges, edges[1:], strict=False):
            densities[order[start:end]] = ordered[start:end] @ matrix
        by_rank = densities.reshape(-1, len(terms), models.shape[2])
        peaks = by_rank.max(0)
        yield peaks + np.log(np.exp(by_rank - peaks).sum(0))


def score_few(models: Sequence[Array], frames: Array, chosen: Array, densities: Array) -> Array:
    """For sparse lists. A model is what it adds to the `densities`, as factors of [x, 1]."""
    inputs = np.column_stack([frames, np.ones_like(frames[:, 0])])[:, :, None]
    added = [0, *((model[chosen] @ inputs)[..., 0] for model in models)]
    means = np.array([np.log(np.exp(densities + one).sum(1)).mean(dtype=float) for one in added])
    return means[1:] - means[0]


class RbfSvm:
    """LIBSVM solves; NumPy computes the kernel, with each exponent as one inner product."""

    def __init__(self, gamma: float) -> None:
        self._gamma = gamma

    def fit(self, samples: Array, labels: Array) -> RbfSvm:
        terms = self._gamma * self._padded(samples)[:, [*range(samples.shape[1]), -1, -2]].T
        terms[:-2] *= 2
        terms[-2:] *= -1
        self._fit = SVC(kernel="precomputed").fit(np.exp(self._padded(samples) @ terms), labels)
        self._terms = np.ascontiguousarray(terms[:, self._fit.support_])
        return self

    def decision_function(self, points: Array) -> Array:
        duals, sums = self._fit.dual_coef_[0].astype(np.float32), []
        for some in np.array_split(self._padded(points), 1 + len(points) // 96):
            exponents = some @ self._terms
            sums.append(np.exp(exponents, out=exponents) @ duals)
        return np.concatenate(sums) + self._fit.intercept_

    def _padded(self, rows: Array) -> Array:
        return np.column_stack([rows, np.square(rows).sum(1), np.ones_like(rows[:, 0])])


def greedy_sklr(
    gram: Array, labels: Array, costs: Array, functions: int, start: list[int]
) -> Array:
    """Every sample's coefficient, and the bias: the best of 59 and a Newton step, each time."""
    random, chosen = np.random.default_rng(0), list(start)
    weights = np.zeros(1 + len(chosen))
    for _ in range(5 * functions + 100):
        basis = np.vstack([np.ones(len(gram)), gram[chosen]])
        ridge = np.pad(gram[np.ix_(chosen, chosen)], (1, 0))
        probabilities = expit(weights @ basis)
        errors, bends = (
            costs * (probabilities - labels),
            costs * probabilities * (1 - probabilities),
        )
        inverse = np.linalg.inv((basis * bends) @ basis.T + ridge)
        step = inverse @ (basis @ errors + ridge @ weights)
        weights -= step
        if len(chosen) == functions and abs(step).max() < 1e-9:
            break
        if len(chosen) < functions and abs(step @ basis).max() < 0.5:
            drawn = random.choice(np.setdiff1d(np.arange(len(gram)), chosen), 59, replace=False)
            rows, links = gram[drawn], np.pad(gram[np.ix_(drawn, chosen)], [(0, 0), (1, 0)])
            borders = (rows * bends) @ basis.T + links
            slopes = rows @ errors + links @ (weights + step) - borders @ step
            corners = rows**2 @ bends + gram[drawn, drawn] - (borders @ inverse * borders).sum(1)
            chosen.append(drawn[np.argmax(slopes**2 / corners)])
            weights = np.append(weights, 0)
    return np.append(np.bincount(chosen, weights[1:], len(gram)), weights[0])


def sklr_objective(gram: Array, labels: Array, costs: Array, solution: Array) -> float:
    outputs = gram @ solution[:-1]
    losses = np.logaddexp(0, np.where(labels, -1, 1) * (outputs + solution[-1]))
    return costs @ losses + solution[:-1] @ outputs / 2


def metrics(targets: Array, others: Array, prior: float) -> Array:
    """The hull's EER, the normalised minDCF, Cllr and minCllr, by sorting and an isotonic fit."""
    runs = np.diff(
        np.sort(others).searchsorted(np.sort(targets), "right"), prepend=0, append=len(others)
    )
    sizes, labels = np.ones(2 * len(runs) - 1), np.arange(2 * len(runs) - 1) % 2
    sizes[::2] = runs
    fit = isotonic_regression(labels[sizes > 0], weights=sizes[sizes > 0])
    hits = fit.x[fit.blocks[:-1]] * fit.weights
    shares = np.array([hits / len(targets), (fit.weights - hits) / len(others)]).clip(0)
    miss, rejected = np.pad(shares.cumsum(1), [(0, 0), (1, 0)])
    losses = np.log1p(np.exp(-targets)).mean() + np.log1p(np.exp(others)).mean()
    return np.array(
        [
            np.interp(1, miss + rejected, miss),
            (miss + (1 / prior - 1) * (1 - rejected)).min(),
            losses / np.log(4),
            -xlogy(shares, shares / shares.sum(0)).sum() / np.log(4),
        ]
    )
