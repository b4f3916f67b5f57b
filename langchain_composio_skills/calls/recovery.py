"""Brings writes that the journal knows of, and the state has lost, back into the record."""

from langchain_composio_skills import prompts
from langchain_composio_skills.calls import record
from langchain_composio_skills.model.transcript import brief
from langchain_composio_skills.results import Result, fence
from langchain_composio_skills.runtime.run import Run
from langchain_composio_skills.state import Call, CallRecord, Mark
from langchain_composio_skills.task.identity import is_siblings
from langchain_composio_skills.writes.journal import JournalEntry

_CALLS_TOLD = 10


def recover(run: Run) -> dict[str, JournalEntry]:
    """Merge the journal into the record, tell the model what was missing, and give every entry.

    A crash can lose the turn that made a write, and a scheduler's retry starts with no turns at all.
    """
    task, entries = run.task, run.journal.entries()
    if not entries:
        return entries
    known = {mark["key"] for mark in task["marks"].values()} | pending_keys(task["pending"])
    lost = {key: e for key, e in entries.items() if key not in known and not is_siblings(run, e["origin"])}
    lines = []
    for position, (key, entry) in enumerate(lost.items()):
        id_, done, tool, arguments = run.new_id(), entry["state"] == "done", entry["tool"], entry["arguments"]
        call = CallRecord(
            id=id_,
            tool=tool,
            arguments=arguments,
            outcome="ok" if done else "unknown",
            error=entry["error"],
            log_id=entry["log_id"],
        )
        record.add(run, call, Mark(turn=task["turns"], key=key, recovered=True))
        if position < _CALLS_TOLD or not done:
            # The journal holds the reply as the app gave it, which middleware may be there to redact.
            shown = done and not run.settings.tool_hooks
            fate = "succeeded" if done else "may or may not have taken effect"
            lines.append(f"{id_} {tool} {brief(arguments)} {fate}. {fence(brief(entry['data'])) if shown else ''}")
            if shown:
                run.keep(id_, Result(tool=tool, data=entry["data"]), call=arguments)
    if lost:
        more = [f"{len(lost) - len(lines)} more succeeded."] if len(lost) > len(lines) else []
        task["news"].append("\n".join([prompts.RECOVERED, *lines, *more]))
        task["wrote"] = True
    return entries


def pending_keys(calls: list[Call]) -> set[str]:
    """Writes that are still queued. Sending one finds its entry in the journal, if it has one."""
    writes = [call for call in calls if call["write"]]
    return {record.key_of(call, arguments) for call in writes for arguments in call["requests"].values()}
