"""What LangSmith shows: a span per Composio call, only the steps that did something, and metadata to filter on.

Spans go through LangChain's callbacks, so they cost nothing when nobody listens and need no set-up when someone does.
Whether a step mattered, and what the task came to, is known only after their runs have begun. So tags and metadata are
added to the tracer's open runs, and go out with the update that ends them.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from uuid import UUID

from cachetools import LRUCache
from langchain_core.callbacks import BaseCallbackManager, CallbackManager, CallbackManagerForToolRun
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import get_callback_manager_for_config
from langchain_core.tools import ToolException
from langchain_core.tracers import LangChainTracer
from langchain_core.tracers import Run as Traced
from langgraph.constants import TAG_HIDDEN
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command, TracePolicy

from langchain_composio_skills.gateway import Reply
from langchain_composio_skills.state import Json

if TYPE_CHECKING:
    from langchain_composio_skills.runtime.run import Run

_WORST_FIRST = ("error", "paused", "needs_connection", "needs_approval", "failed", "partial", "completed")
_NOT_SENT = ("invalid", "rejected", "blocked")

_tasks: LRUCache[UUID, dict[UUID, Json]] = LRUCache(4_096)
"""By a trace's root, the facts of each of our graphs that ran under it."""
_lock = threading.Lock()


def _step_outputs(command: Any) -> Json:
    if not isinstance(command, Command):
        return {}
    update, route = command.update or {}, command.goto
    shown = {key: update.get(f"skill_{key}") for key in ("status", "reason")}
    return {key: value for key, value in {**shown, "next": isinstance(route, str) and route}.items() if value}


STEP_POLICY = TracePolicy(process_inputs=lambda state: {}, process_outputs=_step_outputs)
"""Keeps the state, which may hold every page of a list, out of each step's run."""


def span(
    config: RunnableConfig, name: str, arguments: Json, send: Callable[[], Reply], describe: Callable[[Reply], Json]
) -> Reply:
    """Trace `send` as a tool run whose outputs are the outcome, the log id and whatever `describe` adds."""
    callbacks = config.get("callbacks")
    if not isinstance(callbacks, BaseCallbackManager) or not callbacks.handlers:
        return send()
    tool = get_callback_manager_for_config(config).on_tool_start({"name": name}, "", name=name, inputs=arguments)
    try:
        reply = send()
    except BaseException as error:
        tool.on_tool_error(error)
        raise
    fine = reply.kind in ("ok", "input_required")
    outputs = {"outcome": reply.kind, "log_id": reply.log_id, **(describe(reply) if fine else {})}
    _end(tool, outputs, None if fine else f"{reply.kind}: {reply.error}")
    return reply


@contextmanager
def traced_step(run: "Run", name: str) -> Iterator[None]:
    """Around a node: once it is over, however it ended, bring the trace up to date."""
    status = "error"
    try:
        yield
        # The next step corrects this. If there is none, the graph has stopped short of `finish`.
        status = run.update.get("skill_status") or "paused"
    except GraphBubbleUp:
        status = "paused"
        raise
    finally:
        callbacks = run.config.get("callbacks")
        for tracer in _tracers(callbacks):
            lineage = list(_lineage(tracer, getattr(callbacks, "parent_run_id", None)))
            if len(lineage) > 1:
                node, graph, root = lineage[0], lineage[1], lineage[-1]
                _add_unsent(run, tracer, node)
                _annotate(graph, root, _facts(run, status))
                if status != "error" and not node.child_runs and not _is_event(run, name):
                    node.add_tags([TAG_HIDDEN])


def _end(tool: CallbackManagerForToolRun, outputs: Json, error: str | None) -> None:
    for tracer in _tracers(tool):
        if traced := tracer.run_map.get(str(tool.run_id)):
            traced.add_metadata({f"composio_{key}": outputs[key] for key in ("outcome", "log_id")})
            traced.outputs = {"output": outputs}  # an error alone would leave it none
    if error:
        tool.on_tool_error(ToolException(error))
    else:
        tool.on_tool_end(outputs)


def _add_unsent(run: "Run", tracer: LangChainTracer, node: Traced) -> None:
    """A span for each call that this step refused. Only the tracer hears of it, since no tool started."""
    earlier = {entry["id"] for entry in run.state.get("skill_calls") or ()}
    sent = {child.name for child in node.child_runs}
    new = [e for e in run.calls if e["outcome"] in _NOT_SENT and e["id"] not in earlier and e["tool"] not in sent]
    callbacks = CallbackManager([tracer], parent_run_id=node.id)
    for entry in {entry["id"].partition(".")[0]: entry for entry in new}.values():  # one for a whole bulk call
        tool = callbacks.on_tool_start({"name": entry["tool"]}, "", name=entry["tool"], inputs=entry["arguments"])
        error = None if entry["outcome"] == "rejected" else f"{entry['outcome']}: {entry['error']}"
        _end(tool, {"outcome": entry["outcome"], "log_id": None, "reason": entry["error"]}, error)


def _is_event(run: "Run", name: str) -> bool:
    """Whether a step that called nothing is worth showing: it asked a person, rejected a plan, or ended the task."""
    before: Any = run.state.get("skill_task") or {"pending": [], "queries": []}
    asked = name == "approve" and any(call["stage"] in ("ask", "doubt", "input") for call in before["pending"])
    rejected = hasattr(run, "task") and len(_retries(run.task)) > len(_retries(before))
    return asked or rejected or name in ("wait_for_connection", "finish")


def _retries(task: Any) -> list[str]:
    return [str(query["error"]) for query in task["queries"] if query["stage"] == "replaced"]


def _facts(run: "Run", status: str) -> Json:
    if not hasattr(run, "task"):
        return {"status": status}
    tools, retries = run.thread["tools"], _retries(run.task)
    called = [tools[call["tool"]]["toolkit"] for call in run.calls if call["tool"] in tools]
    return {
        "status": status,
        "has_skill": any(query["has_skill"] for query in run.live),
        "plan_id": [query["plan_id"] for query in run.live],
        "searched": any(query["stage"] != "wanted" for query in run.task["queries"]),
        "retry_reason": retries,
        "toolkits": [*called, *(toolkit for query in run.live for toolkit in query["toolkits"])],
        "workflow_id": [run.task["workflow_id"]],
    }


def _annotate(graph: Traced, root: Traced, facts: Json) -> None:
    """The graph's run gets its own facts. The root, which lists of traces show, gets those of every task under it."""
    with _lock:
        tasks = _tasks.setdefault(root.id, {})
        tasks[graph.id] = facts
        graph.add_metadata(_metadata([facts]))
        own_status = {"composio_status": tasks[root.id]["status"]} if root.id in tasks else {}
        root.add_metadata(_metadata(list(tasks.values())) | own_status)


def _metadata(tasks: list[Json]) -> Json:
    """Scalars, which is what LangSmith's filters compare."""

    def joined(key: str, separator: str = ",") -> str | None:
        return separator.join(sorted({value for task in tasks for value in task.get(key, ()) if value})) or None

    searched, retried = any(task.get("searched") for task in tasks), joined("retry_reason", "; ")
    return {
        "composio_status": min((task["status"] for task in tasks), key=_WORST_FIRST.index),
        "composio_has_skill": any(task.get("has_skill") for task in tasks),
        "composio_plan_id": joined("plan_id"),
        "composio_search_strategy": ("tool_search" if retried else "auto") if searched else None,
        "composio_retry_reason": retried,
        "composio_toolkits": joined("toolkits"),
        "composio_workflow_id": joined("workflow_id"),
    }


def _lineage(tracer: LangChainTracer, run_id: UUID | None) -> Iterable[Traced]:
    """An open run, then its ancestors as far as this process has them."""
    while traced := tracer.run_map.get(str(run_id)):
        yield traced
        run_id = traced.parent_run_id


def _tracers(callbacks: Any) -> list[LangChainTracer]:
    return [handler for handler in getattr(callbacks, "handlers", ()) if isinstance(handler, LangChainTracer)]
