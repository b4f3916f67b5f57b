"""What a list's reply says besides its items and how to page on."""

import re
from typing import Any

from langchain_composio_skills.results.result import Result
from langchain_composio_skills.results.text import compact

DEPTH = 5
FIELDS = 50
LIKENESS_BYTES = 2100
HERE = "…[the items]"

_PAGING_KEY = re.compile(
    r"(next|prev|previous|start|end)?(page)?cursor|(next|prev|previous)(page)?(token|link|url|uri|offset)?"
    r"|(page|continuation)token|odatanextlink|has(more|next|nextpage|previouspage)|islast"
)
_PLAIN_KEY = re.compile(r"items|results?|data|values?|records|rows|entries|edges|nodes|hits|matches")
_WRAPPER = re.compile(r"|data|result|response(_data)?")


def other_fields(result: Result, grids: list[list[Any]]) -> Any:
    """The reply without the items, or without the `grids` that a sheet's rows came from."""
    if "items" not in result:
        return None
    firsts = {compact(rows[:1], LIKENESS_BYTES) for rows in grids or [result["items"]]}

    def strip(value: Any, parent: str, key: str, depth: int) -> Any:
        if isinstance(value, list):
            if compact(value[:1], LIKENESS_BYTES) in firsts:
                return HERE if value and not grids and _is_telling(parent, key, value[0]) else None
            if grids and depth and len(value) <= FIELDS:
                return [strip(member, key, "", depth - 1) for member in value]
        if not isinstance(value, dict) or not depth or len(value) > FIELDS:
            return value
        kept = {
            name: strip(child, key, name, depth - 1) for name, child in value.items() if not _is_paging(name, child)
        }
        return {name: child for name, child in kept.items() if child not in (None, "", [], {})}

    return strip(result["data"], "", "", DEPTH)


def _is_telling(parent: str, key: str, first: Any) -> bool:
    """Whether the list's key says something about its items, as the user's id does in a map from users to messages."""
    if not key or _PLAIN_KEY.fullmatch(key):
        return False
    return not (isinstance(first, dict) and re.fullmatch("[A-Za-z_]+", key) and _WRAPPER.fullmatch(parent))


def _is_paging(key: str, value: Any) -> bool:
    name = re.sub("[^a-z]", "", str(key)[:40].lower())
    is_prose = isinstance(value, str) and " " in value
    return not isinstance(value, dict | list) and not is_prose and _PAGING_KEY.fullmatch(name) is not None
