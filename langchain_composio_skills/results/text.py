"""Write app data as text for a prompt, at a cost set by the room there is and not by the data.

`json.dumps` cannot stop early, and raises on deep nesting and huge integers, so values are walked here. Writers take
`room` and give up soon after passing it: what they return is then too long, and `fits` turns it down.
"""

import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import Any

BYTES_PER_TOKEN = 3.5
ID_CHARS = 300
PATH_CHARS = 120
TABLE_FILL = 0.75
"""The share of cells that must be there for objects to be written as a table."""

_TAG_START = re.compile("<(?=" + "".join(f"[^a-z0-9<]*+{letter}" for letter in "appdata") + ")", re.IGNORECASE)
_ID_KEY = re.compile(r"(?:^|[_.\- ])(?i:id|gid|uuid|key|ts|number)$|[a-z](?:Id|ID)$")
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


def largest(write: Callable[[int], str], low: int, high: int, room: int) -> str | None:
    """The text for the largest number from `low` to `high` that fits, or None if `low` does not."""
    if low > high or not fits(best := write(low), room):
        return None
    while low < high:
        middle = min(2 * low + 1, (low + high + 1) // 2)
        if fits(text := write(middle), room):
            best, low = text, middle
        else:
            high = middle - 1
    return best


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


def listing(items: Sequence[Any], room: int, chars: int | None = None, start: int = 0) -> str:
    """A line per item; like objects become their field names once, then a row each."""
    fields = _shared_fields(items, room)
    lines = [f"fields: {compact(fields, room)}"] if fields else []
    size = 0
    for index, item in enumerate(items, start):
        if size > room:
            break
        if fields:
            cells = []
            for field in fields:
                cells.append(compact(item.get(field), max(0, room - size), chars, _child_path(f"#{index}", field)))
                size += len(cells[-1])
            lines.append(f"[{','.join(cells)}]")
        else:
            lines.append(compact(item, room, chars, f"#{index}"))
            size += len(lines[-1])
    return "\n".join(lines)


def _shared_fields(items: Sequence[Any], room: int) -> list[str]:
    if len(items) < 2 or not all(isinstance(item, dict) for item in items):
        return []
    cells = sum(map(len, items))
    if cells > room:
        return []
    fields = list(dict.fromkeys(field for item in items for field in item))
    return fields if cells >= TABLE_FILL * len(fields) * len(items) else []


def _members(value: Any, path: str, room: float) -> Iterator[tuple[str, Any, str]]:
    """Each member of a container: the text that goes before it, its value and its path."""
    keyed = isinstance(value, dict)
    for index, (key, child) in enumerate(value.items() if keyed else enumerate(value)):
        label = f"{_scalar(str(key), room)}:" if keyed else ""
        yield f",{label}" if index else label, child, _child_path(path, key)


def _child_path(path: str, key: object) -> str:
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
