"""What a chaotic task sets out to do, and how to tell from the fake apps alone whether it was done."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from langchain_composio_skills.testing import call

SEND, POST, FILE = "GMAIL_SEND_EMAIL", "SLACK_SEND_MESSAGE", "GITHUB_CREATE_AN_ISSUE"
APPEND, ARCHIVE = "GOOGLESHEETS_SPREADSHEETS_VALUES_APPEND", "GMAIL_BATCH_MODIFY_MESSAGES"
INBOX, BUGS, FIND = "GMAIL_FETCH_EMAILS", "GITHUB_LIST_REPOSITORY_ISSUES", "SLACK_FIND_CHANNELS"

WORDED = {SEND: "body", POST: "markdown_text", FILE: "body"}
"""The argument that a model or a person may word differently."""
EFFECTS = {
    SEND: lambda arguments: [f"email {arguments['recipient_email']}"],
    POST: lambda arguments: [f"post {arguments['channel']}"],
    FILE: lambda arguments: [f"issue {arguments['title']}"],
    APPEND: lambda arguments: [f"row {row[0]}" for row in arguments["values"]],
    ARCHIVE: lambda arguments: [f"archive {id_}" for id_ in arguments["messageIds"]],
}
"""For each write, what a request brings about, whatever its wording. No task wants any effect twice."""
USE_CASES = {
    SEND: "send an email with Gmail",
    POST: "post a message to a Slack channel",
    FILE: "create a new issue in a GitHub repository",
    APPEND: "append rows to a Google Sheets spreadsheet",
    ARCHIVE: "archive emails in Gmail",
    INBOX: "fetch emails in Gmail",
    BUGS: "get every bug of a GitHub repository",
    FIND: "post a message to a Slack channel",
}
_REPOSITORY = {"owner": "acme", "repo": "api"}


def held(apps):
    """The effects that the apps hold."""
    return [
        *(f"email {email['to']}" for email in apps.gmail.sent),
        *(f"post {post['channel']}" for post in apps.slack.posted),
        *(f"issue {issue['title']}" for issue in apps.github.created),
        *(f"row {row[0]}" for row in apps.sheets.rows["sheet-bugs"]),
        *(f"archive {m['messageId']}" for m in apps.gmail.messages if "INBOX" not in m["labelIds"]),
    ]


def whole_lists(apps):
    """By tool, the field that names an item, and that field of every item."""
    bugs = [i for i in apps.github.issues if i["state"] == "open" and any(x["name"] == "bug" for x in i["labels"])]
    return {
        INBOX: ("messageId", [message["messageId"] for message in apps.gmail.messages]),
        BUGS: ("number", [issue["number"] for issue in reversed(bugs)]),
    }


@dataclass(eq=False)
class Job:
    tool: str
    arguments: dict
    wants: Callable = lambda apps: []
    """The effects that the apps must hold once it is done."""
    bulk: dict = field(default_factory=dict)
    source: "Job | None" = None
    succeeded: bool = False
    result: str | None = None
    """The id of its result, once the model has seen one."""

    failures: list = field(default_factory=list)
    """The ids of its own calls that the model was told it could replace."""

    def call(self, *, replacing=False, **changes):
        arguments = {**self.arguments, **changes}
        replaces = {"replaces": list(self.failures)} if replacing and self.failures else {}
        if not self.bulk:
            return call(self.tool, **arguments, **replaces)
        sql = self.bulk["sql"].format(self.source.result or "r999")
        return call("for_each", **{**self.bulk, "sql": sql}, tool=self.tool, arguments=arguments, **replaces)

    def see(self, text):
        self.succeeded = True
        if found := re.search(r"^r\d+(?=:)", text, re.MULTILINE):
            self.result = found[0]


def _single(tool, **arguments):
    return Job(tool, {**arguments, WORDED[tool]: "The invoice is paid"}, lambda apps: EFFECTS[tool](arguments))


def _writes(rng, count):
    """Turns of independent writes. Slack's plan requires a look-up, which the model may leave out."""
    choices = [
        *(_single(SEND, recipient_email=f"{role}@example.com", subject="Invoice") for role in ("sales", "legal", "it")),
        *(_single(POST, channel=channel) for channel in ("design", "support")),
        _single(FILE, **_REPOSITORY, title="Invoice export fails"),
    ]
    jobs = rng.sample(choices, count)
    looks_up = any(job.tool == POST for job in jobs) and rng.random() < 0.8
    first = [[Job(FIND, {"query": "s"})]] if looks_up else []
    return first + ([jobs] if rng.random() < 0.5 else [[job] for job in jobs])


def _inbox(fetch="all"):
    return Job(INBOX, {"fetch": fetch})


def _bugs():
    return Job(BUGS, {**_REPOSITORY, "labels": "bug", "fetch": "all"})


def _per_row(rng):
    def wants(apps):
        return [f"email {message['sender']}" for message in apps.gmail.messages[:5]]

    source, sql = _inbox(5), "SELECT sender AS recipient_email FROM {}"
    return [[source], [Job(SEND, {"subject": "Thanks", "body": "Got it"}, wants, {"sql": sql}, source)]]


def _archive(rng):
    def wants(apps):
        return [f"archive {id_}" for id_ in whole_lists(apps)[INBOX][1]]

    source, bulk = _inbox(), {"sql": "SELECT messageId FROM {}", "collect": "messageIds"}
    return [[source], [Job(ARCHIVE, {"removeLabelIds": ["INBOX"]}, wants, bulk, source)]]


def _export(rng):
    def wants(apps):
        return [f"row {number}" for number in whole_lists(apps)[BUGS][1]]

    source, bulk = _bugs(), {"sql": "SELECT number, title FROM {}", "collect": "values", "batch_size": 80}
    sheet = {"spreadsheetId": "sheet-bugs", "range": "Sheet1", "valueInputOption": "RAW"}
    return [[source], [Job(APPEND, sheet, wants, bulk, source)], *_writes(rng, rng.randint(0, 1))]


KINDS = {
    "one write": lambda rng: _writes(rng, 1),
    "several writes": lambda rng: _writes(rng, rng.randint(2, 4)),
    "a write per row": _per_row,
    "archive in bulk": _archive,
    "export in bulk": _export,
    "paged reads": lambda rng: [rng.sample([_inbox(), _bugs()], rng.randint(1, 2))],
}
"""Each gives the model's turns, as lists of jobs."""
