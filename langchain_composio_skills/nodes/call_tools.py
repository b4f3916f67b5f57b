"""`call_tools`: sends the queued calls. Neighbouring reads go together; writes go one by one, in order."""

import re
from itertools import islice, takewhile

from langchain_composio_skills import prompts
from langchain_composio_skills.calls import gate, lists, record, rows
from langchain_composio_skills.calls.detours import take_detour
from langchain_composio_skills.calls.recovery import recover
from langchain_composio_skills.calls.send import traced_send
from langchain_composio_skills.gateway import Reply
from langchain_composio_skills.model import transcript
from langchain_composio_skills.nodes.connect import unconnected
from langchain_composio_skills.paging import smaller
from langchain_composio_skills.results import Result
from langchain_composio_skills.runtime.run import Run, Stop, size
from langchain_composio_skills.state import Call, CallRecord, Outcome
from langchain_composio_skills.task.catalog import toolkit_of
from langchain_composio_skills.threads import AT_ONCE, concurrently
from langchain_composio_skills.writes.identity import target

_FAILURES_IN_A_ROW = 5
_NOT_ABOUT_SIZE = re.compile(r"not.?found|forbidden|unauthori|permission|\b40[34]\b", re.IGNORECASE)
_ABANDONED = "Not sent: the bulk call stopped at an earlier request."


def call_tools(run: Run) -> str:
    while (pending := run.task["pending"]) and pending[0]["stage"] == "ready":
        if unconnected(run) or run.step_is_over():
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
            if "bulk" in call:
                call["bulk"]["failures"] = 0 if reply.kind == "ok" else call["bulk"].get("failures", 0) + 1
                rows.keep(run, call, entry, reply.data)
                continue
            if reply.kind == "ok":
                run.keep(id_, Result(tool=call["tool"], data=reply.data), call=arguments)
            _close(run, call, entry)
        stop_if_blocked(replies)
        failures = call.get("bulk", {}).get("failures", 0)
        if failures >= _FAILURES_IN_A_ROW or any(reply.kind == "unknown" for reply in replies):
            for id_ in list(call["requests"]):
                rows.keep(run, call, record.note(run, call, id_, "blocked", _ABANDONED), None)
                run.task["marks"][id_]["misaddressed"] = failures >= _FAILURES_IN_A_ROW
        if call["requests"] and run.step_is_over():
            return
    if "bulk" in call:
        rows.close(run, call)


def stop_if_blocked(replies: list[Reply]) -> None:
    for reply in replies:
        if reply.stop:
            raise Stop(f"Composio blocked this task: {reply.error}")


def _record(run: Run, call: Call, id_: str, reply: Reply) -> CallRecord:
    run.task["bytes"] += size(reply.data)
    outcome: Outcome = reply.kind if reply.kind in ("ok", "unknown", "blocked") else "failed"
    entry = record.note(run, call, id_, outcome, reply.error, reply.log_id)
    if reply.kind == "failed" and not reply.transient:
        run.task["marks"][id_]["misaddressed"] = True
    # Making the same call again, to the same end, is no progress.
    same = ("tool", "arguments", "outcome")
    if not any(all(e.get(key) == entry.get(key) for key in same) for e in run.calls[-20:-1]):
        run.task["repairs"] = 0
    return entry


def _repeat(run: Run, call: Call, id_: str, earlier: str, reply: Reply) -> None:
    """The journal answered for a write that is already in the record."""
    del call["requests"][id_]
    run.task["marks"][earlier]["accounted_for"] = True
    if "bulk" in call:
        call["note"] = "Requests that this task had already made were not sent again."
        return
    run.keep(id_, Result(tool=call["tool"], data=reply.data), call=call["arguments"])
    record.finished(run, call, repeat_of=earlier)
    if _may_be_undone(run, call, earlier):
        call["note"] = f"{call['tool']} was not sent a second time, although other changes were made since the first."
        run.task["gaps"] += [] if call["note"] in run.task["gaps"] else [call["note"]]
    record.close(run, call, f"{prompts.ALREADY_DONE}\n{transcript.view(run, id_)}")


def _may_be_undone(run: Run, call: Call, earlier: str) -> bool:
    """Star, unstar, star: whether a write since the earlier one went to the same place, so that this one was meant."""
    marks, aim = run.task["marks"], target(call["arguments"])
    since = [e for e in run.calls if e["outcome"] == "ok" and marks[e["id"]]["turn"] > marks[earlier]["turn"]]
    return any(
        all(aim.get(name, value) == value for name, value in target(entry["arguments"]).items())
        for entry in since
        if marks[entry["id"]]["key"] and toolkit_of(run, entry["tool"]) == toolkit_of(run, call["tool"])
    )


def _close(run: Run, call: Call, entry: CallRecord) -> None:
    ok = entry["outcome"] == "ok"
    record.finished(run, call, entry)
    text = transcript.view(run, call["id"]) if ok else record.failure_text(run, call, entry)
    record.close(run, call, text, error=not ok)
