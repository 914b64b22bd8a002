"""Enrolled speakers, a file each in the system's directory. Users keep them: a stored format."""

import hashlib
import json
import os
import stat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spkrec_mpi.arrays import Array, Arrays
from spkrec_mpi.data.labels import composed
from spkrec_mpi.errors import UserError
from spkrec_mpi.files import write_durably, writing
from spkrec_mpi.store import Shard, serialise_arrays
from spkrec_mpi.trained import format_v1
from spkrec_mpi.trained.description import FORMAT_VERSION, ModelKey

SPEAKERS = "speakers"
# Models are biometric data, so only their owner has access.
FILE_MODE = 0o600
DIRECTORY_MODE = 0o700


class Model(NamedTuple):
    """The result of enrolling a speaker with one system."""

    arrays: Arrays
    cohort_scores: Array  # on the cohort's segments
    labels: dict[str, str]  # by column
    seconds: float | None  # of the enrolment audio
    background_speaker: str | None  # the speaker's name in the background


class Speaker(NamedTuple):
    name: str
    models: dict[ModelKey, Model]


def write_speaker(speaker: Speaker, file: Shard) -> None:
    arrays: dict[str, Array] = {}
    entries = []
    for index, ((system, system_id), model) in enumerate(speaker.models.items()):
        arrays |= {f"model {index} {key}": array for key, array in model.arrays.items()}
        arrays[f"cohort {index}"] = model.cohort_scores
        entries.append(
            {
                "system": system,
                "system_id": system_id,
                "labels": model.labels,
                "seconds": model.seconds,
                "in_background": model.background_speaker,
            }
        )
    metadata = {"format_version": FORMAT_VERSION, "name": speaker.name, "models": entries}
    arrays["about"] = np.frombuffer(json.dumps(metadata).encode(), np.uint8)
    create_private_directory(file.path.parent)
    write_durably(file.path, serialise_arrays(arrays), FILE_MODE)


def read_speaker(file: Shard) -> Speaker:
    arrays = {name: array.copy() for name, array in file.read().items()}  # so no file stays open
    metadata = _read_metadata(file, arrays["about"])
    if "format_version" not in metadata:
        arrays = format_v1.migrate_speaker_arrays(metadata, arrays)
        metadata = format_v1.migrate_speaker_metadata(metadata)
    models = {}
    for index, entry in enumerate(metadata["models"]):
        prefix = f"model {index} "
        model_arrays = {
            name.removeprefix(prefix): array
            for name, array in arrays.items()
            if name.startswith(prefix)
        }
        models[entry["system"], entry["system_id"]] = Model(
            model_arrays,
            arrays[f"cohort {index}"],
            entry["labels"],
            entry["seconds"],
            entry["in_background"],
        )
    return Speaker(metadata["name"], models)


def get_speaker_file(directory: Path, name: str) -> Shard:
    """Hash the name, since it may hold anything and a file system may ignore its letter case."""
    digest = hashlib.sha256(composed(name).encode(errors="surrogatepass")).hexdigest()
    return Shard(directory / SPEAKERS, digest[:32])


def list_speaker_files(directory: Path) -> list[Shard]:
    """Raise UserError if the list cannot be read, where a glob would return nothing."""
    speaker_directory = directory / SPEAKERS
    try:
        names = sorted(os.listdir(speaker_directory))
    except FileNotFoundError:
        return []
    except OSError as error:
        raise UserError(f"{speaker_directory}: {error.strerror}") from None
    visible_names = (name for name in names if name.endswith(".h5") and not name.startswith("."))
    return [Shard(speaker_directory, name.removesuffix(".h5")) for name in visible_names]


def create_private_directory(directory: Path) -> None:
    """Create it, or withdraw an existing one from the public. Access for a group is left."""
    with writing(directory):
        directory.mkdir(DIRECTORY_MODE, exist_ok=True)
        status = directory.stat()
        if status.st_mode & stat.S_IRWXO and status.st_uid == os.geteuid():
            directory.chmod(DIRECTORY_MODE)


def _read_metadata(file: Shard, encoded: Array) -> dict[str, Any]:
    metadata = json.loads(encoded.tobytes())
    if metadata.get("format_version", 1) > FORMAT_VERSION:
        raise UserError(f"{file.path}: written by a later spkrec-mpi; upgrade")
    return metadata
