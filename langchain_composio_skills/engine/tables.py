"""Keeps replies as results.

| Step | Its result |
|---|---|
| A call | The reply; for a list, also the items of all its pages |
| A bulk call | A row for each request: `row`, `outcome`, `error`, `arguments` and `data` |
| A bulk read with `fetch` | The items of all its lists, each marked with `_row` and its row's columns, as `_name` |

A recipe's bulk read is kept in the last way even without `fetch`.
"""

from typing import Any, NamedTuple

from langchain_composio_skills.engine.catalog import Catalog
from langchain_composio_skills.engine.ledger import END, Ledger, ListRead, Request, Step, is_bulk
from langchain_composio_skills.engine.records import Records
from langchain_composio_skills.engine.results import Results
from langchain_composio_skills.paging import Paging, Progress, advance
from langchain_composio_skills.paging.paths import read, write
from langchain_composio_skills.results import Result
from langchain_composio_skills.text import Json, digest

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


def keep_reply(step: Step, request: Request, data: Any, results: Results) -> None:
    """Keep a request's first reply."""
    if not is_bulk(step):
        if request["outcome"] == "ok" or (request["outcome"] == "unknown" and data):
            results.keep(step["id"], Result(tool=step["tool"], data=data), request["arguments"])
        return
    if step["id"] not in results.by_id:
        empty = Result(tool=step["tool"], data=None, items=[], pages=1, complete=False, stop_reason="interrupted")
        results.keep(step["id"], empty, {"for_each": step["sql"]})
    if "columns" not in request:
        row: Json = {"row": _row_number(request), "outcome": request["outcome"], "error": request["error"]}
        row |= {} if step.get("collect") else {"arguments": request["arguments"]}
        results.extend(step["id"], [{**row, "data": data}])


def keep_pages(step: Step, request: Request, pages: Pages, records: Records, catalog: Catalog, most: int) -> None:
    """Add a read's new items to its result, and say in the ledger how much of the list has been read."""
    ledger, results, progress = records.ledger, records.results, pages.progress
    known = request["id"] in ledger.lists
    list_expected = progress["fetch"] is not None and catalog.paging(step["tool"]) is not None
    if pages.items is None and not (known or list_expected or progress["stop_reason"] == "preview"):
        if "columns" in request:
            results.extend(step["id"], [_marked(pages.last_reply, request)])
        ledger.update_request(request, progress=None)
        return

    items, same_list = pages.items or [], _filter(step, request, progress)
    if not is_bulk(step) and not known:
        results.keep(step["id"], {**results.by_id[step["id"]], "items": []}, request["arguments"])
        results.facts[step["id"]]["filter"] = same_list
    room = most - len(results.by_id[step["id"]]["items"]) if not is_bulk(step) or "columns" in request else len(items)
    reason = "item_limit" if len(items) > room else pages.cut
    over = progress["done"] or reason is not None
    reason = reason or (progress["stop_reason"] if over else "interrupted")
    if reason == "enough" and progress["fetch"] is None and progress["count"] >= _LOOKS_LIKE_A_PAGE_SIZE:
        reason = "one_page"
    if not is_bulk(step):
        results.extend(step["id"], items[:room], pages=progress["pages"], complete=reason is None, stop_reason=reason)
    elif "columns" in request:
        results.extend(step["id"], [_marked(item, request) for item in items[:room]])

    count = progress["count"] - len(items[room:])
    entry = ListRead(
        id=request["id"],
        step=step["id"],
        tool=step["tool"],
        turn=step["turn"],
        filter=same_list,
        count=count,
        stop_reason=reason,
    )
    if over:
        entry["start"], entry["end"] = _span(request, pages, reason, catalog.paging(step["tool"]))
    ledger.put("lists", request["id"], entry)
    ledger.update_request(request, progress=None if over else progress)


def close(step: Step, records: Records) -> Json:
    """Give a finished step's result its last form. Returns the fields of the step's `call_finished` event."""
    ledger, results = records.ledger, records.results
    requests = ledger.requests_of(step)
    wrong = next((request for request in requests if request["outcome"] not in ("ok", "repeat")), None)
    event: Json = {"id": step["id"], "tool": step["tool"], "outcome": "ok", "error": None}
    if not is_bulk(step) and (earlier := requests[0].get("repeat_of")):
        event["repeat_of"], original = earlier, ledger.requests.get(earlier)
        if original and original.get("outcome") == "ok" and original["step"] in results.by_id and "." not in earlier:
            results.keep(step["id"], results.by_id[original["step"]], requests[0]["arguments"])
        elif original and original.get("outcome", "ok") != "ok":
            wrong = original
    event |= {"requests": len(requests)} if is_bulk(step) else {}
    if is_bulk(step) and step["id"] in results.by_id:
        _close_table(step, ledger, results)
    elif (result := results.by_id.get(step["id"])) and "items" in result:
        event |= {key: result.get(key) for key in ("pages", "complete", "stop_reason")} | {
            "items": len(result["items"])
        }
    return event | ({"outcome": wrong["outcome"], "error": wrong["error"]} if wrong else {})


def _close_table(step: Step, ledger: Ledger, results: Results) -> None:
    requests = ledger.requests_of(step)
    lists = [ledger.lists[request["id"]] for request in requests if request["id"] in ledger.lists]
    reason = step.get("source_stop")
    # Nobody looks at a recipe's lists, so there one whose end is not confirmed is incomplete.
    passable = (None, "enough") if "tables" in step else (None, "enough", "unconfirmed")
    if step["write"]:  # it lists every request, failed or not, so it is whole, and the safe source for a retry
        reason = None
    elif any(request["outcome"] != "ok" for request in requests):
        reason = "error"
    elif any(each["stop_reason"] not in passable for each in lists):
        reason = "source_incomplete"
    elif step.get("fetch") and any(each["stop_reason"] == "enough" for each in lists):
        reason = reason or "enough"
    # Lists that were paged side by side, and rows that a person left out, are put back in the order of the rows.
    result, mark = results.by_id[step["id"]], "_row" if "columns" in requests[0] else "row"
    if (items := sorted(result["items"], key=lambda item: item[mark])) != result["items"]:
        results.keep(step["id"], {**result, "items": items}, results.facts[step["id"]]["call"])
    results.extend(step["id"], [], complete=reason is None, stop_reason=reason)


def items_of(request: Request, results: Results) -> list[Any]:
    """The items that a request has brought so far, as the app gave them."""
    items = results.by_id[request["step"]]["items"] if "outcome" in request else []
    if "columns" not in request:
        return items
    marks = _marked({}, request)
    own = (item for item in items if item["_row"] == marks["_row"])
    return [{name: value for name, value in item.items() if name not in marks} for item in own]


def marked(item: Any, row: int, columns: Json) -> Json:
    marks = {"_row": row, **{f"_{name}": value for name, value in columns.items()}}
    return {**marks, **(item if isinstance(item, dict) else {"value": item}), "_row": row}


def _marked(item: Any, request: Request) -> Json:
    return marked(item, _row_number(request), request["columns"])


def _row_number(request: Request) -> int:
    return int(request["id"].partition(".")[2])


def _filter(step: Step, request: Request, progress: Progress) -> str:
    arguments = request["arguments"]
    for path in filter(None, (progress["plan"]["param"], progress["plan"]["size_param"])):
        arguments = write(arguments, path, None)
    return digest(step["tool"], step.get("account"), arguments)


def _span(request: Request, pages: Pages, reason: str | None, paging: Paging | None) -> tuple[str | None, str | None]:
    """`ListRead.start` and `end`. Where a tool does not say how its pages are numbered, the first is taken for 1."""
    start, end = _place(request["arguments"], pages.progress), _next_place(request, pages, reason)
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
    if (
        progress["fetch"] is None
        and reason in ("one_page", "unconfirmed", "mid_list", "enough")
        and request["progress"]
    ):
        progress = advance({**request["progress"], "fetch": "all"}, pages.last_reply, set())[1]
    if reason == "item_limit":  # the page's last items were dropped, even if it was the last page
        return None
    if progress["done"]:
        return END if progress["stop_reason"] in (None, "mid_list") else None
    return _place(progress["arguments"], progress)
