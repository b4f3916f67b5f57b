"""Search and branch only: what would be done, without doing it."""

from typing import Any, Unpack

from langgraph.graph import END

from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.graph import Agent, Routes, compile_graph, wire
from langchain_composio_skills.nodes import protocol
from langchain_composio_skills.nodes.protocol import ask_composio, begin, branch_on_skill, require_request, tool_search
from langchain_composio_skills.nodes.run import Run
from langchain_composio_skills.options import AgentOptions, Settings
from langchain_composio_skills.skills.plan import Query, main_tools
from langchain_composio_skills.state import SkillInput, SkillOutput, SkillState
from langchain_composio_skills.turn.tools import builtin


class PlannerOutput(SkillOutput, total=False):
    skill_missing_connections: list[str]


class PlannerState(SkillState, PlannerOutput, total=False):
    pass


def create_planner(model: Any = None, **options: Unpack[AgentOptions]) -> Agent:
    """A graph that gives the plan, the pitfalls and `skill_missing_connections`. It runs no tool and makes no link.

    With no model, the queries are the `skill_queries`, or else the last message as it stands.
    """
    routes: Routes = {
        search: ("branch_on_skill", "finish"),
        branch_on_skill: ("tool_search", "finish"),
        tool_search: ("branch_on_skill",),
        finish: (END,),
    }
    graph = wire(Settings(model, **options), routes, (PlannerState, SkillInput, PlannerOutput), {"connect": "finish"})
    return compile_graph(graph, options, "composio_planner")


def search(run: Run) -> str:
    begin(run)
    plans, catalog = run.engine.plans, run.engine.catalog
    while not plans.queries:
        require_request(run)
        if run.settings.model is None:
            try:
                plans.add([run.messages[-1].text])
            except ValueError as error:
                raise SetupError(f"With no model the message is the query, and {error}.") from None
            break
        for slug in list(catalog.tools):
            catalog.remove(slug)
        if run.model.take_turn([builtin("search_tools")]):
            return "finish"
    return ask_composio(run, "auto")


def finish(run: Run) -> str:
    engine, live = run.engine, run.engine.plans.live
    engine.connections.look_up(engine.unconnected())
    missing = run.update["skill_missing_connections"] = engine.unconnected()
    if live:
        run.answer(
            "\n\n".join([*map(_describe, live), *([f"Sign-in needed: {', '.join(missing)}"] if missing else [])])
        )
    route = protocol.finish(run)
    if run.update["skill_status"] == "completed":
        run.update["skill_reason"] = None
    elif live:
        run.update["skill_status"] = "partial"
    return route


def _describe(query: Query) -> str:
    lines = [f"{query['use_case']} ({'skill' if query['has_skill'] else 'no skill'})"]
    lines += [f"{number}. {step['text']}" for number, step in enumerate(query["steps"], 1)]
    lines += [f"Pitfall: {pitfall['text']}" for pitfall in query["pitfalls"]]
    return "\n".join([*lines, f"Tools: {', '.join(main_tools(query))}"])
