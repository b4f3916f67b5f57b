"""One call of the model, through the user's middleware."""

import re
import uuid
from typing import Any, cast

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.constants import TAG_NOSTREAM

from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.gateway.storable import storable
from langchain_composio_skills.model.cut_calls import CallWatcher
from langchain_composio_skills.model.reasoning import keep_valid, stamp
from langchain_composio_skills.model.transcript import system_message
from langchain_composio_skills.runtime.run import Run, Stop
from langchain_composio_skills.state import Json

CUT = "cut_calls"
_NO_TOOL_SUPPORT = re.compile(r"not support (tool|function)|(tool|function)[\w ]{0,12} not supported", re.IGNORECASE)


def call_model(run: Run, messages: list[BaseMessage], tools: list[Json], *, stream: bool) -> AIMessage:
    """The model's reply, with an id of its own on every call in it."""
    run.check_limits()
    if run.task["turns"] >= run.limits.model_turns:
        raise Stop(f"The limit of {run.limits.model_turns} model turns was reached (Limits.model_turns).")
    run.task["turns"] += 1
    config = run.config if stream else merge_configs(run.config, {"tags": [TAG_NOSTREAM]})
    watcher = CallWatcher()
    config = merge_configs(config, {"callbacks": [watcher]})
    try:
        message = (_through_hooks if run.settings.model_hooks else _direct)(run, messages, tools, config)
    except Exception as error:
        if _NO_TOOL_SUPPORT.search(str(error)):
            raise SetupError(f"The model cannot call tools ({error}). Choose one that can.") from error
        raise
    if cut := watcher.cut_calls(message):
        message.response_metadata[CUT] = cut
    seen = {None, "", *(entry.get("reply_to") for entry in run.task["transcript"])}
    calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    for call in calls:
        if call["id"] in seen:
            call["id"] = f"call_{uuid.uuid4().hex[:24]}"
        seen.add(call["id"])
        call["args"] = storable(call["args"])
    message.content = storable(message.content)
    return message


def _bind(model: Any, tools: list[Any], **settings: Any) -> Any:
    try:
        return model.bind_tools(tools, **settings) if tools else model
    except NotImplementedError:
        raise SetupError("The model cannot call tools. Pass a chat model that implements bind_tools.") from None


def _direct(run: Run, messages: list[BaseMessage], tools: list[Json], config: RunnableConfig) -> AIMessage:
    system = system_message(run)
    messages = keep_valid(system, tools, messages)
    bound, prompt = _bind(run.settings.model, tools), [system, *messages]
    reply = run.host.call(lambda: bound.invoke(prompt, config), lambda: bound.ainvoke(prompt, config))
    return stamp(reply, system, tools, messages)


def _through_hooks(run: Run, messages: list[Any], tools: list[Any], config: RunnableConfig) -> AIMessage:
    from langchain.agents.middleware import ModelRequest, ModelResponse

    def prepare(request: ModelRequest[Any]) -> tuple[Any, list[BaseMessage]]:
        choice = {"tool_choice": request.tool_choice} if request.tool_choice else {}
        system = [request.system_message] if request.system_message else []
        sent = keep_valid(request.system_message, request.tools, request.messages)
        return _bind(request.model, request.tools, **choice, **request.model_settings), [*system, *sent]

    def respond(request: ModelRequest[Any], prompt: list[BaseMessage], reply: AIMessage) -> ModelResponse[Any]:
        sent = prompt[bool(request.system_message) :]
        return ModelResponse([stamp(reply, request.system_message, request.tools, sent)])

    def handler(request: ModelRequest[Any]) -> ModelResponse[Any]:
        bound, prompt = prepare(request)
        return respond(request, prompt, bound.invoke(prompt, config))

    async def ahandler(request: ModelRequest[Any]) -> ModelResponse[Any]:
        bound, prompt = prepare(request)
        return respond(request, prompt, await bound.ainvoke(prompt, config))

    request = ModelRequest(
        model=cast("Any", run.settings.model),
        messages=messages,
        system_message=system_message(run),
        tools=tools,
        state=cast("Any", run.state),
        runtime=run.runtime,
    )
    response = run.settings.model_hooks.run(run.host, request, handler, ahandler)
    if getattr(response, "command", None):
        raise SetupError(
            "A wrap_model_call hook returned a Command, which this graph cannot apply. Return the response."
        )
    response = getattr(response, "model_response", response)
    return cast("AIMessage", response if isinstance(response, AIMessage) else response.result[0])
