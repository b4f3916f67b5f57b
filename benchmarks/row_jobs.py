"""The apps and the scripted models of four jobs over many rows and with files. The tests run the same ones."""

import json
import random
from pathlib import Path
from typing import Any

from langchain_composio_skills.testing import FakeComposio, call
from langchain_composio_skills.testing.catalog import integer, string, takes
from langchain_composio_skills.testing.model import Prompt, ScriptedCall

USER = "u1"
SEND = "GMAIL_SEND_EMAIL"
Json = dict[str, Any]


def search(*use_cases: str) -> ScriptedCall:
    return call("search_tools", queries=[{"use_case": use_case} for use_case in use_cases])


def play(turns: list[ScriptedCall], prompt: Prompt) -> ScriptedCall | str:
    """The turn that the prompt has come to, through `call_tool` where that is the way to run an app tool."""
    done = sum(message.type == "ai" for message in prompt.messages)
    if done >= len(turns):
        return "Done."
    if (turn := turns[done]).name in prompt.tools:
        return turn
    arguments = dict(turn.args)
    paging = {"fetch": arguments.pop("fetch")} if "fetch" in arguments else {}
    return call("call_tool", name=turn.name, arguments=arguments, **paging)


def shown_rows(prompt: Prompt) -> list[Json]:
    return [json.loads(line) for line in prompt.messages[-1].text.splitlines() if line.startswith("{")]


# 1. Label the urgent emails

TRIAGE = [
    search("archive emails in Gmail"),
    call("GMAIL_FETCH_EMAILS", fetch="all"),
    call(
        "judge_rows",
        sql="select messageId, sender, subject, messageText from r1",
        instruction="Does it need action today?",
        fields={"urgent": "boolean"},
    ),
    call(
        "for_each",
        sql="select messageId from r2 where urgent",
        tool="GMAIL_BATCH_MODIFY_MESSAGES",
        arguments={"addLabelIds": ["IMPORTANT"]},
        collect="messageIds",
    ),
]


def is_urgent(email: Json) -> bool:
    return "90%" in email["messageText"]


def judge_urgency(prompt: Prompt) -> ScriptedCall:
    """It answers last row first, so that only the numbers can match answers to rows."""
    return call("answer", rows=[{"row": row["row"], "urgent": is_urgent(row)} for row in shown_rows(prompt)][::-1])


# 2. The open pull requests of many repositories, into a sheet

PULL_REQUESTS = [
    search("report on the pull requests of an organisation", "append rows to a Google Sheets spreadsheet"),
    call("GITHUB_LIST_ORGANIZATION_REPOSITORIES", org="acme", fetch="all"),
    call(
        "for_each",
        sql="select name as repo from r1",
        tool="GITHUB_LIST_PULL_REQUESTS",
        arguments={"owner": "acme"},
        fetch="all",
    ),
    call(
        "for_each",
        sql="select _repo as repo, number as pull_number from r2",
        tool="GITHUB_GET_A_PULL_REQUEST",
        arguments={"owner": "acme"},
    ),
    call(
        "for_each",
        sql="select arguments->>'repo', data->>'number', data->>'additions' from r3",
        tool="GOOGLESHEETS_SPREADSHEETS_VALUES_APPEND",
        arguments={"spreadsheetId": "sheet-bugs", "range": "Sheet1", "valueInputOption": "RAW"},
        collect="values",
    ),
]


def add_repositories(fake: FakeComposio, count: int) -> list[list[Any]]:
    """Each has up to 12 pull requests, in pages that are clamped at 5. Gives the rows that the sheet should get."""
    pulls = {f"repo-{n}": [{"id": n * 100 + k, "number": k} for k in range(1, n * 7 % 13 + 1)] for n in range(count)}
    pages = {"page": integer("The page number, from 1."), "per_page": integer("Results per page, up to 100.")}
    where = {"owner": string("The owner."), "repo": string("The repository.")}

    def page(items: list[Json], arguments: Json) -> list[Json]:
        size = min(arguments.get("per_page", 30), 5)
        return items[(arguments.get("page", 1) - 1) * size :][:size]

    def additions(repo: str, number: int) -> int:
        return len(pulls[repo]) * 10 + number

    tools = {
        "GITHUB_LIST_ORGANIZATION_REPOSITORIES": (
            lambda asked: {"repositories": page([{"id": n, "name": name} for n, name in enumerate(pulls)], asked)},
            takes("org", org=string("The organisation."), **pages),
        ),
        "GITHUB_LIST_PULL_REQUESTS": (
            lambda asked: {"pull_requests": page(pulls[asked["repo"]], asked)},
            takes("owner", "repo", **where, **pages),
        ),
        "GITHUB_GET_A_PULL_REQUEST": (
            lambda asked: {"number": asked["pull_number"], "additions": additions(asked["repo"], asked["pull_number"])},
            takes("owner", "repo", "pull_number", **where, pull_number=integer("Its number.")),
        ),
    }
    for slug, (handler, schema) in tools.items():
        fake.add_tool(slug, handler, input_schema=schema)
    fake.add_skill("report on the pull requests of an organisation", tools=list(tools))
    return [[repo, pull["number"], additions(repo, pull["number"])] for repo in pulls for pull in pulls[repo]]


# 3. A personal email to each sender


def address_senders(fake: FakeComposio) -> list[str]:
    """Give each email a sender of its own."""
    for number, message in enumerate(messages := fake.apps(USER).gmail.messages):
        message["sender"] = f"person{number}@example.com"
    return [message["sender"] for message in messages]


def mail_merge(prompt: Prompt, *, any_order: bool = True) -> ScriptedCall | str:
    """If a reply says that some were not sent, it asks for all of them again."""
    sql = "select sender as recipient_email, 'About ' || subject as subject, 'Dear ' || sender as body from r1"
    send = call("for_each", sql=sql, tool=SEND, any_order=any_order)
    broken = sum(m.type == "tool" and m.name == "for_each" and " blocked" in m.text for m in prompt.messages)
    opening = [search("fetch emails in Gmail", "send an email with Gmail"), call("GMAIL_FETCH_EMAILS", fetch="all")]
    return play([*opening, *[send] * min(1 + broken, 3)], prompt)


# 4. A local file, an attachment and a query's rows

FILES = [
    search("send an email with Gmail", "copy an attachment from Gmail to Drive"),
    call(SEND, recipient_email="pdf@example.com", attachment="report.pdf"),
    call("GMAIL_FETCH_EMAILS", query="has:attachment", fetch="all"),
    call(
        "for_each",
        sql="select messageId as message_id, value->>'attachmentId' as attachment_id, value->>'filename' as file_name "
        "from r2, json_each(attachmentList)",
        tool="GMAIL_GET_ATTACHMENT",
    ),
    call("save_file", source="r3", name="scan.png"),
    call("GOOGLEDRIVE_UPLOAD_FILE", file_to_upload="scan.png"),
    call("query_results", sql="select sender, '=' || subject as subject from r2"),
    call("save_file", source="r6", name="emails.csv"),
    call(SEND, recipient_email="csv@example.com", attachment="emails.csv"),
]


def add_files(fake: FakeComposio, folder: Path) -> dict[str, bytes]:
    """Gives the bytes that should arrive, by name."""
    noise, gmail = random.Random(0), fake.apps(USER).gmail
    pdf, scan = b"%PDF-1.7\r\n" + noise.randbytes(300_000), noise.randbytes(200_000)
    (folder / "report.pdf").write_bytes(pdf)
    gmail.attach(gmail.messages[0], "scan.png", scan)
    schema = takes("file_to_upload", file_to_upload=string("The file.", file_uploadable=True))
    fake.add_tool("GOOGLEDRIVE_UPLOAD_FILE", lambda arguments: {"id": "f1"}, input_schema=schema)
    fake.connect(USER, "googledrive")
    tools = ["GMAIL_FETCH_EMAILS", "GMAIL_GET_ATTACHMENT", "GOOGLEDRIVE_UPLOAD_FILE"]
    fake.add_skill("copy an attachment from Gmail to Drive", tools=tools)
    csv = b'"sender","subject"\r\n"billing@example.com","\'=Invoice 1"\r\n'
    return {"report.pdf": pdf, "scan.png": scan, "emails.csv": csv}


def arrived(fake: FakeComposio) -> dict[str, bytes]:
    files = [email["attachment"] for email in fake.apps(USER).gmail.sent]
    files += [arguments["file_to_upload"] for arguments in fake.calls("GOOGLEDRIVE_UPLOAD_FILE")]
    return {file["name"]: fake.uploads[file["s3key"]] for file in files}
