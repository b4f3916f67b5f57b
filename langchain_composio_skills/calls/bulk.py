"""SQL over the results, and `for_each`: from rows to requests."""

from typing import Any

from langchain_composio_skills.calls import record
from langchain_composio_skills.calls.repeats import drop_sent_elements
from langchain_composio_skills.paging import STOP_REASONS
from langchain_composio_skills.results import query
from langchain_composio_skills.runtime.run import Run
from langchain_composio_skills.schemas import ArgumentError, Schema
from langchain_composio_skills.state import Call, Json, Watch
from langchain_composio_skills.writes.identity import digest

_SQL_SECONDS = 20


def select(run: Run, sql: str, *, whole: bool = False) -> tuple[list[Json], str | None]:
    """The rows, and a stop reason if they come from less than a whole list. With `whole`, that is an error."""
    seconds = max(1.0, min(_SQL_SECONDS, run.seconds_left()))
    rows, sources = query(sql, run.results, seconds=seconds, max_rows=run.limits.items, max_bytes=run.limits.bytes)
    reasons = {id_: reason for id_ in sources if (reason := run.results[id_].get("stop_reason"))}
    short = {id_: reason for id_, reason in reasons.items() if reason != "enough"}
    if short and whole:
        lists = "; ".join(f"{id_} is incomplete: {STOP_REASONS[reason]}" for id_, reason in short.items())
        raise ArgumentError(f'{lists}. Read it again with fetch="all", or set accept_incomplete and tell the user.')
    for id_ in short:
        if id_ in run.task["lists"] or int(id_[1:]) < run.task["first_id"]:
            run.task["lists"].setdefault(
                id_, Watch(filter=run.thread["results"][id_].get("filter", id_), turn=0, queried=True)
            )["queried"] = True
    return rows, "source_incomplete" if short else "enough" if reasons else None


def expand(run: Run, call: Call, schema: Schema, constants: Json) -> dict[str, Json]:
    """Every request of a `for_each`, all of them checked before any is sent."""
    bulk = call["bulk"]
    rows, bulk["stop_reason"] = select(run, bulk["sql"], whole=not bulk.get("accept_incomplete"))
    array = bulk["collect"] = schema.array(bulk["collect"])[0] if bulk.get("collect") else None
    parts = _gather(rows, schema, bulk) if array else rows
    if len(parts) > run.limits.bulk_calls:
        raise ArgumentError(
            f"That is {len(parts):,} requests and the limit is {run.limits.bulk_calls:,}. "
            "Use `collect` with a tool that takes an array, or select fewer rows."
        )
    checked = []
    for number, part in enumerate(parts, 1):
        try:
            checked.append(schema.check({**constants, **{k: v for k, v in part.items() if v is not None}}))
        except ArgumentError as error:
            raise ArgumentError(f"{'Request' if array else 'Row'} {number}: {error}") from None
    left_out = drop_sent_elements(run, call, array, checked) if array and call["write"] and checked else 0
    requests: dict[str, tuple[str, Json]] = {}
    for number, arguments in enumerate(checked, 1):
        if not array or arguments[array]:
            id_ = f"{call['id']}.{number}"
            if requests.setdefault(record.key_of(call, arguments), (id_, arguments))[0] != id_:
                left_out += len(arguments[array]) if array else 1
            else:
                call.setdefault("rows", {})[id_] = [digest(parts[number - 1]), f"{number} of {len(parts)}"]
    bulk["rows"] = len(rows) - left_out
    if left_out:
        call["note"] = f"{left_out} rows were left out, as this task has already sent them or they repeat other rows."
    return dict(requests.values())


def _gather(rows: list[Json], schema: Schema, bulk: Json) -> list[Json]:
    name, array = schema.array(bulk["collect"])
    kind = array.get("items", {}).get("type")

    def element(row: Json) -> Any:
        values = list(row.values())
        if len(values) == 1 and (kind not in ("array", "object") or isinstance(values[0], list | dict)):
            return values[0]
        return values if kind == "array" else row

    elements = [element(row) for row in rows]
    size = min(array.get("maxItems") or len(rows), bulk.get("batch_size") or len(rows)) or 1
    return [{name: elements[start : start + size]} for start in range(0, len(rows), size)]
