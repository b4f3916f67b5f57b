"""Opens and closes calls, keeping the record, the plan and the model in step."""

from typing import Any

from langchain_composio_skills import prompts
from langchain_composio_skills.model import transcript
from langchain_composio_skills.results import fence
from langchain_composio_skills.runtime.run import Run
from langchain_composio_skills.skills.plan import mark_steps
from langchain_composio_skills.state import Call, CallRecord, Json, Mark, Outcome
from langchain_composio_skills.task import catalog
from langchain_composio_skills.writes.journal import write_key


def queue(run: Run, name: str, arguments: Json, *, reply_to: str | None = None, bulk: Json | None = None) -> None:
    """Queue a call, if the tool is one that a search returned or the program named."""
    slug = catalog.find(run, name)
    call = Call(
        id=run.new_id(),
        reply_to=reply_to,
        tool=slug or name,
        arguments=arguments,
        stage="new",
        requests={},
        write=False,
    )
    if bulk:
        call["bulk"] = bulk
    run.task["pending"].append(call)
    if slug is None:
        refuse(run, call, "invalid", no_such_tool(run, name))
    elif slug not in run.thread["bound"]:
        run.task["to_load"].append(slug)


def no_such_tool(run: Run, name: str) -> str:
    tools = [*run.thread["tools"], *(["search_tools"] if run.settings.can_search else [])]
    return prompts.NO_SUCH_TOOL.format(tool=name, tools=", ".join(tools))


def key_of(call: Call, arguments: Json) -> str:
    return write_key(call["tool"], call.get("account"), arguments)


def note(
    run: Run, call: Call, id_: str, outcome: Outcome, error: str | None = None, log_id: str | None = None
) -> CallRecord:
    """Move one request of a call to the record."""
    sent = call["requests"].pop(id_, call["arguments"])
    arguments = sent if call["write"] or "bulk" in call else call["arguments"]
    entry = CallRecord(id=id_, tool=call["tool"], arguments=arguments, outcome=outcome, error=error, log_id=log_id)
    tried = outcome in ("ok", "failed", "unknown")
    key = key_of(call, sent) if call["write"] and tried else None
    mark = Mark(turn=run.task["turns"], key=key)
    if "bulk" in call:
        mark["bulk"] = True
    if row := call.get("rows", {}).pop(id_, None):
        mark["row"], mark["place"] = row
        if array := call["bulk"]["collect"]:
            mark["array"] = array
    add(run, entry, mark)
    return entry


def add(run: Run, entry: CallRecord, mark: Mark) -> None:
    run.calls.append(entry)
    run.task["marks"][entry["id"]] = mark
    if entry["outcome"] in ("ok", "failed", "unknown"):
        for query in run.live:
            mark_steps(query["steps"], entry["tool"], ok=entry["outcome"] == "ok")


def close(run: Run, call: Call, text: str, *, error: bool = False) -> None:
    """End a call and answer the model."""
    run.task["pending"] = [pending for pending in run.task["pending"] if pending["id"] != call["id"]]
    transcript.reply(run, call["reply_to"], "\n".join(filter(None, [call.get("note"), text])), error=error)


def refuse(run: Run, call: Call, outcome: Outcome, error: str) -> None:
    """End a call without sending what is left of it."""
    sent = sent_so_far(run, call)
    entries = [note(run, call, id_, outcome, error) for id_ in list(call["requests"]) or [call["id"]]]
    finished(run, call, entries[0])
    text = with_pitfalls(run, call, prompts.INVALID.format(error=error)) if outcome == "invalid" else error
    close(run, call, text + sent, error=True)


def finished(run: Run, call: Call, entry: CallRecord | None = None, **more: Any) -> None:
    """Report the end of a call as progress: as `entry` went, or else as a success."""
    outcome, error = (entry["outcome"], entry["error"]) if entry else ("ok", None)
    run.emit("call_finished", id=call["id"], tool=call["tool"], outcome=outcome, error=error, **more)


def rows_of(run: Run, call: Call) -> list[CallRecord]:
    return [entry for entry in run.calls if entry["id"].startswith(f"{call['id']}.")]


def sent_so_far(run: Run, call: Call) -> str:
    """What must be added to "not sent", for a bulk call that is under way."""
    sent = sum(entry["outcome"] in ("ok", "unknown") for entry in rows_of(run, call))
    return prompts.SENT_SO_FAR.format(sent=sent, id=call["id"], left=len(call["requests"])) if sent else ""


def failure_text(run: Run, call: Call, entry: CallRecord) -> str:
    text = f"{entry['id']} {entry['outcome']}: {fence(entry['error'] or '')}"
    return f"{text}\n{prompts.UNKNOWN}" if entry["outcome"] == "unknown" else with_pitfalls(run, call, text)


def with_pitfalls(run: Run, call: Call, text: str) -> str:
    tool = run.thread["tools"].get(call["tool"])
    return "\n".join([text, *(f"Pitfall: {pitfall}" for pitfall in (tool["pitfalls"] if tool else ()))])
