"""`call_tools`: sends the queued calls. Neighbouring reads go together; writes go one by one, in order."""

import re
from itertools import islice, takewhile
from typing import Any

from langchain_composio_skills import prompts
from langchain_composio_skills.calls import bulk, gate, lists, record
from langchain_composio_skills.calls.detours import take_detour
from langchain_composio_skills.calls.recovery import recover
from langchain_composio_skills.calls.send import traced_send
from langchain_composio_skills.gateway import Reply
from langchain_composio_skills.model import transcript
from langchain_composio_skills.nodes.connect import unconnected
from langchain_composio_skills.paging import advance, begin, smaller
from langchain_composio_skills.results import Result
from langchain_composio_skills.runtime.run import Run, Stop, size
from langchain_composio_skills.runtime.threads import AT_ONCE, concurrently
from langchain_composio_skills.state import Call, CallRecord, Json, Outcome

_STEP_SECONDS = 5
"""A long bulk call is cut into steps of about this length, so that it can be stopped and its progress saved."""
_FAILURES_IN_A_ROW = 5
_NOT_ABOUT_SIZE = re.compile(r"not.?found|forbidden|unauthori|permission|\b40[34]\b", re.IGNORECASE)
_ABANDONED = "Not sent: the bulk call stopped at an earlier request."


def call_tools(run: Run) -> str:
    while (pending := run.task["pending"]) and pending[0]["stage"] == "ready":
        if unconnected(run) or run.step_seconds() > _STEP_SECONDS:
            break
        run.check_limits()
        if pending[0]["write"] or "bulk" in pending[0]:
            _send_in_order(run, pending[0])
        else:
            _read_together(run, list(takewhile(lambda call: call["stage"] == "ready" and "progress" in call, pending)))
    pending = run.task["pending"]
    return "paginate" if pending and pending[0]["stage"] == "paging" and not unconnected(run) else "execute_steps"


def _read_together(run: Run, calls: list[Call]) -> None:
    def read(call: Call) -> Reply:
        reply = traced_send(run, call, call["requests"][call["id"]])
        while _may_be_too_big(reply) and (progress := smaller(call["progress"])):
            call["progress"], call["requests"][call["id"]] = progress, progress["arguments"]
            reply = traced_send(run, call, progress["arguments"])
        return reply

    for call in calls:
        run.emit("call_started", id=call["id"], tool=call["tool"], arguments=call["arguments"])
    replies = concurrently(read, calls)
    for call, reply in zip(calls, replies, strict=True):
        if not take_detour(run, call, reply):
            entry = _record(run, call, call["id"], reply)
            if reply.kind == "ok":
                lists.keep_first_page(run, call, reply.data)
            else:
                _close(run, call, entry)
    stop_if_blocked(replies)


def _may_be_too_big(reply: Reply) -> bool:
    """Whether the app may have refused the page size that we chose."""
    return reply.kind == "failed" and not reply.transient and not _NOT_ABOUT_SIZE.search(reply.error or "")


def _send_in_order(run: Run, call: Call) -> None:
    """Send a write, or the requests of a bulk call, until it ends or the step does."""
    if call["write"] and not gate.screen(run, call, recover(run)):
        return
    run.emit(
        "call_started", id=call["id"], tool=call["tool"], arguments=call["arguments"], requests=len(call["requests"])
    )
    done = {run.task["marks"][entry["id"]]["key"]: entry["id"] for entry in run.calls if entry["outcome"] == "ok"}
    failures = 0
    while call["requests"]:
        run.check_limits()
        batch = dict(islice(call["requests"].items(), 1 if call["write"] or "responses" in call else AT_ONCE))
        replies = concurrently(lambda arguments: traced_send(run, call, arguments), list(batch.values()))
        for (id_, arguments), reply in zip(batch.items(), replies, strict=True):
            if take_detour(run, call, reply):
                return
            if call["write"] and reply.kind == "ok" and (earlier := done.get(record.key_of(call, arguments))):
                _repeat(run, call, id_, earlier, reply)
                continue
            entry = _record(run, call, id_, reply)
            failures = 0 if reply.kind == "ok" else failures + 1
            if "bulk" in call:
                _keep_row(run, call, entry, reply.data)
                continue
            if reply.kind == "ok":
                run.keep(id_, Result(tool=call["tool"], data=reply.data), call=arguments)
            _close(run, call, entry)
        stop_if_blocked(replies)
        if failures >= _FAILURES_IN_A_ROW or any(reply.kind == "unknown" for reply in replies):
            for id_ in list(call["requests"]):
                _keep_row(run, call, record.note(run, call, id_, "blocked", _ABANDONED), None)
        if call["requests"] and run.step_seconds() > _STEP_SECONDS:
            return
    if "bulk" in call:
        _close_bulk(run, call)


def stop_if_blocked(replies: list[Reply]) -> None:
    for reply in replies:
        if reply.stop:
            raise Stop(f"Composio blocked this task: {reply.error}")


def _record(run: Run, call: Call, id_: str, reply: Reply) -> CallRecord:
    run.task["repairs"] = 0
    run.task["bytes"] += size(reply.data)
    outcome: Outcome = reply.kind if reply.kind in ("ok", "unknown", "blocked") else "failed"
    entry = record.note(run, call, id_, outcome, reply.error, reply.log_id)
    if reply.kind == "failed" and not reply.transient:
        run.task["marks"][id_]["misaddressed"] = True
    return entry


def _repeat(run: Run, call: Call, id_: str, earlier: str, reply: Reply) -> None:
    """The journal answered for a write that is already in the record."""
    del call["requests"][id_]
    run.task["marks"][earlier].pop("recovered", None)
    if "bulk" in call:
        call["note"] = "Requests that this task had already made were not sent again."
        return
    run.keep(id_, Result(tool=call["tool"], data=reply.data), call=call["arguments"])
    run.emit("call_finished", id=id_, tool=call["tool"], outcome="ok", error=None, repeat_of=earlier)
    record.close(run, call, f"{prompts.ALREADY_DONE}\n{transcript.view(run, id_)}")


def _close(run: Run, call: Call, entry: CallRecord) -> None:
    ok = entry["outcome"] == "ok"
    run.emit("call_finished", id=call["id"], tool=call["tool"], outcome=entry["outcome"], error=entry["error"])
    record.close(
        run, call, transcript.view(run, call["id"]) if ok else record.failure_text(run, call, entry), error=not ok
    )


def _keep_row(run: Run, call: Call, entry: CallRecord, data: Any) -> None:
    if call["id"] not in run.results:
        empty = Result(tool=call["tool"], data=None, items=[], pages=1, complete=False, stop_reason="interrupted")
        run.keep(call["id"], empty, call={"for_each": call["bulk"]["sql"]})
    row: Json = {"row": int(entry["id"].partition(".")[2]), "outcome": entry["outcome"], "error": entry["error"]}
    row |= {} if call["bulk"].get("collect") else {"arguments": entry["arguments"]}
    run.extend(call["id"], [{**row, "data": data}])
    if not call["write"] and entry["outcome"] == "ok":
        schema, paging = run.thread["tools"][call["tool"]]["schema"], run.settings.paging.get(call["tool"])
        items, progress = advance(begin(schema, entry["arguments"], None, paging), data, set())
        if items is not None and progress["stop_reason"] not in (None, "enough"):
            call["bulk"]["short"] = call["bulk"].get("short", 0) + 1


def _close_bulk(run: Run, call: Call) -> None:
    entries = [entry for entry in run.calls if entry["id"].startswith(f"{call['id']}.")]
    wrong = next((entry for entry in entries if entry["outcome"] != "ok"), None)
    if short := call["bulk"].get("short"):
        call["note"] = f"Only one page was read per row, and {short} of those lists may go on."
        run.task["gaps"].append(f"{call['tool']}: {call['note']}")
    if call["id"] in run.results:
        reason = "error" if wrong else "source_incomplete" if short else call["bulk"]["stop_reason"]
        run.extend(call["id"], [], complete=reason is None, stop_reason=reason)
    outcome, error = (wrong["outcome"], wrong["error"]) if wrong else ("ok", None)
    run.emit("call_finished", id=call["id"], tool=call["tool"], outcome=outcome, error=error)
    failed = wrong is not None and all(entry["outcome"] != "ok" for entry in entries)
    # Marked as an error, a call that mostly worked would invite the model to make all of it again.
    record.close(run, call, bulk.report(run, call), error=failed)
