"""Reads one reply: finds its list, keeps what is new, and decides whether to go on. Only here is a list complete.

An item's identity is its whole content, since distinct items can share an id (a message in two channels, the rows of
a join). Even equal content is a repeat only where items have ids: two equal rows of a sheet are two rows.

Each style has a step that says whether there is another page, proof of the end, or neither. A short page is never proof
by itself, since apps clamp sizes silently. Numbered styles ask until a page is empty. Where the schema leaves the style
open, the first reply settles it: a tool that takes a cursor or a number is paged by number if no cursor comes.

A first page counts as full at the size asked for, or at a multiple of 10 or 25. A total is steady if it held still over
two pages. From a tool that takes a page, a record is kept as one if it is read without `fetch`, holds only short lists
and says nothing about pages.
"""

import re
from collections.abc import Callable, Iterable
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple
from zlib import crc32

from langchain_composio_skills.paging.lists import (
    Found,
    all_lists,
    holders,
    is_part_of_record,
    is_record,
    likeliest,
    own_fields,
    own_id,
)
from langchain_composio_skills.paging.paths import leaves, read, whole_number
from langchain_composio_skills.paging.progress import Progress, with_selector, with_size
from langchain_composio_skills.paging.signals import Signals, is_bare, read_signals
from langchain_composio_skills.text import json_bytes

MAX_IDLE_PAGES = 25
EMPTY_PAGES_FOR_A_TOTAL = 3

_canonical = partial(json_bytes, sort_keys=True)
_ELISION = re.compile(rb'"\.\.\. ?\(?\d+ more \w+\)?"')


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


def advance(progress: Progress, data: Any, seen: set[int]) -> tuple[list[Any] | None, Progress]:
    """The new items in a reply, and the progress after it. Items are None if the first reply is not a list at all.

    `seen` is updated in place; `identities` rebuilds it.
    """
    preview = any("data_preview" in path for path, _ in leaves(data))
    found = _locate(progress, data)
    if found is None:
        first = progress["pages"] == 0
        reason = "preview" if preview else "not_a_list" if first else "unreadable_page"
        return None if first else [], _stop({**progress, "pages": progress["pages"] + 1}, reason)

    progress = _settle_style(progress, data, found)
    items, encoded = found.items, [_canonical(item) for item in found.items]
    content = b"\n".join(encoded)
    if _ELISION.search(content):
        preview = True
        encoded = [text for text in encoded if not _ELISION.fullmatch(text)]
        items = [item for item in items if not _ELISION.fullmatch(_canonical(item))]
    checksum = crc32(content)
    repeated = bool(items) and checksum in progress["marks"][:2]
    fresh, overlaps = ([], False) if repeated else _sift(progress, found._replace(items=items), encoded, seen)

    page = Page(items, read_signals(progress, data, found.path), progress["count"] + len(fresh))
    doubts = {"partial_reply": page.signals.trouble, "several_lists": found.rivalled, "possible_overlap": overlaps}
    if progress["doubt"] in (None, "possible_overlap"):
        progress = {**progress, "doubt": next((code for code, holds in doubts.items() if holds), progress["doubt"])}
    if items:
        progress = {**progress, "items_path": list(found.path)}
    if repeated and progress["from_zero"] and progress["position"] == 1:
        progress, repeated = {**progress, "from_zero": False}, False
    step = Step(stuck="preview") if preview else _step(progress, page, bool(fresh), repeated)

    if isinstance(progress["fetch"], int):
        fresh = fresh[: progress["fetch"] - progress["count"]]
    marks = [(progress["marks"] or [checksum])[0], checksum, crc32(encoded[-1])] if items else progress["marks"]
    after: Progress = {
        **progress,
        "pages": progress["pages"] + 1,
        "count": progress["count"] + len(fresh),
        "total": max(progress["total"] or 0, page.signals.total or 0) or None,
        "widest": max(progress["widest"], len(items)),
        "idle": 0 if fresh else progress["idle"] + 1,
        "marks": marks,
        "skip": 0,
    }
    return fresh, _decide(after, page, step)


def _locate(progress: Progress, data: Any) -> Found | None:
    plan, path = progress["plan"], progress["items_path"]
    pageable = plan["style"] != "none"
    if path is None:
        if found := find_list(progress, data):
            return found
    elif isinstance(items := read(data, path), list):
        return Found(tuple(path), items)
    # `{}` is an empty page in APIs that leave out all that is empty, and a broken reply in the others.
    broken = data == {} and progress["pages"] > 0 and "nextpagetoken" not in plan["token_names"]
    return Found(tuple(path or ()), []) if (pageable or path) and is_bare(data) and not broken else None


def _sift(progress: Progress, found: Found, encoded: list[bytes], seen: set[int]) -> tuple[list[Any], bool]:
    """The items that are not repeats, and whether some that were kept may be."""
    skip = len(list(takewhile(lambda text: hash(text) in seen, encoded[: progress.get("skip", 0)])))
    found, encoded = found._replace(items=found.items[skip:]), encoded[skip:]
    keys = [hash(text) for text in encoded]
    known = [key in seen for key in keys]
    seen.update(keys)
    if not any(known):
        return found.items, False
    if len(set(keys)) == len(keys) and all(own_id(item, found.path) is not None for item in found.items):
        return [item for item, old in zip(found.items, known, strict=True) if not old], False
    # An overlap would open the page with known rows, up to the row that closed the page before.
    opening = encoded[: known.index(False)] if False in known else encoded
    return found.items, progress["marks"][-1] in map(crc32, opening)


def _step(progress: Progress, page: Page, gained: bool, repeated: bool) -> Step:
    style = progress["plan"]["style"]
    if repeated or (style == "last_id" and page.items and not gained):
        # Some apps answer a page past the end with the last page, or with the anchor item alone.
        counted = page.gathered == progress["total"] == page.signals.total and page.gathered > progress["widest"]
        anchor_alone = style == "last_id" and len(page.items) == 1 and _is_anchor(progress, page)
        return END if (counted or anchor_alone) and not page.signals.more else Step(stuck="repeated_page")
    if style == "page" and progress.get("shrunk") and progress["pages"] and len(page.items) > (progress["size"] or 0):
        # The app did not take the smaller size, so the page number did not mean what it was meant to.
        return Step(stuck="no_way_to_ask")
    step = STEPS[style](progress, page)
    if step.go is None or gained:
        return step
    if str(step.go) == str(read(progress["arguments"], progress["plan"]["param"])):
        return Step(stuck="repeated_cursor")
    if progress["idle"] + 1 >= MAX_IDLE_PAGES:
        return Step(stuck="repeated_page" if page.items else "empty_pages")
    return step


def _is_anchor(progress: Progress, page: Page) -> bool:
    sent = read(progress["arguments"], progress["plan"]["param"])
    had_room = progress["widest"] > 1 and progress["size"] != 1
    return had_room and str(own_id(page.items[0], progress["items_path"] or ())) == str(sent)


def _decide(progress: Progress, page: Page, step: Step) -> Progress:
    fetch, plan, doubt = progress["fetch"], progress["plan"], progress["doubt"]
    if doubt == "possible_overlap" and page.gathered == progress["total"]:
        doubt = None
    short = _falls_short(progress, page)
    if step == END and page.gathered == progress["count"] and not short:
        is_assumed = plan["style"] == "none" and not doubt and not _shows_its_end(progress, page)
        return _stop({**progress, "assumed": True} if is_assumed else progress, doubt)
    if step.stuck == "preview":
        return _stop(progress, "preview")
    own_size = None if progress.get("shrunk") else whole_number(read(progress["arguments"], plan["size_param"]))
    wanted = own_size if fetch is None else fetch
    if isinstance(wanted, int) and 0 < wanted <= progress["count"]:
        return _stop(progress, "enough" if doubt in (None, "mid_list") else doubt)
    if step == END:
        return _stop(progress, doubt or "total_mismatch")
    if fetch is None:
        return _stop(progress, _after_one_request(progress, page, step))
    if step.stuck:
        return _stop(progress, step.stuck)
    return _go(progress, page, step.go)


def _after_one_request(progress: Progress, page: Page, step: Step) -> str:
    if step.stuck and (step.stuck == "no_way_to_ask" or progress["plan"]["style"] == "none"):
        return step.stuck
    signals = page.signals
    more = signals.more or signals.points_on or _falls_short(progress, page) or (signals.total_pages or 0) > 1
    return "one_page" if more or _looks_full(progress, page) else progress["doubt"] or "unconfirmed"


def _go(progress: Progress, page: Page, selector: Any) -> Progress:
    style, fetch, size = progress["plan"]["style"], progress["fetch"], progress["size"]
    if page.signals.next and page.signals.points_on:
        progress = {**progress, "next_path": list(page.signals.next.path)}
    if style in ("page", "offset"):
        starts_at_one = progress["position"] == 0 and (selector == 2 or not page.items)
        progress = {**progress, "position": selector, "from_zero": progress["from_zero"] and not starts_at_one}
    # After a page with repeats, asking only for the remainder could bring nothing but repeats.
    if style != "page" and isinstance(fetch, int) and size and not progress["idle"]:
        progress = with_size(progress, min(size, fetch - progress["count"]))
    return with_selector(progress, selector)


def _stop(progress: Progress, reason: str | None) -> Progress:
    return {**progress, "done": True, "complete": reason is None, "stop_reason": reason}


def identities(progress: Progress, items: Iterable[Any]) -> set[int]:
    """The `seen` set for `advance`, from the items gathered so far. It holds in this process only: do not store it."""
    return set() if progress["done"] else {hash(_canonical(item)) for item in items}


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
    longest = sorted(lists, key=lambda each: -len(each.items))[:LISTS_WEIGHED]
    in_all_lists = sum(len(each.items) for each in lists)
    return likeliest([each for each in longest if _is_cut_short(progress, data, each, in_all_lists)])


def _is_cut_short(progress: Progress, data: Any, found: Found, in_all_lists: int) -> bool:
    if len(found.items) == progress["size"] and (len(found.items) > 1 or not is_part_of_record(data, found)):
        return True
    signals = read_signals(progress, data, found.path)
    outnumbered = (signals.total or 0) > in_all_lists
    if not is_part_of_record(data, found):
        return bool(signals.more or signals.points_on or signals.trouble or outnumbered)
    # A list deep inside a record is a glimpse of something else. Of its own lists, only plain words are believed.
    if any(map(is_record, holders(data, found)[:-1])):
        return False
    has_token = signals.points_on and signals.next and re.search("token|cursor|link|offset", signals.next.name)
    return bool(signals.more or has_token or (outnumbered and found.items and len(found.items) % PAGE_LENGTH == 0))


def _is_lone_record(progress: Progress, data: Any, lists: list[Found]) -> bool:
    """Whether a tool that takes a page was asked for one thing, and gave it with no word about pages."""
    if progress["fetch"] is not None or progress["doubt"] or len(lists) > LISTS_WEIGHED:
        return False
    for found in lists:
        if not is_part_of_record(data, found) or len(found.items) >= min(PAGE_LENGTH, progress["size"] or PAGE_LENGTH):
            return False
        fields = max(len(own_fields(each)) for each in holders(data, found))
        signals = read_signals(progress, data, found.path)
        if fields < RECORD_FIELDS or signals.next or signals.more is not None:
            return False
    return True


def _looks_full(progress: Progress, page: Page) -> bool:
    """Whether the page has the size asked for, or a round length that suggests a silent limit."""
    length = len(page.items)
    return length > 0 and (length == progress["size"] or length % 10 == 0 or length % 25 == 0)


def _falls_short(progress: Progress, page: Page) -> bool:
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
    if progress["next_path"]:
        return END
    if signals.next and signals.promised and not signals.unexplained:
        return END
    # Leaving the token out ends a list too, but so it would look if the token were in a header or had an odd name.
    token_is_expected = signals.next or plan["token_names"]
    may_go_on = (plan["unsure"] and page.items) or (_looks_full(progress, page) and not token_is_expected)
    return Step(stuck="no_evidence") if signals.unexplained or may_go_on else END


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
    if _falls_short(progress, page):
        return not page.items and progress["idle"] >= EMPTY_PAGES_FOR_A_TOTAL
    if not page.items or (signals.next and not _looks_full(progress, page)):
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
    if len(page.items) in progress["plan"].get("caps", ()) and page.gathered != signals.total:
        return Step(stuck="fills_limit" if progress["fetch"] else "unconfirmed")
    # Where the tool has a limit and nothing says what it is, a round length suggests that it was reached.
    at_unknown_limit = progress["plan"]["may_hide_more"] and not size and _looks_full(progress, page)
    return Step(stuck="no_evidence") if at_unknown_limit and page.gathered != signals.total else END


def _shows_its_end(progress: Progress, page: Page) -> bool:
    """Whether the reply of a tool that cannot page has more to say for its end than that it does not go on."""
    signals, limit = page.signals, progress["size"] or min(progress["plan"].get("caps") or [0])
    is_said = signals.more is False or (signals.next and signals.promised) or page.gathered == signals.total
    return bool(is_said or not page.items or len(page.items) < limit)


STEPS: dict[str, Callable[[Progress, Page], Step]] = {
    "cursor": _cursor,
    "next_url": _cursor,
    "last_id": _last_id,
    "page": _page,
    "offset": _offset,
    "none": _single,
}


def _settle_style(progress: Progress, data: Any, found: Found) -> Progress:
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
        tokens = (signals.token, read_signals(numbered, data, found.path).token)
        return None not in map(whole_number, tokens) and not re.search("cursor|token", signals.next.name)
    if signals.more or signals.points_on or (signals.total or 0) > len(found.items) or (signals.total_pages or 0) > 1:
        return not (found.items and read(found.items[-1], ["cursor"]))
    return numbered["plan"]["style"] == "offset" or not (signals.next and signals.promised)
