"""One call of the host's model: what we add to its request, and to its reply."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, TypeVar

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage, AnyMessage, SystemMessage, ToolMessage
from langchain_core.runnables.config import merge_configs, var_child_runnable_config
from langchain_core.tools import BaseTool
from langgraph.constants import TAG_NOSTREAM

from langchain_composio_skills.engine import Engine
from langchain_composio_skills.middleware import dispatch, hooks
from langchain_composio_skills.model.history import keep_valid, stamp
from langchain_composio_skills.model.replies import CallWatcher, checked
from langchain_composio_skills.nodes.run import Run
from langchain_composio_skills.turn import briefing, prompts
from langchain_composio_skills.turn.tools import CALL_TOOL, describe_tool

Message = TypeVar("Message", AIMessage, SystemMessage, ToolMessage)


def call_model(run: Run, request: ModelRequest[Any], handler: Callable[[Any], Any], ours: Collection[str]) -> Any:
    """Nothing is saved from here. An answer gets our last words now, so that no message need be edited later."""
    engine = run.engine
    hooks.reopen_if_finished(run)
    hooks.accept_missed_replies(run)
    response = ModelResponse[Any]([AIMessage("")]) if engine.is_stopped else _ask(run, request, handler, ours)
    *earlier, answer = response.result
    if not isinstance(answer, AIMessage) or answer.tool_calls or response.structured_response is not None:
        return response
    hooks.queue_steps(run, answer)
    if hooks.so_far(run).model_error:
        hooks.record_no_answer(run)
    if added := run.turn.last_words(answer.text):
        answer = dispatch.marked(_with_text(answer, added), hooks.CONCLUDES, len(answer.text))
    return replace(response, result=[*earlier, answer])


def _ask(run: Run, request: ModelRequest[Any], handler: Callable[[Any], Any], ours: Collection[str]) -> Any:
    catalog, watcher = run.engine.catalog, CallWatcher()
    slugs = catalog.permitted(sorted(filter(catalog.is_named, catalog.bound)))
    catalog.note_pitfalls(run.services.pitfalls())
    named = [describe_tool(catalog, slug, with_plans=False) for slug in slugs]
    lines = [f"{prompts.IN_A_HOST} {prompts.RULES} {briefing.today(run.zone)}", *named, *run.chat.get("folder", ())]
    system = _with_text(request.system_message or SystemMessage(""), "\n".join(lines))
    ruled_out = run.engine.rules.recipes.keys() - {recipe.name for recipe in run.engine.recipes()}
    tools = [tool for tool in _as_the_host_will_bind(request, ours) if getattr(tool, "name", None) not in ruled_out]
    # Those lines change with the day, the zone and the folder, and Claude's earlier thinking is then no longer valid.
    messages: Any = keep_valid(system, tools, dispatch.as_written(_with_advice(request.messages, run.engine)))
    tags = [] if run.turn.may_stream() else [TAG_NOSTREAM]
    token = var_child_runnable_config.set(merge_configs(run.config, {"callbacks": [watcher], "tags": tags}))
    try:
        response = handler(request.override(system_message=system, messages=messages, tools=tools))
    except Exception as error:
        watcher.on_llm_error(error)
        raise
    finally:
        var_child_runnable_config.reset(token)
        hooks.so_far(run).model_error = watcher.error
    given, *others = response.result
    if not isinstance(given, AIMessage):
        return response
    reply = stamp(checked(given, watcher.cut_calls(given), messages), system, tools, messages)
    reply = dispatch.marked(reply, hooks.FOLLOWS, hooks.position(run))
    hosts = {getattr(tool, "name", "") for tool in request.tools} - set(ours)
    return replace(response, result=[_for_the_history(reply, run.engine, hosts), *_with_new_ids(others, given, reply)])


def _with_advice(messages: list[AnyMessage], engine: Engine) -> list[AnyMessage]:
    """A hook that refuses a call writes the reply, so we add how the model can stand another call in for it."""
    refused = (request for request in engine.ledger.requests.values() if request.error == prompts.WITHHELD)
    ids = {step.reference: step.id for step in map(engine.ledger.step_of, refused)}
    return [
        _with_text(each, prompts.REPLACE.format(id=ids[each.tool_call_id]))
        if isinstance(each, ToolMessage) and each.tool_call_id in ids
        else each
        for each in messages
    ]


def _as_the_host_will_bind(request: ModelRequest[Any], ours: Collection[str]) -> list[Any]:
    """With a `response_format` on OpenAI's Chat Completions, the host makes every tool strict."""
    is_chat_completions = not getattr(request.model, "use_responses_api", True)
    if not is_chat_completions or request.response_format is None or isinstance(request.response_format, ToolStrategy):
        return request.tools
    return [
        tool.model_copy(update={"args_schema": dispatch.strict_form(tool.tool_call_schema)})
        if isinstance(tool, BaseTool) and tool.name in ours and isinstance(tool.tool_call_schema, dict)
        else tool
        for tool in request.tools
    ]


def _for_the_history(reply: AIMessage, engine: Engine, hosts: set[str]) -> AIMessage:
    rules, apps = engine.rules, engine.catalog.tools
    like_ours = [call for call in reply.tool_calls if hooks.is_ours(call["name"], rules, apps, ())]
    if alike := sorted(hosts & {call["name"] for call in like_ours}):
        reply = dispatch.marked(reply, hooks.HOSTS, alike)
    if others := [call for call in like_ours if call["name"] not in (*hosts, CALL_TOOL)]:
        reply = dispatch.marked(reply, dispatch.ASKED, others)
    return dispatch.named_for_apps(reply, lambda name: None if (slug := engine.catalog.find(name)) in hosts else slug)


def _with_new_ids(messages: list[Any], old: AIMessage, new: AIMessage) -> list[Any]:
    """With `response_format`, the host has answered a call already, under the id that the model gave it."""
    ids = {(was["id"], was["name"]): now["id"] for was, now in zip(old.tool_calls, new.tool_calls, strict=True)}
    return [
        each.model_copy(update={"tool_call_id": ids.get((each.tool_call_id, each.name), each.tool_call_id)})
        if each.type == "tool"
        else each
        for each in messages
    ]


def _with_text(message: Message, text: str) -> Message:
    """The message with a paragraph added, and its other blocks as they are."""
    if isinstance(message.content, list):
        return message.model_copy(update={"content": [*message.content, {"type": "text", "text": f"\n\n{text}"}]})
    return message.model_copy(update={"content": "\n\n".join(filter(None, [message.content, text]))})
