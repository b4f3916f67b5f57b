"""When two writes are the same."""

import hashlib
import json
import re
from typing import Any

_PROSE_NAME = re.compile(r"(text|body|subject|message|title|content|comment|summary|description|note)s?$", re.I)


def digest(*parts: Any) -> str:
    """A stable key for JSON values. It is stored, so it must never change."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]


def is_wording(name: str, value: Any) -> bool:
    """Whether an argument is content, which a model words differently each time, rather than an address."""
    if isinstance(value, list):
        return any(isinstance(item, list | dict) for item in value)
    return isinstance(value, dict) or (isinstance(value, str) and (" " in value or bool(_PROSE_NAME.search(name))))


def target(arguments: dict[str, Any]) -> dict[str, Any]:
    """Where a write goes: its arguments without wording, flags and blanks."""
    return {
        name: sorted(map(str, value)) if isinstance(value, list) else str(value).lstrip("#@").casefold()
        for name, value in arguments.items()
        if value not in (None, "", []) and not isinstance(value, bool) and not is_wording(name, value)
    }


def same_target(one: dict[str, Any], other: dict[str, Any]) -> bool:
    """Whether writes to two targets could be one write in other words: no address in them differs."""
    return all(one[name] == other[name] for name in one.keys() & other.keys())
