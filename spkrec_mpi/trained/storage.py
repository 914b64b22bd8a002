"""A run's directory `system`: its descriptions, and the shards that they name.

Speakers' audio is not stored, so a system stays in `previous/` while a speaker depends on it.
"""

import json
import os
import shutil
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter

from spkrec_mpi.errors import UserError
from spkrec_mpi.files import lock_exclusively, read_text, replacing, write_bytes, write_durably
from spkrec_mpi.parallel.plan import fingerprint
from spkrec_mpi.store import Damaged, Shard, is_damaged
from spkrec_mpi.trained import format_v1
from spkrec_mpi.trained.description import FORMAT_VERSION, Description, select_description
from spkrec_mpi.trained.speakers import list_speaker_files, read_speaker

SYSTEM, INDEX, PARTS = "system", "system.json", "parts"
BACKGROUND = "background.json"  # apart from the index, since only enrolment needs it
PREVIOUS = "previous"  # holds earlier indexes, named by consecutive numbers
LOCK = ".lock"

_adapter = cache(TypeAdapter)


def find_system_directory(run: Path) -> Path:
    """Accept a run's directory, or its `system`."""
    directory = run if (run / INDEX).exists() else run / SYSTEM
    if not (directory / INDEX).exists():
        raise UserError(f"{run}: holds no trained system; give the folder of a finished run")
    return directory


def load_descriptions(directory: Path) -> dict[Path, Description]:
    """Return the current description and then the previous ones, newest first, by path."""
    paths = [directory / INDEX, *_list_previous_indexes(directory)]
    return {path: _load_description(path, directory / PARTS) for path in paths if path.exists()}


def load_background(directory: Path) -> dict[str, list[str]]:
    """Return the marks of the background's audio, by speaker."""
    path = directory / BACKGROUND
    try:
        return _adapter(dict[str, list[str]]).validate_json(read_text(path, most_megabytes=2000))
    except ValueError:
        raise UserError(f"{path}: damaged; copy it again, or run the job again") from None


def is_stored(description: Description, directory: Path) -> bool:
    """Return whether a stored description still has exactly these systems."""
    stored = load_descriptions(directory).values()
    return any(candidate.system_ids == description.system_ids for candidate in stored)


def lock_system(directory: Path) -> AbstractContextManager[None]:
    """Exclude other writers of the system and its speakers."""
    return lock_exclusively(directory / LOCK)


def check_speakers_survive(directory: Path, is_closed_set: bool) -> None:
    """Raise UserError if a new system in `directory` would cut off enrolled speakers."""
    speaker_count = len(list_speaker_files(directory))
    if not speaker_count:
        return
    load_descriptions(directory)
    if is_closed_set:
        raise UserError(
            f"{directory}: holds {speaker_count:,} enrolled speakers, whom an identification "
            "run's system cannot serve; use another --out"
        )


def save_system(
    description: Description | None, background: Mapping[str, list[str]], directory: Path
) -> None:
    """Replace the system in `directory`; None removes it, unless speakers are enrolled."""
    if not description and not directory.exists():
        return
    with lock_system(directory):
        check_speakers_survive(directory, bool(description and description.closed_set))
        has_speakers = bool(list_speaker_files(directory))
        if not description and has_speakers:
            return
        if has_speakers:
            _copy_index_to_previous(directory)
        if description:
            _write_system(description, background, directory)
        else:
            (directory / INDEX).unlink(missing_ok=True)
            (directory / BACKGROUND).unlink(missing_ok=True)
        _remove_unused_files(directory)


def _load_description(path: Path, parts_directory: Path) -> Description:
    text = read_text(path, most_megabytes=200)
    try:
        content = json.loads(text)
        if content["format_version"] > FORMAT_VERSION:
            raise UserError(f"{path}: written by a later spkrec-mpi; upgrade")
        if content["format_version"] == 1:
            content = format_v1.migrate_description(content)
        return _adapter(Description).validate_python(content, context=parts_directory)
    except ValueError, KeyError, TypeError, AttributeError:
        raise UserError(f"{path}: damaged; copy it again, or delete it and run the job") from None


def _list_previous_indexes(directory: Path) -> list[Path]:
    paths = (path for path in (directory / PREVIOUS).glob("*.json") if path.stem.isdecimal())
    return sorted(paths, key=lambda path: int(path.stem), reverse=True)


def _copy_index_to_previous(directory: Path) -> None:
    if (directory / INDEX).exists():
        number = 1 + max((int(path.stem) for path in _list_previous_indexes(directory)), default=0)
        write_durably(directory / PREVIOUS / f"{number}.json", (directory / INDEX).read_bytes())


def _write_system(
    description: Description, background: Mapping[str, list[str]], directory: Path
) -> None:
    for shard in fingerprint(description).shards:
        shard.read()  # which checks it, while the run can still recompute it
        _link(shard, Shard(directory / PARTS, shard.key))
    write_bytes(directory / BACKGROUND, json.dumps(background).encode())
    write_durably(directory / INDEX, _adapter(Description).dump_json(description, indent=1))


def _remove_unused_files(directory: Path) -> None:
    """Remove the previous descriptions that no speaker needs, and then the unnamed parts."""
    descriptions = load_descriptions(directory)
    try:
        key_sets = {frozenset(read_speaker(file).models) for file in list_speaker_files(directory)}
    except Damaged:  # the speaker may be restored from a copy, and need any of them
        return
    candidates = list(descriptions.values())
    names = {name for description in candidates for name in description.score_names}
    used_indices = {
        select_description(candidates, model_keys, name)
        for model_keys in key_sets
        for name in [None, *names]
    }
    used_parts: set[Path] = set()
    for index, (path, description) in enumerate(descriptions.items()):
        if index in used_indices or path == directory / INDEX:
            used_parts.update(shard.path for shard in fingerprint(description).shards)
        else:
            path.unlink()
    for path in set((directory / PARTS).glob(f"*/{'[0-9a-f]' * 32}.h5")) - used_parts:
        path.unlink(missing_ok=True)


def _link(source: Shard, target: Shard) -> None:
    """Links to the store take no disk space."""
    if target.path.exists() and (target.path.samefile(source.path) or not is_damaged(target)):
        return
    with replacing(target.path) as temporary:
        try:
            os.link(source.path, temporary)
        except OSError:  # across file systems, or on one without links
            shutil.copyfile(source.path, temporary)
