"""Finds the list in a reply, under any envelope, and tells it from a single record that merely contains lists."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from langchain_composio_skills.paging.paths import MAX_DEPTH, Path, leaves, read, snake

ID_NAMES = ("id", "gid", "uuid", "guid", "uid", "sid", "sys_id", "object_id", "identity", "sha", "ts", "key")
_USUAL = re.compile(r"items|results?|data|values?|records|rows|entries|edges|nodes|hits|response_data|details")
_DECOY = re.compile(
    r"(\w+_)?(errors?|warnings?|links)|(warning|error)_\w+|default_\w+|included|includes|facets|aggregations"
    r"|columns|(column_)?headers|schemas?|sorts?|filters?|expand"
)
_RECORD_FIELD = re.compile(rf"{'|'.join(ID_NAMES)}|(?!request|log|trace)\w+_id|(\w+_)?name|title|subject|login|email")
_PAGE_FIELD = re.compile(r"has_more|next_(page\w*|cursor)|total_(count|results)|pagination|paging|page_info")
_PARTS = re.compile(r"items|entries|details")
"""Usual names for a list that a record also gives to its own parts, as an order does."""

_ENVELOPE = re.compile(
    r"kind|etag|object|ok|success(ful)?|status|(status_)?code|message|query|took|url|href|(request|log|trace)_id"
    r"|(\w+_)?(page|pages|cursor|token|offset|limit|count|size|more|next|prev|previous|total)(_\w+)?|skip|start|done"
)
_COUNT = re.compile(r"count|total(_(count|results|size))?|result_size_estimate")
_LISTS = re.compile(r"(^|_)(list|search|find|fetch|query)(_|$)|(^|_)get_\w+[^su]s$")
_DOES_MORE = re.compile(r"(^|_)(create|add|update|delete|remove|count|stats|totals?|metrics|details)(_|$)")


def names_a_list(tool: str) -> bool:
    """Whether a tool's name says that it gives a list, for a reply that does not show it."""
    return bool(_LISTS.search(tool.lower())) and not _DOES_MORE.search(tool.lower())


def lone_text(data: Any) -> str | None:
    """The sentence that is all a reply has to say."""
    given = [(snake(path[-1]) if path else "", value) for path, value in leaves(data) if value not in (None, "")]
    said = [value for name, value in given if name == "message" or not _ENVELOPE.fullmatch(name)]
    return said[0] if len(said) == 1 and isinstance(said[0], str) and " " in said[0] else None


def own_fields(holder: dict[str, Any]) -> list[str]:
    """The names of the values in an object that are neither lists nor remarks about the request."""
    names = (snake(path[-1]) for path, value in leaves(holder) if path and not isinstance(value, list))
    return [name for name in names if not _ENVELOPE.fullmatch(name)]


def holds_nothing(data: Any, *, is_list: bool = False) -> bool:
    """Whether a reply has only a null in place of its list, or a count of none, beside remarks about the request.

    A count by itself may be what was asked for, unless the reply `is_list`.
    """
    if not isinstance(data, dict) or not data:
        return data in (None, "", {})
    fields = [(snake(path[-1]), value) for path, value in leaves(data)]
    given = [(name, value) for name, value in fields if value not in (None, "", {}, [])]
    if any(not _ENVELOPE.fullmatch(name) and not _COUNT.fullmatch(name) for name, _ in given):
        return False
    if any(value and (_COUNT.fullmatch(name) or re.search("more|next|message", name)) for name, value in given):
        return False
    blanks = [name for name, _ in fields if not _ENVELOPE.fullmatch(name) and not _DECOY.fullmatch(name)]
    if blanks:
        return any(_USUAL.fullmatch(name) or re.search("[^su]s$|list$", name) for name in blanks)
    has_count = any(_COUNT.fullmatch(name) for name, _ in given)
    return not given or (has_count and (is_list or len(fields) > 1)) or (is_list and "etag" in data)


def own_id(item: Any, list_path: Path = ()) -> str | int | None:
    """The item's own id, as opposed to one that it refers to: `id`, or `ContactID` in a list named `Contacts`."""
    if not isinstance(item, dict):
        return None
    fields = {snake(key): value for key, value in item.items()}
    noun = snake(list_path[-1]).removesuffix("s") if list_path else ""
    for name in (*ID_NAMES, f"{noun}_id"):
        value = fields.get(name)
        if isinstance(value, str | int) and value != "":
            return value
    return own_id(fields.get("node") or fields.get("data"))


class Found(NamedTuple):
    path: tuple[str, ...]
    items: list[Any]
    rivalled: bool = False
    """Another list in the reply could as well be the one that was wanted."""


def likeliest(candidates: list[Found]) -> Found | None:
    """The list that a reply is most likely about."""
    if not candidates:
        return None
    best = max(candidates, key=lambda each: (_has_records(each), bool(each.items), _is_usual(each), len(each.items)))
    return best._replace(rivalled=any(_rivals(other, best) for other in candidates if other.items != best.items))


def all_lists(data: Any) -> list[Found]:
    candidates = list(_lists(data, ()))
    real = [each for each in candidates if not _is_decoy(each, data)]
    return real or [each for each in candidates if each.items and all(own_id(item) is not None for item in each.items)]


def holders(data: Any, found: Found) -> list[dict[str, Any]]:
    """The objects around a list, from the outside in."""
    return [read(data, found.path[:depth]) for depth in range(len(found.path))]


def is_part_of_record(data: Any, found: Found) -> bool:
    """Whether the list is one field of a thing, and not what the reply is for."""
    if any(is_record(holder) for holder in holders(data, found)):
        return True
    return bool(found.items) and not _has_records(found) and not _is_usual(found) and len(own_fields(data)) > 1


def _lists(data: Any, path: tuple[str, ...]) -> Iterator[Found]:
    if isinstance(data, list):
        yield Found(path, data)
    elif isinstance(data, dict) and len(path) < MAX_DEPTH:
        for key, value in data.items():
            yield from _lists(value, (*path, key))


def is_record(data: dict[str, Any]) -> bool:
    if any(_PAGE_FIELD.fullmatch(snake(key)) for key in data):
        return False
    fields = [snake(key) for key, value in data.items() if isinstance(value, str | int)]
    if any(field in ID_NAMES for field in fields):
        return True
    if not any(_RECORD_FIELD.fullmatch(field) for field in fields):
        return False
    usual = [snake(key) for key, value in data.items() if isinstance(value, list) and _USUAL.fullmatch(snake(key))]
    is_described = len(own_fields(data)) + ("status" in fields) > 1
    return not usual or (is_described and all(_PARTS.fullmatch(name) for name in usual))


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
