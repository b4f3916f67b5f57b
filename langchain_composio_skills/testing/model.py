"""A chat model that follows a script, so that a test fixes the judgements and checks everything around them."""

import asyncio
import json
import re
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, TypeAlias
from uuid import uuid4

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.tool import tool_call, tool_call_chunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import PrivateAttr

from langchain_composio_skills.turn.prompts import NOTHING_FOUND


@dataclass(frozen=True)
class Prompt:
    """What the model was given for one turn."""

    messages: list[BaseMessage]
    tools: dict[str, dict[str, Any]]
    """By name, each bound tool's OpenAI-style function definition: `name`, `description`, `parameters`."""

    @property
    def text(self) -> str:
        """The text of all messages."""
        return "\n".join(message.text for message in self.messages)


@dataclass(frozen=True)
class ScriptedCall:
    name: str
    args: dict[str, Any]


Turn: TypeAlias = str | ScriptedCall | Sequence[ScriptedCall] | AIMessage | BaseException | Callable[[Prompt], "Turn"]


def call(name: str, /, **args: Any) -> ScriptedCall:
    """A turn, or part of one, that calls a tool. It gets a new id each time it is played."""
    return ScriptedCall(name, args)


class ScriptedModel(BaseChatModel):
    """A chat model that plays the turns it is given.

    ```python
    model = ScriptedModel([call("SLACK_SEND_MESSAGE", channel="eng", text="Shipped"), "Posted."])
    ```

    Args:
        turns: A list, played once and in order. A turn is an answer (`str`), a `call`, a list of calls, an
            `AIMessage`, an exception to raise, or a function that is given the prompt (`.messages`, `.tools`, `.text`)
            and returns one of these. One function in place of the list plays every turn; having no position to keep,
            it can serve concurrent runs, and runs resumed in another process.
        latency: Seconds that each turn takes.
    """

    latency: float = 0.0

    _script: Iterator[Turn] | Callable[[Prompt], Turn] = PrivateAttr()
    _prompts: list[Prompt] = PrivateAttr(default_factory=list)

    def __init__(self, turns: Sequence[Turn] | Callable[[Prompt], Turn], **fields: Any) -> None:
        if isinstance(turns, str) or not (callable(turns) or isinstance(turns, Sequence)):
            raise TypeError(f"ScriptedModel takes a list of turns or a function. Put {turns!r} in a list.")
        super().__init__(**fields)
        self._script = turns if callable(turns) else iter(turns)

    @property
    def prompts(self) -> list[Prompt]:
        """Every prompt so far, including those given to copies made by `bind_tools`."""
        return self._prompts

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Runnable[LanguageModelInput, AIMessage]:
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools], **kwargs)

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        time.sleep(self.latency)
        return ChatResult(generations=[ChatGeneration(message=self._play(messages, kwargs))])

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        await asyncio.sleep(self.latency)
        return ChatResult(generations=[ChatGeneration(message=self._play(messages, kwargs))])

    def _stream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        time.sleep(self.latency)
        for chunk in _chunks(self._play(messages, kwargs)):
            yield ChatGenerationChunk(message=chunk)

    async def _astream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        await asyncio.sleep(self.latency)
        for chunk in _chunks(self._play(messages, kwargs)):
            yield ChatGenerationChunk(message=chunk)

    def _play(self, messages: list[BaseMessage], options: dict[str, Any]) -> AIMessage:
        functions = [tool["function"] for tool in options.get("tools", ()) if "function" in tool]
        prompt = Prompt(list(messages), {function["name"]: function for function in functions})
        self._prompts.append(prompt)
        try:
            turn = self._script if callable(self._script) else next(self._script)
        except StopIteration:
            # A script may end at a search that found nothing. The graph then stops, but a host's model is asked again.
            if messages[-1].type == "tool" and NOTHING_FOUND in messages[-1].text:
                return AIMessage("")
            raise AssertionError(
                f"The script ran out: ScriptedModel has no turn {len(self._prompts)}. Add one, or see why it was "
                f"asked for. Tools: {list(prompt.tools)}. The prompt ends: {prompt.text[-500:]!r}"
            ) from None
        while callable(turn) and not isinstance(turn, str):  # A message's .text is a str that can be called.
            turn = turn(prompt)
        return _message(turn)


def _message(turn: Turn) -> AIMessage:
    if isinstance(turn, BaseException):
        raise turn
    if isinstance(turn, AIMessage):
        return turn.model_copy(deep=True)
    if isinstance(turn, str):
        return AIMessage(str(turn))
    calls = [turn] if isinstance(turn, ScriptedCall) else turn
    if not isinstance(calls, Sequence) or not all(isinstance(each, ScriptedCall) for each in calls):
        raise TypeError(f"A turn is a str, a call(), a list of calls, an AIMessage or an exception, not {turn!r}.")
    return AIMessage(
        "", tool_calls=[tool_call(name=c.name, args=deepcopy(c.args), id=f"call_{uuid4().hex[:24]}") for c in calls]
    )


def _words(text: str) -> list[str]:
    return re.findall(r"\S+\s*|\s+", text)


def _chunks(message: AIMessage) -> Iterator[AIMessageChunk]:
    if isinstance(message.content, str):
        yield from (AIMessageChunk(content=word, id=message.id) for word in _words(message.content))
    else:
        yield AIMessageChunk(content=message.content, id=message.id)
    calls: list[tuple[str | None, str | None, str]] = [
        *((each["name"], each["id"], json.dumps(each["args"])) for each in message.tool_calls),
        *((each["name"], each["id"], each["args"] or "") for each in message.invalid_tool_calls),
    ]
    for index, (name, call_id, args) in enumerate(calls):
        opening = tool_call_chunk(name=name, id=call_id, args="", index=index)
        for piece in (opening, *(tool_call_chunk(args=word, index=index) for word in _words(args))):
            yield AIMessageChunk(content="", id=message.id, tool_call_chunks=[piece])
    yield AIMessageChunk(
        content="",
        id=message.id,
        chunk_position="last",
        usage_metadata=message.usage_metadata,
        response_metadata=message.response_metadata,
        additional_kwargs=message.additional_kwargs,
    )
