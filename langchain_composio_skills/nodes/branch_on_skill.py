"""`branch_on_skill`: per query, a skill came, only tools came, or the reply does not match."""

from langchain_composio_skills.runtime.run import Run
from langchain_composio_skills.skills.plan import Query, all_tools, main_tools, mismatch, missing_apps
from langchain_composio_skills.task import catalog


def branch_on_skill(run: Run) -> str:
    for query in [query for query in run.task["queries"] if query["stage"] == "answered"]:
        apps = missing_apps(query)
        no_app = f"no tool for {', '.join(apps)} came" if apps else None
        if query["error"]:
            catalog.reject(run, query, query["error"][:300], retry=False)
        elif reason := mismatch(query) or (no_app if query["strategy"] == "auto" else None):
            catalog.reject(run, query, reason)
        else:
            # An app can be named without being needed ("search the web for Slack's prices"), so the model decides.
            query["error"] = no_app
            _adopt(run, query)
    return after_review(run) or "connect"


def after_review(run: Run) -> str | None:
    """Where to go if any result was just rejected."""
    catalog.stop_if_nothing_found(run)
    return "tool_search" if catalog.wanted(run, "tool_search") else None


def _adopt(run: Run, query: Query) -> None:
    query["stage"] = "live"
    catalog.attach_pitfalls(run, all_tools(query))
    run.task["to_load"] += main_tools(query)
    run.emit(
        "plan",
        use_case=query["use_case"],
        has_skill=query["has_skill"],
        steps=[step["text"] for step in query["steps"]],
        pitfalls=[pitfall["text"] for pitfall in query["pitfalls"]],
        tools=main_tools(query),
    )
