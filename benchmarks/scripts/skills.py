"""Plays this package's agents: the graph, and `create_agent` with the middleware."""

import json
import re
from itertools import zip_longest

from benchmarks import notion
from benchmarks.scripts import player
from benchmarks.scripts.player import Json, Play, Player, replies, require
from langchain_composio_skills.testing.model import Prompt, ScriptedCall, call


class SkillPlayer(Player):
    prompt: Prompt
    use_cases: tuple[str, ...]

    def search(self, *use_cases: str) -> Play[None]:
        self.use_cases = use_cases
        self.prompt = yield call("search_tools", queries=[{"use_case": use_case} for use_case in use_cases])
        if list(self.prompt.tools) == ["report_mismatch"]:
            self.prompt = yield "OK"

    def search_again(self, use_case: str, *meanwhile: ScriptedCall) -> Play[list[list[Json]]]:
        mismatch = call("report_mismatch", reason="It creates an issue.", query=self.use_cases.index(use_case) + 1)
        return (yield from self.use(*meanwhile, mismatch))[:-1]

    def use(self, *calls: ScriptedCall) -> Play[list[list[Json]]]:
        return [_items(text) for text in (yield from self._turn(*calls))]

    def few_bugs(self) -> Play[list[Json]]:
        (text,) = yield from self._turn(call(player.LIST_ISSUES, **player.BUGS, fetch="all"))
        require(_whole_list(text)[1] == len(_items(text)), f"not every bug was shown: {text[:300]}")
        return _items(text)

    def count_inbox(self) -> Play[int]:
        return (yield from self._fetch_all(player.FETCH_EMAILS, **player.INBOX, ids_only=True))[1]

    def count_rows(self, database: str) -> Play[int]:
        return (yield from self._fetch_all(notion.QUERY, database_id=database))[1]

    def tally_inbox(self) -> Play[dict[str, int]]:
        table, _ = yield from self._fetch_all(player.FETCH_EMAILS, "sender", **player.INBOX)
        (rows,) = yield from self.use(call("query_results", sql=f"SELECT sender, count(*) n FROM {table} GROUP BY 1"))
        return {row["sender"]: row["n"] for row in rows}

    def archive_inbox(self) -> Play[None]:
        table, _ = yield from self._fetch_all(player.FETCH_EMAILS, "messageId", **player.INBOX, ids_only=True)
        yield from self._for_each(f"SELECT messageId FROM {table}", player.MODIFY_EMAILS, player.ARCHIVE, "messageIds")

    def export_bugs(self, spreadsheet: str) -> Play[None]:
        table, _ = yield from self._fetch_all(player.LIST_ISSUES, "number", "title", **player.BUGS)
        arguments = {"spreadsheetId": spreadsheet, **player.APPEND}
        yield from self._for_each(f"SELECT number, title FROM {table}", player.APPEND_ROWS, arguments, "values")

    def _fetch_all(self, tool: str, *columns: str, **arguments: object) -> Play[tuple[str, int]]:
        require(self._takes_fetch(tool), f"{tool} offers no fetch")
        (text,) = yield from self._turn(call(tool, **arguments, fetch="all"))
        require(all(column in text for column in columns), f"the preview lacks one of {columns}")
        return _whole_list(text)

    def _for_each(self, sql: str, tool: str, arguments: Json, collect: str) -> Play[None]:
        require(self._was_shown(tool), f"no schema was shown for {tool}")
        yield from self._turn(call("for_each", sql=sql, tool=tool, arguments=arguments, collect=collect))

    def _turn(self, *calls: ScriptedCall) -> Play[list[str]]:
        for each in calls:
            require(self._was_shown(each.name), f"no schema was shown for {each.name}")
        self.prompt = yield [self._as_sent(each) for each in calls]
        return replies(self.prompt)

    def _was_shown(self, tool: str) -> bool:
        return tool in self.prompt.tools

    def _takes_fetch(self, tool: str) -> bool:
        return "fetch" in self.prompt.tools[tool]["parameters"]["properties"]

    def _as_sent(self, asked: ScriptedCall) -> ScriptedCall:
        return asked


class MiddlewarePlayer(SkillPlayer):
    """Reads app tools' schemas in the searches' replies, and runs the tools through `call_tool`."""

    def _was_shown(self, tool: str) -> bool:
        return tool in self.prompt.tools or self._was_told(f"Tool {tool}:") or self._takes_fetch(tool)

    def _takes_fetch(self, tool: str) -> bool:
        return self._was_told(f"Tool {tool} (takes fetch):")

    def _as_sent(self, asked: ScriptedCall) -> ScriptedCall:
        if asked.name in self.prompt.tools:
            return asked
        arguments = dict(asked.args)
        fetch = {"fetch": arguments.pop("fetch")} if "fetch" in arguments else {}
        return ScriptedCall("call_tool", {"name": asked.name, "arguments": arguments, **fetch})

    def _was_told(self, text: str) -> bool:
        return any(text in message.text for message in self.prompt.messages if message.type == "tool")


def _whole_list(text: str) -> tuple[str, int]:
    """The id and length of a result that says it is complete."""
    found = re.findall(r"(r\d+): shown \d+ of (\d+) items; the list is complete", text)
    require(found, f"the list is not complete: {text[:300]}")
    return found[0][0], int(found[0][1])


def _items(text: str) -> list[Json]:
    """The items that a result shows: an object a line, or field names and then a row a line."""
    lines = text.partition("<app_data>")[2].partition("</app_data>")[0].splitlines()
    if lines and lines[0].startswith("fields: "):
        fields = json.loads(lines[0].removeprefix("fields: "))
        names = [field if isinstance(field, str) else next(iter(field)) for field in fields]
        shared = json.loads(lines[1].removeprefix("in every item: ")) if lines[1].startswith("in every") else {}
        copies = next((json.loads(line.partition(": ")[2]) for line in lines if line.startswith("same as")), {})
        rows = [shared | dict(zip_longest(names, json.loads(line))) for line in lines if line.startswith("[")]
        return [row | {name: row[original] for name, original in copies.items()} for row in rows]
    return [json.loads(line) for line in lines if line.startswith("{")]
