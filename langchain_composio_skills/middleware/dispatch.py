"""`call_tool` for the model, and the app tool's own name for everyone else.

The tool list never changes, so the model runs every app tool through `call_tool`. Its reply is stored with each such
call under the app tool's name, which is what a chat UI shows and what other middleware matches on. The model is always
sent back what it wrote, so that providers' caches and Claude's thinking hold.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

from langchain_core.messages import AIMessage, AnyMessage, ToolCall, ToolMessage

from langchain_composio_skills.engine.ledger import Asked
from langchain_composio_skills.model.builtin import AGAIN, FETCH, REPLACES, definition
from langchain_composio_skills.schemas import compile_schema
from langchain_composio_skills.text import Json

CALL_TOOL = "call_tool"
_ARGUMENTS = {
    "name": {"type": "string"},
    "arguments": {"type": "object"},
    "fetch": FETCH,
    "account": {"type": "string"},
}
_SCHEMA = compile_schema(
    {"type": "object", "properties": {**_ARGUMENTS, "replaces": REPLACES, "again": AGAIN}, "required": ["name"]}
)
DEFINITION = definition(CALL_TOOL, "Run an app tool that search_tools or load_tools has described.", _SCHEMA.parameters)

WRITTEN = "composio_skills_call_tool"
"""Key in a reply's `response_metadata`: by call id, the arguments that the model gave to `call_tool`."""


def named_for_apps(reply: AIMessage, find_tool: Callable[[str], str | None]) -> AIMessage:
    renamed, written = {}, {}
    for call in reply.tool_calls:
        with suppress(ValueError):  # one with bad arguments keeps its name, and is refused when it runs
            if call["name"] == CALL_TOOL and call["id"] and (slug := find_tool(_SCHEMA.check(call["args"])["name"])):
                renamed[call["id"]], written[call["id"]] = (
                    (slug, _SCHEMA.check(call["args"]).get("arguments", {})),
                    call["args"],
                )
    reply = _with_calls(reply, renamed)
    return (
        reply.model_copy(update={"response_metadata": {**reply.response_metadata, WRITTEN: written}})
        if written
        else reply
    )


def as_written(messages: Sequence[AnyMessage]) -> list[AnyMessage]:
    restored: list[AnyMessage] = []
    written: Mapping[str | None, Json] = {}
    for message in messages:
        if isinstance(message, AIMessage):
            written = message.response_metadata.get(WRITTEN, {})
            calls = {
                str(c["id"]): (CALL_TOOL, _original(c, written[c["id"]]))
                for c in message.tool_calls
                if c["id"] in written
            }
            message = _with_calls(message, calls)
        elif isinstance(message, ToolMessage) and message.tool_call_id in written:
            message = message.model_copy(update={"name": CALL_TOOL})
        restored.append(message)
    return restored


def as_call_tool(call: ToolCall, reply: AIMessage) -> ToolCall:
    """A renamed call with its `fetch` and the like again, and with its arguments as the host now has them."""
    written = reply.response_metadata.get(WRITTEN, {}).get(call["id"])
    return call if written is None else ToolCall(name=CALL_TOOL, args=_original(call, written), id=call["id"])


def asked(arguments: Json) -> Asked:
    """The step that a call of `call_tool` asks for. Raises ValueError."""
    checked = _SCHEMA.check(arguments)
    return cast("Asked", {"tool": checked.pop("name"), **checked})


def _original(call: ToolCall, written: Json) -> Json:
    """What the model wrote, unless the host has changed the arguments since, as a redaction does."""
    return (
        written
        if _SCHEMA.check(written).get("arguments", {}) == call["args"]
        else {**written, "arguments": call["args"]}
    )


def _with_calls(message: AIMessage, changes: Mapping[str, tuple[str, Json]]) -> AIMessage:
    """The message with other names and arguments on some calls, in its content blocks too, which some clients send."""

    def changed(block: Any) -> Any:
        change = (
            isinstance(block, dict) and "name" in block and changes.get(block.get("call_id") or block.get("id", ""))
        )
        if not change:
            return block
        name, arguments = change
        new = {"name": name, "input": arguments, "args": arguments, "arguments": json.dumps(arguments)}
        return {key: new.get(key, value) for key, value in block.items()}

    if not changes:
        return message
    content = list(map(changed, message.content)) if isinstance(message.content, list) else message.content
    return message.model_copy(update={"tool_calls": list(map(changed, message.tool_calls)), "content": content})
