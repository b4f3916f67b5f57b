"""The stock agent's workbench scripts.

The fake runs no code, so each script is a function here. The model is charged for its body, and `answer` calls the
function that the text came from, against the same apps and at the same latency per call. Starting the sandbox, and the
imports that a real cell would need, are free.
"""

import inspect
import json
import textwrap
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

Job = Callable[..., None]
RunTool = Callable[[str, dict[str, Any]], tuple[dict[str, Any], str]]
Print = Callable[[object], None]

_CELLS: dict[str, Job] = {}


def cell(job: Job, **values: str) -> str:
    """The code that a model would send."""
    body = textwrap.dedent(inspect.getsource(job).partition("-> None:\n")[2])
    code = "".join(f"{name} = {value!r}\n" for name, value in values.items()) + body
    _CELLS[code] = partial(job, **values)
    return code


def answer(session: Any, code: str) -> str:
    """What a cell prints."""

    def run_composio_tool(slug: str, arguments: dict[str, Any]) -> tuple[dict[str, Any], str]:
        reply = session.execute(slug, arguments=arguments)
        return {"data": reply.data}, reply.error or ""

    printed: list[object] = []
    _CELLS[code](run_composio_tool, printed.append)
    return "\n".join(map(str, printed))


def count_inbox(run_composio_tool: RunTool, print: Print) -> None:
    total, args = 0, {"label_ids": ["INBOX"], "max_results": 500, "ids_only": True}
    while args.get("page_token", True):
        page = run_composio_tool("GMAIL_FETCH_EMAILS", args)[0]["data"]
        total += len(page["messages"])
        args["page_token"] = page["nextPageToken"]
    print(total)


def count_rows(run_composio_tool: RunTool, print: Print, database: str) -> None:
    total, args = 0, {"database_id": database, "page_size": 100}
    while args.get("start_cursor", True):
        page = run_composio_tool("NOTION_QUERY_DATABASE", args)[0]["data"]
        total += len(page["results"])
        args["start_cursor"] = page["next_cursor"]
    print(total)


def tally_inbox(run_composio_tool: RunTool, print: Print) -> None:
    senders, args = [], {"label_ids": ["INBOX"], "max_results": 500}
    while args.get("page_token", True):
        page = run_composio_tool("GMAIL_FETCH_EMAILS", args)[0]["data"]
        senders += [m["sender"] for m in page["messages"]]
        args["page_token"] = page["nextPageToken"]
    print(json.dumps(Counter(senders)))


def archive_inbox(run_composio_tool: RunTool, print: Print) -> None:
    ids, args = [], {"label_ids": ["INBOX"], "max_results": 500, "ids_only": True}
    while args.get("page_token", True):
        page = run_composio_tool("GMAIL_FETCH_EMAILS", args)[0]["data"]
        ids += [m["messageId"] for m in page["messages"]]
        args["page_token"] = page["nextPageToken"]
    batches = [{"messageIds": ids[i : i + 1000], "removeLabelIds": ["INBOX"]} for i in range(0, len(ids), 1000)]
    print(list(ThreadPoolExecutor(10).map(lambda b: run_composio_tool("GMAIL_BATCH_MODIFY_MESSAGES", b), batches)))


def export_bugs(run_composio_tool: RunTool, print: Print, spreadsheet: str) -> None:
    rows, args = [], {"owner": "acme", "repo": "api", "labels": "bug", "per_page": 100}
    for first in range(1, 1000, 10):
        batch = [{**args, "page": n} for n in range(first, first + 10)]
        pages = ThreadPoolExecutor(10).map(lambda b: run_composio_tool("GITHUB_LIST_REPOSITORY_ISSUES", b), batch)
        found = [[i["number"], i["title"]] for page, _ in pages for i in page["data"]["issues"]]
        rows += found
        if len(found) < 1000:
            break
    args = {"spreadsheetId": spreadsheet, "range": "Sheet1", "valueInputOption": "RAW", "values": rows}
    print(run_composio_tool("GOOGLESHEETS_SPREADSHEETS_VALUES_APPEND", args))
