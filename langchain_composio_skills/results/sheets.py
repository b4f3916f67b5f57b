"""See a sheet as a table. The stored result keeps the app's shape: rows of cells, often inside a single item.

Whether the first row is a header is settled by a recipe's `columns`, then by the names that a statement uses, and then
by the look of the sheet. Where that is not clear the sheet is `unsure`, and is shown with every row.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise, zip_longest
from string import ascii_uppercase
from typing import Any, NamedTuple

from langchain_composio_skills.results.cells import is_blank, is_placeholder
from langchain_composio_skills.results.result import Result, distinct_names, is_empty

RANGE = "_range"
"""The column that tells a reply's ranges apart, if it has several."""
DEPTH = 5
TITLE_ROWS = 10
MAX_CELLS = 20_000_000

_GRID_KEYS = ("values", "rows", "cells", "data")
_NAMES_KEYS = ("columns", "headers", "header", "column_names", "columnHeaders")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?")


class Sheet(NamedTuple):
    table: Result
    """The result as a list, with an object per row."""
    grids: list[list[Any]]
    """The lists in the reply that the rows came from."""
    headed: bool
    """Whether a first row was taken for the columns' names."""
    numeric: set[str]
    """Columns of numbers that the app gave as text."""
    numbers: list[int]
    """Each item's place below the header. Blank rows are no items, and still have a place."""
    unsure: list[Any] | None
    """A first row that was kept as an item, and may be a header."""


_Grid = tuple[list[Any], dict[str, Any]]
"""Rows of cells, and the object that holds them."""


def row_count(result: Result) -> int:
    """How many rows a result's table has: its items, a sheet's rows less the header, or one for a record."""
    table = as_table(result)
    return len(table["items"]) if "items" in table else 0 if is_empty(result) else 1


def is_table(result: Result) -> bool:
    """Whether a result is a list or a sheet, as opposed to one record."""
    return "items" in result or bool(_grids(result))


def as_table(result: Result) -> Result:
    sheet = find_sheet(result)
    return sheet.table if sheet else result


def find_sheet(result: Result, used: Collection[str] = ()) -> Sheet | None:
    """`used` are the names of the columns that a statement asks for, in lower case."""
    grids = _grids(result)
    if not grids:
        return None
    items: list[dict[str, Any]] = []
    numbers: list[int] = []
    headed, unsure, passed = False, None, 0
    for number, (rows, holder) in enumerate(grids, 1):
        if holder.get("majorDimension") == "COLUMNS":
            rows = [list(row) for row in zip_longest(*rows, fillvalue="")]
        filled = [at for at, row in enumerate(rows) if not all(map(is_blank, row))]
        header, start = _stated_names(holder), 0
        if filled and not header:
            top = [rows[at] for at in filled[:HEADER_SAMPLE]]
            if (place := _header_place(top, result.get("columns", {}), used)) is None:
                unsure = unsure or top[0]
            elif place >= 0:
                header, start, headed = top[place], filled[place] + 1, True
        label = {RANGE: holder.get("range", number)} if len(grids) > 1 else {}
        names, body = _names(header, max(map(len, [header, *rows]))), [at for at in filled if at >= start]
        items += [label | dict(zip_longest(names, rows[at], fillvalue="")) for at in body]
        numbers += [passed + at - start + 1 for at in body]
        passed += len(rows) - start
    table: Result = {**result, "items": items, "complete": result.get("complete", True), "assumed": False}
    return Sheet(table, [rows for rows, _ in grids], headed, _settle_numbers(items), numbers, unsure)


def _header_place(rows: list[list[Any]], stated: Collection[str], used: Collection[str]) -> int | None:
    """Which of the rows is the header: -1 if none is, and None if that is not known."""
    letters = {_letter(index).lower() for index in range(max(map(len, rows)))}
    heads = [{str(cell).strip().lower() for cell in row} for row in rows[:TITLE_ROWS]]
    if wanted := {name.lower() for name in stated} - {RANGE}:
        best = max(heads, key=lambda names: len(names & wanted))
        return heads.index(best) if len(best & wanted) >= max(1, len(letters & wanted)) else -1
    looks = has_header(rows)
    by_text, by_letter = heads[0].intersection(used), letters.intersection(used) - heads[0]
    if looks is None and (by_text or by_letter):
        looks = not by_letter or len(by_text) > len(by_letter)
    elif looks is False and by_text and not by_letter:
        looks = True
    elif looks and by_letter and not by_text and len(by_letter) == len(used) and not has_header(rows[:1]):
        looks = False
    return None if looks is None else 0 if looks else -1


def _grids(result: Result) -> list[_Grid]:
    items, data = result.get("items"), result["data"]
    if items is None:
        return list(_search(data, DEPTH))
    if items and all(row == [] for row in items):
        return [([], {})]
    if not _is_grid(items):
        return list(_search(items, 2))
    # The items of all pages, with what the first page says around them.
    holder = next((holder for _, holder in _search(data, DEPTH)), {})
    return [(items, holder)] if holder or has_header([row for row in items if row] or items) else []


def _search(value: Any, depth: int) -> Iterator[_Grid]:
    if isinstance(value, dict) and depth:
        if key := next((key for key in _GRID_KEYS if _is_grid(value.get(key))), None):
            # An object with an id is a record that has a grid among its fields.
            if key == "values" or "id" not in value:
                yield value[key], value
        elif value.get("values") == [[]] or (
            {"range", "majorDimension"} <= value.keys() and not any(value.get("values") or ())
        ):
            yield [], value
        # Nor is the row of a bulk call, which has an `outcome`, replaced by the reply that it holds.
        elif "id" not in value and "outcome" not in value:
            for child in value.values():
                yield from _search(child, depth - 1)
    elif isinstance(value, list) and depth:
        are_ranges = all(isinstance(each, dict) and "range" in each for each in value)
        for member in value if are_ranges or len(value) == 1 else ():
            yield from _search(member, depth - 1)


def _is_grid(value: Any) -> bool:
    if not isinstance(value, list) or not all(isinstance(row, list) for row in value):
        return False
    if not 0 < len(value) * max(map(len, value), default=0) <= MAX_CELLS:
        return False
    return all(isinstance(cell, str | float | None) or _is_small(cell) for row in value for cell in row)


def _is_small(cell: Any) -> bool:
    return isinstance(cell, int) and abs(cell) < 10**100


def _stated_names(holder: dict[str, Any]) -> list[Any]:
    stated: list[Any] = next((holder[key] for key in _NAMES_KEYS if isinstance(holder.get(key), list)), [])
    names = [each.get("name") if isinstance(each, dict) else each for each in stated]
    return names if all(isinstance(name, str) for name in names) else []


def _names(header: list[Any], width: int) -> list[str]:
    """The header's names, and a letter for each column that it does not name."""
    heads = zip_longest(range(width), header)
    return distinct_names(("" if head is None else str(head).strip()) or _letter(index) for index, head in heads)


def _letter(index: int) -> str:
    before, last = divmod(index, len(ascii_uppercase))
    return (_letter(before - 1) if before else "") + ascii_uppercase[last]


def _settle_numbers(items: list[dict[str, Any]]) -> set[str]:
    """Makes the blanks among numbers null, so that averages leave them out. Gives the columns of numbers as text."""
    numeric = set()
    for name in dict.fromkeys(name for item in items for name in item):
        cells = [item[name] for item in items if item.get(name) not in ("", None)]
        if cells and all(_NUMBER.fullmatch(str(cell)) for cell in cells):
            for item in items:
                if item.get(name) == "":
                    item[name] = None
            if all(isinstance(cell, str) for cell in cells):
                numeric.add(name)
    return numeric


HEADER_SAMPLE = 200

_WORDS = re.compile(
    r"\b(id|name|e-?mail|date|time|status|title|type|amount|price|total|cost|count|qty|quantity|value|notes?|phone"
    r"|address|city|country|region|company|team|owner|role|category|description|subject|item|product|sku|url|score"
    r"|customer|user|task|priority|department|comment|message|number|code|key|label|question|answer|timestamp)$"
)
_DIGITS = re.compile(r"\d+")
_DATUM = re.compile(r"[\W\d]*\d[\W\d]*|\S+@\S+\.\w+|https?://\S+|\d{4}-\d\d-\d\d.*|true|false", re.IGNORECASE)


def has_header(rows: Sequence[Sequence[Any]]) -> bool | None:
    """None if it is not clear, or if the rows below say no where the first row by itself says yes."""
    verdict = _verdict(rows)
    return None if verdict is False and _verdict(rows[:1]) else verdict


def _verdict(rows: Sequence[Sequence[Any]]) -> bool | None:
    body = rows[1:HEADER_SAMPLE]
    heads = {index: str(head).strip() for index, head in enumerate(rows[0]) if head not in ("", None)}
    years = [int(head) for head in heads.values() if re.fullmatch(r"(19|20)\d\d", head)]
    are_periods = len(years) > 1 and all(abs(first - second) == 1 for first, second in pairwise(years))
    votes = []
    for index, head in heads.items():
        below = [str(row[index]) for row in body if index < len(row) and row[index] not in ("", None)]
        votes.append(None if are_periods and head in map(str, years) else _vote(head, below))
    if 2 * len(votes) < max(map(len, body), default=0):  # a title
        return False
    if 2 * votes.count(False) >= max(1, votes.count(True)):
        is_named = any(vote and _WORDS.match(head.lower()) for head, vote in zip(heads.values(), votes, strict=True))
        return None if is_named else False
    return True if True in votes else None


def _vote(head: str, below: list[str]) -> bool | None:
    """Whether a column's first cell is its name, or None if the column does not tell."""
    if _DATUM.fullmatch(head) or head in below or _pattern(head) in map(_pattern, below):
        return False
    if is_placeholder(head) and head != "#":
        return None
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", head).lower()
    if _WORDS.search(words) and len(words.split()) <= 3:
        return True
    if below and not _DIGITS.search(head) and all(_DIGITS.search(cell) or _DATUM.fullmatch(cell) for cell in below):
        return True
    return True if below and 5 * len(set(below)) <= len(below) else None


def _pattern(cell: str) -> str:
    return _DIGITS.sub("0", cell)
