"""The frozen schema of format version 1, and its migration to version 2.

Users' files depend on every literal here. None may follow a rename or a new default elsewhere.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_json

from spkrec_mpi.arrays import Array, Arrays

type Json = dict[str, Any]

# Version 1 left default values out of the text that it hashed into a system's id.
_FRAMED = {
    "shift_ms": 10,
    "deltas": 2,
    "higher_deltas": 300,
    "normalise": "mean-variance",
    "normalise_seconds": 3,
}
_AUDIO = _FRAMED | {
    "rate": 8000,
    "band": None,
    "window": "hamming",
    "window_ms": 20,
    "preemphasis": 0.97,
    "ceps": 13,
    "c0": False,
    "lifter": 0,
    "energy": "deltas",
    "pitch": False,
    "speech": "energy",
}
_PLP = {"higher_deltas": 11, "ceps": 19, "filters": 24, "order": 19, "compression": 0.33}
_SYSTEM = {"features": [], "join": "none", "norm": "t"}
_VECTORS = _SYSTEM | {
    "vectors": "supervector",
    "widening": 1,
    "relevance": 4,
    "variances": 0,
    "ivector": {"rank": 200, "iterations": 5},
    "impostors": 4096,
    "centre": True,
    "nap": {"rank": 0},
    "wccn": 0,
    "pca": {"rank": 0},
    "lda": {"rank": 0},
    "unit_length": True,
}
_GMM_UBM = {
    "relevance": 16,
    "adapt_weights": False,
    "adapt_variances": False,
    "top": 5,
    "lfa": {"rank": 0, "iterations": 5},
}
_GMM = {"components": 16, "iterations": 10, "variance_floor": 0.01}
_SKLR = {"centre": False, "penalty": 1e-8, "functions": 30, "tolerance": 1e-4}
_PLDA = {"vectors": "i-vector", "smoothing": 1, "iterations": 10, "files": "independent"}
_FRAME_CLASSIFIER = _SYSTEM | {
    "kernel": "rbf",
    "gamma": None,
    "degree": 3,
    "coef0": 0,
    "C": 1,
    "frames": 2500,
    "impostor_frames": 4000,
    "selection": "forward",
    "functions": 300,
    "tolerance": 1e-5,
    "coupling": "price",
}
_DEFAULTS_BY_KIND: dict[str, Mapping[str, object]] = {
    "mfcc": _AUDIO | {"kind": "mfcc", "filters": 24},
    "lpcc": _AUDIO | {"kind": "lpcc", "deltas": 1, "ceps": 19, "order": 19},
    "plp": _AUDIO | {"kind": "plp"} | _PLP,
    "ready": _FRAMED | {"kind": "ready", "deltas": 0},
    "embeddings": {"kind": "embeddings", "file": "embeddings.npz"},
    "gmm-ubm": _SYSTEM | {"kind": "gmm-ubm"} | _GMM_UBM,
    "gmm": _SYSTEM | {"kind": "gmm"} | _GMM,
    "svm": _VECTORS | {"kind": "svm", "centre": False, "C": 100},
    "sklr": _VECTORS | {"kind": "sklr"} | _SKLR,
    "cosine": _VECTORS | {"kind": "cosine"},
    "plda": _VECTORS | {"kind": "plda"} | _PLDA,
    "frame-svm": _FRAME_CLASSIFIER,
    "frame-klr": _FRAME_CLASSIFIER,
    "frame-sklr": _FRAME_CLASSIFIER,
}


def migrate_description(description: Json) -> Json:
    """Return the version 2 form of the content of `system.json`."""
    systems = description["systems"]
    system_ids = {name: compute_system_id(system) for name, system in systems.items()}
    # Audio front ends get no key `non_speech`, so they remove it by default, as new ones do.
    return description | {"format_version": 2, "system_ids": system_ids, "nontarget_tails": {}}


def compute_system_id(system: Json) -> str:
    """Return the id that version 1 wrote into the speaker files of `system`."""
    hashed = system | {
        "analyses": [
            analysis | {"front_end": _omit_default_settings(analysis["front_end"])}
            for analysis in system["analyses"]
        ],
        "settings": _omit_default_settings(system["settings"]),
        "partitions": {
            label: _omit_partition_defaults(partition)
            for label, partition in system["partitions"].items()
        },
    }
    digest = hashlib.sha256(to_json(hashed)).hexdigest()
    return f"{system['settings']['kind']} {digest[:32]}"


def migrate_speaker_metadata(metadata: Json) -> Json:
    """Return the version 2 form of a speaker file's metadata, in which each model has its own."""
    shared = {key: metadata[key] for key in ("labels", "seconds", "in_background")}
    models = [
        {"system": system, "system_id": system_id, **shared}
        for system, system_id in metadata["systems"].items()
    ]
    return {"format_version": 2, "name": metadata["name"], "models": models}


def migrate_speaker_arrays(metadata: Json, arrays: Arrays) -> dict[str, Array]:
    """Name the arrays by their model's index, instead of by its system's name."""
    indices = {system: str(index) for index, system in enumerate(metadata["systems"])}
    migrated = {}
    for name, array in arrays.items():
        if name != "about":
            role, system, *key = name.split(" ", 2)
            migrated[" ".join([role, indices[system], *key])] = array
    return migrated


def _omit_default_settings(settings: Json) -> Json:
    return _omit_defaults(settings, _DEFAULTS_BY_KIND[settings["kind"]])


def _omit_partition_defaults(partition: Json) -> Json:
    cohorts = {
        label: _omit_defaults(cohort, {"model_speakers": [], "test_speakers": []})
        for label, cohort in partition["cohorts"].items()
    }
    trained = _omit_defaults(partition["trained"], {"impostors": []})
    return partition | {"trained": trained, "cohorts": cohorts}


def _omit_defaults(values: Json, defaults: Mapping[str, Any]) -> Json:
    retained = {}
    for key, value in values.items():
        if key not in defaults:
            retained[key] = value
        elif value != defaults[key]:
            is_table = isinstance(value, dict)
            retained[key] = _omit_defaults(value, defaults[key]) if is_table else value
    return retained
