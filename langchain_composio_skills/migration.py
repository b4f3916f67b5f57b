"""Opens a thread that was saved in an earlier format.

Format 1 had no ledger. Its `skill_task` held the calls in progress as `pending`, and beside each entry of `skill_calls`
a `mark` with what the status needed to know. Its ledger is made here as stored JSON.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from langchain_composio_skills.engine import new_task
from langchain_composio_skills.engine.ledger import Entries
from langchain_composio_skills.engine.prepare import checked_arguments
from langchain_composio_skills.engine.records import FORMAT_VERSION
from langchain_composio_skills.engine.shortfalls import shortfall
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.paging import begin
from langchain_composio_skills.schemas import SchemaError, compile_schema, is_read
from langchain_composio_skills.text import Json, digest
from langchain_composio_skills.turn.chat import new_chat
from langchain_composio_skills.writes.worker import TaskKey

_UNFINISHED = "A part of the task was not done."
_OF_A_BULK_CALL = ("sql", "collect", "batch_size", "accept_incomplete", "rows")


def upgraded(state: Any) -> Any:
    """The state in today's format: the same object, if it is in that format already."""
    version = state.get("skill_thread", {}).get("version", FORMAT_VERSION)
    if version > FORMAT_VERSION:
        raise SetupError("This thread was saved by a newer langchain-composio-skills. Upgrade the package.")
    if version == FORMAT_VERSION:
        return state
    old, thread = state["skill_task"], {**state["skill_thread"], "version": FORMAT_VERSION}
    key = TaskKey(journal=old["journal"], origin=old["origin"], siblings=old["siblings"], job=old["origin"], started=0)
    task: Json = {name: old.get(name, value) for name, value in new_task(key, state["skill_thread"]).items()}
    task["turn"] = old["turns"]
    task["stop"] = old["stop"] and (old["stop"][0], shortfall("error", _UNFINISHED, old["stop"][1]))
    ledger = _ledger(old, thread, state.get("skill_calls") or [], state.get("skill_results") or {})
    handover = {"graph": old["worker"], "tasks": 1}
    new = {"thread": thread, "task": task, "ledger": ledger, "chat": _chat(old), "handover": handover}
    return {**state, **{f"skill_{name}": value for name, value in new.items()}}


def _chat(old: Json) -> Json:
    waiting = {call["reply_to"]: call["id"] for call in old["pending"] if call["reply_to"]}
    transcript = [
        {**entry, "role": entry["role"].replace("note", "notice")}
        | ({"awaits": {"step": waiting[entry["reply_to"]]}} if entry.get("reply_to") in waiting else {})
        for entry in old["transcript"]
    ]
    told = sum(bool(mark.get("recovered")) and not mark.get("accounted_for") for mark in old["marks"].values())
    kept = {name: old[name] for name in ("turns", "answer", "structured")}
    return {**new_chat(), **kept, "transcript": transcript, "notices": old["news"], "recovered": told}


def _ledger(old: Json, thread: Json, calls: list[Json], results: Mapping[str, Json]) -> Entries:
    pending, steps, requests = {call["id"]: call for call in old["pending"]}, {}, {}
    first = {call["id"].partition(".")[0]: call for call in reversed(calls)}
    schemas = {slug: tool.get("schema") for slug, tool in thread["tools"].items()}
    for id_ in sorted({*first, *pending}, key=lambda id_: int(id_[1:])):
        step = steps[id_] = (
            _pending_step(pending[id_], old) if id_ in pending else _closed_step(id_, first[id_], old["marks"])
        )
        if schema := schemas.get(step["tool"]):
            with suppress(SchemaError):
                step["checked"] = checked_arguments(compile_schema(schema), step["arguments"])
    for order, call in enumerate(calls, 1):
        step, mark = steps[call["id"].partition(".")[0]], old["marks"][call["id"]]
        request = _request(step, call["id"], call["arguments"], [mark["row"], mark["place"]] if "row" in mark else [])
        request |= {"key": mark["key"], "identity": mark["key"]} if mark["key"] else {}
        request |= {name: call[name] for name in ("outcome", "error", "log_id")}
        requests[call["id"]] = request | {"order": order, "cause": "jumped" if mark.get("jumped") else None}
    doubts = [request["key"] for request in requests.values() if request["outcome"] == "unknown"]
    for call in pending.values():
        _add_unsent(requests, steps[call["id"]], call, schemas.get(call["tool"]))
        steps[call["id"]] |= {"question": _question(call), "doubts_cleared": doubts if call.get("cleared") else []}
    for ruling in old["rulings"]:
        _apply_ruling(ruling, steps, [request for request in requests.values() if request["tool"] == ruling["tool"]])
    short = [call["tool"] for call in pending.values() if call.get("bulk", {}).get("short")]
    reasons = [*old["gaps"], *(f"{tool}: only one page was read per row." for tool in short)]
    gaps = [shortfall("error", _UNFINISHED, reason) for reason in reasons]
    lists = {id_: _list(id_, watch, results[id_]) for id_, watch in old["lists"].items()}
    return {"steps": steps, "requests": requests, "lists": lists, "gaps": {digest(gap): gap for gap in gaps}}


def _closed_step(id_: str, call: Json, marks: Json) -> Json:
    mark = marks[call["id"]]
    write = bool(mark["key"]) or (call["outcome"] not in ("ok", "failed") and not is_read(call["tool"]))
    step = {"id": id_, "tool": call["tool"], "arguments": call["arguments"], "turn": mark["turn"], "write": write}
    step |= {"sql": ""} if mark.get("bulk") else {}
    step |= {"collect": mark["array"]} if "array" in mark else {}
    step |= {"origin": "recovered"} if mark.get("recovered") and not mark.get("accounted_for") else {}
    return step | {"closed": True}


def _pending_step(call: Json, old: Json) -> Json:
    bulk = call.get("bulk", {})
    step = {"id": call["id"], "tool": call["tool"], "arguments": call["arguments"], "turn": old["turns"]}
    step |= {name: bulk[name] for name in _OF_A_BULK_CALL if bulk.get(name) is not None}
    step |= {name: call[name] for name in ("account", "approved") if name in call}
    step |= {"reference": call["reply_to"]} if call["reply_to"] else {}
    if call["stage"] != "new":
        admitted = call["stage"] in ("ready", "input")
        step |= {"write": call["write"], "admitted": admitted, "source_stop": bulk.get("stop_reason")}
    return step


def _add_unsent(requests: dict[str, Json], step: Json, call: Json, schema: Any) -> None:
    made = {request.get("key"): id_ for id_, request in requests.items() if request.get("outcome") == "ok"}
    for id_, arguments in call["requests"].items():
        asked = arguments if call["write"] or "bulk" in call else call["arguments"]
        request = requests[id_] = _request(step, id_, asked, call.get("rows", {}).get(id_, []))
        if earlier := made.get(request["identity"]):
            request |= {"outcome": "repeat", "order": len(requests), "repeat_of": earlier}
        elif not call["write"]:
            request["progress"] = begin(schema, arguments, None)
    if current := requests.get(_current(call)):
        current |= {name: call[name] for name in ("progress", "responses", "reconnects") if name in call}


def _current(call: Json) -> str:
    """The id of the request that was being sent."""
    return str(next(iter(call["requests"]), call["id"]))


def _question(call: Json) -> Json | None:
    by_stage: dict[str, Json] = {
        "ask": {"type": "approval", "requests": list(call["requests"])},
        "doubt": {"type": "outcome_unknown"},
        "input": {"type": "input_required", "request": _current(call)},
    }
    return {**call.get("question", {}), **by_stage[call["stage"]]} if call["stage"] in by_stage else None


def _request(step: Json, id_: str, arguments: Json, row: list[str]) -> Json:
    identity = digest(step["tool"], step.get("account"), arguments)
    request = {"id": id_, "step": step["id"], "tool": step["tool"], "arguments": arguments, "identity": identity}
    return request | {"row": row, "key": identity if step.get("write") else None}


def _list(id_: str, watch: Json, result: Json) -> Json:
    read = {"id": id_, "step": id_, "tool": result["tool"], "turn": watch["turn"], "filter": watch["filter"]}
    return read | {"count": len(result["items"]), "stop_reason": result["stop_reason"], "used": watch["queried"]}


def _apply_ruling(ruling: Json, steps: dict[str, Json], own: list[Json]) -> None:
    """A person's earlier answer. A rejection shows in the calls; an edit or a skip showed only here."""
    if ruling["targets"] == [{}] and not ruling["keys"]:
        for request in (request for request in own if request.get("outcome") == "unknown"):
            steps[request["step"]]["skipped"] = True
    elif ruling["text"].startswith("The user edited"):
        for request in [r for r in own if "edited_from" not in r and r.get("outcome", "ok") == "ok"][-1:]:
            request["edited_from"] = ruling["keys"][0]
