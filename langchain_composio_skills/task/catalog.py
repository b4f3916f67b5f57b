"""The tools that a thread may call, and the plans that brought them."""

from collections.abc import Iterable
from typing import Any

from langchain_composio_skills.gateway.meta import META_TOOLS, WORKBENCH
from langchain_composio_skills.runtime.run import Run, Stop
from langchain_composio_skills.schemas import is_read, tool_name
from langchain_composio_skills.skills import ToolInfo
from langchain_composio_skills.skills.plan import Query, all_tools, new_query
from langchain_composio_skills.state import Tool


def add(run: Run, info: ToolInfo) -> None:
    """Add a tool, or what has been learned of one."""
    known = run.thread["tools"].pop(info.slug, None) or Tool(toolkit="", description="", schema=None, pitfalls=[])
    run.thread["tools"][info.slug] = Tool(
        toolkit=info.toolkit or known["toolkit"],
        description=info.description or known["description"],
        schema=known["schema"] if info.input_schema is None else info.input_schema,
        pitfalls=known["pitfalls"],
    )


def add_by_name(run: Run, slugs: Iterable[str], toolkits: Iterable[str] = ()) -> None:
    """Add tools of which only the slug is known. Loading a schema corrects the guess at its toolkit."""
    for slug in slugs:
        if slug not in run.thread["tools"] and slug not in META_TOOLS:
            owners = [toolkit for toolkit in toolkits if slug.lower().startswith(f"{toolkit}_")]
            add(run, ToolInfo(slug, max(owners, key=len, default=slug.lower().partition("_")[0] or "?"), "", None))


def add_custom(run: Run, tools: dict[str, ToolInfo]) -> None:
    """Add the session's own tools, of which the session knows better than a search whether they need a sign-in."""
    for slug, info in tools.items():
        add(run, info)
        run.thread["tools"][slug]["toolkit"] = info.toolkit


def remove(run: Run, slug: str) -> None:
    run.thread["tools"].pop(slug, None)
    run.thread["bound"] = [bound for bound in run.thread["bound"] if bound != slug]


def find(run: Run, name: str) -> str | None:
    """The slug for a name as the model wrote it."""
    if name in run.thread["tools"]:
        return name
    return next((slug for slug in run.thread["tools"] if name.upper() in (slug, tool_name(slug).upper())), None)


def toolkit_of(run: Run, slug: str) -> str:
    """Empty for a tool that needs no connection."""
    return run.thread["tools"][slug]["toolkit"] if slug in run.thread["tools"] else ""


def reads(run: Run, slug: str) -> bool:
    """Whether a tool only reads. May wait for its tags."""
    if slug.upper() in run.settings.reads:
        return True
    if own := run.settings.tools.get(slug):
        hints: dict[str, Any] = own.metadata or {}
        return bool(hints["readOnlyHint"]) if hints.get("readOnlyHint") is not None else is_read(slug)
    if toolkit := toolkit_of(run, slug):
        return is_read(slug, run.line.tags(slug), toolkit)
    return slug != WORKBENCH and is_read(slug, toolkit="local")  # the prefix of a session's custom tools


def attach_pitfalls(run: Run, slugs: Iterable[str]) -> None:
    """Give each tool the pitfalls that the plans now in force know of it."""
    pitfalls = [pitfall for query in run.live for pitfall in query["pitfalls"]]
    for slug in run.thread["tools"].keys() & slugs:
        run.thread["tools"][slug]["pitfalls"] = list(dict.fromkeys(p["text"] for p in pitfalls if slug in p["tools"]))


def reject(run: Run, query: Query, reason: str, *, retry: bool = True) -> None:
    """Drop a result that does not match, with its plan, pitfalls and unused tools, and search again once."""
    retry = retry and query["strategy"] == "auto"
    query["stage"], query["error"] = "replaced" if retry else "dead", reason
    if retry:
        asked = {key: value for key, value in query.items() if key in ("use_case", "known_fields", "expected_tools")}
        run.task["queries"].append(new_query(asked, query["number"], "tool_search"))
    others = [other for other in run.task["queries"] if other["stage"] in ("answered", "live")]
    in_use = {slug for other in others for slug in all_tools(other)}
    in_use.update(call["tool"] for call in run.calls)
    in_use.update(call["tool"] for call in run.task["pending"])
    for slug in all_tools(query):
        if slug not in in_use and toolkit_of(run, slug):
            remove(run, slug)
    attach_pitfalls(run, all_tools(query))


def wanted(run: Run, strategy: str) -> list[Query]:
    return [query for query in run.task["queries"] if query["stage"] == "wanted" and query["strategy"] == strategy]


def stop_if_nothing_found(run: Run) -> None:
    queries = run.task["queries"]
    if queries and all(query["stage"] in ("replaced", "dead") for query in queries):
        dead = [query for query in queries if query["stage"] == "dead"]
        raise Stop(" ".join(f'No tools were found for "{q["use_case"]}": {q["error"]}.' for q in dead))
