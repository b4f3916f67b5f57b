"""Turn a result into cells that SQLite can hold, for the columns that a statement can see and no others."""

import json
import math
import re
from collections.abc import Container
from typing import Any

from langchain_composio_skills.results.columns import Names, column_names, records
from langchain_composio_skills.results.engine import BOOLEAN, INTEGER, JSON, MIXED, NUMERALS, TEXT, WIDE, Column
from langchain_composio_skills.results.result import Result
from langchain_composio_skills.results.statement import Statement
from langchain_composio_skills.results.text import compact, digits

OVERFLOW = "_more"
"""Under `*`, the column that holds as one object the fields of a table too wide to have a column for each."""
MAX_COLUMNS = 900
MIN_COLUMNS = 50
MAX_CELLS = 10_000_000

_SURROGATE = re.compile("[\ud800-\udfff]")
_dumps = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


def table(result: Result, statement: Statement, numeric: Container[str] = ()) -> list[Column]:
    """The columns to load. An empty list has none. The `numeric` fields hold numbers as text."""
    rows = records(result)
    if not rows:
        return []
    names = column_names(rows) or {"value": "value"}
    width = max(MIN_COLUMNS, min(MAX_COLUMNS, MAX_CELLS // len(rows))) if statement.all_columns else 0
    kept = {
        field: name
        for index, (field, name) in enumerate(names.items())
        if index < width or name.lower() in statement.names
    }
    columns = [_column(name, [row.get(field) for row in rows], field in numeric) for field, name in kept.items()]
    columns += _nested_columns(rows, statement.names - {name.lower() for name in names.values()})
    if statement.all_columns and len(kept) < len(names):
        *_, overflow = map(Names().claim, [*kept.values(), OVERFLOW])
        columns.append(_column(overflow, [{key: row[key] for key in row if key not in kept} for row in rows]))
    return columns or [(next(iter(names.values())), MIXED, [None] * len(rows), [])]


def bound(parameters: dict[str, Any]) -> list[Column]:
    """Values to bind, each as a column of one cell."""
    return [_column(name, [value]) for name, value in parameters.items()]


def _nested_columns(rows: list[dict[str, Any]], wanted: set[str]) -> list[Column]:
    """A view heads a nested field `from.name`, so SQL can quote it by that name."""
    found = {name: [_follow(row, name) for row in rows] for name in sorted(wanted) if "." in name}
    return [_column(name, cells) for name, cells in found.items() if any(cell is not None for cell in cells)]


def _follow(value: Any, path: str) -> Any:
    for step in path.split("."):
        members = value.items() if isinstance(value, dict) else ()
        value = next((child for key, child in members if str(key).lower() == step), None)
    return value


def _column(name: str, values: list[Any], numeric: bool = False) -> Column:
    kinds = set(map(type, values)) - {type(None)}
    cells = [_cell(value) for value in values]
    declared = MIXED
    if kinds == {str}:
        declared = NUMERALS if numeric else TEXT
    elif kinds == {bool}:
        declared = BOOLEAN
    elif kinds == {int}:
        declared = WIDE if any(isinstance(cell, str) for cell in cells) else INTEGER
    elif kinds and kinds <= {dict, list}:
        declared = JSON
    nested = [index for index, value in enumerate(values) if isinstance(value, dict | list)]
    return name, declared, cells, nested


def _cell(value: Any) -> Any:
    if value is None:
        return None
    if isinstance(value, int):
        return int(value) if -(2**63) <= value < 2**63 else digits(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    text = _json(value) if isinstance(value, dict | list) else str(value)
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def _json(value: Any) -> str:
    try:
        return _dumps(value)
    except (ValueError, TypeError, RecursionError):
        return compact(value)
