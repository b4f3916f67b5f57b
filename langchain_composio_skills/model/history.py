"""Makes a history from a parent graph or a trimmer into one that every provider accepts.

Providers want the user to speak first, no empty message, and each call followed at once by its one reply. A message
that keeps these rules is passed on as it is, so that its reasoning and signatures go back as they came.

Claude binds a thinking block to the system prompt, the tools and the messages that it was made under, and refuses a
request in which any of these differs. It also refuses a run of blocks with one missing from the middle, or one put
back. So each reply is stamped with what it was made under, and a block without a matching stamp is left out.
OpenAI's reasoning items and Gemini's thought signatures are not bound in that way, and are never touched.
"""

import hashlib
import json
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    BaseMessage,
    ChatMessage,
    FunctionMessage,
    HumanMessage,
    SystemMessage,
    ToolCall,
    ToolMessage,
    message_chunk_to_message,
)
from langchain_core.utils.function_calling import convert_to_openai_tool

from langchain_composio_skills.results import fence
from langchain_composio_skills.schemas import tool_name

OPENING = "(The conversation begins.)"
CONTINUING = "(The conversation continues.)"
ORPHANED_REPLY = "An earlier tool call returned: {reply}"
EMPTY_REPLY = "(No output.)"

_REASONING = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
_MAX_ID_LENGTH = 40
CALL_BLOCKS = ("tool_use", "tool_call", "tool_call_chunk", "invalid_tool_call", "function_call", "custom_tool_call")
_RAW_CALLS = ("tool_calls", "function_call")
_NOT_IN_A_NAME = re.compile(r"[\s<|\\/>]+")

Block = dict[str, Any]


@dataclass
class _Exchange:
    call: ToolCall
    reply: ToolMessage | None = None


def repair(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """`messages` in a form that providers accept, without system messages. The input is not changed.

    A reply moves up to its call, a call that nobody answered is dropped, and a reply to no call is quoted as app data.
    The result may end with the model's own message, so the caller adds what the model is to answer.
    """
    repaired: list[BaseMessage] = []
    used_ids: set[str] = set()
    for message, exchanges in _pair(messages):
        group = _turn(message, exchanges, used_ids) if isinstance(message, AIMessage) else [message]
        if len(group) == 1 and says_nothing(group[0]):
            continue
        if not repaired and group[0].type != "human":
            repaired.append(HumanMessage(OPENING))
        elif len(group) > 1 and repaired[-1].type == "ai":  # Gemini takes no call right after the model's own text.
            repaired.append(HumanMessage(CONTINUING))
        repaired += group
    return repaired


def answer_open_calls(messages: Sequence[AnyMessage], text: str) -> list[AnyMessage]:
    """For a history that is stored, where nothing may be dropped: the same, with this reply to each unanswered call."""
    answered = {message.tool_call_id for message in messages if isinstance(message, ToolMessage)}
    mended: list[AnyMessage] = []
    for message in messages:
        unanswered = [call for call in getattr(message, "tool_calls", ()) if call["id"] not in answered]
        mended += [
            message,
            *(ToolMessage(text, tool_call_id=c["id"], name=c["name"], status="error") for c in unanswered),
        ]
    return mended


def blocks_of(message: BaseMessage) -> list[Block]:
    """The content as its provider wrote it. `content_blocks` would translate it, and add the tool calls."""
    content = [message.content] if isinstance(message.content, str) else message.content
    return [{"type": "text", "text": block} if isinstance(block, str) else block for block in content]


def is_reasoning(block: Block) -> bool:
    """In any provider's spelling, or in LangChain's, which wraps the blocks that it has no name for."""
    return (block.get("value", {}) if block.get("type") == "non_standard" else block).get("type") in _REASONING


def says_nothing(message: BaseMessage) -> bool:
    """Whether the content holds only reasoning and blank text."""
    return all(
        not block.get("text", "").strip() if block.get("type") == "text" else is_reasoning(block)
        for block in blocks_of(message)
    )


def _pair(messages: Sequence[BaseMessage]) -> list[tuple[BaseMessage, list[_Exchange]]]:
    """The user's and the model's messages, each with its calls. A reply answers the latest message with its id."""
    paired: list[tuple[BaseMessage, list[_Exchange]]] = []
    waiting: dict[str, deque[_Exchange]] = {}
    for message in map(_standard, messages):
        if isinstance(message, AIMessage):
            broken = [ToolCall(name=c["name"] or "", args={}, id=c["id"]) for c in message.invalid_tool_calls]
            exchanges = [_Exchange(call) for call in [*message.tool_calls, *broken]]
            waiting |= {exchange.call["id"] or "": deque() for exchange in exchanges}
            for exchange in exchanges:
                waiting[exchange.call["id"] or ""].append(exchange)
            paired.append((message, exchanges))
        elif isinstance(message, ToolMessage) and waiting.get(message.tool_call_id):
            waiting[message.tool_call_id].popleft().reply = message
        elif isinstance(message, ToolMessage | FunctionMessage) and message.text.strip():
            paired.append((HumanMessage(_quote(message.text)), []))
        elif isinstance(message, HumanMessage):
            paired.append((message, []))
    return paired


def _standard(message: BaseMessage) -> BaseMessage:
    """`message` in the class that every client knows for its role, under a name that OpenAI accepts."""
    message = message_chunk_to_message(message)
    if isinstance(message, ChatMessage) and message.role not in ("system", "developer"):
        message = (AIMessage if message.role in ("assistant", "ai") else HumanMessage)(message.content)
    if message.name and _NOT_IN_A_NAME.search(message.name):
        message = message.model_copy(update={"name": _NOT_IN_A_NAME.sub("_", message.name)})
    if isinstance(message, HumanMessage) and any(block.get("type") == "tool_result" for block in blocks_of(message)):
        content = [
            {"type": "text", "text": _quote(HumanMessage(block.get("content") or "").text)}
            if block.get("type") == "tool_result"
            else block
            for block in blocks_of(message)
        ]
        message = message.model_copy(update={"content": content})
    return message


def _turn(message: AIMessage, exchanges: list[_Exchange], used_ids: set[str]) -> list[BaseMessage]:
    """The model's message with only its answered calls, then their replies."""
    calls: list[ToolCall] = []
    replies: list[BaseMessage] = []
    is_rewritten = False
    for position, exchange in enumerate(exchanges):
        call, reply = exchange.call, exchange.reply
        if reply is None:
            continue
        id_, name = _free_id(call["id"] or "", used_ids), tool_name(call["name"])
        is_rewritten |= (id_, name) != (call["id"], call["name"]) or position >= len(message.tool_calls)
        calls.append(ToolCall(name=name, args=call["args"], id=id_, type="tool_call"))
        changes = {"tool_call_id": id_} | ({"content": EMPTY_REPLY} if says_nothing(reply) else {})
        replies.append(reply.model_copy(update=changes | ({"name": name} if reply.name else {})))

    ids = {call["id"] for call in calls}
    blocks = blocks_of(message)
    content = [b for b in blocks if b.get("type") not in CALL_BLOCKS or b.get("call_id", b.get("id")) in ids]
    has_raw_calls = any(key in message.additional_kwargs for key in _RAW_CALLS)
    if not is_rewritten and len(calls) == len(exchanges) and content == blocks and (calls or not has_raw_calls):
        return [message, *replies]
    if is_rewritten or not calls or len({exchange.call["id"] for exchange in exchanges}) < len(exchanges):
        # Reasoning is tied to the calls that followed it: OpenAI refuses either without the other.
        return [AIMessage(message.text, tool_calls=calls, id=message.id, name=message.name), *replies]
    update = {
        "content": message.content if isinstance(message.content, str) else content,
        "tool_calls": calls,
        "invalid_tool_calls": [],
        "additional_kwargs": {key: value for key, value in message.additional_kwargs.items() if key not in _RAW_CALLS},
    }
    return [message.model_copy(update=update), *replies]


def _free_id(id_: str, used: set[str]) -> str:
    """Take `id_`, or if it is missing, too long or taken, one that depends only on the calls before it."""
    while not id_ or len(id_) > _MAX_ID_LENGTH or id_ in used:
        id_ = "call_" + hashlib.sha256(f"{len(used)} {id_!a}".encode()).hexdigest()[:24]
    used.add(id_)
    return id_


def _quote(reply: str) -> str:
    """Fenced, because an app's words must not pass for the user's."""
    return ORPHANED_REPLY.format(reply=fence(reply))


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
