"""Recognises the files of a run directory that no manifest covers, by their content.

Those are the logs, which grow; the trained system's index; and results whose manifest is absent,
because version 0.1.0 wrote them or because they were copied without hidden files.
"""

import json
import re
from contextlib import suppress
from pathlib import Path, PurePosixPath

from spkrec_mpi.ownership import is_regular_file

MARKER = "metrics.json"  # written last, so that it marks a finished run
OWNER = ".owner"
RESULT_LIST = ".written"  # version 0.1.0 lists its results there, without digests
MAX_SIGNATURE_BYTES = 2**22
EVAL_WRITE_NANOSECONDS = 5 * 10**9

_VERSIONED_JSON = rb'\{\s*"format_version": \d+,\s*"spkrec_mpi":'
# By file name pattern, a regular expression that matches the start of the content.
STATE_SIGNATURES = {
    OWNER: rb"[0-9a-f]{12} process \d+ on ",
    "run.log": rb"(?:.*\n)*?.*job .+ on .+: [\d,]+ background and ",
    "trace.tsv": rb"run\ttask\thost\tworker\t",
    "system/system.json": _VERSIONED_JSON,
    "system/background.json": rb'\{\}\Z|\{".*?": \[(?:"[0-9a-f]{16}"|\])',
}
RESULT_SIGNATURES = {
    MARKER: _VERSIONED_JSON,
    "resolved.toml": rb'task = "\w+"\n(?:[^#\n].*\n|\n)*\Z',
    "grid.tsv": rb"system\t",
    "report.html": rb"(?is)<!doctype html>.*spkrec",
    "*.png": rb"(?s)\x89PNG.{,99}Software\0Matplotlib",
    "report/*.pdf": rb"(?s)%PDF.*Matplotlib",
    "report/*.tsv": rb"(?:set|stage)\t",
    "scores/*/*.tsv": rb"model\tsegment\tscore\n",
}
_SIGNATURES = STATE_SIGNATURES | RESULT_SIGNATURES | {RESULT_LIST: rb"(?:resolved.toml|det.png)\0"}


def has_signature(directory: Path, name: str) -> bool:
    """Return True if the file `name` in `directory` starts as spkrec's file of that name does."""
    if not is_regular_file(directory / name):
        return False
    with (directory / name).open("rb") as file:
        head = file.read(MAX_SIGNATURE_BYTES)
    return any(
        PurePosixPath(name).full_match(pattern) and re.match(signature, head)
        for pattern, signature in _SIGNATURES.items()
    )


def find_unrecorded_results(directory: Path) -> set[str]:
    """Return the results that the directory's own files list, and that show no modification."""
    names = {MARKER}
    if has_signature(directory, RESULT_LIST):
        names.update((directory / RESULT_LIST).read_text("utf-8", "replace").split("\0"))
    if has_signature(directory, MARKER):
        with suppress(ValueError, KeyError, TypeError):
            names.update(map(str, json.loads((directory / MARKER).read_bytes())["files"]))
    names = {name for name in names if has_signature(directory, name)}
    interval = _find_write_interval(directory)
    if interval is None:
        return names
    start, end = interval
    unmodified = {name for name in names if start <= (directory / name).stat().st_mtime_ns <= end}
    is_copy = len(unmodified) < len(names) / 2  # whose mtimes had a run's order by chance
    return names if is_copy else unmodified


def _find_write_interval(directory: Path) -> tuple[int, int] | None:
    """Return the mtimes between which version 0.1.0 wrote its results.

    Return None unless the mtimes have the order in which it writes; a copy may reset them.
    """
    names = OWNER, RESULT_LIST, MARKER, "trace.tsv", "run.log"
    paths = [directory / name for name in names]
    match [path.stat().st_mtime_ns if path.exists() else None for path in paths]:
        case int(owner), int(start), int(end), int(trace), int(log):
            return (start, end) if max(owner, trace) <= start < end <= log else None
        case int(), int(), int(end), None, None:  # from `eval`, whose few files are copied quickly
            return end - EVAL_WRITE_NANOSECONDS, end + EVAL_WRITE_NANOSECONDS
    return None
