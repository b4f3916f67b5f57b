"""Decides what a first reply is: a list to gather, or a record to keep as it is."""

import re
from typing import Any

from langchain_composio_skills.paging.lists import Found, all_lists, holders, is_part_of_record, is_record, likeliest
from langchain_composio_skills.paging.lookalikes import own_fields
from langchain_composio_skills.paging.progress import Progress
from langchain_composio_skills.paging.signals import read_signals

RECORD_FIELDS = 3
"""From a tool that can page, a reply needs this many fields of its own to pass for a record."""
PAGE_LENGTH = 10
"""From a tool that can page, a list this long may be a page even though a record holds it."""
LISTS_WEIGHED = 20


def find_list(progress: Progress, data: Any) -> Found | None:
    """The list to gather. None for a record, whose lists are only some of its fields."""
    lists = all_lists(data)
    if progress["plan"]["style"] != "none":
        return None if _is_lone_record(progress, data, lists) else likeliest(lists)
    found = likeliest([each for each in lists if not is_part_of_record(data, each)])
    if found and not found.rivalled:
        return found
    # Several lists, or a record's own, are a whole answer unless one of them is cut short.
    return likeliest([each for each in _longest(lists) if _is_cut_short(progress, data, each)])


def _longest(lists: list[Found]) -> list[Found]:
    return sorted(lists, key=lambda each: -len(each.items))[:LISTS_WEIGHED]


def _is_cut_short(progress: Progress, data: Any, found: Found) -> bool:
    if len(found.items) == progress["size"] and (len(found.items) > 1 or not is_part_of_record(data, found)):
        return True
    signals = read_signals(progress, data, found.path)
    outnumbered = (signals.total or 0) > _count(data)
    if not is_part_of_record(data, found):
        return bool(signals.more or signals.points_on or signals.trouble or outnumbered)
    # A list deep inside a record is a glimpse of something else. Of its own lists, only plain words are believed.
    if any(map(is_record, holders(data, found)[:-1])):
        return False
    has_token = signals.points_on and signals.next and re.search("token|cursor|link|offset", signals.next.name)
    return bool(signals.more or has_token or (outnumbered and found.items and len(found.items) % PAGE_LENGTH == 0))


def _count(data: Any) -> int:
    return sum(len(each.items) for each in all_lists(data))


def _is_lone_record(progress: Progress, data: Any, lists: list[Found]) -> bool:
    """Whether a tool that takes a page was asked for one thing, and gave it with no word about pages."""
    if progress["fetch"] is not None or progress["doubt"] or len(lists) > LISTS_WEIGHED:
        return False
    for found in lists:
        if (
            not is_part_of_record(data, found)
            or max(len(own_fields(each)) for each in holders(data, found)) < RECORD_FIELDS
        ):
            return False
        signals = read_signals(progress, data, found.path)
        if (
            signals.next
            or signals.more is not None
            or len(found.items) >= min(PAGE_LENGTH, progress["size"] or PAGE_LENGTH)
        ):
            return False
    return True
