"""`search` and `tool_search`: ask Composio for tools and skills."""

from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.model.turn import take_turn
from langchain_composio_skills.runtime.run import Run, search_record
from langchain_composio_skills.skills.plan import all_tools, answer
from langchain_composio_skills.task import catalog, identity, start


def search(run: Run) -> str:
    """Begin a task with the given queries or the model's, or make a further search that the model asked for."""
    is_further = (
        hasattr(run, "task") and not run.task["finished"] and run.task["origin"] == identity.origin(run, run.messages)
    )
    if not (is_further and catalog.wanted(run, "auto")) or run.state.get("skill_queries"):
        start.begin(run)
        if not run.task["queries"]:
            require_request(run)
            take_turn(run)
            if run.task["answer"]:
                return "finish"
            if run.task["pending"] or not run.task["queries"]:
                return "execute_steps"
    return ask_composio(run, "auto")


def tool_search(run: Run) -> str:
    """Ask again, for tools and no plan, where a result did not match."""
    return ask_composio(run, "tool_search")


def require_request(run: Run) -> None:
    if not run.messages:
        raise SetupError(
            'There is no request. Pass {"messages": [("user", "...")]} or {"skill_queries": [...]}; '
            "to resume, pass the thread_id of the paused run."
        )


def ask_composio(run: Run, strategy: str) -> str:
    run.check_limits()
    queries = catalog.wanted(run, strategy)
    if strategy == "auto":
        if not run.task["searches"]:  # an earlier task's tools stay callable, but are no longer worth their tokens
            run.thread["bound"] = [slug for slug in run.thread["bound"] if not catalog.toolkit_of(run, slug)]
        run.task["searches"] += 1
    asked = [
        {"use_case": query["use_case"], **({"known_fields": query["known_fields"]} if query["known_fields"] else {})}
        for query in queries
    ]
    reply = run.meta.search(asked, strategy, run.settings.model_name)
    run.task["workflow_id"] = run.meta.workflow_id
    custom = run.line.custom_tools() if any(not result.error for result in reply.results) else {}
    for query, result in zip(queries, reply.results, strict=True):
        answer(query, result)
        query["search"] = run.task["searches"]
        catalog.add_by_name(run, all_tools(query), query["toolkits"])
        run.emit("search", **search_record(query))
    for slug, info in reply.tools.items():
        if catalog.toolkit_of(run, slug):
            catalog.add(run, info)
    catalog.add_custom(run, custom)
    for name, connection in reply.connections.items():
        run.thread["toolkits"].setdefault(name, {}).update(
            {
                "active": connection.active,
                "me": connection.me,
                "accounts": list(connection.accounts),
                "account_required": connection.account_required,
            }
        )
    return "branch_on_skill"
