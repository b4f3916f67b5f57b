"""Whose run this is. There is never a default user, and a thread keeps the one who began it."""

from collections.abc import Mapping

from langgraph_sdk.auth.types import StudioUser

from langchain_composio_skills.errors import SetupError, ThreadOwnerError
from langchain_composio_skills.runtime.run import Run
from langchain_composio_skills.state import FORMAT_VERSION


def owner(run: Run) -> str:
    """The run's user. Raises if there is none, or if the thread is someone else's."""
    thread = run.state.get("skill_thread")
    if thread and thread["version"] > FORMAT_VERSION:
        raise SetupError("This thread was saved by a newer langchain-composio-skills. Upgrade the package.")
    user = _claimed(run) or (thread["owner"] if thread else None)
    if not user:
        raise SetupError('No user. Pass context={"user_id": ...} with the run, or user_id= when you build the graph.')
    if thread and user != thread["owner"]:
        raise ThreadOwnerError("This thread belongs to another user. Pass its owner in context=, or a new thread_id.")
    if run.settings.gateway.fixed_user not in (None, user):
        raise SetupError(f'session= is not the session of "{user}". Pass a function from a user id to a session.')
    return user


def _claimed(run: Run) -> str | None:
    context = run.runtime.context  # a parent graph's context arrives as the parent's own type
    caller = run.runtime.server_info.user if run.runtime.server_info else None
    # Studio's user is a developer, who acts as whoever the context names. The server passes the object or its fields.
    in_studio = isinstance(caller, StudioUser) or getattr(caller, "kind", None) == "StudioUser"
    candidates = (
        None if caller is None or in_studio else caller.identity,
        context.get("user_id") if isinstance(context, Mapping) else getattr(context, "user_id", None),
        # The server fills this in with the caller, which would make the developer a default user.
        None if in_studio else run.config.get("configurable", {}).get("user_id"),
        run.settings.user_id,
    )
    return next((str(user) for user in candidates if user is not None and str(user).strip()), None)
