"""The tasks from audio to scores. Workers load this module, so it imports nothing heavy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

import spkrec_mpi.experiment.table_steps
import spkrec_mpi.kernels.sklr  # with its BLAS, whose threads are then limited
import spkrec_mpi.systems  # noqa: F401 - their steps, too, are loaded before the first task
from spkrec_mpi.arrays import Array, Arrays
from spkrec_mpi.data.audio import Clip, Facts, Speech, Stamp, digest_of, measure
from spkrec_mpi.errors import Faults
from spkrec_mpi.experiment.blocks import dense_blocks
from spkrec_mpi.features.frontend import AudioFrontEnd, FrontEnd
from spkrec_mpi.features.non_speech import SegmentInput
from spkrec_mpi.parallel.plan import step
from spkrec_mpi.store import Item, joined, pack, shards_of, unpack
from spkrec_mpi.systems.protocol import Enrol, Enrolment, Score, finite, score_all
from spkrec_mpi.type_tags import tag_type


@tag_type("audio_file")
@dataclass(frozen=True)
class AudioFile:
    """While its stamp stays the same, the file is not hashed again."""

    path: str
    stamp: Stamp
    origin: str = field(compare=False)


type Tests = Sequence[Sequence[Item]]  # of each, its view and perhaps its frames


@tag_type("enrolment")
class StoredEnrolment(NamedTuple):
    seed: int
    speaker: str | None
    frames: Sequence[Item]


@step("audio_files", version=3)
def audio_files(files: Sequence[AudioFile]) -> Arrays:
    faults, found = Faults(), []
    for file in files:
        with faults.gathering(f"{file.origin}: {file.path}: "):
            found.append((*measure(file.path), digest_of(file.path).encode()))
    faults.raise_any()
    columns = map(np.array, zip(*found, strict=True))
    return dict(zip([*Facts._fields, "digests"], columns, strict=True))


@step("decoder", version=1)
def decoder(clips: Sequence[Clip]) -> Sequence[tuple[Clip, SegmentInput]]:
    return [(clip, SegmentInput(Speech.of(clip))) for clip in clips]


@step("features", version=2)
def features(front_end: FrontEnd, audio: Sequence[tuple[Clip, SegmentInput]]) -> Arrays:
    """Pack the segments' frames. Audio front ends add the `durations` that they analysed."""
    faults, segments = Faults(), []
    for clip, segment in audio:
        with faults.gathering(f"{clip.origin}: {clip.path}: "):
            segments.append({"frames": front_end.of(segment)})
    faults.raise_any()
    if not isinstance(front_end, AudioFrontEnd):
        return pack(segments)
    durations = [front_end.measure_duration(segment) for _, segment in audio]
    return {**pack(segments), "durations": np.array(durations)}


@step("log_durations", version=1)
def compute_log_durations(
    segments: Sequence[Item], group_indices: Array, trial_groups: Array
) -> Arrays:
    """Return for each trial the log of its group's summed seconds.

    A group is a model or a test. `group_indices` has one for each of the feature `segments`.
    """
    durations = {shard: shard.read_array("durations") for shard in shards_of(segments)}
    seconds = [durations[segment.shard][segment.position] for segment in segments]
    return {"measure": np.log(np.bincount(group_indices, seconds))[trial_groups]}


@step("frame_shape", version=1)
def frame_shape(segment: Item) -> Arrays:
    return {"dims": np.array(joined([segment], "frames").shape[1])}


@step("side_by_side", version=1)
def side_by_side(front_ends: Sequence[Sequence[Item]]) -> Arrays:
    segments = zip(*map(unpack, front_ends), strict=True)
    return pack([{"frames": np.hstack([one["frames"] for one in parts])} for parts in segments])


@step("models", version=1)
def models(enrol: Enrol, stored: Sequence[StoredEnrolment]) -> Arrays:
    segments = iter(unpack(item for one in stored for item in one.frames))
    enrolments = [
        Enrolment(one.seed, one.speaker, [next(segments)["frames"] for _ in one.frames])
        for one in stored
    ]
    return pack(enrol(enrolments))


@step("trial_scores", version=1)
def trial_scores(score: Score, stored: Sequence[Item], tests: Tests, trials: Array) -> Arrays:
    """`trials` holds rows of (test, model), sorted."""
    models, views = unpack(stored), _read(tests)
    scores = np.empty(len(trials))
    for block in dense_blocks(trials):
        block_tests, rows = np.unique(trials[block, 0], return_inverse=True)
        block_models, columns = np.unique(trials[block, 1], return_inverse=True)
        chosen = [models[at] for at in block_models], [views[at] for at in block_tests]
        scores[block] = score_all(score, *chosen)[rows, columns]
    return {"scores": scores}


@step("all_scores", version=1)
def all_scores(score: Score, stored: Sequence[Item], tests: Tests) -> Arrays:
    return {"scores": score_all(score, unpack(stored), _read(tests))}


@step("closed_set_scores", version=1)
def closed_set_scores(score: Callable[[Sequence[Array]], Array], tests: Sequence[Item]) -> Arrays:
    return {"scores": finite(score([test["frames"] for test in unpack(tests)])).ravel()}


@step("collected", version=1)
def collected(tests: Tests) -> Arrays:
    """Apart from the other segments of their shards."""
    return pack(_read(tests))


def _read(tests: Tests) -> list[Arrays]:
    parts = iter(unpack(item for test in tests for item in test))
    return [{name: one for _ in test for name, one in next(parts).items()} for test in tests]
