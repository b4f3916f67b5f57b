"""Write app data as text for a prompt, at a cost set by the room there is and not by the data.

`json.dumps` cannot stop early, and raises on deep nesting and huge integers, so values are walked here. Writers take
`room` and give up soon after passing it: what they return is then too long, and `fits` turns it down.

What a list's items share is said once: field names, values that never vary, and copied fields.
"""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from itertools import islice
from typing import Any, NamedTuple

BYTES_PER_TOKEN = 3.5
ID_CHARS = 300
PATH_CHARS = 120

_TAG_START = re.compile("<(?=" + "".join(f"[^a-z0-9<]*+{letter}" for letter in "appdata") + ")", re.IGNORECASE)
_ID_KEY = re.compile(r"(?:^|[_.\- ])(?i:id|gid|uuid|key|ts|number)$|[a-z](?:Id|ID)$")
_TOKEN = re.compile(r"\d{1,3}|[^\W\d]+|[^\w\s]{1,3}")
_string = json.JSONEncoder(ensure_ascii=False).encode


def fence(text: str) -> str:
    """Mark text from apps as data. A fence tag within it loses its `<` to the JSON escape, as lone surrogates do."""
    inert = _TAG_START.sub(r"\\u003c", text).encode(errors="backslashreplace").decode()
    return f"<app_data>{inert}</app_data>"


def room_for(budget: int) -> int:
    """The UTF-8 bytes that a budget in tokens allows."""
    return max(0, int(budget * BYTES_PER_TOKEN))


def fits(text: str, room: int) -> bool:
    return len(text) <= room and len(text.encode(errors="backslashreplace")) <= room


def is_too_dense(text: str, room: int) -> bool:
    """Whether text that fits in `room` is still over its budget, as short cells and numbers take more tokens a byte."""
    return len(_TOKEN.findall(text)) * BYTES_PER_TOKEN > room


def most(write: Callable[[int], str], low: int, high: int, room: int) -> int | None:
    """The largest number from `low` to `high` whose text fits, or None if that of `low` does not."""
    if low > high or not fits(write(low), room):
        return None
    while low < high:
        middle = min(2 * low + 1, (low + high + 1) // 2)
        if fits(write(middle), room):
            low = middle
        else:
            high = middle - 1
    return low


def largest(write: Callable[[int], str], low: int, high: int, room: int) -> str | None:
    """The text for the number that `most` finds."""
    number = most(write, low, high, room)
    return None if number is None else write(number)


def is_id(key: object) -> bool:
    return _ID_KEY.search(str(key)[-PATH_CHARS:]) is not None


def shorten(text: str, chars: int, path: str = "") -> str:
    """Cut a text, with a mark that says how much is missing and, given a path, where to read it."""
    if len(text) <= chars:
        return text
    place = f" at {path}" if 0 < len(path) <= PATH_CHARS else ""
    cut = f"{text[:chars]}…[+{len(text) - chars} chars{place}]"
    return cut if len(cut) < len(text) else text


def digits(number: int) -> str:
    """`str` for integers, less its limit on length."""
    return str(Decimal(number))


def compact(value: Any, room: float = math.inf, chars: int | None = None, path: str = "") -> str:
    """JSON without spaces, with null for NaN and infinity. Strings are cut to `chars`, except for ids."""
    parts: list[str] = []
    size = 0
    stack: list[tuple[Iterator[tuple[str, Any, str]], str]] = [(iter([("", value, path)]), "")]
    while stack and size <= room:
        if (member := next(stack[-1][0], None)) is None:
            part = stack.pop()[1]
        else:
            part, child, place = member
            if isinstance(child, dict | list | tuple):
                opening, closing = "{}" if isinstance(child, dict) else "[]"
                stack.append((_members(child, place, room), closing))
                part += opening
            else:
                if isinstance(child, str) and chars is not None:
                    child = shorten(child, max(chars, ID_CHARS) if is_id(place) else chars, place)
                part += _scalar(child, room)
        parts.append(part)
        size += len(part)
    return "".join(parts)


def _members(value: Any, path: str, room: float) -> Iterator[tuple[str, Any, str]]:
    """Each member of a container: the text that goes before it, its value and its path."""
    keyed = isinstance(value, dict)
    for index, (key, child) in enumerate(value.items() if keyed else enumerate(value)):
        label = f"{_scalar(str(key), room)}:" if keyed else ""
        yield f",{label}" if index else label, child, child_path(path, key)


def child_path(path: str, key: object) -> str:
    """A path that is too long to show keeps only its end, which tells whether it leads to an id."""
    step = str(key)[-PATH_CHARS - 1 :]
    return f"{path}.{step}"[-PATH_CHARS - 1 :] if path else step


def _scalar(value: Any, room: float) -> str:
    if value is None or isinstance(value, bool):
        return "null" if value is None else "true" if value else "false"
    if isinstance(value, int):
        return digits(value)
    if isinstance(value, float):
        return repr(value) if math.isfinite(value) else "null"
    text = str(value)
    return _string(text if len(text) <= room else text[: int(room) + 1])


DEPTH = 3
"""How many levels of nested objects get columns of their own."""
CONSTANT_ROWS = 5
"""A value is stated once, apart from the rows, if at least this many rows all have it."""
INNER_ROWS = 5
"""A list inside a record is written as a table from this many objects."""
NULL_BYTES = len("null,")


class _Column(NamedTuple):
    name: str
    cells: list[Any]
    inner: list[str]
    """For a column of lists of like objects, their field names."""


def listing(items: Sequence[Any], room: int, chars: int | None = None, start: int = 0, path: str = "") -> str:
    """A line per item. Objects become their field names once, then a row each, less the nulls at its end.

    `start` and `path` tell where the items are, for the marks on texts that are cut to `chars`.
    """

    def place(index: int) -> str:
        return child_path(path, start + index) if path else f"#{start + index}"

    columns = _columns(items, room)
    if not columns:
        return _join((compact(item, room, chars, place(index)) for index, item in enumerate(items)), room)
    constants = {column.name: column.cells[0] for column in columns if _is_constant(column, room)}
    columns = [column for column in columns if column.name not in constants] or columns[:1]
    constants.pop(columns[0].name, None)
    copies = _copies(columns)
    columns = [column for column in columns if column.name not in copies]

    def lines() -> Iterator[str]:
        yield f"fields: {compact([{each.name: each.inner} if each.inner else each.name for each in columns], room)}"
        if constants:
            yield f"in every item: {compact(constants, room, chars, place(0))}"
        if copies:
            yield f"same as another field: {compact(copies, room)}"
        for index in range(len(items)):
            yield _row([(each.name, each.cells[index], each.inner) for each in columns], room, chars, place(index))

    return _join(lines(), room)


def record(value: Any, room: int, chars: int | None = None) -> str:
    """A value as JSON, with its longer lists of objects taken out and written below it as tables."""
    tables: dict[str, list[Any]] = {}

    def lift(value: Any, path: str, depth: int) -> Any:
        if isinstance(value, dict) and depth and len(value) <= room:
            return {key: lift(child, child_path(path, key), depth - 1) for key, child in value.items()}
        if path and isinstance(value, list) and len(value) >= INNER_ROWS and _columns(value, room):
            return value if tables.setdefault(path, value) is not value else f"…[{len(value)} items, below]"
        return value

    def lines() -> Iterator[str]:
        yield compact(lift(value, "", DEPTH), room, chars)
        for path, items in tables.items():
            yield f"{compact(path, room)}:\n{listing(items, room, chars, path=path)}"

    return _join(lines(), room)


def _columns(items: Sequence[Any], room: int) -> list[_Column]:
    """The columns, the emptier ones last. There are none if the items are too unlike to gain from a table."""
    if not 2 <= len(items) <= room or not all(isinstance(item, dict) for item in items):
        return []
    if sum(map(len, items)) > room:
        return []
    uses = Counter(key for item in items for key in item)
    if len(uses) * len(items) > 20 * room:
        return []
    columns = list(_flatten(items, "", DEPTH, room))
    if len({column.name for column in columns}) < len(columns):  # a key with a dot in it looks like a path
        columns = list(_flatten(items, "", 0, room))
    columns.sort(key=lambda column: column.cells.count(None))
    gaps = sum(_trim(list(row)).count(None) for row in zip(*(column.cells for column in columns), strict=True))
    saved = sum((len(str(key)) + 3) * (count - 1) for key, count in uses.items())
    return columns if saved > gaps * NULL_BYTES else []


def _flatten(objects: Sequence[Any], prefix: str, depth: int, room: int) -> Iterator[_Column]:
    for key in dict.fromkeys(key for each in objects if each for key in each):
        name, cells = f"{prefix}{key}", [each.get(key) if each else None for each in objects]
        present = [cell for cell in cells if cell is not None]
        if depth and _shared_keys(present, room):
            yield from _flatten(cells, f"{name}.", depth - 1, room)
        elif all(isinstance(cell, list) for cell in present):
            members = list(islice((member for cell in present for member in cell), room + 1))
            yield _Column(name, cells, _shared_keys(members, room))
        else:
            yield _Column(name, cells, [])


def _shared_keys(values: list[Any], room: int) -> list[str]:
    """The keys of objects that mostly have the same ones; none for other values."""
    if len(values) < 2 or not all(isinstance(value, dict) and value for value in values):
        return []
    cells = sum(map(len, values))
    keys = list(dict.fromkeys(key for value in values for key in value)) if cells <= room else []
    return keys if 2 * cells > len(keys) * len(values) else []


def _is_constant(column: _Column, room: int) -> bool:
    if len(column.cells) < CONSTANT_ROWS:
        return False
    first = compact(column.cells[0], room)
    return len(first) <= room and all(compact(cell, room) == first for cell in column.cells)


def _copies(columns: list[_Column]) -> dict[str, str]:
    """The columns of text that repeat an earlier one in every row, such as `name_normalized`, with that one's name."""
    firsts: dict[tuple[str, ...], str] = {}
    originals = {
        column.name: firsts.setdefault(tuple(column.cells), column.name)
        for column in columns
        if len(column.cells) >= CONSTANT_ROWS and all(isinstance(cell, str) for cell in column.cells)
    }
    return {name: original for name, original in originals.items() if name != original}


def _row(cells: list[tuple[str, Any, list[str]]], room: int, chars: int | None, path: str) -> str:
    def write(name: str, value: Any, inner: list[str]) -> str:
        place = child_path(path, name)
        if not inner or value is None:
            return compact(value, room, chars, place)
        rows = (
            _row([(key, member.get(key), []) for key in inner], room, chars, child_path(place, index))
            for index, member in enumerate(value)
        )
        return f"[{_join(rows, room, ',')}]"

    kept = _trim(cells, lambda cell: cell[1])
    return f"[{_join((write(*cell) for cell in kept), room, ',')}]"


def _trim(row: list[Any], value: Callable[[Any], Any] = lambda cell: cell) -> list[Any]:
    while row and value(row[-1]) is None:
        row.pop()
    return row


def _join(parts: Iterator[str], room: int, separator: str = "\n") -> str:
    """Stops soon after passing `room`, like every writer here."""
    taken, size = [], 0
    for part in parts:
        taken.append(part)
        if (size := size + len(part)) > room:
            break
    return separator.join(taken)
