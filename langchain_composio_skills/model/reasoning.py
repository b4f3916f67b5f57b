"""Reasoning goes back to the model while it is valid, and is dropped once it is not.

Claude binds a thinking block to the system prompt, the tools and the messages that it was made under, and refuses a
request in which any of these differs. It also refuses a run of blocks with one missing from the middle, or one put
back. So each reply is stamped with what it was made under, and a block without a matching stamp is left out.

OpenAI's reasoning items and Gemini's thought signatures are not bound in that way, and are never touched.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolMessage
from langchain_core.utils.function_calling import convert_to_openai_tool

from langchain_composio_skills.model.history import Block, blocks_of, is_reasoning, says_nothing

STAMP = "composio_skills_reasoning"
"""The key in `response_metadata`. It holds three digests: `prompt`, the request apart from its thinking; `thinking`,
the reply's own; and `after`, the last thinking in the request, or None."""

System = BaseMessage | str | None


def stamp(reply: AIMessage, system: System, tools: Sequence[Any], messages: Sequence[BaseMessage]) -> AIMessage:
    """`reply` with a record of the request that it answers. `messages` are those sent, as `keep_valid` gave them."""
    if not _thinking(reply) and not _is_claude(reply):
        return reply
    *_, prompt = _prompts(system, tools, messages)
    after = next(filter(None, map(_thinking, reversed(messages))), None)
    record = {"prompt": prompt, "thinking": _thinking(reply), "after": after}
    return reply.model_copy(update={"response_metadata": {**reply.response_metadata, STAMP: record}})


def keep_valid(system: System, tools: Sequence[Any], messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """`messages` without the thinking that Claude would refuse in this request. The input is not changed."""
    thoughts = [_thinking(message) for message in messages]
    if not any(thoughts):
        return list(messages)
    kept: list[int] = []
    for position, (message, prompt) in enumerate(zip(messages, _prompts(system, tools, messages), strict=False)):
        if not (record := message.response_metadata.get(STAMP)):
            continue
        is_valid = (record["prompt"], record["thinking"]) == (prompt, thoughts[position]) and not _is_silent(message)
        # This reply was made without the thinking kept so far, which must therefore stay out.
        if kept and record["after"] != thoughts[kept[-1]] and (is_valid or record["after"] is None):
            kept.clear()
        if is_valid and thoughts[position]:
            kept.append(position)
    stale = {position for position, thought in enumerate(thoughts) if thought} - set(kept)
    return [
        message.model_copy(update={"content": _other_blocks(message)}) if position in stale else message
        for position, message in enumerate(messages)
        if not _is_silent(message)
    ]


def _is_claude(message: BaseMessage) -> bool:
    metadata = message.response_metadata
    model = str(metadata.get("model_name") or metadata.get("model"))
    return str(metadata.get("model_provider")).startswith(("anthropic", "bedrock")) or "claude" in model


def _is_bound(block: Block, message: BaseMessage) -> bool:
    if not isinstance(message, AIMessage) or not is_reasoning(block):
        return False
    if message.response_metadata.get("model_provider"):
        return _is_claude(message)
    # With no word of who made it, only OpenAI's item can be told from Claude's block: it has no signature.
    return block["type"] != "reasoning" or "signature" in block.get("extras", {})


def _thinking(message: BaseMessage) -> str | None:
    """A digest of the message's bound blocks, if it has any."""
    bound = [_unmarked(block) for block in blocks_of(message) if _is_bound(block, message)]
    return hashlib.sha256(_encode(bound)).hexdigest() if bound else None


def _other_blocks(message: BaseMessage) -> list[Block]:
    return [block for block in blocks_of(message) if not _is_bound(block, message)]


def _is_silent(message: BaseMessage) -> bool:
    """Whether it is all thinking. Such a message is never sent, as dropping its thinking would leave it empty."""
    if not isinstance(message, AIMessage) or message.tool_calls or message.invalid_tool_calls:
        return False
    return says_nothing(message) and _thinking(message) is not None


def _prompts(system: System, tools: Sequence[Any], messages: Sequence[BaseMessage]) -> Iterator[str]:
    """A digest of all that comes before each message, and lastly of everything."""
    system = system if isinstance(system, BaseMessage) else SystemMessage(system or "")
    digest = hashlib.sha256(_encode([_essence(system), [_definition(tool) for tool in tools]]))
    for message in messages:
        yield digest.hexdigest()
        if not _is_silent(message):
            digest.update(_encode(_essence(message)))
    yield digest.hexdigest()


def _essence(message: BaseMessage) -> list[Any]:
    """What the provider is sent of a message, apart from thinking and cache marks."""
    essence: list[Any] = [message.type, [_unmarked(block) for block in _other_blocks(message)]]
    if isinstance(message, AIMessage):
        calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
        essence += [[call["id"], call["name"], call["args"]] for call in calls]
    elif isinstance(message, ToolMessage):
        essence += [message.tool_call_id, message.status]
    return essence


def _definition(tool: Any) -> Any:
    if isinstance(tool, dict):
        return _unmarked(tool)
    return _unmarked({**convert_to_openai_tool(tool), "extras": getattr(tool, "extras", None) or {}})


def _unmarked(fields: dict[str, Any]) -> list[tuple[str, Any]]:
    """The fields, LangChain's `extras` among them, without the cache mark, which may move freely."""
    flat = {**fields, **(fields.get("extras") or {})}
    return [(key, flat[key]) for key in sorted(flat) if key not in ("cache_control", "extras")]


def _encode(value: Any) -> bytes:
    return json.dumps(value, default=repr).encode()
