"""Whose run this is, in what zone, and which task it belongs to, whose journal keeps it from repeating a write.

There is never a default user, and a thread keeps the one who began it.

Ids of state, steps and checkpoints all change when a checkpoint is lost. The id of the human message does not.
"""

import time
import uuid
from collections.abc import Mapping, Sequence
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from langchain_core.messages import AnyMessage
from langchain_core.runnables import RunnableConfig
from langgraph.runtime import Runtime
from langgraph_sdk.auth.types import StudioUser

from langchain_composio_skills import compat
from langchain_composio_skills.errors import SetupError, ThreadOwnerError
from langchain_composio_skills.text import Json, digest
from langchain_composio_skills.writes.journal import Journal
from langchain_composio_skills.writes.worker import TaskKey

TOOL_CALL = "composio_skills_tool_call"
"""Key in a human message's `response_metadata` under which `create_skill_tool` describes the outer conversation:
the tool call's `id`, its `siblings`, and the `request_id` and `request` text of the outer human message."""


def check_owner(claimed: str | None, thread_owner: str | None, session_user: str | None) -> str:
    """The run's user. Raises if there is none, or if the thread or the session is someone else's."""
    user = claimed or thread_owner
    if not user:
        raise SetupError('No user. Pass context={"user_id": ...} with the run, or user_id= when you build the graph.')
    if thread_owner not in (None, user):
        raise ThreadOwnerError("This thread belongs to another user. Pass its owner in context=, or a new thread_id.")
    if session_user not in (None, user):
        raise SetupError(f'session= is not the session of "{user}". Pass a function from a user id to a session.')
    return user


def claimed_user(runtime: Runtime[Any], config: RunnableConfig, default: str | None) -> str | None:
    caller = runtime.server_info.user if runtime.server_info else None
    # Studio's user is a developer, who acts as whoever the context names. The server passes the object or its fields.
    in_studio = isinstance(caller, StudioUser) or getattr(caller, "kind", None) == "StudioUser"
    candidates = (
        None if caller is None or in_studio else caller.identity,
        from_context(runtime, "user_id"),
        # The server fills this in with the caller, which would make the developer a default user.
        None if in_studio else config.get("configurable", {}).get("user_id"),
        default,
    )
    return next((str(user) for user in candidates if user is not None and str(user).strip()), None)


def time_zone(name: Any) -> ZoneInfo | None:
    try:
        return name if name is None or isinstance(name, ZoneInfo) else ZoneInfo(name.strip())
    except (ZoneInfoNotFoundError, ValueError, OSError, AttributeError):
        raise SetupError(f'timezone takes an IANA name, such as "America/Los_Angeles", not {name!r}.') from None


def from_context(runtime: Runtime[Any], key: str) -> Any:
    context = runtime.context  # a parent graph's context arrives as the parent's own type
    return context.get(key) if isinstance(context, Mapping) else getattr(context, key, None)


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
    outer, delegation = _outer(since[0]) if since else {}, _delegation(messages, config)
    request_id = (delegation or outer).get("request_id") or (since[0].id if since else None)
    anchor = anchor or request_id or uuid.uuid4().hex
    thread_id = str(config.get("configurable", {}).get("thread_id"))
    cause = _outer(messages[-1]).get("id") or messages[-1].id if messages else ""
    siblings = list(outer.get("siblings", [str(message.id) for message in since[:-1]]))
    if delegation:
        cause, siblings = f"{delegation['id']}|{cause}", siblings + delegation["siblings"]
    # A task id names the job, however its request is worded. A tool's or a later agent's part of it goes by its words.
    words = "" if not messages or (task_id and not (outer or delegation or siblings)) else str(messages[-1].text)
    return TaskKey(
        journal=digest(owner, task_id) if task_id else digest(owner, thread_id, anchor),
        origin=f"{compat.mount_point(config)}/{cause}",
        siblings=siblings,
        job=digest(compat.mount_point(config), len(siblings), words),
        started=time.time(),
        is_named=bool(task_id),
    )


def is_delegated(messages: Sequence[AnyMessage], config: RunnableConfig) -> bool:
    """Whether these messages are a tool's or a subagent's own, and not the user's conversation."""
    return any(map(_outer, since_request(messages)[:1])) or bool(_delegation(messages, config))


def is_left_over(journal: Journal, messages: Sequence[AnyMessage], config: RunnableConfig) -> bool:
    """Whether the `skill_task_id` of this journal was given in this thread for an earlier request.

    A parent graph keeps the id in its state, and we cannot clear it there, since its other agents need it too.
    """
    since, thread_id = since_request(messages), config.get("configurable", {}).get("thread_id")
    if not since or not thread_id:
        return False
    outer = _delegation(messages, config) or _outer(since[0])
    request, name = digest(outer.get("request", since[0].text)), f"request in {thread_id}"
    if (first := journal.recall(name)) is None:
        journal.remember(name, request)
    return first not in (None, request)


def since_request(messages: Sequence[AnyMessage]) -> Sequence[AnyMessage]:
    """The last human message, and those after it."""
    humans = [position for position, message in enumerate(messages) if message.type == "human"]
    return messages[humans[-1] :] if humans else []


def describe_call(messages: Sequence[Any], call_id: str | None, config: RunnableConfig) -> Json:
    """What `TOOL_CALL` holds, for a tool call in this conversation."""
    start = max((i for i, message in enumerate(messages) if getattr(message, "type", None) == "human"), default=None)
    calls = [call["id"] for message in messages[start:] for call in getattr(message, "tool_calls", ())]
    described: Json = {"id": call_id, "siblings": [id_ for id_ in calls if id_ != call_id]}
    if start is None:
        return described
    # Some hosts leave a message without an id. In a saved thread its place will do, and outlasts a lost checkpoint.
    # Where every conversation starts afresh, only the first reply tells it from another request in the same words.
    beside = messages[:start][-1:] if compat.checkpointer_of(config) else messages[start + 1 : start + 2]
    text = str(messages[start].text)
    request_id = messages[start].id or digest(start, text, [getattr(message, "id", None) for message in beside])
    return {**described, "request_id": request_id, "request": text}


def _delegation(messages: Sequence[AnyMessage], config: RunnableConfig) -> Json:
    """The outermost tool call that this run serves, if it runs as a subagent or within one.

    A subagent's request is a new message each time that it is called, so the user's own request must name the task.
    """
    for conversation, given in reversed(list(compat.enclosing_steps(config))):
        if call_id := _running_call(conversation, given):
            described = describe_call(conversation, call_id, config)
            is_our_tool = any(_outer(message).get("id") == call_id for message in since_request(messages)[:1])
            return described if "request_id" in described and not is_our_tool else {}
    return {}


def _running_call(conversation: Any, given: Any) -> str | None:
    """The id of the tool call that a step runs: the one that it was given, or else the only one that was asked for."""
    asked = getattr(conversation[-1], "tool_calls", []) if isinstance(conversation, list) and conversation else []
    is_calls = isinstance(given, list) and all(isinstance(c, dict) and c.get("type") == "tool_call" for c in given)
    calls = given if is_calls else asked
    return calls[0]["id"] if len(calls) == 1 else None


def _outer(message: AnyMessage) -> Json:
    described: Json = message.response_metadata.get(TOOL_CALL, {})
    return described
