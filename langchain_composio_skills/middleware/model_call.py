"""One call of the host's model: our instructions go in, and its reply is made ready for the history.

No record changes here. `after_model` and `after_agent` come to the same conclusions, and save them.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.runnables.config import merge_configs, var_child_runnable_config
from langgraph.constants import TAG_NOSTREAM

from langchain_composio_skills.engine import Engine
from langchain_composio_skills.middleware import dispatch
from langchain_composio_skills.middleware.app_call import FAULTS
from langchain_composio_skills.model import briefing, prompts
from langchain_composio_skills.model.actions import slug_in
from langchain_composio_skills.model.cut_calls import CallWatcher, call_in_text
from langchain_composio_skills.model.toolbox import describe_tool
from langchain_composio_skills.model.turn import faults_of
from langchain_composio_skills.nodes.finish import caveats_for
from langchain_composio_skills.nodes.run import Run
from langchain_composio_skills.runtime.given import require_optional_arguments

Message = TypeVar("Message", AIMessage, SystemMessage)

CONCLUDES = "composio_skills_concludes"
"""Key in the `response_metadata` of an answer that has been given its caveats: the length of its own text."""


def call_model(run: Run, request: ModelRequest[Any], handler: Callable[[Any], Any]) -> Any:
    """A task that has stopped is concluded with no call."""
    stopped = run.engine.task["stop"] or run.engine.task["finished_elsewhere"]
    response = ModelResponse[Any]([AIMessage("")]) if stopped else _ask(run, request, handler)
    *earlier, answer = response.result
    if isinstance(answer, AIMessage) and not answer.tool_calls and response.structured_response is None:
        return replace(response, result=[*earlier, _concluded(run, answer)])
    return response


def record_unmade_calls(engine: Engine, reply: AIMessage) -> None:
    """Put app calls that came broken, or as text, on the record. The host would take the second kind for an answer."""
    attempts = [f"{call['name']} {call['args']}" for call in reply.invalid_tool_calls]
    if not reply.tool_calls and call_in_text(reply, [dispatch.CALL_TOOL, "for_each", *engine.catalog.tools]):
        attempts.append(reply.text)
    for attempt in attempts:
        if (slug := slug_in(engine, attempt)) in engine.catalog.tools:
            engine.submit({"tool": str(slug)}, fault="The model did not write it as a valid tool call.")


def _ask(run: Run, request: ModelRequest[Any], handler: Callable[[Any], Any]) -> Any:
    catalog, watcher = run.engine.catalog, CallWatcher()
    named = [describe_tool(catalog, slug, pitfalls=False) for slug in sorted(filter(catalog.is_named, catalog.bound))]
    require_optional_arguments(request.model)
    ours = [f"{prompts.IN_A_HOST} {prompts.RULES} {briefing.today(run.zone)}", *named, *run.chat.get("folder", ())]
    system = _with_text(request.system_message or SystemMessage(""), "\n".join(ours))
    # An answer that needs a caveat is not streamed, so that nobody reads it without the caveat.
    quiet = [TAG_NOSTREAM] if run.engine.needs_caveat() else []
    token = var_child_runnable_config.set(merge_configs(run.config, {"callbacks": [watcher], "tags": quiet}))
    try:
        response = handler(request.override(system_message=system, messages=dispatch.as_written(request.messages)))
    finally:
        var_child_runnable_config.reset(token)
    hosts = {getattr(tool, "name", None) for tool in request.tools}

    def stored(reply: AIMessage) -> AIMessage:
        faults = {reply.tool_calls[n]["id"]: why for n, why in faults_of(reply, watcher.cut_calls(reply)).items()}
        reply = dispatch.named_for_apps(reply, lambda name: slug if (slug := catalog.find(name)) not in hosts else None)
        return _marked(reply, FAULTS, faults) if faults else reply

    return replace(response, result=[stored(each) if isinstance(each, AIMessage) else each for each in response.result])


def _concluded(run: Run, answer: AIMessage) -> AIMessage:
    """The answer as it enters the history, so that no message need be edited later."""
    if stored := run.engine.finish_as_stored():
        return _with_text(answer, stored["answer"])
    record_unmade_calls(run.engine, answer)
    if not (ending := run.engine.finish()).caveats:
        return answer
    return _marked(
        _with_text(answer, caveats_for(run, ending, answered=bool(answer.text))), CONCLUDES, len(answer.text)
    )


def _marked(message: AIMessage, key: str, value: Any) -> AIMessage:
    return message.model_copy(update={"response_metadata": {**message.response_metadata, key: value}})


def _with_text(message: Message, text: str) -> Message:
    """The message with a paragraph added, and its other blocks as they are."""
    if not text:
        return message
    if isinstance(message.content, list):
        return message.model_copy(update={"content": [*message.content, {"type": "text", "text": f"\n\n{text}"}]})
    return message.model_copy(update={"content": "\n\n".join(filter(None, [message.content, text]))})
