"""The tasks that hash decoded samples and embeddings, which match whatever file holds them."""

import hashlib
from collections.abc import Sequence

import numpy as np
from xxhash import xxh3_64_intdigest

from spkrec_mpi.arrays import Arrays
from spkrec_mpi.data.audio import Clip, read_samples
from spkrec_mpi.errors import Faults
from spkrec_mpi.parallel.plan import step
from spkrec_mpi.store import Shard

SAMPLE_RATE = 8000
SILENCE_HASH = b"silence"


@step("hash_tracks", version=1)
def hash_tracks(clips: Sequence[Clip]) -> Arrays:
    """Return `hashes`, with the hash of each clip's samples, or SILENCE_HASH if all are equal."""
    errors = Faults()
    hashes = []
    for clip in clips:
        location = ": ".join(filter(None, [clip.origin, clip.path]))
        with errors.gathering(f"{location}: "):
            hashes.append(_hash_samples(clip))
    errors.raise_any()
    return {"hashes": np.array(hashes)}


@step("hash_vectors", version=1)
def hash_vectors(table: Shard) -> Arrays:
    """Return `hashes`, with an int64 for each row of a table of embeddings."""
    vectors = table.read()["vectors"]
    hashes = np.fromiter(map(xxh3_64_intdigest, vectors), np.uint64, len(vectors))
    return {"hashes": hashes.view(np.int64)}


def _hash_samples(clip: Clip) -> bytes:
    samples = read_samples(clip, SAMPLE_RATE)
    if (samples == samples[:1]).all():
        return SILENCE_HASH
    return hashlib.sha256(samples.tobytes()).hexdigest().encode()
