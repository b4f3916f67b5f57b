"""The engine's services inside a node: progress events, spans, the program's own tools, and its tool hooks."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, cast

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, ToolException
from langgraph.errors import GraphBubbleUp, GraphInterrupt, is_invalid_resume
from langgraph.runtime import get_runtime

from langchain_composio_skills import compat
from langchain_composio_skills.adapter.models import Hooks
from langchain_composio_skills.adapter.tracing import span
from langchain_composio_skills.engine import Services
from langchain_composio_skills.engine.services import Pitfalls, Send
from langchain_composio_skills.engine.steps import Call
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.gateway import Reply, read_data
from langchain_composio_skills.gateway.scope import SessionOptions
from langchain_composio_skills.storable import storable
from langchain_composio_skills.text import Json
from langchain_composio_skills.threads import Caller, in_pool
from langchain_composio_skills.writes.journal import NotSent

progress_writer: ContextVar[Callable[[Json], None] | None] = ContextVar("progress_writer", default=None)
"""Takes the events of a subgraph that its host's user should hear without asking for subgraphs."""

PerRun = Callable[[str, Any, Caller], Any]
"""Gives an option's value for a user and a context."""

_ALTERED = "Middleware changed this write after it was approved, so it was not sent."


class NodeServices(Services):
    def __init__(
        self,
        state: Any,
        config: RunnableConfig,
        caller: Caller,
        tools: Mapping[str, BaseTool],
        hooks: Hooks,
        interactive: bool,
        per_run: Mapping[str, PerRun],
        options: Json,
    ) -> None:
        """`options` is shared by the nodes of a run, so that each of `per_run` is called once in it."""
        super().__init__(caller)
        self.state, self.config, self.runtime = state, config, get_runtime()
        self._tools, self._hooks = tools, hooks
        self.can_ask = interactive and compat.checkpointer_of(config) is not None
        self.has_hooks, self.store = bool(hooks), self.runtime.store
        self._per_run, self._options, self.user_id = per_run, options, ""
        self.context = {} if self.runtime.context is None else self.runtime.context
        thread_id = config.get("configurable", {}).get("thread_id")
        self.thread_id = None if thread_id is None else str(thread_id)

    def session_options(self) -> SessionOptions:
        return cast("SessionOptions", self._option("session_options"))

    def pitfalls(self) -> Pitfalls:
        return cast("Pitfalls", self._option("pitfalls"))

    def _option(self, name: str) -> Any:
        if not self._options:  # all at once, so that none fails only after a write
            self._options |= {key: get(self.user_id, self.context, self.caller) for key, get in self._per_run.items()}
        return self._options[name]

    def emit(self, type: str, **fields: Any) -> None:
        (progress_writer.get() or self.runtime.stream_writer)({"type": type, **fields})

    def trace(self, name: str, arguments: Json, send: Callable[[], Reply], describe: Callable[[Reply], Json]) -> Reply:
        return span(self.config, name, arguments, send, describe)

    def run_own_tool(self, step: Call, arguments: Json) -> Reply:
        from langgraph.prebuilt import ToolNode

        node = ToolNode([self._tools[step.tool]], handle_tool_errors=False, tags=["langsmith:hidden"])
        state = {"messages": [*self.state.get("messages", ()), AIMessage("", tool_calls=[_tool_call(step, arguments)])]}
        try:
            output = self.caller.call(lambda: node.invoke(state, self.config), lambda: node.ainvoke(state, self.config))
        except Exception as error:
            self.caller.check()
            if isinstance(error, GraphInterrupt) or is_invalid_resume(error):  # it paused, and will run from its start
                raise NotSent(error) from None
            if isinstance(error, GraphBubbleUp):  # a command for a parent graph, which it may give after it has acted
                raise
            if isinstance(error, NotImplementedError) and "sync invocation" in str(error):
                raise NotSent(
                    SetupError(f"The tool {step.tool} is async. Run the graph with ainvoke or astream.")
                ) from None
            # A ToolException is the tool saying no. Anything else may have struck after it acted.
            if isinstance(error, ToolException) or not step.write:
                return _refusal(f"{type(error).__name__}: {error}")
            return Reply("unknown", error=repr(error)[:1_500])
        if not isinstance(output, dict):
            return Reply(
                "unknown" if step.write else "failed", error="The tool returned a Command, which is not applied."
            )
        reply = _read_message(output["messages"][0])
        return read_data(reply.data, write=True, arguments=arguments) if step.write and reply.kind == "ok" else reply

    def around(self, step: Call, arguments: Json, send: Send) -> Reply:
        """Hooks see each reply whole, as JSON, and only what they return is kept, so a redaction holds everywhere."""
        if not self._hooks:
            return send(arguments)
        from langgraph.prebuilt import ToolRuntime
        from langgraph.prebuilt.tool_node import ToolCallRequest

        tool_call = _tool_call(step, json.loads(json.dumps(arguments)))
        replies: list[Reply] = []

        def handler(request: ToolCallRequest) -> ToolMessage:
            asked = request.tool_call
            altered = asked["name"] != step.tool or (step.write and asked["args"] != arguments)
            replies.append(reply := Reply("blocked", error=_ALTERED) if altered else send(asked["args"]))
            ok = reply.kind == "ok"
            content = reply.data if ok else reply.error or reply.kind
            content = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
            return ToolMessage(content, name=step.tool, tool_call_id=asked["id"], status="success" if ok else "error")

        async def ahandler(request: ToolCallRequest) -> ToolMessage:
            return await in_pool(handler, request)

        runtime: ToolRuntime[Any, Any] = ToolRuntime(
            state=self.state,
            context=self.runtime.context,
            config=self.config,
            stream_writer=self.runtime.stream_writer,
            tool_call_id=tool_call["id"],
            store=self.store,
        )
        request = ToolCallRequest(tool_call, self._tools.get(step.tool), self.state, runtime)
        message = self._hooks.run(self.caller, request, handler, ahandler)
        if not isinstance(message, ToolMessage):
            raise SetupError("A wrap_tool_call hook must return a ToolMessage: this graph cannot apply a Command.")
        seen = _read_message(message)
        if not replies:
            return seen if seen.kind == "ok" else replace(seen, kind="blocked", not_found=False)
        if (reply := replies[-1]).kind != "ok":
            return replace(reply, error=message.text, data=reply.data if reply.kind == "input_required" else None)
        # A hook can withhold a write's reply, but cannot undo the write.
        if step.write and seen.kind != "ok":
            return replace(reply, data=seen.data or seen.error)
        return replace(seen, log_id=reply.log_id)


def _tool_call(step: Call, arguments: Json) -> ToolCall:
    return ToolCall(name=step.tool, args=arguments, id=step.reference or step.id, type="tool_call")


def _refusal(error: str) -> Reply:
    error = storable(error[:1_500])
    return Reply("failed", error=error, not_found=read_data({"ok": False, "error": error}, write=False).not_found)


def _read_message(message: ToolMessage) -> Reply:
    if message.status == "error":
        return _refusal(message.text)
    if isinstance(message.content, str) and message.content.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return Reply("ok", storable(json.loads(message.content, parse_constant=str)))
    return Reply("ok", storable(message.content))
