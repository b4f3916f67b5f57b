"""How a tool pages: as a user states it, or as small detectors find it in the input schema, the least ambiguous first.

Names alone mislead (`offset` can be a token, `start` a date, `token` a credential), so a vague name needs support
from its type or description. Limits and bases, too, are more often in the description than in keywords.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, get_args

from langchain_composio_skills.paging.paths import snake, whole_number
from langchain_composio_skills.text import json_bytes

Style = Literal["cursor", "page", "offset", "last_id", "next_url", "none"]
Place = str | tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Paging:
    """How one tool pages. What is left out is worked out from the tool's schema and its replies.

    `_param` fields name arguments and `_path` fields name places in the reply. Both are dotted strings, or tuples
    of keys where a key has a dot in it: `("@odata.nextLink",)`.
    """

    style: Style
    """What `param` takes: a token, a page number, a number of items to skip, the last item's id, or a token found
    inside the next page's URL. `"none"` turns paging off."""
    param: Place | None = None
    """The argument that selects a page. Required unless `style` is `"none"`."""
    size_param: Place | None = None
    """The argument that sets the page size."""
    page_size: int | None = None
    """How many items to ask for at a time."""
    first_page: int | None = None
    """The number of the first page, or the offset of the first item: 0 or 1."""
    items_path: Place | None = None
    """The list."""
    next_path: Place | None = None
    """The next token, page number, offset or URL. Where it is absent or empty, the list has ended."""
    has_more_path: Place | None = None
    """A flag that is true while there is more. Names such as `isLast` and `done` are read the other way round."""
    total_path: Place | None = None
    """The exact number of items in the whole list."""

    def __post_init__(self) -> None:
        if self.style not in get_args(Style):
            raise ValueError(f"Paging style {self.style!r} is unknown; use one of {', '.join(get_args(Style))}.")
        if self.style == "none" and self.param is not None:
            raise ValueError("Paging style 'none' takes no param; remove it or choose another style.")
        if self.style != "none" and self.param is None:
            raise ValueError(f"Paging style {self.style!r} needs param, the argument that selects a page.")
        for name in ("param", "size_param", "items_path", "next_path", "has_more_path", "total_path"):
            place = getattr(self, name)
            if place is not None and not _is_place(place):
                raise ValueError(f"Paging {name} must be a dotted string or a tuple of keys, not {place!r}.")
        if self.page_size is not None and (type(self.page_size) is not int or self.page_size < 1):
            raise ValueError(f"Paging page_size must be a whole number from 1, not {self.page_size!r}.")
        if self.first_page is not None and (type(self.first_page) is not int or self.first_page not in (0, 1)):
            raise ValueError(f"Paging first_page must be 0 or 1, not {self.first_page!r}.")
        if self.first_page is not None and self.style not in ("page", "offset"):
            raise ValueError(f"Paging first_page is for the styles 'page' and 'offset'; remove it for {self.style!r}.")


def to_path(place: Place | None) -> list[str] | None:
    if place is None:
        return None
    return place.split(".") if isinstance(place, str) else list(place)


def _to_place(path: tuple[str, ...]) -> Place:
    return path if any("." in key for key in path) else ".".join(path)


def _is_place(place: object) -> bool:
    keys = to_path(place) if isinstance(place, str | tuple) else None
    return bool(keys and all(isinstance(key, str) and key for key in keys))


_HOLDER = re.compile(r"pag(e|ing|ination)(_(info|options|params))?|cursor|options|params|query|body|request|variables")
_NUMBER = r"(\d{1,3}(?:,\d{3})+|\d+)"
_MAXIMUM = re.compile(
    rf"(?:\b[01]|\(\d+) ?(?:-|\u2013|\.\.+|to|and) ?{_NUMBER}"
    rf"|(?:\bmax(?:imum)?(?: (?:allowed|value|limit|page size|of|is))*|up to|at most|exceed|capped at|<=|\u2264)"
    rf"[ :=`'(]*{_NUMBER}"
)
_MINIMUM = re.compile(r"\bmin(?:imum)?(?: (?:value|of|is))*[ :=]*(\d+)|\((\d+) ?- ?\d+\)")
_FROM = (
    r"\b(?:{0})[- ](?:based|index)|first page is `?(?:{0})\b"
    r"|(?:start|begin)\w* (?:at|from|with|is) (?:page |index )?`?(?:{0})\b"
)
_DEFAULT = re.compile(rf"default(?:s| value)?(?: is| to| of)?[ :=`'(]*{_NUMBER}")


@dataclass(frozen=True)
class Parameter:
    path: tuple[str, ...]
    schema: dict[str, Any]
    required: bool = False

    @property
    def name(self) -> str:
        return snake(self.path[-1])

    @property
    def description(self) -> str:
        return str(self.schema.get("description") or "")

    def named(self, pattern: str) -> bool:
        return re.fullmatch(pattern, self.name) is not None

    def says(self, pattern: str) -> bool:
        return re.search(pattern, self.description.lower()) is not None

    @property
    def types(self) -> set[str]:
        declared = self.schema.get("type")
        return {kind for kind in (declared if isinstance(declared, list) else [declared]) if isinstance(kind, str)}

    @property
    def numeric(self) -> bool:
        return bool(self.types & {"integer", "number"})

    @property
    def textual(self) -> bool:
        return "string" in self.types and not self.numeric

    @property
    def usable(self) -> bool:
        """Whether it takes a number or a token, and the app still heeds it."""
        takes_words_only = bool(self.schema.get("enum")) and not self.choices
        is_retired = self.says(r"^\W*deprecated|\bis (deprecated|ignored)|^not (used|supported)")
        return (self.numeric or self.textual or not self.types) and not takes_words_only and not is_retired

    @property
    def default(self) -> int | None:
        declared = whole_number(self.schema.get("default"))
        return self._described(_DEFAULT) if declared is None else declared

    @property
    def minimum(self) -> int | None:
        declared = self._bound("minimum", "exclusiveMinimum", 1)
        return self._described(_MINIMUM) if declared is None else declared

    @property
    def maximum(self) -> int | None:
        bounds = (self._bound("maximum", "exclusiveMaximum", -1), self._described(_MAXIMUM))
        return min((bound for bound in bounds if bound and bound > 0), default=None)

    @property
    def choices(self) -> list[int]:
        listed = self.schema.get("enum")
        return sorted(n for n in map(whole_number, listed if isinstance(listed, list) else []) if n)

    def _described(self, pattern: re.Pattern[str]) -> int | None:
        match = pattern.search(self.description.lower())
        return whole_number(match[match.lastindex or 0].replace(",", "")) if match else None

    def _bound(self, inclusive: str, exclusive: str, step: int) -> int | None:
        limit = whole_number(self.schema.get(exclusive))
        return whole_number(self.schema.get(inclusive)) if limit is None else limit + step


def parameters(schema: Any) -> list[Parameter]:
    """The top-level arguments, then those inside an object that holds paging or the whole request."""
    top = list(_properties(schema, schema, ()))
    holders = [parameter for parameter in top if _HOLDER.fullmatch(parameter.name)]
    return top + [inner for holder in holders for inner in _properties(holder.schema, schema, holder.path)]


def _properties(schema: Any, root: Any, path: tuple[str, ...]) -> Iterator[Parameter]:
    if isinstance(schema, dict) and isinstance(properties := schema.get("properties"), dict):
        required = schema.get("required")
        for key, declared in properties.items():
            if key and isinstance(key, str):
                yield Parameter((*path, key), _flatten(declared, root), isinstance(required, list) and key in required)


def _flatten(schema: Any, root: dict[str, Any], depth: int = 3) -> dict[str, Any]:
    """One schema out of a reference or a union, which is how optional arguments are often written."""
    if not isinstance(schema, dict) or not depth:
        return {}
    if isinstance(reference := schema.get("$ref"), str):
        target: Any = root
        for key in reference.split("/")[1:]:
            target = target.get(key) if isinstance(target, dict) else None
        return _flatten(target, root, depth - 1) | schema
    options = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")
    for option in options if isinstance(options, list) else []:
        if isinstance(option, dict) and option.get("type") != "null":
            return _flatten(option, root, depth - 1) | schema
    return schema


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


def _takes_token(parameter: Parameter) -> bool:
    return not parameter.numeric and parameter.default is None and parameter.says(_TOKEN)


def _last_id(parameter: Parameter) -> bool:
    if parameter.named(r"start(ing)?_after(\w*_id)?|after_(\w+_)?id|last_(seen_)?id|id_after"):
        return not parameter.says(rf"token|opaque|next_|{_TIME}") or parameter.says(_ITEM_ID)
    return False


def _id_as_cursor(parameter: Parameter) -> bool:
    is_cursor = _cursor(parameter) or _vague_cursor(parameter)
    return is_cursor and parameter.says(rf"{_ITEM_ID} of (the )?last|last \w+'s id\b")


def _cursor(parameter: Parameter) -> bool:
    return parameter.named(
        r"(\w+_)?cursor(_(id|mark|token|value|after))?|(\w+_)?(page|pagination|paging|next|continuation|skip|scroll"
        r"|offset|start|after|resume)_?(token|key)|continuation|marker|bookmark|scroll_(id|param)|page_info",
    )


def _disguised_cursor(parameter: Parameter) -> bool:
    is_for_paging = parameter.says(rf"{_PAGING}|offset token") and not parameter.says("page number")
    is_named = parameter.named(r"offset|page|start|from|(\w+_)?token|page_(id|offset)")
    return is_named and is_for_paging and _takes_token(parameter)


def _page(parameter: Parameter) -> bool:
    if parameter.says("^page size"):
        return False
    if parameter.named(r"(current_|pagination_|paging_)?page_?(number|num|no|nr|index|idx)?"):
        return not parameter.says(r"\b(pdf|url|slug|title|name of|id of)\b") or parameter.says("paginat|results")
    return parameter.named(r"offset|p|start_page") and parameter.says(r"^(the )?page (number|index)(?!.*range)")


def _offset(parameter: Parameter) -> bool:
    if parameter.named(r"((page|pagination|paging|sysparm|results?|start|query)_)?(offset|skip)|skip_count"):
        return not parameter.says(r"time ?zone|\butc\b|\bbytes?\b|character|seconds|minutes")
    if parameter.named(r"(page_)?(start|starting|from|first)(_?(at|index|position|row|record|result|from))?"):
        counts = parameter.says(
            r"paginat|offset|skip|index of the|-based index|(first|starting) (\w+ )?(item|result|record|element)"
        )
        return counts and not parameter.says(_TIME) and not _takes_token(parameter)
    return False


def _vague_cursor(parameter: Parameter) -> bool:
    if parameter.named(r"next(_page)?(_(link|url|uri|id))?"):
        return True
    if parameter.named(r"(page_|start_|starting_)?after"):
        return parameter.says(_PAGING) and not _anchor(parameter)
    return False


def _anchor(parameter: Parameter) -> bool:
    if parameter.named(r"(page_)?after|since|(since|max|from|start)_id"):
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
    return _detect(json_bytes(schema))


@lru_cache(maxsize=1024)  # asked of every bound tool on every turn
def _detect(schema: bytes) -> Paging | None:
    found = parameters(json.loads(schema))
    # `start_row` beside `end_row` is one edge of a range that the caller chose.
    edges = {each.name.replace("end_", "start_") for each in found if each.named("end_(row|index)")}
    usable = [each for each in found if each.usable and not _BACKWARDS.search(each.name) and each.name not in edges]
    for style, matches in _DETECTORS:
        if selector := next(filter(matches, usable), None):
            size = size_parameter(found)
            return Paging(
                style=style,
                param=_to_place(selector.path),
                size_param=_to_place(size.path) if size else None,
                page_size=big_page(size) if size else None,
                first_page=first_number(style, selector),
            )
    return None


def other_selectors(found: list[Parameter], chosen: Parameter) -> list[tuple[Style, Parameter]]:
    """The tool's other ways to pick a page, backwards ones included."""
    others: list[tuple[Style, Parameter]] = []
    for each in found:
        if each.path == chosen.path or not each.usable:
            continue
        style = next((style for style, matches in _DETECTORS if matches(each)), None)
        if style or ("before" in each.name and each.says(_PAGING)):
            others.append((style or "cursor", each))
    return others


def size_parameter(found: list[Parameter]) -> Parameter | None:
    usable = [each for each in found if each.usable and not each.says(_NOT_A_COUNT)]
    for pattern in _SIZE_NAMES:
        for each in usable:
            counts = each.numeric or each.default is not None or each.says("number|limit|size|per page")
            if each.named(pattern) and counts:
                return each
    return None


def big_page(size: Parameter) -> int:
    largest = max(size.choices, default=size.maximum or max(USUAL_PAGE_SIZE, size.default or 0))
    return min(largest, LARGEST_PAGE_SIZE)


def first_number(style: Style, selector: Parameter) -> int | None:
    """The number of the first page or item, where the schema tells."""
    if style not in ("page", "offset"):
        return None
    if selector.says(_FROM.format("0|zero")) and not selector.minimum:
        return 0
    if selector.says(_FROM.format("1|one")) or (style == "page" and selector.minimum == 1):
        return 1
    return selector.default if selector.default in (0, 1) else None


def is_ambiguous(style: Style, selector: Parameter) -> bool:
    """Whether replies must bear out the detected style before it is trusted."""
    if style == "cursor":
        return selector.says("header")
    may_be_token = selector.textual and selector.default is None and not selector.says("number|index|skip")
    may_count_pages = style == "offset" and selector.says(r"page offset|offset of the page|pages to skip")
    return may_be_token or (may_count_pages and not selector.says("item|record|element|row"))


_SMALL_NUMBERS = {"three": 3, "four": 4, "five": 5, "six": 6, "eight": 8, "ten": 10, "twenty": 20, "fifty": 50}
_CAP = re.compile(
    r"\b(?:at most|up to|no more than|(?:limit(?:ed)?|capped|truncated)(?: to| at| of| is)?|max(?:imum)?(?: of| is)?"
    r"|top|first|last|latest|newest|only(?: returns| shows| lists)?"
    r"|(?=\w+ (?:\w+ )?(?:most recent|latest|at most|max)))"
    rf"[ :.]*(?:the )?\b({_NUMBER}|{'|'.join(_SMALL_NUMBERS)})\b"
    r"(?! ?(?:[kmg]b|bytes?|char|sec|min|hours?|days?|weeks?|months?|years?|digits?|levels?|%))"
)
_OF_EACH_ITEM = re.compile(
    r"\beach (?!call|request|page|re(?:sponse|ply)|search|query)(?:\w+ ){0,2}(?:has|have|with) [^.;,]*"
)


def stated_caps(description: str) -> list[int]:
    """The numbers that may be the most items a tool gives, as in "returns at most 5 matches"."""
    numbers = (found[1].replace(",", "") for found in _CAP.finditer(_OF_EACH_ITEM.sub("", description.lower())))
    return [cap for number in numbers if (cap := _SMALL_NUMBERS.get(number) or int(number[:9])) > 1]


def hints_at_paging(found: list[Parameter]) -> bool:
    """Whether a tool that no detector matched may page all the same, so that its one reply proves little."""
    return any(each.says(_PAGING) or each.named(r"(\w+_)?(cursor|limit)|page|offset|skip|max_id") for each in found)
