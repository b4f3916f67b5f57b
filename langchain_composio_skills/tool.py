"""The agent as one tool of another agent."""

import threading
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager
from typing import Any, Unpack

from cachetools import LRUCache
from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.prebuilt import ToolRuntime
from pydantic import BaseModel, Field

from langchain_composio_skills import compat
from langchain_composio_skills.graph import create_skill_agent
from langchain_composio_skills.options import AgentOptions
from langchain_composio_skills.runtime.task_key import TOOL_CALL, describe_call
from langchain_composio_skills.text import Json
from langchain_composio_skills.threads import Lock, in_pool

DESCRIPTION = (
    "Do a task in the user's apps, such as Gmail, Slack, GitHub or Google Sheets: read, search, send or update. "
    "It handles sign-in, paging and approval. Do not repeat a task that it reports as done or as uncertain."
)
PAUSED = "Not done: the task needs a person, and only a graph with a checkpointer around this tool can ask one."


class _Arguments(BaseModel):
    task: str = Field(description="The whole task, with every name, address and text that it needs.")


def create_skill_tool(model: Any, *, description: str = DESCRIPTION, **options: Unpack[AgentOptions]) -> BaseTool:
    """A tool with one argument, `task`. Its content is the answer and its artifact is the agent's whole output.

    It takes the options of `create_skill_agent`, and uses the outer graph's checkpointer, store and context, so that
    its pauses reach whoever runs that graph.
    """
    name = options["name"] = options.get("name") or "composio_task"
    agent = create_skill_agent(model, **options)
    _CallOrder.tools.add(name)

    def run(task: str, config: RunnableConfig, runtime: ToolRuntime[Any, Any] = None) -> tuple[str, Any]:  # type: ignore[assignment]
        with _CallOrder(runtime) as turn:
            turn.wait()
            output = agent.invoke(_input(task, runtime), config)
        return _content(output), output

    async def arun(task: str, config: RunnableConfig, runtime: ToolRuntime[Any, Any] = None) -> tuple[str, Any]:  # type: ignore[assignment]
        with _CallOrder(runtime) as turn:
            await in_pool(turn.wait)
            output = await agent.ainvoke(_input(task, runtime), config)
        return _content(output), output

    return StructuredTool.from_function(
        run, arun, name, description, args_schema=_Arguments, response_format="content_and_artifact"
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


class _CallOrder(AbstractContextManager["_CallOrder"]):
    """Makes skill calls that share one step of a bare `ToolNode` run in the model's order.

    LangGraph tells subgraphs of one step apart by the order in which they start, and gives an answer to whichever
    asks first. Left to race, two paused calls could swap their checkpoints or their approvals. `create_agent` gives
    each call a step of its own, and there they run together.
    """

    tools: set[str] = set()  # noqa: RUF012
    _calls: LRUCache[Any, tuple[threading.Event, Future[None]]] = LRUCache(4_096)
    _lock = Lock()

    def __init__(self, runtime: ToolRuntime[Any, Any] | None) -> None:
        self._earlier: list[tuple[threading.Event, Future[None]]] = []
        self._ended: Future[None] = Future()
        if not runtime or not compat.shares_its_step(runtime.config):
            return
        turns = [message.tool_calls for message in _outer(runtime, "messages") or () if hasattr(message, "tool_calls")]
        ids = [call["id"] for call in (turns[-1] if turns else ()) if call["name"] in self.tools]
        if runtime.tool_call_id in ids:
            step = getattr(runtime.config.get("callbacks"), "parent_run_id", None)
            with self._lock:
                *self._earlier, (started, self._ended) = [
                    self._calls.setdefault((step, id_), (threading.Event(), Future()))
                    for id_ in ids[: ids.index(runtime.tool_call_id) + 1]
                ]
            started.set()

    def wait(self) -> None:
        """Wait for the earlier calls. If one paused, so does this one, before it has begun."""
        for started, ended in self._earlier:
            if started.wait(timeout=2):  # one with invalid arguments never starts
                ended.result()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._ended.done():
            return
        if isinstance(error, Exception):
            self._ended.set_exception(error)
        else:
            self._ended.set_result(None)
