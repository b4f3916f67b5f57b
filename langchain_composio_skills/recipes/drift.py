"""Signs that the apps are no longer as a recipe expects, which SQL by itself would pass over."""

import re
from collections.abc import Mapping
from typing import Any

from langchain_composio_skills.results import Result
from langchain_composio_skills.results.result import records
from langchain_composio_skills.results.sql import parse
from langchain_composio_skills.text import Json, counted

_NESTED_FIELD = re.compile(r"""(\w+)["`]?\s*(?:->>?|,)\s*'\$\.([\w.]+)'|(\w+)["`]?\s*->>?\s*'(\w+)'""")


class Drift(ValueError):
    """The run must stop before this step."""


def check_rows(step: Json, rows: list[Json], inputs: Json, tables: Mapping[str, Result]) -> None:
    """Raises `Drift` unless a step can go on with these rows, which its SQL drew from `tables`."""
    for found in _NESTED_FIELD.findall(step["sql"]):
        column, path = filter(None, found)
        values = [row[column] for table in tables.values() for row in records(table) if row.get(column) is not None]
        if values and not any(_may_hold(value, path.split(".")) for value in values):
            raise Drift(f"no item has the field {column}.{path}")
    if step.get("rows", len(rows)) != len(rows):
        raise Drift(f"it expects {counted(step['rows'], 'row')} and found {len(rows):,}")
    # A null argument is left out of the call, which would then send a blank email or read a wider list.
    if "tool" in step and all(inputs[name] is not None for name in parse(step["sql"]).parameters):
        for number, row in enumerate(rows, 1):
            if empty := [name for name, value in row.items() if value is None]:
                raise Drift(f"row {number} has no value for {empty[0]}; if it may be missing, use coalesce")


def answer_of(rows: list[Json]) -> str:
    """A line for each row."""
    if rows and all(value is None for row in rows for value in row.values()):
        raise Drift("it is null; if a value may be missing, use coalesce")
    return "\n".join(", ".join(str(value) for value in row.values() if value is not None) for row in rows)


def _may_hold(value: Any, path: list[str]) -> bool:
    if not path or not isinstance(value, dict):
        return True
    return path[0] in value and _may_hold(value[path[0]], path[1:])
