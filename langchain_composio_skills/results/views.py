"""The first thing a model sees of a result: all of it, all of it less some long texts, or an outline.

The outline is small whatever the budget. A model that cannot see everything should turn to SQL or ask for the fields
it needs, and an arbitrary first part would only be paid for again on every later turn.
"""

import re
from itertools import accumulate, islice
from typing import Any, NamedTuple

from langchain_composio_skills.results.columns import SAMPLE, shape
from langchain_composio_skills.results.result import Result, headline
from langchain_composio_skills.results.slices import CUT_NOTE, MIN_CHARS, REPLY
from langchain_composio_skills.results.text import (
    ID_CHARS,
    compact,
    fence,
    fits,
    is_id,
    largest,
    listing,
    room_for,
    shorten,
)

OUTLINE_NOTE = "Too big to show; this is a preview. Use query_results (table {id}) or read_result."
REPLY_NOTE = f'Other fields are cut: read_result fields=["{REPLY}"].'
OUTLINE_BYTES = 2100
ENVELOPE_BYTES = 250
ENVELOPE_DEPTH = 4
ENVELOPE_FIELDS = 50

_PAGING_KEY = re.compile(
    r"(next|prev|previous|start|end)?(page)?cursor|(next|prev|previous)(page)?(token|link|url|uri|offset)?"
    r"|(page|continuation)token|odatanextlink|has(more|next|nextpage|previouspage)|islast"
)


class View(NamedTuple):
    text: str
    cut: bool
    """Whether something was left out, which `read` or `query` can reach."""


class _Detail(NamedTuple):
    chars: int
    members: int
    depth: int
    fields: int


_DETAILS = [_Detail(80, 3, 4, 30), _Detail(40, 2, 2, 20), _Detail(30, 1, 1, 12), _Detail(20, 1, 1, 5)]


def show(id: str, result: Result, budget: int) -> View:
    """Write a result for the model within `budget` tokens."""
    room = room_for(budget)
    others = _other_fields(result)
    view = _in_full(id, result, others, room, "")
    if view is None and others:
        view = _in_full(id, result, _sketches(others, ENVELOPE_BYTES), room, f" {REPLY_NOTE}")
    return view or View(_outline(id, result, others, min(room, OUTLINE_BYTES)), True)


def _in_full(id: str, result: Result, others: Any, room: int, note: str) -> View | None:
    """Every item, with long texts cut if that is what it takes."""
    items = result.get("items")
    if items is not None and _cannot_fit(items, room):
        return None
    head = (f"{id}:" if items is None else headline(id, result, len(items))) + note

    def write(chars: int | None) -> str:
        if items is None:
            lines = [compact(result["data"], room, chars)]
        else:
            lines = [listing(items, room, chars)] if items else []
            lines += [f"other fields: {compact(others, room, chars, REPLY)}"] if others else []
        top = head if chars is None else f"{head} {CUT_NOTE}"
        return top + "\n" + fence("\n".join(lines)) if lines else top

    if fits(whole := write(None), room):
        return View(whole, bool(note))
    text = largest(write, MIN_CHARS, room, room)
    return View(text, True) if text else None


def _cannot_fit(items: list[Any], room: int) -> bool:
    """Whether even a lower bound on the list's size is over, which saves writing it out to see."""
    cells = (cell for item in items for cell in (item.values() if isinstance(item, dict) else [item]))
    sizes = (min(len(cell), MIN_CHARS) + 3 if isinstance(cell, str) else 2 for cell in cells)
    return len(items) > room or any(total > room for total in accumulate(sizes))


def _outline(id: str, result: Result, others: Any, room: int) -> str:
    items = result.get("items", [result["data"]])

    def head(shown: int) -> str:
        return f"{headline(id, result, shown) if 'items' in result else f'{id}:'} {OUTLINE_NOTE.format(id=id)}"

    sampled = f" (of the first {SAMPLE} items)" if len(items) > SAMPLE else ""
    top = [f"columns{sampled}: {shape(result, (room - len(head(0))) * 3 // 5)}"]
    brief = _sketches(others, ENVELOPE_BYTES) if others else None
    bottom = [f"other fields: {compact(brief)}"] if brief else []
    tries = [(3, _DETAILS[0]), (3, _DETAILS[1]), (2, _DETAILS[1]), (2, _DETAILS[2]), (1, _DETAILS[2])]
    for count, detail in [*tries, (1, _DETAILS[3]), (0, _DETAILS[3])]:
        sample = [_sketch(item, detail, detail.depth) for item in items[:count]]
        lines = [*top, listing(sample, room), *bottom] if sample else top
        if fits(text := head(len(sample)) + "\n" + fence("\n".join(lines)), room):
            return text
    return head(0).encode(errors="replace")[:room].decode(errors="ignore")


def _sketches(value: Any, room: int) -> Any:
    """The fullest sketch that fits."""
    sketches = (_sketch(value, detail, detail.depth) for detail in _DETAILS)
    return next((sketch for sketch in sketches if fits(compact(sketch, room), room)), "…")


def _sketch(value: Any, detail: _Detail, depth: int) -> Any:
    """A small likeness of a value, in which ids come through whole."""
    if isinstance(value, dict) and value:
        if not depth:
            return f"…[{len(value)} fields]"
        keys = list(islice(value, ENVELOPE_FIELDS * 4))
        kept = set(sorted(keys, key=lambda key: _dullness(key, value[key]))[: max(1, detail.fields)])
        inner = detail._replace(fields=detail.fields // 2)
        sketch = {
            shorten(str(key), 60): _sketch(
                value[key], inner._replace(chars=ID_CHARS) if is_id(key) else inner, depth - 1
            )
            for key in keys
            if key in kept
        }
        return sketch | ({"…": f"+{len(value) - len(kept)} fields"} if len(kept) < len(value) else {})
    if isinstance(value, list) and value:
        count = (detail.fields if depth == detail.depth and not isinstance(value[0], dict) else detail.members) or 1
        members = [_sketch(member, detail, depth - 1) for member in value[: count if depth else 0]]
        return members + [f"…[+{len(value) - len(members)} items]"] * (len(members) < len(value))
    return shorten(value, detail.chars) if isinstance(value, str) else value


def _dullness(key: str, value: Any) -> tuple[bool, ...]:
    """Sorts ids first, and links and nulls last."""
    return key != "id", not is_id(key), value is None or (isinstance(value, str) and value.startswith("http"))


def _other_fields(result: Result) -> Any:
    """What a list's reply says besides its items and how to page on."""
    if "items" not in result:
        return None
    first = compact(result["items"][:1], OUTLINE_BYTES)

    def strip(value: Any, depth: int) -> Any:
        if isinstance(value, list):
            return None if compact(value[:1], OUTLINE_BYTES) == first else value
        if not isinstance(value, dict) or not depth or len(value) > ENVELOPE_FIELDS:
            return value
        kept = ((key, strip(child, depth - 1)) for key, child in value.items() if not _is_paging(key, child))
        return {key: child for key, child in kept if child not in (None, "", [], {})}

    return strip(result["data"], ENVELOPE_DEPTH)


def _is_paging(key: str, value: Any) -> bool:
    name = re.sub("[^a-z]", "", str(key)[:40].lower())
    return not isinstance(value, dict | list) and _PAGING_KEY.fullmatch(name) is not None
