"""`call_tool` for the model, and the app tool's own name for everyone else.

The tool list never changes, so the model runs every app tool through `call_tool`. Its reply is stored with each such
call under the app tool's name, which is what a chat UI shows and what other middleware matches on. The model is always
sent back what it wrote, so that providers' caches and Claude's thinking hold.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, ToolCall, ToolMessage

from langchain_composio_skills.model.replies import FAULTS
from langchain_composio_skills.text import Json
from langchain_composio_skills.turn.calls import ModelCall
from langchain_composio_skills.turn.tools import CALL_TOOL, check_builtin

WRITTEN = "composio_skills_call_tool"
"""Key in a reply's `response_metadata`: by call id, the arguments that the model gave to `call_tool`."""
ASKED = "composio_skills_asked"
"""Key in a reply's `response_metadata`: its other calls of ours, since a hook may take them out before we see them."""


def named_for_apps(reply: AIMessage, find_tool: Callable[[str], str | None]) -> AIMessage:
    renamed, written = {}, {}
    for call in (call for call in reply.tool_calls if call["name"] == CALL_TOOL):
        with suppress(ValueError):  # one with bad arguments keeps its name, and is refused when it runs
            given = check_builtin(CALL_TOOL, call["args"])
            if slug := find_tool(given["name"]):
                renamed[call["id"]], written[call["id"]] = (slug, given.get("arguments", {})), call["args"]
    return marked(_with_calls(reply, renamed), WRITTEN, written) if written else reply


def as_written(messages: Sequence[AnyMessage]) -> list[AnyMessage]:
    restored: list[AnyMessage] = []
    written: Mapping[str | None, Json] = {}
    for message in messages:
        if isinstance(message, AIMessage):
            written = message.response_metadata.get(WRITTEN, {})
            calls = [call for call in message.tool_calls if call["id"] in written]
            message = _with_calls(message, {c["id"]: (CALL_TOOL, _original(c, written[c["id"]])) for c in calls})
        elif isinstance(message, ToolMessage) and message.tool_call_id in written:
            message = message.model_copy(update={"name": CALL_TOOL})
        restored.append(message)
    return restored


def as_asked(calls: list[ModelCall], reply: AIMessage) -> list[ModelCall]:
    """The calls as the model made them, and then those that a hook of the host's has taken out of the reply."""
    asked = {call["id"]: call for call in calls}
    for call in reply.response_metadata.get(ASKED, ()):
        asked.setdefault(call["id"], call)
    for id_, written in reply.response_metadata.get(WRITTEN, {}).items():
        asked[id_] = {**asked.get(id_, ModelCall(id=id_, name="", args={})), "name": CALL_TOOL, "args": written}
    return list(asked.values())


def as_passed(call: ToolCall, reply: AIMessage) -> ModelCall:
    """A call with the name and arguments that the host's hooks have left it, and with its `fetch` and the like."""
    id_, name, arguments = str(call["id"]), call["name"], call["args"]
    if written := reply.response_metadata.get(WRITTEN, {}).get(id_):
        name, arguments = CALL_TOOL, written | {"name": name, "arguments": arguments}
    return ModelCall(id=id_, name=name, args=arguments, fault=reply.response_metadata.get(FAULTS, {}).get(id_))


def strict_form(schema: Json) -> Json:
    """A schema as OpenAI's strict mode takes it: an open object is JSON text, and null stands for "left out"."""
    if schema.get("type") == "array" and "items" in schema:
        return {**schema, "items": strict_form(schema["items"])}
    if schema.get("type") != "object":
        return schema
    if "properties" not in schema:
        return {"type": "string", "description": f"A JSON object, as text. {schema.get('description', '')}".strip()}
    properties = {name: strict_form(each) for name, each in schema["properties"].items()}
    optional = properties.keys() - set(schema.get("required", ()))
    properties |= {name: {"anyOf": [properties[name], {"type": "null"}]} for name in optional}
    return {**schema, "properties": properties, "required": list(properties), "additionalProperties": False}


def marked(message: AIMessage, key: str, value: Any) -> AIMessage:
    return message.model_copy(update={"response_metadata": {**message.response_metadata, key: value}})


def _original(call: ToolCall, written: Json) -> Json:
    """What the model wrote, unless the host has changed the arguments since, as a redaction does."""
    is_unchanged = check_builtin(CALL_TOOL, written).get("arguments", {}) == call["args"]
    return written if is_unchanged else {**written, "arguments": call["args"]}


def _with_calls(message: AIMessage, changes: Mapping[str | None, tuple[str, Json]]) -> AIMessage:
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
