"""The meta tools. They sit in the catalogue beside the apps' tools, so a test can replace their schemas too.

Word matching stands in for the service's semantic search: repeatable, and loose enough for a real model's phrasing.
"""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from .apps.github import LOGIN
from .apps.gmail import ME
from .catalog import AppError, Json, PartlyFailed, Skill, Tool, array, boolean, string, takes
from .execution import admit
from .faults import REVOKED, HttpError
from .world import CREATED_AT, Call

_RATE_LIMIT = '429 {"error":{"message":"Rate limit reached. Try again in 0.01s.","code":"rate_limit_exceeded"}}'
_OFFLOADED = "The whole response is in this file. Read it in the workbench."
_PROFILES: dict[str, Json] = {
    "gmail": {"emailAddress": ME, "historyId": "1000"},
    "googlesheets": {"email": ME},
    "github": {"login": LOGIN, "id": 1},
    "slack": {"user": LOGIN, "user_id": "U00000001", "team": "Acme"},
}


def _search(call: Call) -> Json:
    """A plan or bare tools for each query, with the schemas and connections that they need."""
    tools = call.visible_tools()
    results = [
        _result(call, index, query["use_case"], tools) for index, query in enumerate(call.arguments["queries"], 1)
    ]
    primary = [slug for result in results for slug in result["primary_tool_slugs"]]
    related = [slug for result in results for slug in result["related_tool_slugs"]]
    known = [slug for slug in primary + related if slug in tools]
    toolkits = dict.fromkeys(toolkit for result in results for toolkit in result["toolkits"])
    failures = [f"query {result['index']}: {result['error']}" for result in results if "error" in result]
    error = f"{len(failures)} out of {len(results)} searches failed, reasons: {'; '.join(failures)}"
    given, now = (call.arguments.get("session") or {}).get("id"), datetime.now(UTC)
    data = {
        "results": results,
        "tool_schemas": {slug: _schema(tools[slug], full=slug in primary) for slug in known},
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


def _schema(tool: Tool, *, full: bool) -> Json:
    reference = {"tool": "COMPOSIO_GET_TOOL_SCHEMAS", "args": {"tool_slugs": [tool.slug]}}
    return {
        "toolkit": tool.toolkit.upper(),
        "tool_slug": tool.slug,
        "description": tool.description,
        "hasFullSchema": full,
        **({"input_schema": tool.input_schema} if full else {"schemaRef": reference}),
    }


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
            and all(slug in tools or _is_allowed_but_missing(call, slug) for slug in skill.tools)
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


def _is_allowed_but_missing(call: Call, slug: str) -> bool:
    tool = call.world.tools.get(slug)
    return (tool is None or tool.meta) and call.session.allows(slug, call.world.toolkit_of(slug))


def _status(call: Call, toolkit: str) -> Json:
    accounts = call.session.active(call.world.connections, toolkit)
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


def _get_schemas(call: Call) -> Json:
    tools, slugs = call.visible_tools(), call.arguments["tool_slugs"]
    output = {"output_schema": takes()} if "output_schema" in (call.arguments.get("include") or ()) else {}
    missing = [slug for slug in slugs if slug not in tools]
    data: Json = {
        "success": not missing,
        "tool_schemas": {slug: _schema(tools[slug], full=True) | output for slug in slugs if slug in tools},
    }
    if missing:
        data |= {"not_found": missing, "suggestions": {slug: get_close_matches(slug, tools) for slug in missing}}
    return data


def _manage_connections(call: Call) -> Json:
    results = {toolkit: {"toolkit": toolkit, **_connection(call, toolkit)} for toolkit in call.arguments["toolkits"]}
    message = ", ".join(f"{toolkit} is {result['status']}" for toolkit, result in results.items())
    return {"message": message, "results": results, **_workflow(call)}


def _connection(call: Call, toolkit: str) -> Json:
    connections, user_id = call.world.connections, call.session.user_id
    needs_sign_in = call.world.toolkits(call.custom.values()).get(toolkit)
    accounts, again = call.session.active(connections, toolkit), bool(call.arguments.get("reinitiate_all"))
    if needs_sign_in is False:
        return {"status": "active", "has_active_connection": True}
    if not call.session.allows_toolkit(toolkit):
        return {
            "status": "failed",
            "error_message": f"[Session Restriction] '{toolkit}' is not allowed in this session",
        }
    if accounts and not again:
        return {"status": "active", "has_active_connection": True, "connected_account_id": accounts[0].id}
    if needs_sign_in is None or toolkit in connections.refusals:
        return {"status": "failed", "error_message": connections.refusals.get(toolkit, f"Toolkit {toolkit} not found")}
    url, account = connections.issue_link(user_id, toolkit, call.origin)
    return {
        "status": "initiated",
        "redirect_url": url,
        "connected_account_id": account.id,
        "instruction": "Ask the user to open the link within ten minutes.",
        "was_reinitiated": again,
    }


def _multi_execute(call: Call) -> Json:
    results = [
        {"tool_slug": item["tool_slug"], "index": index, **_run_item(call, item)}
        for index, item in enumerate(call.arguments["tools"])
    ]
    failed, total = sum("error" in result for result in results), len(results)
    data = {"results": results, "total_count": total, "success_count": total - failed, "error_count": failed}
    if "COMPOSIO_REMOTE_WORKBENCH" in call.session.meta_tools and (
        call.arguments.get("sync_response_to_workbench")
        or len(json.dumps(data)) > call.world.settings.offload_threshold
    ):
        path = f"/mnt/files/response_{next(call.world.ids)}.json"
        call.world.files[path] = json.loads(json.dumps(data))
        data["remote_file_info"] = {"file_path": path, "message": _OFFLOADED}
        for response in (result["response"] for result in results if "error" not in result):
            response["data_preview"] = _preview(response.pop("data"))
    data |= _workflow(call)
    if failed:
        raise PartlyFailed(f"{failed} out of {total} tools failed", data)
    return data


def _run_item(batch: Call, item: Json) -> Json:
    call = replace(batch, slug=item["tool_slug"], arguments=item["arguments"], account=item.get("account"), fault=None)
    try:
        tool, revoked = admit(call)
        tool.check(call.arguments)
        return {"response": {"successful": True, "data": REVOKED if revoked else tool.run(call)}}
    except HttpError as error:
        return {"error": str(error)}
    except AppError as error:
        return {"response": {"successful": False, "data": error.data, "error": str(error)}, "error": str(error)}


def _preview(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _preview(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(_preview, value[:2]), *([f"...{len(value) - 2} more items"] if len(value) > 2 else [])]
    return f"{value[:200]}..." if isinstance(value, str) and len(value) > 200 else value


def _workbench(call: Call) -> Json:
    stdout = call.world.settings.workbench(call.session.user_id, call.arguments["code_to_execute"])
    return {"results": "", "stdout": stdout, "stderr": "", "error": "", **_workflow(call)}


def _workflow(call: Call) -> Json:
    return {"session": workflow(given)} if (given := call.arguments.get("session_id")) else {}


def _meta(slug: str, run: Callable[[Call], Json], description: str, schema: Json) -> Tool:
    return Tool(slug, "composio", description, schema, run, no_auth=True, meta=True)


_WORKFLOW_ID = string("The workflow id that the search returned.")
_QUERY = takes(
    "use_case",
    use_case=string("One whole task, with the app's name.", minLength=1, maxLength=1024),
    known_fields=string("Comma-separated key:value hints.", maxLength=500),
)
_ITEM = takes(
    "tool_slug",
    "arguments",
    tool_slug=string("The tool to run."),
    arguments={"type": "object", "description": "Its arguments.", "additionalProperties": True},
    account=string("The account to use, where there are several."),
)

META_TOOLS = [
    _meta(
        "COMPOSIO_SEARCH_TOOLS",
        _search,
        "Find the tools, and perhaps a plan, for a task. Call it first.",
        takes(
            "queries",
            queries=array("One query per task.", _QUERY, minItems=1, maxItems=7),
            session=takes(id=_WORKFLOW_ID, generate_id=boolean("Start a new workflow.")),
            search_strategy=string("tool_search skips plans.", enum=["auto", "tool_search"]),
            model=string("The name of the calling model."),
        ),
    ),
    _meta(
        "COMPOSIO_GET_TOOL_SCHEMAS",
        _get_schemas,
        "Load the schemas that a search gave only as a schemaRef.",
        takes(
            "tool_slugs",
            tool_slugs=array("The tools to load."),
            include=array("The schemas wanted.", {"type": "string", "enum": ["input_schema", "output_schema"]}),
            session_id=_WORKFLOW_ID,
        ),
    ),
    _meta(
        "COMPOSIO_MANAGE_CONNECTIONS",
        _manage_connections,
        "Get a sign-in link for each toolkit that is not connected.",
        takes(
            "toolkits",
            toolkits=array("Toolkit names, as the search gave them."),
            reinitiate_all=boolean("Make new links for connected toolkits too.", default=False),
            session_id=_WORKFLOW_ID,
        ),
    ),
    _meta(
        "COMPOSIO_MULTI_EXECUTE_TOOL",
        _multi_execute,
        "Run app tools. A large response comes as a preview and a file in the workbench.",
        takes(
            "tools",
            tools=array("The calls to make.", _ITEM, minItems=1, maxItems=50),
            sync_response_to_workbench=boolean("Save the response to a file whatever its size."),
            session_id=_WORKFLOW_ID,
        ),
    ),
    _meta(
        "COMPOSIO_REMOTE_WORKBENCH",
        _workbench,
        "Run Python in a remote sandbox.",
        takes("code_to_execute", code_to_execute=string("The code."), session_id=_WORKFLOW_ID),
    ),
]
