"""Places in JSON, and one spelling for their names, so that a rule covers `pageToken`, `page-token` and the rest."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from langchain_composio_skills.text import words

Path = Sequence[str]

MAX_DEPTH = 6


@lru_cache(maxsize=4096)
def snake(name: str) -> str:
    """`@odata.nextLink` -> `odata_next_link`."""
    return words(str(name)).replace(" ", "_")


def squash(name: str) -> str:
    """`$skiptoken` and `skip_token` -> `skiptoken`."""
    return snake(name).replace("_", "")


def read(data: Any, path: Path | None) -> Any:
    """The value at `path`, or None."""
    if path is None:
        return None
    for key in path:
        data = data.get(key) if isinstance(data, Mapping) else None
    return data


def write(data: Any, path: Path, value: Any) -> dict[str, Any]:
    """A copy of `data` with `value` at `path`; None removes what is there."""
    copy = dict(data) if isinstance(data, Mapping) else {}
    key, *rest = path
    if rest:
        value = write(copy.get(key), rest, value) or None
    if value is None:
        copy.pop(key, None)
    else:
        copy[key] = value
    return copy


def leaves(data: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Every value that objects alone lead to. Lists are not entered: an item says nothing about its page."""
    if isinstance(data, dict) and data and len(path) < MAX_DEPTH:
        for key, value in data.items():
            yield from leaves(value, (*path, key))
    else:
        yield path, data


def whole_number(value: Any) -> int | None:
    """`3`, `3.0` or `"3"` as 3; anything else as None."""
    if isinstance(value, str):
        return int(value) if re.fullmatch(r"-?[0-9]{1,30}", value) else None
    if isinstance(value, float):
        return int(value) if value.is_integer() else None
    return value if type(value) is int else None
