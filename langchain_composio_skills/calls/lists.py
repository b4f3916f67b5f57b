"""Keeps the reply of a read, and closes the call once its list has ended."""

from typing import Any

from langchain_composio_skills.calls import record
from langchain_composio_skills.model import transcript
from langchain_composio_skills.paging import Paging, Progress, advance, detect
from langchain_composio_skills.results import Result
from langchain_composio_skills.runtime.run import Run
from langchain_composio_skills.state import Call, Json, Watch
from langchain_composio_skills.writes.identity import digest

_LOOKS_LIKE_A_PAGE_SIZE = 50
"""A model that sets `max_results` to 5 wants five. One that sets it to 100 is likely asking for a big page."""


def keep_first_page(run: Run, call: Call, data: Any) -> None:
    """Store a read's reply, and leave the call to `paginate` if there are more pages to get."""
    items, call["progress"] = advance(call["progress"], data, set())
    result = Result(tool=call["tool"], data=data)
    list_expected = call["progress"]["fetch"] is not None and _paging(run, call) is not None
    if items is None and not list_expected and call["progress"]["stop_reason"] != "preview":
        run.keep(call["id"], result, call=call["arguments"])
        close(run, call)
        return
    run.keep(call["id"], {**result, "items": []}, call=call["arguments"])
    same_list = run.thread["results"][call["id"]]["filter"] = _filter(run, call)
    run.task["lists"][call["id"]] = Watch(filter=same_list, turn=run.task["turns"], queried=False)
    run.emit("page", id=call["id"], tool=call["tool"], page=1, items=call["progress"]["count"])
    keep_pages(run, call, items or [])


def keep_pages(run: Run, call: Call, items: list[Any], stop_reason: str | None = None) -> None:
    """Add items to the call's list, and end the call if the list has ended or `stop_reason` cuts it short."""
    progress = call["progress"]
    room = run.limits.items - len(run.results[call["id"]]["items"])
    reason = "item_limit" if len(items) > room else stop_reason or limit_reached(run, progress)
    over = progress["done"] or reason is not None
    reason = reason or (progress["stop_reason"] if over else "interrupted")
    if reason == "enough" and progress["fetch"] is None and progress["count"] >= _LOOKS_LIKE_A_PAGE_SIZE:
        reason = "one_page"
    run.extend(call["id"], items[:room], pages=progress["pages"], complete=reason is None, stop_reason=reason)
    call["stage"] = "paging"
    if over:
        close(run, call)


def limit_reached(run: Run, progress: Progress, more_bytes: int = 0) -> str | None:
    """The limit that forbids another page, if there is another."""
    reached = {
        "page_limit": progress["pages"] >= run.limits.pages,
        "item_limit": progress["count"] >= run.limits.items,
        "byte_limit": run.task["bytes"] + more_bytes > run.limits.bytes,
        "time_limit": run.seconds_left() <= 0,
    }
    return None if progress["done"] else next((reason for reason, hit in reached.items() if hit), None)


def close(run: Run, call: Call) -> None:
    result = run.results[call["id"]]
    extent: Json = {}
    if "items" in result:
        extent = {key: value for key, value in result.items() if key in ("pages", "complete", "stop_reason")}
        extent["items"] = len(result["items"])
    record.finished(run, call, **extent)
    record.close(run, call, transcript.view(run, call["id"]) if call["reply_to"] else "")


def _paging(run: Run, call: Call) -> Paging | None:
    return run.settings.paging.get(call["tool"]) or detect(run.thread["tools"][call["tool"]]["schema"])


def _filter(run: Run, call: Call) -> str:
    paging = _paging(run, call)
    position = (paging.param, paging.size_param) if paging else ()
    return digest(call["tool"], call.get("account"), {k: v for k, v in call["arguments"].items() if k not in position})
