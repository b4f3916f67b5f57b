"""Runs a batch of the model's calls, as a small graph of the agent's own nodes inside the host's tool call.

Being a subgraph, it has checkpoints: it can ask one question after another, and a killed run goes on where it was.
"""

from typing import Any

from langchain_core.messages import ToolCall
from langgraph.graph import END, START, StateGraph

from langchain_composio_skills.engine import Engine
from langchain_composio_skills.engine.ledger import is_local
from langchain_composio_skills.graph import ROUTES, Agent
from langchain_composio_skills.middleware import dispatch
from langchain_composio_skills.middleware.dispatch import CALL_TOOL
from langchain_composio_skills.model import actions, briefing, prompts
from langchain_composio_skills.model.actions import Awaited
from langchain_composio_skills.model.builtin import check_builtin, is_queued
from langchain_composio_skills.model.replies import Reply
from langchain_composio_skills.model.toolbox import describe_tool
from langchain_composio_skills.model.transcript import newly_recovered
from langchain_composio_skills.model.warnings import warn_of_limits
from langchain_composio_skills.nodes.compiled import adjust
from langchain_composio_skills.nodes.execute import waiting_work
from langchain_composio_skills.nodes.node import Node, add_nodes
from langchain_composio_skills.nodes.run import Run
from langchain_composio_skills.nodes.search import ask_composio
from langchain_composio_skills.options import Settings
from langchain_composio_skills.skills.plan import main_tools
from langchain_composio_skills.state import SkillContext, SkillState
from langchain_composio_skills.text import Json


class TurnState(SkillState, total=False):
    skill_turn: list[Json]
    """The calls. Each gains what its reply `awaits`, and in the end the `reply`."""


def build_turn_graph(settings: Settings) -> Agent:
    own: dict[str, Node] = {"search": search, "execute_steps": execute_steps, "finish": reply}
    renamed = {"finish": "reply"}
    routes = {
        own.get(node.__name__, node): tuple(renamed.get(name, name) for name in to) for node, to in ROUTES.items()
    }
    graph: StateGraph[Any, Any, Any, Any] = StateGraph(TurnState, SkillContext)
    add_nodes(graph, settings, {start_calls: ("execute_steps",), **routes}, renamed)
    return adjust(graph.add_edge(START, "start_calls").compile(name="composio_skills"))


def start_calls(run: Run) -> str:
    state: Any = run.state
    run.update["skill_turn"] = turn = [dict(call) for call in state["skill_turn"]]
    for call in turn:
        try:
            call["awaits"] = _start(run, call)
        except actions.SearchedAlready:  # its reply may have been summarised away, so it is given again
            call["awaits"] = {}
            for query in run.engine.plans.live:
                query["reviewed"] = False
        except ValueError as error:
            call["reply"] = Reply(str(error), True)
    return "execute_steps"


def search(run: Run) -> str:
    route = ask_composio(run, "auto")
    for query in run.engine.plans.queries:
        query["started"] = True  # a sign-in waits for the toolkit's first call, so no plan needs a review
    return route


def execute_steps(run: Run) -> str:
    stopped = run.engine.task["stop"] or run.engine.task["finished_elsewhere"]
    return "reply" if stopped else waiting_work(run) or "reply"


def reply(run: Run) -> str:
    """Write a reply to each call. What no call awaits, such as a plan, goes with the first that asked for tools."""
    state: Any = run.state
    engine, turn = run.engine, [dict(call) for call in state["skill_turn"]]
    if stopped := engine.task["stop"] or engine.task["finished_elsewhere"]:
        engine.give_up_open_steps()
    with_results = [call for call in turn if call.get("awaits")]
    for call, text in zip(with_results, run.replies.to_turn([call["awaits"] for call in with_results]), strict=True):
        call["reply"] = text
    asking = [call for call in turn if "reply" not in call]
    for call in asking:
        call["reply"] = Reply(prompts.STOPPED, True) if stopped else Reply("Done.")
    loaded = [name for call in asking if call["name"] == "load_tools" for name in call["args"].get("tools", ())]
    warn_of_limits(run.chat, engine, engine.rules.limits.model_turns - engine.task["turn"])
    notices = [*_plans_and_tools(run, loaded), *run.chat["notices"], *newly_recovered(run.chat, engine)]
    if notices:
        call = (asking or turn)[0]
        before = [] if asking and not stopped else [call["reply"][0]]
        call["reply"] = Reply("\n".join([*before, *notices]), call["reply"][1])
    run.chat["notices"] = []
    run.update["skill_turn"] = [{"id": call["id"], "reply": list(call["reply"])} for call in turn]
    return END


def makes_a_step(engine: Engine, name: str) -> bool:
    return name == CALL_TOOL or is_queued(name, engine.rules) or name in engine.catalog.tools


def submit(engine: Engine, call: ToolCall, fault: str | None = None) -> Awaited:
    """Queue the step that a call asks for, unless that is done. If the host has changed the call, the step follows."""
    name, arguments, turn = call["name"], call["args"], (call["id"], engine.task["turn"])
    step = next((step for step in engine.ledger.steps.values() if (step.get("reference"), step["turn"]) == turn), None)
    if step and (step.get("closed") if is_local(step) else "write" in step):
        return {"step": step["id"]}
    try:
        if fault:
            raise ValueError(fault)
        asked: Any = {"tool": name, "arguments": arguments}
        if name == CALL_TOOL:
            asked = dispatch.asked(arguments)
        elif is_queued(name, engine.rules):
            asked = check_builtin(name, arguments)
    except ValueError as error:
        tool = str(arguments.get("name")) if name == CALL_TOOL else name
        return actions.refuse(engine, tool, arguments, call["id"], str(error))
    if not step:
        return {"step": engine.submit(asked, call["id"])["id"]}
    engine.ledger.update_step(step, **{key: value for key, value in asked.items() if key != "tool"})
    return {"step": step["id"]}


def _start(run: Run, call: Any) -> Awaited:
    engine = run.engine
    if makes_a_step(engine, call["name"]):
        return submit(engine, call, call.get("fault"))
    if call.get("fault"):
        raise ValueError(call["fault"])
    return actions.start(engine, call["name"], call["args"], call["id"], run.zone)


def _plans_and_tools(run: Run, loaded: list[str]) -> list[str]:
    engine, catalog = run.engine, run.engine.catalog
    new = [query for query in engine.plans.queries if not query["reviewed"] and query["stage"] in ("live", "dead")]
    for query in new:
        query["reviewed"] = True
    slugs = [*(slug for query in new for slug in main_tools(query)), *map(catalog.find, loaded)]
    return [
        *(briefing.plan(query, snippets=run.settings.for_model.workbench) for query in new),
        *(describe_tool(catalog, slug) for slug in dict.fromkeys(slugs) if slug and slug in catalog.bound),
        *(briefing.circumstances(engine, run.zone) if new else ()),
    ]
