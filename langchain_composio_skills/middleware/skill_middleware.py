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
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.agents.middleware.types import ToolCallRequest
from langchain_core.messages import AIMessage, RemoveMessage, SystemMessage, ToolCall
from langchain_core.runnables.config import merge_configs, var_child_runnable_config
from langchain_core.tools import StructuredTool
from langgraph.config import get_config
from langgraph.constants import TAG_NOSTREAM
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from langchain_composio_skills.engine import Stop
from langchain_composio_skills.engine.shortfalls import limit_reached, shortfall
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.middleware import dispatch
from langchain_composio_skills.middleware.app_call import FAULTS, AppCall
from langchain_composio_skills.middleware.history import answer_open_calls
from langchain_composio_skills.middleware.state import SkillAgentState, for_host, for_nodes
from langchain_composio_skills.middleware.turn_graph import build_turn_graph, makes_a_step, submit
from langchain_composio_skills.model import briefing, prompts
from langchain_composio_skills.model.builtin import builtin, offered
from langchain_composio_skills.model.cut_calls import CallWatcher
from langchain_composio_skills.model.toolbox import describe_tool, recipe_tool
from langchain_composio_skills.model.transcript import spend
from langchain_composio_skills.model.turn import faults_of
from langchain_composio_skills.nodes.finish import caveats_for, report
from langchain_composio_skills.nodes.run import Run
from langchain_composio_skills.nodes.start import begin
from langchain_composio_skills.options import GraphOptions, Settings
from langchain_composio_skills.runtime.tracing import STEP_POLICY, update_trace
from langchain_composio_skills.text import Json
from langchain_composio_skills.threads import Caller, with_caller
from langchain_composio_skills.writes.worker import AlreadyFinished

_THE_HOSTS = ("system_prompt", "response_format", "middleware", "name", "checkpointer", "store")
_CONCLUDES = "composio_skills_concludes"
"""Key in the `response_metadata` of an answer that has its caveats."""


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
        return self._hook(_begin, state, Caller())

    async def abefore_agent(self, state: SkillAgentState, runtime: Any) -> Json | None:
        return await with_caller(partial(self._hook, _begin, state))

    def after_model(self, state: SkillAgentState, runtime: Any) -> Json | None:
        return self._hook(_queue_steps, state, Caller())

    async def aafter_model(self, state: SkillAgentState, runtime: Any) -> Json | None:
        return await with_caller(partial(self._hook, _queue_steps, state))

    def after_agent(self, state: SkillAgentState, runtime: Any) -> Json | None:
        return self._hook(_end, state, Caller())

    async def aafter_agent(self, state: SkillAgentState, runtime: Any) -> Json | None:
        return await with_caller(partial(self._hook, _end, state))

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
                _record_what_the_host_did(run, state)
            yield run
        finally:
            run.workers.close()

    def _hook(self, work: Callable[[Run], None], state: Any, caller: Caller) -> Json | None:
        with self._opened(state, caller) as run:
            if work is not _begin and not run.has_task:  # an earlier `before_agent` jumped past ours
                return None
            work(run)
            update_trace(run.config, run.engine, run.update.get("skill_status") or "paused", notable=work is _end)
            return for_host(run.changes(), state, run.services.store)

    def _call_model(self, request: ModelRequest[Any], handler: Callable[[Any], Any], caller: Caller) -> Any:
        """Changes no record: `after_model` and `after_agent` come to the same conclusions, and save them."""
        with self._opened(request.state, caller) as run:
            if not run.has_task:
                return handler(request)
            task = run.engine.task
            response = (
                ModelResponse[Any]([AIMessage("")])
                if task["stop"] or task["finished_elsewhere"]
                else _ask(run, request, handler)
            )
            answer = response.result[-1]
            if isinstance(answer, AIMessage) and not answer.tool_calls and response.structured_response is None:
                response = replace(response, result=[*response.result[:-1], _concluded(run, answer)])
            run.leave_unchanged()
            return response

    def _with_our_tool(self, request: ToolCallRequest) -> ToolCallRequest:
        own = {tool.name for tool in self.tools}
        hosts = {tool.name for tool in request.runtime.tools} - own
        apps = (request.state.get("skill_records") or {}).get("skill_thread", {}).get("tools", {})

        def is_ours(call: ToolCall) -> bool:
            return call["name"] in own or (call["name"] in apps and call["name"] not in hosts)

        if not is_ours(request.tool_call):
            return request
        name = request.tool_call["name"]
        return request.override(
            tool=AppCall(name=name, request=request, settings=self._settings, graph=self._graph, is_ours=is_ours)
        )


def _begin(run: Run) -> None:
    made = (
        briefing.abandoned(run.engine.worker.journal.entries(), [])
        if run.has_task and not run.engine.task["finished"]
        else []
    )
    if len(mended := answer_open_calls(run.messages, made)) > len(run.messages):
        run.update["messages"] = [RemoveMessage(id=REMOVE_ALL_MESSAGES), *mended]
    try:
        begin(run)
        run.chat["folder"] = briefing.folder(run.engine) if run.settings.rules.pinned else []
    except AlreadyFinished:
        run.engine.task["finished_elsewhere"] = True
    except Stop as stop:
        run.engine.stop(stop)


def _ask(run: Run, request: ModelRequest[Any], handler: Callable[[Any], Any]) -> Any:
    catalog, watcher = run.engine.catalog, CallWatcher()
    named = [describe_tool(catalog, slug, pitfalls=False) for slug in sorted(filter(catalog.is_named, catalog.bound))]
    ours = "\n".join(
        [f"{prompts.IN_A_HOST} {prompts.RULES} {briefing.today(run.zone)}", *named, *run.chat.get("folder", ())]
    )
    system = _with_text(request.system_message or SystemMessage(""), ours)
    # An answer that needs a caveat is not streamed, so that nobody reads it without the caveat.
    quiet = [TAG_NOSTREAM] if run.engine.needs_caveat() else []
    token = var_child_runnable_config.set(merge_configs(run.config, {"callbacks": [watcher], "tags": quiet}))
    try:
        response = handler(request.override(system_message=system, messages=dispatch.as_written(request.messages)))
    finally:
        var_child_runnable_config.reset(token)
    hosts = {getattr(tool, "name", None) for tool in request.tools}

    def stored(reply: AIMessage) -> AIMessage:
        faults = {
            reply.tool_calls[position]["id"]: why
            for position, why in faults_of(reply, watcher.cut_calls(reply)).items()
        }
        reply = dispatch.named_for_apps(reply, lambda name: slug if (slug := catalog.find(name)) not in hosts else None)
        return (
            reply.model_copy(update={"response_metadata": {**reply.response_metadata, FAULTS: faults}})
            if faults
            else reply
        )

    return replace(response, result=[stored(each) if isinstance(each, AIMessage) else each for each in response.result])


def _queue_steps(run: Run) -> None:
    engine, reply = run.engine, next(each for each in reversed(run.messages) if isinstance(each, AIMessage))
    if not (engine.task["stop"] or engine.task["finished_elsewhere"]):
        spend(run.chat, {"model_calls": 1, **(reply.usage_metadata or {})})
    engine.task["finished"] = False  # another `after_agent` may have sent the host back to its model
    calls: list[Any] = [*reply.tool_calls, *reply.invalid_tool_calls]
    run.chat["answer"] = None if calls else {"id": reply.id}
    if {call["name"] for call in calls} & {
        dispatch.CALL_TOOL,
        *offered(engine.rules),
        *engine.rules.recipes,
        *engine.catalog.tools,
    }:
        engine.begin_turn()
        if engine.task["turn"] > (most := engine.rules.limits.model_turns):  # the host's other turns are its own affair
            engine.stop(limit_reached("model_turns", f"{most} model turns"))
    faults = reply.response_metadata.get(FAULTS, {})
    for call in (dispatch.as_call_tool(call, reply) for call in reply.tool_calls):
        if makes_a_step(engine, call["name"]):
            with suppress(ValueError):  # it is raised again when the call runs, and the model is told then
                submit(engine, call, faults.get(call["id"]))
    for broken in reply.invalid_tool_calls:  # the host tells the model
        if name := next((slug for slug in engine.catalog.tools if slug in f"{broken['name']} {broken['args']}"), None):
            engine.submit({"tool": name}, fault=prompts.BROKEN_CALL)


def _record_what_the_host_did(run: Run, state: Any) -> None:
    """Calls that the host answered without running them, and tasks of subagents that fell short."""
    engine = run.engine
    engine.give_up_open_steps("The agent's own middleware did not let this call run.", "denied")
    if state.get("skill_status") not in (None, "completed"):
        engine.ledger.add_gap(
            shortfall(
                "subagent",
                "A part of the task was not done.",
                f"A subagent ended {state['skill_status']}: {state.get('skill_reason')}",
            )
        )


def _concluded(run: Run, answer: AIMessage) -> AIMessage:
    """The answer as it enters the history, so that no message need be edited later."""
    stored = run.engine.finish_as_stored()
    added = stored["answer"] if stored else caveats_for(run, run.engine.finish(), answered=bool(answer.text))
    marked = {"response_metadata": {**answer.response_metadata, _CONCLUDES: True}}
    return _with_text(answer, added).model_copy(update=marked) if added else answer


def _end(run: Run) -> None:
    if stored := run.engine.finish_as_stored():
        run.update |= {key: value for key, value in stored.items() if key.startswith("skill_")}
        return
    last = run.messages[-1]
    if last.type == "ai" and not run.chat["answer"] and run.engine.ledger.steps:
        reason = "The agent's run ended before its model had answered, as at a limit of the agent's own."
        run.engine.ledger.add_gap(shortfall("limit", "The task was stopped before its end.", reason))
    ending, answer = run.engine.finish(), str(last.text)
    # The run may have ended with no answer to add them to, as with `response_format` or a limit of the host's.
    if _CONCLUDES not in last.response_metadata and (added := caveats_for(run, ending, answered=True)):
        run.update["messages"], answer = [AIMessage(added)], f"{answer}\n\n{added}"
    report(run, ending, answer)


def _with_text(message: Any, text: str) -> Any:
    """The message with a paragraph added, and its other blocks as they are."""
    if not text:
        return message
    content = message.content
    added = (
        [*content, {"type": "text", "text": f"\n\n{text}"}]
        if isinstance(content, list)
        else f"{content}\n\n{text}".lstrip("\n")
    )
    return message.model_copy(update={"content": added})
