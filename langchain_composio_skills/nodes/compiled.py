"""Two adjustments to a compiled graph, for which `compile` has no option."""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command, StateSnapshot

from langchain_composio_skills import compat

_OUT_OF_REACH = 1_000_000


class _SkillGraph(CompiledStateGraph[Any, Any, Any, Any]):
    # Only `Limits` end a run. A parent's `recursion_limit` overrides the one that a child sets by `with_config`, and
    # the usual 25 would end a long list half-way.
    def stream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return super().stream(input, {**(config or {}), "recursion_limit": _OUT_OF_REACH}, **kwargs)

    def astream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return super().astream(input, {**(config or {}), "recursion_limit": _OUT_OF_REACH}, **kwargs)

    # Our nodes route by `Command`, so an update has no edge to follow and would end a paused run without a word.
    def update_state(self, config: RunnableConfig, values: Any, *args: Any, **kwargs: Any) -> RunnableConfig:
        return super().update_state(config, _going_on(values, self.get_state(config)), *args, **kwargs)

    async def aupdate_state(self, config: RunnableConfig, values: Any, *args: Any, **kwargs: Any) -> RunnableConfig:
        return await super().aupdate_state(config, _going_on(values, await self.aget_state(config)), *args, **kwargs)


def _going_on(values: Any, state: StateSnapshot) -> Any:
    return Command(update=values, goto=state.next) if state.next and isinstance(values, dict) else values


def adjust(graph: CompiledStateGraph[Any, Any, Any, Any]) -> CompiledStateGraph[Any, Any, Any, Any]:
    return compat.recast(graph, _SkillGraph)
