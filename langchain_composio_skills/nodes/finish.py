"""`finish`: no model call. Emits the final message, and a status computed from the record."""

from collections import Counter
from contextlib import suppress
from typing import cast

from langchain_core.messages import AIMessage, messages_from_dict
from langgraph.graph import END

from langchain_composio_skills.calls import record
from langchain_composio_skills.calls.recovery import recover
from langchain_composio_skills.runtime.run import Run
from langchain_composio_skills.state import Call
from langchain_composio_skills.task.status import assess

NOTHING_CALLED = "Tools were found, and the model answered without calling any."
MADE_EARLIER = "Writes that an earlier attempt at this task had made were not sent again."


def finish(run: Run) -> str:
    task = run.task
    task["finished"] = True
    left, task["pending"] = task["pending"], []
    with suppress(Exception):  # the store's failure may be why the task is ending
        recover(run)
    under_way = [call for call in left if record.rows_of(run, call)]
    _note_unsent(run, under_way)  # first, so that the message says how many
    shortfalls, caveats = assess(run)
    status, stop_reason = task["stop"] or ("failed" if shortfalls else "completed", "")
    if status == "failed" and (task["lists"] or any(call["outcome"] in ("ok", "unknown") for call in run.calls)):
        status = "partial"
    _note_unsent(run, [call for call in left if call not in under_way])

    def told(texts: list[str]) -> list[str]:
        return [*filter(None, [stop_reason]), *(text for text in texts if text not in stop_reason)]

    reason = " ".join(told(shortfalls)) or _remark(run)
    run.update = {"skill_status": status, "skill_reason": reason, **run.update}
    run.update["messages"] = [_final_message(run, status, told(caveats)).model_copy(update={"name": run.settings.name})]
    if run.settings.response_format:
        run.update["structured_response"] = task["structured"]
    task["transcript"], task["answer"] = [], None
    return END


def _note_unsent(run: Run, calls: list[Call]) -> None:
    sent = {mark["key"] for mark in run.task["marks"].values()}
    for call in calls:
        for id_, arguments in list((call["requests"] or {call["id"]: call["arguments"]}).items()):
            if id_ not in run.task["marks"] and record.key_of(call, arguments) not in sent:
                record.note(run, call, id_, "blocked", "Not sent: the task ended first.")


def _remark(run: Run) -> str | None:
    """What a program should know of a task that is `completed`."""
    if any(mark.get("recovered") for mark in run.task["marks"].values()):
        return MADE_EARLIER
    return NOTHING_CALLED if run.task["queries"] and not run.calls else None


def _final_message(run: Run, status: str, caveats: list[str]) -> AIMessage:
    # The answer keeps its id, so that a stream that has had its tokens does not get it again.
    answer = cast("AIMessage", messages_from_dict([run.task["answer"]])[0]) if run.task["answer"] else AIMessage("")
    if not caveats:
        return answer
    counts = Counter(call["tool"] for call in run.calls if call["outcome"] == "ok")
    done = [tool if count == 1 else f"{tool} ({count:,} requests)" for tool, count in counts.items()]
    if done and not answer.text:
        caveats = [*caveats, f"Done before that: {', '.join(done)}."]
    label = {"completed": "Note", "partial": "Only partly done"}.get(status, "Not done")
    text = "\n\n".join(filter(None, [answer.text, f"{label}: " + "\n".join(caveats)]))
    return AIMessage(text, usage_metadata=answer.usage_metadata)
