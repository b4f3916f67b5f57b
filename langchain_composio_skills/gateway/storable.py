"""Makes a reply fit for a checkpoint, where one odd value would otherwise raise after the call was made."""

from typing import Any

import orjson
from pydantic_core import to_jsonable_python

_ONLY_JSON = orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_PASSTHROUGH_DATETIME


def storable(value: Any) -> Any:
    """Plain JSON: an integer past 64 bits becomes text, half an emoji becomes U+FFFD, and objects are dumped."""
    try:
        orjson.dumps(value, option=_ONLY_JSON)
    except TypeError:
        if isinstance(value, dict):
            return {storable(str(key)): storable(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [storable(item) for item in value]
        if isinstance(value, str | int):
            return str(value).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return storable(to_jsonable_python(value, fallback=str))
    return value
