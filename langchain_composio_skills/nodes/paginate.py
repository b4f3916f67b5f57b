"""`paginate`: follows pages without the model, several per step, so that a killed run resumes near where it was."""

import threading
import uuid
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache

from langchain_composio_skills.calls import lists
from langchain_composio_skills.calls.detours import take_detour
from langchain_composio_skills.calls.send import send
from langchain_composio_skills.gateway import Reply
from langchain_composio_skills.nodes.call_tools import stop_if_blocked
from langchain_composio_skills.paging import advance, identities
from langchain_composio_skills.results import fence
from langchain_composio_skills.runtime.run import Run, size
from langchain_composio_skills.runtime.tracing import span
from langchain_composio_skills.state import Call, Json
from langchain_composio_skills.threads import concurrently

_PAGES_PER_STEP = 25

_seen: LRUCache[str, set[int]] = LRUCache(8)
"""The items of lists in progress, by `Call.walk`, so that a step need not hash them all again."""
_seen_lock = threading.Lock()


@dataclass
class _Gathered:
    items: list[Any] = field(default_factory=list)
    bytes: int = 0


def paginate(run: Run) -> str:
    calls = [call for call in run.task["pending"] if call["stage"] == "paging"]
    gathered = {call["id"]: _Gathered() for call in calls}
    detoured = False
    try:
        replies = concurrently(lambda call: _traced_pages(run, call, gathered[call["id"]]), calls)
    finally:  # whatever ended the step, what came is kept
        for call in calls:
            run.task["bytes"] += gathered[call["id"]].bytes
            lists.keep_pages(run, call, gathered[call["id"]].items)
    for call, reply in zip(calls, replies, strict=True):
        if take_detour(run, call, reply):
            detoured = True
        elif reply.kind != "ok":
            call["note"] = f"Page {call['progress']['pages'] + 1} failed: {fence(reply.error or '')}"
            lists.keep_pages(run, call, [], "error")
            next(entry for entry in run.calls if entry["id"] == call["id"])["error"] = reply.error
    stop_if_blocked(replies)
    more = any(call["stage"] == "paging" for call in run.task["pending"])
    return "paginate" if more and not detoured else "execute_steps"


def _traced_pages(run: Run, call: Call, gathered: _Gathered) -> Reply:
    def describe(_: Reply) -> Json:
        progress = call["progress"]
        return {"pages": progress["pages"], "items": progress["count"], "complete": progress["complete"]}

    return span(run.config, call["tool"], call["progress"]["arguments"], lambda: _pages(run, call, gathered), describe)


def _pages(run: Run, call: Call, gathered: _Gathered) -> Reply:
    """Get one step's pages, and give the last reply."""
    with _seen_lock:
        seen = _seen.pop(call.get("walk", ""), None)
    seen = seen or identities(call["progress"], run.results[call["id"]]["items"])
    for _ in range(_PAGES_PER_STEP):
        reply = send(run, call, call["progress"]["arguments"])
        if reply.kind != "ok":
            break
        call.pop("responses", None)
        items, progress = advance(call["progress"], reply.data, seen)
        call["progress"] = progress
        gathered.items += items or ()
        gathered.bytes += size(reply.data)
        run.emit("page", id=call["id"], tool=call["tool"], page=progress["pages"], items=progress["count"])
        if progress["done"] or lists.limit_reached(run, progress, gathered.bytes) or run.step_is_over():
            break
    if not call["progress"]["done"]:
        call["walk"] = uuid.uuid4().hex
        with _seen_lock:
            _seen[call["walk"]] = seen
    return reply
