"""What a call returned, and how it is described to a model: how much of it is in view, and what its columns hold.

Columns are named in order of first appearance, so those drawn from the first items are the ones SQL will have for all.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import Any, NotRequired

from typing_extensions import TypedDict

from langchain_composio_skills.paging import STOP_REASONS
from langchain_composio_skills.paging.lists import holds_nothing, lone_text, names_a_list
from langchain_composio_skills.results.text import shorten
from langchain_composio_skills.results.worker import quote


class Result(TypedDict):
    """The outcome of one call. Only lists have the keys after `data`."""

    tool: str
    data: Any
    """The reply; for a list the first page's, and None for the rows of a query."""
    items: NotRequired[list[Any]]
    pages: NotRequired[int]
    complete: NotRequired[bool]
    """True on evidence that the list has ended, or if it is `assumed` to have."""
    stop_reason: NotRequired[str | None]
    assumed: NotRequired[bool]
    """It passes for complete only because its tool cannot page and the reply gave no sign of more."""
    columns: NotRequired[dict[str, str]]
    """What a recipe has stated of its table. A record can have this too."""


class ResultError(ValueError):
    """A slice or query that cannot be answered. The message is for the model, with app text already fenced."""


def listed(tool: str, items: list[Any]) -> Result:
    """A whole list that no one reply gave."""
    return Result(tool=tool, data=None, items=items, pages=1, complete=True, stop_reason=None)


def headline(id: str, result: Result, shown: int, fetch: str | None) -> str:
    """Say how many items are shown, how many were fetched and whether that is all, so that no part is taken for all."""
    count = len(result["items"])
    counts = f"shown {shown} of {count} items"
    unseen = f" The other {count - shown} are fetched but not shown here." if 0 < shown < count else ""
    if result.get("complete"):
        return f"{id}: {counts}; {_ending(result)}.{unseen}"
    reason = result.get("stop_reason") or "the end of the list was not confirmed"
    if reason == "enough" and count:
        part = "from only the first items of a list" if result["data"] is None else f"the first {count} as asked for"
        return f"{id}: {counts}, {part}; more may exist.{unseen}"
    why = STOP_REASONS.get(reason, reason) + _advice(result, fetch)
    if not count:
        return f"{id}: INCOMPLETE: {why}. Nothing fetched so far, but items may exist."
    return f"{id}: INCOMPLETE: {why}. So far: {counts}.{unseen}"


def short_headline(id: str, result: Result, fetch: str | None) -> str:
    """The headline of a list of which no item is shown, in the fewest words."""
    counts = f"shown 0 of {len(result['items'])} items fetched"
    if result.get("complete"):
        return f"{id}: {counts}; {_ending(result)}."
    if result.get("stop_reason") == "enough":
        return f"{id}: {counts}; more may exist."
    return f"{id}: INCOMPLETE{_advice(result, fetch)}; {counts}."


def _ending(result: Result) -> str:
    return "the app did not say whether there are more" if result.get("assumed") else "the list is complete"


def _advice(result: Result, fetch: str | None) -> str:
    return (
        f'; {fetch}="all" gets the rest' if fetch and result.get("stop_reason") in ("one_page", "unconfirmed") else ""
    )


NAME_CHARS = 100
NESTED_FIELDS = 12
SAMPLE = 100

_UNUSABLE = re.compile("[\x00-\x1f\ud800-\udfff]")
_DATUM_AS_KEY = re.compile(r"[0-9]|.*[0-9]{4}|[A-Z]{3}$|\S+@")
_KINDS = {bool: "bool", int: "int", float: "real"}


def distinct_names(wanted: Iterable[object]) -> list[str]:
    """Column names that SQLite, which ignores case, can tell apart."""
    names = []
    uses: dict[str, int] = {}
    for each in wanted:
        name = stem = _UNUSABLE.sub("_", str(each)[:NAME_CHARS]) or "_"
        while name.lower() in uses:
            uses[stem.lower()] += 1
            name = f"{stem}_{uses[stem.lower()]}"
        uses[name.lower()] = 1
        names.append(name)
    return names


def records(result: Result, limit: int | None = None) -> list[dict[str, Any]]:
    """A result's rows: one per item, or one in all. What is not an object is the field `value`."""
    items = result["items"][:limit] if "items" in result else [result["data"]]
    return [item if isinstance(item, dict) else {"value": item} for item in items]


def is_empty(result: Result) -> bool:
    """Whether a reply with no list stands for a list of nothing, as `{}` and `{"items": null, "total": 0}` do."""
    return "items" not in result and holds_nothing(result["data"], is_list=names_a_list(result["tool"]))


def text_for_a_list(result: Result) -> str | None:
    """The words, such as "No events found.", that a tool which lists things has sent in place of its list."""
    return lone_text(result["data"]) if "items" not in result and names_a_list(result["tool"]) else None


def is_map(result: Result) -> bool:
    """Whether a record's keys are data, such as dates, ids or currencies, rather than the names of fields."""
    data, stated = result["data"], result.get("columns", {}).keys()
    if "items" in result or not isinstance(data, dict) or not stated <= {"key", "value"}:
        return False
    if "key" in stated and "key" not in data:  # names look like fields, so only a recipe can say that they are data
        return True
    if not all(_DATUM_AS_KEY.match(str(key)) for key in data):
        return False
    return len({float if type(value) is int else type(value) for value in data.values() if value is not None}) == 1


def as_rows(result: Result) -> Result:
    """An empty reply as a list of nothing, a map as a list of keys and values, and any other result as it is."""
    if is_empty(result):
        return {**result, "items": []}
    if is_map(result):
        return {**result, "items": [{"key": key, "value": value} for key, value in result["data"].items()]}
    return result


def column_names(rows: Iterable[Iterable[str]]) -> dict[str, str]:
    """The column of each field."""
    fields = dict.fromkeys(chain.from_iterable(rows))
    return dict(zip(fields, distinct_names(fields), strict=True))


def shape(result: Result, room: int) -> str:
    """The columns of a result's first items, with types, and as much of the nested fields as there is room for."""
    rows = records(result, SAMPLE)
    names = column_names(islice(row, max(room, 0)) for row in rows)
    for depth, width in ((3, NESTED_FIELDS), (2, NESTED_FIELDS), (2, 4), (0, 0)):
        parts: list[str] = []
        size = len(", …more")
        for field, name in names.items():
            part = f"{_label(name)} {_kind([row.get(field) for row in rows], depth, width)}"
            size += len(part.encode(errors="backslashreplace")) + 2
            if size > room:
                break
            parts.append(part)
        else:
            return ", ".join(parts)
    return ", ".join([*parts, "…more"])


def _label(key: object) -> str:
    name = shorten(str(key), NAME_CHARS)
    return name if name.isidentifier() else quote(name)


def _kind(values: Sequence[Any], depth: int, width: int) -> str:
    objects = [value for value in values if isinstance(value, dict)]
    arrays = [value for value in values if isinstance(value, list)]
    scalars = (value for value in values if value is not None and not isinstance(value, dict | list))
    kinds = sorted({_KINDS.get(type(value), "text") for value in scalars})
    if objects:
        keys = list(dict.fromkeys(key for value in objects for key in islice(value, width + 1)))
        fields = {key: [value.get(key) for value in objects] for key in keys[: width if depth else 0]}
        inner = [f"{_label(key)} {_kind(cells, depth - 1, width)}" for key, cells in fields.items()]
        kinds.append("{" + ", ".join(inner + ["…"] * (len(inner) < len(keys))) + "}")
    if arrays:
        members = list(islice((member for value in arrays for member in value[:NESTED_FIELDS]), SAMPLE))
        kinds.append(f"[{_kind(members, depth - 1, width)}]" if members and depth else "[…]" if members else "[]")
    return "|".join(kinds) or "null"
