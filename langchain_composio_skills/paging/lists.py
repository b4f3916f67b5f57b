"""Finds the list in a reply, under any envelope, and tells it from a single record that merely contains lists."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from langchain_composio_skills.paging.duplicates import ID_NAMES, own_id
from langchain_composio_skills.paging.paths import MAX_DEPTH, snake

_USUAL = re.compile(r"items|results?|data|values?|records|rows|entries|edges|nodes|hits|response_data|details")
_DECOY = re.compile(
    r"(\w+_)?(errors?|warnings?|links)|(warning|error)_\w+|default_\w+|included|includes|facets|aggregations"
    r"|columns|(column_)?headers|schemas?|sorts?|filters?|expand"
)
_RECORD_FIELD = re.compile(rf"{'|'.join(ID_NAMES)}|(?!request|log|trace)\w+_id|(\w+_)?name|title|subject|login|email")
_PAGE_FIELD = re.compile(r"has_more|next_(page\w*|cursor)|total_(count|results)|pagination|paging|page_info")


class Found(NamedTuple):
    path: tuple[str, ...]
    items: list[Any]
    rivalled: bool = False
    """Another list in the reply could as well be the one that was wanted."""


def find_list(data: Any, *, pageable: bool) -> Found | None:
    candidates = list(_lists(data, (), pageable))
    real = [each for each in candidates if not _is_decoy(each, data)]
    if not real:
        real = [each for each in candidates if each.items and all(own_id(item) is not None for item in each.items)]
    if not real:
        return None
    best = max(real, key=lambda each: (_has_records(each), bool(each.items), _is_usual(each), len(each.items)))
    return best._replace(rivalled=any(_rivals(other, best) for other in real if other.items != best.items))


def _lists(data: Any, path: tuple[str, ...], pageable: bool) -> Iterator[Found]:
    if isinstance(data, list):
        yield Found(path, data)
    elif isinstance(data, dict) and len(path) < MAX_DEPTH and (pageable or not _is_record(data)):
        for key, value in data.items():
            yield from _lists(value, (*path, key), pageable)


def _is_record(data: dict[str, Any]) -> bool:
    if any(_PAGE_FIELD.fullmatch(snake(key)) for key in data):
        return False
    fields = [snake(key) for key, value in data.items() if isinstance(value, str | int)]
    if any(field in ID_NAMES for field in fields):
        return True
    holds_results = any(isinstance(value, list) and _USUAL.fullmatch(snake(key)) for key, value in data.items())
    return not holds_results and any(_RECORD_FIELD.fullmatch(field) for field in fields)


def _is_decoy(found: Found, data: Any) -> bool:
    # Beside `result` and `errors`, `messages` are notices about the request rather than mail.
    notices = found.path == ("messages",) and {"result", "errors"} <= data.keys()
    return notices or any(_DECOY.fullmatch(snake(key)) for key in found.path)


def _is_usual(found: Found) -> bool:
    return not found.path or _USUAL.fullmatch(snake(found.path[-1])) is not None


def _has_records(found: Found) -> bool:
    return bool(found.items) and isinstance(found.items[0], dict | list)


def _rivals(other: Found, best: Found) -> bool:
    if {other.path[-1], best.path[-1]} == {"edges", "nodes"}:
        return False
    if _is_usual(best) and len(best.items) >= len(other.items):
        return False
    if not _has_records(best) or _has_records(other):
        return True
    return _is_usual(other) and own_id(best.items[0], best.path) is None
