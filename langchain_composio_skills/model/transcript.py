"""The graph's working transcript: a task's model turns and their replies, which follow the conversation in the prompt.

It only grows at its end, so that providers' caches hit. The one exception is a plan that is withdrawn.
"""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired
from zoneinfo import ZoneInfo

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    ToolMessage,
    message_to_dict,
    messages_from_dict,
)
from typing_extensions import TypedDict

from langchain_composio_skills.engine import Engine
from langchain_composio_skills.model import briefing
from langchain_composio_skills.model.actions import Awaited
from langchain_composio_skills.model.replies import Replies, Shown
from langchain_composio_skills.text import Json


class Entry(TypedDict):
    """One message of the transcript. Not a message object, which LangGraph would stream."""

    role: Literal["ai", "tool", "notice"]
    text: str
    message: NotRequired[Json]
    reply_to: NotRequired[str]
    name: NotRequired[str]
    error: NotRequired[bool]
    awaits: NotRequired[Awaited]
    """For a reply that is yet to be written."""
    queries: NotRequired[list[int]]
    """Positions in `Task.queries` of the plans shown here, rendered afresh so that a rejected one can be withdrawn."""


class Chat(TypedDict):
    """The model's side of a task."""

    transcript: list[Entry]
    notices: list[str]
    """For the model's next turn."""
    warnings: list[str]
    """Those that it has been given."""
    recovered: int
    """How many recovered writes it has been told of."""
    shown: Shown
    turns: int
    idle_turns: int
    """Turns in a row in which nothing could be run."""
    spent: dict[str, int]
    """For `skill_usage`: tokens, and whatever was spent apart from these turns."""
    answer: Json | None
    structured: Any
    folder: NotRequired[list[str]]
    """What the folder held when the task began, for a host's model that needs no search to be told of its tools."""


def new_chat() -> Chat:
    return Chat(
        transcript=[],
        notices=[],
        warnings=[],
        recovered=0,
        shown=Shown(tokens=0, rows={}),
        turns=0,
        idle_turns=0,
        spent={},
        answer=None,
        structured=None,
    )


def spend(chat: Chat, usage: Mapping[str, Any]) -> None:
    for name in ("model_calls", "input_tokens", "output_tokens", "requests"):
        chat["spent"][name] = chat["spent"].get(name, 0) + usage.get(name, 0)


def add_turn(chat: Chat, message: AIMessage) -> list[Entry]:
    """Add the model's message, and give an empty reply to each of its calls, in the calls' order."""
    calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    replies = [Entry(role="tool", text="", reply_to=call["id"], name=call["name"] or "") for call in calls]
    chat["transcript"] += [Entry(role="ai", text="", message=message_to_dict(message)), *replies]
    return replies


def write_replies(chat: Chat, engine: Engine) -> None:
    waiting = [entry for entry in chat["transcript"] if entry.get("awaits")]
    replies = Replies(engine, chat["shown"]).to_turn([entry.pop("awaits") for entry in waiting])
    for entry, reply in zip(waiting, replies, strict=True):
        entry["text"], entry["error"] = reply


def newly_recovered(chat: Chat, engine: Engine) -> list[str]:
    recovered = [step for step in engine.ledger.steps.values() if step.get("origin") == "recovered"]
    new, chat["recovered"] = recovered[chat["recovered"] :], len(recovered)
    return briefing.recovered(engine, new)


def deliver_notices(chat: Chat, engine: Engine, zone: ZoneInfo | None) -> None:
    """Tell the model of new plans and all else: in reply to the call that asked for them, or else in a message."""
    transcript = chat["transcript"]
    told = {position for entry in transcript for position in entry.get("queries", ())}
    plans = [p for p, query in enumerate(engine.plans.queries) if p not in told and query["stage"] in ("live", "dead")]
    notices = [*chat["notices"], *newly_recovered(chat, engine)]
    if plans or (not transcript and engine.catalog.tools):
        notices = [*briefing.circumstances(engine, zone), *notices]
    chat["notices"] = []
    waiting = [
        entry for entry in transcript if entry["role"] == "tool" and not entry["text"] and not entry.get("queries")
    ]
    for entry in waiting:
        entry["text"] = "Done."
    if plans or notices:
        if not waiting:
            transcript.append(Entry(role="notice", text=""))
        entry = waiting[0] if waiting else transcript[-1]
        entry["text"], entry["queries"] = "\n".join(notices), plans


def as_messages(chat: Chat, engine: Engine, *, snippets: bool) -> list[BaseMessage]:
    def message(entry: Entry) -> BaseMessage:
        if entry["role"] == "ai":
            return messages_from_dict([entry["message"]])[0]
        plans = [briefing.plan(engine.plans.queries[p], snippets=snippets) for p in entry.get("queries", ())]
        text = "\n".join(filter(None, [*plans, entry["text"]]))
        if entry["role"] == "notice":
            return HumanMessage(text)
        status = "error" if entry.get("error") else "success"
        return ToolMessage(text, tool_call_id=entry["reply_to"], name=entry["name"], status=status)

    return list(map(message, chat["transcript"]))
