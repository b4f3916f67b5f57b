"""Runs some of a turn's calls with the graph's own nodes, and writes their replies.

The nodes run in a plain loop, with no checkpoint. Only work that must pause, page or run in bulk goes on in a subgraph,
where it can ask one question after another and a killed run goes on from where it was.
"""

from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import set_config_context
from langgraph.errors import GraphInterrupt
from langgraph.graph import END, START, StateGraph

from langchain_composio_skills import compat
from langchain_composio_skills.adapter.services import progress_writer
from langchain_composio_skills.adapter.tracing import traced
from langchain_composio_skills.engine.ledger import merge_ledger
from langchain_composio_skills.engine.results import merge_results
from langchain_composio_skills.engine.steps import Bulk, Judge
from langchain_composio_skills.graph import ROUTES, Agent
from langchain_composio_skills.nodes import protocol
from langchain_composio_skills.nodes.compiled import adjust
from langchain_composio_skills.nodes.node import Node, add_nodes, work
from langchain_composio_skills.nodes.run import Run, workplace_key
from langchain_composio_skills.options import Settings
from langchain_composio_skills.state import SkillContext, SkillState
from langchain_composio_skills.text import Json
from langchain_composio_skills.turn import briefing, prompts

NAME = "composio_skills"
WITHDRAWN = "__composio_skills_withdrawn"
"""The key in `configurable` of the ids of calls that the host's hooks, run again on resume, no longer let through."""


class BatchState(SkillState, total=False):
    skill_turn: list[Json]
    """The calls. Each gains what its reply `awaits`, and in the end the `reply`: its text and whether it failed."""
    skill_share: float
    """Their share of the turn's calls, and so of its budget."""


def start_calls(run: Run) -> str:
    run.update["skill_turn"] = [call if _is_started(call) else _started(call, run) for call in _calls(run)]
    return "connect" if run.engine.unconnected() and not run.engine.is_stopped else "execute_steps"


def search(run: Run) -> str:
    route = protocol.ask_composio(run, "auto")
    for query in run.engine.plans.queries:
        query["started"] = True  # a sign-in waits for the toolkit's first call, so no plan needs a review
    return route


def execute_steps(run: Run) -> str:
    return "reply" if run.engine.is_stopped else protocol.waiting_work(run) or "reply"


def call_tools(run: Run) -> str:
    withdrawn = run.config["configurable"].get(WITHDRAWN, ())
    for step in (step for step in run.engine.ledger.unclosed() if step.reference in withdrawn):
        run.engine.refuse(step, "blocked", prompts.WITHHELD, "denied")
    return protocol.call_tools(run)


def reply(run: Run) -> str:
    """News that no call asked for goes with the first reply."""
    engine, calls, state = run.engine, _calls(run), _state(run)
    if engine.is_stopped:
        engine.abandon_steps()
    awaited: list[Any] = [
        {"refused": call["reply"][0]} if "reply" in call else call.get("awaits", {}) for call in calls
    ]
    turns_left = engine.rules.limits.model_turns - engine.task["turn"]
    replies = run.turn.replies(awaited, turns_left, state.get("skill_share", 1))
    texts = [briefing.after_plans(engine, each.plans, each.text, run.settings.for_model.workbench) for each in replies]
    texts[0] = "\n".join([texts[0], *texts[len(calls) :]])
    run.update["skill_turn"] = [
        {"id": call["id"], "reply": [text, each.is_error]}
        for call, text, each in zip(calls, texts, replies, strict=False)
    ]
    return END


_OWN: dict[str, Node] = {"search": search, "execute_steps": execute_steps, "call_tools": call_tools, "finish": reply}
_ROUTES = {
    _OWN.get(node.__name__, node): tuple("reply" if name == "finish" else name for name in to)
    for node, to in {start_calls: ("connect", "execute_steps"), **ROUTES}.items()
}
_NODES = {"finish": reply, **{node.__name__: node for node in _ROUTES}}


def build_subgraph(settings: Settings) -> Agent:
    graph: StateGraph[Any, Any, Any, Any] = StateGraph(BatchState, SkillContext)
    add_nodes(graph, settings, _ROUTES, {"finish": "reply"})
    return adjust(graph.add_edge(START, "start_calls").compile(name=NAME))


def run_directly(run: Run, wait_for_more: Callable[[], list[Json]]) -> bool:
    """Work as far as that can be done with no checkpoint. True if every call then has its reply.

    Before an approval, `wait_for_more` gives calls that have come late, so that they can share it.
    """
    route = "start_calls"
    # A `writes=` function may pause by itself. It is then asked again in the subgraph.
    with traced(compat.apart_from_subgraphs(run.config), NAME) as config, suppress(GraphInterrupt):
        while route != END and not _needs_checkpoints(run, route):
            with traced(config, _NODES[route].__name__) as run.config, set_config_context(run.config) as context:
                run.services.config = run.config
                route = context.run(work, _NODES[route], run)
    if route == "approve" and run.engine.next() == "ask":
        run.update["skill_turn"] = [*_calls(run), *wait_for_more()]
    return route == END


def run_in_subgraph(graph: Agent, given: Json, config: RunnableConfig, run: Run) -> Any:
    """Its progress events are reported as the host's own."""
    host, inner = copy_context(), copy_context()
    inner.run(progress_writer.set, lambda event: host.copy().run(run.services.runtime.stream_writer, event))
    config = {**config, "configurable": {**config["configurable"], workplace_key(run.settings): run.workplace}}
    return inner.run(
        run.services.caller.call, lambda: graph.invoke(given, config), lambda: graph.ainvoke(given, config)
    )


def state_after(run: Run) -> Json:
    """The run's state with its changes applied."""
    state, changes = _state(run), run.changes()
    ledger = merge_ledger(state["skill_ledger"], [changes.get("skill_ledger", {})])
    results = merge_results(state["skill_results"], [changes.get("skill_results", {})])
    return {**state, **changes, "skill_ledger": ledger, "skill_results": results}


def _needs_checkpoints(run: Run, route: str) -> bool:
    engine = run.engine
    if route == "approve":
        return engine.next() == "ask" and run.services.can_ask
    if route == "call_tools":
        steps = engine.ledger.open_steps()
        # A tool of the program's own may pause by itself, and must not be begun twice.
        is_long = any(isinstance(step, Bulk | Judge) or step.label in engine.rules.own_tools for step in steps)
        return is_long or engine.clock.is_time_to_save()
    return route in ("wait_for_connection", "paginate")


def _state(run: Run) -> Json:
    return dict(run.state)


def _calls(run: Run) -> list[Json]:
    calls: list[Json] = run.update.get("skill_turn") or _state(run)["skill_turn"]
    return calls


def _is_started(call: Json) -> bool:
    return "awaits" in call or "reply" in call


def _started(call: Any, run: Run) -> Json:
    if not call.get("out_of_order"):
        return {**call, "awaits": run.turn.start(call)}
    if step := run.turn.step_of(call):
        run.engine.refuse(step, "blocked", prompts.OUT_OF_ORDER, "out_of_order")
    return {
        **call,
        "awaits": {"step": step.id} if step else {"refused": prompts.CALL_AGAIN.format(error=prompts.OUT_OF_ORDER)},
    }
