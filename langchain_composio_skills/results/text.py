"""Write app data as text for a prompt, at a cost set by the room there is and not by the data.

`json.dumps` cannot stop early, and raises on deep nesting and huge integers, so values are walked here. Writers take
`room` and give up soon after passing it: what they return is then too long, and `fits` turns it down.
"""

import json
import math
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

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
