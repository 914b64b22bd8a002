"""The textbook formulas in float64, sharing no code with the engine."""

from types import SimpleNamespace

import numpy as np
from scipy.linalg import solve_toeplitz
from scipy.special import logsumexp, softmax
from scipy.stats import norm, rankdata


def log_densities(gmm, frames, means=None):
    means = gmm.means if means is None else means
    each = norm.logpdf(frames[:, None].astype(float), means, np.sqrt(gmm.variances))
    return np.log(gmm.weights) + each.sum(2)


def posteriors(gmm, frames):
    return softmax(log_densities(gmm, frames), axis=1)


def adapted_means(gmm, frames, relevance):
    shares = posteriors(gmm, frames)
    return (shares.T @ frames + relevance * gmm.means) / (shares.sum(0)[:, None] + relevance)


def adapted(gmm, frames, relevance):
    """Weights, means and variances, as Reynolds, Quatieri and Dunn (2000) have them."""
    shares = posteriors(gmm, frames)
    counts = shares.sum(0)[:, None]
    alpha = counts / (counts + relevance)
    weights = (alpha * counts / len(frames) + (1 - alpha) * gmm.weights[:, None])[:, 0]
    means = adapted_means(gmm, frames, relevance)
    squares = alpha * (shares.T @ frames.astype(float) ** 2) / counts
    squares += (1 - alpha) * (gmm.variances + gmm.means**2)
    return SimpleNamespace(
        weights=weights / weights.sum(), means=means, variances=squares - means**2
    )


def top_n_ratio(gmm, model, frames, top):
    """The model is a mixture, or only its means."""
    own = log_densities(*(model, frames) if hasattr(model, "means") else (gmm, frames, model))
    background = log_densities(gmm, frames)
    best = np.argsort(-background, axis=1, kind="stable")[:, :top]
    speaker, world = (
        logsumexp(np.take_along_axis(densities, best, 1), axis=1) for densities in (own, background)
    )
    return np.mean(speaker - world)


def mfcc(samples, settings):
    length, shift = settings.window_samples, settings.shift_samples
    size = 2 ** int(np.ceil(np.log2(length)))
    mels = 1127 * np.log1p(np.fft.rfftfreq(size, 1 / settings.rate) / 700)
    corners = np.linspace(*1127 * np.log1p(np.array(settings.edges) / 700), settings.filters + 2)
    filters = [np.interp(mels, corners[at : at + 3], [0, 1, 0]) for at in range(settings.filters)]
    middles = np.pi * (np.arange(settings.filters) + 0.5) / settings.filters
    cepstra, energies = [], []
    for start in range(0, len(samples) - length + 1, shift):
        frame = samples[start : start + length].astype(float)
        emphasised = frame - settings.preemphasis * np.append(frame[0], frame[:-1])
        bands = np.log(filters @ np.abs(np.fft.rfft(emphasised * np.hamming(length), size)) ** 2)
        cepstra.append([bands @ np.cos(k * middles) for k in range(1, settings.ceps + 1)])
        energies.append(frame @ frame)
    return np.sqrt(2 / settings.filters) * np.array(cepstra), np.array(energies)


def all_pole_cepstrum(denominator, count):
    """c1 on, from the poles."""
    poles = np.roots(denominator)
    return np.array([np.sum(poles**n).real / n for n in range(1, count + 1)])


def lpcc(samples, settings):
    """By the autocorrelation method in time, and so for the whole band."""
    length, order, cepstra = settings.window_samples, settings.order, []
    for start in range(0, len(samples) - length + 1, settings.shift_samples):
        frame = samples[start : start + length].astype(float)
        frame = (frame - settings.preemphasis * np.append(frame[0], frame[:-1])) * np.hamming(
            length
        )
        lags = np.correlate(frame, frame, "full")[length - 1 :][: order + 1]
        cepstra.append(all_pole_cepstrum([1, *-solve_toeplitz(lags[:-1], lags[1:])], settings.ceps))
    return np.array(cepstra)


def sliding(frames, kind, window):
    window, rows = min(window, len(frames)), []
    for at, frame in enumerate(frames.astype(float)):
        first = np.clip(at - window // 2, 0, len(frames) - window)
        near = frames[first : first + window].astype(float)
        if kind == "warping":
            rows.append(norm.ppf((rankdata(near, axis=0)[at - first] - 0.5) / window))
        else:
            rows.append((frame - near.mean(0)) / (near.std(0) if kind == "sliding" else 1))
    return np.array(rows)


def nuisance_projection(vectors, speakers, rank):
    """Through the covariance itself."""
    deviations = [
        one - vectors[speakers == who].mean(0) for one, who in zip(vectors, speakers, strict=True)
    ]
    axes = np.linalg.eigh(np.transpose(deviations) @ deviations)[1][:, vectors.shape[1] - rank :]
    return np.eye(len(axes)) - axes @ axes.T
