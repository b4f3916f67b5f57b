"""What LangSmith shows: a span per Composio call, only the steps that did something, and metadata to filter on.

Spans go through LangChain's callbacks, so they cost nothing when nobody listens and need no set-up when someone does.
Whether a step mattered, and what the task came to, is known only after their runs have begun. So tags and metadata are
added to the tracer's open runs, and go out with the update that ends them.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, get_args
from uuid import UUID

from cachetools import LRUCache
from langchain_core.callbacks import BaseCallbackManager, CallbackManager, CallbackManagerForToolRun
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import get_callback_manager_for_config, patch_config
from langchain_core.tools import ToolException
from langchain_core.tracers import LangChainTracer
from langchain_core.tracers import Run as Traced
from langgraph.constants import TAG_HIDDEN
from langgraph.types import Command, TracePolicy

from langchain_composio_skills.compat import open_run
from langchain_composio_skills.engine import Engine, Status
from langchain_composio_skills.engine.steps import Request
from langchain_composio_skills.gateway import Reply
from langchain_composio_skills.text import Json
from langchain_composio_skills.threads import Lock

_WORST_FIRST = ("error", "paused", *get_args(Status))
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


@contextmanager
def traced(config: RunnableConfig, name: str) -> Iterator[RunnableConfig]:
    """Have work that runs in no graph show in a trace as a graph or a node would. Gives the config for that work."""
    if not _tracers(config.get("callbacks")):
        yield config
        return
    chain = get_callback_manager_for_config(config).on_chain_start(None, {}, name=name)
    try:
        yield patch_config(config, callbacks=chain.get_child())
    except BaseException as error:
        chain.on_chain_error(error)
        raise
    chain.on_chain_end({})


class NodeTrace:
    """Made as a node begins, to bring the trace up to date as it ends."""

    def __init__(self, config: RunnableConfig, engine: Engine | None) -> None:
        self._callbacks, self._engine = config.get("callbacks"), engine
        self._settled, self._queries = (engine.ledger.last_order, len(engine.plans.queries)) if engine else (0, 0)

    def end(self, engine: Engine | None, status: str, *, notable: bool) -> None:
        """A node that called nothing and rejected no plan is hidden, unless it is `notable`."""
        for tracer in _tracers(self._callbacks):
            lineage = list(_lineage(tracer, getattr(self._callbacks, "parent_run_id", None)))
            if len(lineage) < 2:
                continue
            node, graph, root = lineage[0], lineage[1], lineage[-1]
            if engine:
                before = self._settled if engine is self._engine else 0
                _add_unsent([r for r in engine.ledger.requests.values() if r.order > before], tracer, node)
                notable |= len(engine.plans.queries) > self._queries
            task = (engine.task["key"]["journal"], engine.task["key"]["origin"]) if engine else graph.id
            _annotate(graph, root, task, {"status": status, **(_facts(engine) if engine else {})})
            if status != "error" and not node.child_runs and not notable:
                node.add_tags([TAG_HIDDEN])


def _end(tool: CallbackManagerForToolRun, outputs: Json, error: str | None) -> None:
    for tracer in _tracers(tool):
        if run := open_run(tracer, tool.run_id):
            run.add_metadata({f"composio_{key}": outputs[key] for key in ("outcome", "log_id")})
            run.outputs = {"output": outputs}  # an error alone would leave it none
    if error:
        tool.on_tool_error(ToolException(error))
    else:
        tool.on_tool_end(outputs)


def _add_unsent(settled: list[Request], tracer: LangChainTracer, node: Traced) -> None:
    """A span for each step that this node refused. Only the tracer hears of it, since no tool started."""
    sent = {child.name for child in node.child_runs}
    refused = [request for request in settled if request.outcome in _NOT_SENT]
    callbacks = CallbackManager([tracer], parent_run_id=node.id)
    for request in {request.step: request for request in refused if request.tool not in sent}.values():
        tool = callbacks.on_tool_start({"name": request.tool}, "", name=request.tool, inputs=request.arguments)
        error = None if request.outcome == "rejected" else f"{request.outcome}: {request.error}"
        _end(tool, {"outcome": request.outcome, "log_id": None, "reason": request.error}, error)


def _facts(engine: Engine) -> Json:
    queries, live = engine.plans.queries, engine.plans.live
    called = [engine.catalog.toolkit_of(step.tool) for step in engine.ledger.call_steps()]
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
    while run := open_run(tracer, run_id):
        yield run
        run_id = run.parent_run_id


def _tracers(callbacks: Any) -> list[LangChainTracer]:
    return [handler for handler in getattr(callbacks, "handlers", ()) if isinstance(handler, LangChainTracer)]
