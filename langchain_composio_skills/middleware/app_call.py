"""The host's view of one of our tool calls: a tool that joins its turn's batch, and gives an ordinary reply."""

import json
from collections.abc import Callable
from contextvars import copy_context
from typing import Any

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from pydantic import Field

from langchain_composio_skills import compat
from langchain_composio_skills.middleware import dispatch
from langchain_composio_skills.middleware.batch import Batches
from langchain_composio_skills.middleware.state import WORKING, for_host, for_nodes, updated
from langchain_composio_skills.model.replies import Reply
from langchain_composio_skills.runtime.services import progress_writer
from langchain_composio_skills.text import Json
from langchain_composio_skills.threads import Caller, with_caller
from langchain_composio_skills.writes.journal import Journal

FAULTS = "composio_skills_faults"
"""Key in a reply's `response_metadata`: by call id, why a call must not be sent."""


class AppCall(BaseTool):
    """It is made for one call, and is run by the host, inside whatever `wrap_tool_call` hooks the host has."""

    description: str = ""
    args_schema: Any = Field(default={"type": "object", "properties": {}})
    request: Any
    settings: Any
    graph: Any
    is_ours: Callable[[ToolCall], bool]

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> ToolMessage:
        return self._run(input, config or {}, Caller())

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> ToolMessage:
        return await with_caller(lambda caller: self._run(input, config or {}, caller))

    def _run(self, call: ToolCall, config: RunnableConfig, caller: Caller) -> ToolMessage:
        messages = self.request.state["messages"]
        turn = max(position for position, message in enumerate(messages) if isinstance(message, AIMessage))
        asked, answered = messages[turn], {getattr(message, "tool_call_id", None) for message in messages[turn:]}
        ours = [each["id"] for each in asked.tool_calls if each["id"] not in answered and self.is_ours(each)]

        def run(calls: list[ToolCall]) -> dict[str, Reply]:
            return self._run_batch(calls, asked, config, caller, is_whole_turn=len(calls) == len(ours))

        batches = compat.shared_by_step(config, "composio_skills_batches", Batches(asked, ours))
        text, is_error = batches.join(call, run)
        return ToolMessage(text, tool_call_id=call["id"], name=call["name"], status="error" if is_error else "success")

    def _run_batch(
        self, calls: list[ToolCall], asked: AIMessage, config: RunnableConfig, caller: Caller, *, is_whole_turn: bool
    ) -> dict[str, Reply]:
        """Run the calls and save what came of them.

        The host shows a task nothing that the other tasks of its step have saved. So where a turn takes several
        batches, each leaves its update in the journal too, and the next goes on from there.
        """
        saved, store = self.request.state, self.request.runtime.store
        task = saved["skill_records"]["skill_task"]
        journal = Journal(
            store or self.settings.memory_store(task["key"]["journal"]), task["key"]["journal"], task["key"]["origin"]
        )
        name = f"batches of {asked.tool_calls[0]['id']}"
        state = saved if is_whole_turn else updated(saved, json.loads(journal.recall(name) or "{}"))

        given = {key: value for key, value in for_nodes(state).items() if key in WORKING}
        given["skill_ledger"] = _with_only(given["skill_ledger"], {call["id"] for call in calls})
        faults = asked.response_metadata.get(FAULTS, {})
        given["skill_turn"] = [
            {**dispatch.as_call_tool(call, asked), "fault": faults.get(call["id"])} for call in calls
        ]
        after = self._invoke(given, config, caller)

        update = for_host(_new_since(saved, after), state, store)
        if not is_whole_turn:
            journal.remember(name, json.dumps(update))
        compat.write_state(config, update)
        return {call["id"]: Reply(*call["reply"]) for call in after["skill_turn"]}

    def _invoke(self, given: Json, config: RunnableConfig, caller: Caller) -> Any:
        """Run the subgraph, with its progress events reported as the host's own."""
        host, inner = copy_context(), copy_context()
        inner.run(progress_writer.set, lambda event: host.copy().run(self.request.runtime.stream_writer, event))
        return inner.run(
            caller.call, lambda: self.graph.invoke(given, config), lambda: self.graph.ainvoke(given, config)
        )


def _with_only(ledger: Json, call_ids: set[str | None]) -> Json:
    """The ledger without the queued steps of other calls, which the host has not let through yet."""
    steps = ledger.get("steps", {}).items()
    ours = {id_: step for id_, step in steps if step.get("closed") or step.get("reference") in call_ids}
    requests = {id_: request for id_, request in ledger.get("requests", {}).items() if request["step"] in ours}
    return {**ledger, "steps": ours, "requests": requests}


def _new_since(saved: Json, after: Json) -> Json:
    """The subgraph's output, less the entries and results that the host has already."""
    entries, kept = saved.get("skill_entries", {}), saved.get("skill_kept", {})
    return {
        **{key: value for key, value in after.items() if key != "messages"},
        "skill_results": {id_: result for id_, result in after["skill_results"].items() if id_ not in kept},
        "skill_ledger": {
            section: {id_: entry for id_, entry in new.items() if entry != entries.get(section, {}).get(id_)}
            for section, new in after["skill_ledger"].items()
        },
    }
