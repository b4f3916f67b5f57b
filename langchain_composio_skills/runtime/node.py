"""The adapter between our nodes and LangGraph.

A node is a function from a `Run` to the name of the next node. Being a bare `Runnable` that routes by `Command`, the
adapter keeps the state, which may hold every page of a list, out of each step's trace; a conditional edge or a
`RunnableLambda` would put it back.
"""

import asyncio
import logging
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.errors import GraphBubbleUp, is_invalid_resume
from langgraph.graph import END, StateGraph
from langgraph.types import Command

from langchain_composio_skills.errors import ThreadOwnerError
from langchain_composio_skills.options import Settings
from langchain_composio_skills.runtime.owner import owner
from langchain_composio_skills.runtime.pauses import discard_answer
from langchain_composio_skills.runtime.run import Run, Stop
from langchain_composio_skills.runtime.tracing import STEP_POLICY, traced_step
from langchain_composio_skills.state import SkillState
from langchain_composio_skills.threads import Caller, in_pool

logger = logging.getLogger("langchain_composio_skills")

Step = Callable[[Run], Any]

_LAST_STEPS = 2


def add_nodes(
    graph: StateGraph[Any, Any, Any, Any],
    settings: Settings,
    routes: Mapping[Step, tuple[str, ...]],
    detours: Mapping[str, str] | None = None,
) -> None:
    """Add each step under its own name, with the routes to draw. `detours` renames routes, for a template."""
    for step, destinations in routes.items():
        node = _Node(step, settings, detours or {})
        graph.add_node(step.__name__, node, destinations=destinations, trace_policy=STEP_POLICY)


class _Node(Runnable[SkillState, Command[Any]]):
    def __init__(self, step: Step, settings: Settings, detours: Mapping[str, str]) -> None:
        self.name = step.__name__
        self._step, self._settings, self._detours = step, settings, detours

    def invoke(self, input: SkillState, config: RunnableConfig | None = None, **kwargs: Any) -> Command[Any]:
        return self._run(input, config or {}, Caller())

    async def ainvoke(self, input: SkillState, config: RunnableConfig | None = None, **kwargs: Any) -> Command[Any]:
        host = Caller(asyncio.get_running_loop())
        try:
            return await in_pool(self._run, input, config or {}, host)
        except asyncio.CancelledError:
            host.cancel()
            raise

    def _run(self, state: SkillState, config: RunnableConfig, host: Caller) -> Command[Any]:
        run = Run(self._settings, state, config, host)
        try:
            owner(run)
        except ThreadOwnerError:
            if self.name in ("approve", "wait_for_connection"):
                discard_answer(run)
            raise
        with traced_step(run, self._step.__name__):
            route = self._route(run)
        route = self._detours.get(route, route) if isinstance(route, str) else route
        return Command(update=run.changes(), goto=() if route == END else route)

    def _route(self, run: Run) -> Any:
        try:
            route = self._step(run)
            # Only a graph that the user compiled can run out of steps.
            if route not in (END, "finish") and run.state.get("skill_steps_left", _LAST_STEPS + 1) <= _LAST_STEPS:
                raise Stop("The graph's recursion_limit was reached. Raise it in the run's config.")
            return route
        except Stop as stop:
            run.task["stop"] = [stop.status, stop.reason]
        except Exception as error:
            # After a write, raising would invite a retry of the whole task.
            wrote = hasattr(run, "task") and run.task["wrote"] and not run.task["finished"]
            if not wrote or isinstance(error, GraphBubbleUp | CancelledError) or is_invalid_resume(error):
                raise
            logger.warning("%s failed after a write, so the task ends here", self.name, exc_info=True)
            run.task["stop"] = ["failed", f"{type(error).__name__}: {error}"]
        return "finish"
