"""Runs some of a turn's calls with the graph's own nodes, and writes their replies.

The nodes run in a plain loop, with no checkpoint. Only work that must pause, page or run in bulk goes on in a subgraph,
where it can ask one question after another and a killed run goes on from where it was.
"""

from contextlib import suppress
from contextvars import copy_context
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import patch_config, set_config_context
from langgraph.errors import GraphInterrupt
from langgraph.graph import END, START, StateGraph

from langchain_composio_skills import compat
from langchain_composio_skills.adapter.services import progress_writer
from langchain_composio_skills.adapter.tracing import traced
from langchain_composio_skills.engine.ledger import merge_ledger
from langchain_composio_skills.engine.records import merge_results
from langchain_composio_skills.engine.steps import Bulk, Judge
from langchain_composio_skills.graph import ROUTES, Agent
from langchain_composio_skills.nodes import protocol
from langchain_composio_skills.nodes.node import NO_STEP_LIMIT, Node, add_nodes, work
from langchain_composio_skills.nodes.run import Run, workplace_key
from langchain_composio_skills.options import Settings
from langchain_composio_skills.state import SkillContext, SkillState
from langchain_composio_skills.text import Json
from langchain_composio_skills.turn import briefing, prompts
from langchain_composio_skills.turn.chat import Awaited

_NAME = "composio_skills"
_WITHDRAWN = "__composio_skills_withdrawn"
"""The key in `configurable` of the ids of calls that the host's hooks, run again on resume, no longer let through."""


class BatchState(SkillState, total=False):
    skill_turn: list[Json]
    """The calls. Each gains what its reply `awaits`, and in the end the `reply`: its text and whether it failed."""
    skill_share: float
    """Their share of the turn's calls, and so of its budget."""


def start_calls(run: Run) -> str:
    run.update["skill_turn"] = [
        {**call, "awaits": call["awaits"] if "awaits" in call else _start(call, run)} for call in _calls(run)
    ]
    return "connect" if run.engine.unconnected() and not run.engine.is_stopped else "execute_steps"


def search(run: Run) -> str:
    route = protocol.ask_composio(run, "auto")
    for query in run.engine.plans.queries:
        query["started"] = True  # a sign-in waits for the toolkit's first call, so no plan needs a review
    return route


def execute_steps(run: Run) -> str:
    return "reply" if run.engine.is_stopped else protocol.waiting_work(run) or "reply"


def call_tools(run: Run) -> str:
    withdrawn = run.config["configurable"].get(_WITHDRAWN, ())
    for step in (step for step in run.engine.ledger.unclosed() if step.reference in withdrawn):
        run.engine.refuse(step, "blocked", prompts.WITHHELD, "denied")
    return protocol.call_tools(run)


def reply(run: Run) -> str:
    """News that no call asked for goes with the first reply."""
    engine, calls = run.engine, _calls(run)
    if engine.is_stopped:
        engine.abandon_steps()
    # Release 0.2 gave a call that it refused its reply at once.
    awaited = [call["awaits"] if "awaits" in call else Awaited(refused=call["reply"][0]) for call in calls]
    turns_left = engine.rules.limits.model_turns - engine.task["turn"]
    replies = run.turn.replies(awaited, turns_left, cast("BatchState", run.state).get("skill_share", 1))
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
    return graph.add_edge(START, "start_calls").compile(name=_NAME)


def run_directly(run: Run) -> str:
    """Work as far as that can be done with no checkpoint, and give the next node. At `END` each call has its reply."""
    route = "start_calls"
    config = compat.apart_from_subgraphs(run.config)
    # A `writes=` function may pause by itself. It is then asked again in the subgraph.
    with set_config_context(config) as context, traced(config, _NAME) as parent, suppress(GraphInterrupt):
        while route != END and not _needs_checkpoints(run, route):
            with traced(parent, _NODES[route].__name__) as run.services.config:
                route = context.run(work, _NODES[route], run)
    return route


def run_in_subgraph(graph: Agent, given: Json, config: RunnableConfig, run: Run, withdrawn: set[str | None]) -> Any:
    """Its progress events are reported as the host's own."""
    host, inner = copy_context(), copy_context()
    inner.run(progress_writer.set, lambda event: host.copy().run(run.services.runtime.stream_writer, event))
    shared = {workplace_key(run.settings): run.workplace, _WITHDRAWN: withdrawn}
    config = patch_config(config, recursion_limit=NO_STEP_LIMIT, configurable=shared)
    return inner.run(
        run.services.caller.call, lambda: graph.invoke(given, config), lambda: graph.ainvoke(given, config)
    )


def state_after(run: Run) -> Json:
    """The run's state with its changes applied."""
    state, changes = run.state, run.changes()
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


def _calls(run: Run) -> list[Json]:
    calls: list[Json] = run.update.get("skill_turn") or cast("BatchState", run.state)["skill_turn"]
    return calls


def _start(call: Any, run: Run) -> Awaited:
    if not call.get("out_of_order"):
        return run.turn.start(call)
    if step := run.turn.step_of(call):
        run.engine.refuse(step, "blocked", prompts.OUT_OF_ORDER, "out_of_order")
    return {"step": step.id} if step else {"refused": prompts.CALL_AGAIN.format(error=prompts.OUT_OF_ORDER)}
