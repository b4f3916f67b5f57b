"""Tell whether a sheet's first row names its columns.

A row that is wrongly taken for a header is lost to every count, while a header taken for a row is there to be seen.
So it takes evidence.
"""

import re
from collections.abc import Sequence
from typing import Any

SAMPLE = 200

_WORDS = re.compile(
    r"\b(id|name|e-?mail|date|time|status|title|type|amount|price|total|cost|count|qty|quantity|value|notes?|phone"
    r"|address|city|country|region|company|team|owner|role|category|description|subject|item|product|sku|url|score"
    r"|customer|user|task|priority|department|comment|message|number|code|key|label|question|answer)$"
)
_DATUM = re.compile(r"[\W\d]*\d[\W\d]*|\S+@\S+\.\w+|https?://\S+|\d{4}-\d\d-\d\d.*|true|false", re.IGNORECASE)


def has_header(rows: Sequence[Sequence[Any]]) -> bool:
    body = rows[1:SAMPLE]
    votes = [
        _vote(str(head).strip(), [str(row[index]) for row in body if index < len(row) and row[index] not in ("", None)])
        for index, head in enumerate(rows[0])
        if head not in ("", None)
    ]
    is_title = 2 * len(votes) < max(map(len, body), default=0)
    return votes.count(True) > 2 * votes.count(False) and not is_title


def _vote(head: str, below: list[str]) -> bool | None:
    """Whether a column's first cell is its name, or None if the column does not tell."""
    if _DATUM.fullmatch(head) or head in below or _pattern(head) in map(_pattern, below):
        return False
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", head).lower()
    if _WORDS.search(words) and len(words.split()) <= 3:
        return True
    if below and not _has_digit(head) and all(_has_digit(cell) or _DATUM.fullmatch(cell) for cell in below):
        return True
    return True if below and 5 * len(set(below)) <= len(below) else None


def _pattern(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _has_digit(cell: str) -> bool:
    return re.search(r"\d", cell) is not None
