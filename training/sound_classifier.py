"""Train the sound classifier on a corpus's background speech and on synthetic sounds.

python -m training.sound_classifier CORPUS spkrec_mpi/features/sound_classifier.npz
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
import polars as pl

from spkrec_mpi.arrays import Array, Arrays
from spkrec_mpi.data.audio import Clip, read_samples
from spkrec_mpi.features.sound_classifier import (
    CONTEXT_FRAMES,
    DILATIONS,
    RATE,
    SoundClass,
    compute_band_energies,
    compute_features,
    compute_logits,
    pad_with_context,
)
from training.examples import UNLABELLED, generate_example
from training.sounds import Rng

SHARD_COUNT = 48
EXAMPLES_PER_SHARD = 930
CHANNEL_COUNT = 32
STEP_COUNT = 52_000
STEPS_PER_EPOCH = 2000
BATCH_SIZE = 16
CHUNK_FRAMES = 256
PEAK_LEARNING_RATE = 4e-3
WEIGHT_DECAY = 0.02


def read_background(corpus_directory: Path) -> list[Array]:
    segments = pl.read_csv(corpus_directory / "segments.tsv", separator="\t")
    paths = segments.filter(part="background")["path"]
    return [read_samples(Clip(str(corpus_directory / path)), RATE) for path in paths]


def generate_shard(utterances: list[Array], seed: int) -> tuple[Array, Array]:
    """Return the features and labels of some examples, concatenated with padding between them."""
    rng = np.random.default_rng(seed)
    features, labels = [], []
    for _ in range(EXAMPLES_PER_SHARD):
        example = generate_example(utterances, rng)
        example_features = compute_features(compute_band_energies(example.samples))
        features.append(pad_with_context(example_features.astype(np.float16))[CONTEXT_FRAMES:])
        labels.append(np.pad(example.labels, (0, CONTEXT_FRAMES), constant_values=UNLABELLED))
    return np.concatenate(features), np.concatenate(labels, dtype=np.int8, casting="unsafe")


def generate_dataset(utterances: list[Array]) -> tuple[Array, Array]:
    """Generate the shards on all cores, each from its own part of `utterances`."""
    subsets = [utterances[index::SHARD_COUNT] for index in range(SHARD_COUNT)]
    with ProcessPoolExecutor() as pool:
        features, labels = zip(*pool.map(generate_shard, subsets, range(SHARD_COUNT)), strict=True)
    return np.concatenate(features), np.concatenate(labels)


def initialise_weights(feature_count: int, rng: Rng) -> Arrays:
    tap_shape = len(DILATIONS), 3, CHANNEL_COUNT, CHANNEL_COUNT
    weights = {
        "input": rng.normal(0, feature_count**-0.5, (feature_count, CHANNEL_COUNT)),
        "input_bias": np.zeros(CHANNEL_COUNT),
        "taps": rng.normal(0, 0.5 * (3 * CHANNEL_COUNT) ** -0.5, tap_shape),
        "tap_biases": np.zeros((len(DILATIONS), CHANNEL_COUNT)),
        "output": rng.normal(0, 0.01, (CHANNEL_COUNT, len(SoundClass))),
        "output_bias": np.zeros(len(SoundClass)),
    }
    return {name: array.astype(np.float32) for name, array in weights.items()}


def compute_loss(weights: Arrays, features: Array, labels: Array) -> Array:
    """Return the mean cross-entropy over the labelled frames of a batch."""
    # One long sequence is faster than a batch. The logits across the joins are not used.
    sequence = jax.numpy.pad(
        features.reshape(-1, features.shape[2]), [(0, 2 * CONTEXT_FRAMES), (0, 0)]
    )
    logits = compute_logits(weights, sequence).reshape(*features.shape[:2], -1)[:, :CHUNK_FRAMES]
    is_labelled = labels != UNLABELLED
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, labels.clip(0))
    return (losses * is_labelled).sum() / is_labelled.sum()


def train_weights(features: Array, labels: Array, rng: Rng) -> Arrays:
    schedule = optax.cosine_onecycle_schedule(STEP_COUNT, PEAK_LEARNING_RATE, pct_start=0.05)
    optimiser = optax.chain(
        optax.clip_by_global_norm(1), optax.adamw(schedule, weight_decay=WEIGHT_DECAY)
    )
    offsets = np.arange(CHUNK_FRAMES + 2 * CONTEXT_FRAMES)

    @jax.jit
    def run_epoch(training_state: Any, features: Array, labels: Array, starts: Array) -> Any:
        def run_step(training_state: Any, batch_starts: Array) -> Any:
            weights, optimiser_state = training_state
            rows = batch_starts[:, None] + offsets
            batch = (
                features[rows].astype(np.float32),
                labels[rows[:, CONTEXT_FRAMES:-CONTEXT_FRAMES]],
            )
            loss, gradient = jax.value_and_grad(compute_loss)(weights, *batch)
            updates, optimiser_state = optimiser.update(gradient, optimiser_state, weights)
            return (optax.apply_updates(weights, updates), optimiser_state), loss

        return jax.lax.scan(run_step, training_state, starts)

    weights = initialise_weights(features.shape[1], rng)
    training_state = weights, optimiser.init(weights)
    dataset = jax.device_put((features, labels))
    for epoch in range(STEP_COUNT // STEPS_PER_EPOCH):
        starts = rng.integers(len(features) - len(offsets), size=(STEPS_PER_EPOCH, BATCH_SIZE))
        training_state, losses = run_epoch(training_state, *dataset, starts)
        print(f"epoch {epoch + 1}: loss {losses.mean():.4f}", flush=True)
    return training_state[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    utterances = read_background(arguments.corpus)
    features, labels = generate_dataset(utterances)
    weights = train_weights(features, labels, np.random.default_rng(0))
    np.savez(arguments.output, **weights)


if __name__ == "__main__":
    main()
