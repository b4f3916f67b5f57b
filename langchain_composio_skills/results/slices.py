"""Read on in a result, a budget at a time.

A list or a sheet is read by items. Anything else is read by characters: a text as it is, another value as its JSON.
Since `#3` names item 3 as a value, every part of a result can be reached, whatever its size and its fields' names.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from langchain_composio_skills.results.result import Result, ResultError, column_names, headline, records, shape
from langchain_composio_skills.results.sheets import as_table
from langchain_composio_skills.results.text import (
    compact,
    fence,
    fits,
    listing,
    most,
    room_for,
    shorten,
    with_texts_cut,
)

REPLY = "#reply"
CUT_NOTE = "Texts marked …[+N chars at PATH] are cut: read_result fields=[PATH] reads one."
HINT_BYTES = 800
PATH_STEPS = 200

_MISSING: Any = object()
_INDEX = re.compile(r"[0-9]{1,18}")
_ANCHORED = re.compile(rf"({REPLY}|#{_INDEX.pattern})(\.|\Z)")


class Slice(NamedTuple):
    text: str
    rows: range
    """The rows that the text shows. Of a record that is its one row, once the end of what was asked for is reached."""


def read(
    id: str,
    result: Result,
    budget: int,
    fields: Sequence[str] | None = None,
    offset: int = 0,
    *,
    fetch: str | None = None,
) -> Slice:
    """The slice of a result that starts at `offset` and fits `budget` tokens, with the offset of the next.

    `fields` are dotted paths within each item. In a list, paths that start with `#3` or `#reply` name a part of that
    one item or of the first reply; `offset` then counts characters, as it does when the result is no list.
    `fetch` names the argument with which the result's tool gets more pages, if it has one.
    """
    if offset < 0:
        raise ResultError("offset cannot be negative; the first is 0.")
    room, paths = room_for(budget), list(fields or ())
    table, piece = as_table(result), None
    if paths and "items" in table and "items" not in result:
        with suppress(ResultError):  # the paths may name parts of a sheet's reply, and not columns
            piece = _read_characters(id, result, paths, offset, room)
    if "items" in table and not (paths and all(map(_ANCHORED.match, paths))):
        piece = piece or _read_items(id, table, paths, offset, room, fetch)
    else:
        piece = piece or _read_characters(id, table, paths, offset, room)
    if piece is None:
        raise ResultError(f"A budget of {budget} tokens is too small to show any of {id}.")
    return piece


def _read_items(id: str, result: Result, paths: list[str], offset: int, room: int, fetch: str | None) -> Slice | None:
    total = len(result["items"])
    if offset >= max(total, 1):
        raise ResultError(f"offset {offset} is past the end: {id} has {total} items.")
    items = result["items"][offset : offset + room]
    if not items:
        text = headline(id, result, 0, fetch)
        return Slice(text, range(0)) if fits(text, room) else None
    if paths:
        rows = records(result)
        real = [_resolve(id, result, rows, path) for path in paths]
        items = [{path: _or_none(_pick(row, path)) for path in real} for row in rows[offset : offset + room]]

    def head(count: int) -> str:
        onward = f"Next offset={offset + count}." if offset + count < total else "No further offset."
        return f"{headline(id, result, count, fetch)} From offset {offset}. {onward}"

    def whole(count: int) -> str:
        return f"{head(count)}\n{fence(listing(items[:count], room))}"

    def cut(item: dict[str, Any]) -> str:
        return f"{head(1)} {CUT_NOTE}\n{fence(compact(item[f'#{offset}'], room))}"

    def opening(chars: int) -> str:
        note = f'The item is cut: fields=["#{offset}"] reads all of it.'
        return f"{head(1)} {note}\n{fence(compact(items[0], chars)[:chars])}"

    if count := most(whole, 1, len(items), room):
        return Slice(whole(count), range(offset, offset + count))
    if part := with_texts_cut(cut, {f"#{offset}": items[0]}, room):
        return Slice(part, range(offset, offset + 1))
    chars = most(opening, 0, room, room)
    return None if chars is None else Slice(opening(chars), range(offset, offset + 1))


def _read_characters(id: str, result: Result, paths: list[str], offset: int, room: int) -> Slice | None:
    values = {path: _locate(id, result, path) for path in paths}
    value = result["data"] if not paths else values[paths[0]] if len(values) == 1 else values
    # JSON is written only as far as this slice needs, so its full length may be unknown.
    text = value if isinstance(value, str) else compact(value, offset + room)
    known = isinstance(value, str) or len(text) <= offset + room
    if offset >= max(len(text), 1):
        raise ResultError(f"offset {offset} is past the end: here it counts characters, and there are {len(text)}.")

    def write(count: int) -> str:
        end = offset + count
        onward = f"Next offset={end}." if end < len(text) else "No further offset."
        total = f" of {len(text)}" if known else ""
        return f"{id}: characters {offset} to {end}{total}. {onward}\n{fence(text[offset:end])}"

    left = len(text) - offset
    count = most(write, min(1, left), min(room, left), room)
    if count is None:
        return None
    return Slice(write(count), range(1 if count == left and "items" not in result else 0))


def _locate(id: str, result: Result, path: str) -> Any:
    """The one value that a path names."""
    if "items" not in result:
        rows = records(result)
        found = _pick(result["data"], path)
        return _pick(rows[0], _resolve(id, result, rows, path)) if found is _MISSING else found
    anchor, dot, rest = path.partition(".")
    root = result["data"] if anchor == REPLY else _pick(result["items"], anchor[1:])
    if root is _MISSING:
        raise ResultError(f"No item {anchor}: {id} has {len(result['items'])} items, counted from #0.")
    return _locate(id, {"tool": result["tool"], "data": root}, rest) if dot else root


def _resolve(id: str, result: Result, rows: list[dict[str, Any]], path: str) -> str:
    """The path as the data spells it, since a model may give a field by its column's name."""
    if any(_pick(row, path) is not _MISSING for row in rows):
        return path
    first, dot, rest = path.partition(".")
    for field, name in column_names(rows).items():
        if name.lower() == first.lower() and any(_pick(row, f"{field}{dot}{rest}") is not _MISSING for row in rows):
            return f"{field}{dot}{rest}"
    raise ResultError(f"No field {shorten(path, 100)!r} in {id}. There are: {fence(shape(result, HINT_BYTES))}")


def _pick(value: Any, path: str, steps: int = PATH_STEPS) -> Any:
    """Follow a dotted path. Keys may hold dots themselves; a name applied to a list is applied to each member."""
    if isinstance(value, dict) and steps:
        if path in value:
            return value[path]
        for dot in re.finditer(r"\.", path):
            child = value.get(path[: dot.start()])
            if child is not None and (found := _pick(child, path[dot.end() :], steps - 1)) is not _MISSING:
                return found
    elif isinstance(value, list) and steps:
        first, more, rest = path.partition(".")
        if not _INDEX.fullmatch(first):
            members = [_pick(member, path, steps - 1) for member in value]
            if any(member is not _MISSING for member in members):
                return [_or_none(member) for member in members]
        elif int(first) < len(value):
            return _pick(value[int(first)], rest, steps - 1) if more else value[int(first)]
    return _MISSING


def _or_none(value: Any) -> Any:
    return None if value is _MISSING else value
