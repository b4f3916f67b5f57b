"""Opens a thread that was saved in an earlier format.

Format 1 had no ledger. Its `skill_task` held the calls in progress as `pending`, and beside each entry of `skill_calls`
a `mark` with what the status needed to know. The journal's format has not changed.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from langchain_composio_skills.engine import new_task
from langchain_composio_skills.engine.ledger import Ledger, Request, Step
from langchain_composio_skills.engine.prepare import checked_arguments
from langchain_composio_skills.engine.records import FORMAT_VERSION
from langchain_composio_skills.engine.shortfalls import shortfall
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.model.transcript import new_chat
from langchain_composio_skills.paging import begin
from langchain_composio_skills.schemas import SchemaError, compile_schema, is_read
from langchain_composio_skills.text import Json
from langchain_composio_skills.writes.worker import TaskKey

_UNFINISHED = "A part of the task was not done."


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
    task["turn"], task["stop"] = (
        old["turns"],
        old["stop"] and (old["stop"][0], shortfall("error", _UNFINISHED, old["stop"][1])),
    )
    ledger = _ledger(old, thread, state.get("skill_calls") or [], state.get("skill_results") or {})
    handover = {"graph": old["worker"], "worker": None, "tasks": 1}
    new = {"thread": thread, "task": task, "ledger": ledger.changes, "chat": _chat(old), "handover": handover}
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


def _ledger(old: Json, thread: Json, calls: list[Json], results: Mapping[str, Json]) -> Ledger:
    ledger, pending = Ledger(), {call["id"]: call for call in old["pending"]}
    first = {call["id"].partition(".")[0]: call for call in reversed(calls)}
    for id_ in sorted({*first, *pending}, key=lambda id_: int(id_[1:])):
        step = _pending_step(pending[id_], old) if id_ in pending else _closed_step(id_, first[id_], old["marks"])
        schema = thread["tools"].get(step["tool"], {}).get("schema")
        with suppress(SchemaError):
            step["checked"] = checked_arguments(compile_schema(schema), step["arguments"]) if schema else {}
        ledger.update_step(step)
    for call in calls:
        step, mark = ledger.steps[call["id"].partition(".")[0]], old["marks"][call["id"]]
        request = _request(
            ledger, step, call["id"], call["arguments"], [mark["row"], mark["place"]] if "row" in mark else None
        )
        if mark["key"]:
            ledger.update_request(request, key=mark["key"], identity=mark["key"])
        ledger.settle(
            request,
            call["outcome"],
            call["error"],
            log_id=call["log_id"],
            cause="jumped" if mark.get("jumped") else None,
        )
    doubts = [request["key"] for request in ledger.requests.values() if request["outcome"] == "unknown"]
    for call in pending.values():
        _add_unsent(ledger, call, thread["tools"].get(call["tool"], {}).get("schema"), doubts)
    for id_, watch in old["lists"].items():
        result = results[id_]
        read = {
            "id": id_,
            "step": id_,
            "tool": result["tool"],
            "count": len(result["items"]),
            "stop_reason": result["stop_reason"],
        }
        ledger.put("lists", id_, {**read, "turn": watch["turn"], "filter": watch["filter"], "used": watch["queried"]})
    for ruling in old["rulings"]:
        _apply_ruling(ledger, ruling)
    short = [
        f"{call['tool']}: only one page was read per row."
        for call in pending.values()
        if call.get("bulk", {}).get("short")
    ]
    for gap in [*old["gaps"], *short]:
        ledger.add_gap(shortfall("error", _UNFINISHED, gap))
    return ledger


def _closed_step(id_: str, call: Json, marks: Json) -> Step:
    mark = marks[call["id"]]
    write = bool(mark["key"]) or (call["outcome"] not in ("ok", "failed") and not is_read(call["tool"]))
    step = Step(id=id_, tool=call["tool"], arguments=call["arguments"], turn=mark["turn"], write=write, closed=True)
    step |= Step(sql="") if mark.get("bulk") else Step()
    step |= Step(collect=mark["array"]) if "array" in mark else Step()
    return step | (Step(origin="recovered") if mark.get("recovered") and not mark.get("accounted_for") else Step())


def _pending_step(call: Json, old: Json) -> Step:
    bulk = call.get("bulk", {})
    known: Any = {
        name: bulk[name]
        for name in ("sql", "collect", "batch_size", "accept_incomplete", "rows")
        if bulk.get(name) is not None
    }
    known |= {name: call[name] for name in ("account", "approved") if name in call}
    known |= {"reference": call["reply_to"]} if call["reply_to"] else {}
    if call["stage"] != "new":
        admitted = call["stage"] in ("ready", "input")
        known |= {"write": call["write"], "admitted": admitted, "source_stop": bulk.get("stop_reason")}
    step: Step = {"id": call["id"], "tool": call["tool"], "arguments": call["arguments"], "turn": old["turns"]} | known
    return step


def _add_unsent(ledger: Ledger, call: Json, schema: Any, doubts: list[str | None]) -> None:
    step = ledger.steps[call["id"]]
    made = {request.get("key"): request["id"] for request in ledger.requests.values() if request.get("outcome") == "ok"}
    for id_, arguments in call["requests"].items():
        asked = arguments if call["write"] or "bulk" in call else call["arguments"]
        request = _request(ledger, step, id_, asked, call.get("rows", {}).get(id_))
        if earlier := made.get(request["identity"]):
            ledger.settle(request, "repeat", repeat_of=earlier)
        elif not call["write"]:
            ledger.update_request(request, progress=begin(schema, arguments, None))
    current = next(iter(call["requests"]), call["id"])
    if current in ledger.requests:
        ledger.update_request(
            ledger.requests[current], **{k: call[k] for k in ("progress", "responses", "reconnects") if k in call}
        )
    asked = call.get("question", {})
    question = {
        "ask": {"type": "approval", "requests": list(call["requests"])},
        "doubt": {"type": "outcome_unknown"},
        "input": {"type": "input_required", "request": current},
    }.get(call["stage"])
    ledger.update_step(
        step, question=question and asked | question, doubts_cleared=doubts if call.get("cleared") else []
    )


def _request(ledger: Ledger, step: Step, id_: str, arguments: Json, row: list[str] | None) -> Request:
    request = ledger.add_request(step, id_, arguments, **({"row": row} if row else {}))
    if step.get("write"):
        ledger.update_request(request, key=request["identity"])
    return request


def _apply_ruling(ledger: Ledger, ruling: Json) -> None:
    """A person's earlier answer. A rejection shows in the calls; an edit or a skip showed only here."""
    own = [request for request in ledger.requests.values() if request["tool"] == ruling["tool"]]
    if ruling["targets"] == [{}] and not ruling["keys"]:
        for request in (request for request in own if request.get("outcome") == "unknown"):
            ledger.update_step(ledger.steps[request["step"]], skipped=True)
    elif ruling["text"].startswith("The user edited"):
        spare = [r for r in own if "edited_from" not in r and r.get("outcome", "ok") == "ok"]
        for request in spare[-1:]:
            ledger.update_request(request, edited_from=ruling["keys"][0])
