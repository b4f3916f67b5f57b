"""An agent on the fake apps with a scripted model, driven by `invoke` or by `ainvoke`."""

import asyncio

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command

from langchain_composio_skills import create_skill_agent
from langchain_composio_skills.testing import ScriptedModel, call

USER = "u1"
APPROVE = {"decisions": [{"type": "approve"}]}
REJECT = {"decisions": [{"type": "reject"}]}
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
    def __init__(self, fake, turns, *, asynchronous=False, factory=create_skill_agent, **options):
        self.model = ScriptedModel(turns)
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


def outcomes(output):
    return [(entry["tool"], entry["outcome"]) for entry in output["skill_calls"]]


def answer(output):
    return output["messages"][-1].text
