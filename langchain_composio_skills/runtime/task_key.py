"""Which task a run belongs to, and so which journal keeps it from repeating a write.

Ids of state, steps and checkpoints all change when a checkpoint is lost. The id of the human message does not.
"""

import time
import uuid
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AnyMessage
from langchain_core.runnables import RunnableConfig

from langchain_composio_skills import compat
from langchain_composio_skills.text import Json, digest
from langchain_composio_skills.writes.journal import Journal
from langchain_composio_skills.writes.worker import TaskKey

TOOL_CALL = "composio_skills_tool_call"
"""Key in a human message's `response_metadata` under which `create_skill_tool` describes the outer conversation:
the tool call's `id`, its `siblings`, and the `request_id` and `request` text of the outer human message."""


def task_key(
    owner: str,
    messages: Sequence[AnyMessage],
    config: RunnableConfig,
    *,
    task_id: str | None = None,
    anchor: Any = None,
) -> TaskKey:
    """A task is a user and a `task_id`; or else a user, a thread and an `anchor`, by default the request's id."""
    since = since_request(messages)
    outer = _outer(since[0]) if since else {}
    anchor = anchor or outer.get("request_id") or (since[0].id if since else None) or uuid.uuid4().hex
    thread_id = str(config.get("configurable", {}).get("thread_id"))
    cause = _outer(messages[-1]).get("id") or messages[-1].id if messages else ""
    siblings = list(outer.get("siblings", [str(message.id) for message in since[:-1]]))
    # A task id names the job, however its request is worded. A tool's or a later agent's part of it goes by its words.
    words = "" if not messages or (task_id and not outer and not siblings) else str(messages[-1].text)
    return TaskKey(
        journal=digest(owner, task_id) if task_id else digest(owner, thread_id, anchor),
        origin=f"{compat.mount_point(config)}/{cause}",
        siblings=siblings,
        job=digest(compat.mount_point(config), len(siblings), words),
        started=time.time(),
    )


def is_left_over(journal: Journal, messages: Sequence[AnyMessage], config: RunnableConfig) -> bool:
    """Whether the `skill_task_id` of this journal was given in this thread for an earlier request.

    A parent graph keeps the id in its state, and we cannot clear it there, since its other agents need it too.
    """
    since, thread_id = since_request(messages), config.get("configurable", {}).get("thread_id")
    if not since or not thread_id:
        return False
    request, name = digest(_outer(since[0]).get("request", since[0].text)), f"request in {thread_id}"
    if (first := journal.recall(name)) is None:
        journal.remember(name, request)
    return first not in (None, request)


def since_request(messages: Sequence[AnyMessage]) -> Sequence[AnyMessage]:
    """The last human message, and those after it."""
    humans = [position for position, message in enumerate(messages) if message.type == "human"]
    return messages[humans[-1] :] if humans else []


def _outer(message: AnyMessage) -> Json:
    described: Json = message.response_metadata.get(TOOL_CALL, {})
    return described
