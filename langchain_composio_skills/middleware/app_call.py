"""The host's view of one of our tool calls: a tool that joins its turn's batch, and gives an ordinary reply."""

from collections.abc import Callable
from contextvars import copy_context
from typing import Any

from langchain.agents.middleware.types import ToolCallRequest
from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool

from langchain_composio_skills import compat
from langchain_composio_skills.graph import Agent
from langchain_composio_skills.middleware import dispatch
from langchain_composio_skills.middleware.batch import Batches
from langchain_composio_skills.middleware.state import WORKING, for_host, for_nodes
from langchain_composio_skills.model.replies import Reply
from langchain_composio_skills.runtime.services import progress_writer
from langchain_composio_skills.text import Json
from langchain_composio_skills.threads import Caller, with_caller

FAULTS = "composio_skills_faults"
"""Key in a reply's `response_metadata`: by call id, why a call must not be sent."""


class AppCall(BaseTool):
    """It is made for one call, and is run by the host, inside whatever `wrap_tool_call` hooks the host has."""

    request: Any
    graph: Any
    is_ours: Callable[[ToolCall], bool]

    @classmethod
    def for_request(cls, request: ToolCallRequest, graph: Agent, is_ours: Callable[[ToolCall], bool]) -> "AppCall":
        known: Json = {
            "name": request.tool_call["name"],
            "description": "",
            "args_schema": {"type": "object", "properties": {}},
        }
        return cls(**known, request=request, graph=graph, is_ours=is_ours)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> ToolMessage:
        return self._run(input, config or {}, Caller())

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> ToolMessage:
        return await with_caller(lambda caller: self._run(input, config or {}, caller))

    def _run(self, call: ToolCall, config: RunnableConfig, caller: Caller) -> ToolMessage:
        messages = self.request.state["messages"]
        turn = max(position for position, message in enumerate(messages) if isinstance(message, AIMessage))
        asked, answered = messages[turn], {getattr(message, "tool_call_id", None) for message in messages[turn:]}
        batches = Batches.of(
            asked, lambda: [c["id"] for c in asked.tool_calls if c["id"] not in answered and self.is_ours(c)]
        )
        text, is_error = batches.join(call, lambda calls: self._run_batch(calls, asked, batches, config, caller))
        return ToolMessage(text, tool_call_id=call["id"], name=call["name"], status="error" if is_error else "success")

    def _run_batch(
        self, calls: list[ToolCall], asked: AIMessage, batches: Batches, config: RunnableConfig, caller: Caller
    ) -> dict[str, Reply]:
        state, runtime = self.request.state, self.request.runtime
        before = for_nodes(state)
        given = {key: (batches.state or before)[key] for key in WORKING}
        faults = asked.response_metadata.get(FAULTS, {})
        given["skill_turn"] = [
            {**dispatch.as_call_tool(call, asked), "fault": faults.get(call["id"])} for call in calls
        ]
        given["skill_ledger"] = _with_only(
            given["skill_ledger"], before["skill_ledger"], {call["id"] for call in calls}
        )

        host = copy_context()
        inner = host.copy()
        inner.run(progress_writer.set, lambda event: host.copy().run(runtime.stream_writer, event))
        after = batches.state = inner.run(
            caller.call, lambda: self.graph.invoke(given, config), lambda: self.graph.ainvoke(given, config)
        )

        old = before["skill_ledger"]
        changes = {
            **{key: value for key, value in after.items() if key != "messages"},
            "skill_results": {
                id_: result for id_, result in after["skill_results"].items() if id_ not in before["skill_results"]
            },
            "skill_ledger": {
                section: {id_: entry for id_, entry in entries.items() if entry != old.get(section, {}).get(id_)}
                for section, entries in after["skill_ledger"].items()
            },
        }
        later_by = 1 + batches.position(calls[-1]["id"])
        compat.write_state(config, for_host(changes, state, runtime.store, later_by=later_by))
        return {call["id"]: Reply(*call["reply"]) for call in after["skill_turn"]}


def _with_only(ledger: Json, queued: Json, call_ids: set[str | None]) -> Json:
    """The ledger without the queued steps of other calls, which the host has not let through yet."""
    steps = {**queued.get("steps", {}), **ledger.get("steps", {})}
    ours = {id_: step for id_, step in steps.items() if step.get("closed") or step.get("reference") in call_ids}
    requests = {
        id_: request
        for id_, request in {**queued.get("requests", {}), **ledger.get("requests", {})}.items()
        if request["step"] in ours
    }
    return {**ledger, "steps": ours, "requests": requests}
