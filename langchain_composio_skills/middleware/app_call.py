"""The host's view of one of our tool calls: a tool that waits for its turn, and gives an ordinary reply.

The host runs each call as a task of its own. The earliest runs all that have come, as one batch, and the others wait
for their replies. Calls that come late form a further batch, which goes on from what the last one wrote.
"""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.graph import END
from pydantic import BaseModel

from langchain_composio_skills import compat
from langchain_composio_skills.adapter.call_queue import PATIENCE, CallQueue
from langchain_composio_skills.middleware import batch, dispatch
from langchain_composio_skills.middleware.state import WORKING, for_host, for_nodes, updated
from langchain_composio_skills.nodes.run import Run
from langchain_composio_skills.text import Json
from langchain_composio_skills.threads import Caller, with_caller

_A_MOMENT = 0.05
"""Seconds for the other calls to come, where it costs nothing but time if they miss the batch."""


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
        answered = queue.join(id_, call)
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
        reply = next(message for message in reversed(saved["messages"]) if isinstance(message, AIMessage))
        is_held = queue.is_out_of_order(id_)
        # The subgraph may have a checkpoint, which has the calls that it began with and whatever was done directly.
        is_resuming = compat.is_resuming(config) and not is_held
        patience = PATIENCE if _has_room(len(queue.order), config, caller) else _A_MOMENT
        come = [call] if is_held else [call, *queue.following(id_, patience if is_resuming else _A_MOMENT)]

        tasks = self._tasks(config)
        state = updated(saved, [task.writes for task in tasks.values()])
        whole = {key: value for key, value in for_nodes(state).items() if key in WORKING}

        def with_calls(working: Json, calls: list[ToolCall]) -> Any:
            passed = [{**dispatch.as_passed(each, reply), "out_of_order": is_held} for each in calls]
            turn = [*working.get("skill_turn", ()), *passed]
            ledger = _with_only(working["skill_ledger"], whole["skill_ledger"], {str(each["id"]) for each in turn})
            return {**working, "skill_ledger": ledger, "skill_turn": turn, "skill_share": len(turn) / len(queue.order)}

        with Run(self.settings, with_calls(whole, come), config, caller) as run:
            next_node = "start_calls" if is_resuming else batch.run_directly(run)
            after = batch.state_after(run)
            if next_node != END:
                late = queue.following(id_, patience)[len(come) - 1 :] if next_node == "approve" else []
                withdrawn: set[str | None] = {each for each, task in tasks.items() if task.state == "answered"}
                withdrawn |= {each["id"] for each in come if dispatch.is_renamed(each, reply)}
                after = batch.run_in_subgraph(self.graph, with_calls(after, late), config, run, withdrawn)
        update = for_host(_new_since(saved, after), state, run.services.store)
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


def _new_since(saved: Json, after: Json) -> Json:
    """The state after a batch, less the entries and results that the host has already."""
    entries, kept = saved.get("skill_entries", {}), saved.get("skill_kept", {})
    return {
        **{key: value for key, value in after.items() if key != "messages"},
        "skill_results": {id_: result for id_, result in after["skill_results"].items() if id_ not in kept},
        "skill_ledger": {
            section: {id_: entry for id_, entry in new.items() if entry != entries.get(section, {}).get(id_)}
            for section, new in after["skill_ledger"].items()
        },
    }
