"""The engine's second driver. The host has the model loop, and these hooks put the engine inside it.

| Hook | Does |
|---|---|
| `before_agent` | Begins a task, and pins its journal key, which summarisation cannot then change |
| `wrap_model_call` | Adds our instructions; names calls for their app tools; adds caveats to an answer |
| `after_model` | Queues the turn's steps, in the model's order |
| `wrap_tool_call` | Has the host run our calls, in order and in batches: sign-in, approval, sending and paging |
| `after_agent` | Gives the status |
"""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar, Unpack

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.agents.middleware.types import ToolCallRequest
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage, RemoveMessage, SystemMessage
from langchain_core.runnables.config import merge_configs, var_child_runnable_config
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.config import get_config
from langgraph.constants import TAG_NOSTREAM
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from langchain_composio_skills.adapter.identity import since_request
from langchain_composio_skills.adapter.tracing import STEP_POLICY, NodeTrace
from langchain_composio_skills.engine import Engine, Rules
from langchain_composio_skills.engine.shortfalls import shortfall
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.middleware import dispatch
from langchain_composio_skills.middleware.batch import AppCall, build_subgraph
from langchain_composio_skills.middleware.state import CLEARED, SkillAgentState, for_host, for_nodes
from langchain_composio_skills.model.history import answer_open_calls, keep_valid, stamp
from langchain_composio_skills.model.replies import CallWatcher, call_in_text, checked
from langchain_composio_skills.nodes.protocol import begin
from langchain_composio_skills.nodes.run import Run
from langchain_composio_skills.options import GraphOptions, Settings
from langchain_composio_skills.recipes import replay
from langchain_composio_skills.text import Json
from langchain_composio_skills.threads import Caller, with_caller
from langchain_composio_skills.turn import briefing, calls, prompts
from langchain_composio_skills.turn.chat import spend
from langchain_composio_skills.turn.tools import (
    CALL_TOOL,
    IMMEDIATE_TOOLS,
    QUEUED_TOOLS,
    builtin,
    describe_tool,
    offered,
    recipe_tool,
)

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
        # These only tell the host what to bind. `wrap_tool_call` gives each call the tool that runs it.
        self.tools = [
            StructuredTool(name=d["name"], description=d["description"], args_schema=d["parameters"])
            for d in (each["function"] for each in ours)
        ]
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
            if not _catch_up(run) and work is not begin_task:  # an earlier `before_agent` jumped past ours
                return None
            work(run)
            trace.end(run.engine, run.update.get("skill_status") or "paused", notable=work is end_task)
            return for_host(run.changes(), state, run.services.store)

    def _call_model(self, request: ModelRequest[Any], handler: Callable[[Any], Any], caller: Caller) -> Any:
        with Run(self._settings, for_nodes(request.state), get_config(), caller) as run:
            return call_model(run, request, handler, self._names) if _catch_up(run) else handler(request)

    def _with_our_tool(self, request: ToolCallRequest) -> ToolCallRequest:
        hosts = {tool.name for tool in request.runtime.tools} - self._names
        apps = (request.state.get("skill_records") or {}).get("skill_thread", {}).get("tools", {})
        ours = partial(is_ours, rules=self._settings.rules, apps=apps, hosts=hosts)
        if not ours(name := request.tool_call["name"]):
            return request
        tool = AppCall(name=name, request=request, settings=self._settings, graph=self._graph, is_ours=ours)
        return request.override(tool=tool)


def _catch_up(run: Run) -> bool:
    """Check whose run it is, and record what the host has done since our last hook. False if there is no task."""
    run.owner()
    if run.has_unfinished_task:
        record_what_the_host_did(run)
    return run.has_task


Message = TypeVar("Message", AIMessage, SystemMessage)

CONCLUDES = "composio_skills_concludes"
"""Key in the `response_metadata` of an answer that has been given our last words: the length of its own text."""
HOSTS = "composio_skills_hosts"
"""Key in a reply's `response_metadata`: the tools that it calls which are the host's, though named like ours."""


def is_ours(name: str, rules: Rules, apps: Collection[str], hosts: Collection[str]) -> bool:
    """A call that was meant for us is ours even if there is no such tool, lest it pass for made."""
    is_known = name in (CALL_TOOL, *IMMEDIATE_TOOLS, *QUEUED_TOOLS) or name in rules.recipes or name in apps
    return name not in hosts and (is_known or bool(calls.SLUG.fullmatch(name)))


def begin_task(run: Run) -> None:
    """If a new message has taken the place of a resume, each open call is told what was and was not sent."""
    made = briefing.abandoned(run.engine.worker.journal.entries(), []) if run.has_unfinished_task else []
    mended = answer_open_calls(run.messages, "\n".join([prompts.CUT_SHORT, *made, prompts.NOTHING_ELSE_SENT]))
    if len(mended) > len(run.messages):
        run.update["messages"] = [RemoveMessage(id=REMOVE_ALL_MESSAGES), *mended]
    with run.ending_early():
        begin(run)
        run.chat["folder"] = briefing.folder(run.engine) if run.settings.rules.pinned else []
    _clear_status(run)


def call_model(run: Run, request: ModelRequest[Any], handler: Callable[[Any], Any], ours: Collection[str]) -> Any:
    """Nothing is saved from here. An answer gets our last words now, so that no message need be edited later."""
    engine = run.engine
    response = ModelResponse[Any]([AIMessage("")]) if engine.is_stopped else _ask(run, request, handler, ours)
    *earlier, answer = response.result
    if not isinstance(answer, AIMessage) or answer.tool_calls or response.structured_response is not None:
        return response
    _queue_steps(run, answer)
    if added := run.turn.last_words(answer.text):
        answer = dispatch.marked(_with_text(answer, added), CONCLUDES, len(answer.text))
    return replace(response, result=[*earlier, answer])


def accept_reply(run: Run) -> None:
    """Give the turn's steps their ids, in the model's order, before the host starts them all at once."""
    engine, reply = run.engine, next(each for each in reversed(run.messages) if isinstance(each, AIMessage))
    if not engine.is_stopped:
        spend(run.chat, {"model_calls": 1})
    if engine.task["finished"]:  # another `after_agent` has sent the host back to its model
        engine.task["finished"] = False
        _clear_status(run)
    run.chat["started"], run.chat["answered"] = {}, []
    run.chat["answer"] = None if reply.tool_calls or reply.invalid_tool_calls else {"id": reply.id}
    if {call["id"] for call in reply.tool_calls} - _queue_steps(run, reply):  # a subagent may need the task's lease
        run.workplace.release()


def record_what_the_host_did(run: Run) -> None:
    """Calls that the host answered without running them, and what its subagents have made of their parts."""
    engine, status = run.engine, run.state.get("skill_status")
    engine.abandon_steps(prompts.WITHHELD, "denied")
    if not engine.is_stopped:
        replay.abandon(engine, prompts.WITHHELD)
    if status in ("completed", "partial"):
        engine.task["helped"] = True
    if status not in (None, "completed"):
        reason = f"A subagent fell short: {run.state.get('skill_reason') or status}"
        engine.add_gap(shortfall("subagent", "A part of the task was not done.", reason))


def end_task(run: Run) -> None:
    last = run.messages[-1]
    # A hook of the host's may have jumped to the end before we saw the model's first reply.
    is_begun = run.engine.task["turn"] or any(
        each.response_metadata.keys() & {dispatch.WRITTEN, dispatch.ASKED} for each in since_request(run.messages)
    )
    if last.type == "ai" and not run.chat["answer"] and is_begun:
        reason = "The agent's run ended before its model had answered, as at a limit of the agent's own."
        run.engine.add_gap(shortfall("limit", "The task was stopped before its end.", reason))
    # The run may have ended with no answer to add our words to, as with `response_format` or a limit of the host's.
    if added := run.conclude(str(last.text), has_last_words=CONCLUDES in last.response_metadata):
        run.update["messages"] = [AIMessage(added)]


def _clear_status(run: Run) -> None:
    run.update |= {"skill_status": None, "skill_reason": CLEARED if run.state.get("skill_reason") else None}


def _queue_steps(run: Run, reply: AIMessage) -> set[str]:
    """Gives the ids of the calls that are ours."""
    engine, turn, hosts = run.engine, run.turn, reply.response_metadata.get(HOSTS, ())
    ours = [call for call in turn.accept(reply) if is_ours(call["name"], engine.rules, engine.catalog.tools, hosts)]
    ours = dispatch.as_asked(ours, reply)
    if ours:  # the host's other turns are its own affair
        with run.ending_early():
            engine.begin_turn()
            if engine.task["turn"] > engine.rules.limits.model_turns:
                raise turn.out_of_turns()
    for call in ours:
        calls.expect(engine, call)
    if not reply.tool_calls:
        _record_call_in_text(engine, AIMessage(reply.text[: reply.response_metadata.get(CONCLUDES)]))
    return {call["id"] for call in ours}


def _record_call_in_text(engine: Engine, reply: AIMessage) -> None:
    """The host takes a call that was written as text for an answer, so the model gets no turn in which to mend it."""
    is_a_call = call_in_text(reply, [CALL_TOOL, "for_each", *engine.catalog.tools])
    if is_a_call and (slug := calls.slug_in(engine, reply.text)) in engine.catalog.tools:
        engine.submit({"tool": str(slug)}, fault="The model did not write it as a valid tool call.")


def _ask(run: Run, request: ModelRequest[Any], handler: Callable[[Any], Any], ours: Collection[str]) -> Any:
    catalog, watcher = run.engine.catalog, CallWatcher()
    named = [describe_tool(catalog, slug, pitfalls=False) for slug in sorted(filter(catalog.is_named, catalog.bound))]
    lines = [f"{prompts.IN_A_HOST} {prompts.RULES} {briefing.today(run.zone)}", *named, *run.chat.get("folder", ())]
    system = _with_text(request.system_message or SystemMessage(""), "\n".join(lines))
    tools = _as_the_host_will_bind(request, ours)
    # Those lines change with the day, the zone and the folder, and Claude's earlier thinking is then no longer valid.
    messages: Any = keep_valid(system, tools, dispatch.as_written(request.messages))
    tags = [] if run.turn.may_stream() else [TAG_NOSTREAM]
    token = var_child_runnable_config.set(merge_configs(run.config, {"callbacks": [watcher], "tags": tags}))
    try:
        response = handler(request.override(system_message=system, messages=messages, tools=tools))
    finally:
        var_child_runnable_config.reset(token)
    given, *others = response.result
    if not isinstance(given, AIMessage):
        return response
    reply = stamp(checked(given, watcher.cut_calls(given), messages), system, tools, messages)
    hosts = {getattr(tool, "name", "") for tool in request.tools} - set(ours)
    return replace(response, result=[_for_the_history(reply, run.engine, hosts), *_with_new_ids(others, given, reply)])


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
    like_ours = [call for call in reply.tool_calls if is_ours(call["name"], engine.rules, engine.catalog.tools, ())]
    if alike := sorted(hosts & {call["name"] for call in like_ours}):
        reply = dispatch.marked(reply, HOSTS, alike)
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
