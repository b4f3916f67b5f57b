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
from langgraph.types import Command, TracePolicy

from langchain_composio_skills.options import Settings
from langchain_composio_skills.runtime.owner import owner
from langchain_composio_skills.runtime.run import Run, Stop
from langchain_composio_skills.runtime.threads import Host, in_pool
from langchain_composio_skills.runtime.tracing import annotate
from langchain_composio_skills.state import Json, SkillState

logger = logging.getLogger("langchain_composio_skills")

Step = Callable[[Run], Any]

_TRACE = TracePolicy(
    process_inputs=lambda state: {},
    process_outputs=lambda output: {"next": output.goto if isinstance(getattr(output, "goto", None), str) else None},
)


def add_nodes(
    graph: StateGraph[Any, Any, Any, Any],
    settings: Settings,
    routes: Mapping[Step, tuple[str, ...]],
    detours: Mapping[str, str] | None = None,
) -> None:
    """Add each step under its own name, with the routes to draw. `detours` renames routes, for a template."""
    for step, destinations in routes.items():
        node = _Node(step, settings, detours or {})
        graph.add_node(step.__name__, node, destinations=destinations, trace_policy=_TRACE)


class _Node(Runnable[SkillState, Command[Any]]):
    def __init__(self, step: Step, settings: Settings, detours: Mapping[str, str]) -> None:
        self.name = step.__name__
        self._step, self._settings, self._detours = step, settings, detours

    def invoke(self, input: SkillState, config: RunnableConfig | None = None, **kwargs: Any) -> Command[Any]:
        return self._run(input, config or {}, Host())

    async def ainvoke(self, input: SkillState, config: RunnableConfig | None = None, **kwargs: Any) -> Command[Any]:
        host = Host(asyncio.get_running_loop())
        try:
            return await in_pool(self._run, input, config or {}, host)
        except asyncio.CancelledError:
            host.cancel()
            raise

    def _run(self, state: SkillState, config: RunnableConfig, host: Host) -> Command[Any]:
        run = Run(self._settings, state, config, host)
        owner(run)
        try:
            route = self._step(run)
        except Stop as stop:
            run.task["stop"], route = [stop.status, stop.reason], "finish"
        except Exception as error:
            # After a write, raising would invite a retry of the whole task.
            wrote = hasattr(run, "task") and run.task["wrote"] and not run.task["finished"]
            if not wrote or isinstance(error, GraphBubbleUp | CancelledError) or is_invalid_resume(error):
                raise
            logger.warning("%s failed after a write, so the task ends here", self.name, exc_info=True)
            run.task["stop"], route = ["failed", f"{type(error).__name__}: {error}"], "finish"
        annotate(config, lambda: _metadata(run))
        route = self._detours.get(route, route) if isinstance(route, str) else route
        return Command(update=run.changes(), goto=() if route == END else route)


def _metadata(run: Run) -> Json:
    queries = [query for query in run.task["queries"] if query["stage"] != "wanted"]
    retried = [query["error"] for query in queries if query["stage"] == "replaced"]
    called = {run.thread["tools"][call["tool"]]["toolkit"] for call in run.calls if call["tool"] in run.thread["tools"]}
    return {
        "composio_has_skill": any(query["has_skill"] for query in run.live),
        "composio_plan_id": ",".join(query["plan_id"] for query in run.live if query["plan_id"]) or None,
        "composio_search_strategy": ("tool_search" if retried else "auto") if queries else None,
        "composio_retry_reason": "; ".join(map(str, retried)) or None,
        "composio_toolkits": ",".join(sorted(called.union(*(query["toolkits"] for query in run.live)) - {""})),
        "composio_workflow_id": run.task["workflow_id"],
        # A run that ends without reaching `finish` has paused, unless the trace shows an error.
        "composio_status": run.update.get("skill_status") or "paused",
    }
