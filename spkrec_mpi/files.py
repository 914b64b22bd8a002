"""Reading users' text, and writing files that are whole or absent."""

import errno
import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from spkrec_mpi.errors import UserError


def read_text(path: Path, most_megabytes: int) -> str:
    try:
        if path.stat().st_size > most_megabytes * 10**6:
            raise UserError(f"{path}: larger than the limit of {most_megabytes:,} MB")
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from None


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Names the cause if the block fails. A full disk is one fault, whichever files meet it."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise UserError(f"{path}: cannot be written: {error.strerror or error}") from None
        disk = next(folder for folder in path.resolve().parents if os.path.ismount(folder))
        raise UserError(f"{disk}: {error.strerror}; make room, and run again to resume") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary name to write to, which becomes `path` if the block succeeds."""
    temporary = path.with_name(f".{path.name}.{secrets.token_hex(6)}.tmp")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


def append(path: Path, text: str) -> None:
    with writing(path), path.open("a", encoding="utf-8") as file:
        file.write(text)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def write_durably(path: Path, content: bytes, mode: int = 0o666) -> None:
    """Like `write_bytes`, for what cannot be recomputed: it is on the disk when this returns."""
    with replacing(path) as temporary:
        temporary.touch(mode)
        temporary.write_bytes(content)
        _sync(temporary)
    with writing(path):
        _sync(path.parent)


@contextmanager
def lock_exclusively(path: Path) -> Iterator[None]:
    """Wait for the lock file `path`. The kernel releases it if its holder dies."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        lock_file = path.open("ab")
    with lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX)
        except OSError as error:  # runs must work on cluster file systems mounted without locks
            if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                raise
        yield


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
