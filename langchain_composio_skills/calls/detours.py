"""Replies that mean "nothing ran, and someone must act first"."""

from langchain_composio_skills.gateway import Reply
from langchain_composio_skills.runtime.run import Run
from langchain_composio_skills.state import Call
from langchain_composio_skills.task import catalog

_MAX_RECONNECTS = 2


def take_detour(run: Run, call: Call, reply: Reply) -> bool:
    """Set the call aside for a sign-in or a question, if that is what the reply asks for."""
    call.pop("responses", None)
    toolkit = catalog.toolkit_of(run, call["tool"])
    if reply.kind == "no_connection" and toolkit and call.get("reconnects", 0) < _MAX_RECONNECTS:
        call["reconnects"] = call.get("reconnects", 0) + 1
        # Refused twice, the connection is stale even if Composio calls it active.
        run.thread["toolkits"].setdefault(toolkit, {}).update({"active": False, "stale": call["reconnects"] > 1})
        return True
    if reply.kind == "input_required":
        run.journal.set_note(call["id"], reply.request_state)  # kept out of state, which is streamed and traced
        call["stage"], call["question"] = "input", {"requests": reply.data, "then": call["stage"]}
        return True
    if reply.kind == "ok":
        call.pop("reconnects", None)
    return False
