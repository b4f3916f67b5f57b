"""Tells a repeat from a different item.

An item's identity is its whole content, since distinct items can share an id (a message in two channels, the rows of
a join). Even equal content is a repeat only where items have ids: two equal rows of a sheet are two rows.
"""

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import orjson

from langchain_composio_skills.paging.paths import Path, snake

if TYPE_CHECKING:
    from langchain_composio_skills.paging.progress import Progress

ID_NAMES = ("id", "gid", "uuid", "guid", "uid", "sid", "sys_id", "object_id", "identity", "sha", "ts", "key")


def encode(item: Any) -> bytes:
    try:
        return orjson.dumps(item, option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:  # integers over 64 bits, lone surrogates
        return json.dumps(item, sort_keys=True).encode()


def identities(progress: "Progress", items: Iterable[Any]) -> set[int]:
    """The `seen` set for `advance`, from the items gathered so far. It holds in this process only: do not store it."""
    return set() if progress["done"] else {hash(encode(item)) for item in items}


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
