"""Finds a tool's paging in its input schema, by small detectors tried in order, the least ambiguous first.

Names alone mislead (`offset` can be a token, `start` a date, `token` a credential), so a vague name needs support
from its type or description.
"""

import json
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from langchain_composio_skills.paging.parameters import Parameter, parameters
from langchain_composio_skills.paging.spec import Paging, Style, to_place

USUAL_PAGE_SIZE = 100
LARGEST_PAGE_SIZE = 1000

_PAGING = r"paginat|paging|next (page|set|batch)|(previous|prior|last) (\w+ )?(response|request|call|page)|cursor"
_TOKEN = r"token|cursor|opaque|next_page|returned (by|in|from)|from (a|the) (previous|prior)"
_TIME = r"\bdate|\btime|iso.?8601|rfc.?3339|yyyy|epoch"
_ITEM_ID = r"\b(ids?|identifier|uuid)\b"
_BACKWARDS = re.compile(r"(^|_)(prev|previous|before|ending|sync|delta)(_|$)")
_THINGS = "results?(_count)?|items|records|rows|entries|count|limit"
# A size in other units is a filter, and setting it would drop items unseen.
_NOT_A_COUNT = r"already seen|\bin (bytes|[kmg]b|pixels)|(file|image|company|team|font) size|employees"
_SIZE_NAMES = (
    r"(\w+_)?(per_?page|page_?(size|len|length|limit))|page_(max_)?(items|results)",
    rf"limit|max_?({_THINGS})|(pagination|paging|sysparm|results?|query|list)_(limit|size|count)",
    r"top|first|take|count|(max_)?size|max|rows|(num|number)(_of)?_(results|items|records)|batch_size",
)


def _named(parameter: Parameter, pattern: str) -> bool:
    return re.fullmatch(pattern, parameter.name) is not None


def _takes_token(parameter: Parameter) -> bool:
    return not parameter.numeric and parameter.default is None and parameter.says(_TOKEN)


def _last_id(parameter: Parameter) -> bool:
    if _named(parameter, r"start(ing)?_after(\w*_id)?|after_(\w+_)?id|last_(seen_)?id|id_after"):
        return not parameter.says(rf"token|opaque|next_|{_TIME}") or parameter.says(_ITEM_ID)
    return False


def _id_as_cursor(parameter: Parameter) -> bool:
    is_cursor = _cursor(parameter) or _vague_cursor(parameter)
    return is_cursor and parameter.says(rf"{_ITEM_ID} of (the )?last|last \w+'s id\b")


def _cursor(parameter: Parameter) -> bool:
    return _named(
        parameter,
        r"(\w+_)?cursor(_(id|mark|token|value|after))?|(\w+_)?(page|pagination|paging|next|continuation|skip|scroll"
        r"|offset|start|after|resume)_?(token|key)|continuation|marker|bookmark|scroll_(id|param)|page_info",
    )


def _disguised_cursor(parameter: Parameter) -> bool:
    if _named(parameter, r"offset|page|start|from|(\w+_)?token|page_(id|offset)"):
        return (
            _takes_token(parameter) and parameter.says(rf"{_PAGING}|offset token") and not parameter.says("page number")
        )
    return False


def _page(parameter: Parameter) -> bool:
    if parameter.says("^page size"):
        return False
    if _named(parameter, r"(current_|pagination_|paging_)?page_?(number|num|no|nr|index|idx)?"):
        return not parameter.says(r"\b(pdf|url|slug|title|name of|id of)\b") or parameter.says("paginat|results")
    return _named(parameter, r"offset|p|start_page") and parameter.says(r"^(the )?page (number|index)(?!.*range)")


def _offset(parameter: Parameter) -> bool:
    if _named(parameter, r"((page|pagination|paging|sysparm|results?|start|query)_)?(offset|skip)|skip_count"):
        return not parameter.says(r"time ?zone|\butc\b|\bbytes?\b|character|seconds|minutes")
    if _named(parameter, r"(page_)?(start|starting|from|first)(_?(at|index|position|row|record|result|from))?"):
        counts = parameter.says(
            r"paginat|offset|skip|index of the|-based index|(first|starting) (\w+ )?(item|result|record|element)"
        )
        return counts and not parameter.says(_TIME) and not _takes_token(parameter)
    return False


def _vague_cursor(parameter: Parameter) -> bool:
    if _named(parameter, r"next(_page)?(_(link|url|uri|id))?"):
        return True
    if _named(parameter, r"(page_|start_|starting_)?after"):
        return parameter.says(_PAGING) and not _anchor(parameter)
    return False


def _anchor(parameter: Parameter) -> bool:
    if _named(parameter, r"(page_)?after|since|(since|max|from|start)_id"):
        return parameter.says(_ITEM_ID) and not parameter.says(rf"token|opaque|cursor|insert|{_TIME}")
    return False


_DETECTORS: tuple[tuple[Style, Callable[[Parameter], bool]], ...] = (
    ("last_id", _id_as_cursor),
    ("cursor", _cursor),
    ("cursor", _disguised_cursor),
    ("last_id", _last_id),
    ("cursor", _vague_cursor),
    ("page", _page),
    ("offset", _offset),
    ("last_id", _anchor),
)


def detect(schema: Any) -> Paging | None:
    """How a tool with this input schema pages, or None if it takes nothing that selects a page."""
    return _detect(json.dumps(schema, default=str))


@lru_cache(maxsize=1024)  # asked of every bound tool on every turn
def _detect(schema: str) -> Paging | None:
    found = parameters(json.loads(schema))
    # `start_row` beside `end_row` is one edge of a range that the caller chose.
    edges = {each.name.replace("end_", "start_") for each in found if re.fullmatch("end_(row|index)", each.name)}
    usable = [each for each in found if _usable(each) and not _BACKWARDS.search(each.name) and each.name not in edges]
    for style, matches in _DETECTORS:
        if selector := next(filter(matches, usable), None):
            size = size_parameter(found)
            return Paging(
                style=style,
                param=to_place(selector.path),
                size_param=to_place(size.path) if size else None,
                page_size=big_page(size) if size else None,
                first_page=first_number(style, selector),
            )
    return None


def other_selectors(found: list[Parameter], chosen: Parameter) -> list[tuple[Style, Parameter]]:
    """The tool's other ways to pick a page, backwards ones included."""
    others: list[tuple[Style, Parameter]] = []
    for each in found:
        if each.path == chosen.path or not _usable(each):
            continue
        style = next((style for style, matches in _DETECTORS if matches(each)), None)
        if style or ("before" in each.name and each.says(_PAGING)):
            others.append((style or "cursor", each))
    return others


def size_parameter(found: list[Parameter]) -> Parameter | None:
    usable = [each for each in found if _usable(each) and not each.says(_NOT_A_COUNT)]
    for pattern in _SIZE_NAMES:
        for each in usable:
            counts = each.numeric or each.default is not None or each.says("number|limit|size|per page")
            if _named(each, pattern) and counts:
                return each
    return None


def big_page(size: Parameter) -> int:
    largest = max(size.choices, default=size.maximum or max(USUAL_PAGE_SIZE, size.default or 0))
    return min(largest, LARGEST_PAGE_SIZE)


def first_number(style: Style, selector: Parameter) -> int | None:
    if style == "page" and selector.minimum == 1:
        return 1
    return selector.base if style in ("page", "offset") else None


def is_ambiguous(style: Style, selector: Parameter) -> bool:
    """Whether replies must bear out the detected style before it is trusted."""
    if style == "cursor":
        return selector.says("header")
    may_be_token = selector.textual and selector.default is None and not selector.says("number|index|skip")
    may_count_pages = style == "offset" and selector.says(r"page offset|offset of the page|pages to skip")
    return may_be_token or (may_count_pages and not selector.says("item|record|element|row"))


def hints_at_paging(found: list[Parameter]) -> bool:
    """Whether a tool that no detector matched may page all the same, so that its one reply proves little."""
    return any(each.says(_PAGING) or _named(each, r"(\w+_)?(cursor|limit)|page|offset|skip|max_id") for each in found)


def _usable(parameter: Parameter) -> bool:
    return parameter.scalar and not parameter.says(r"^\W*deprecated|\bis (deprecated|ignored)|^not (used|supported)")
