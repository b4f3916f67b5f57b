"""What LangSmith shows: a span per Composio call, only the steps that did something, and metadata to filter on.

Spans go through LangChain's callbacks, so they cost nothing when nobody listens and need no set-up when someone does.
Whether a step mattered, and what the task came to, is known only after their runs have begun. So tags and metadata are
added to the tracer's open runs, and go out with the update that ends them.
"""

from collections.abc import Callable, Iterable
from typing import Any
from uuid import UUID

from cachetools import LRUCache
from langchain_core.callbacks import BaseCallbackManager, CallbackManager, CallbackManagerForToolRun
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import get_callback_manager_for_config
from langchain_core.tools import ToolException
from langchain_core.tracers import LangChainTracer
from langchain_core.tracers import Run as Traced
from langgraph.constants import TAG_HIDDEN
from langgraph.types import Command, TracePolicy

from langchain_composio_skills.compat import open_run
from langchain_composio_skills.engine import Engine
from langchain_composio_skills.engine.ledger import Ledger
from langchain_composio_skills.gateway import Reply
from langchain_composio_skills.text import Json
from langchain_composio_skills.threads import Lock

_WORST_FIRST = (
    "error",
    "paused",
    "needs_connection",
    "needs_approval",
    "needs_input",
    "failed",
    "partial",
    "completed",
)
_NOT_SENT = ("invalid", "rejected", "blocked")

_tasks: LRUCache[UUID, dict[object, Json]] = LRUCache(4_096)
"""By a trace's root, the facts of each task that ran under it."""
_lock = Lock()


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


def update_trace(config: RunnableConfig, engine: Engine | None, status: str, *, notable: bool) -> None:
    """Bring the trace up to date as a node ends. A node that called nothing is hidden, unless it is `notable`."""
    callbacks = config.get("callbacks")
    for tracer in _tracers(callbacks):
        lineage = list(_lineage(tracer, getattr(callbacks, "parent_run_id", None)))
        if len(lineage) > 1:
            node, graph, root = lineage[0], lineage[1], lineage[-1]
            if engine:
                _add_unsent(engine.ledger, tracer, node)
            task = (engine.task["key"]["journal"], engine.task["key"]["origin"]) if engine else graph.id
            _annotate(graph, root, task, {"status": status, **(_facts(engine) if engine else {})})
            if status != "error" and not node.child_runs and not notable:
                node.add_tags([TAG_HIDDEN])


def _end(tool: CallbackManagerForToolRun, outputs: Json, error: str | None) -> None:
    for tracer in _tracers(tool):
        if traced := open_run(tracer, tool.run_id):
            traced.add_metadata({f"composio_{key}": outputs[key] for key in ("outcome", "log_id")})
            traced.outputs = {"output": outputs}  # an error alone would leave it none
    if error:
        tool.on_tool_error(ToolException(error))
    else:
        tool.on_tool_end(outputs)


def _add_unsent(ledger: Ledger, tracer: LangChainTracer, node: Traced) -> None:
    """A span for each step that this node refused. Only the tracer hears of it, since no tool started."""
    sent = {child.name for child in node.child_runs}
    changed = ledger.changes.get("requests", {}).items()
    refused = [ledger.requests[id_] for id_, fields in changed if fields.get("outcome") in _NOT_SENT]
    callbacks = CallbackManager([tracer], parent_run_id=node.id)
    for request in {request["step"]: request for request in refused if request["tool"] not in sent}.values():
        tool = callbacks.on_tool_start({"name": request["tool"]}, "", name=request["tool"], inputs=request["arguments"])
        error = None if request["outcome"] == "rejected" else f"{request['outcome']}: {request['error']}"
        _end(tool, {"outcome": request["outcome"], "log_id": None, "reason": request["error"]}, error)


def _facts(engine: Engine) -> Json:
    queries, live = engine.plans.queries, engine.plans.live
    called = [engine.catalog.toolkit_of(step.get("tool", "")) for step in engine.ledger.steps.values()]
    return {
        "has_skill": any(query["has_skill"] for query in live),
        "plan_id": [query["plan_id"] for query in live],
        "searched": any(query["stage"] != "wanted" for query in queries),
        "retry_reason": [query["error"] for query in queries if query["stage"] == "replaced"],
        "toolkits": [*called, *(toolkit for query in live for toolkit in query["toolkits"])],
        "workflow_id": [engine.task["workflow_id"]],
    }


def _annotate(graph: Traced, root: Traced, task: object, facts: Json) -> None:
    """The graph's run gets its own facts. The root, which lists of traces show, gets those of every task under it."""
    with _lock:
        tasks = _tasks.setdefault(root.id, {})
        tasks[task] = facts | {"is_root": graph is root or tasks.get(task, {}).get("is_root")}
        graph.add_metadata(_metadata([facts]))
        root.add_metadata(_metadata(list(tasks.values())))
        for own in (each for each in tasks.values() if each["is_root"]):
            root.add_metadata({"composio_status": own["status"]})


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
    while traced := open_run(tracer, run_id):
        yield traced
        run_id = traced.parent_run_id


def _tracers(callbacks: Any) -> list[LangChainTracer]:
    return [handler for handler in getattr(callbacks, "handlers", ()) if isinstance(handler, LangChainTracer)]
