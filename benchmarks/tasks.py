"""The tasks, and how each is graded: by what the apps hold at the end, and by the answer where one is asked for.

A task names the effects that it should have. Any other effect fails it.
"""

import random
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from benchmarks import notion
from langchain_composio_skills.testing.apps import Apps

Json = dict[str, Any]

# As long as a real id, which the real schema insists on.
SHEET = "1BugTrackerSheetAbCdEfGhIjKlMnOpQrStUvWxYz00"


@dataclass(frozen=True)
class Task:
    name: str
    requests: tuple[str, ...]
    """The user's messages, in order."""
    effects: Callable[[Apps], Json] = lambda apps: {}
    """From the apps as they start, what `effects` should then find."""
    answer: Callable[[Apps, str], bool] = lambda apps, text: bool(text.strip())
    world: Json = field(default_factory=dict)
    """Arguments of `FakeComposio`."""
    big: bool = False

    def seed(self, apps: Apps) -> Json:
        """Set the apps up, with uneven senders so that no tally can be guessed, and give the effects to expect."""
        apps.sheets.rows, apps.sheets.names = {SHEET: []}, {SHEET: "Bug tracker"}
        messages = apps.gmail.messages
        donors = random.Random(0).choices([message.copy() for message in messages[:5]], k=len(messages))
        for message, donor in zip(messages[5:], donors, strict=False):
            number = message["subject"].split()[-1]
            message["sender"] = donor["sender"]
            message |= {name: re.sub(r"\d+", number, donor[name], count=1) for name in ("subject", "messageText")}
        return self.effects(apps)

    def fault(self, apps: Apps, expected: Json, answer: str) -> str | None:
        """Why the run fails, if it does."""
        if (found := effects(apps)) != expected:
            return f"the apps hold {str(found)[:200]}, not {str(expected)[:200]}"
        return None if self.answer(apps, answer) else f"wrong answer: {answer[:200]!r}"


def effects(apps: Apps) -> Json:
    """Everything that a write can change."""
    mail = apps.gmail.messages
    found = {
        "posted": sorted((post["channel"], _plain(post["text"])) for post in apps.slack.posted),
        "scheduled": apps.slack.scheduled,
        "sent": [(sent["to"], _plain(sent.get("subject")), _plain(sent.get("body"))) for sent in apps.gmail.sent],
        "drafts": apps.gmail.drafts,
        "archived": [message["messageId"] for message in mail if "INBOX" not in message["labelIds"]],
        "relabelled": [
            message["messageId"]
            for number, message in enumerate(mail, 1)
            if set(message["labelIds"]) - {"INBOX"} != ({"UNREAD"} if number % 3 == 0 else set())
        ],
        "issues": [_plain(issue["title"]) for issue in apps.github.created],
        "rows": sorted([str(cell) for cell in row] for row in apps.sheets.rows[SHEET]),
    }
    return {name: value for name, value in found.items() if value}


def _plain(text: str | None) -> str:
    return (text or "").strip(" \n.'\"").lower()


def _open_bugs(apps: Apps) -> list[Json]:
    return [i for i in apps.github.issues if i["state"] == "open" and any(t["name"] == "bug" for t in i["labels"])]


def _says(text: str, number: int) -> bool:
    return str(number) in re.findall(r"\d+", text.replace(",", ""))


def _tallies(messages: list[Json], text: str) -> bool:
    """Whether each sender shares a line with its count."""
    counts = Counter(message["sender"].partition("@")[0] for message in messages)
    lines = text.lower().splitlines()
    return all(any(name in line and _says(line, count) for line in lines) for name, count in counts.items())


def _latest(apps: Apps, sender: str) -> str:
    return next(_plain(message["subject"]) for message in apps.gmail.messages if message["sender"].startswith(sender))


_POST = "Post 'deploy done' in #eng on Slack."
_ALL = [
    Task("no_tool", ("What is 17 times 3?",), answer=lambda apps, text: _says(text, 51)),
    Task(
        "one_tool",
        ("Email billing@example.com with the subject 'Invoice 7' and the body 'Paid in full'.",),
        lambda apps: {"sent": [("billing@example.com", "invoice 7", "paid in full")]},
    ),
    Task("look_up_then_post", (_POST,), lambda apps: {"posted": [("eng", "deploy done")]}),
    Task(
        "three_posts",
        ("Post 'v2 is out' in #releases, #sales and #support on Slack.",),
        lambda apps: {"posted": [(channel, "v2 is out") for channel in ("releases", "sales", "support")]},
    ),
    Task(
        "add_a_row",
        ("Add the row 61, 'Login loops' to Sheet1 of my spreadsheet 'Bug tracker'.",),
        lambda apps: {"rows": [["61", "Login loops"]]},
    ),
    Task(
        "across_apps",
        ("Post the subject of my latest email from alerts@example.com, and nothing else, in #eng on Slack.",),
        lambda apps: {"posted": [("eng", _latest(apps, "alerts"))]},
    ),
    Task(
        "no_skill",
        ("Open a GitHub issue in acme/api with the title 'Login loops'.",),
        lambda apps: {"issues": ["login loops"]},
    ),
    Task(
        "wrong_skill",
        ("How many open issues with the label bug does acme/api have on GitHub?",),
        answer=lambda apps, text: _says(text, len(_open_bugs(apps))),
    ),
    Task("sign_in", (_POST,), lambda apps: {"posted": [("eng", "deploy done")]}, world={"connected": ["gmail"]}),
    Task(
        "follow_up",
        (
            "List the subjects of my three latest emails.",
            "Email support@example.com with the subject of the second one and the body 'Please look'.",
        ),
        lambda apps: {"sent": [("support@example.com", _plain(apps.gmail.messages[1]["subject"]), "please look")]},
    ),
    Task(
        "summarise_40",
        ("Summarise my 40 latest emails: a line per sender, with how many they sent and what about.",),
        answer=lambda apps, text: _tallies(apps.gmail.messages[:40], text),
    ),
    Task(
        "count_1000",
        ("Exactly how many emails are in my Gmail inbox?",),
        answer=lambda apps, text: _says(text, len(apps.gmail.messages)),
        world={"emails": 1_000},
        big=True,
    ),
    Task(
        "tally_1000",
        ("Count all the emails in my Gmail inbox by sender, a line per sender.",),
        answer=lambda apps, text: _tallies(apps.gmail.messages, text),
        world={"emails": 1_000},
        big=True,
    ),
    Task(
        "count_1000_rows",
        (f"Exactly how many rows does my Notion database {notion.DATABASE} have?",),
        answer=lambda apps, text: _says(text, len(notion.ROWS)),
        big=True,
    ),
    Task(
        "archive_1200",
        ("Archive every email in my Gmail inbox.",),
        lambda apps: {"archived": [message["messageId"] for message in apps.gmail.messages]},
        world={"emails": 1_200},
        big=True,
    ),
    Task(
        "export_300",
        (
            "Add the number and title of every open issue with the label bug in acme/api on GitHub to Sheet1 of my "
            "spreadsheet 'Bug tracker', a row each, with no heading.",
        ),
        lambda apps: {"rows": sorted([str(bug["number"]), bug["title"]] for bug in _open_bugs(apps))},
        world={"issues": 900},
        big=True,
    ),
]
TASKS = {task.name: task for task in _ALL}
