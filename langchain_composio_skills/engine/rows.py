"""SQL over the results, and the rows of a query as the arguments of a bulk call."""

from langchain_composio_skills.engine.ledger import Ledger, ListRead, Step
from langchain_composio_skills.engine.results import Results
from langchain_composio_skills.limits import Limits
from langchain_composio_skills.paging import STOP_REASONS
from langchain_composio_skills.results import query
from langchain_composio_skills.schemas import ArgumentError, Schema
from langchain_composio_skills.text import Json

_SQL_SECONDS = 20


def select(step: Step, results: Results, ledger: Ledger, limits: Limits, seconds: float) -> tuple[list[Json], Step]:
    """The rows of a step's SQL, and what the step should record of their source.

    A bulk call refuses rows from an incomplete list, unless it accepts them. A list that is used is marked so, since
    the task then rests on all of it.
    """
    seconds = max(1.0, min(_SQL_SECONDS, seconds))
    ids = step.get("tables", {id_: id_ for id_ in results.by_id})
    rows, names = query(
        step["sql"],
        {name: results.by_id[id_] for name, id_ in ids.items()},
        parameters=step.get("parameters"),
        clock=(step["now"], step["timezone"]) if "now" in step else None,
        seconds=seconds,
        max_rows=limits.items,
        max_bytes=limits.bytes,
    )
    sources = [ids[name] for name in names]
    reasons = {id_: reason for id_ in sources if (reason := results.by_id[id_].get("stop_reason"))}
    short = {id_: reason for id_, reason in reasons.items() if reason != "enough"}
    if short and "tool" in step and not step.get("accept_incomplete"):
        lists = "; ".join(f"{id_} is incomplete: {STOP_REASONS[reason]}" for id_, reason in short.items())
        raise ArgumentError(f"{lists}. Read the rest of it, or set accept_incomplete and tell the user.")
    for id_, reason in short.items():
        if id_ not in ledger.steps or "origin" in ledger.steps[id_]:  # read before this task, or by another agent
            result, same_list = results.by_id[id_], results.facts[id_].get("filter", id_)
            count, tool = len(result["items"]), result["tool"]
            read = ListRead(id=id_, step=id_, tool=tool, turn=0, filter=same_list, count=count, stop_reason=reason)
            ledger.put("lists", id_, read)
    for read in [read for read in ledger.lists.values() if read["step"] in short]:
        ledger.put("lists", read["id"], {"used": True})
    stop = "source_incomplete" if short else "enough" if reasons else None
    return rows, Step(rows=len(rows), sources=sources, source_stop=stop)


def collect(rows: list[Json], schema: Schema, argument: str, batch_size: int | None) -> list[Json]:
    """The rows gathered into an array argument, in as few batches as its limit and `batch_size` allow."""
    name, array = schema.array(argument)
    kind = array.get("items", {}).get("type")

    def element(row: Json) -> object:
        values = list(row.values())
        if len(values) == 1 and (kind not in ("array", "object") or isinstance(values[0], list | dict)):
            return values[0]
        return values if kind == "array" else row

    elements = [element(row) for row in rows]
    size = min(array.get("maxItems") or len(rows), batch_size or len(rows)) or 1
    return [{name: elements[start : start + size]} for start in range(0, len(rows), size)]
