"""What is bound to the model for a turn."""

from typing import Any

from langchain_composio_skills.model.builtin import FETCH, builtin, definition
from langchain_composio_skills.paging import detect
from langchain_composio_skills.runtime.run import Run
from langchain_composio_skills.schemas import compile_schema, is_read, tool_name
from langchain_composio_skills.state import Json
from langchain_composio_skills.task import catalog


def definitions(run: Run) -> list[Json]:
    """Only what can be used now. Tools that appear as the task goes on come last."""
    response_format = run.settings.response_format
    has_list = any(len(result.get("items", ())) > 1 for result in run.results.values())
    has_cut = any(kept.get("cut") for kept in run.thread["results"].values())
    return [
        *([builtin("search_tools")] if run.settings.can_search else []),
        *([response_format.definition] if response_format else []),
        *([builtin("report_mismatch")] if run.live else []),
        *([builtin("load_tools")] if listed(run) else []),
        *(_app_tool(run, slug) for slug in run.thread["bound"]),
        *([builtin("query_results"), builtin("for_each")] if has_list or has_cut else []),
        *([builtin("read_result")] if has_cut else []),
    ]


def listed(run: Run) -> list[str]:
    """Tools that the model knows by name only."""
    return [slug for slug in run.thread["tools"] if slug not in run.thread["bound"]]


def extra_name(name: str, parameters: Json) -> str:
    """The name of an argument that we add to a tool, which may have one of its own by that name."""
    return f"composio_{name}" if name in parameters["properties"] else name


def _app_tool(run: Run, slug: str) -> Json:
    tool = run.thread["tools"][slug]
    parameters = compile_schema(tool["schema"]).parameters
    pageable = slug not in run.settings.tools and (slug in run.settings.paging or detect(tool["schema"]))
    # The name comes first so that the model seldom waits for tags. Only a tool that proves to be a read is paged.
    if pageable and (is_read(slug, toolkit=tool["toolkit"]) or catalog.reads(run, slug)):
        parameters["properties"][extra_name("fetch", parameters)] = FETCH
    toolkit = run.thread["toolkits"].get(tool["toolkit"], {})
    if len(accounts := toolkit.get("accounts", [])) > 1:
        name = extra_name("account", parameters)
        choice: dict[str, Any] = {"type": "string", "enum": accounts, "description": "The user's account to use."}
        parameters["properties"][name] = choice
        if toolkit.get("account_required"):
            parameters["required"] = [*parameters.get("required", ()), name]
    description = "\n".join([tool["description"] or slug, *(f"Pitfall: {text}" for text in tool["pitfalls"])])
    return definition(tool_name(slug), description, parameters)
