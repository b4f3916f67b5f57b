"""What a call returned, and the one wording of how much of it a model is looking at."""

from typing import Any, NotRequired

from typing_extensions import TypedDict

from langchain_composio_skills.paging import STOP_REASONS

FETCH_ALL = '{}="all" gets the rest'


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


def headline(id: str, result: Result, shown: int, fetch: str | None) -> str:
    """Say how many items are shown, how many were fetched and whether that is all, so that no part is taken for all."""
    count = len(result["items"])
    counts = f"shown {shown} of {count} items"
    unseen = f" The other {count - shown} are fetched but not shown here." if 0 < shown < count else ""
    if result.get("complete"):
        return f"{id}: {counts}; the list is complete.{unseen}"
    reason = result.get("stop_reason") or "the end of the list was not confirmed"
    if reason == "enough" and count:
        return f"{id}: {counts}, the first {count} as asked for; more may exist.{unseen}"
    why = STOP_REASONS.get(reason, reason) + _advice(result, fetch)
    if not count:
        return f"{id}: INCOMPLETE: {why}. Nothing fetched so far, but items may exist."
    return f"{id}: INCOMPLETE: {why}. So far: {counts}.{unseen}"


def short_headline(id: str, result: Result, fetch: str | None) -> str:
    """The headline of a list of which no item is shown, in the fewest words."""
    counts = f"shown 0 of {len(result['items'])} items fetched"
    if result.get("complete"):
        return f"{id}: {counts}; the list is complete."
    if result.get("stop_reason") == "enough":
        return f"{id}: {counts}; more may exist."
    return f"{id}: INCOMPLETE{_advice(result, fetch)}; {counts}."


def _advice(result: Result, fetch: str | None) -> str:
    return f"; {FETCH_ALL.format(fetch)}" if fetch and result.get("stop_reason") in ("one_page", "unconfirmed") else ""
