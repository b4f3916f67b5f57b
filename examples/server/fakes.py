"""Fake apps and a scripted model, so that the server runs with no keys.

The apps listen on loopback, so a sign-in link opens in a browser. Every user starts signed out of Slack. The script
reads its place from the prompt and keeps none, so it serves any number of threads.
"""

import atexit
import re
from contextlib import ExitStack

from langchain_core.messages import AIMessage, ToolMessage

from langchain_composio_skills.testing import FakeComposio, ScriptedModel, call
from langchain_composio_skills.testing.model import Prompt, ScriptedCall, Turn

DIGEST = {"REPO": "acme/api", "SHEET": "sheet-bugs", "CHANNEL": "eng"}
HELP = """This model is scripted. It knows these requests:

- Post 'deploy done' in #eng
- Email 'We have paid' to billing@example.com
- Thank the last 5 senders
- File a bug (Composio asks a question)
- Email the invoice (the reply gets lost), and then: Try again
- List the open bugs
- Count my emails
- Sign me out of Slack"""
SEND, FILE = "GMAIL_SEND_EMAIL", "GITHUB_CREATE_AN_ISSUE"
_NOTICE = re.compile("Time: |Earlier in this conversation|The previous request")
"""What the graph tells the model of earlier tasks is a human message too."""
_FORM = {
    "type": "object",
    "properties": {"priority": {"type": "string", "enum": ["low", "high"]}, "notify": {"type": "boolean"}},
    "required": ["priority"],
}


def play(prompt: Prompt) -> Turn:
    if list(prompt.tools) == ["report_mismatch"]:
        return "OK"  # the review before a sign-in
    asked = {n: m.text for n, m in enumerate(prompt.messages) if m.type == "human" and not _NOTICE.search(m.text)}
    start = max(asked)
    request = next((text for text in reversed(asked.values()) if "try again" not in text.lower()), "")
    position = sum(isinstance(message, AIMessage) for message in prompt.messages[start:])
    if not position:
        _set_the_scene(asked[start].lower())
    last = prompt.messages[-1]
    if isinstance(last, ToolMessage) and last.status == "error":
        return "I cannot tell whether that went through." if "not known" in last.text else "I did not do that."
    turn = (_turns_for(request) if "search_tools" in prompt.tools else _write_digest(prompt))[position]
    if "call_tool" in prompt.tools and isinstance(turn, ScriptedCall) and turn.name not in prompt.tools:
        arguments = dict(turn.args)
        return call("call_tool", name=turn.name, fetch=arguments.pop("fetch", None), arguments=arguments)
    return turn


def _set_the_scene(request: str) -> None:
    """Some requests are there to show what happens when the service misbehaves."""
    if "the invoice" in request:
        _apps.fail(SEND, "drop")
    elif "file a bug" in request:
        _apps.fail(FILE, "input_required", message="How urgent is this bug?", schema=_FORM)
    elif "sign me out" in request:
        _apps.disconnect("demo", "slack")


def _turns_for(request: str) -> list[Turn]:
    if post := re.search(r"post ['\"](.+)['\"] (?:in|to) #([\w-]+)", request, re.IGNORECASE):
        return _post(*post.groups())
    if email := re.search(r"email ['\"](.+)['\"] to (\S+@\S+)", request, re.IGNORECASE):
        return _email(*email.groups())
    scripts = {
        "the invoice": _email("The invoice is attached to your account.", "billing@example.com"),
        "senders": _thank_senders(),
        "file a bug": _file_a_bug(),
        "bugs": _list_bugs(),
        "emails": _count_emails(),
        "sign me out": ["You are signed out of Slack."],
        "thanks": ["You are welcome."],
    }
    return next((turns for words, turns in scripts.items() if words in request.lower()), [HELP])


def _search(use_case: str) -> Turn:
    return call("search_tools", queries=[{"use_case": use_case}])


def _email(text: str, to: str) -> list[Turn]:
    email = call(SEND, recipient_email=to, cc=["accounts@example.com"], subject="Invoice", body=text)
    return [_search("send an email with Gmail"), email, "The email has been sent."]


def _thank_senders() -> list[Turn]:
    def thank(prompt: Prompt) -> Turn:
        table = re.findall(r"\br\d+\b", prompt.messages[-1].text)[0]
        sql = f"SELECT sender AS recipient_email, 'Re: ' || subject AS subject FROM {table}"
        return call("for_each", sql=sql, tool=SEND, arguments={"body": "Thank you for writing."})

    queries = [{"use_case": "fetch emails in Gmail"}, {"use_case": "send an email with Gmail"}]
    return [call("search_tools", queries=queries), call("GMAIL_FETCH_EMAILS", fetch="5"), thank, "I thanked them."]


def _file_a_bug() -> list[Turn]:
    bug = call(FILE, owner="acme", repo="api", title="Export fails")
    return [_search("create a new issue in a GitHub repository"), bug, "I filed the bug."]


def _post(text: str, channel: str) -> list[Turn]:
    return [
        _search("post a message to a Slack channel"),
        call("SLACK_FIND_CHANNELS", query=channel),
        call("SLACK_SEND_MESSAGE", channel=channel, markdown_text=text),
        f"Posted '{text}' in #{channel}.",
    ]


def _list_bugs() -> list[Turn]:
    return [
        _search("list open issues in a GitHub repository"),
        call("report_mismatch", reason="the plan creates an issue"),
        call("GITHUB_LIST_REPOSITORY_ISSUES", owner="acme", repo="api", labels="bug", fetch="all"),
        lambda prompt: f"acme/api has {_count(prompt)} open bugs.",
    ]


def _count_emails() -> list[Turn]:
    return [
        _search("fetch emails in Gmail"),
        call("GMAIL_FETCH_EMAILS", fetch="all"),
        lambda prompt: f"You have {_count(prompt)} emails.",
    ]


def _write_digest(prompt: Prompt) -> list[Turn]:
    table = re.findall(r"\b(r\d+)\b", prompt.text.rpartition("Source: ")[2])[0]
    rows = call(
        "for_each",
        sql=f"SELECT number, title, html_url FROM {table} ORDER BY number",
        tool="GOOGLESHEETS_SPREADSHEETS_VALUES_APPEND",
        arguments={"spreadsheetId": DIGEST["SHEET"], "range": "Sheet1", "valueInputOption": "RAW"},
        collect="values",
    )
    summary = re.findall(r"acme/api has \d+ open bugs\.", prompt.text)[0]
    return [[rows, call("SLACK_SEND_MESSAGE", channel=DIGEST["CHANNEL"], markdown_text=summary)], summary]


def _count(prompt: Prompt) -> str:
    return str(re.findall(r"([\d,]+) items", prompt.messages[-1].text)[0])


_open = ExitStack()
atexit.register(_open.close)
_apps = FakeComposio(connected=("gmail", "github", "googlesheets"), issues=600, emails=3_000)

composio = _apps.client(base_url=_open.enter_context(_apps.serve()))
model = ScriptedModel(play)
