"""Holds a table against the `columns` that a recipe states for it."""

from collections.abc import Callable, Iterator
from typing import Any

from langchain_composio_skills.results import cells
from langchain_composio_skills.results.result import Result, as_rows, records
from langchain_composio_skills.results.sheets import find_sheet
from langchain_composio_skills.text import brief

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "number": (int, float),
    "boolean": (bool,),
    "object": (dict,),
    "array": (list,),
}
_READ_FROM_TEXT: dict[str, Callable[[Any], Any]] = {"number": cells.amount, "boolean": cells.truth}


def misfit(result: Result) -> str | None:
    """What is wrong with the first item that does not fit the result's `columns`, if any does not."""
    sheet = find_sheet(result)
    rows = records(sheet.table if sheet else as_rows(result))
    for name, stated in result["columns"].items():
        kind = stated.removesuffix("?")
        for number, row in enumerate(rows, 1):
            for value in _values(row, name.lower()):
                if value is None or (sheet and cells.is_blank(value)):
                    if kind == stated:
                        return f"item {number} has no {name}; if it may be missing, state it as {kind}?"
                elif type(value) not in _TYPES[kind] and not (sheet and _spells(value, kind)):
                    return f"the {name} of item {number} is {brief(value, 60)}, which is no {kind}"
    return None


def _values(value: Any, path: str) -> Iterator[Any]:
    """Those at a dotted path, which leads through each element of an array. None where the path ends too soon."""
    if isinstance(value, list):
        for member in value:
            yield from _values(member, path)
        return
    fields = {str(key).lower(): child for key, child in value.items()} if isinstance(value, dict) else {}
    first, _, rest = path.partition(".")
    yield from [fields.get(path)] if path in fields or not rest else _values(fields.get(first), rest)


def _spells(cell: Any, kind: str) -> bool:
    """A sheet gives text or numbers as it pleases."""
    return kind == "string" or (kind in _READ_FROM_TEXT and cells.is_like(_READ_FROM_TEXT[kind], str(cell)))
