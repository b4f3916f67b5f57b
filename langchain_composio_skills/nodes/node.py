"""The adapter between our nodes and LangGraph.

Being a bare `Runnable` that routes by `Command`, the adapter keeps the state, which may hold every page of a list, out
of each step's trace; a conditional edge or a `RunnableLambda` would put it back.
"""

import logging
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from functools import partial
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.errors import GraphBubbleUp, is_invalid_resume
from langgraph.graph import END, StateGraph
from langgraph.types import Command

from langchain_composio_skills.adapter.pauses import discard_answer
from langchain_composio_skills.adapter.tracing import STEP_POLICY, NodeTrace
from langchain_composio_skills.engine import Stop
from langchain_composio_skills.errors import ThreadOwnerError
from langchain_composio_skills.nodes.run import Run
from langchain_composio_skills.options import Settings
from langchain_composio_skills.state import SkillState
from langchain_composio_skills.threads import Caller, with_caller

Node = Callable[[Run], Any]

LAST_RUN = "__composio_skills_last_run"
"""The key in `configurable` of a list in which each node leaves its `Run`, for the graph that it runs in."""

_LAST_STEPS = 2


def add_nodes(
    graph: StateGraph[Any, Any, Any, Any],
    settings: Settings,
    routes: Mapping[Node, tuple[str, ...]],
    renamed: Mapping[str, str] | None = None,
) -> None:
    """Add each node under its own name, with the routes to draw. `renamed` sends routes elsewhere, for a template."""
    for node, destinations in routes.items():
        graph.add_node(
            node.__name__, _Adapter(node, settings, renamed or {}), destinations=destinations, trace_policy=STEP_POLICY
        )


def stop_after_error(run: Run, error: Exception) -> None:
    """After a write, raising would invite a retry of the whole task, so the task ends with a status instead."""
    logging.getLogger("langchain_composio_skills").warning("A task failed after a write, and ends here", exc_info=error)
    run.engine.stop(Stop("error", "An error ended the task early.", f"{type(error).__name__}: {error}"))


def work(node: Node, run: Run) -> Any:
    """Run a node, and give its route. It is `finish` if the task must stop."""
    trace, status = NodeTrace(run.config, run.engine if run.has_task else None), "error"
    try:
        route = _route(node, run)
        # The next node corrects this. If there is none, the graph has stopped short of `finish`.
        status = run.update.get("skill_status") or "paused"
        return route
    except GraphBubbleUp:
        status = "paused"
        raise
    finally:
        trace.end(
            run.engine if run.has_task else None, status, notable=run.asked or bool(run.update.get("skill_status"))
        )


def _route(node: Node, run: Run) -> Any:
    _check_owner(node, run)
    try:
        with run.ending_early():
            route = node(run)
            # Only a graph that the user compiled can run out of steps.
            if route not in (END, "finish") and run.state.get("skill_steps_left", _LAST_STEPS + 1) <= _LAST_STEPS:
                reason = "The graph's recursion_limit was reached. Raise it in the run's config."
                raise Stop("limit", "The task ran out of steps.", reason)
            return route
    except Exception as error:
        wrote = run.has_task and run.engine.task["wrote"] and not run.engine.task["finished"]
        if not wrote or isinstance(error, GraphBubbleUp | CancelledError) or is_invalid_resume(error):
            raise
        stop_after_error(run, error)
    return "finish"


def _check_owner(node: Node, run: Run) -> None:
    try:
        run.owner()
    except ThreadOwnerError:
        if node.__name__ in ("approve", "wait_for_connection"):
            discard_answer(run.engine.worker.journal, run.config)
        raise


class _Adapter(Runnable[SkillState, Command[Any]]):
    def __init__(self, node: Node, settings: Settings, renamed: Mapping[str, str]) -> None:
        self.name = node.__name__
        self._node, self._settings, self._renamed = node, settings, renamed

    def invoke(self, input: SkillState, config: RunnableConfig | None = None, **kwargs: Any) -> Command[Any]:
        return self._run(input, config or {}, Caller())

    async def ainvoke(self, input: SkillState, config: RunnableConfig | None = None, **kwargs: Any) -> Command[Any]:
        return await with_caller(partial(self._run, input, config or {}))

    def _run(self, state: SkillState, config: RunnableConfig, caller: Caller) -> Command[Any]:
        with Run(self._settings, state, config, caller) as run:
            route = work(self._node, run)
            route = self._renamed.get(route, route) if isinstance(route, str) else route
            config.get("configurable", {}).get(LAST_RUN, [])[:] = [run]
            return Command(update=run.changes(), goto=() if route == END else route)
