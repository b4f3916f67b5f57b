"""Counts what a model is sent and what it writes.

It listens as a LangChain callback, so it sees every agent, and scripted and real models, in the same way. Counting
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
CACHED_PRICE = 0.1

Count = Callable[[str], int]


def load_tokenizer() -> Count:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_pretrained(TOKENIZER).compile()
    return cache(lambda text: len(tokenizer.encode(text, add_special_tokens=False)))


@dataclass(frozen=True)
class Tokens:
    input: int
    uncached: int
    """Input that is no prefix of an earlier prompt of the run.

    The cache is warm: another run has already put the first prompt's tools and system message in it.
    """
    output: int

    @property
    def billed(self) -> int:
        """The input, in tokens at the full price."""
        return round(self.uncached + (self.input - self.uncached) * CACHED_PRICE)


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
        return Tokens(
            input=sum(count(block) for prompt in prompts for block in prompt),
            uncached=sum(
                count(block)
                for turn, prompt in enumerate(prompts)
                for block in prompt[max(_shared(prompt, old) for old in standing + prompts[:turn]) :]
            ),
            output=sum(count(_text(reply)) for reply in self.replies),
        )


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _text(message: BaseMessage) -> str:
    calls = [_json({"name": call["name"], "arguments": call["args"]}) for call in getattr(message, "tool_calls", ())]
    return "".join([f"{message.type}\n", message.text, *calls])


def _shared(one: list[str], other: list[str]) -> int:
    return len(list(takewhile(bool, map(str.__eq__, one, other))))
