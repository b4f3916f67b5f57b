"""What is kept of the model's side of a task. It is plain JSON, which a driver saves."""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from langchain_composio_skills.model.replies import cached_tokens
from langchain_composio_skills.text import Json


class Awaited(TypedDict, total=False):
    """What the reply to a call is to show. With none of the first four keys, it shows the news: plans and tools."""

    step: str
    read: Json
    """The arguments of `read_result`."""
    replay: str
    """The id of a recipe's run."""
    refused: str
    """Why nothing could be done with the call."""
    tools: list[str]
    """Those that `load_tools` asked for."""


class Entry(TypedDict):
    """One message of the graph's transcript. Not a message object, which LangGraph would stream."""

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


class Shown(TypedDict):
    """How much the model has been shown in this task."""

    tokens: int
    rows: dict[str, list[tuple[int, int]]]
    """By result, the ranges of its rows."""


class Chat(TypedDict):
    transcript: list[Entry]
    """The graph's turns and their replies. The middleware's are in its host's messages."""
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
    started: NotRequired[dict[str, Awaited]]
    """In a host, which may run a call again: by id, this turn's calls that have begun a step or a recipe."""
    answered: NotRequired[list[str]]
    """In a host: the ids of this turn's calls that have had a reply."""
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
    if cached := cached_tokens(usage):
        chat["spent"]["cached_tokens"] = chat["spent"].get("cached_tokens", 0) + cached


def say_once(chat: Chat, warning: str) -> bool:
    """False if the model has had this warning already."""
    if is_new := warning not in chat["warnings"]:
        chat["warnings"].append(warning)
        chat["notices"].append(warning)
    return is_new
