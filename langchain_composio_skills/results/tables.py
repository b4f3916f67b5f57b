"""A result as the table that one statement sees, and as the columns that are loaded into SQLite for it."""

import json
import math
import re
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from langchain_composio_skills.results.result import (
    Result,
    as_rows,
    column_names,
    distinct_names,
    records,
)
from langchain_composio_skills.results.sheets import Sheet, find_sheet
from langchain_composio_skills.results.text import compact, digits
from langchain_composio_skills.results.worker import BOOLEAN, INTEGER, JSON, MIXED, NUMERALS, ROWID, TEXT, WIDE, Column

if TYPE_CHECKING:
    from langchain_composio_skills.results.statement import Statement

OVERFLOW = "_more"
"""Under `*`, the column that holds as one object the fields of a table too wide to have a column for each."""
MAX_COLUMNS = 900
MIN_COLUMNS = 50
MAX_CELLS = 10_000_000

_READS_JSON = {"->", "->>", "json_each", "json_tree", "json_extract", "json_array_length", "json_type"}
_SURROGATE = re.compile("[\ud800-\udfff]")
_dumps = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


class Table:
    def __init__(self, result: Result, statement: "Statement", sheet: Sheet | None = None) -> None:
        self.result, self.sheet, self._statement = result, sheet, statement
        self._rows, self._stated = records(result), result.get("columns", {})
        self._cells: dict[str, list[Any]] = {}

    @cached_property
    def _fields(self) -> dict[str, str]:
        """By column, its field. An empty list has none but those that a recipe states."""
        names = column_names(self._rows)
        known = {name.lower() for name in names.values()}
        stated = {name: name for name in self._stated if name.lower() not in known and "." not in name}
        return {name: field for field, name in names.items()} | stated or ({"value": "value"} if self._rows else {})

    @cached_property
    def names(self) -> list[str]:
        """The columns that the statement can see. A view heads a nested field `from.name`, so that is one too."""
        rows, wanted = len(self._rows) or 1, self._statement.columns
        width = max(MIN_COLUMNS, min(MAX_COLUMNS, MAX_CELLS // rows)) if self._statement.all_columns else 0
        kept = [name for index, name in enumerate(self._fields) if index < width or name.lower() in wanted]
        dotted = sorted(name for name in wanted - set(map(str.lower, self._fields)) if "." in name)
        return kept + [n for n in dotted if self.is_optional(n) or any(cell is not None for cell in self.cells(n))]

    def has(self, names: Collection[str]) -> set[str]:
        """Those of the names, in lower case, that are its columns."""
        return {name.lower() for name in self._fields}.intersection(names)

    def is_optional(self, path: str) -> bool:
        return any(name.lower() == path.lower() and kind.endswith("?") for name, kind in self._stated.items())

    def cells(self, name: str) -> list[Any]:
        if name not in self._cells and name in self._fields:
            field = self._fields[name]
            self._cells[name] = [row.get(field) for row in self._rows]
        elif name not in self._cells:
            self._cells[name] = [follow(row, name) for row in self._rows]
        return self._cells[name]

    def columns(self) -> list[Column]:
        numeric = self.sheet.numeric if self.sheet else ()
        columns = [column(name, self.cells(name), self._fields.get(name) in numeric) for name in self.names]
        if self._statement.all_columns and (left := {self._fields[name] for name in self._fields.keys() - self.names}):
            *_, overflow = distinct_names([*self.names, OVERFLOW])
            columns.append(column(overflow, [{key: row[key] for key in row if key in left} for row in self._rows]))
        columns = columns or [(name, MIXED, [None] * len(self._rows), []) for name in list(self._fields)[:1]]
        return [*columns, (ROWID, "", self.sheet.numbers, [])] if self.sheet and self._rows else columns


def readings(result: Result, statement: "Statement") -> list[Table]:
    """The tables that a statement may mean by a result, the likelier first.

    A sheet, an empty reply and a map are not one row, unless the statement names the reply's own fields. A name such as
    `value` can be such a field, a header or an alias. With JSON functions, it is a field.
    """
    as_it_came, rows = Table(result, statement), next(_as_rows(result, statement), None)
    if not rows or "columns" in result:
        return [rows or as_it_came]
    if not as_it_came.has(statement.columns):
        return [rows]
    is_likelier = statement.functions & _READS_JSON or not rows.has(statement.columns)
    return [as_it_came, rows] if is_likelier else [rows, as_it_came]


def _as_rows(result: Result, statement: "Statement") -> Iterator[Table]:
    if sheet := find_sheet(result, statement.columns):
        yield Table(sheet.table, statement, sheet)
    elif (rows := as_rows(result)) is not result:
        is_whole_map = rows["items"] and statement.all_columns and statement.columns.isdisjoint({"key", "value"})
        yield from () if is_whole_map and "columns" not in result else [Table(rows, statement)]


def follow(value: Any, path: str) -> Any:
    """The value at a dotted path, in any letter case."""
    for step in path.lower().split("."):
        members = value.items() if isinstance(value, dict) else ()
        value = next((child for key, child in members if str(key).lower() == step), None)
    return value


def column(name: str, values: list[Any], numeric: bool = False) -> Column:
    kinds = set(map(type, values)) - {type(None)}
    cells = values if _need_no_change(values, kinds) else [_cell(value) for value in values]
    declared = MIXED
    if kinds == {str}:
        declared = NUMERALS if numeric else TEXT
    elif kinds == {bool}:
        declared = BOOLEAN
    elif kinds == {int}:
        declared = INTEGER if cells is values else WIDE
    elif kinds and kinds <= {dict, list}:
        declared = JSON
    nested = [] if cells is values else [at for at, value in enumerate(values) if isinstance(value, dict | list)]
    return name, declared, cells, nested


def _need_no_change(values: list[Any], kinds: set[type]) -> bool:
    """Most columns do not, and that is much quicker to tell of a whole column than of each cell."""
    if kinds == {str}:
        return (text := "".join(filter(None, values))).isascii() or not _SURROGATE.search(text)
    if kinds <= {int, float}:
        numbers = [0, *filter(None, values)]
        return -(2**63) <= min(numbers) <= max(numbers) < 2**63 and math.isfinite(sum(numbers))
    return False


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
