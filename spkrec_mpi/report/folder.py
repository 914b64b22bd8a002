"""A run's folder. It belongs to the run that started there last, so no lock can go stale."""

import json
import os
import secrets
import socket
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any

import polars as pl

from spkrec_mpi.errors import UserError
from spkrec_mpi.files import replacing, write_bytes
from spkrec_mpi.ownership import (
    Manifest,
    ManifestEntry,
    hash_bytes,
    hash_file,
    is_regular_file,
    is_vacant,
)
from spkrec_mpi.report.signatures import (
    MARKER,
    OWNER,
    RESULT_LIST,
    RESULT_SIGNATURES,
    STATE_SIGNATURES,
    find_unrecorded_results,
    has_signature,
)
from spkrec_mpi.scoring.metrics import DECIMALS

FORMAT_VERSION = 1  # of the marker
RESULTS_KIND = "results"  # in the manifest
# Every run writes or deletes these, and `eval` none of them.
RUN_FILES = (
    "resolved.toml",
    "run.log",
    "trace.tsv",
    "system/system.json",
    "system/background.json",
)


class RunFolder:
    def __init__(self, path: Path) -> None:
        """Check that `path` is writable, and that its marker and owner file are spkrec's."""
        self.path, self.token = path, secrets.token_hex(6)
        self._manifest = Manifest(path)
        for folder in (path, path / "scores", path / "report", path / "system"):
            nearest = next(one for one in [folder, *folder.absolute().parents] if one.exists())
            if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
                raise UserError(f"{nearest}: not a folder that can be written to")
        self.check_replaceable([MARKER, OWNER])

    def check_replaceable(self, names: Sequence[str]) -> None:
        """Raise UserError if writing the files `names` would change one that is not spkrec's."""
        results = self._find_results(names)
        state = {name for name in STATE_SIGNATURES if has_signature(self.path, name)}
        errors = [
            f"{self.path / name}: not from a run, or modified since, and would be overwritten; "
            "move it, or use another --out"
            for name in names
            if not (name in results or name in state or is_vacant(self.path / name))
        ]
        if errors:
            raise UserError(*errors)

    def holds_run(self) -> bool:
        """Return True if a run, finished or not, has files here. Those of `eval` do not count."""
        if any((self.path / name).exists() for name in RUN_FILES):
            return True
        return bool(self._find_results(self._list_files("scores/*/*.tsv")))

    def claim(self) -> None:
        self._record_earlier_results()
        owner = f"{self.token} process {os.getpid()} on {socket.gethostname()}"
        write_bytes(self.path / OWNER, owner.encode())

    def check_claim(self) -> None:
        token, _, other = (self.path / OWNER).read_text("utf-8").partition(" ")
        if token != self.token:
            raise UserError(
                f"{self.path}: a later run ({other}) has taken this folder; give each its own "
                "--out. The finished work is still in the store"
            )

    def publish(self, files: Mapping[str, bytes | pl.DataFrame], summary: dict[str, Any]) -> None:
        """Earlier runs' results go first, since they would pass for new."""
        self.check_claim()
        marker = json.dumps(summary, indent=2).encode() + b"\n"
        self.check_replaceable([*files, MARKER])
        earlier_results = self._find_results(self._list_files(*RESULT_SIGNATURES))
        for name in [MARKER, *earlier_results]:
            (self.path / name).unlink(missing_ok=True)
        for name, content in {**files, MARKER: marker}.items():
            data = content if isinstance(content, bytes) else _text(content)
            with replacing(self.path / name) as temporary:
                temporary.write_bytes(data)
                self._manifest.add_entries([ManifestEntry(name, RESULTS_KIND, hash_bytes(data))])
                self.check_claim()

    def _list_files(self, *patterns: str) -> list[str]:
        paths = (path for pattern in patterns for path in self.path.glob(pattern))
        return [str(path.relative_to(self.path)) for path in paths]

    def _find_results(self, names: Iterable[str]) -> set[str]:
        """Return those of `names` that a run or `eval` wrote, and that are unmodified."""
        entries = self._read_result_entries()
        candidates = {entry.name for entry in entries}.intersection(names)
        results = set()
        for name in candidates:
            with suppress(FileNotFoundError):  # a concurrent run has just deleted it
                if is_regular_file(self.path / name) and self._make_entry(name) in entries:
                    results.add(name)
        return results

    def _read_result_entries(self) -> set[ManifestEntry]:
        """Return the manifest's results, and any that were written here without a manifest."""
        entries = {entry for entry in self._manifest.read_entries() if entry.kind == RESULTS_KIND}
        if not entries or has_signature(self.path, RESULT_LIST):
            entries.update(map(self._make_entry, find_unrecorded_results(self.path)))
        return entries

    def _record_earlier_results(self) -> None:
        """Add unrecorded results to the manifest, before this run changes the evidence for them."""
        self._manifest.add_entries(self._read_result_entries())
        if has_signature(self.path, RESULT_LIST):
            (self.path / RESULT_LIST).unlink(missing_ok=True)

    def _make_entry(self, name: str) -> ManifestEntry:
        return ManifestEntry(name, RESULTS_KIND, hash_file(self.path / name))


def list_report_files(plots: Iterable[str], tables: Iterable[str]) -> list[str]:
    """Return the names of the files that a report with these `plots` and `tables` writes."""
    plot_files = [f"report/{name}.pdf" for name in plots]
    table_files = [f"report/{name}.tsv" for name in tables]
    return ["report.html", *plot_files, *table_files]


def _text(table: pl.DataFrame) -> bytes:
    text = BytesIO()
    table.write_csv(text, separator="\t", float_precision=DECIMALS)
    return text.getvalue()
