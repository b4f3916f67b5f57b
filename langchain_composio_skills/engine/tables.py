"""Keeps replies as results, and runs SQL over them.

| Step | Its result |
|---|---|
| A call | The reply; for a list, also the items of all its pages |
| A bulk call | A row for each request: `row`, `outcome`, `error`, `arguments` and `data` |
| A bulk read with `fetch` | The items of all its lists, each marked with `_row` and its row's columns, as `_name` |

A recipe's bulk read is kept in the last way even without `fetch`.
"""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from langchain_composio_skills.engine import once, transitions
from langchain_composio_skills.engine.catalog import Catalog
from langchain_composio_skills.engine.ledger import Ledger
from langchain_composio_skills.engine.records import Records, Results
from langchain_composio_skills.engine.services import Clock
from langchain_composio_skills.engine.steps import END, Bulk, Call, ListRead, OnResults, Request, WithSql
from langchain_composio_skills.engine.transitions import Selection
from langchain_composio_skills.limits import Limits
from langchain_composio_skills.paging import STOP_REASONS, Paging, Progress, advance
from langchain_composio_skills.paging.lists import holds_nothing
from langchain_composio_skills.paging.paths import read, write
from langchain_composio_skills.results import Result, query
from langchain_composio_skills.results.sql import parse
from langchain_composio_skills.schemas import ArgumentError
from langchain_composio_skills.text import Json, digest, leaves

_SQL_SECONDS = 20
_TOTALS = {"count", "sum", "total", "avg"}
_LOOKS_LIKE_A_PAGE_SIZE = 50
"""A model that sets `max_results` to 5 wants five. One that sets it to 100 is likely asking for a big page."""


class Pages(NamedTuple):
    """What one exchange brought of a list."""

    progress: Progress
    last_reply: Any
    items: list[Any] | None
    """None if the reply was not a list."""
    cut: str | None
    """A stop reason, if we must end the list before it ends."""


def select(step: WithSql, records: Records, limits: Limits, clock: Clock, timezone: str) -> Selection:
    """The rows of a step's SQL, and the results that they came from.

    A bulk call refuses rows from an incomplete list, unless it accepts them.
    """
    results = records.results.by_id
    ids = {id_: id_ for id_ in results} if step.tables is None else step.tables
    task, in_recipe = records.task, step.tables is not None
    started = datetime.fromtimestamp((in_recipe and task.get("now")) or task["key"]["started"], UTC)
    rows, names, optional = query(
        step.sql,
        {name: results[id_] for name, id_ in ids.items()},
        parameters=step.parameters,
        clock=(f"{started:%Y-%m-%d %H:%M:%S}", step.timezone if in_recipe else timezone),
        unattended=in_recipe,
        blanks_are_null=isinstance(step, Bulk) and not step.collect,
        seconds=max(1.0, min(_SQL_SECONDS, clock.left())),
        max_rows=limits.items,
        max_bytes=limits.bytes,
    )
    sources = [ids[name] for name in names]
    if isinstance(step, Bulk) and not step.accept_incomplete and (short := _incomplete(sources, records.results)):
        lists = "; ".join(f"{id_} is incomplete: {STOP_REASONS[reason]}" for id_, reason in short.items())
        raise ArgumentError(f"{lists}. Read the rest of it, or set accept_incomplete and tell the user.")
    if parse(step.sql).functions & _TOTALS:
        for each in _first_pages(sources, records.ledger):
            transitions.use_list(each)
    if step.once and step.items is not None:
        wanted = set(step.items)
        rows = [row for row, item in zip(rows, once.items_of(rows, step.once), strict=True) if item in wanted]
    return Selection(rows, sources, rely_on(sources, records), optional)


def _first_pages(sources: Sequence[str], ledger: Ledger) -> Iterator[ListRead]:
    """Lists behind these results that were cut by a size in the arguments, which may not have been meant as a limit."""
    for step in (ledger.steps[id_] for id_ in sources if id_ in ledger.steps):
        if isinstance(step, Call) and not step.fetch:
            yield from (each for each in ledger.lists.values() if each.step == step.id and each.stop_reason == "enough")
        elif isinstance(step, OnResults):
            yield from _first_pages(step.sources, ledger)


def rely_on(sources: list[str], records: Records) -> str | None:
    """Note that the task rests on the whole of these results. Gives a stop reason if they are less than whole."""
    ledger, results = records.ledger, records.results
    short = _incomplete(sources, results)
    for id_, reason in short.items():
        if id_ not in ledger.steps or ledger.steps[id_].origin:  # read before this task, or by another agent
            result, same_list = results.by_id[id_], results.facts[id_].get("filter", id_)
            count, tool = len(result["items"]), result["tool"]
            earlier = ListRead(id=id_, step=id_, tool=tool, turn=0, filter=same_list, count=count, stop_reason=reason)
            transitions.record_list(ledger, earlier)
    for each in ledger.lists.values():
        if each.step in short:
            transitions.use_list(each)
    is_first_items = any(results.by_id[id_].get("stop_reason") for id_ in sources)
    return "source_incomplete" if short else "enough" if is_first_items else None


def _incomplete(sources: list[str], results: Results) -> dict[str, str]:
    reasons = {id_: results.by_id[id_].get("stop_reason") for id_ in sources}
    return {id_: reason for id_, reason in reasons.items() if reason and reason != "enough"}


def keep_rows(step: WithSql, rows: list[Json], stop: str | None, results: Results) -> None:
    """Keep the rows that a query or a judging made."""
    result = Result(tool=step.label, data=None, items=rows, pages=1, complete=stop is None, stop_reason=stop)
    if any(results.by_id[id_].get("assumed") for id_ in step.sources):
        result["assumed"] = True
    results.keep(step.id, result, {"sql": step.sql})


def state_columns(id_: str, columns: dict[str, str], results: Results) -> None:
    if "items" in results.by_id[id_]:
        results.extend(id_, [], columns=columns)
    else:
        results.keep(id_, {**results.by_id[id_], "columns": columns}, results.facts[id_]["call"])


def keep_reply(step: Call, request: Request, data: Any, results: Results) -> None:
    """Keep a request's first reply."""
    if not isinstance(step, Bulk):
        if request.outcome == "ok" or (request.outcome == "unknown" and data):
            results.keep(step.id, Result(tool=step.tool, data=data), request.arguments)
        return
    if step.id not in results.by_id:
        empty = Result(tool=step.tool, data=None, items=[], pages=1, complete=False, stop_reason="interrupted")
        results.keep(step.id, empty, {"for_each": step.sql})
    if not request.columns:
        row: Json = {"row": _row_number(request), "outcome": request.outcome, "error": request.error}
        row |= {} if step.collect else {"arguments": request.arguments}
        results.extend(step.id, [{**row, "data": data}])


def keep_pages(step: Call, request: Request, pages: Pages, records: Records, catalog: Catalog, most: int) -> None:
    """Add a read's new items to its result, and say in the ledger how much of the list has been read."""
    if pages.items is None and _says_no_items(step, request, pages):
        pages = pages._replace(items=[], progress={**pages.progress, "complete": True, "stop_reason": None})
    ledger, results, progress = records.ledger, records.results, pages.progress
    known = request.id in ledger.lists
    list_expected = progress["fetch"] is not None and catalog.paging(step.tool) is not None
    if pages.items is None and not (known or list_expected or progress["stop_reason"] == "preview"):
        if request.columns:
            results.extend(step.id, [_marked(pages.last_reply, request)])
        transitions.turn_page(request, None)
        return

    items, same_list = pages.items or [], _filter(step, request, progress)
    if not isinstance(step, Bulk) and not known:
        results.keep(step.id, {**results.by_id[step.id], "items": []}, request.arguments)
        results.facts[step.id]["filter"] = same_list
    room = most - len(results.by_id[step.id]["items"]) if not isinstance(step, Bulk) or request.columns else len(items)
    reason = "item_limit" if len(items) > room else pages.cut
    over = progress["done"] or reason is not None
    reason = reason or (progress["stop_reason"] if over else "interrupted")
    if reason == "enough" and progress["fetch"] is None and progress["count"] >= _LOOKS_LIKE_A_PAGE_SIZE:
        reason = "one_page"
    if reason == "unconfirmed" and isinstance(step, Bulk) and progress["plan"]["style"] == "none":
        reason = "fills_limit"  # the table of a bulk call passes over lists that are merely unconfirmed
    if progress.get("assumed") and not (isinstance(step, Bulk) and not request.columns):
        results.extend(step.id, [], assumed=True)
    if not isinstance(step, Bulk):
        results.extend(step.id, items[:room], pages=progress["pages"], complete=reason is None, stop_reason=reason)
    elif request.columns:
        results.extend(step.id, [_marked(item, request) for item in items[:room]])

    start, end = _span(request, pages, reason, catalog.paging(step.tool)) if over else (None, None)
    so_far = ListRead(
        id=request.id,
        step=step.id,
        tool=step.tool,
        turn=step.turn,
        filter=same_list,
        count=progress["count"] - len(items[room:]),
        stop_reason=reason,
        start=start,
        end=end,
    )
    transitions.record_list(ledger, so_far)
    transitions.turn_page(request, None if over else progress)


def _says_no_items(step: Call, request: Request, pages: Pages) -> bool:
    """Whether a reply with no list is the one that the step takes for empty, or as a row's reply holds nothing."""
    if not pages.progress["done"] or pages.progress["stop_reason"] != "not_a_list":
        return False
    if step.empty and any(str(value).strip() == step.empty.strip() for _, value in leaves(pages.last_reply)):
        return True
    return bool(request.columns) and holds_nothing(pages.last_reply)


def close(step: Call, records: Records) -> Json:
    """Give a finished step's result its last form. Returns the fields of the step's `call_finished` event."""
    ledger, results = records.ledger, records.results
    requests = ledger.requests_of(step)
    wrong = next((request for request in requests if request.outcome not in ("ok", "repeat")), None)
    event: Json = {"id": step.id, "tool": step.tool, "outcome": "ok", "error": None}
    if not isinstance(step, Bulk) and (earlier := requests[0].repeat_of):
        event["repeat_of"], original = earlier, ledger.requests.get(earlier)
        if original and original.outcome == "ok" and original.step in results.by_id and "." not in earlier:
            results.keep(step.id, results.by_id[original.step], requests[0].arguments)
        elif original and original.outcome not in (None, "ok"):
            wrong = original
    event |= {"requests": len(requests)} if isinstance(step, Bulk) else {}
    if isinstance(step, Bulk) and step.id in results.by_id:
        _close_table(step, ledger, results)
    elif (result := results.by_id.get(step.id)) and "items" in result:
        event |= list_facts(result)
    return event | ({"outcome": wrong.outcome, "error": wrong.error} if wrong else {})


def list_facts(result: Result) -> Json:
    """What a `call_finished` event says of a list."""
    return {"items": len(result["items"]), **{key: result.get(key) for key in ("pages", "complete", "stop_reason")}}


def _close_table(step: Bulk, ledger: Ledger, results: Results) -> None:
    requests = ledger.requests_of(step)
    lists = [ledger.lists[request.id] for request in requests if request.id in ledger.lists]
    reason = step.source_stop
    # Nobody looks at a recipe's lists, so there one whose end is not confirmed is incomplete.
    passable = (None, "enough") if step.tables is not None else (None, "enough", "unconfirmed")
    if step.write:  # it lists every request, failed or not, so it is whole, and the safe source for a retry
        reason = None
    elif any(request.outcome != "ok" for request in requests):
        reason = "error"
    elif any(each.stop_reason not in passable for each in lists):
        reason = "source_incomplete"
    elif step.fetch and any(each.stop_reason == "enough" for each in lists):
        reason = reason or "enough"
    # Lists that were paged side by side, and rows that a person left out, are put back in the order of the rows.
    result, mark = results.by_id[step.id], "_row" if requests[0].columns else "row"
    if (items := sorted(result["items"], key=lambda item: item[mark])) != result["items"]:
        results.keep(step.id, {**result, "items": items}, results.facts[step.id]["call"])
    results.extend(step.id, [], complete=reason is None, stop_reason=reason)


def items_of(request: Request, results: Results) -> list[Any]:
    """The items that a request has brought so far, as the app gave them."""
    items = results.by_id[request.step]["items"] if request.outcome else []
    if not request.columns:
        return items
    marks = _marked({}, request)
    own = (item for item in items if item["_row"] == marks["_row"])
    return [{name: value for name, value in item.items() if name not in marks} for item in own]


def marked(item: Any, row: int, columns: Json) -> Json:
    marks = {"_row": row, **{f"_{name}": value for name, value in columns.items()}}
    return {**marks, **(item if isinstance(item, dict) else {"value": item}), "_row": row}


def _marked(item: Any, request: Request) -> Json:
    return marked(item, _row_number(request), request.columns or {})


def _row_number(request: Request) -> int:
    return int(request.id.partition(".")[2])


def _filter(step: Call, request: Request, progress: Progress) -> str:
    arguments = request.arguments
    for path in filter(None, (progress["plan"]["param"], progress["plan"]["size_param"])):
        arguments = write(arguments, path, None)
    return digest(step.tool, step.account, arguments)


def _span(request: Request, pages: Pages, reason: str | None, paging: Paging | None) -> tuple[str | None, str | None]:
    """`ListRead.start` and `end`. Where a tool does not say how its pages are numbered, the first is taken for 1."""
    start, end = _place(request.arguments, pages.progress), _next_place(request, pages, reason)
    is_guess = paging is not None and paging.style == "page" and paging.first_page is None
    if is_guess and start is None and end and end.startswith("1 "):
        end = f"2{end[1:]}"
    first = 1 if is_guess else (paging and paging.first_page) or 0
    return None if start and start.partition(" ")[0] in ("0", str(first)) else start, end


def _place(arguments: Json, progress: Progress) -> str | None:
    """The place in the list that these arguments ask for. A page's number means nothing without its size."""
    plan = progress["plan"]
    if (selector := read(arguments, plan["param"])) in (None, ""):
        return None
    return f"{selector} of size {read(arguments, plan['size_param'])}" if plan["style"] == "page" else str(selector)


def _next_place(request: Request, pages: Pages, reason: str | None) -> str | None:
    """Where to go on from, so that pages which are asked for one by one can add up to a whole list."""
    progress = pages.progress
    if progress["fetch"] is None and reason in ("one_page", "unconfirmed", "mid_list", "enough") and request.progress:
        progress = advance({**request.progress, "fetch": "all"}, pages.last_reply, set())[1]
    if reason == "item_limit":  # the page's last items were dropped, even if it was the last page
        return None
    if progress["done"]:
        return END if progress["stop_reason"] in (None, "mid_list") else None
    return _place(progress["arguments"], progress)
