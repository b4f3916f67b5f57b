"""COMPOSIO_SEARCH_TOOLS: a plan or bare tools for each query, with the schemas and connections that they need.

Word matching stands in for the service's semantic search: repeatable, and loose enough for a real model's phrasing.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache

from .apps.github import LOGIN
from .apps.gmail import ME
from .catalog import Json, PartlyFailed, Skill, Tool
from .world import CREATED_AT, Call

_RATE_LIMIT = '429 {"error":{"message":"Rate limit reached. Try again in 0.01s.","code":"rate_limit_exceeded"}}'
_PROFILES: dict[str, Json] = {
    "gmail": {"emailAddress": ME, "historyId": "1000"},
    "googlesheets": {"email": ME},
    "github": {"login": LOGIN, "id": 1},
    "slack": {"user": LOGIN, "user_id": "U00000001", "team": "Acme"},
}


def search(call: Call) -> Json:
    tools = call.visible_tools()
    results = [
        _result(call, index, query["use_case"], tools) for index, query in enumerate(call.arguments["queries"], 1)
    ]
    primary = [slug for result in results for slug in result["primary_tool_slugs"]]
    related = [slug for result in results for slug in result["related_tool_slugs"]]
    toolkits = dict.fromkeys(toolkit for result in results for toolkit in result["toolkits"])
    failures = [f"query {result['index']}: {result['error']}" for result in results if "error" in result]
    error = f"{len(failures)} out of {len(results)} searches failed, reasons: {'; '.join(failures)}"
    given, now = (call.arguments.get("session") or {}).get("id"), datetime.now(UTC)
    data = {
        "results": results,
        "tool_schemas": {
            slug: full_schema(tools[slug]) if slug in primary else _schema_ref(tools[slug])
            for slug in primary + related
            if slug in tools
        },
        "toolkit_connection_statuses": [_status(call, toolkit) for toolkit in toolkits],
        "time_info": {
            "current_time_utc": now.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            "current_time_utc_epoch_seconds": int(now.timestamp()),
            "message": "Work out relative dates from this time, which is in UTC.",
        },
        "session": {**workflow(given or f"kite{next(call.world.ids)}"), "generate_id": not given},
        "next_steps_guidance": ["Connect any inactive toolkit, load any missing schema, then run the tools."],
        "success": not failures,
        "error": error if failures else None,
    }
    if failures:
        raise PartlyFailed(error, data)
    return data


def workflow(workflow_id: str) -> Json:
    return {"id": workflow_id, "instructions": f'Give "{workflow_id}" as session_id to the other meta tools.'}


def full_schema(tool: Tool) -> Json:
    return {**_heading(tool), "hasFullSchema": True, "input_schema": tool.input_schema}


def _schema_ref(tool: Tool) -> Json:
    reference = {"tool": "COMPOSIO_GET_TOOL_SCHEMAS", "args": {"tool_slugs": [tool.slug]}}
    return {**_heading(tool), "hasFullSchema": False, "schemaRef": reference}


def _heading(tool: Tool) -> Json:
    return {"toolkit": tool.toolkit.upper(), "tool_slug": tool.slug, "description": tool.description}


def _result(call: Call, index: int, use_case: str, tools: dict[str, Tool]) -> Json:
    fault, world = call.fault, call.world
    if fault and fault.kind == "query_error" and fault.details.get("index", 1) == index:
        answer, extra = Skill(use_case, ()), {"difficulty": "", "error": fault.details.get("message", _RATE_LIMIT)}
    else:
        plans = call.arguments.get("search_strategy") != "tool_search"
        skills = [
            skill
            for skill in world.skills
            if (plans or not skill.plan)
            and all(slug in tools or call.session.allows(slug, world.toolkit_of(slug)) for slug in skill.tools)
        ]
        candidates = list(tools.values())
        answer = match_skill(use_case, skills, candidates) or match_tools(use_case, candidates)
        extra = {"difficulty": "easy", **answer.plan}
        if answer.plan:
            extra |= {"plan_id": f"plan_{world.skills.index(answer) + 1}", "cached_plan_usecase": answer.use_case}
    slugs = [*answer.tools, *answer.related]
    return {
        "index": index,
        "use_case": use_case,
        "primary_tool_slugs": list(answer.tools),
        "related_tool_slugs": list(answer.related),
        "toolkits": list(dict.fromkeys(tools[s].toolkit if s in tools else world.toolkit_of(s) for s in slugs)),
        **extra,
    }


def _status(call: Call, toolkit: str) -> Json:
    accounts = call.world.connections.active(call.session.user_id, toolkit)
    active = bool(accounts) or not call.world.toolkits(call.custom.values()).get(toolkit, True)
    status: Json = {
        "toolkit": toolkit,
        "description": f"The {toolkit} toolkit.",
        "has_active_connection": active,
        "connection_details": {},
        "status_message": "Ready to use." if active else "Not connected. Call COMPOSIO_MANAGE_CONNECTIONS.",
    }
    if accounts:
        status["connection_details"] = {"connected_account_id": accounts[0].id, "status": "ACTIVE"}
        status["current_user_info"] = _PROFILES.get(toolkit, {"id": call.session.user_id})
        status["accounts"] = [
            {
                "id": account.id,
                "alias": account.alias,
                "status": account.status,
                "created_at": CREATED_AT,
                "is_default": account is accounts[0],
            }
            for account in accounts
        ]
    if len(accounts) > 1:
        status["account_selection"] = "required"
    return status


_FILLER = "a an and are as at be by for from google in into is it its me my of on or that the their to using via with"
_VERBS = {
    "read": "list fetch get search find retrieve show count summarize summarise look lookup check export collect view",
    "send": "post notify announce tell share reply forward",
    "create": "make file compose new",
    "append": "add insert write log save",
    "archive": "modify mark",
    "schedule": "",
    "delete": "remove",
    "update": "edit change",
}
_NOUNS = {"email": "mail inbox", "googlesheet": "sheet spreadsheet", "repository": "repo repositorie"}
_MEANINGS = {word: meaning for meaning, words in (_VERBS | _NOUNS).items() for word in words.split()}
_IMPLIED_APPS = {"email": "gmail", "channel": "slack", "issue": "github", "repository": "github"}
_SKIPPED = frozenset(_FILLER.split())


@dataclass(frozen=True)
class _Phrase:
    spelled: frozenset[str]
    words: frozenset[str]
    verb: str | None


@lru_cache(maxsize=8192)
def _phrase(text: str) -> _Phrase:
    spelled = [word for word in re.findall(r"[^\W_]+", text.lower()) if word not in _SKIPPED]
    words = [_MEANINGS.get(stem, stem) for stem in (word.removesuffix("s") for word in spelled)]
    return _Phrase(frozenset(spelled), frozenset(words), next((word for word in words if word in _VERBS), None))


def _names(query: _Phrase, toolkit: str) -> bool:
    return _phrase(toolkit).words <= query.words


def _score(query: _Phrase, tool: Tool) -> float:
    name, description = _phrase(tool.slug), _phrase(tool.keywords or tool.description)
    shared = query.words & (name.words | description.words)
    if not shared - _VERBS.keys() and not name.words <= query.words:
        return 0
    return (
        len(shared)
        + len(query.words & name.words)
        + 3 * _names(query, tool.toolkit)
        + 2 * any(_IMPLIED_APPS.get(word) == tool.toolkit for word in query.words)
        + 4 * (query.verb is not None and query.verb in (name.verb, description.verb))
        + sum(0.25 if _phrase(word).verb else 0.75 for word in query.spelled & name.spelled)
        - len(name.words - query.words) / len(name.words)
    )


def rank_tools(use_case: str, tools: Sequence[Tool]) -> list[Tool]:
    """The tools that share more than a verb with the use case, best first."""
    query = _phrase(use_case)
    scores = {tool: _score(query, tool) for tool in tools}
    return sorted((tool for tool in tools if scores[tool] > 0), key=lambda tool: -scores[tool])


def match_tools(use_case: str, tools: Sequence[Tool]) -> Skill:
    """An answer with no plan: the best tool, the best of each other app named, and a few of their neighbours."""
    ranked, query = rank_tools(use_case, tools), _phrase(use_case)
    best: dict[str, str] = {}
    for tool in ranked:
        if not best or _names(query, tool.toolkit):
            best.setdefault(tool.toolkit, tool.slug)
    related = [tool.slug for tool in ranked if tool.toolkit in best and tool.slug != best[tool.toolkit]]
    return Skill(use_case, list(best.values()), related[:4])


def match_skill(use_case: str, skills: Sequence[Skill], tools: Sequence[Tool]) -> Skill | None:
    """The closest skill, the later on a tie. It fits if the query has all its words, or half and the same best tool."""
    query = _phrase(use_case)

    def fits(skill: Skill) -> bool:
        own = _phrase(skill.use_case)
        if own.words <= query.words:
            return True
        if (own.verb and own.verb not in query.words) or 2 * len(own.words & query.words) < len(own.words):
            return False
        return rank_tools(use_case, tools)[:1] == rank_tools(skill.use_case, tools)[:1]

    def closeness(skill: Skill) -> tuple[bool, bool, int]:
        own = _phrase(skill.use_case)
        return own.words == query.words, own.verb == query.verb, len(own.words & query.words)

    return max(filter(fits, reversed(skills)), key=closeness, default=None)
