"""A model's reply, checked: calls that share an id, were cut short, cannot be stored, or were written as text.

LangChain closes the JSON of a streamed call that stops halfway, so half an email looks like a whole one. The stop
reason usually gives it away, but some servers say "tool_calls" all the same, and then only the raw text shows it.
"""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any
from uuid import uuid4

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.utils.json import parse_partial_json

from langchain_composio_skills.model.history import CALL_BLOCKS
from langchain_composio_skills.storable import require_storable, storable

FAULTS = "composio_skills_faults"
"""Key in a reply's `response_metadata`: by call id, why a call must not be sent."""
CUT_CALL = "Your reply was cut off in the middle of this call, so it was not sent. Make it again, shorter."

_STOP_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
_OUT_OF_TOKENS = {"length", "max_tokens", "model_context_window_exceeded", "incomplete"}
_FILTERED = {"content_filter", "content_filtered", "refusal"}

_MAX_PROSE = 200
_NAME_KEYS = ("name", "tool", "tool_name", "function", "action")
_ARGUMENT_KEYS = {"arguments", "args", "parameters", "params", "input", "tool_input", "action_input"}
_CALL_TAG = re.compile(r"<\|?(tool_call|function_call|python_tag)s?\|?>|\[TOOL_CALLS\]")
_MARKUP = re.compile(r"```\w*|</?[\w|]+>|[\[\],\s]+")
_THOUGHT = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)
_SHOWS_A_CALL = re.compile(r"\b(example|e\.g|would|looks? like|I (have )?(sent|called|used|made|ran))\b", re.IGNORECASE)


class CallWatcher(BaseCallbackHandler):
    """Sees the raw chunks of one model call. Add it to that call's callbacks; it does not turn streaming on."""

    run_inline = True

    def __init__(self) -> None:
        self._chunks: list[AIMessageChunk] = []
        self.error: BaseException | None = None
        """What the last attempt raised, which a hook may have caught and made into a message."""

    def on_chat_model_start(self, *arguments: Any, **options: Any) -> None:
        """Forget an attempt that a retry or a fallback replaces."""
        self._chunks, self.error = [], None

    def on_llm_error(self, error: BaseException, **options: Any) -> None:
        self.error = error

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **options: Any) -> None:
        message = getattr(chunk, "message", None)
        if isinstance(message, AIMessageChunk) and message.tool_call_chunks:
            self._chunks.append(message)

    def cut_calls(self, reply: AIMessage) -> list[int]:
        """The positions in `reply.tool_calls` of those that must not be sent. Ask before changing any call's id."""
        raw = (self._chunks[0] + self._chunks[1:]).tool_call_chunks if self._chunks else []
        broken = {(call["id"], call["name"]) for call in raw if not _is_whole(call["args"])}
        cut = {position for position, call in enumerate(reply.tool_calls) if (call["id"], call["name"]) in broken}
        # If there is an invalid call, that is the one at which the reply stopped.
        if reply.tool_calls and not reply.invalid_tool_calls and _stop_reasons(reply) & (_OUT_OF_TOKENS | _FILTERED):
            cut.add(len(reply.tool_calls) - 1)
        return sorted(cut)


def checked(reply: AIMessage, cut: Collection[int], history: Sequence[BaseMessage]) -> AIMessage:
    """A copy that can be stored, in which each call has an id of its own and its fault, if it has one.

    The reply itself is not changed, since a model's cache hands that very object to other runs.
    """
    given: list[Any] = [*reply.tool_calls, *reply.invalid_tool_calls]
    used = {message.tool_call_id for message in history if hasattr(message, "tool_call_id")}
    calls, faults = [], {}
    for position, call in enumerate(given):
        id_ = call["id"] if call["id"] and call["id"] not in used else f"call_{uuid4().hex[:24]}"
        used.add(id_)
        calls.append({**call, "id": id_, "args": storable(call["args"])})
        try:
            require_storable(call["args"])
        except ValueError as error:
            faults[id_] = str(error)
        faults |= {id_: CUT_CALL} if position in cut else {}
    # A cache leaves a usage with no counts in it, which no message can be made from again.
    usage = reply.usage_metadata and {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0, **reply.usage_metadata}
    update = {
        "content": _with_ids(storable(reply.content), given, calls),
        "tool_calls": calls[: len(reply.tool_calls)],
        "invalid_tool_calls": calls[len(reply.tool_calls) :],
        "usage_metadata": usage,
        "response_metadata": {**reply.response_metadata, **({FAULTS: faults} if faults else {})},
    }
    return reply.model_copy(update=update)


def _with_ids(content: Any, given: list[Any], calls: list[Any]) -> Any:
    """The content with the calls' new ids in their blocks, which some clients send in place of `tool_calls`."""
    if isinstance(content, str):
        return content
    new_ids: dict[str | None, list[str]] = {}
    for old, new in zip(given, calls, strict=True):
        new_ids.setdefault(old["id"], []).append(new["id"])

    def renamed(block: Any) -> Any:
        key = "call_id" if "call_id" in block else "id"
        is_call = isinstance(block, dict) and block.get("type") in CALL_BLOCKS and new_ids.get(block.get(key))
        return {**block, key: new_ids[block.get(key)].pop(0)} if is_call else block

    return list(map(renamed, content))


def was_cut_off(message: AIMessage) -> bool:
    """Whether the model ran out of tokens, in any provider's words."""
    return bool(_stop_reasons(message) & _OUT_OF_TOKENS)


def call_in_text(message: AIMessage, tool_names: Collection[str]) -> str | None:
    """The tool's name, if the text is a call of one of `tool_names` written as JSON, not an answer that has JSON."""
    text = _THOUGHT.sub("", message.text)
    tag = _CALL_TAG.search(text)
    start = text.find("{", tag.end() if tag else 0)
    if start < 0:
        return None
    value, rest = _read_json(text[start:])
    # More calls may follow the first.
    prose = _MARKUP.sub(" ", f"{text[:start]} {rest.partition('{')[0]} {rest.rpartition('}')[2] * ('{' in rest)}")
    if _SHOWS_A_CALL.search(prose) or (not tag and len(prose.strip()) > _MAX_PROSE):
        return None
    return _called_name(value, tool_names, is_marked=bool(tag))


def _stop_reasons(message: AIMessage) -> set[str]:
    return {str(message.response_metadata.get(key)).lower() for key in _STOP_KEYS}


def _is_whole(arguments: str | None) -> bool:
    """A call without arguments may have no text at all."""
    try:
        json.loads(arguments or "{}", strict=False)
    except (ValueError, RecursionError):
        return False
    return True


def _read_json(text: str) -> tuple[Any, str]:
    """The object at the start of `text`, closed if it stops halfway, and what follows it."""
    try:
        value, end = json.JSONDecoder(strict=False).raw_decode(text)
    except (ValueError, RecursionError):
        try:
            # The name comes early, and closing JSON takes quadratic time at worst.
            return parse_partial_json(text[:_MAX_PROSE]), ""
        except ValueError:
            return None, ""
    return value, text[end:]


def _called_name(value: Any, tool_names: Collection[str], *, is_marked: bool) -> str | None:
    """A call has a known name, arguments and nothing else. What is marked as a call may go without arguments."""
    if isinstance(value, list) and value:
        value = value[0]
    if not isinstance(value, dict):
        return None
    for key in ("tool_calls", "tool_call", "function_call", "function"):
        if isinstance(value.get(key), dict | list):
            return _called_name(value[key], tool_names, is_marked=is_marked or key != "function")
    if not value.keys() <= {*_NAME_KEYS, *_ARGUMENT_KEYS, "type", "id", "call_id"}:
        return None
    if not is_marked and value.keys().isdisjoint(_ARGUMENT_KEYS):
        return None
    names = [value[key].removeprefix("functions.") for key in _NAME_KEYS if isinstance(value.get(key), str)]
    return next((name for name in names if name in tool_names), None)


def cached_tokens(usage: Mapping[str, Any]) -> int:
    """Those of the input tokens that the provider read from its cache, in a reply's usage or in a `skill_usage`."""
    return int(usage.get("cached_tokens") or (usage.get("input_token_details") or {}).get("cache_read") or 0)
