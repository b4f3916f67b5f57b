"""An agent on the fake apps with a scripted model, driven by `invoke` or by `ainvoke`."""

import asyncio
from functools import partial

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command

from langchain_composio_skills import create_skill_agent
from langchain_composio_skills.adapter import stash
from langchain_composio_skills.engine.prepare import EXTRAS
from langchain_composio_skills.middleware import SkillMiddleware
from langchain_composio_skills.testing import ScriptedModel, call

USER = "u1"
APPROVE = {"decisions": [{"type": "approve"}]}
REJECT = {"decisions": [{"type": "reject"}]}
REVIEWED = "OK"
ACCEPT = {"action": "accept"}


def search(*use_cases):
    return call("search_tools", queries=[{"use_case": use_case} for use_case in use_cases])


def post(text="deploy done", channel="eng", **more):
    return call("SLACK_SEND_MESSAGE", channel=channel, markdown_text=text, **more)


def email(to="billing@example.com", body="Paid in full", **more):
    return call("GMAIL_SEND_EMAIL", recipient_email=to, subject="Invoice", body=body, **more)


SEARCH_SLACK = search("post a message to a Slack channel")
SEARCH_SEND = search("send an email with Gmail")
SEARCH_MAIL = search("fetch emails in Gmail")
SEARCH_ARCHIVE = search("archive emails in Gmail")
SEARCH_ISSUES = search("list open issues in a GitHub repository")
FIND = call("SLACK_FIND_CHANNELS", query="eng")
ALL_MAIL = call("GMAIL_FETCH_EMAILS", fetch="all")
MISMATCH = call("report_mismatch", reason="it creates an issue")


class Driver:
    model_class = ScriptedModel

    def __init__(self, fake, turns, *, asynchronous=False, factory=create_skill_agent, **options):
        self.model = self.model_class(turns)
        options = {"composio": fake.client(max_retries=0), "checkpointer": InMemorySaver(), **options}
        self.store = options.setdefault("store", InMemoryStore())
        self.graph = factory(self.model, **options)
        self.asynchronous = asynchronous
        self.nodes, self.events = [], []

    def ask(self, text="Do it", *, user=USER, thread="t1", **more):
        return self.run({"messages": [("user", text)], **more}, user=user, thread=thread)

    def resume(self, answer, *, user=None, thread="t1"):
        return self.run(Command(resume=answer), user=user, thread=thread)

    def run(self, given, *, user=USER, thread="t1"):
        """The output, with `question` for the value of an interrupt. Keeps the nodes that ran and the events."""
        arguments = (given, {"configurable": {"thread_id": thread}})
        options = {"context": user and {"user_id": user}, "stream_mode": ["updates", "custom", "values"]}

        async def collect():
            return [chunk async for chunk in self.graph.astream(*arguments, **options)]

        chunks = asyncio.run(collect()) if self.asynchronous else list(self.graph.stream(*arguments, **options))
        updates = [chunk for mode, chunk in chunks if mode == "updates"]
        self.nodes += [name for update in updates for name in update if not name.startswith("__")]
        self.events += [chunk for mode, chunk in chunks if mode == "custom"]
        pauses = [pause for update in updates for pause in update.get("__interrupt__", ())]
        output = [chunk for mode, chunk in chunks if mode == "values"][-1]
        return {**output, "question": pauses[0].value if pauses else None}

    @property
    def told(self):
        """The last message that the model was given."""
        return self.model.prompts[-1].messages[-1].text


class HostedModel(ScriptedModel):
    """Plays a script that was written for the graph as a model would under the middleware: through `call_tool`."""

    def _play(self, messages, options):
        reply = super()._play(messages, options)
        if reply.text == REVIEWED:  # the middleware has no turn for reviewing a plan
            self.prompts.pop()
            return self._play(messages, options)
        bound = {tool["function"]["name"] for tool in options["tools"]}
        for each in (each for each in reply.tool_calls if each["name"] not in bound):
            ours = {name: each["args"].pop(name) for name in EXTRAS if name in each["args"]}
            each["name"], each["args"] = "call_tool", {"name": each["name"], "arguments": each["args"], **ours}
        return reply


def hosted(model, *, checkpointer, store, tools_of_host=(), before=(), after=(), host=None, **options):
    """`create_agent` with our middleware, and with others `before` and `after` it."""
    middleware = [*before, SkillMiddleware(**options), *after]
    return create_agent(
        model, tools_of_host, middleware=middleware, checkpointer=checkpointer, store=store, **host or {}
    )


class HostDriver(Driver):
    """The same behaviour tests, through the middleware. `skill_results` is private there, and is read out for them."""

    model_class = HostedModel

    def __init__(self, fake, turns, *, factory=hosted, **options):
        super().__init__(fake, turns, factory=factory, **options)

    def run(self, given, **options):
        output = super().run(given, **options)
        return {
            **output,
            "skill_results": {id_: stash.get(each, self.store) for id_, each in output.get("skill_kept", {}).items()},
        }


DRIVERS = {
    "sync": partial(Driver, asynchronous=False),
    "async": partial(Driver, asynchronous=True),
    "middleware-sync": partial(HostDriver, asynchronous=False),
    "middleware-async": partial(HostDriver, asynchronous=True),
}


def drivers_for(test, *, among=DRIVERS, by_default):
    """A test's drivers, as parameters. They are slow unless they are in `by_default`, which a mark can replace."""
    if mark := test.get_closest_marker("by_default"):
        by_default = mark.args
    names = [name for name in among if not ("middleware" in name and test.get_closest_marker("graph_only"))]
    return [pytest.param(name, marks=() if name in by_default else pytest.mark.slow) for name in names]


def outcomes(output):
    return [(entry["tool"], entry["outcome"]) for entry in output["skill_calls"]]


def answer(output):
    return output["messages"][-1].text
