"""Frees a compiled graph from LangGraph's limit on steps, so that only `Limits` end a run.

A parent's `recursion_limit` overrides the one that a child sets by `with_config`. The usual 25 would raise in the
middle of a long list, or after a write.
"""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.graph.state import CompiledStateGraph

_OUT_OF_REACH = 1_000_000


class _Unlimited(CompiledStateGraph[Any, Any, Any, Any]):
    def stream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return super().stream(input, {**(config or {}), "recursion_limit": _OUT_OF_REACH}, **kwargs)

    def astream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return super().astream(input, {**(config or {}), "recursion_limit": _OUT_OF_REACH}, **kwargs)


def without_step_limit(graph: CompiledStateGraph[Any, Any, Any, Any]) -> CompiledStateGraph[Any, Any, Any, Any]:
    graph.__class__ = _Unlimited  # `compile` offers no other way to choose the class
    return graph
