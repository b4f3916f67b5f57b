"""What each of the model's tool calls sets going in the engine."""

import json
import re
from contextlib import suppress
from typing import Any, cast
from zoneinfo import ZoneInfo

from typing_extensions import TypedDict

from langchain_composio_skills.engine import Engine
from langchain_composio_skills.engine.ledger import Asked
from langchain_composio_skills.engine.shortfalls import limit_reached
from langchain_composio_skills.model import prompts
from langchain_composio_skills.model.builtin import check_builtin, is_queued
from langchain_composio_skills.recipes import replay
from langchain_composio_skills.results import ResultError
from langchain_composio_skills.skills.plan import Query, new_query
from langchain_composio_skills.text import Json

MAX_QUERIES_AT_ONCE = 14

SLUG = re.compile(r"\b[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b")


class Awaited(TypedDict, total=False):
    """What the reply to a call is to show. With no key, it shows the plans and tools that have come."""

    step: str
    read: Json
    """The arguments of `read_result`."""
    replay: str
    """The id of a recipe's run."""


class SearchedAlready(ValueError):
    pass


def start(engine: Engine, name: str, arguments: Json, call_id: str | None, zone: ZoneInfo | None) -> Awaited:
    """Act on one call. Raises ValueError, with a message for the model, if nothing can be done with it."""
    match name:
        case "search_tools":
            _search(engine, arguments)
        case "report_mismatch":
            report_mismatch(engine, arguments, engine.plans.live)
        case "load_tools":
            _load(engine, check_builtin(name, arguments)["tools"])
        case "read_result":
            read = check_builtin(name, arguments)
            if read["id"] not in (results := engine.results.by_id):
                raise ValueError(
                    f"There is no result {read['id']}. The results are: {', '.join(results) or 'none yet'}."
                )
            return {"read": read}
        case "query_results":
            return {"step": _query(engine, check_builtin(name, arguments)["sql"], call_id)}
        case _ if is_queued(name, engine.rules):
            try:
                return {"step": engine.submit(cast("Asked", check_builtin(name, arguments)), call_id)["id"]}
            except ValueError as error:
                return refuse(engine, name, arguments, call_id, str(error))
        case _ if recipe := engine.rules.recipes.get(name):
            given = {key: value for key, value in arguments.items() if value is not None}  # a model's "leave it out"
            return {"replay": replay.start(engine, recipe, given, zone)}
        case _:
            return {"step": engine.submit({"tool": name, "arguments": arguments}, call_id)["id"]}
    return {}


def refuse(engine: Engine, name: str, arguments: Json, call_id: str | None, error: str) -> Awaited:
    """Answer a call whose arguments cannot be used. A step goes on the record, lest it pass for made."""
    if name != "for_each" and is_queued(name, engine.rules):
        local: Asked = {"source": ""} if name == "save_file" else {"instruction": ""}
        return {"step": engine.submit(local, call_id, fault=error)["id"]}
    tool = str(arguments.get("tool")) if name == "for_each" else name
    if not (slug := engine.catalog.find(tool) or slug_in(engine, f"{tool} {arguments}")):
        raise ValueError(error)
    asked: Asked = {"tool": slug, "sql": ""} if name == "for_each" else {"tool": slug}
    return {"step": engine.submit(asked, call_id, fault=error)["id"]}


def slug_in(engine: Engine, attempt: str) -> str | None:
    """The tool that an unreadable call was meant for: one that we know, or else any word shaped as a slug."""
    known = [slug for slug in engine.catalog.tools if slug in attempt]
    return max(known, key=len, default=None) or next(iter(SLUG.findall(attempt)), None)


def report_mismatch(engine: Engine, arguments: Json, among: list[Query]) -> None:
    """Reject the query that the model named; or, if it named none, those most likely to be meant."""
    named = str(arguments.get("query") or "")
    queries = [query for query in engine.plans.live if named in (str(query["number"]), query["use_case"])]
    untried = [query for query in among if query["strategy"] == "auto"]
    queries = queries or [query for query in untried if query["has_skill"]] or untried or among
    if not queries:
        raise ValueError("There is no plan to reject. Call search_tools.")
    for query in queries:
        engine.plans.reject(query, str(arguments.get("reason") or "the model found that it does not fit")[:300])


def _query(engine: Engine, sql: str, call_id: str | None) -> str:
    try:
        return engine.query({"sql": sql}, call_id)["id"]
    except ResultError as error:
        if engine.ledger.open_steps():
            raise ResultError(f"{error} {prompts.NOT_READY}") from None
        raise


def _search(engine: Engine, arguments: Json) -> None:
    if engine.task["searches"] >= (most := engine.rules.limits.searches):
        engine.ledger.add_gap(limit_reached("searches", f"{most} searches").shortfall)
        raise ValueError(prompts.SEARCH_LIMIT)
    raw: Any = arguments.get("queries", arguments)
    with suppress(TypeError, ValueError):
        raw = json.loads(raw)
    raw = raw if isinstance(raw, list) else [raw]
    if not 0 < len(raw) <= MAX_QUERIES_AT_ONCE:
        raise ValueError(f"Give 1 to {MAX_QUERIES_AT_ONCE} queries.")
    if {new_query(each, 0)["use_case"] for each in raw} <= {query["use_case"] for query in engine.plans.live}:
        engine.task["searches"] += 1
        raise SearchedAlready(prompts.SEARCHED_ALREADY)
    engine.plans.add(each for position, each in enumerate(raw) if each not in raw[:position])


def _load(engine: Engine, names: list[str]) -> None:
    slugs = {name: engine.catalog.find(name) for name in names}
    engine.task["to_load"] += filter(None, slugs.values())
    if unknown := [name for name, slug in slugs.items() if not slug]:
        known = prompts.USE_ONE_OF.format(tools=", ".join(engine.catalog.tools))
        raise ValueError(f"There is no tool {', '.join(unknown)}. {known}")
