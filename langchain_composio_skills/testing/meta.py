"""The meta tools. They sit in the catalogue beside the apps' tools, so a test can replace their schemas too."""

import json
from collections.abc import Callable
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from .catalog import AppError, Json, PartlyFailed, Tool, array, boolean, string, takes
from .execution import admit, is_revoked
from .faults import REVOKED, HttpError
from .search import full_schema, search, workflow
from .world import Call


def _get_schemas(call: Call) -> Json:
    tools, slugs = call.visible_tools(), call.arguments["tool_slugs"]
    output = {"output_schema": takes()} if "output_schema" in (call.arguments.get("include") or ()) else {}
    missing = [slug for slug in slugs if slug not in tools]
    data: Json = {
        "success": not missing,
        "tool_schemas": {slug: full_schema(tools[slug]) | output for slug in slugs if slug in tools},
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
    accounts, again = connections.active(user_id, toolkit), bool(call.arguments.get("reinitiate_all"))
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
        remote = {"file_path": path, "message": "The whole response is in this file. Read it in the workbench."}
        data |= {"results": [_previewed(result) for result in results], "remote_file_info": remote}
    data |= _workflow(call)
    if failed:
        raise PartlyFailed(f"{failed} out of {total} tools failed", data)
    return data


def _run_item(batch: Call, item: Json) -> Json:
    call = replace(batch, slug=item["tool_slug"], arguments=item["arguments"], account=item.get("account"), fault=None)
    try:
        tool = admit(call)
        tool.check(call.arguments)
        return {"response": {"successful": True, "data": REVOKED if is_revoked(call, tool) else tool.run(call)}}
    except HttpError as error:
        return {"error": str(error)}
    except AppError as error:
        return {"response": {"successful": False, "data": error.data, "error": str(error)}, "error": str(error)}


def _previewed(result: Json) -> Json:
    if "error" in result:
        return result
    return {**result, "response": {"successful": True, "data_preview": _preview(result["response"]["data"])}}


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
    return Tool(slug, "composio", run, description, schema, no_auth=True, meta=True)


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
        search,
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
