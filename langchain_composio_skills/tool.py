"""The agent as one tool of another agent."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, Unpack

from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.prebuilt import ToolRuntime
from pydantic import BaseModel, Field

from langchain_composio_skills import compat
from langchain_composio_skills.adapter.call_queue import CallQueue, HostState
from langchain_composio_skills.adapter.identity import TOOL_CALL, describe_call
from langchain_composio_skills.graph import create_skill_agent
from langchain_composio_skills.options import AgentOptions
from langchain_composio_skills.text import Json
from langchain_composio_skills.threads import in_pool

DESCRIPTION = (
    "Do a task in the user's apps, such as Gmail, Slack, GitHub or Google Sheets: read, search, send or update. "
    "It handles sign-in, paging and approval. Do not repeat a task that it reports as done or as uncertain."
)
PAUSED = "Not done: the task needs a person, and only a graph with a checkpointer around this tool can ask one."
HELD = "Not done: an earlier call of this turn was still held up, and this one may not go before it. Make it again."
_MARK = "composio_skills_tool"
"""Key in the `metadata` of each such tool."""


class _Arguments(BaseModel):
    task: str = Field(description="The whole task, with every name, address and text that it needs.")


def create_skill_tool(model: Any, *, description: str = DESCRIPTION, **options: Unpack[AgentOptions]) -> BaseTool:
    """A tool with one argument, `task`. Its content is the answer and its artifact is the agent's whole output.

    It takes the options of `create_skill_agent`, and uses the outer graph's checkpointer, store and context, so that
    its pauses reach whoever runs that graph.
    """
    name = options["name"] = options.get("name") or "composio_task"
    agent = create_skill_agent(model, **options)

    def run(task: str, config: RunnableConfig, runtime: ToolRuntime[Any, Any] = None) -> tuple[str, Any]:  # type: ignore[assignment]
        with _Place(runtime) as place:
            if not place.wait():
                return HELD, None
            output = agent.invoke(_input(task, runtime), config)
        return _content(output), output

    async def arun(task: str, config: RunnableConfig, runtime: ToolRuntime[Any, Any] = None) -> tuple[str, Any]:  # type: ignore[assignment]
        with _Place(runtime) as place:
            if not await in_pool(place.wait):
                return HELD, None
            output = await agent.ainvoke(_input(task, runtime), config)
        return _content(output), output

    return StructuredTool.from_function(
        run,
        arun,
        name,
        description,
        args_schema=_Arguments,
        response_format="content_and_artifact",
        metadata={_MARK: True},
    )


def _content(output: Any) -> str:
    return PAUSED if "__interrupt__" in output else str(output["messages"][-1].text)


def _outer(runtime: ToolRuntime[Any, Any] | None, key: str) -> Any:
    state = runtime.state if runtime else None
    if isinstance(state, list):
        return state if key == "messages" else None
    return state.get(key) if isinstance(state, Mapping) else getattr(state, key, None)


def _input(task: str, runtime: ToolRuntime[Any, Any] | None) -> Json:
    """The task carries the outer human message's id, which keys the journal and survives a lost checkpoint."""
    own = runtime.tool_call_id if runtime else None
    outer = describe_call(_outer(runtime, "messages") or [], own, runtime.config if runtime else {})
    message = HumanMessage(task, id=own, response_metadata={TOOL_CALL: outer})
    task_id = _outer(runtime, "skill_task_id")
    return {"messages": [message], **({"skill_task_id": task_id} if task_id else {})}


class _Place(AbstractContextManager["_Place"]):
    """A call's place among the skill calls that share one step of a bare `ToolNode`, which run in the model's order.

    LangGraph tells subgraphs of one step apart by the order in which they start, and gives an answer to whichever
    asks first. Left to race, two paused calls could swap their checkpoints or their approvals. `create_agent` gives
    each call a step of its own, and there they run together.
    """

    def __init__(self, runtime: ToolRuntime[Any, Any] | None) -> None:
        self._id, self._leads = str(runtime and runtime.tool_call_id), False
        self._errors: list[Exception] = []
        self._queue: CallQueue[None, bool] = CallQueue([], self._raise_if_stopped)
        if runtime and compat.shares_its_step(runtime.config):
            ours = {tool.name for tool in runtime.tools if _MARK in (tool.metadata or ())}
            turns = [each.tool_calls for each in _outer(runtime, "messages") or () if hasattr(each, "tool_calls")]
            # One with invalid arguments never starts.
            calls = [call for call in (turns[-1] if turns else ()) if isinstance(call["args"].get("task"), str)]
            if self._id in (order := [call["id"] for call in calls if call["name"] in ours]):
                shared = CallQueue[None, bool](order, self._raise_if_stopped), self._errors
                self._queue, self._errors = compat.shared_by_step(runtime.config, f"{_MARK} {order}", shared)

    def wait(self) -> bool:
        """False if the call must be held."""
        self._leads = self._queue.join(self._id, None) is None
        return not self._queue.is_out_of_order(self._id)

    def _raise_if_stopped(self) -> Mapping[str, HostState]:
        """If an earlier call paused, so does this one, before it has begun."""
        if self._errors:
            raise self._errors[0]
        return {}

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception):
            self._errors.append(error)
        if self._leads:
            self._queue.leave({} if error else {self._id: True})
