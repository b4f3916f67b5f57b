"""What a step's table holds in a recipe: a read's items or else its reply, and a write's replies.

With `sql`, each of them also shows the row that it came from: its number as `_row`, and its columns as `_name`.
"""

from typing import Any

from langchain_composio_skills.engine import Engine
from langchain_composio_skills.engine.records import new_id
from langchain_composio_skills.engine.steps import Bulk, Request, Step
from langchain_composio_skills.engine.tables import marked
from langchain_composio_skills.recipes.drift import Drift
from langchain_composio_skills.results import Result, is_table
from langchain_composio_skills.text import Json


def table_of(step: Step, engine: Engine) -> str:
    """The id of the result that is a closed step's table. Where the step's own is not that, a new one is kept."""
    result, requests = engine.results.by_id.get(step.id), engine.ledger.requests_of(step)
    if result and not isinstance(step, Bulk):
        return step.id
    if step.write:
        own = {f"{step.id}.{row['row']}": row["data"] for row in (result["items"] if result else ())}
        replies = [own[each.id] if each.id in own else _earlier_reply(each, engine) for each in requests]
        items = [
            marked(reply, number, request.arguments if isinstance(step, Bulk) and not step.collect else {})
            for number, (request, reply) in enumerate(zip(requests, replies, strict=True), 1)
        ]
        table = listed(step.label, items)
    elif not result:
        table = listed(step.label, [])
    elif (table := as_sheet_if_one(result)) is result:
        return step.id
    engine.results.keep(id_ := new_id(engine.records.thread), table)
    return id_


def listed(tool: str, items: list[Json]) -> Result:
    return Result(tool=tool, data=None, items=items, pages=1, complete=True, stop_reason=None)


def as_sheet_if_one(result: Result) -> Result:
    """Marking hides a sheet, by wrapping its reply or making objects of its rows. It is more use as a sheet."""
    if len(result["items"]) == 1 and not result["stop_reason"]:
        reply = Result(tool=result["tool"], data=result["items"][0])
        if is_table(reply):
            return reply
    rows = [item.get("value") for item in result["items"] if all(k == "value" or k[:1] == "_" for k in item)]
    is_grid = rows and len(rows) == len(result["items"]) and all(isinstance(row, list) for row in rows)
    return {**result, "data": {"values": rows}, "items": rows} if is_grid else result


def _earlier_reply(request: Request, engine: Engine) -> Any:
    """The reply to a write that was not sent again. The journal has it as it was before any hook's redaction."""
    entry = engine.worker.journal.entries().get(request.key or "")
    if not entry or engine.services.has_hooks:
        raise Drift(f"it needs the reply to an earlier {request.tool}, which was not kept")
    return entry["data"]
