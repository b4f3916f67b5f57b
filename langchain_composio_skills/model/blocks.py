"""A message's content as its provider wrote it. `content_blocks` would translate it, and add the tool calls."""

from typing import Any

from langchain_core.messages import BaseMessage

Block = dict[str, Any]

_REASONING = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")


def blocks_of(message: BaseMessage) -> list[Block]:
    """The content, with plain strings as text blocks."""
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
