"""Words a job's faults, each with the line or the `--set` that it comes from."""

import re
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import ErrorDetails

from spkrec_mpi.errors import UserError, suggestion
from spkrec_mpi.experiment.grid import Keys, dotted, settings_of
from spkrec_mpi.experiment.job import KINDED, Job

MOST_LINES = 1000  # that are searched for a key


class Override(NamedTuple):
    keys: tuple[str, ...]
    value: Any
    origin: str

    @classmethod
    def of(cls, written: str) -> Override:
        key, equals, text = written.partition("=")
        keys, origin = tuple(part.strip() for part in key.split(".")), f"--set {written}"
        if not equals or not all(keys):
            raise UserError(f"{origin}: expected KEY=VALUE, as in ubm.components=256")
        try:
            return cls(keys, tomllib.loads(f"value = {text}")["value"], origin)
        except tomllib.TOMLDecodeError:
            return cls(keys, text.strip(), origin)  # the shell has taken the quotes

    def apply(self, table: dict[str, Any]) -> None:
        for parent in self.keys[:-1]:
            if not isinstance(table := table.setdefault(parent, {}), dict):
                raise UserError(f"{self.origin}: {parent} is not a table")
        table[self.keys[-1]] = self.value


class Origins:
    def __init__(self, path: Path, text: str, overrides: Sequence[Override]) -> None:
        self._path, self._text = path, text
        self.overridden: dict[Keys, str] = {one.keys: one.origin for one in overrides}

    def fault(self, keys: Keys, message: str) -> str:
        return f"{self._origin(keys)}: {dotted(keys)}: {message}"

    def explain(self, error: ErrorDetails) -> str:
        place = error["loc"]
        # Pydantic puts a table's kind after its name.
        keys = place[:2] + place[3:] if place[0] in KINDED else place
        if error["type"] == "extra_forbidden":
            return self.fault(keys, f"unknown key{suggestion(str(keys[-1]), _known_keys(place))}")
        if error["type"] == "union_tag_invalid":
            kind, known = error["ctx"]["tag"], error["ctx"]["expected_tags"]
            hint = suggestion(kind, re.findall("'(.*?)'", known)) or f"; expected {known}"
            return self.fault((*keys, "kind"), f"unknown kind {kind!r}{hint}")
        if error["type"] == "tuple_type":
            return self.fault(keys, f"expected a list in brackets, as in [{error['input']!r}]")
        if error["type"] == "string_pattern_mismatch" and place[-1] == "[key]":
            return self.fault(place[:2], "a name is up to 60 letters, digits and _ . + -")
        message = error["msg"].removeprefix("Value error, ").replace("an object", "a table")
        return self.fault(keys, message[0].lower() + message[1:])

    def _origin(self, keys: Keys) -> str:
        """The override or the line that sets the key, or else its table."""
        for depth in range(len(keys), 0, -1):
            if origin := self.overridden.get(keys[:depth]):
                return origin
            if line := self._lines.get(keys[:depth]):
                return f"{self._path}:{line}"
            for overridden, origin in self.overridden.items():
                if overridden[:depth] == keys[:depth]:
                    return origin
        return str(self._path)

    @cached_property
    def _lines(self) -> dict[Keys, int]:
        """tomllib keeps no positions, so this notes which keys each further line brings."""
        lines, first = self._text.split("\n"), 1
        found: dict[Keys, int] = {}
        for count in range(1, min(len(lines), MOST_LINES) + 1):
            with suppress(tomllib.TOMLDecodeError):
                so_far = settings_of(tomllib.loads("\n".join(lines[:count])))
                found = {keys: first for keys, _ in so_far} | found
                first = count + 1
        return found


def _known_keys(place: Keys) -> list[str]:
    """The keys of the table that holds `place`, by a walk through the job's JSON schema."""
    schema = node = Job.model_json_schema()
    for key in place[:-1]:
        if "discriminator" in node:
            node = {"$ref": node["discriminator"]["mapping"][key]}
        else:
            node = node["properties"][key] if "properties" in node else node["additionalProperties"]
        if reference := node.get("anyOf", [node])[0].get("$ref"):
            node = schema["$defs"][reference.rpartition("/")[2]]
    return list(node["properties"])
