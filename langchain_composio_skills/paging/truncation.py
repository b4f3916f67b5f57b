"""Finds a reply's own admission that it left items out, at any depth outside the items."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from langchain_composio_skills.paging.lists import is_record
from langchain_composio_skills.paging.paths import Path, snake

_OF_RESULTS = r"(_(results?|search|data|response|list|success|failure|reason|details))?"
_INCOMPLETE = re.compile(rf"(\w+_)?(incomplete|partial){_OF_RESULTS}|(\w+_)?timed_out|terminated_early")
_CAPPED = re.compile(
    r"(\w+_)?(truncated|capped)(_\w+)?|(\w+_)?(limit|cap|max_results)_(reached|exceeded|hit)"
    r"|(reached|exceeded|hit)_(\w+_)?limit|too_many_results"
)
_COMPLETE = re.compile(r"(is_|results?_|search_|data_)?(complete|exhaustive)")
_STATUS = re.compile(r"(\w+_)?(type|status|state|code|reason|outcome|completeness)")
_NOTICE = re.compile(r"(\w+_)?(warnings?|notices?|notes?)|message|warning_\w+")
_ADMISSION = re.compile(r"(?<!not )\b(truncated|(may be|are|is) incomplete|(partial|incomplete) (results|data|list))")
_ECHO = re.compile(r"filters?|query|params|parameters|arguments|criteria|facets|aggregations|counts")


def admits_gaps(data: Any, list_path: Path, arguments: Mapping[str, Any], *, goes_on: bool) -> bool:
    """Whether the reply says that items are missing.

    Many apps call every page but the last "truncated", so that word is no admission while the list `goes_on`.
    """
    sent = [value for value in arguments.values() if isinstance(value, str) and value not in ("true", "false")]
    for name, value, in_record in _remarks(data, tuple(list_path)):
        claim = "" if value in sent else _claim(name, value, in_record)
        if _INCOMPLETE.fullmatch(claim) or (_CAPPED.fullmatch(claim) and not goes_on):
            return True
    return False


def _claim(name: str, value: Any, in_record: bool) -> str:
    """What a field asserts about the reply, as a name: `partial: true` and `status: "PARTIAL"` both give `partial`."""
    if value is True or value == "true":
        return name
    if value is False or value == "false":
        return "truncated" if _COMPLETE.fullmatch(name) and not in_record else ""
    if not isinstance(value, str) or not value or (in_record and "_" not in name):
        return ""
    if re.fullmatch(r"(incomplete|truncat\w+)_reason", name):
        return name.replace("truncation", "truncated")
    if _NOTICE.fullmatch(name) and _ADMISSION.search(value.lower()):
        return "truncated"
    return snake(value) if (_STATUS.fullmatch(name) or _NOTICE.fullmatch(name)) and len(value) < 60 else ""


def _remarks(data: Any, list_path: tuple[str, ...]) -> Iterator[tuple[str, Any, bool]]:
    """Each plain value outside the items: its name, itself, and whether it describes a record and not the reply."""
    pending: list[tuple[tuple[str, ...], Any, bool]] = [((), data, False)]
    while pending:
        path, value, in_record = pending.pop()
        name = snake(path[-1]) if path else ""
        if isinstance(value, dict):
            record = is_record(value) and not _STATUS.fullmatch(name) and not _NOTICE.fullmatch(name)
            if not _ECHO.fullmatch(name) or path == list_path[: len(path)]:
                pending += [((*path, key), child, record) for key, child in value.items()]
        elif isinstance(value, list):
            if path != list_path and _NOTICE.fullmatch(name):
                pending += [(path, member, in_record) for member in value]
        else:
            yield name, value, in_record
