"""Other tools' vectors by id, from `.npz`, HDF5, or a Kaldi archive or script."""

import hashlib
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from xxhash import xxh3_128

from spkrec_mpi.arrays import Array
from spkrec_mpi.data.id_lists import read_script
from spkrec_mpi.data.kaldi_archive import read_archive, read_array
from spkrec_mpi.data.labels import composed
from spkrec_mpi.data.ready import LARGEST, MOST_DIMS, located, placed
from spkrec_mpi.errors import MOST_NAMED, Faults, UserError

IDS = ("ids", "keys", "segments", "names", "utts", "segset")
VECTORS = ("vectors", "embeddings", "data", "features", "stat1")


def embeddings_digest(path: Path) -> str:
    """Of the file, and of the archives that a script names."""
    archives = sorted({file for _, file, _ in _script(path)}) if _is_script(path) else []
    digests = []
    for one in [path, *map(Path, archives)]:
        if not one.is_file():
            raise UserError(f"{one}: no such file of embeddings")
        with open(one, "rb") as raw:
            digests.append(hashlib.file_digest(raw, xxh3_128).hexdigest())
    return " ".join(digests)


def read_embeddings(path: Path, segments: Sequence[str]) -> Array:
    """float32 [segments, dims]; the file may hold others too."""
    faults = Faults()
    with faults.gathering(f"{path}: "):
        try:
            ids, vectors = _read(path)
        except (ValueError, TypeError, OSError, EOFError, zipfile.BadZipFile) as error:
            raise UserError(f"cannot be read as ids and vectors of one size: {error}") from None
        return _chosen([*map(composed, ids)], vectors, [*map(composed, segments)])
    raise UserError(*faults)


def _chosen(ids: Sequence[str], vectors: Array, segments: Sequence[str]) -> Array:
    vectors = vectors[:, 0] if vectors.ndim == 3 and vectors.shape[1] == 1 else vectors
    if vectors.ndim != 2 or len(vectors) != len(ids) or vectors.dtype.kind not in "fiu":
        raise UserError(f"has {len(ids):,} ids, and {vectors.dtype} of shape {vectors.shape}")
    if not 0 < vectors.shape[1] <= MOST_DIMS:
        raise UserError(f"its vectors have {vectors.shape[1]:,} values; the limit is {MOST_DIMS:,}")
    rows = {name: at for at, name in enumerate(ids)}
    repeated = {name for at, name in enumerate(ids) if rows[name] != at}
    _refuse("has two vectors for", sorted(repeated.intersection(segments)))
    _refuse("has no vector for", [name for name in segments if name not in rows], ids[:1])
    chosen = vectors[[rows[name] for name in segments]].astype(np.float32, copy=False)
    sizes = np.maximum(chosen.max(1), -chosen.min(1))
    wrong = np.flatnonzero(~((sizes > 0) & (sizes <= LARGEST))).tolist()
    _refuse("has only zeros, or values that are not finite, for", [segments[at] for at in wrong])
    return chosen


def _refuse(what: str, names: Sequence[str], examples: Sequence[str] = ()) -> None:
    if names:
        more = f" and {len(names) - MOST_NAMED:,} more" * (len(names) > MOST_NAMED)
        hint = "".join(f"; its ids are like {one!r}" for one in examples)
        raise UserError(f"{what} {', '.join(map(repr, names[:MOST_NAMED]))}{more}{hint}")


def _read(path: Path) -> tuple[list[str], Array]:
    if h5py.is_hdf5(path):
        with h5py.File(path, locking=False) as file:
            found: dict[str, Any] = {}
            file.visititems(
                lambda name, one: found.update({name: one} if hasattr(one, "shape") else {})
            )
            return _from_arrays(found)
    with ExitStack() as files:
        raw = files.enter_context(path.open("rb"))
        if raw.peek(2).startswith(b"PK"):
            return _from_arrays(np.load(raw, allow_pickle=False))
        if not _is_script(path):
            return _from_pairs(read_archive(raw))
        pairs, opened = [], {}
        for name, archive, offset in _script(path):
            if archive not in opened:
                opened[archive] = files.enter_context(open(archive, "rb"))
            opened[archive].seek(offset)
            pairs.append((name, read_array(opened[archive])))
        return _from_pairs(pairs)


def _from_arrays(arrays: Mapping[str, Any]) -> tuple[list[str], Array]:
    """Either two arrays, or one for each id."""
    ids, vectors = (next((one for one in names if one in arrays), None) for names in (IDS, VECTORS))
    if not (ids and vectors):
        return _from_pairs((name, one[()]) for name, one in arrays.items())
    cells = arrays[ids][()].ravel().tolist()
    names = [one.decode() if isinstance(one, bytes) else str(one) for one in cells]
    return names, arrays[vectors][()]


def _from_pairs(pairs: Iterable[tuple[str, Array]]) -> tuple[list[str], Array]:
    found = list(pairs)
    if len(shapes := {np.squeeze(one).shape: name for name, one in found}) != 1:
        held = " and ".join(f"{name!r} of shape {shape}" for shape, name in [*shapes.items()][:3])
        raise UserError(
            f"holds {held or 'nothing'}; expected 'ids' and 'vectors', or a vector for each id"
        )
    return [name for name, _ in found], np.stack([np.squeeze(one) for _, one in found])


def _is_script(path: Path) -> bool:
    return path.suffix.lower() == ".scp"


def _script(path: Path) -> Iterator[tuple[str, str, int]]:
    place = placed(path)
    for line, (name, *entry) in read_script(path):
        file, offset = located("".join(entry))
        if offset is None:
            raise UserError(f"{path}:{line}: expected an id and ARCHIVE:OFFSET; no command is run")
        yield name, place(file), offset
