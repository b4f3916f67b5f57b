"""Runs our calls inside the host's tool calls, with the graph's own nodes.

The host runs each call as a task of its own. The earliest runs all that have come, as one batch, and the others wait
for their replies. Calls that come late form a further batch, which goes on from what the last one wrote.

The nodes run in a plain loop, with no checkpoint. Only work that must pause, page or run in bulk goes on in a subgraph,
where it can ask one question after another and a killed run goes on from where it was.
"""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import copy_context
from typing import Any, NamedTuple, cast

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import patch_config, set_config_context
from langchain_core.tools import BaseTool
from langgraph.errors import GraphInterrupt
from langgraph.graph import END
from pydantic import BaseModel

from langchain_composio_skills import compat
from langchain_composio_skills.adapter.call_queue import PATIENCE, CallQueue
from langchain_composio_skills.adapter.services import progress_writer
from langchain_composio_skills.adapter.tracing import traced
from langchain_composio_skills.engine import transitions
from langchain_composio_skills.engine.ledger import merge_ledger
from langchain_composio_skills.engine.records import merge_results
from langchain_composio_skills.engine.steps import Bulk, Judge, Step
from langchain_composio_skills.graph import ROUTES, Agent, wire
from langchain_composio_skills.middleware import dispatch
from langchain_composio_skills.middleware.state import for_host, for_nodes, updated
from langchain_composio_skills.nodes import protocol
from langchain_composio_skills.nodes.node import NO_STEP_LIMIT, Node, work
from langchain_composio_skills.nodes.run import Run, workplace_key
from langchain_composio_skills.options import Settings
from langchain_composio_skills.state import SkillState
from langchain_composio_skills.text import Json
from langchain_composio_skills.threads import Caller, with_caller
from langchain_composio_skills.turn import briefing, prompts
from langchain_composio_skills.turn.calls import ModelCall
from langchain_composio_skills.turn.chat import Awaited

_A_MOMENT = 0.05
"""Seconds for the other calls to come, where it costs nothing but time if they miss the batch."""
_NAME = "composio_skills"
_UNANSWERED = "__composio_skills_unanswered"
"""The key in `configurable` of a function that gives `CallQueue.unanswered`, with the leader's own call."""


class Answered(NamedTuple):
    update: Json
    """All that this turn's batches have changed so far. Each call writes it, as the host may lose any one's writes."""
    text: str
    is_error: bool


Queue = CallQueue[ToolCall, Answered]


class _NoArguments(BaseModel):
    """The engine checks a call's arguments, so the host is given none to check."""


class AppCall(BaseTool):
    """It is made for one call, and is run by the host, inside whatever `wrap_tool_call` hooks the host has."""

    description: str = ""
    args_schema: Any = _NoArguments
    request: Any
    settings: Any
    graph: Any
    is_ours: Callable[[str], bool]

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> ToolMessage:
        return self._run(input, config or {}, Caller())

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> ToolMessage:
        return await with_caller(lambda caller: self._run(input, config or {}, caller))

    def _run(self, call: ToolCall, config: RunnableConfig, caller: Caller) -> ToolMessage:
        id_ = self.request.runtime.tool_call_id
        replies: dict[str, Answered] = {}
        call = {**call, "id": id_}
        new = Queue(list(self._tasks(config)), lambda: {id_: task.state for id_, task in self._tasks(config).items()})
        queue = compat.shared_by_step(config, "composio_skills_calls", new)
        first, answered = compat.shared_by_step(config, f"composio_skills_call {id_}", call), queue.join(id_, call)
        if answered and call != first:
            return ToolMessage(prompts.ANSWERED_ALREADY, tool_call_id=id_, name=call["name"], status="error")
        try:
            replies = {id_: answered} if answered else self._lead(call, queue, config, caller)
            compat.write_state(config, replies[id_].update)  # before the next batch can look for it
        finally:
            if not answered:
                queue.leave(replies)
        status = "error" if replies[id_].is_error else "success"
        return ToolMessage(replies[id_].text, tool_call_id=id_, name=call["name"], status=status)

    def _tasks(self, config: RunnableConfig) -> dict[str, compat.HostTask]:
        """By call id, the host's task for each call of ours in this turn."""
        tasks = (task for task in compat.tasks_of_step(config) if isinstance(task.input, list))
        return {call["id"]: task for task in tasks for call in task.input if self.is_ours(call["name"])}

    def _lead(self, call: ToolCall, queue: Queue, config: RunnableConfig, caller: Caller) -> dict[str, Answered]:
        id_, saved = str(call["id"]), self.request.state
        asked = next(message for message in reversed(saved["messages"]) if isinstance(message, AIMessage))
        state = updated(saved, [task.writes for task in self._tasks(config).values()])
        is_held = queue.is_out_of_order(id_)
        # A call that is held, or that the host runs again after its reply, gets a reply and does no work. Another batch
        # may have a checkpoint to go on from, which would know nothing of that work.
        is_idle = is_held or id_ in state["skill_records"]["skill_chat"].get("answered", ())
        # The subgraph may have a checkpoint, which has the calls that it began with and whatever was done directly.
        is_resuming = compat.is_resuming(config) and not is_idle
        patience = PATIENCE if _has_room(len(queue.order), config, caller) else _A_MOMENT
        come = [call] if is_idle else [call, *queue.following(id_, patience if is_resuming else _A_MOMENT)]

        whole = for_nodes(state)

        def with_calls(working: Json, calls: list[ToolCall]) -> Any:
            passed = [{**dispatch.as_passed(each, asked), "out_of_order": is_held, "idle": is_idle} for each in calls]
            turn = [*working.get("skill_turn", ()), *passed]
            ledger = _with_only(working["skill_ledger"], whole["skill_ledger"], {str(each["id"]) for each in turn})
            return {**working, "skill_ledger": ledger, "skill_turn": turn, "skill_share": len(turn) / len(queue.order)}

        def unanswered() -> dict[str, ModelCall | None]:
            now = {each: call if each == id_ else came for each, came in queue.unanswered().items()}
            return {each: came and dispatch.as_passed(came, asked) for each, came in now.items()}

        config = patch_config(config, configurable={_UNANSWERED: unanswered})
        with Run(self.settings, with_calls(whole, come), config, caller) as run:
            next_node = "start_calls" if is_resuming else _run_directly(run)
            after = _state_after(run)
            if next_node != END:
                late = queue.following(id_, patience)[len(come) - 1 :] if next_node == "approve" else []
                # While a subgraph is paused, LangGraph's server shows its state as the thread's.
                after |= {"messages": saved["messages"]} if self.settings.chat_ui else {}
                after = _run_in_subgraph(self.graph, with_calls(after, late), config, run)
        if len(queue.order) < len(asked.tool_calls):  # a subagent may need the task's lease
            run.workplace.release()
        update = for_host(_new_since(saved, whole, after), state, run.services.store)
        return {each["id"]: Answered(update, *each["reply"]) for each in after["skill_turn"]}


def _has_room(calls: int, config: RunnableConfig, caller: Caller) -> bool:
    """Whether the host runs so many at once. If not, the last cannot come until the first have their replies."""
    most = config.get("max_concurrency") or (None if caller.is_async else min(32, (os.cpu_count() or 1) + 4))
    return most is None or calls < most


def _with_only(ledger: Json, queued: Json, call_ids: set[str]) -> Json:
    """The ledger with the `queued` steps of these calls, and not of those that the host has yet to let through."""
    steps = {**queued.get("steps", {}), **ledger.get("steps", {})}
    ours = {
        id_: step for id_, step in steps.items() if step.get("closed") or step.get("reference") in (None, *call_ids)
    }
    requests = {**queued.get("requests", {}), **ledger.get("requests", {})}
    return {**ledger, "steps": ours, "requests": {id_: each for id_, each in requests.items() if each["step"] in ours}}


def _new_since(saved: Json, before: Json, after: Json) -> Json:
    """The state after a batch, less the entries and results that the host has already."""
    entries, kept = saved.get("skill_entries", {}), saved.get("skill_kept", {})
    return {
        **{key: value for key, value in after.items() if key != "messages"},
        "skill_results": {id_: result for id_, result in after["skill_results"].items() if id_ not in kept},
        "skill_ledger": {
            section: {id_: entry for id_, entry in new.items() if entry != entries.get(section, {}).get(id_)}
            for section, new in merge_ledger(before["skill_ledger"], [after["skill_ledger"]]).items()
        },
    }


class BatchState(SkillState, total=False):
    skill_turn: list[Json]
    """The calls. Each gains what its reply `awaits`, and in the end the `reply`: its text and whether it failed.

    One that is `idle` is alone in its batch, and only gets its reply."""
    skill_share: float
    """Their share of the turn's calls, and so of its budget."""


def start_calls(run: Run) -> str:
    calls = [{**call, "awaits": call["awaits"] if "awaits" in call else _start(call, run)} for call in _calls(run)]
    started = {call["id"]: call["awaits"] for call in calls if call["awaits"].keys() & {"step", "replay"}}
    run.update["skill_turn"], run.chat["started"] = calls, run.chat.get("started", {}) | started
    if calls[0].get("idle"):
        return "reply"
    return "connect" if run.engine.unconnected() and not run.engine.is_stopped else "execute_steps"


def search(run: Run) -> str:
    route = protocol.ask_composio(run, "auto")
    for query in run.engine.plans.queries:
        query["started"] = True  # a sign-in waits for the toolkit's first call, so no plan needs a review
    return route


def execute_steps(run: Run) -> str:
    return "reply" if run.engine.is_stopped else protocol.waiting_work(run) or "reply"


def call_tools(run: Run) -> str:
    """A step is sent only while its call waits for us, having passed the host's hooks in this very run.

    After a resume a call may be yet to come. The batch then ends before it, and leaves its step to a later batch.
    """
    engine, turn, unanswered = run.engine, run.turn, run.config["configurable"][_UNANSWERED]

    def is_awaited(step: Step, calls: Mapping[str | None, ModelCall | None]) -> bool:
        call = calls.get(id_ := turn.call_of(step))
        return turn.still_asks_for(call, step) if call else not id_

    steps, calls = engine.ledger.open_steps(), unanswered()
    held = next((step for step in steps if not is_awaited(step, calls)), None)
    if held and calls.get(turn.call_of(held), "answered") is not None:
        engine.refuse(held, "blocked", prompts.WITHHELD, "denied")
        return "execute_steps"
    if held and held is steps[0] and turn.has_ended(_calls(run)[0].get("awaits", {})):
        return protocol.waiting_search(run) or "reply"
    if held and held is steps[0]:  # it is ahead of the leader's own work, as release 0.2 put it ahead of a recipe's
        engine.keep_order(held)
        if held in engine.ledger.open_steps():
            engine.refuse(held, "blocked", prompts.OUT_OF_ORDER, "out_of_order")
        return "execute_steps"
    engine.send(only=lambda step: is_awaited(step, unanswered()))
    return "paginate" if held else protocol.after_sending(run)


def reply(run: Run) -> str:
    """News that no call asked for goes with the first reply."""
    engine = run.engine
    if engine.is_stopped:
        engine.abandon_steps()
    is_over = engine.is_stopped or _calls(run)[0].get("idle")
    calls = [call for call in _calls(run) if is_over or run.turn.has_ended(call.get("awaits", {}))]
    run.chat["answered"] = [*run.chat.get("answered", ()), *(call["id"] for call in calls)]
    # Release 0.2 gave a call that it refused its reply at once. One with neither was never started.
    awaited = [call.get("awaits", Awaited(refused=call.get("reply", [prompts.STOPPED])[0])) for call in calls]
    turns_left = engine.rules.limits.model_turns - engine.task["turn"]
    replies = run.turn.replies(awaited, turns_left, cast("BatchState", run.state).get("skill_share", 1))
    texts = [briefing.after_plans(engine, each.plans, each.text, run.settings.for_model.workbench) for each in replies]
    texts[0] = "\n".join([texts[0], *texts[len(calls) :]])
    run.update["skill_turn"] = [
        {"id": call["id"], "reply": [text, each.is_error]}
        for call, text, each in zip(calls, texts, replies, strict=False)
    ]
    return END


_OWN: dict[str, Node] = {"search": search, "execute_steps": execute_steps, "call_tools": call_tools, "finish": reply}
_ROUTES = {
    _OWN.get(node.__name__, node): tuple("reply" if name == "finish" else name for name in to)
    for node, to in {start_calls: ("connect", "execute_steps"), **ROUTES}.items()
}
_DIRECT = {node.__name__: node for node in _ROUTES} | {"finish": reply}


def build_subgraph(settings: Settings) -> Agent:
    return wire(settings, _ROUTES, (BatchState, None, None), {"finish": "reply"}).compile(name=_NAME)


def _run_directly(run: Run) -> str:
    """Work as far as that can be done with no checkpoint, and give the next node. At `END` each call has its reply."""
    route = "start_calls"
    config = compat.apart_from_subgraphs(run.config)
    # A `writes=` function may pause by itself. It is then asked again in the subgraph.
    with set_config_context(config) as context, traced(config, _NAME) as parent, suppress(GraphInterrupt):
        while route != END and not _needs_checkpoints(run, route):
            with traced(parent, _DIRECT[route].__name__) as run.services.config:
                route = context.run(work, _DIRECT[route], run)
    return route


def _run_in_subgraph(graph: Agent, given: Json, config: RunnableConfig, run: Run) -> Any:
    """Its progress events are reported as the host's own."""
    host, inner = copy_context(), copy_context()
    inner.run(progress_writer.set, lambda event: host.copy().run(run.services.runtime.stream_writer, event))
    shared = {workplace_key(run.settings): run.workplace}
    config = patch_config(config, recursion_limit=NO_STEP_LIMIT, configurable=shared)
    return inner.run(
        run.services.caller.call, lambda: graph.invoke(given, config), lambda: graph.ainvoke(given, config)
    )


def _state_after(run: Run) -> Json:
    """The run's state with its changes applied."""
    state, changes = run.state, run.changes()
    ledger = merge_ledger(state["skill_ledger"], [changes.get("skill_ledger", {})])
    results = merge_results(state["skill_results"], [changes.get("skill_results", {})])
    return {**state, **changes, "skill_ledger": ledger, "skill_results": results}


def _needs_checkpoints(run: Run, route: str) -> bool:
    engine = run.engine
    if route == "approve":
        return engine.next() == "ask" and run.services.can_ask
    if route == "call_tools":
        steps = engine.ledger.open_steps()
        # A tool of the program's own may pause by itself, and must not be begun twice.
        is_long = any(isinstance(step, Bulk | Judge) or step.label in engine.rules.own_tools for step in steps)
        return is_long or engine.clock.is_time_to_save()
    return route in ("wait_for_connection", "paginate")


def _calls(run: Run) -> list[Json]:
    calls: list[Json] = run.update.get("skill_turn") or cast("BatchState", run.state)["skill_turn"]
    return calls


def _start(call: Any, run: Run) -> Awaited:
    if not call.get("out_of_order"):
        return run.chat.get("started", {}).get(call["id"]) or run.turn.start(call)
    if step := run.turn.step_of(call):
        run.engine.refuse(step, "blocked", prompts.OUT_OF_ORDER, "out_of_order")
        transitions.close(step)
    return {"step": step.id} if step else {"refused": prompts.CALL_AGAIN.format(error=prompts.OUT_OF_ORDER)}
