"""Tells an app's own data from talk about paging: an order's `total` is a price, and a task's `done` is its state.

A tool that cannot page has answered in full unless its reply says otherwise, so there a field with an everyday name
counts as a sign of more only if nothing explains it better.
"""

import math
import re
from collections.abc import Iterator
from typing import Any

from langchain_composio_skills.paging.paths import Path, leaves, read, snake

_ENVELOPE = re.compile(
    r"kind|etag|object|ok|success(ful)?|status|(status_)?code|message|query|took|url|href|(request|log|trace)_id"
    r"|(\w+_)?(page|pages|cursor|token|offset|limit|count|size|more|next|prev|previous|total)(_\w+)?|skip|start|done"
)
_EVERYDAY = re.compile(r"(\w+_)?next(_(id|number|key|start|start_at))?|after|marker|bookmark|done|last|pages")
_PAGING_OBJECT = re.compile(r"pag(e|ing|ination)|cursor|links|meta")
_PROSE = re.compile(r"\s|^\d{4}-\d\d-\d\d|^\d\d?:\d\d")
_BILL = re.compile(
    r"currency(_\w+)?|sub_?total|tax(es)?|shipping|discount|tip|(order|invoice|cart|receipt|bill)_(id|number|no)"
)
_PRICE = re.compile(r"(\w+_)?(price|amount|cost)(_\w+)?")
_QUANTITY = re.compile(r"quantity|qty")
_POSITION = re.compile(r"page|per_page|page_size|limit|offset|skip")


def own_fields(holder: dict[str, Any]) -> list[str]:
    """The names of the values in an object that are neither lists nor remarks about the request."""
    names = (snake(path[-1]) for path, value in leaves(holder) if path and not isinstance(value, list))
    return [name for name in names if not _ENVELOPE.fullmatch(name)]


def is_lookalike(name: str, path: Path, data: Any, list_path: Path) -> bool:
    """Whether the field at `path` is the app's own data, though its name could be about paging."""
    if not isinstance(data, dict) or any(_PAGING_OBJECT.search(snake(key)) for key in path[:-1]):
        return False
    value = read(data, path)
    if name.startswith("total") or name == "count":
        return _is_sum(value, _objects(data, list_path)) or (
            name in ("total", "total_value") and _is_price(data, path, list_path)
        )
    if not _EVERYDAY.fullmatch(name) or isinstance(value, list) or re.match(r"https?://|\S*\?\S+=", str(value)):
        return False
    others = [other for other in own_fields(data) if other != snake(path[-1])]
    return bool(_PROSE.search(str(value)) or (others and not _states_position(data)))


def _objects(data: Any, list_path: Path) -> list[dict[str, Any]]:
    return [item for item in read(data, list_path) or () if isinstance(item, dict)]


def _states_position(holder: dict[str, Any]) -> bool:
    return any(_POSITION.fullmatch(snake(key)) for key in holder)


def _is_price(data: Any, path: Path, list_path: Path) -> bool:
    holder = read(data, path[:-1])
    if _states_position(holder):
        return False
    if any(_BILL.fullmatch(snake(key)) for key in holder) or (
        path[:-1] and snake(path[-2]) in ("order", "cart", "invoice")
    ):
        return True
    names = {snake(key) for item in _objects(data, list_path) for key in item}
    if not any(_PRICE.fullmatch(name) for name in names):
        return False
    return isinstance(read(data, path), float) or any(_QUANTITY.fullmatch(name) for name in names)


def _is_sum(total: Any, items: list[dict[str, Any]]) -> bool:
    """Whether a total adds up one of the items' fields, such as their prices, hours or bytes."""
    if not items or not _is_number(total) or total == len(items):
        return False
    columns: Iterator[list[Any]] = (
        [item.get(key) for item in items] for key in items[0] if not re.search("id$|index|number|rank", snake(key))
    )
    return any(all(map(_is_number, column)) and math.isclose(sum(column), total) for column in columns)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 2**63
