"""Whose run this is. There is never a default user, and a thread keeps the one who began it."""

from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.runtime import Runtime
from langgraph_sdk.auth.types import StudioUser

from langchain_composio_skills.errors import SetupError, ThreadOwnerError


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


def from_context(runtime: Runtime[Any], key: str) -> Any:
    context = runtime.context  # a parent graph's context arrives as the parent's own type
    return context.get(key) if isinstance(context, Mapping) else getattr(context, key, None)
