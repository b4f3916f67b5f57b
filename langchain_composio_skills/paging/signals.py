"""Reads what a reply says around its list: the next token, a flag, totals, gaps, and whatever is left unexplained.

Only fields beside the list or in paging objects are believed; an object is one by its name, or by what it holds. The
unexplained matters because a reply without a token that we know is either the last page or one whose token has a name
that we do not know.

A tool that cannot page has answered in full unless its reply says otherwise. There a field with an everyday name is a
sign of more only if nothing explains it better: an order's `total` is a price, and a task's `done` is its state.
"""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import unquote

from langchain_composio_skills.paging.lists import is_record, own_fields
from langchain_composio_skills.paging.paths import Path, leaves, read, snake, squash, whole_number
from langchain_composio_skills.paging.progress import Plan, Progress

_HOLDER = re.compile(r"pag(e|ing|ination)|meta|link|cursor|next|info|additional|context|^(data|result|response)")
_NOT_NEXT = re.compile(r"(^|_)(prev|previous|before|sync|delta|self|first|current|csrf|access|refresh)(_|$)")
_NEXT = re.compile(
    r"(^|_)next(_?(page|records|results|batch))?(_?(token|cursor|offset|start|start_at|marker|key|id|number|after))?"
    r"(_?(link|url|uri|href))?$|(^|_)continuation(_token)?$"
)
_POSITION = re.compile(r"(end_|after_|last_)?cursor|after|(page|pagination|paging)_token|marker|bookmark|scroll_id")
_URL = re.compile(r"https?://|\S*\?\S+=")
_MORE = re.compile(r"(has|is)_?(more|next)(_\w+)?|more(_\w+)?|(is_)?truncated")
_LAST = re.compile(r"(is_)?last(_page)?|done|end_of_\w+|no_more\w*")
_TOTAL = re.compile(
    r"total(_?(count|results?|items|size|entries|records|elements|rows|hits|found|value))?(_count)?|odata_count|nb_hits|num_found"
)
_PAGES = re.compile(r"(total|num|nb|number_of)_pages?(_count)?|pages|last_page")
_TROUBLE = re.compile(r"errors?|error_(?!rate|margin|bars?)\w+|incomplete_(results|search)|timed_out")
_SUSPECT = re.compile(r"next|cursor|token|continu|marker|scroll|more|resum|remaining|after|last_(id|key|evaluated)")
_SURE_TOKEN = re.compile(r"(next|resum|scroll|skip|continu|pag)[a-z]*_(page_)?(token|cursor)|last_evaluated")
_ON_AN_EMPTY_PAGE = re.compile(r"kind|etag|object|ok|success(ful)?|request_id|count|limit|offset|\w*page\w*")
_HARMLESS = re.compile(
    r"(\w+_)?(kind|etag|object|type|status|id|time_zone|role|context|version|code|summary|description|query|name"
    r"|title|range|dimension|updated|expand|order|sort|message|url|href|warning)"
)


class Field(NamedTuple):
    path: tuple[str, ...]
    name: str
    value: Any


@dataclass(frozen=True, kw_only=True)
class Signals:
    next: Field | None
    """Where the reply names the next page, even if it is empty there."""
    promised: bool
    """`next` is named as the next page, not merely as a position, which a last page has too."""
    token: Any
    """What `next` gives to send, taken out of its URL if need be."""
    more: bool | None
    total: int | None
    total_pages: int | None
    trouble: bool
    unexplained: bool

    @property
    def points_on(self) -> bool:
        return self.next is not None and not is_blank(self.next.value)


def is_blank(value: Any) -> bool:
    return not value or value in ("0", "-1", -1, "null", "None")


def read_signals(progress: Progress, data: Any, list_path: Path) -> Signals:
    fields = _fields(data, list_path)
    if progress["plan"]["style"] == "none" and not progress["plan"]["next_path"]:
        fields = [field for field in fields if not _is_lookalike(field, data, list_path)]
    near = [field for field in fields if _is_near(field.path, list_path)]
    if not any(_names_token(progress, field) for field in near):
        near += _in_unnamed_holders(progress, data, [field for field in fields if not _is_near(field.path, list_path)])
    promised, chosen = _next(progress, fields, near)
    more = _more(progress, data, near)
    goes_on = bool(more or (promised and chosen and not is_blank(chosen.value)))
    return Signals(
        next=chosen,
        promised=promised,
        token=_token(progress, chosen.value) if chosen else None,
        more=more,
        total=_total(progress, data, near, list_path),
        total_pages=max(_numbers(near, _PAGES), default=None),
        trouble=any(map(_is_trouble, near)) or admits_gaps(data, list_path, progress["arguments"], goes_on=goes_on),
        unexplained=any(_is_unexplained(field, progress) for field in fields if field is not chosen),
    )


def is_bare(data: Any) -> bool:
    """Whether a reply with no list is an empty page that leaves its list out, rather than something else."""
    known = (_NEXT, _POSITION, _MORE, _LAST, _TOTAL, _PAGES, _NOT_NEXT)
    fields = _fields(data, ())
    content = [field for field in fields if field.value and not any(pattern.search(field.name) for pattern in known)]
    is_plain = all(_ON_AN_EMPTY_PAGE.fullmatch(field.name) for field in content)
    return isinstance(data, dict) and is_plain and not any(map(_is_trouble, fields))


def _fields(data: Any, list_path: Path) -> list[Field]:
    fields = []
    for path, value in leaves(data):
        if not path or path == tuple(list_path):
            continue
        name = snake(path[-1])
        if name.endswith("links") and isinstance(value, list):
            links = [link for link in value if isinstance(link, dict) and link.get("rel") == "next"]
            fields += [Field(path, "next", link.get("href") or link.get("url")) for link in links]
            continue
        parent = snake(path[-2]) if len(path) > 1 else ""
        if parent in ("next", "next_page", "prev", "previous", "prev_page", "self", "first", "total"):
            name = f"{parent}_{name}"
        fields.append(Field(path, name, value))
    return fields


def _is_near(path: Path, list_path: Path) -> bool:
    holders = [key for depth, key in enumerate(path[:-1], 1) if tuple(path[:depth]) != tuple(list_path[:depth])]
    return all(_HOLDER.search(snake(key)) or key == "total" for key in holders)


def _is_asked_for(plan: Plan, name: str) -> bool:
    """Whether a reply's field is named like the argument that selects a page, or in its description."""
    return squash(name) in (*map(squash, (plan["param"] or [])[-1:]), *plan["token_names"])


def _names_token(progress: Progress, field: Field) -> bool:
    plan = progress["plan"]
    is_asked_for = plan["style"] == "cursor" and _is_asked_for(plan, field.name)
    named = _NEXT.search(field.name) or (plan["style"] != "none" and _POSITION.fullmatch(field.name))
    return bool(named or is_asked_for) and not _NOT_NEXT.search(field.name)


def _in_unnamed_holders(progress: Progress, data: Any, far: list[Field]) -> list[Field]:
    """The fields of objects that hold a token or a flag, unless it could be about a record or a list of their own."""
    holders = {
        field.path[:-1] for field in far if _names_token(progress, field) or re.match("has_(more|next)", field.name)
    }
    holders = {path for path in holders if not _is_about_another(data, path)}
    return [field for field in far if field.path[:-1] in holders]


def _is_about_another(data: Any, path: Path) -> bool:
    holder = read(data, path)
    if any(snake(key) in ("id", "name", "title") for key in holder):
        return True
    # `comments.pageInfo` is about `comments.nodes`.
    owner = read(data, path[:-1]) if len(path) > 1 and _HOLDER.search(snake(path[-1])) else holder
    return any(isinstance(value, list) and value for value in owner.values())


def _next(progress: Progress, fields: list[Field], near: list[Field]) -> tuple[bool, Field | None]:
    plan = progress["plan"]
    if plan["next_path"]:
        return True, next((field for field in fields if list(field.path) == plan["next_path"]), None)
    usable = [field for field in near if not isinstance(field.value, bool) and not _NOT_NEXT.search(field.name)]
    promises = [field for field in usable if _NEXT.search(field.name)]
    if plan["style"] in ("page", "offset"):
        promises = [field for field in promises if not re.search("cursor|token", field.name)]
        positions = []
    else:
        positions = [field for field in usable if _POSITION.fullmatch(field.name) or _is_asked_for(plan, field.name)]

    def rank(field: Field) -> tuple[bool, ...]:
        named = _is_asked_for(plan, field.path[-1])
        sendable = _token(progress, field.value) is not None
        return sendable, not is_blank(field.value), named, bool(re.search("cursor|token", field.name))

    best = max(promises, key=rank, default=None)
    position = max(positions, key=rank, default=None)
    if best is None:
        return False, position
    if position and _token(progress, best.value) is None and _token(progress, position.value) is not None:
        return not is_blank(best.value), position
    return True, best


def _token(progress: Progress, value: Any) -> Any:
    param = progress["plan"]["param"]
    if not param or is_blank(value) or not isinstance(value, str | int | float):
        return None
    if not isinstance(value, str) or not _URL.match(value) or progress["plan"]["takes_url"]:
        return value
    # Not parse_qs, which would turn the + of a base64 token into a space.
    query = {squash(unquote(key)): unquote(text) for key, text in re.findall(r"[?&]([^=&#]+)=([^&#]+)", value)}
    for name in (squash("_".join(param)), squash(param[-1])):
        if name in query:
            return query[name]
    tokens = [text for key, text in query.items() if re.search(r"cursor|(page|skip|next)token|after$|pageinfo", key)]
    return tokens[0] if len(tokens) == 1 and progress["plan"]["style"] not in ("page", "offset") else None


def _more(progress: Progress, data: Any, near: list[Field]) -> bool | None:
    if stated := progress["plan"]["has_more_path"]:
        flag = _flag(read(data, stated))
        return None if flag is None else flag != bool(_LAST.fullmatch(snake(stated[-1])))
    votes = []
    for field in near:
        flag = _flag(field.value)
        if flag is None or _NOT_NEXT.search(field.name):
            continue
        if _MORE.fullmatch(field.name) or (isinstance(field.value, bool) and _NEXT.fullmatch(field.name)):
            # "Not truncated" can be about this reply alone, so it does not end a list.
            votes += [flag] if flag or "truncated" not in field.name else []
        elif _LAST.fullmatch(field.name) and isinstance(field.value, bool):
            votes.append(not flag)
    return any(votes) if votes else None


def _flag(value: Any) -> bool | None:
    return {"true": True, "1": True, "false": False, "0": False}.get(str(value).lower())


def _total(progress: Progress, data: Any, near: list[Field], list_path: Path) -> int | None:
    if stated := progress["plan"]["total_path"]:
        return whole_number(read(data, stated))
    noun = re.escape(snake(list_path[-1])) if list_path else "items"
    totals = _numbers(near, _TOTAL) or _numbers(near, re.compile(rf"total_{noun}"))
    # `count` is the total, the length of this page, or an echo of the size asked for.
    counts = [count for count in _numbers(near, re.compile("count")) if count != progress["size"]]
    return max(totals or counts, default=None)


def _numbers(fields: list[Field], name: re.Pattern[str]) -> list[int]:
    numbers = (whole_number(field.value) for field in fields if name.fullmatch(field.name))
    return [number for number in numbers if number is not None and number >= 0]


def _is_trouble(field: Field) -> bool:
    if field.name in ("ok", "success", "successful"):
        return field.value is False
    in_error = any(_TROUBLE.fullmatch(snake(key)) for key in field.path)
    return in_error and not is_blank(field.value)


def _is_unexplained(field: Field, progress: Progress) -> bool:
    if is_blank(field.value) or _NOT_NEXT.search(field.name):
        return False
    if progress["plan"]["style"] == "none":
        return _SURE_TOKEN.search(snake("_".join(field.path))) is not None
    if _SUSPECT.search(snake("_".join(field.path))):
        return True
    opaque = isinstance(field.value, str) and not re.search(r"\s|^\d{4}-\d\d-\d\d|^\d{1,4}$", field.value)
    return opaque and not _HARMLESS.fullmatch(field.name) and field.value not in progress["arguments"].values()


_EVERYDAY = re.compile(r"(\w+_)?next(_(id|number|key|start|start_at))?|after|marker|bookmark|done|last|pages")
_PAGING_OBJECT = re.compile(r"pag(e|ing|ination)|cursor|links|meta")
_PROSE = re.compile(r"\s|^\d{4}-\d\d-\d\d|^\d\d?:\d\d")
_BILL = re.compile(
    r"currency(_\w+)?|sub_?total|tax(es)?|shipping|discount|tip|(order|invoice|cart|receipt|bill)_(id|number|no)"
)
_PRICE = re.compile(r"(\w+_)?(price|amount|cost)(_\w+)?")
_QUANTITY = re.compile(r"quantity|qty")
_PAGE_PLACE = re.compile(r"page|per_page|page_size|limit|offset|skip")


def _is_lookalike(field: Field, data: Any, list_path: Path) -> bool:
    """Whether a field is the app's own data, though its name could be about paging."""
    path, name = field.path, field.name
    if any(_PAGING_OBJECT.search(snake(key)) for key in path[:-1]):
        return False
    value = read(data, path)
    if name.startswith("total") or name == "count":
        items = [item for item in read(data, list_path) or () if isinstance(item, dict)]
        return _is_sum(value, items) or (name in ("total", "total_value") and _is_price(data, path, items))
    if not _EVERYDAY.fullmatch(name) or isinstance(value, list) or _URL.match(str(value)):
        return False
    others = [other for other in own_fields(data) if other != snake(path[-1])]
    return bool(_PROSE.search(str(value)) or (others and not _states_position(data)))


def _states_position(holder: dict[str, Any]) -> bool:
    return any(_PAGE_PLACE.fullmatch(snake(key)) for key in holder)


def _is_price(data: Any, path: Path, items: list[dict[str, Any]]) -> bool:
    holder = read(data, path[:-1])
    if _states_position(holder):
        return False
    is_named_a_bill = len(path) > 1 and snake(path[-2]) in ("order", "cart", "invoice")
    if is_named_a_bill or any(_BILL.fullmatch(snake(key)) for key in holder):
        return True
    names = {snake(key) for item in items for key in item}
    if not any(_PRICE.fullmatch(name) for name in names):
        return False
    return isinstance(read(data, path), float) or any(_QUANTITY.fullmatch(name) for name in names)


def _is_sum(total: Any, items: list[dict[str, Any]]) -> bool:
    """Whether a total adds up one of the items' fields, such as their prices, hours or bytes."""
    if not items or not _is_number(total) or total == len(items):
        return False
    columns: Iterator[list[Any]] = (
        [item.get(key) for item in items] for key in items[0] if not re.search("id$|index|number|rank", snake(key))
    )
    return any(all(map(_is_number, column)) and math.isclose(sum(column), total) for column in columns)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 2**63


_OF_RESULTS = r"(_(results?|search|data|response|list|success|failure|reason|details))?"
_INCOMPLETE = re.compile(rf"(\w+_)?(incomplete|partial){_OF_RESULTS}|(\w+_)?timed_out|terminated_early")
_CAPPED = re.compile(
    r"(\w+_)?(truncated|capped)(_\w+)?|(\w+_)?(limit|cap|max_results)_(reached|exceeded|hit)"
    r"|(reached|exceeded|hit)_(\w+_)?limit|too_many_results"
)
_COMPLETE = re.compile(r"(is_|results?_|search_|data_)?(complete|exhaustive)")
_STATUS = re.compile(r"(\w+_)?(type|status|state|code|reason|outcome|completeness)")
_NOTICE = re.compile(r"(\w+_)?(warnings?|notices?|notes?)|message|warning_\w+")
_ADMISSION = re.compile(r"(?<!not )\b(truncated|(may be|are|is) incomplete|(partial|incomplete) (results|data|list))")
_ECHO = re.compile(r"filters?|query|params|parameters|arguments|criteria|facets|aggregations|counts")


def admits_gaps(data: Any, list_path: Path, arguments: Mapping[str, Any], *, goes_on: bool) -> bool:
    """Whether the reply says that items are missing.

    Many apps call every page but the last "truncated", so that word is no admission while the list `goes_on`.
    """
    sent = [value for value in arguments.values() if isinstance(value, str) and value not in ("true", "false")]
    for name, value, in_record in _remarks(data, tuple(list_path)):
        claim = "" if value in sent else _claim(name, value, in_record)
        if _INCOMPLETE.fullmatch(claim) or (_CAPPED.fullmatch(claim) and not goes_on):
            return True
    return False


def _claim(name: str, value: Any, in_record: bool) -> str:
    """What a field asserts about the reply, as a name: `partial: true` and `status: "PARTIAL"` both give `partial`."""
    if value is True or value == "true":
        return name
    if value is False or value == "false":
        return "truncated" if _COMPLETE.fullmatch(name) and not in_record else ""
    if not isinstance(value, str) or not value or (in_record and "_" not in name):
        return ""
    if re.fullmatch(r"(incomplete|truncat\w+)_reason", name):
        return name.replace("truncation", "truncated")
    if _NOTICE.fullmatch(name) and _ADMISSION.search(value.lower()):
        return "truncated"
    return snake(value) if (_STATUS.fullmatch(name) or _NOTICE.fullmatch(name)) and len(value) < 60 else ""


def _remarks(data: Any, list_path: tuple[str, ...]) -> Iterator[tuple[str, Any, bool]]:
    """Each plain value outside the items: its name, itself, and whether it describes a record and not the reply."""
    pending: list[tuple[tuple[str, ...], Any, bool]] = [((), data, False)]
    while pending:
        path, value, in_record = pending.pop()
        name = snake(path[-1]) if path else ""
        if isinstance(value, dict):
            record = is_record(value) and not _STATUS.fullmatch(name) and not _NOTICE.fullmatch(name)
            if not _ECHO.fullmatch(name) or path == list_path[: len(path)]:
                pending += [((*path, key), child, record) for key, child in value.items()]
        elif isinstance(value, list):
            if path != list_path and _NOTICE.fullmatch(name):
                pending += [(path, member, in_record) for member in value]
        else:
            yield name, value, in_record
