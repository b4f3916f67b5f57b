"""What a call returned, and the one wording of how much of it a model is looking at."""

from typing import Any, NotRequired

from typing_extensions import TypedDict

from langchain_composio_skills.paging import STOP_REASONS

FETCH_ALL = 'fetch="all" gets the rest'


class Result(TypedDict):
    """The outcome of one call. Only lists have the keys after `data`."""

    tool: str
    data: Any
    """The reply; for a list the first page's, and None for the rows of a query."""
    items: NotRequired[list[Any]]
    pages: NotRequired[int]
    complete: NotRequired[bool]
    """True only on evidence that the list has ended."""
    stop_reason: NotRequired[str | None]


class ResultError(ValueError):
    """A slice or query that cannot be answered. The message is for the model, with app text already fenced."""


def headline(id: str, result: Result, shown: int) -> str:
    """Count a list and say whether it is whole, so that a part is never taken for all."""
    count = len(result["items"])
    if result.get("complete"):
        return f"{id}: shown {shown} of {count} items; the list is complete."
    reason = result.get("stop_reason") or "the end of the list was not confirmed"
    why = STOP_REASONS.get(reason, reason)
    if reason == "enough" and count:
        return f"{id}: shown {shown} of {count} items, the first {count} as asked for; more may exist."
    if reason in ("one_page", "unconfirmed"):
        why += f"; {FETCH_ALL}"
    if not count:
        return f"{id}: INCOMPLETE: {why}. Nothing fetched so far, but items may exist."
    return f"{id}: INCOMPLETE: {why}. So far: shown {shown} of {count} items."
