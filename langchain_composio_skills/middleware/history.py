"""Keeps the host's history valid when a new message takes the place of a resume."""

from collections.abc import Sequence

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

from langchain_composio_skills.model import prompts


def answer_open_calls(messages: Sequence[AnyMessage], writes_made: list[str]) -> list[AnyMessage]:
    """The messages with a reply after every call that has none, since providers refuse those."""
    answered = {message.tool_call_id for message in messages if isinstance(message, ToolMessage)}
    text = "\n".join([prompts.CUT_SHORT, *writes_made, prompts.NOTHING_ELSE_SENT])
    mended: list[AnyMessage] = []
    for message in messages:
        calls = (
            [call for call in message.tool_calls if call["id"] not in answered]
            if isinstance(message, AIMessage)
            else []
        )
        mended += [
            message,
            *(ToolMessage(text, tool_call_id=call["id"], name=call["name"], status="error") for call in calls),
        ]
    return mended
