"""The state of a walk through a list: its first request, and a smaller one in place of a request that failed.

It is plain JSON of a fixed size, replaced rather than changed, so that a checkpoint of it can be resumed anywhere.

A page is no bigger than the number of items wanted, unless the schema sets a minimum. Without `fetch`, a size of 50 or
more that the model set is taken for a page size and not for the number wanted. If the schema does not say whether pages
start at 0 or 1, the first request names no page and the second asks for page 1, so that none is skipped.

A reply that is too large is asked for again at half the size, on any page, down to one item. Page numbers are worked
out anew for that size, so no item is lost or doubled. That cannot be done where the caller chose a later page to start
from. A request without `fetch` stays one request, and its list is then incomplete.
"""

import re
from collections.abc import Mapping
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from langchain_composio_skills.paging import detection
from langchain_composio_skills.paging.detection import Paging, Parameter, Place, Style, to_path
from langchain_composio_skills.paging.paths import read, squash, whole_number, write

FALLBACK_SIZES = (100, 50, 20)
LAST_SIZES = (10, 1)
"""Tried where the size cannot be left to the app."""


STOP_REASONS: dict[str, str] = {
    "enough": "the wanted number of items arrived, and there may be more",
    "one_page": "only one page was asked for, and there seems to be more",
    "unconfirmed": "the reply may be only the start of the list, and the app did not say whether it is",
    "mid_list": "the request began part-way through the list",
    "repeated_cursor": "the app kept giving the same cursor",
    "repeated_page": "the app repeated a page instead of giving the next",
    "empty_pages": "the app gave too many empty pages in a row",
    "total_mismatch": "fewer items arrived than the total that the app stated",
    "no_way_to_ask": "the app has more, but gave no usable way to ask for it",
    "fills_limit": "the list fills the limit of a tool that cannot be paged",
    "no_evidence": "nothing in the reply shows that the list ends here",
    "possible_overlap": "pages may overlap, and the items have no ids to tell repeats from equal rows",
    "several_lists": "the reply holds several lists, and only one was gathered",
    "partial_reply": "the app reported errors or incomplete results",
    "preview": "the reply is a preview that stands in for the data",
    "unreadable_page": "a later page did not hold the list",
    "not_a_list": "the reply is not a list",
    "page_limit": "the limit on pages was reached",
    "item_limit": "the limit on items was reached",
    "byte_limit": "the limit on size was reached",
    "time_limit": "the time limit was reached",
    "error": "a request failed",
    "interrupted": "the run was interrupted",
    "unjudged": "some rows could not be judged",
    "source_incomplete": "it was made from a list that is incomplete",
}


class SparePage(TypedDict):
    param: list[str]
    param_type: Literal["string", "number"]
    first: int


class Plan(TypedDict):
    """What the schema and the user say about the tool; fixed for the whole walk."""

    style: Style
    param: list[str] | None
    param_type: Literal["string", "number"] | None
    takes_url: bool
    unsure: bool
    """The schema leaves open what `param` takes: a number or a token, pages or items, a token from a header."""
    token_names: list[str]
    """Reply fields that the description of `param` mentions."""
    spare_offset: list[str] | None
    """An offset to use instead, should the app give no cursor."""
    spare_page: NotRequired[SparePage]
    """A page number to use instead, should the app give no cursor."""
    size_param: list[str] | None
    size_is_text: bool
    default_size: int | None
    least_size: int
    size_choices: list[int]
    may_hide_more: bool
    """The tool has a limit, or arguments that hint at paging."""
    caps: NotRequired[list[int]]
    """Numbers of items at which the tool says that it stops."""
    items_path: list[str] | None
    next_path: list[str] | None
    has_more_path: list[str] | None
    total_path: list[str] | None


class Progress(TypedDict):
    arguments: dict[str, Any]
    """What to send next."""
    pages: int
    count: int
    done: bool
    complete: bool
    stop_reason: str | None
    """A key of `STOP_REASONS`; None while not done, and when complete."""
    plan: Plan
    fetch: Literal["all"] | int | None
    size: int | None
    """The page size in force, where it is known."""
    fallbacks: list[int | None]
    """Sizes to try if the first request is refused; None is the app's default."""
    position: int
    """The page number or offset that `arguments` asks for."""
    from_zero: bool
    """Pages are counted from 0, until page 1 turns out to be the same page."""
    items_path: list[str] | None
    next_path: list[str] | None
    """Where earlier pages named their successor."""
    total: int | None
    widest: int
    idle: int
    """Pages in a row that brought nothing new."""
    marks: list[int]
    """Checksums of the first page, the latest page and its last item."""
    doubt: str | None
    """Why the list will not be complete even if its end is reached."""
    shrunk: NotRequired[bool]
    """The size was cut after a reply that was too large, so it is no longer the number that the caller wanted."""
    assumed: NotRequired[bool]
    """It is complete only because the tool cannot page, and the reply gave no sign either way."""
    skip: NotRequired[int]
    """How many items at the start of the next page came before, on a page of another size."""


def begin(
    schema: Any,
    arguments: Mapping[str, Any],
    fetch: Literal["all"] | int | None,
    stated: Paging | None = None,
    description: str = "",
) -> Progress:
    """The first request for `fetch` items: "all", a number, or None for one request with the arguments as they are."""
    if fetch not in (None, "all") and (type(fetch) is not int or fetch < 1):
        raise ValueError(f"fetch must be 'all', a whole number from 1, or None for one page, not {fetch!r}.")
    found = detection.parameters(schema)
    paging = stated or detection.detect(schema) or Paging(style="none")
    selector = _parameter(found, paging.param)
    sizer = _parameter(found, paging.size_param) or detection.size_parameter(found)
    plan = _plan(paging, selector, sizer, stated=stated is not None, hinted=detection.hints_at_paging(found))
    plan["caps"] = detection.stated_caps(description) + ([sizer.maximum] if sizer and sizer.maximum else [])
    own_size = whole_number(read(arguments, plan["size_param"]))
    progress = Progress(
        arguments=dict(arguments),
        pages=0,
        count=0,
        done=False,
        complete=False,
        stop_reason=None,
        plan=plan,
        fetch=fetch,
        size=own_size or plan["default_size"],
        fallbacks=[],
        position=0,
        from_zero=False,
        items_path=plan["items_path"],
        next_path=plan["next_path"],
        total=None,
        widest=0,
        idle=0,
        marks=[],
        doubt=None,
    )
    if selector:
        progress = _start(progress, selector, paging)
    if selector and not stated:
        progress = _mind_others(progress, detection.other_selectors(found, selector))
    # Page 3 means other items at another size.
    size_is_fixed = progress["doubt"] and (paging.style == "page" or not read(arguments, plan["param"]))
    if fetch is None or sizer is None or size_is_fixed:
        return progress
    size = paging.page_size if stated and paging.page_size else max(detection.big_page(sizer), own_size or 0)
    progress = with_size(progress, size if fetch == "all" else min(size, fetch))
    return _with_fallbacks(progress, own_size, sizer.required)


def with_size(progress: Progress, size: int | None) -> Progress:
    plan = progress["plan"]
    if not plan["size_param"]:
        return progress
    if size is not None:
        least = max(size, plan["least_size"])
        size = next((choice for choice in plan["size_choices"] if choice >= least), least)
    arguments = write(progress["arguments"], plan["size_param"], str(size) if size and plan["size_is_text"] else size)
    return {**progress, "arguments": arguments, "size": size or plan["default_size"]}


def with_selector(progress: Progress, value: Any) -> Progress:
    plan = progress["plan"]
    if value is not None and plan["param_type"] == "string":
        value = str(value)
    elif plan["param_type"] == "number" and whole_number(value) is not None:
        value = whole_number(value)
    return {**progress, "arguments": write(progress["arguments"], plan["param"] or (), value)}


def _parameter(found: list[Parameter], place: Place | None) -> Parameter | None:
    if place is None:
        return None
    path = tuple(to_path(place) or ())
    return next((each for each in found if each.path in (path, (place,))), Parameter(path, {}))


def _plan(
    paging: Paging,
    selector: Parameter | None,
    sizer: Parameter | None,
    *,
    stated: bool,
    hinted: bool,
) -> Plan:
    selector_type: Literal["string", "number"] | None = None
    if selector and (selector.textual or selector.numeric):
        selector_type = "string" if selector.textual else "number"
    mentioned = re.findall(r"\w+(?=[`'\"])|\w+_\w+|[a-z]+[A-Z]\w+", selector.description if selector else "")
    token_names = {squash(word) for word in mentioned if re.search("(?i)next|cursor|token|after|continu|key", word)}
    if selector and squash(selector.name) == "pagetoken":
        token_names.add("nextpagetoken")
    return Plan(
        style=paging.style,
        param=list(selector.path) if selector else None,
        param_type=selector_type,
        takes_url=bool(
            selector and (re.search("(link|url|uri)$", selector.name) or selector.says(r"(full|entire) (\S+ )?url"))
        ),
        unsure=bool(selector and not stated and detection.is_ambiguous(paging.style, selector)),
        token_names=sorted(token_names),
        spare_offset=None,
        size_param=list(sizer.path) if sizer else None,
        size_is_text=bool(sizer and sizer.textual),
        default_size=sizer.default if sizer else None,
        least_size=(sizer and sizer.minimum) or 1,
        size_choices=sizer.choices if sizer else [],
        may_hide_more=(hinted and not stated) or sizer is not None,
        items_path=to_path(paging.items_path),
        next_path=to_path(paging.next_path),
        has_more_path=to_path(paging.has_more_path),
        total_path=to_path(paging.total_path),
    )


def _start(progress: Progress, selector: Parameter, paging: Paging) -> Progress:
    """Points the walk at the start of the list, unless the caller pointed it elsewhere."""
    given = read(progress["arguments"], selector.path)
    walking = progress["fetch"] is not None
    if paging.style not in ("page", "offset"):
        if given not in (None, "", "*", 0, "0", selector.schema.get("default")):
            return {**progress, "doubt": "mid_list"}
        opens_with_star = selector.says(r"[`'\"]\*[`'\"] (for|on|as|to) (the )?(first|start|initial)")
        return with_selector(progress, "*") if walking and opens_with_star and not given else progress
    first = detection.first_number(paging.style, selector) if paging.first_page is None else paging.first_page
    number = whole_number(given)
    # Whoever asks for page 1 without knowing where pages start means the first page.
    means_first = walking and paging.style == "page" and first is None and number == 1
    if given not in (None, "") and not means_first and (number is None or number > (first or 0)):
        return {**progress, "position": number or 0, "doubt": "mid_list"}
    position = first or 0
    progress = {**progress, "position": position, "from_zero": paging.style == "page" and position == 0}
    default_differs = selector.default not in (None, position)
    if not walking:
        return {**progress, "doubt": "mid_list"} if given is None and (selector.default or 0) > position else progress
    explicit = selector.required or default_differs or (given is not None and first is not None)
    return with_selector(progress, position if explicit else None)


def _mind_others(progress: Progress, others: list[tuple[Style, Parameter]]) -> Progress:
    plan = progress["plan"]
    for style, other in others:
        given = read(progress["arguments"], other.path)
        first = detection.first_number(style, other)
        means_first = style == "page" and first is None and whole_number(given) == 1
        if means_first and progress["fetch"] is not None and not other.required:
            progress = {**progress, "arguments": write(progress["arguments"], other.path, None)}
        elif given not in (None, "") and whole_number(given) not in (0, first or 0):
            progress = {**progress, "doubt": "mid_list"}
        if plan["style"] != "cursor" or progress["doubt"]:
            continue
        if style == "offset" and other.numeric:
            plan = {**plan, "spare_offset": list(other.path)}
        elif style == "page":
            kind: Literal["string", "number"] = "string" if other.textual else "number"
            plan = {**plan, "spare_page": SparePage(param=list(other.path), param_type=kind, first=first or 0)}
    return {**progress, "plan": plan}


def _with_fallbacks(progress: Progress, own_size: int | None, required: bool) -> Progress:
    plan, asked = progress["plan"], progress["size"] or 0
    if asked == own_size:
        return progress
    floor = max(own_size or 0, plan["least_size"])
    sizes = [] if plan["size_choices"] else [size for size in FALLBACK_SIZES if floor < size < asked]
    if required and not own_size:
        last = [size for size in LAST_SIZES if plan["least_size"] <= size < asked]
        return {**progress, "fallbacks": [*sizes, *last]}
    return {**progress, "fallbacks": [*sizes, own_size]}


ASSUMED_SIZE = 20
"""The page size that is halved where neither the request, the schema nor an earlier page tells it."""


def smaller(progress: Progress, *, too_large: bool = False) -> Progress | None:
    """The request to send in place of one that failed, or None if there is none left to try.

    With `too_large` the reply was too big to deliver, and the size is halved, on any page and down to the least that
    the tool takes. Without it the app refused the request, which only the size chosen for a first page can explain.
    """
    if too_large:
        return _halve(progress)
    if progress["pages"] or progress["fetch"] is None:
        return None
    if progress["fallbacks"]:
        size, *rest = progress["fallbacks"]
        return {**with_size(progress, size), "fallbacks": rest}
    # Only once no size is left to blame does a refusal of page 0 show that pages start at 1.
    if progress["from_zero"] and whole_number(read(progress["arguments"], progress["plan"]["param"])) == 0:
        return {**with_selector(progress, 1), "position": 1, "from_zero": False}
    return None


def _halve(progress: Progress) -> Progress | None:
    plan = progress["plan"]
    asked = progress["size"] or progress["widest"] or ASSUMED_SIZE
    # An app may send fewer than are asked for, and it is what it sends that must shrink.
    sent = min(asked, progress["widest"] or asked)
    size = max(sent // 2, plan["least_size"])
    if choices := plan["size_choices"]:
        size = max((choice for choice in choices if choice <= size), default=choices[0])
    if not plan["size_param"] or size >= asked:
        return None
    halved: Progress = {
        **with_size(progress, size),
        "shrunk": True,
        "widest": min(progress["widest"], size),
        "fallbacks": [each for each in progress["fallbacks"] if each and each < size],
    }
    if plan["style"] != "page" or (not progress["pages"] and progress["position"] <= 1):
        return halved
    # Where a walk began part-way, nothing tells how many items lie before its page.
    return None if progress["doubt"] == "mid_list" else _renumber(halved, size, sent)


def _renumber(progress: Progress, size: int, old_size: int) -> Progress:
    """Points at the smaller page that holds the first item not yet received. In doubt, it points earlier."""
    first = 0 if progress["from_zero"] else 1
    passed = min((progress["position"] - first) * old_size + progress.get("skip", 0), progress["count"])
    pages, skip = divmod(passed, size)
    return {**with_selector(progress, first + pages), "position": first + pages, "skip": skip}
