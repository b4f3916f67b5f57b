"""When two writes are the same."""

import hashlib
import json
import re
from collections.abc import Iterable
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


def address(value: Any) -> str:
    return str(value).lstrip("#@").casefold()


def target(arguments: dict[str, Any]) -> dict[str, str]:
    """Where a write goes: its arguments without wording, flags and blanks."""
    return {
        name: ",".join(sorted(map(address, value))) if isinstance(value, list) else address(value)
        for name, value in arguments.items()
        if value not in (None, "", []) and not isinstance(value, bool) and not is_wording(name, value)
    }


class Targets:
    """A set of targets. One is in it if it equals a member, but for arguments that only one of the two adds.

    So a reworded write that now spells out a default is found, and starring an email is not taken for archiving it.
    """

    def __init__(self, targets: Iterable[dict[str, str]] = ()) -> None:
        self._by_names: dict[frozenset[str], set[frozenset[tuple[str, str]]]] = {}
        for each in targets:
            self.add(each)

    def add(self, target: dict[str, str]) -> None:
        self._by_names.setdefault(frozenset(target), set()).add(frozenset(target.items()))

    def __contains__(self, target: dict[str, str]) -> bool:
        for names, members in self._by_names.items():
            shared = frozenset(item for item in target.items() if item[0] in names)
            if shared in members or (target.keys() < names and any(shared <= member for member in members)):
                return True
        return False
