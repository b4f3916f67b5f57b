"""Lets the first reply settle what the schema left open about how a tool pages."""

import re
from typing import Any

from langchain_composio_skills.paging.lists import Found
from langchain_composio_skills.paging.paths import whole_number
from langchain_composio_skills.paging.progress import Progress
from langchain_composio_skills.paging.signals import read_signals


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
