"""Spans for Composio's calls, and the metadata that LangSmith can filter on.

Spans go through LangChain's callbacks, so they cost nothing when nobody listens and need no set-up when someone does.
"""

from collections.abc import Callable

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import get_callback_manager_for_config
from langchain_core.tools import ToolException
from langchain_core.tracers import LangChainTracer

from langchain_composio_skills.gateway import Reply
from langchain_composio_skills.state import Json


def span(
    config: RunnableConfig, name: str, arguments: Json, send: Callable[[], Reply], describe: Callable[[Reply], Json]
) -> Reply:
    """Trace `send` as a tool run whose outputs are the outcome, the log id and whatever `describe` adds."""
    callbacks = config.get("callbacks")
    if not isinstance(callbacks, BaseCallbackManager) or not callbacks.handlers:
        return send()
    run = get_callback_manager_for_config(config).on_tool_start({"name": name}, "", name=name, inputs=arguments)
    try:
        reply = send()
    except BaseException as error:
        run.on_tool_error(error)
        raise
    summary = {"outcome": reply.kind, "log_id": reply.log_id}
    for tracer in _tracers(config):
        tracer.run_map[str(run.run_id)].add_metadata({f"composio_{key}": value for key, value in summary.items()})
    if reply.kind in ("ok", "input_required"):
        run.on_tool_end({**summary, **describe(reply)})
    else:
        run.on_tool_error(ToolException(f"{reply.kind}: {reply.error}"))
    return reply


def annotate(config: RunnableConfig, metadata: Callable[[], Json]) -> None:
    """Put metadata on the run of the graph that this node belongs to."""
    for tracer in _tracers(config):
        node = tracer.run_map.get(str(getattr(config["callbacks"], "parent_run_id", None)))
        if graph := node and tracer.run_map.get(str(node.parent_run_id)):
            graph.add_metadata(metadata())


def _tracers(config: RunnableConfig) -> list[LangChainTracer]:
    handlers = getattr(config.get("callbacks"), "handlers", ())
    return [handler for handler in handlers if isinstance(handler, LangChainTracer)]
