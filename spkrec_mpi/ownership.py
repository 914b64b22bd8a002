"""Records which files in a directory spkrec wrote, so that it never replaces any other."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from spkrec_mpi.errors import UserError
from spkrec_mpi.files import append

MANIFEST_NAME = ".spkrec-outputs"


class ManifestEntry(NamedTuple):
    name: str  # relative to the manifest's directory
    kind: str  # an output may replace only a file of its own kind
    digest: str


class Manifest:
    """A hidden file with a line of JSON for each output.

    Lines are only appended, and before their file is written, so neither a kill nor a concurrent
    writer can leave an output unrecorded.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def read_entries(self) -> set[ManifestEntry]:
        entries: set[ManifestEntry] = set()
        for path in self._directory.glob(f"{MANIFEST_NAME}*"):
            if is_regular_file(path) and os.access(path, os.R_OK):
                entries.update(_parse_entries(path))
        return entries

    def add_entries(self, entries: Iterable[ManifestEntry]) -> None:
        new_entries = sorted(set(entries) - self.read_entries())
        if not new_entries:
            return
        path = self._directory / MANIFEST_NAME
        if path.exists() and not os.access(path, os.W_OK):  # another user's, in a shared directory
            path = path.with_name(f"{MANIFEST_NAME}-{os.getuid()}")
        if path.is_symlink():
            raise UserError(f"{path}: is a symbolic link; move it, or use another --out")
        # Each newline comes first, to terminate a line that a full disk has truncated.
        append(path, "".join("\n" + json.dumps(entry) for entry in new_entries))


def is_regular_file(path: Path) -> bool:
    """Return False for any symbolic link, since spkrec writes none."""
    return path.is_file() and not path.is_symlink()


def is_vacant(path: Path) -> bool:
    """Return True if writing `path` loses nothing: it does not exist, or is an empty file."""
    if is_regular_file(path):
        return path.stat().st_size == 0
    return not os.path.lexists(path)


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _parse_entries(path: Path) -> Iterator[ManifestEntry]:
    for line in path.read_bytes().splitlines():
        with suppress(ValueError, TypeError):  # an empty or truncated line
            yield ManifestEntry(*map(str, json.loads(line)))
