"""One script per task, shared by the agents, so that they make the same searches, calls and answers."""

from collections import Counter
from collections.abc import Callable

from benchmarks import notion
from benchmarks.scripts.player import APPEND, APPEND_ROWS, FETCH_EMAILS, Json, Play, Player
from langchain_composio_skills.testing.model import ScriptedCall, call

_POST = "post a message to a Slack channel"
_FETCH = "fetch emails in Gmail"
_SEND = "send an email with Gmail"
_ISSUES = "list open issues in a GitHub repository"
_SHEET = ("find a Google Sheets spreadsheet by name", "append rows to a Google Sheets spreadsheet")
_FIND_SHEET = call("GOOGLESHEETS_SEARCH_SPREADSHEETS", query="Bug tracker")


def _find(channel: str) -> ScriptedCall:
    return call("SLACK_FIND_CHANNELS", query=channel, exact_match=True)


def _post(channels: list[Json], text: str) -> ScriptedCall:
    return call("SLACK_SEND_MESSAGE", channel=channels[0]["id"], markdown_text=text)


def _email(to: str, subject: str, body: str) -> ScriptedCall:
    return call("GMAIL_SEND_EMAIL", recipient_email=to, subject=subject, body=body)


def no_tool(model: Player) -> Play[None]:
    yield "51"


def one_tool(model: Player) -> Play[None]:
    yield from model.search(_SEND)
    yield from model.use(_email("billing@example.com", "Invoice 7", "Paid in full"))
    yield "Sent."


def look_up_then_post(model: Player) -> Play[None]:
    yield from model.search(_POST)
    (channels,) = yield from model.use(_find("eng"))
    yield from model.use(_post(channels, "deploy done"))
    yield "Posted in #eng."


def three_posts(model: Player) -> Play[None]:
    yield from model.search(_POST)
    found = yield from model.use(*map(_find, ("releases", "sales", "support")))
    yield from model.use(*(_post(channels, "v2 is out") for channels in found))
    yield "Posted in all three."


def add_a_row(model: Player) -> Play[None]:
    yield from model.search(*_SHEET)
    (sheets,) = yield from model.use(_FIND_SHEET)
    yield from model.use(call(APPEND_ROWS, spreadsheetId=sheets[0]["id"], values=[[61, "Login loops"]], **APPEND))
    yield "Added."


def across_apps(model: Player) -> Play[None]:
    yield from model.search(_FETCH, _POST)
    latest = call(FETCH_EMAILS, query="from:alerts@example.com", max_results=1)
    emails, channels = yield from model.use(latest, _find("eng"))
    yield from model.use(_post(channels, emails[0]["subject"]))
    yield "Posted in #eng."


def no_skill(model: Player) -> Play[None]:
    yield from model.search("create a GitHub issue")
    yield from model.use(call("GITHUB_CREATE_AN_ISSUE", owner="acme", repo="api", title="Login loops"))
    yield "Opened."


def wrong_skill(model: Player) -> Play[None]:
    yield from model.search(_ISSUES)
    yield from model.search_again(_ISSUES)
    yield f"It has {len((yield from model.few_bugs()))}."


def follow_up(model: Player) -> Play[None]:
    yield from model.search(_FETCH)
    (emails,) = yield from model.use(call(FETCH_EMAILS, max_results=3))
    prompt = yield "\n".join(email["subject"] for email in emails)
    listed = next(message.text for message in reversed(prompt.messages) if message.type == "ai")
    yield from model.search(_SEND)
    yield from model.use(_email("support@example.com", listed.splitlines()[1], "Please look"))
    yield "Sent."


def summarise_40(model: Player) -> Play[None]:
    yield from model.search(_FETCH)
    (emails,) = yield from model.use(call(FETCH_EMAILS, max_results=40))
    about = {email["sender"]: email["messageText"] for email in emails}
    counts = Counter(email["sender"] for email in emails)
    yield "\n".join(f"{sender}: {count}, such as: {about[sender]}" for sender, count in counts.items())


def count_inbox(model: Player) -> Play[None]:
    yield from model.search(_FETCH)
    yield f"There are {(yield from model.count_inbox())}."


def count_rows(model: Player) -> Play[None]:
    yield from model.search(notion.USE_CASE)
    yield f"There are {(yield from model.count_rows(notion.DATABASE))}."


def tally_inbox(model: Player) -> Play[None]:
    yield from model.search(_FETCH)
    counts = yield from model.tally_inbox()
    yield "\n".join(f"{sender}: {count}" for sender, count in sorted(counts.items()))


def archive_inbox(model: Player) -> Play[None]:
    yield from model.search("archive emails in Gmail")
    yield from model.archive_inbox()
    yield "Archived."


def export_bugs(model: Player) -> Play[None]:
    yield from model.search(_ISSUES, *_SHEET)
    (sheets,) = yield from model.search_again(_ISSUES, _FIND_SHEET)
    yield from model.export_bugs(sheets[0]["id"])
    yield "Added."


PLAYS: dict[str, Callable[[Player], Play[None]]] = {
    "no_tool": no_tool,
    "one_tool": one_tool,
    "look_up_then_post": look_up_then_post,
    "three_posts": three_posts,
    "add_a_row": add_a_row,
    "across_apps": across_apps,
    "no_skill": no_skill,
    "wrong_skill": wrong_skill,
    "sign_in": look_up_then_post,
    "follow_up": follow_up,
    "summarise_40": summarise_40,
    "count_1000": count_inbox,
    "tally_1000": tally_inbox,
    "count_1000_rows": count_rows,
    "archive_1200": archive_inbox,
    "export_300": export_bugs,
}
