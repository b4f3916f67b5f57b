"""The first thing a model sees of a result: all of it, all of it less some long texts, or an outline.

The outline is small whatever the budget. A model that cannot see everything should turn to SQL or ask for the fields
it needs, and an arbitrary first part would only be paid for again on every later turn.

A list's first line says how many items are shown, how many were fetched, and whether those are all. More than 60 bare
ids, or more than 150 short values in one column, are shown as their first five. SQL and `read_result` reach them all.
"""

import re
from itertools import accumulate, chain, islice
from typing import Any, NamedTuple

from langchain_composio_skills.results.result import SAMPLE, Result, headline, is_map, records, shape, short_headline
from langchain_composio_skills.results.sheets import Sheet, find_sheet
from langchain_composio_skills.results.slices import CUT_NOTE, REPLY
from langchain_composio_skills.results.text import (
    ID_CHARS,
    MIN_CHARS,
    compact,
    fence,
    fits,
    is_id,
    is_too_dense,
    listing,
    record,
    room_for,
    shorten,
    with_texts_cut,
)

OUTLINE_NOTE = "Too big to show; this is a preview. Use query_results (table {id}) or read_result."
VALUES_NOTE = "for_each and query_results see all of table {id}; read_result shows them."
SHORT_NOTE = "Use read_result or query_results."
REPLY_NOTE = f'Other fields are cut: read_result fields=["{REPLY}"].'
HEADER_NOTE = "The sheet's first row names the columns, and is not an item."
UNSURE_NOTE = "If the first row is a header, name columns by it in SQL, and it is then not an item."
MAP_NOTE = "In SQL it has a row for each key: select key, value."
OUTLINE_BYTES = 2100
ENVELOPE_BYTES = 250
SKETCH_FIELDS = 200
MANY_IDS = 60
"""More bare ids than this are for a program to use, so only the first are shown."""
MANY_LABELS = 150
"""The same for one column of short texts, which a model is likelier to need."""
LABEL_CHARS = 40
FIRST_VALUES = 5


class View(NamedTuple):
    text: str
    cut: bool
    """Whether something was left out, which `read` or `query` can reach."""
    shown: int
    """How many rows are displayed, from the first. A record is one row, and counts unless it is only outlined."""


class _Source(NamedTuple):
    """The result that a view is written of."""

    id: str
    result: Result
    fetch: str | None
    sheet: Sheet | None

    def text(self, shown: int, note: str, lines: list[str]) -> str:
        """What we say of the result, and below it the lines of the app's data."""
        head = headline(self.id, self.result, shown, self.fetch) if "items" in self.result else f"{self.id}:"
        header = MAP_NOTE if is_map(self.result) else ""
        if self.sheet:
            header = UNSURE_NOTE if self.sheet.unsure else HEADER_NOTE * self.sheet.headed
        top = " ".join(filter(None, [head, header, note]))
        return top + "\n" + fence("\n".join(lines)) if lines else top


class _Detail(NamedTuple):
    items: int
    chars: int
    members: int
    depth: int
    fields: int


_DETAILS = [_Detail(3, 80, 3, 4, 30), _Detail(3, 40, 2, 2, 20), _Detail(2, 30, 1, 1, 12), _Detail(1, 20, 1, 1, 5)]


def show(id: str, result: Result, budget: int, *, fetch: str | None = None) -> View:
    """Write a result for the model within `budget` tokens.

    `fetch` names the argument with which the result's tool gets more pages, if it has one.
    """
    room, sheet = room_for(budget), find_sheet(result)
    source = _Source(id, sheet.table if sheet else result, fetch, sheet)
    others = _other_fields(source.result, sheet.grids if sheet else [])
    brief = others and _fullest_sketch(others, ENVELOPE_BYTES)
    if "items" not in source.result:
        view = _whole_record(source, room)
    elif _is_bare(source.result):
        view = _first_values(source, brief, min(room, OUTLINE_BYTES))
    else:
        view = _every_item(source, others, room, "")
        if view is None and others:
            view = _every_item(source, brief, room, REPLY_NOTE)
    return view or _outline(source, brief, min(room, OUTLINE_BYTES)) or _mention(source, room)


def _whole_record(source: _Source, room: int) -> View | None:
    def write(data: Any, note: str = CUT_NOTE) -> str:
        return source.text(1, note, [record(data, room)])

    if fits(whole := write(source.result["data"], ""), room):
        return View(whole, False, 1)
    text = with_texts_cut(write, source.result["data"], room)
    return View(text, True, 1) if text else None


def _every_item(source: _Source, others: Any, room: int, note: str) -> View | None:
    """With long texts cut, if that is what it takes."""
    items = source.result["items"]
    if _cannot_fit(items, room):
        return None

    def write(parts: dict[str, Any], note: str = f"{note} {CUT_NOTE}".lstrip()) -> str:
        *rows, around = parts.values()
        lines = [listing(rows, room)] if rows else []
        if source.sheet and not rows:
            lines = [f"fields: {compact(row, room)}" for row in source.sheet.grids[0] if any(row)][:1]
        return source.text(len(rows), note, lines + _others_line(around, room))

    by_path = {f"#{index}": item for index, item in enumerate(items)} | {REPLY: others}
    if fits(whole := write(by_path, note), room):
        return None if items and is_too_dense(whole, room) else View(whole, bool(note), len(items))
    text = with_texts_cut(write, by_path, room)
    return View(text, True, len(items)) if text else None


def _others_line(others: Any, room: int) -> list[str]:
    return [f"other fields: {compact(others, room)}"] if others else []


def _is_bare(result: Result) -> bool:
    """Whether a list is a long run of ids, or of other short values in one column."""
    if len(result["items"]) <= MANY_IDS:
        return False
    rows = records(result, SAMPLE)
    if not all(len(row) == 1 or all(map(is_id, row)) for row in rows):
        return False
    cells = [cell for row in rows for cell in row.values()]
    if not all(isinstance(cell, str | int | float | None) for cell in cells):
        return False
    texts = [cell for cell in cells if isinstance(cell, str)]
    if not any(re.search(r"\s", text) or not text.isascii() for text in texts):
        return True
    return len(result["items"]) > MANY_LABELS and sum(map(len, texts)) <= LABEL_CHARS * len(texts)


def _first_values(source: _Source, others: Any, room: int) -> View | None:
    first = records(source.result, FIRST_VALUES)
    text = source.text(
        len(first), VALUES_NOTE.format(id=source.id), [listing(first, room), *_others_line(others, room)]
    )
    return View(text, True, len(first)) if fits(text, room) else None


def _cannot_fit(items: list[Any], room: int) -> bool:
    """Whether the list is too big even with its texts cut, which saves writing it out to see."""
    cells = (cell for item in items for cell in (item.values() if isinstance(item, dict) else [item]))
    sizes = (min(len(cell), MIN_CHARS) + 3 if isinstance(cell, str) else 2 for cell in cells)
    return len(items) > room or any(total > room for total in accumulate(sizes))


def _outline(source: _Source, others: Any, room: int) -> View | None:
    result, note = source.result, OUTLINE_NOTE.format(id=source.id)
    items = result.get("items", [result["data"]])
    sampled = f" (of the first {SAMPLE} items)" if len(items) > SAMPLE else ""
    columns = f"columns{sampled}: {shape(result, (room - len(source.text(0, note, []))) * 3 // 5)}"
    samples = ([_sketch(item, detail, detail.depth) for item in items[: detail.items]] for detail in _DETAILS)
    for sample in chain(samples, [[]]):
        lines = [columns, listing(sample, room), *_others_line(others, room)] if sample else [columns]
        if fits(text := source.text(len(sample), note, lines), room):
            return View(text, True, len(sample) if "items" in result else 0)
    return None


def _mention(source: _Source, room: int) -> View:
    """The least that a model must know: the id, the count and the way to more."""
    id, result = source.id, source.result
    head = short_headline(id, result, source.fetch) if "items" in result else f"{id}: 1 record, fetched but not shown."
    return View(f"{head} {SHORT_NOTE}".encode(errors="replace")[:room].decode(errors="ignore"), True, 0)


def _fullest_sketch(value: Any, room: int) -> Any:
    sketches = (_sketch(value, detail, detail.depth) for detail in _DETAILS)
    return next((sketch for sketch in sketches if fits(compact(sketch, room), room)), "…")


def _sketch(value: Any, detail: _Detail, depth: int) -> Any:
    """A small likeness of a value, in which ids come through whole."""
    if isinstance(value, dict) and value:
        if not depth:
            return f"…[{len(value)} fields]"
        keys = list(islice(value, SKETCH_FIELDS))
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


ENVELOPE_DEPTH = 5
ENVELOPE_FIELDS = 50
LIKENESS_BYTES = 2100
HERE = "…[the items]"

_PAGING_KEY = re.compile(
    r"(next|prev|previous|start|end)?(page)?cursor|(next|prev|previous)(page)?(token|link|url|uri|offset)?"
    r"|(page|continuation)token|odatanextlink|has(more|next|nextpage|previouspage)|islast"
)
_PLAIN_KEY = re.compile(r"items|results?|data|values?|records|rows|entries|edges|nodes|hits|matches")
_WRAPPER = re.compile(r"|data|result|response(_data)?")


def _other_fields(result: Result, grids: list[list[Any]]) -> Any:
    """The reply without the items, or without the `grids` that a sheet's rows came from."""
    if "items" not in result:
        return None
    firsts = {compact(rows[:1], LIKENESS_BYTES) for rows in grids or [result["items"]]}

    def strip(value: Any, parent: str, key: str, depth: int) -> Any:
        if isinstance(value, list):
            if compact(value[:1], LIKENESS_BYTES) in firsts:
                return HERE if value and not grids and _is_telling(parent, key, value[0]) else None
            if grids and depth and len(value) <= ENVELOPE_FIELDS:
                return [strip(member, key, "", depth - 1) for member in value]
        if not isinstance(value, dict) or not depth or len(value) > ENVELOPE_FIELDS:
            return value
        kept = {
            name: strip(child, key, name, depth - 1) for name, child in value.items() if not _is_paging(name, child)
        }
        return {name: child for name, child in kept.items() if child not in (None, "", [], {})}

    return strip(result["data"], "", "", ENVELOPE_DEPTH)


def _is_telling(parent: str, key: str, first: Any) -> bool:
    """Whether the list's key says something about its items, as the user's id does in a map from users to messages."""
    if not key or _PLAIN_KEY.fullmatch(key):
        return False
    return not (isinstance(first, dict) and re.fullmatch("[A-Za-z_]+", key) and _WRAPPER.fullmatch(parent))


def _is_paging(key: str, value: Any) -> bool:
    name = re.sub("[^a-z]", "", str(key)[:40].lower())
    is_prose = isinstance(value, str) and " " in value
    return not isinstance(value, dict | list) and not is_prose and _PAGING_KEY.fullmatch(name) is not None
