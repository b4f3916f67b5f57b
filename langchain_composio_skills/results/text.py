"""Write app data as text for a prompt, at a cost set by the room there is and not by the data.

`json.dumps` cannot stop early, and raises on deep nesting and huge integers, so values are walked here. Writers take
`room` and give up soon after passing it: what they return is then too long, and `fits` turns it down.

What a list's items share is said once: field names, values that never vary, and copied fields.
"""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import chain, islice
from typing import Any

from langchain_composio_skills.text import leaves

BYTES_PER_TOKEN = 3.5
ID_CHARS = 300
PATH_CHARS = 120
MIN_CHARS = 200
"""Texts cut shorter than this no longer say enough to work from."""
CUT_DEPTH = 50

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


def is_id(key: object) -> bool:
    return _ID_KEY.search(str(key)[-PATH_CHARS:]) is not None


def shorten(text: str, chars: int, path: str = "") -> str:
    """Cut a text, with a mark that says how much is missing and, given a path, where to read it."""
    if len(text) <= chars:
        return text
    place = f" at {path}" if 0 < len(path) <= PATH_CHARS else ""
    cut = f"{text[:chars]}…[+{len(text) - chars} chars{place}]"
    return cut if len(cut) < len(text) else text


def with_texts_cut(write: Callable[[Any], str], value: Any, room: int) -> str | None:
    """What `write` makes of a value whose long texts are cut as little as will fit, or None if no cut is enough."""
    if any(islice(leaves(value), room, None)):  # too many values, however short
        return None
    chars = most(lambda chars: write(_cut(value, chars)), MIN_CHARS, room, room)
    return None if chars is None else write(_cut(value, chars))


def _cut(value: Any, chars: int, path: str = "", depth: int = CUT_DEPTH) -> Any:
    """A copy in which texts are cut to `chars`, except for ids."""
    if isinstance(value, dict) and depth:
        return {key: _cut(child, chars, _child_path(path, key), depth - 1) for key, child in value.items()}
    if isinstance(value, list) and depth:
        return [_cut(child, chars, _child_path(path, index), depth - 1) for index, child in enumerate(value)]
    if isinstance(value, str) and len(value) > chars:
        return shorten(value, max(chars, ID_CHARS) if is_id(path) else chars, path)
    return value


def _child_path(path: str, key: object) -> str:
    """A path that is too long to show keeps only its end, which tells whether it leads to an id."""
    step = str(key)[-PATH_CHARS - 1 :]
    return f"{path}.{step}"[-PATH_CHARS - 1 :] if path else step


def digits(number: int) -> str:
    """`str` for integers, less its limit on length."""
    return str(Decimal(number))


def compact(value: Any, room: float = math.inf) -> str:
    """JSON without spaces, with null for NaN and infinity."""
    return _join(_pieces(value, room), room, "")


def _pieces(value: Any, room: float) -> Iterator[str]:
    stack = [(enumerate([(None, value)]), "")]
    while stack:
        if (member := next(stack[-1][0], None)) is None:
            yield stack.pop()[1]
            continue
        index, (key, child) = member
        label = f"{_scalar(str(key), room)}:" if stack[-1][1] == "}" else ""
        yield f",{label}" if index else label
        if isinstance(child, dict):
            stack.append((enumerate(child.items()), "}"))
            yield "{"
        elif isinstance(child, list | tuple):
            stack.append((enumerate((None, each) for each in child), "]"))
            yield "["
        else:
            yield _scalar(child, room)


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

Columns = dict[str, list[Any]]


def listing(items: Sequence[Any], room: int) -> str:
    """A line per item. Objects become their field names once, then a row each, less the nulls at its end."""
    columns = _columns(items, room)
    if not columns:
        return _join((compact(item, room) for item in items), room)
    constants = {name: cells[0] for name, cells in columns.items() if _is_constant(cells, room)}
    if len(constants) == len(columns):  # the rows need a column
        del constants[next(iter(columns))]
    columns = {name: cells for name, cells in columns.items() if name not in constants}
    copies = _copies(columns)
    fields, table = zip(*(_headed(name, columns[name], room) for name in columns if name not in copies), strict=True)
    said_once = {"fields": fields, "in every item": constants, "same as another field": copies}
    head = (f"{label}: {compact(said, room)}" for label, said in said_once.items() if said)
    return _join(chain(head, (compact(_row(cells), room) for cells in zip(*table, strict=True))), room)


def record(value: Any, room: int) -> str:
    """A value as JSON, with its longer lists of objects taken out and written below it as tables."""
    tables: dict[str, list[Any]] = {}

    def lift(value: Any, path: str, depth: int) -> Any:
        if isinstance(value, dict) and depth and len(value) <= room:
            return {key: lift(child, _child_path(path, key), depth - 1) for key, child in value.items()}
        if path and isinstance(value, list) and len(value) >= INNER_ROWS and _columns(value, room):
            return value if tables.setdefault(path, value) is not value else f"…[{len(value)} items, below]"
        return value

    rest = compact(lift(value, "", DEPTH), room)
    below = (f"{compact(path, room)}:\n{listing(items, room)}" for path, items in tables.items())
    return _join(chain([rest], below), room)


def _columns(items: Sequence[Any], room: int) -> Columns:
    """The columns, the emptier ones last. There are none if the items are too unlike to gain from a table."""
    if not 2 <= len(items) <= room or not all(isinstance(item, dict) for item in items):
        return {}
    if sum(map(len, items)) > room:
        return {}
    uses = Counter(key for item in items for key in item)
    if len(uses) * len(items) > 20 * room:
        return {}
    flat = list(_flatten(items, "", DEPTH, room))
    if len(dict(flat)) < len(flat):  # a key with a dot in it looks like a path
        flat = list(_flatten(items, "", 0, room))
    columns = dict(sorted(flat, key=lambda column: column[1].count(None)))
    gaps = sum(_row(cells).count(None) for cells in zip(*columns.values(), strict=True))
    saved = sum((len(str(key)) + 3) * (count - 1) for key, count in uses.items())
    return columns if saved > gaps * NULL_BYTES else {}


def _flatten(objects: Sequence[Any], prefix: str, depth: int, room: int) -> Iterator[tuple[str, list[Any]]]:
    for key in dict.fromkeys(key for each in objects if each for key in each):
        name, cells = f"{prefix}{key}", [each.get(key) if each else None for each in objects]
        if depth and _shared_keys([cell for cell in cells if cell is not None], room):
            yield from _flatten(cells, f"{name}.", depth - 1, room)
        else:
            yield name, cells


def _headed(name: str, cells: list[Any], room: int) -> tuple[Any, list[Any]]:
    """A column's heading and cells. Lists of like objects become rows too, and the heading names their fields."""
    if all(isinstance(cell, list | None) for cell in cells):
        members = list(islice(chain.from_iterable(filter(None, cells)), room + 1))
        if keys := _shared_keys(members, room):
            return {name: keys}, [cell and [_row(map(member.get, keys)) for member in cell] for cell in cells]
    return name, cells


def _shared_keys(values: list[Any], room: int) -> list[str]:
    """The keys of objects that mostly have the same ones; none for other values."""
    if len(values) < 2 or not all(isinstance(value, dict) and value for value in values):
        return []
    cells = sum(map(len, values))
    keys = list(dict.fromkeys(key for value in values for key in value)) if cells <= room else []
    return keys if 2 * cells > len(keys) * len(values) else []


def _is_constant(cells: list[Any], room: int) -> bool:
    if len(cells) < CONSTANT_ROWS:
        return False
    first = compact(cells[0], room)
    return len(first) <= room and all(compact(cell, room) == first for cell in cells)


def _copies(columns: Columns) -> dict[str, str]:
    """The columns of text that repeat an earlier one in every row, such as `name_normalized`, with that one's name."""
    firsts: dict[tuple[str, ...], str] = {}
    originals = {
        name: firsts.setdefault(tuple(cells), name)
        for name, cells in columns.items()
        if len(cells) >= CONSTANT_ROWS and all(isinstance(cell, str) for cell in cells)
    }
    return {name: original for name, original in originals.items() if name != original}


def _row(cells: Iterable[Any]) -> list[Any]:
    row = list(cells)
    while row and row[-1] is None:
        row.pop()
    return row


def _join(parts: Iterator[str], room: float, separator: str = "\n") -> str:
    """Stops soon after passing `room`, like every writer here."""
    taken, size = [], 0
    for part in parts:
        taken.append(part)
        if (size := size + len(part)) > room:
            break
    return separator.join(taken)
