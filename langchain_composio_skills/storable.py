"""Makes a reply fit for a checkpoint and a store, where one odd value would otherwise raise after the call was made."""

import json
from contextlib import suppress
from typing import Any

import orjson
from pydantic_core import to_jsonable_python

MAX_DEPTH = 100
"""The serialisers stop at 200 to 255 levels, and the state around a value takes some of those."""

_INDENTED_JSON = orjson.OPT_INDENT_2 | orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_PASSTHROUGH_DATETIME
_DEEPEST_LINE = b"\n" + b"  " * MAX_DEPTH


def storable(value: Any) -> Any:
    """Plain JSON that every database takes.

    An integer past 64 bits becomes text, a NUL or half an emoji becomes U+FFFD, objects are dumped, and whatever lies
    deeper than `MAX_DEPTH` becomes JSON text.
    """
    with suppress(TypeError):
        text = orjson.dumps(value, option=_INDENTED_JSON)
        if rb"\u0000" not in text and _DEEPEST_LINE not in text:
            return value
    return _mended(value, MAX_DEPTH)


def error_text(error: BaseException) -> str:
    """An exception in a few words that can be stored."""
    text: str = storable(f"{type(error).__name__}: {error}"[:300])
    return text


def require_storable(arguments: Any) -> None:
    """Raise ValueError if the arguments hold a NUL or nest too deep, since `storable` would change what is sent."""
    stack = [("", arguments, 0)]
    while stack:
        name, value, depth = stack.pop()
        if isinstance(value, str) and "\0" in value:
            raise ValueError(f"{name or 'it'} holds a NUL character (\\u0000), which cannot be stored. Remove it.")
        if isinstance(value, dict | list | tuple) and depth == MAX_DEPTH:
            raise ValueError(f"{name or 'it'} is nested more than {MAX_DEPTH} levels deep, which cannot be stored.")
        if isinstance(value, dict):
            for key, item in value.items():
                stack += [(name or repr(key), part, depth + 1) for part in (key, item)]
        elif isinstance(value, list | tuple):
            stack += [(name, item, depth + 1) for item in value]


def _mended(value: Any, levels: int) -> Any:
    if isinstance(value, dict | list | tuple) and not levels:
        try:
            return json.dumps(value, default=str, skipkeys=True)
        except (RecursionError, ValueError):
            return "[nested too deep to keep]"
    if isinstance(value, dict):
        return {_mended(str(key), 0): _mended(item, levels - 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_mended(item, levels - 1) for item in value]
    if isinstance(value, str):
        return value.replace("\0", "\ufffd").encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, int):
        return value if -(2**63) <= value < 2**64 else str(value)
    if value is None or isinstance(value, float):
        return value
    return _mended(to_jsonable_python(value, fallback=str), levels)
