"""Plays the stock agent, by either of its routes through a big list.

It takes every saving open to it: one batch per turn, the largest pages, numbered pages ten at a time, no optional
`thought` or `current_step`, and no second look at a connection after the user has signed in.
"""

import json
from collections import Counter
from itertools import count
from typing import Any

from benchmarks import notion
from benchmarks.scripts import player, workbench
from benchmarks.scripts.player import Json, Play, Player, replies, require
from langchain_composio_skills.testing.model import ScriptedCall, call

_SEARCH = "COMPOSIO_SEARCH_TOOLS"


class InlinePlayer(Player):
    """Reads every page itself."""

    def __init__(self) -> None:
        self.workflow = ""
        self.shown: set[str] = set()

    def search(self, *use_cases: str) -> Play[None]:
        queries = [{"use_case": use_case} for use_case in use_cases]
        (found,) = yield from self._turn(call(_SEARCH, queries=queries, session={"generate_id": True}))
        self.workflow = found["session"]["id"]
        if missing := [s["toolkit"] for s in found["toolkit_connection_statuses"] if not s["has_active_connection"]]:
            (links,) = yield from self._turn(self._meta("COMPOSIO_MANAGE_CONNECTIONS", toolkits=missing))
            yield " ".join(f"[Sign in to {name}]({link['redirect_url']})" for name, link in links["results"].items())

    def search_again(self, use_case: str, *meanwhile: ScriptedCall) -> Play[list[list[Json]]]:
        again = call(
            _SEARCH, queries=[{"use_case": use_case}], session={"id": self.workflow}, search_strategy="tool_search"
        )
        _, *batches = yield from self._turn(again, *([self._batch(*meanwhile)] if meanwhile else []))
        return [_items(data) for batch in batches for data in _data(batch)]

    def use(self, *calls: ScriptedCall) -> Play[list[list[Json]]]:
        (batch,) = yield from self._turn(self._batch(*calls))
        return [_items(data) for data in _data(batch)]

    def few_bugs(self) -> Play[list[Json]]:
        (bugs,) = yield from self.use(call(player.LIST_ISSUES, **player.BUGS, per_page=100))
        require(len(bugs) < 100, "there may be another page")
        return bugs

    def count_inbox(self) -> Play[int]:
        return len((yield from self._inbox(ids_only=True)))

    def count_rows(self, database: str) -> Play[int]:
        query = call(notion.QUERY, database_id=database, page_size=100)
        return len((yield from self._pages(query, "start_cursor", "next_cursor")))

    def tally_inbox(self) -> Play[dict[str, int]]:
        return Counter(message["sender"] for message in (yield from self._inbox()))

    def archive_inbox(self) -> Play[None]:
        ids = [message["messageId"] for message in (yield from self._inbox(ids_only=True))]
        chunks = [ids[start : start + 1000] for start in range(0, len(ids), 1000)]
        yield from self.use(*(call(player.MODIFY_EMAILS, messageIds=chunk, **player.ARCHIVE) for chunk in chunks))

    def export_bugs(self, spreadsheet: str) -> Play[None]:
        rows = []
        for first in count(1, 10):
            pages = yield from self.use(
                *(call(player.LIST_ISSUES, **player.BUGS, per_page=100, page=n) for n in range(first, first + 10))
            )
            rows += [[bug["number"], bug["title"]] for page in pages for bug in page]
            if len(pages[-1]) < 100:
                break
        yield from self.use(call(player.APPEND_ROWS, spreadsheetId=spreadsheet, values=rows, **player.APPEND))

    def _inbox(self, **options: Any) -> Play[list[Json]]:
        first = call(player.FETCH_EMAILS, **player.INBOX, max_results=500, **options)
        return self._pages(first, "page_token", "nextPageToken")

    def _pages(self, request: ScriptedCall, cursor_param: str, cursor_field: str) -> Play[list[Json]]:
        items = []
        while True:
            (batch,) = yield from self._turn(self._batch(request))
            (page,) = _data(batch)
            items += _items(page)
            if not page[cursor_field]:
                return items
            request = call(request.name, **request.args | {cursor_param: page[cursor_field]})

    def _batch(self, *calls: ScriptedCall) -> ScriptedCall:
        self._require_schemas(*(each.name for each in calls))
        tools = [{"tool_slug": each.name, "arguments": each.args} for each in calls]
        return self._meta("COMPOSIO_MULTI_EXECUTE_TOOL", tools=tools, sync_response_to_workbench=False)

    def _require_schemas(self, *slugs: str) -> None:
        require(self.shown.issuperset(slugs), f"no schema was shown for one of {slugs}")

    def _meta(self, slug: str, **arguments: Any) -> ScriptedCall:
        return call(slug, **arguments, session_id=self.workflow)

    def _turn(self, *calls: ScriptedCall) -> Play[list[Json]]:
        found = []
        for text in replies((yield calls)):
            require(text.startswith("{") and json.loads(text)["successful"], f"a call failed: {text[:500]}")
            found.append(json.loads(text)["data"])
            self.shown |= {slug for slug, tool in found[-1].get("tool_schemas", {}).items() if "input_schema" in tool}
        return found


class WorkbenchPlayer(InlinePlayer):
    """Follows Composio's instructions for big data: one small call to learn the reply's shape, then one script."""

    def count_inbox(self) -> Play[int]:
        yield from self.use(call(player.FETCH_EMAILS, max_results=1, ids_only=True))
        return int((yield from self._run(workbench.count_inbox)))

    def count_rows(self, database: str) -> Play[int]:
        yield from self.use(call(notion.QUERY, database_id=database, page_size=1))
        return int((yield from self._run(workbench.count_rows, database=database)))

    def tally_inbox(self) -> Play[dict[str, int]]:
        yield from self.use(call(player.FETCH_EMAILS, max_results=1))
        return dict(json.loads((yield from self._run(workbench.tally_inbox))))

    def archive_inbox(self) -> Play[None]:
        yield from self.use(call(player.FETCH_EMAILS, max_results=1, ids_only=True))
        self._require_schemas(player.MODIFY_EMAILS)
        yield from self._run(workbench.archive_inbox)

    def export_bugs(self, spreadsheet: str) -> Play[None]:
        yield from self.use(call(player.LIST_ISSUES, **player.BUGS, per_page=1))
        self._require_schemas(player.APPEND_ROWS)
        yield from self._run(workbench.export_bugs, spreadsheet=spreadsheet)

    def _run(self, job: workbench.Job, **values: str) -> Play[str]:
        code = workbench.cell(job, **values)
        (result,) = yield from self._turn(self._meta("COMPOSIO_REMOTE_WORKBENCH", code_to_execute=code))
        return str(result["stdout"])


def _data(batch: Json) -> list[Json]:
    return [result["response"]["data"] for result in batch["results"]]


def _items(data: Json) -> list[Json]:
    return next((value for value in data.values() if isinstance(value, list)), [data])
