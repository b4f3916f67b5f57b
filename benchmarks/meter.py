"""Counts what a model is sent and what it writes.

It listens as a LangChain callback, so it sees both agents, and scripted and real models, in the same way. Counting
happens after the run, off the clock.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult

TOKENIZER = "HuggingFaceTB/SmolLM2-1.7B-Instruct"

Count = Callable[[str], int]


def load_tokenizer() -> Count:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_pretrained(TOKENIZER).compile()
    return cache(lambda text: len(tokenizer.encode(text, add_special_tokens=False)))


@dataclass(frozen=True)
class Tokens:
    input: int
    definitions: int
    """The part of `input` that is tool definitions."""
    uncached: int
    """Input that is no prefix of an earlier prompt of the run."""
    uncached_warm: int
    """The same, had another run already cached the first prompt's tools and system message."""
    largest_prompt: int
    output: int


class Meter(BaseCallbackHandler):
    run_inline = True

    def __init__(self) -> None:
        self.prompts: list[tuple[list[Any], list[BaseMessage]]] = []
        self.replies: list[BaseMessage] = []

    def on_chat_model_start(self, serialized: Any, messages: list[list[BaseMessage]], **kwargs: Any) -> None:
        self.prompts.append((kwargs["invocation_params"].get("tools") or [], list(messages[0])))

    def on_llm_end(self, response: LLMResult, **kwargs: Any) -> None:
        generation: Any = response.generations[0][0]
        self.replies.append(generation.message)

    def blocks(self) -> list[list[str]]:
        """Each prompt as texts in the order that providers cache them: each tool, then each message."""
        return [[*map(_json, tools), *map(_text, messages)] for tools, messages in self.prompts]

    def tokens(self, count: Count) -> Tokens:
        prompts = self.blocks()
        standing = [
            [*map(_json, tools), *(_text(message) for message in messages if message.type == "system")]
            for tools, messages in self.prompts[:1]
        ]

        def uncached(cached: list[list[str]]) -> int:
            return sum(
                count(block)
                for turn, prompt in enumerate(prompts)
                for block in prompt[max((_shared(prompt, old) for old in cached + prompts[:turn]), default=0) :]
            )

        sizes = [sum(map(count, prompt)) for prompt in prompts]
        return Tokens(
            input=sum(sizes),
            definitions=sum(count(_json(tool)) for tools, _ in self.prompts for tool in tools),
            uncached=uncached([]),
            uncached_warm=uncached(standing),
            largest_prompt=max(sizes, default=0),
            output=sum(count(_text(reply)) for reply in self.replies),
        )


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _text(message: BaseMessage) -> str:
    calls = [_json({"name": call["name"], "arguments": call["args"]}) for call in getattr(message, "tool_calls", ())]
    return "".join([f"{message.type}\n", message.text, *calls])


def _shared(one: list[str], other: list[str]) -> int:
    return len(list(takewhile(bool, map(str.__eq__, one, other))))
