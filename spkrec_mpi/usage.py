"""Which runs use which parts of a store, and so what may be removed from it."""

import json
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from spkrec_mpi.errors import UserError
from spkrec_mpi.files import write_bytes

RECORDS = "spkrec-runs"  # a folder that also tells a store from any other
RECORD = re.compile(r"[0-9a-f]{12}\.json")
ENTRY = re.compile(r"(?P<key>\w+/[0-9a-f]{32})(\.h5)?")
TEMPORARY = re.compile(r"[\w-]+/\..+\.[0-9a-f]{12}\.tmp")
SHARD_HEADER_BYTES = 1024  # hold the attribute that `Shard.write` sets first
ABANDONED = 600  # seconds, after which nobody is still writing a temporary file


class Record(NamedTuple):
    absolute: str  # the run's folder
    relative: str  # to the store, so that the two may move together
    keys: list[str]

    def folder(self, store: Path) -> Path | None:
        """Where it is now."""
        places = [store / self.relative, Path(self.absolute)]
        if set(Path(self.relative).parts) != {".."}:
            places.reverse()  # the store lies outside it, and may have moved alone
        return next((place.resolve() for place in places if place.is_dir()), None)


class Usage:
    """Keeps one run's record."""

    def __init__(self, store: Path, folder: Path, token: str) -> None:
        self._store, self._folder, self._keys = store, folder, set[str]()
        self._path = store / RECORDS / f"{token}.json"

    def add(self, keys: Iterable[str]) -> None:
        self._keys.update(keys)
        folder = self._folder.resolve()
        relative = os.path.relpath(folder, self._store.resolve())
        record = Record(str(folder), relative, sorted(self._keys))
        write_bytes(self._path, json.dumps(record._asdict()).encode())

    def supersede(self) -> None:
        """Forgets the earlier runs in this folder, whose results are now replaced."""
        folder = self._folder.resolve()
        for path, record in _records(self._store):
            if path != self._path and record and record.folder(self._store) == folder:
                path.unlink(missing_ok=True)


class Survey(NamedTuple):
    runs: set[Path]
    gone: set[Path]  # run folders that no longer exist
    unused: dict[Path, int]  # with their bytes


def survey(store: Path) -> Survey:
    if not (store / RECORDS).is_dir():
        raise UserError(f"{store}: neither a store nor a run folder that holds one")
    # Before the records, since a run records what it needs before it makes it.
    entries = [one for one in store.glob("*/*") if not one.parent.is_symlink()]
    found, used = Survey(set(), set(), {}), set[str]()
    for path, record in _records(store):
        if not record:
            raise UserError(
                f"{path}: damaged; remove it, and run again each job whose work is to stay"
            )
        if folder := record.folder(store):
            found.runs.add(folder)
            used.update(record.keys)
        else:
            found.gone.add(Path(record.absolute))
            found.unused[path] = path.stat().st_size
    for path in entries:
        with suppress(FileNotFoundError):
            if _is_unused(path, used):
                files = path.rglob("*") if path.is_dir() else [path]
                found.unused[path] = sum(one.stat().st_size for one in files)
    return found


def _records(store: Path) -> Iterator[tuple[Path, Record | None]]:
    for path in (store / RECORDS).iterdir():
        if RECORD.fullmatch(path.name):
            try:
                yield path, Record(**json.loads(path.read_bytes()))
            except FileNotFoundError:  # just superseded
                continue
            except ValueError, TypeError:
                yield path, None


def _is_unused(path: Path, used: set[str]) -> bool:
    """Only what is named as the store names its own."""
    name = f"{path.parent.name}/{path.name}"
    if TEMPORARY.fullmatch(name):
        return path.stat().st_mtime < time.time() - ABANDONED
    entry = ENTRY.fullmatch(name)
    if not entry or entry["key"] in used or path.is_symlink():
        return False
    if path.suffix == ".h5":
        return _is_shard(path)
    return path.parent.name == "synthetic" and path.is_dir()


def _is_shard(path: Path) -> bool:
    """Return False for other programs' files, which may also be named by a digest."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(SHARD_HEADER_BYTES)
    return not head or (head.startswith(b"\x89HDF") and b"format_version" in head)
