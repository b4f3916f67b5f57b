"""For each style: after this page, is there another, is there proof of the end, or are we stuck?

A short page is never proof by itself, since apps clamp sizes silently. Numbered styles ask until a page is empty.
Where the schema leaves the style open, the first reply settles it.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from langchain_composio_skills.paging.lists import Found, own_id
from langchain_composio_skills.paging.paths import read, whole_number
from langchain_composio_skills.paging.progress import Progress
from langchain_composio_skills.paging.signals import Signals, read_signals


class Page(NamedTuple):
    items: list[Any]
    signals: Signals
    gathered: int
    """Distinct items so far, this page's included."""


class Step(NamedTuple):
    """The value that selects the next page, or why there is none. With neither, the list has ended."""

    go: Any = None
    stuck: str | None = None


END = Step()
EMPTY_PAGES_FOR_A_TOTAL = 3


def looks_full(progress: Progress, page: Page) -> bool:
    """Whether the page has the size asked for, or a round length that suggests a silent limit."""
    length = len(page.items)
    return length > 0 and (length == progress["size"] or length % 10 == 0 or length % 25 == 0)


def falls_short(progress: Progress, page: Page) -> bool:
    return max(progress["total"] or 0, page.signals.total or 0) > page.gathered


def _cursor(progress: Progress, page: Page) -> Step:
    signals, plan = page.signals, progress["plan"]
    if signals.token is not None and (signals.promised or signals.more is not False):
        return Step(go=signals.token)
    if signals.more is False and not (signals.promised and signals.points_on):
        return END
    if not signals.next and page.items and (edge := read(page.items[-1], ["cursor"])):
        return Step(go=edge)
    if signals.more and not signals.points_on and "after" in "".join(plan["param"] or ()).lower():
        return _last_id(progress, page)
    if signals.more or signals.points_on:
        return Step(stuck="no_way_to_ask")
    if progress["next_path"] and (progress["pages"] or plan["next_path"]):
        return END
    if signals.next and signals.promised and not signals.unexplained:
        return END
    # Leaving the token out ends a list too, but so it would look if the token were in a header or had an odd name.
    token_is_expected = signals.next or plan["token_names"]
    if signals.unexplained or (plan["unsure"] and page.items) or (looks_full(progress, page) and not token_is_expected):
        return Step(stuck="no_evidence")
    return END


def _last_id(progress: Progress, page: Page) -> Step:
    signals = page.signals
    if signals.more is False and not (signals.promised and signals.points_on):
        return END
    if signals.token is not None and (page.items or signals.more or signals.promised):
        return Step(go=signals.token)
    if not page.items:
        return Step(stuck="no_way_to_ask") if signals.more or (signals.promised and signals.points_on) else END
    anchor = own_id(page.items[-1], progress["items_path"] or ())
    return Step(stuck="no_way_to_ask") if anchor is None else Step(go=anchor)


def _page(progress: Progress, page: Page) -> Step:
    position, signals = progress["position"], page.signals
    if position == 0 and not page.items and read(progress["arguments"], progress["plan"]["param"]) is not None:
        return Step(go=1)
    if signals.total_pages and signals.more is None and not signals.points_on:
        if position + progress["from_zero"] < signals.total_pages:
            return Step(go=position + 1)
        # Counted from 0, `last_page: 3` could be the third page or the fourth.
        if not progress["from_zero"] or page.gathered == signals.total:
            return END
    if _has_ended(progress, page):
        return END
    return Step(go=2 if position == 0 and whole_number(signals.token) == 2 else position + 1)


def _offset(progress: Progress, page: Page) -> Step:
    gained, unsure = page.gathered - progress["count"], progress["plan"]["unsure"]
    # An offset that may count pages is tested by stepping one item short: counting items, that item comes again.
    if unsure and progress["pages"] == 1 and progress["widest"] > 1 and gained == len(page.items):
        return Step(stuck="no_evidence")
    if _has_ended(progress, page):
        return END
    if unsure and progress["pages"] == 0 and gained > 1:
        return Step(go=progress["position"] + gained - 1)
    counted = progress["position"] + (gained or len(page.items) or progress["widest"] or 1)
    told = _told_offset(progress, page.signals)
    # An app that filters a page after cutting it skips more than it sends, and only it knows how many.
    return Step(go=told if told > (counted if page.items else progress["position"]) else counted)


def _told_offset(progress: Progress, signals: Signals) -> int:
    """The next offset as the app states it, or 0. A number that could be an id or a time is not taken for one."""
    told = whole_number(signals.token) or 0
    if not told or not signals.next:
        return 0
    is_named = told != whole_number(signals.next.value) or re.search("offset|skip|start", signals.next.name)
    is_close = signals.next.name == "next" and told <= progress["position"] + (progress["size"] or 0)
    return told if is_named or is_close else 0


def _has_ended(progress: Progress, page: Page) -> bool:
    signals = page.signals
    if signals.more or signals.points_on:
        return False
    if signals.more is False or progress["next_path"]:
        return True
    if falls_short(progress, page):
        return not page.items and progress["idle"] >= EMPTY_PAGES_FOR_A_TOTAL
    if not page.items or (signals.next and not looks_full(progress, page)):
        return True
    # A total can be a page's own length, a cap or an estimate: it must have held still, and fall inside a page.
    return page.gathered == signals.total == progress["total"] and len(page.items) < progress["widest"]


def _single(progress: Progress, page: Page) -> Step:
    signals, size = page.signals, progress["size"]
    if signals.more or (signals.points_on and (signals.promised or signals.more is None)):
        return Step(stuck="no_way_to_ask")
    if signals.more is False or (signals.next and signals.promised) or not page.items:
        return END
    if size and len(page.items) >= size:
        return Step(stuck="fills_limit")
    if (signals.total_pages or 0) > 1 or signals.unexplained:
        return Step(stuck="no_way_to_ask")
    # Where the tool has a limit and nothing says what it is, a round length suggests that it was reached.
    at_unknown_limit = progress["plan"]["may_hide_more"] and not size and looks_full(progress, page)
    return Step(stuck="no_evidence") if at_unknown_limit and page.gathered != signals.total else END


STEPS: dict[str, Callable[[Progress, Page], Step]] = {
    "cursor": _cursor,
    "next_url": _cursor,
    "last_id": _last_id,
    "page": _page,
    "offset": _offset,
    "none": _single,
}


def settle_style(progress: Progress, data: Any, found: Found) -> Progress:
    plan = progress["plan"]
    if progress["pages"]:
        return progress
    if plan["style"] == "cursor":
        numbered = _numbered(progress)
        return numbered if numbered and _lacks_cursor(progress, numbered, data, found) else progress
    if not plan["unsure"] or plan["param_type"] != "string":
        return progress
    as_cursor: Progress = {**progress, "plan": {**plan, "style": "cursor", "unsure": False}, "from_zero": False}
    token = read_signals(as_cursor, data, found.path).token
    return as_cursor if token is not None and whole_number(token) is None else progress


def _numbered(progress: Progress) -> Progress | None:
    """The same walk by offsets or page numbers, for a tool that takes one of them as well as a cursor."""
    plan = progress["plan"]
    if plan["spare_offset"]:
        return {**progress, "plan": {**plan, "style": "offset", "param": plan["spare_offset"], "param_type": "number"}}
    if not (spare := plan.get("spare_page")):
        return None
    plan = {**plan, "style": "page", "param": spare["param"], "param_type": spare["param_type"], "unsure": False}
    return {**progress, "plan": plan, "position": spare["first"], "from_zero": spare["first"] == 0}


def _lacks_cursor(progress: Progress, numbered: Progress, data: Any, found: Found) -> bool:
    signals = read_signals(progress, data, found.path)
    if signals.next and signals.token is not None:
        # `next_page: 2` is for the argument that takes a number.
        is_number = whole_number(read_signals(numbered, data, found.path).token) is not None
        return (
            is_number and not re.search("cursor|token", signals.next.name) and whole_number(signals.token) is not None
        )
    if signals.more or signals.points_on or (signals.total or 0) > len(found.items) or (signals.total_pages or 0) > 1:
        return not (found.items and isinstance(found.items[-1], dict) and found.items[-1].get("cursor"))
    return numbered["plan"]["style"] == "offset" or not (signals.next and signals.promised)
