"""The requests, the model and the graphs that the generators and the tests share. All use the public API only."""

import re

from langchain.agents import create_agent
from langgraph.graph import START, MessagesState, StateGraph

from langchain_composio_skills import create_skill_agent, create_skill_tool
from langchain_composio_skills.templates import create_collector, create_digest
from langchain_composio_skills.testing import ScriptedModel, call
from langchain_composio_skills.testing.catalog import integer, string, takes

from ..jobs import FETCH, SEND, SENDERS, replies

POST, MODIFY = "SLACK_SEND_MESSAGE", "GMAIL_BATCH_MODIFY_MESSAGES"
BILLING, ALERTS = SENDERS[:2]
LONG_INBOX = [f"m{number}" for number in range(120)]


def search(*use_cases):
    return call("search_tools", queries=[{"use_case": use_case} for use_case in use_cases])


def email(to):
    return call(SEND, recipient_email=to, subject="Invoice", body="Paid in full")


def email_each(prompt):
    """Over the list that this task has read, or in a follow-up over the thread's first result."""
    fetched = replies(prompt, FETCH)
    table = re.search(r"r[0-9]+", fetched[0].text)[0] if fetched else "r1"
    words = {"subject": "Invoice", "body": "Paid in full"}
    return call("for_each", sql=f"SELECT sender AS recipient_email FROM {table}", tool=SEND, arguments=words)


_SENDING, _FETCHING, _POSTING = "send an email with Gmail", "fetch emails in Gmail", "post a message to a Slack channel"
_FIND = call("SLACK_FIND_CHANNELS", query="eng")
_POST = call(POST, channel="eng", markdown_text="Invoice paid")
_ARCHIVE = call(
    "for_each",
    sql="SELECT messageId FROM r1",
    tool=MODIFY,
    arguments={"removeLabelIds": ["INBOX"]},
    collect="messageIds",
    batch_size=20,
)

SCRIPTS = {
    "Email billing": [search(_SENDING), email(BILLING)],
    "Email both at once": [search(_SENDING), [email(BILLING), email(ALERTS)]],
    "Keep trying billing": [search(_SENDING), email(BILLING), email(BILLING)],
    "Email, then post": [search(_SENDING, _POSTING), _FIND, email(BILLING), _POST],
    "Email, post and insist": [search(_SENDING, _POSTING), _FIND, email(BILLING), _POST, email(BILLING)],
    "Email five senders": [search(_SENDING, _FETCHING), call(FETCH, fetch=5), email_each],
    "Keep trying five senders": [search(_SENDING, _FETCHING), call(FETCH, fetch=5), email_each, email_each],
    "Archive the inbox": [search("archive emails in Gmail"), call(FETCH, fetch="all"), _ARCHIVE],
    "Read the inbox": [search(_FETCHING), call(FETCH, fetch="all")],
    "Look at five emails": [search(_SENDING, _FETCHING), call(FETCH, fetch=5)],
    "Now answer them": [email_each],
    "Email alerts instead": [email(ALERTS)],
    "Never mind": [],
    "Delegate the email": [call("composio_task", task="Email billing")],
    "Post the digest": [_POST],
}
"""By the user's request, the model's turns before it answers "Done."."""


def play(prompt, scripts=SCRIPTS):
    """Takes its place in the script from the calls that follow the latest request, so it can begin anywhere."""
    if list(prompt.tools) == ["report_mismatch"]:
        return "The plan fits."
    turns_taken = 0
    for message in reversed(prompt.messages):
        if message.type == "human" and message.text in scripts:
            return [*scripts[message.text], "Done."][turns_taken]
        turns_taken += message.type == "ai" and bool(message.tool_calls)
    raise AssertionError(f"The prompt has lost the user's request: {prompt.text}")


def lengthen_inbox(fake):
    """Sixty pages of two, which is more than one step reads."""

    def two_at_a_time(arguments):
        start = int(arguments.get("page_token") or 0)
        messages = [{"messageId": message_id} for message_id in LONG_INBOX[start : start + 2]]
        return {"messages": messages, "nextPageToken": str(start + 2) if start + 2 < len(LONG_INBOX) else None}

    fake.add_tool(FETCH, two_at_a_time, input_schema=takes(page_token=string("Next."), max_results=integer("Size.")))


def agent(**options):
    return create_skill_agent(ScriptedModel(play), **options)


class Parent(MessagesState):
    skill_status: str
    skill_calls: list
    skill_results: dict


def mounted(*, checkpointer, store, **options):
    parent = StateGraph(Parent).add_node("apps", agent(**options)).add_edge(START, "apps")
    return parent.compile(checkpointer, store=store)


def as_tool(*, checkpointer, store, **options):
    tool = create_skill_tool(ScriptedModel(play), **options)
    return create_agent(ScriptedModel(play), [tool], checkpointer=checkpointer, store=store)


def collector(**options):
    return create_collector(**options)


def digest(**options):
    return create_digest(ScriptedModel(play), sources=["Read the inbox"], deliver=[POST], **options)
