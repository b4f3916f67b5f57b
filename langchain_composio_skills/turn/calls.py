"""What each of the model's tool calls sets going in the engine."""

import json
import re
from contextlib import suppress
from typing import Any, NotRequired, cast
from zoneinfo import ZoneInfo

from typing_extensions import TypedDict

from langchain_composio_skills.engine import Engine
from langchain_composio_skills.engine.shortfalls import limit_reached
from langchain_composio_skills.engine.steps import Asked, Step
from langchain_composio_skills.recipes import replay
from langchain_composio_skills.results import ResultError
from langchain_composio_skills.skills.plan import Query, new_query
from langchain_composio_skills.text import Json
from langchain_composio_skills.turn import prompts
from langchain_composio_skills.turn.chat import Awaited
from langchain_composio_skills.turn.tools import CALL_TOOL, IMMEDIATE_TOOLS, check_builtin, is_queued

MAX_QUERIES_AT_ONCE = 14

SLUG = re.compile(r"\b[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b")


class ModelCall(TypedDict):
    id: str
    name: str
    args: Json
    fault: NotRequired[str | None]
    """Why it cannot be made as the model meant it."""


class SearchedAlready(ValueError):
    pass


def makes_a_step(engine: Engine, name: str) -> bool:
    """Whether a call is queued as a step. Any name that is not ours is taken for an app's tool."""
    return name not in IMMEDIATE_TOOLS and name not in engine.rules.recipes


def queue(engine: Engine, call: ModelCall) -> Step:
    """Queue the step that a call asks for. One that cannot be read goes on the record too, lest it pass for made."""
    try:
        return engine.submit(asked_by(engine, call), call["id"])
    except ValueError as error:
        if attempt := _attempted(engine, call):
            return engine.submit(attempt, call["id"], fault=str(error))
        raise


def expect(engine: Engine, call: ModelCall) -> None:
    """Put a call on record before it is started, so that it counts as not made if it never is."""
    if recipe := engine.rules.recipes.get(call["name"]):
        replay.expect(engine, recipe, None if call.get("fault") else _inputs(call), call["id"])
    elif makes_a_step(engine, call["name"]):
        with suppress(ValueError):  # it is raised again when the call starts, and the model is told then
            queue(engine, call)


def asked_by(engine: Engine, call: ModelCall) -> Asked:
    """Raises ValueError, with a message for the model."""
    name, arguments = call["name"], call["args"]
    if fault := call.get("fault"):
        raise ValueError(fault)
    if name == CALL_TOOL and (engine.rules.in_host or name not in engine.catalog.tools):
        checked = check_builtin(name, arguments)
        return cast("Asked", {"tool": checked.pop("name"), **checked})
    if is_queued(name, engine.rules):
        return cast("Asked", check_builtin(name, arguments))
    return {"tool": name, "arguments": arguments}


def slug_in(engine: Engine, attempt: str) -> str | None:
    """The tool that an unreadable call was meant for: one that we know, or else any word shaped as a slug."""
    known = [slug for slug in engine.catalog.tools if slug in attempt]
    return max(known, key=len, default=None) or next(iter(SLUG.findall(attempt)), None)


def _attempted(engine: Engine, call: ModelCall) -> Asked | None:
    """As much as can be told of the step that an unreadable call was meant to be."""
    name, arguments = call["name"], call["args"]
    if name != "for_each" and is_queued(name, engine.rules):
        return {"source": ""} if name == "save_file" else {"instruction": ""}
    tool = str({"for_each": arguments.get("tool"), CALL_TOOL: arguments.get("name")}.get(name, name))
    if not (slug := engine.catalog.find(tool) or slug_in(engine, f"{tool} {arguments}")):
        return None
    return {"tool": slug, "sql": ""} if name == "for_each" else {"tool": slug}


def run(engine: Engine, call: ModelCall, zone: ZoneInfo | None) -> Awaited:
    """Act on a call that is not a step. Raises ValueError, with a message for the model."""
    name, arguments = call["name"], call["args"]
    if fault := call.get("fault"):
        expect(engine, call)
        raise ValueError(fault)
    match name:
        case "search_tools":
            _search(engine, arguments)
            return {}
        case "report_mismatch":
            report_mismatch(engine, arguments, engine.plans.live)
            return {}
        case "load_tools":
            return {"tools": _load(engine, check_builtin(name, arguments)["tools"])}
        case "read_result":
            read, results = check_builtin(name, arguments), engine.results.by_id
            if read["id"] not in results:
                known = ", ".join(results) or "none yet"
                raise ValueError(f"There is no result {read['id']}. The results are: {known}.")
            return {"read": read}
        case "query_results":
            return {"step": _query(engine, check_builtin(name, arguments)["sql"], call["id"])}
    return {"replay": replay.start(engine, engine.rules.recipes[name], _inputs(call), zone, call["id"])}


def _inputs(call: ModelCall) -> Json:
    return {key: value for key, value in call["args"].items() if value is not None}  # a model's "leave it out"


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
        return engine.query({"sql": sql}, call_id).id
    except ResultError as error:
        if engine.ledger.open_steps():
            raise ResultError(f"{error} {prompts.NOT_READY}") from None
        raise


def _search(engine: Engine, arguments: Json) -> None:
    if engine.task["searches"] >= (most := engine.rules.limits.searches):
        engine.add_gap(limit_reached("searches", f"{most} searches").shortfall)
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


def _load(engine: Engine, names: list[str]) -> list[str]:
    slugs = {name: engine.catalog.find(name) for name in names}
    engine.task["to_load"] += filter(None, slugs.values())
    if unknown := [name for name, slug in slugs.items() if not slug]:
        known = prompts.USE_ONE_OF.format(tools=", ".join(engine.catalog.tools))
        raise ValueError(f"There is no tool {', '.join(unknown)}. {known}")
    return list(filter(None, slugs.values()))
