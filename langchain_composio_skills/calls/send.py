"""Sends one request: through the user's middleware, then the journal, to Composio or to the user's own tool."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.tools import ToolException
from langgraph.errors import GraphBubbleUp, is_invalid_resume

from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.gateway import Reply
from langchain_composio_skills.gateway.meta import WORKBENCH
from langchain_composio_skills.gateway.storable import storable
from langchain_composio_skills.runtime.run import Run
from langchain_composio_skills.runtime.tracing import span
from langchain_composio_skills.state import Call, Json
from langchain_composio_skills.threads import in_pool
from langchain_composio_skills.writes.journal import NotSent

ALTERED = "Not sent: middleware changed this write after it was approved."


def traced_send(run: Run, call: Call, arguments: Json) -> Reply:
    def describe(reply: Reply) -> Json:
        return {"data": reply.data} if call["write"] else {"pages": 1, "data": reply.data}

    if call["tool"] in run.settings.tools:  # it traces itself
        return send(run, call, arguments)
    return span(run.config, call["tool"], arguments, lambda: send(run, call, arguments), describe)


def send(run: Run, call: Call, arguments: Json) -> Reply:
    run.host.check()
    return (_through_hooks if run.settings.tool_hooks else _journalled)(run, call, arguments)


def _journalled(run: Run, call: Call, arguments: Json) -> Reply:
    if not call["write"]:
        return _deliver(run, call, arguments)
    wrote = run.task["wrote"]

    def claimed() -> Reply:
        try:
            return _deliver(run, call, arguments)
        except Exception as error:
            # A refused key, or a tool that paused to ask something and will be run again from its start.
            if isinstance(error, SetupError | GraphBubbleUp) or is_invalid_resume(error):
                run.task["wrote"] = wrote
                raise NotSent(error) from None
            raise

    run.task["wrote"] = True
    return run.journal.send_once(call["tool"], call.get("account"), arguments, claimed)


def _deliver(run: Run, call: Call, arguments: Json) -> Reply:
    if call["tool"] in run.settings.tools:
        return _own_tool(run, call, arguments)
    options: Json = {"account": call.get("account")}
    if "responses" in call:
        options |= {"input_responses": call["responses"], "request_state": run.journal.note(call["id"])}
    if call["tool"] == WORKBENCH and run.task["workflow_id"]:
        arguments = {**arguments, "session_id": run.task["workflow_id"]}
    return run.line.execute(call["tool"], arguments, write=call["write"], **options)


def _tool_call(call: Call, arguments: Json) -> ToolCall:
    return ToolCall(name=call["tool"], args=arguments, id=call["reply_to"] or call["id"], type="tool_call")


def _own_tool(run: Run, call: Call, arguments: Json) -> Reply:
    from langgraph.prebuilt import ToolNode

    node = ToolNode([run.settings.tools[call["tool"]]], handle_tool_errors=False, tags=["langsmith:hidden"])
    state = {"messages": [*run.messages, AIMessage("", tool_calls=[_tool_call(call, arguments)])]}
    try:
        output = run.host.call(lambda: node.invoke(state, run.config), lambda: node.ainvoke(state, run.config))
    except Exception as error:
        run.host.check()
        if isinstance(error, GraphBubbleUp) or is_invalid_resume(error):
            raise
        if isinstance(error, NotImplementedError) and "sync invocation" in str(error):
            raise SetupError(f"The tool {call['tool']} is async. Run the graph with ainvoke or astream.") from None
        # A ToolException is the tool saying no. Anything else may have struck after it acted.
        refused = isinstance(error, ToolException) or not call["write"]
        return Reply("failed" if refused else "unknown", error=f"{type(error).__name__}: {error}"[:1_500])
    if not isinstance(output, dict):
        return Reply(
            "unknown" if call["write"] else "failed", error="The tool returned a Command, which is not applied."
        )
    return _read_message(output["messages"][0])


def _through_hooks(run: Run, call: Call, arguments: Json) -> Reply:
    """Hooks see each reply whole, as JSON, and only what they return is kept, so a redaction holds everywhere."""
    from langgraph.prebuilt import ToolRuntime
    from langgraph.prebuilt.tool_node import ToolCallRequest

    tool_call = _tool_call(call, json.loads(json.dumps(arguments)))
    replies: list[Reply] = []

    def handler(request: ToolCallRequest) -> ToolMessage:
        asked = request.tool_call
        if asked["name"] != call["tool"] or (call["write"] and asked["args"] != arguments):
            reply = Reply("blocked", error=ALTERED)
        else:
            reply = _journalled(run, call, asked["args"])
        replies.append(reply)
        ok = reply.kind == "ok"
        content = reply.data if ok else reply.error or reply.kind
        content = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
        return ToolMessage(content, name=call["tool"], tool_call_id=asked["id"], status="success" if ok else "error")

    async def ahandler(request: ToolCallRequest) -> ToolMessage:
        return await in_pool(handler, request)

    runtime = ToolRuntime(
        state=cast("Any", run.state),
        context=run.runtime.context,
        config=run.config,
        stream_writer=run.runtime.stream_writer,
        tool_call_id=tool_call["id"],
        store=run.runtime.store,
    )
    request = ToolCallRequest(tool_call, run.settings.tools.get(call["tool"]), run.state, runtime)
    message = run.settings.tool_hooks.run(run.host, request, handler, ahandler)
    if not isinstance(message, ToolMessage):
        raise SetupError("A wrap_tool_call hook must return a ToolMessage: this graph cannot apply a Command.")
    seen = _read_message(message)
    if not replies:
        return seen if seen.kind == "ok" else replace(seen, kind="blocked")
    reply = replies[-1]
    if reply.kind != "ok":
        return replace(reply, error=message.text)
    # A hook can withhold a write's reply, but cannot undo the write.
    return (
        replace(reply, data=seen.data or seen.error)
        if call["write"] and seen.kind != "ok"
        else replace(seen, log_id=reply.log_id)
    )


def _read_message(message: ToolMessage) -> Reply:
    if message.status == "error":
        return Reply("failed", error=message.text)
    if isinstance(message.content, str) and message.content.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            return Reply("ok", storable(json.loads(message.content, parse_constant=str)))
    return Reply("ok", storable(message.content))
