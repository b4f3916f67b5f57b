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
HELP = (
    "This model is scripted. It knows three requests: "
    '"Post \'deploy done\' in #eng", "List the open bugs" and "Count my emails".'
)


def play(prompt: Prompt) -> Turn:
    if list(prompt.tools) == ["report_mismatch"]:
        return "OK"  # the review before a sign-in
    # What the graph tells the model of earlier tasks is a human message too, and gives the time.
    start = max(n for n, m in enumerate(prompt.messages) if m.type == "human" and "Time: " not in m.text)
    request = prompt.messages[start].text
    if "search_tools" not in prompt.tools:
        turns = _write_digest(prompt)
    elif post := re.search(r"post ['\"](.+)['\"] (?:in|to) #([\w-]+)", request, re.IGNORECASE):
        turns = _post(*post.groups())
    elif "bugs" in request.lower():
        turns = _list_bugs()
    elif "emails" in request.lower():
        turns = _count_emails()
    else:
        return "You are welcome." if "thanks" in request.lower() else HELP
    last = prompt.messages[-1]
    if isinstance(last, ToolMessage) and last.status == "error":
        return "That did not go through."
    turn = turns[sum(isinstance(message, AIMessage) for message in prompt.messages[start:])]
    if "call_tool" in prompt.tools and isinstance(turn, ScriptedCall) and turn.name not in prompt.tools:
        arguments = dict(turn.args)
        return call("call_tool", name=turn.name, fetch=arguments.pop("fetch", None), arguments=arguments)
    return turn


def _post(text: str, channel: str) -> list[Turn]:
    return [
        call("search_tools", queries=[{"use_case": "post a message to a Slack channel"}]),
        call("SLACK_FIND_CHANNELS", query=channel),
        call("SLACK_SEND_MESSAGE", channel=channel, markdown_text=text),
        f"Posted '{text}' in #{channel}.",
    ]


def _list_bugs() -> list[Turn]:
    return [
        call("search_tools", queries=[{"use_case": "list open issues in a GitHub repository"}]),
        call("report_mismatch", reason="the plan creates an issue"),
        call("GITHUB_LIST_REPOSITORY_ISSUES", owner="acme", repo="api", labels="bug", fetch="all"),
        lambda prompt: f"acme/api has {_count(prompt)} open bugs.",
    ]


def _count_emails() -> list[Turn]:
    return [
        call("search_tools", queries=[{"use_case": "fetch emails in Gmail"}]),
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
