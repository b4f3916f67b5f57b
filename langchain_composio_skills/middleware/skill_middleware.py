"""The engine's second driver. The host has the model loop, and these hooks put the engine inside it.

| Hook | Does |
|---|---|
| `before_agent` | Begins a task, and pins its journal key, which summarisation cannot then change |
| `wrap_model_call` | Adds our instructions; names calls for their app tools; adds caveats to an answer |
| `after_model` | Queues the turn's steps, in the model's order |
| `wrap_tool_call` | Has the host run our calls, in order and in batches: sign-in, approval, sending and paging |
| `after_agent` | Gives the status |

Each hook that is a node costs a step and a checkpoint. `after_model` must stay, as stored threads may wait at it.
"""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NoReturn, Unpack

from langchain.agents.middleware import AgentMiddleware, ModelRequest
from langchain.agents.middleware.types import ToolCallRequest
from langchain_core.tools import StructuredTool, ToolException
from langgraph.config import get_config

from langchain_composio_skills.adapter.tracing import STEP_POLICY, NodeTrace
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.middleware.batch import AppCall, build_subgraph
from langchain_composio_skills.middleware.hooks import accept_reply, begin_task, catch_up, end_task, is_ours
from langchain_composio_skills.middleware.model_call import call_model
from langchain_composio_skills.middleware.state import SkillAgentState, for_host, for_nodes
from langchain_composio_skills.nodes.run import Run
from langchain_composio_skills.options import GraphOptions, Settings
from langchain_composio_skills.text import Json
from langchain_composio_skills.threads import Caller, with_caller
from langchain_composio_skills.turn import prompts
from langchain_composio_skills.turn.tools import CALL_TOOL, builtin, offered, recipe_tool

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
        self._settings = Settings(None, in_host=True, **options)
        self._graph = build_subgraph(self._settings)
        ours = [builtin(name) for name in (CALL_TOOL, *offered(self._settings.rules)) if name != "end_task"]
        ours += map(recipe_tool, self._settings.rules.recipes.values())
        self.tools = [_placeholder(**each["function"]) for each in ours]
        self._names = {tool.name for tool in self.tools}

    def before_agent(self, state: SkillAgentState, runtime: Any) -> Json | None:
        return self._hook(begin_task, state, Caller())

    async def abefore_agent(self, state: SkillAgentState, runtime: Any) -> Json | None:
        return await with_caller(partial(self._hook, begin_task, state))

    def after_model(self, state: SkillAgentState, runtime: Any) -> Json | None:
        return self._hook(accept_reply, state, Caller())

    async def aafter_model(self, state: SkillAgentState, runtime: Any) -> Json | None:
        return await with_caller(partial(self._hook, accept_reply, state))

    def after_agent(self, state: SkillAgentState, runtime: Any) -> Json | None:
        return self._hook(end_task, state, Caller())

    async def aafter_agent(self, state: SkillAgentState, runtime: Any) -> Json | None:
        return await with_caller(partial(self._hook, end_task, state))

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

    def _hook(self, work: Callable[[Run], None], state: Any, caller: Caller) -> Json | None:
        with Run(self._settings, for_nodes(state), get_config(), caller) as run:
            trace = NodeTrace(run.config, run.engine if run.has_task else None)
            if not catch_up(run) and work is not begin_task:  # an earlier `before_agent` jumped past ours
                return None
            work(run)
            trace.end(run.engine, run.update.get("skill_status") or "paused", notable=work is end_task)
            return for_host(run.changes(), state, run.services.store)

    def _call_model(self, request: ModelRequest[Any], handler: Callable[[Any], Any], caller: Caller) -> Any:
        with Run(self._settings, for_nodes(request.state), get_config(), caller) as run:
            return call_model(run, request, handler, self._names) if catch_up(run) else handler(request)

    def _with_our_tool(self, request: ToolCallRequest) -> ToolCallRequest:
        hosts = {tool.name for tool in request.runtime.tools} - self._names
        apps = (request.state.get("skill_records") or {}).get("skill_thread", {}).get("tools", {})
        ours = partial(is_ours, rules=self._settings.rules, apps=apps, hosts=hosts)
        if not ours(name := request.tool_call["name"]):
            return request
        tool = AppCall(name=name, request=request, settings=self._settings, graph=self._graph, is_ours=ours)
        return request.override(tool=tool)


def _placeholder(name: str, description: str, parameters: Json) -> StructuredTool:
    """Tells the host what to bind. `wrap_tool_call` puts the real tool in its place, so only a later hook runs this."""

    def refuse(**arguments: Any) -> NoReturn:
        raise ToolException(prompts.RENAMED)

    return StructuredTool(
        name=name, description=description, args_schema=parameters, func=refuse, handle_tool_error=True
    )
