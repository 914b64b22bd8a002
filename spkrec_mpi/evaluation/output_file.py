"""The single files that `fuse` and `export` write, whose formats cannot hold a marker."""

import gzip
import hashlib
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import polars as pl

from spkrec_mpi.data.table import encode_file
from spkrec_mpi.errors import UserError
from spkrec_mpi.files import replacing
from spkrec_mpi.ownership import Manifest, ManifestEntry, hash_file, is_vacant

OPTION_BY_KIND = {"scores": "--out", "key": "--key-out"}
MAX_HEADER_BYTES = 4096


class OutputFile:
    """Without `replace`, it replaces only an unmodified earlier output of the same `kind`."""

    def __init__(
        self,
        path: Path,
        kind: Literal["scores", "key"],
        inputs: Sequence[Path | None],
        replace: bool,
    ) -> None:
        self.path = path
        self._kind = kind
        self._option = OPTION_BY_KIND[kind]
        self._replace = replace
        self._manifest = Manifest(path.parent)
        existing_inputs = [source for source in inputs if source and source.exists()]
        if path.exists() and any(map(path.samefile, existing_inputs)):
            raise UserError(
                f"{path}: is one of the inputs, and would be replaced; use another {self._option}"
            )
        if path.is_symlink():
            raise UserError(f"{path}: is a symbolic link; name a regular file in {self._option}")
        if path.exists() and not path.is_file():
            raise UserError(f"{path}: not a regular file")

    def check_header(self, column: str) -> None:
        """Refuse, before the table is computed, a file that cannot equal one with `column`."""
        if column not in self._read_header() and not self._is_replaceable():
            raise self._make_conflict_error()

    def needs_writing(self, table: pl.DataFrame, has_header: bool = True) -> bool:
        """Return False for a file that must be kept, but already holds exactly `table`.

        Raise UserError for a file that must be kept, and holds anything else.
        """
        if self._is_replaceable():
            return True
        digest = hashlib.sha256()
        for chunk in encode_file(table, self.path, has_header):
            digest.update(chunk)
        if digest.hexdigest() != hash_file(self.path):
            raise self._make_conflict_error()
        return False

    def write_table(self, table: pl.DataFrame, has_header: bool = True) -> None:
        """Write and record `table`. Call `needs_writing` first."""
        with replacing(self.path) as temporary:
            with temporary.open("wb") as file:
                file.writelines(encode_file(table, self.path, has_header))
            entry = ManifestEntry(self.path.name, self._kind, hash_file(temporary))
            self._manifest.add_entries([entry])

    def _is_replaceable(self) -> bool:
        return self._replace or is_vacant(self.path) or self._kind in self._find_recorded_kinds()

    def _find_recorded_kinds(self) -> set[str]:
        """Return the kinds of output that had this file's name and present content."""
        entries = [entry for entry in self._manifest.read_entries() if entry.name == self.path.name]
        if not entries:
            return set()
        digest = hash_file(self.path)
        return {entry.kind for entry in entries if entry.digest == digest}

    def _read_header(self) -> list[str]:
        open_file = gzip.open if self.path.suffix == ".gz" else open
        try:
            with open_file(self.path, "rb") as file:
                return file.readline(MAX_HEADER_BYTES).decode(errors="replace").split()
        except OSError, EOFError, zlib.error:
            return []

    def _make_conflict_error(self) -> UserError:
        cause = "is not recorded as an output of fuse or export, or was modified since"
        kinds = self._find_recorded_kinds()
        if kinds:
            cause = f"holds the {min(kinds)} of an earlier command, and not its {self._kind}"
        return UserError(f"{self.path}: {cause}; add --replace, or use another {self._option}")
