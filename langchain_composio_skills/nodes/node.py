"""The adapter between our nodes and LangGraph, and the adjustments to a compiled graph for which there is no option.

Being a bare `Runnable` that routes by `Command`, the adapter keeps the state, which may hold every page of a list, out
of each step's trace; a conditional edge or a `RunnableLambda` would put it back.

Once a task has written, an error becomes a status, because raising would invite a retry of the whole task. That goes
for an error in a node, and for the checkpointer's, which comes between two nodes.
"""

import logging
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import aclosing
from functools import partial
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.errors import GraphBubbleUp, is_invalid_resume
from langgraph.graph import END, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command, StateSnapshot

from langchain_composio_skills import compat
from langchain_composio_skills.adapter.pauses import discard_answer
from langchain_composio_skills.adapter.tracing import STEP_POLICY, NodeTrace
from langchain_composio_skills.engine import Stop
from langchain_composio_skills.errors import ThreadOwnerError
from langchain_composio_skills.nodes.protocol import announce_pause, finish
from langchain_composio_skills.nodes.run import Run
from langchain_composio_skills.options import Settings
from langchain_composio_skills.state import SkillState
from langchain_composio_skills.threads import Caller, in_pool, with_caller

Node = Callable[[Run], Any]

_LAST_RUN = "__composio_skills_last_run"
"""The key in `configurable` of a list in which each node leaves its `Run`, for the graph that it runs in."""

_LAST_STEPS = 2
NO_STEP_LIMIT = 1_000_000
_OF_THE_FAILED_RUN = ("run_id", "durability", "interrupt_before", "interrupt_after", "control")


def _stop_after_error(run: Run, error: Exception) -> None:
    logging.getLogger("langchain_composio_skills").warning("A task failed after a write, and ends here", exc_info=error)
    run.engine.stop(Stop("error", "An error ended the task early.", f"{type(error).__name__}: {error}"))


def work(node: Node, run: Run) -> Any:
    """Run a node, and give its route. It is `finish` if the task must stop."""
    trace, status = NodeTrace(run.services.config, run.engine if run.has_task else None), "error"
    try:
        route = _route(node, run)
        if run.asked:
            compat.erase_saved_question(run.config)
        # The next node corrects this. If there is none, the graph has stopped short of `finish`.
        status = run.update.get("skill_status") or "paused"
        return route
    except GraphBubbleUp:
        status = "paused"
        raise
    except Exception as error:
        if run.asked and not is_invalid_resume(error):
            compat.give_back_answer(run.config)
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
            announce_pause(run, route)
            return route
    except Exception as error:
        goes_on_after_write = run.has_unfinished_task and run.engine.task["wrote"] and not run.engine.is_stopped
        if not goes_on_after_write or isinstance(error, GraphBubbleUp | CancelledError) or is_invalid_resume(error):
            raise
        _stop_after_error(run, error)
    return "finish"


def _check_owner(node: Node, run: Run) -> None:
    try:
        run.owner()
    except ThreadOwnerError:
        if node.__name__ in ("approve", "wait_for_connection"):
            discard_answer(run.engine.worker.journal, run.config)
        raise


class NodeAdapter(Runnable[SkillState, Command[Any]]):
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
            config.get("configurable", {}).get(_LAST_RUN, [])[:] = [run]
            return Command(update=run.changes(), goto=() if route == END else route)


class SkillGraph(CompiledStateGraph[Any, Any, Any, Any]):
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
            _stop_after_error(run, error)
            finish(run)
        graph = StateGraph(self.builder.state_schema, output_schema=self.builder.output_schema)
        graph.add_node("finish", lambda state: run.changes(), trace_policy=STEP_POLICY)
        return graph.set_entry_point("finish").compile(checkpointer=False, name=self.name)

    def get_context_jsonschema(self) -> dict[str, Any] | None:
        """The program's own keys, such as a tenant, must reach its functions."""
        schema = super().get_context_jsonschema()
        return schema and {**schema, "properties": compat.AnyProperty(schema["properties"])}

    # Our nodes route by `Command`, so an update has no edge to follow and would end a paused run without a word.
    def update_state(self, config: RunnableConfig, values: Any, *args: Any, **kwargs: Any) -> RunnableConfig:
        return super().update_state(config, _going_on(values, self.get_state(config)), *args, **kwargs)

    async def aupdate_state(self, config: RunnableConfig, values: Any, *args: Any, **kwargs: Any) -> RunnableConfig:
        return await super().aupdate_state(config, _going_on(values, await self.aget_state(config)), *args, **kwargs)


def _configured(config: RunnableConfig | None, last: list[Run]) -> RunnableConfig:
    # Only `Limits` end a run. A parent's `recursion_limit` overrides the one that a child sets by `with_config`, and
    # the usual 25 would end a long list half-way.
    configurable = {**(config or {}).get("configurable", {}), _LAST_RUN: last}
    return {**(config or {}), "recursion_limit": NO_STEP_LIMIT, "configurable": configurable}


def _must_return(last: list[Run], error: Exception) -> bool:
    wrote = any(run.engine.task["wrote"] for run in last)
    return wrote and not isinstance(error, GraphBubbleUp) and not is_invalid_resume(error)


def _anew(options: Any) -> Any:
    return {name: value for name, value in (options or {}).items() if name not in _OF_THE_FAILED_RUN}


def _going_on(values: Any, state: StateSnapshot) -> Any:
    return Command(update=values, goto=state.next) if state.next and isinstance(values, dict) else values
