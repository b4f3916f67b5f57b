"""Adjustments to a compiled graph, for which `compile` has no option.

The checkpointer can fail between two nodes, where no node can see to it. If the task has written, the error becomes a
status, because raising would invite a retry of the whole task.
"""

from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphBubbleUp, is_invalid_resume
from langgraph.graph.state import CompiledStateGraph, StateGraph
from langgraph.types import Command, StateSnapshot

from langchain_composio_skills import compat
from langchain_composio_skills.adapter.tracing import STEP_POLICY
from langchain_composio_skills.nodes.node import LAST_RUN, stop_after_error
from langchain_composio_skills.nodes.protocol import finish
from langchain_composio_skills.nodes.run import Run
from langchain_composio_skills.threads import in_pool

_OUT_OF_REACH = 1_000_000
_OF_THE_FAILED_RUN = ("run_id", "durability", "interrupt_before", "interrupt_after", "control")


class _SkillGraph(CompiledStateGraph[Any, Any, Any, Any]):
    def stream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Iterator[Any]:
        last: list[Run] = []
        try:
            yield from super().stream(input, _configured(config, last), **kwargs)
        except Exception as error:
            if not _must_return(last, error):
                raise
            yield from self._ending(last[0], error).stream(last[0].state, _anew(config), **_anew(kwargs))

    async def astream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> AsyncIterator[Any]:
        last: list[Run] = []
        try:
            chunks: Any = super().astream(input, _configured(config, last), **kwargs)
            async with aclosing(chunks):
                async for chunk in chunks:
                    yield chunk
        except Exception as error:
            if not _must_return(last, error):
                raise
            ending = await in_pool(self._ending, last[0], error)
            async for chunk in ending.astream(last[0].state, _anew(config), **_anew(kwargs)):
                yield chunk

    def _ending(self, run: Run, error: Exception) -> Any:
        """End the task. Gives a graph with no checkpointer that only reports this, in whatever form was asked for."""
        if run.engine.task["finished"]:
            unsaved = f"The thread was not saved ({type(error).__name__}: {error})."
            run.update["skill_reason"] = " ".join(filter(None, [run.update["skill_reason"], unsaved]))
        else:
            stop_after_error(run, error)
            finish(run)
        graph = StateGraph(self.builder.state_schema, output_schema=self.builder.output_schema)
        graph.add_node("finish", lambda state: run.changes(), trace_policy=STEP_POLICY)
        return graph.set_entry_point("finish").compile(checkpointer=False, name=self.name)

    # Our nodes route by `Command`, so an update has no edge to follow and would end a paused run without a word.
    def update_state(self, config: RunnableConfig, values: Any, *args: Any, **kwargs: Any) -> RunnableConfig:
        return super().update_state(config, _going_on(values, self.get_state(config)), *args, **kwargs)

    async def aupdate_state(self, config: RunnableConfig, values: Any, *args: Any, **kwargs: Any) -> RunnableConfig:
        return await super().aupdate_state(config, _going_on(values, await self.aget_state(config)), *args, **kwargs)


def _configured(config: RunnableConfig | None, last: list[Run]) -> RunnableConfig:
    # Only `Limits` end a run. A parent's `recursion_limit` overrides the one that a child sets by `with_config`, and
    # the usual 25 would end a long list half-way.
    configurable = {**(config or {}).get("configurable", {}), LAST_RUN: last}
    return {**(config or {}), "recursion_limit": _OUT_OF_REACH, "configurable": configurable}


def _must_return(last: list[Run], error: Exception) -> bool:
    wrote = any(run.engine.task["wrote"] for run in last)
    return wrote and not isinstance(error, GraphBubbleUp) and not is_invalid_resume(error)


def _anew(options: Any) -> Any:
    return {name: value for name, value in (options or {}).items() if name not in _OF_THE_FAILED_RUN}


def _going_on(values: Any, state: StateSnapshot) -> Any:
    return Command(update=values, goto=state.next) if state.next and isinstance(values, dict) else values


def adjust(graph: CompiledStateGraph[Any, Any, Any, Any]) -> CompiledStateGraph[Any, Any, Any, Any]:
    return compat.recast(graph, _SkillGraph)
