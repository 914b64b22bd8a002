"""Reads a job file and `--set` overrides, and finds the variants that they list."""

import json
import logging
import math
import re
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from functools import partial
from importlib.resources import files
from itertools import product, starmap
from pathlib import Path
from typing import Any, NamedTuple

import tomli_w
from pydantic import ValidationError

from spkrec_mpi.errors import Faults, UserError
from spkrec_mpi.experiment.contradictions import contradictions
from spkrec_mpi.experiment.grid import MOST_VARIANTS, Keys, axes_of, dotted, with_values
from spkrec_mpi.experiment.job import KINDED, Job, Recipe
from spkrec_mpi.experiment.origins import Origins, Override
from spkrec_mpi.files import read_text
from spkrec_mpi.systems.gmm import SpeakerGmm
from spkrec_mpi.systems.gmm_ubm import GmmUbm

# The keys that only one of the two kinds has.
log = logging.getLogger(__name__)

GMM_UBM_KEYS = GmmUbm.model_fields.keys() - SpeakerGmm.model_fields.keys()
SPEAKER_GMM_KEYS = SpeakerGmm.model_fields.keys() - GmmUbm.model_fields.keys()


class Variant(NamedTuple):
    values: dict[str, Any]  # of the settings that list several
    recipe: Recipe


def find_job(name: Path) -> Path:
    """The file, or else the shipped job of that name."""
    shipped = {path.stem: path for path in Path(str(files("spkrec_mpi.jobs"))).glob("*.toml")}
    if name.is_file():
        return name
    if (stem := str(name).removeprefix("jobs/").removesuffix(".toml")) in shipped:
        return shipped[stem]
    raise UserError(f"{name}: no such job file; the shipped jobs are {', '.join(sorted(shipped))}")


def _completed(written: dict[str, Any], overrides: Sequence[Override]) -> dict[str, Any]:
    """With the best job's tables where it names no front end and no system."""
    best = tomllib.loads(files("spkrec_mpi.jobs").joinpath("best.toml").read_text("utf-8"))
    additions = [override for override in overrides if not _is_adjustment(override, best)]
    stated = written | {override.keys[0]: override.value for override in additions}
    if stated.keys() & KINDED or stated.get("task") == "identify":
        systems = {"gmm": {"kind": "gmm-ubm"}, "sklr": {}}
        return {"features": {"mfcc": {}}, "systems": systems, **written}
    tables = {key: one for key, one in written.items() if isinstance(one, dict)}
    changed = deepcopy(written)
    for one in overrides:
        one.apply(changed)
    fusion = changed.get("fusion")
    if isinstance(fusion, dict) and fusion.keys() & {"kind", "systems", "weights"}:
        del best["fusion"], best["fusions"]
    shared = (key for key in tables if isinstance(best.get(key), dict))
    return best | written | {key: best[key] | tables[key] for key in shared}


def _is_adjustment(override: Override, tables: dict[str, Any]) -> bool:
    """Return True if `override` sets one key of a front end or a system that `tables` has."""
    if len(override.keys) < 3:
        return False
    group, name, key, *_ = override.keys
    return group in KINDED and name in tables[group] and key != "kind"


class JobFile:
    def __init__(self, path: Path, overrides: Sequence[str] = ()) -> None:
        self.path, text = path, read_text(path, most_megabytes=1)
        try:
            written = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            line = re.search(r"at line (\d+)", str(error))
            number = line[1] if line else text.count("\n") + 1
            raise UserError(f"{path}:{number}: not valid TOML: {error}") from None
        changes = list(map(Override.of, overrides))
        self._tables, self._origins = _completed(written, changes), Origins(path, text, changes)
        self.fault = self._origins.fault
        for change in changes:
            change.apply(self._tables)
        self.identifies = self._tables.get("task") == "identify"
        for group in KINDED:
            with suppress(AttributeError):  # not a table, which validation reports
                for name, table in self._tables[group].items():
                    if isinstance(table, dict) and "kind" not in table:
                        table["kind"] = self._infer_kind(group, name, table)
        self.axes = axes_of(self._tables)

    @property
    def corpus(self) -> Path | None:
        """Known even where the job has faults, so that the lists can be checked too."""
        if not isinstance(corpus := self._tables.get("corpus"), str):
            return None
        base = Path() if ("corpus",) in self._origins.overridden else self.path.parent
        return base / Path(corpus).expanduser()

    @property
    def needs_audio(self) -> bool:
        with suppress(AttributeError, TypeError):  # not a table, which validation reports
            return any(one["kind"] != "embeddings" for one in self._tables["features"].values())
        return True

    def take_ready_features(self, job: Job) -> None:
        """In place of the job's front ends; only the first one's name and normalisation stay."""
        if len(job.features) > 1 and any(one.features for one in job.systems.values()):
            message = "the corpus holds ready features, so each front end needs the kind 'ready'"
            raise UserError(self.fault(("features",), message))
        name, table = next(iter(self._tables["features"].items()))
        kept = {key: value for key, value in table.items() if key.startswith("normalise")}
        self._tables["features"] = {name: kept | {"kind": "ready"}}
        self.axes = axes_of(self._tables)

    def job(self) -> Job:
        """With the first of each setting's values."""
        return self._validated({})

    def grids(self, job: Job) -> dict[str, list[Variant]]:
        """By score file: every combination of the listed values that bear on it."""
        faults, grids = Faults(), dict[str, list[Variant]]()
        for keys, listed in self.axes.items():  # also those that bear on no system
            for value in listed[:MOST_VARIANTS]:
                with faults.gathering():
                    self._validated({keys: value})
        for name, system, features in job.scorers():
            axes = self._axes_of(job, system, features)
            if (count := math.prod(map(len, axes.values()))) > MOST_VARIANTS:
                message = f"{count:,} combinations; the limit is {MOST_VARIANTS:,}"
                raise UserError(self.fault(("systems", system), message))
            grids[name] = []
            for values in product(*axes.values()):
                choice = dict(zip(axes, values, strict=True))
                with faults.gathering():
                    recipe = self._validated(choice).recipe(system, features)
                    grids[name].append(Variant({dotted(k): v for k, v in choice.items()}, recipe))
        faults.raise_any()
        return grids

    def resolved(self, job: Job) -> str:
        """As TOML, with every default that does not depend on a listed `kind`."""
        tables = with_values(job.model_dump(mode="json", exclude_none=True), self.axes)
        for group, name, *_ in (keys for keys in self.axes if keys[-1] == "kind"):
            tables[str(group)][name] = self._tables[str(group)][name]
        return tomli_w.dumps(tables)

    def _infer_kind(self, group: str, name: str, table: dict[str, Any]) -> str:
        """Return `name`, except for the system `gmm`: the default of that name is a GMM-UBM."""
        if (group, name) != ("systems", "gmm"):
            return name
        if self.identifies:
            return "gmm-ubm" if table.keys() & GMM_UBM_KEYS else "gmm"
        if table.keys() & SPEAKER_GMM_KEYS:
            log.info(
                "note: by its keys, systems.gmm is a separate GMM for each speaker. "
                "A GMM-UBM takes its size from ubm.components"
            )
            return "gmm"
        return "gmm-ubm"

    def _axes_of(self, job: Job, system: str, features: tuple[str, ...]) -> dict[Keys, list[Any]]:
        tables: set[Keys] = {("systems", system), ("mapping",), ("split_by",)}
        tables |= {("features", one) for one in features}
        may_use_ubm = {("systems", system, "kind"), ("mapping", "by")} & self.axes.keys()
        if may_use_ubm or job.recipe(system, features).uses_ubm:
            tables.add(("ubm",))
        if job.task == "verify":
            tables.add(("cohort",))
        return {keys: one for keys, one in self.axes.items() if tables & {keys[:1], keys[:2]}}

    def _validated(self, choice: dict[Keys, Any]) -> Job:
        firsts = {keys: values[0] for keys, values in self.axes.items()}
        # As JSON, strict validation takes a list for a tuple, but never true for 1.
        text = json.dumps(with_values(self._tables, firsts | choice), default=str)
        validate = partial(Job.model_validate_json, text, strict=True)
        try:
            job = validate()
        except ValidationError as error:
            faults = list(map(self._origins.explain, error.errors()))
            with suppress(ValidationError):
                faults += starmap(self.fault, contradictions(validate(extra="ignore")))
            raise UserError(*faults) from None
        Faults(starmap(self.fault, contradictions(job))).raise_any()
        return job
