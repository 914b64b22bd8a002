"""Finds the settings for which a job file lists several values."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from functools import reduce
from operator import getitem
from typing import Any

type Keys = tuple[str | int, ...]

TUNABLE = ("features", "ubm", "systems", "cohort", "mapping")
MOST_VARIANTS = 1000  # of one system


def settings_of(table: Mapping[str, Any], parents: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    for key, value in table.items():
        yield (*parents, key), value
        if isinstance(value, dict):
            yield from settings_of(value, (*parents, key))


def axes_of(tables: Mapping[str, Any]) -> dict[Keys, list[Any]]:
    """Several bands are a list of lists. What names the scores is never an axis."""
    return {
        keys: values
        for keys, values in settings_of(tables)
        if (keys[0] in TUNABLE and len(keys) > 1) or keys == ("split_by",)
        if keys[-1] not in ("features", "join")
        if isinstance(values, list) and values
        if keys[-1] != "band" or isinstance(values[0], list)
    }


def with_values(tables: dict[str, Any], values: Mapping[Keys, Any]) -> dict[str, Any]:
    tables = deepcopy(tables)
    for (*parents, last), value in values.items():
        table: Any = reduce(getitem, parents, tables)  # type: ignore[arg-type]
        table[last] = value
    return tables


def dotted(keys: Keys) -> str:
    return ".".join(map(str, keys))
