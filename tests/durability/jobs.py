"""Models that keep no position, so that any process can take a job up wherever its checkpoint left it."""

import re

from langchain_core.messages import AIMessage, ToolMessage

from langchain_composio_skills.testing import call

USER = "u1"
CONTEXT = {"user_id": USER}
CONFIG = {"configurable": {"thread_id": "t1"}}
SEND, FETCH = "GMAIL_SEND_EMAIL", "GMAIL_FETCH_EMAILS"
SENDERS = [f"{role}@example.com" for role in ("billing", "alerts", "support", "newsletter", "security")]
SEARCH = call("search_tools", queries=[{"use_case": "send an email with Gmail"}, {"use_case": "fetch emails in Gmail"}])
APPROVE = {"decisions": [{"type": "approve"}]}


def replies(prompt, name):
    ids = calls_of(prompt, name)
    return [message for message in prompt.messages if isinstance(message, ToolMessage) and message.tool_call_id in ids]


def calls_of(prompt, name):
    """The ids of a tool's calls, whether they were made directly or through `call_tool`."""
    calls = (each for message in prompt.messages if isinstance(message, AIMessage) for each in message.tool_calls)
    return [each["id"] for each in calls if name in (each["name"], each["args"].get("name"))]


def went_well(reply):
    """A `for_each` in which any request went wrong did not, whatever the reply's status."""
    return reply.status == "success" and not re.search(r"\d+ (unknown|blocked|failed)", reply.text)


def one_email(prompt, wording):
    """Sends unless it sees a call of its own succeed. Being told that the email has gone does not stop it."""
    if not replies(prompt, "search_tools"):
        return SEARCH
    if _is_over(prompt, SEND):
        return "Sent."
    return call(SEND, recipient_email=SENDERS[0], **_words(prompt, SEND, wording))


def five_emails(prompt, wording):
    """The same, with a `for_each` over the senders of the latest five emails."""
    if not replies(prompt, "search_tools"):
        return SEARCH
    if not (fetched := replies(prompt, FETCH)):
        return call(FETCH, fetch=5)
    if _is_over(prompt, "for_each"):
        return "Sent."
    sql = f"SELECT sender AS recipient_email FROM {re.search(r'r[0-9]+', fetched[0].text)[0]}"
    return call("for_each", sql=sql, tool=SEND, arguments=_words(prompt, "for_each", wording))


def whole_inbox(prompt, wording):
    if not replies(prompt, "search_tools"):
        return SEARCH
    return "Read." if replies(prompt, FETCH) else call(FETCH, fetch="all")


def two_emails(prompt, wording):
    """One email to each of two addresses, a turn apart."""
    if not replies(prompt, "search_tools"):
        return SEARCH
    sent = len(replies(prompt, SEND))
    return "Sent." if sent == 2 else call(SEND, recipient_email=SENDERS[sent], subject="Invoice", body=wording)


def delegate(prompt, wording):
    """The outer model of an agent that has the skill tool."""
    return "Done." if replies(prompt, "composio_task") else call("composio_task", task=f"Email billing: {wording}")


def _is_over(prompt, name):
    tries = replies(prompt, name)
    return len(tries) == 3 or any(map(went_well, tries))


def _words(prompt, name, wording):
    tries = len(calls_of(prompt, name))
    return {"subject": f"Invoice ({wording})", "body": f"{wording}, try {tries + 1}"}
