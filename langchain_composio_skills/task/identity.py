"""Which task a run belongs to, and so which journal keeps it from repeating a write.

Ids of state, steps and checkpoints all change when a checkpoint is lost. The id of the human message does not.
"""

import re
import uuid
from collections.abc import Sequence

from langchain_core.messages import AnyMessage

from langchain_composio_skills.runtime.run import Run
from langchain_composio_skills.state import Json
from langchain_composio_skills.writes.identity import digest

TOOL_CALL = "composio_skills_tool_call"
"""Key in a human message's `response_metadata` under which `create_skill_tool` describes the outer conversation:
the tool call's `id`, its `siblings`, and the `request_id` and `request` text of the outer human message."""


def journal_key(run: Run, messages: Sequence[AnyMessage], task_id: str | None = None) -> str:
    if task_id:
        return digest(run.thread["owner"], task_id)
    since = _since_request(messages)
    thread_id = run.config.get("configurable", {}).get("thread_id")
    # With nothing to resume from, a message that is sent again is a new request, though it keeps its id.
    lone = thread_id is None and run.runtime.store is None and not run.parent_step
    # Given queries are a new request even when no new message comes with them.
    anchors = since[-1:] if run.state.get("skill_queries") and "skill_task" in run.state else since[:1]
    anchor = next((_outer(message).get("request_id") or message.id for message in anchors), None)
    return digest(run.thread["owner"], str(thread_id), uuid.uuid4().hex if lone or not anchor else anchor)


def given_task_id(run: Run) -> str | None:
    """`skill_task_id`, unless it is left over in a parent's state from an earlier request.

    We cannot clear it there, since the parent's other agents need it too.
    """
    task_id, since = run.state.get("skill_task_id"), _since_request(run.messages)
    if task_id in (None, ""):
        return None
    if run.parent_step and since and (thread_id := run.config.get("configurable", {}).get("thread_id")):
        journal = run.journal_of(journal_key(run, (), str(task_id)), "")
        request, name = digest(_outer(since[0]).get("request", since[0].text)), f"request in {thread_id}"
        if (first := journal.note(name)) is None:
            journal.set_note(name, request)
        elif first != request:
            return None
    return str(task_id)


def origin(run: Run, messages: Sequence[AnyMessage]) -> str:
    """Tells a run from others that share its journal: where it is mounted, and the call or message that set it off."""
    cause = _outer(messages[-1]).get("id") or messages[-1].id if messages else ""
    return f"{re.sub(r':[^|]*|[|][0-9]+(?=[|]|$)', '', run.parent_step)}/{cause}"


def siblings(run: Run) -> list[str]:
    """What set off the other runs for this request whose outcome the conversation already shows."""
    since = _since_request(run.messages)
    return list(_outer(since[0]).get("siblings", [str(message.id) for message in since[:-1]])) if since else []


def is_siblings(run: Run, other: str) -> bool:
    """Whether a journal entry's origin is another agent or call, rather than a lost attempt of this one."""
    place, _, cause = other.partition("/")
    return place != run.task["origin"].partition("/")[0] or cause in run.task["siblings"]


def _since_request(messages: Sequence[AnyMessage]) -> Sequence[AnyMessage]:
    humans = [position for position, message in enumerate(messages) if message.type == "human"]
    return messages[humans[-1] :] if humans else []


def _outer(message: AnyMessage) -> Json:
    described: Json = message.response_metadata.get(TOOL_CALL, {})
    return described
