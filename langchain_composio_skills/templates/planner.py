"""Search and branch only: what would be done, without doing it."""

from typing import Any, Unpack

from langchain_core.messages import AIMessage, message_to_dict
from langgraph.graph import END, START, StateGraph

from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.graph import Agent, Builder, compile_graph
from langchain_composio_skills.model.builtin import builtin
from langchain_composio_skills.model.turn import take_turn
from langchain_composio_skills.nodes import finish as agent_finish
from langchain_composio_skills.nodes.branch_on_skill import branch_on_skill
from langchain_composio_skills.nodes.connect import refresh, unconnected
from langchain_composio_skills.nodes.search import ask_composio, require_request, tool_search
from langchain_composio_skills.options import AgentOptions, Settings
from langchain_composio_skills.runtime.node import Step, add_nodes
from langchain_composio_skills.runtime.run import Run
from langchain_composio_skills.skills.plan import Query, main_tools, new_query
from langchain_composio_skills.state import SkillContext, SkillInput, SkillOutput, SkillState
from langchain_composio_skills.task import catalog, start


class PlannerOutput(SkillOutput, total=False):
    skill_missing_connections: list[str]


class PlannerState(SkillState, PlannerOutput, total=False):
    pass


def create_planner(model: Any = None, **options: Unpack[AgentOptions]) -> Agent:
    """A graph that gives the plan, the pitfalls and `skill_missing_connections`. It runs no tool and makes no link.

    With no model, the queries are the `skill_queries`, or else the last message as it stands.
    """
    graph: Builder = StateGraph(PlannerState, SkillContext, input_schema=SkillInput, output_schema=PlannerOutput)
    routes: dict[Step, tuple[str, ...]] = {
        search: ("branch_on_skill", "finish"),
        branch_on_skill: ("tool_search", "finish"),
        tool_search: ("branch_on_skill",),
        finish: (END,),
    }
    add_nodes(graph, Settings(model, **options), routes, {"connect": "finish"})
    return compile_graph(graph.add_edge(START, "search"), options, "composio_planner")


def search(run: Run) -> str:
    start.begin(run)
    while not run.task["queries"]:
        require_request(run)
        if run.settings.model is None:
            try:
                run.task["queries"] = [new_query(run.messages[-1].text, 1)]
            except ValueError as error:
                raise SetupError(f"With no model the message is the query, and {error}.") from None
            break
        for slug in list(run.thread["tools"]):
            catalog.remove(run, slug)
        take_turn(run, [builtin("search_tools")])
        if run.task["answer"]:
            return "finish"
    return ask_composio(run, "auto")


def finish(run: Run) -> str:
    refresh(run, [name for name in unconnected(run) if "active" not in run.thread["toolkits"].get(name, {})])
    missing = run.update["skill_missing_connections"] = unconnected(run)
    if run.live:
        parts = [*map(_describe, run.live), *([f"Sign-in needed: {', '.join(missing)}"] if missing else [])]
        run.task["answer"] = message_to_dict(AIMessage("\n\n".join(parts)))
    route = agent_finish.finish(run)
    if run.update["skill_status"] == "completed":
        run.update["skill_reason"] = None
    elif run.live:
        run.update["skill_status"] = "partial"
    return route


def _describe(query: Query) -> str:
    lines = [f"{query['use_case']} ({'skill' if query['has_skill'] else 'no skill'})"]
    lines += [f"{number}. {step['text']}" for number, step in enumerate(query["steps"], 1)]
    lines += [f"Pitfall: {pitfall['text']}" for pitfall in query["pitfalls"]]
    return "\n".join([*lines, f"Tools: {', '.join(main_tools(query))}"])
