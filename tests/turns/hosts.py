"""A host's hooks, and ways to run an agent that the harness lacks: with a config, and with several pauses at once."""

import asyncio
import sys

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.types import Command

from ..graph.harness import APPROVE, USER

SEND, DRAFT = "GMAIL_SEND_EMAIL", "GMAIL_CREATE_EMAIL_DRAFT"
A, B, C = "a@example.com", "b@example.com", "c@example.com"
WAIT = 10
"""Seconds for an event that comes at once unless the test has failed."""


class Hook(AgentMiddleware):
    """`before(request)` may block, and gives None, another request, or a reply of its own. `after(request)` follows."""

    def __init__(self, before=lambda request: None, after=lambda request: None):
        self.before, self.after = before, after

    def wrap_tool_call(self, request, handler):
        passed = self.before(request) or request
        try:
            return passed if isinstance(passed, ToolMessage) else handler(passed)
        finally:
            self.after(request)

    async def awrap_tool_call(self, request, handler):
        passed = await asyncio.to_thread(self.before, request) or request
        try:
            return passed if isinstance(passed, ToolMessage) else await handler(passed)
        finally:
            await asyncio.to_thread(self.after, request)


def address(request):
    return request.tool_call["args"].get("recipient_email")


def refusal(request):
    return ToolMessage("The host says no.", tool_call_id=request.tool_call["id"], status="error")


def changed(request, **parts):
    return request.override(tool_call={**request.tool_call, **parts})


def reply_of(*calls, ids):
    """A model's reply whose calls have these ids."""
    return AIMessage(
        "", tool_calls=[{"name": c.name, "args": c.args, "id": i} for c, i in zip(calls, ids, strict=True)]
    )


def be_impatient(monkeypatch, seconds=0.1):
    """Shorten the wait for a call that a hook is holding, in each module that has its own name for it."""
    for name, module in list(sys.modules.items()):
        if name.startswith("langchain_composio_skills") and hasattr(module, "PATIENCE"):
            monkeypatch.setattr(module, "PATIENCE", seconds)


def sent_to(apps):
    return [each["to"] for each in apps.gmail.sent]


def shown(question):
    return [each["args"]["recipient_email"] for each in question["action_requests"]]


def approve_all(question):
    return {"decisions": APPROVE["decisions"] * len(question["action_requests"])}


def invoke(agent, given, *, context=(), **config):
    """Run a Driver's graph. `given` is a message's text, or answers by the ids of their pauses."""
    given = {"messages": [("user", given)]} if isinstance(given, str) else Command(resume=given)
    arguments = given, {"configurable": {"thread_id": "t1"}, **config}
    options = {"context": {"user_id": USER, **dict(context)}}
    if agent.asynchronous:
        return asyncio.run(agent.graph.ainvoke(*arguments, **options))
    return agent.graph.invoke(*arguments, **options)


def to_the_end(agent, respond=approve_all, **config):
    """Ask, and answer each pause by its id. Gives the output and the questions."""
    out, questions = invoke(agent, "Do it", **config), []
    while pauses := out.get("__interrupt__"):
        questions += [pause.value for pause in pauses]
        assert len(questions) < 20, questions
        out = invoke(agent, {pause.id: respond(pause.value) for pause in pauses}, **config)
    return out, questions
