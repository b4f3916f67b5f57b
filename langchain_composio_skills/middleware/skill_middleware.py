"""The engine's second driver. The host has the model loop, and these hooks put the engine inside it.

| Hook | Does |
|---|---|
| `before_agent` | Begins a task, and pins its journal key, which summarisation cannot then change |
| `wrap_model_call` | Adds our instructions; names calls for their app tools; adds caveats to an answer |
| `after_model` | Queues the turn's steps, in the model's order |
| `wrap_tool_call` | Has the host run our calls, as a batch: sign-in, approval, sending and paging |
| `after_agent` | Gives the status |
"""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Unpack

from langchain.agents.middleware import AgentMiddleware, ModelRequest
from langchain.agents.middleware.types import ToolCallRequest
from langchain_core.messages import ToolCall
from langchain_core.tools import StructuredTool
from langgraph.config import get_config

from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.middleware import dispatch, hooks
from langchain_composio_skills.middleware.app_call import AppCall
from langchain_composio_skills.middleware.model_call import call_model
from langchain_composio_skills.middleware.state import SkillAgentState, for_host, for_nodes
from langchain_composio_skills.middleware.turn_graph import build_turn_graph
from langchain_composio_skills.model.actions import SLUG
from langchain_composio_skills.model.builtin import QUEUED_TOOLS, builtin, offered
from langchain_composio_skills.model.toolbox import recipe_tool
from langchain_composio_skills.nodes.run import Run
from langchain_composio_skills.options import GraphOptions, Settings
from langchain_composio_skills.runtime.tracing import STEP_POLICY, update_trace
from langchain_composio_skills.text import Json
from langchain_composio_skills.threads import Caller, with_caller

_THE_HOSTS = ("system_prompt", "response_format", "middleware", "name", "checkpointer", "store")


class SkillMiddleware(AgentMiddleware[SkillAgentState, Any]):
    """Gives an agent Composio's tools and skills, with sign-in, approvals, the write journal, paging and a status.

    It takes the options of `create_skill_agent`, less those that the host owns: the model, `system_prompt`,
    `response_format`, `middleware`, `name`, `checkpointer` and `store`.
    """

    state_schema = SkillAgentState
    trace_policy = STEP_POLICY

    def __init__(self, **options: Unpack[GraphOptions]) -> None:
        if misplaced := [name for name in ("model", *_THE_HOSTS) if name in options]:
            raise SetupError(f"Pass {', '.join(misplaced)} to create_agent, not to SkillMiddleware.")
        self._settings = Settings(None, **options)
        self._graph = build_turn_graph(self._settings)
        ours = [dispatch.DEFINITION, *(builtin(name) for name in offered(self._settings.rules) if name != "end_task")]
        ours += map(recipe_tool, self._settings.rules.recipes.values())
        # These only tell the host what to bind. `wrap_tool_call` gives each call the tool that runs it.
        self.tools = [
            StructuredTool(name=d["name"], description=d["description"], args_schema=d["parameters"])
            for d in (each["function"] for each in ours)
        ]

    def before_agent(self, state: SkillAgentState, runtime: Any) -> Json | None:
        return self._hook(hooks.begin_task, state, Caller())

    async def abefore_agent(self, state: SkillAgentState, runtime: Any) -> Json | None:
        return await with_caller(partial(self._hook, hooks.begin_task, state))

    def after_model(self, state: SkillAgentState, runtime: Any) -> Json | None:
        return self._hook(hooks.queue_steps, state, Caller())

    async def aafter_model(self, state: SkillAgentState, runtime: Any) -> Json | None:
        return await with_caller(partial(self._hook, hooks.queue_steps, state))

    def after_agent(self, state: SkillAgentState, runtime: Any) -> Json | None:
        return self._hook(hooks.end_task, state, Caller())

    async def aafter_agent(self, state: SkillAgentState, runtime: Any) -> Json | None:
        return await with_caller(partial(self._hook, hooks.end_task, state))

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[[Any], Any]) -> Any:
        return self._call_model(request, handler, Caller())

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Callable[[Any], Awaitable[Any]]) -> Any:
        return await with_caller(
            lambda caller: self._call_model(request, lambda ours: caller.wait_for(handler(ours)), caller)
        )

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[Any], Any]) -> Any:
        return handler(self._with_our_tool(request))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        return await handler(self._with_our_tool(request))

    @contextmanager
    def _opened(self, state: Any, caller: Caller) -> Iterator[Run]:
        run = Run(self._settings, for_nodes(state), get_config(), caller)
        try:
            run.owner()
            if run.has_task and not run.engine.task["finished"]:
                hooks.record_what_the_host_did(run, state)
            yield run
        finally:
            run.workers.close()

    def _hook(self, work: Callable[[Run], None], state: Any, caller: Caller) -> Json | None:
        with self._opened(state, caller) as run:
            if work is not hooks.begin_task and not run.has_task:  # an earlier `before_agent` jumped past ours
                return None
            work(run)
            update_trace(
                run.config, run.engine, run.update.get("skill_status") or "paused", notable=work is hooks.end_task
            )
            return for_host(run.changes(), state, run.services.store)

    def _call_model(self, request: ModelRequest[Any], handler: Callable[[Any], Any], caller: Caller) -> Any:
        with self._opened(request.state, caller) as run:
            response = call_model(run, request, handler) if run.has_task else handler(request)
            run.leave_unchanged()
            return response

    def _with_our_tool(self, request: ToolCallRequest) -> ToolCallRequest:
        own = {tool.name for tool in self.tools}
        hosts = {tool.name for tool in request.runtime.tools} - own
        apps = (request.state.get("skill_records") or {}).get("skill_thread", {}).get("tools", {})

        def is_ours(call: ToolCall) -> bool:
            """A call that was meant for us is ours even if there is no such tool, lest it pass for made."""
            name = call["name"]
            return name in own or (name not in hosts and bool(name in (*apps, *QUEUED_TOOLS) or SLUG.fullmatch(name)))

        if not is_ours(request.tool_call):
            return request
        name = request.tool_call["name"]
        return request.override(
            tool=AppCall(name=name, request=request, settings=self._settings, graph=self._graph, is_ours=is_ours)
        )
