"""The providers' stand-ins do refuse: each case spoils one thing in a request that they accept."""

import copy

import anthropic
import openai
import pytest

from .loopback import listen
from .providers import Anthropic, OpenAI
from .request_rules import signature

SCHEMA = {"type": "object", "properties": {"q": {"type": "string"}}}
CALL = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": "{}"}}
OPENAI = {
    "model": "gpt-4.1",
    "tools": [{"type": "function", "function": {"name": "find", "parameters": SCHEMA}}],
    "messages": [
        {"role": "user", "content": "Find it"},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c1", "content": "Found"},
    ],
}
THOUGHT = {"type": "thinking", "thinking": "Hm", "signature": signature("Hm")}
REDACTED = {"type": "redacted_thinking", "data": signature(signature("Hm"))}
USE = {"type": "tool_use", "id": "c1", "name": "find", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "c1", "content": "Found"}
TEXT = {"type": "text", "text": "Also"}
ANTHROPIC = {
    "model": "any",
    "max_tokens": 2048,
    "thinking": {"type": "enabled", "budget_tokens": 1024},
    "tools": [{"name": "find", "input_schema": SCHEMA}],
    "messages": [
        {"role": "user", "content": "Find it"},
        {"role": "assistant", "content": [THOUGHT, REDACTED, USE]},
        {"role": "user", "content": [RESULT]},
    ],
}


def spoiled(request, path, value):
    node = request = copy.deepcopy(request)
    *parents, last = (int(key) if key.isdigit() else key for key in path.split("."))
    for key in parents:
        node = node[key]
    node[last] = value
    return request


@pytest.mark.parametrize(
    ("path", "value", "rule"),
    [
        ("tools.0.function.name", "a.b", "illegal tool name"),
        ("tools.0.function.parameters.properties.q", {"type": "array"}, "array without items"),
        ("tools", OPENAI["tools"] * 2, "names are unique"),
        ("messages", OPENAI["messages"][:2], "has its result next"),
        ("messages.2", {"role": "user", "content": "Well?"}, "has its result next"),
        ("messages.1", {"role": "assistant", "content": "Hm"}, "answers a call"),
        ("messages.1.tool_calls.0.function.name", "a b", "names are legal"),
        ("messages.0.content", "", "no empty content"),
    ],
)
def test_openai_refuses(path, value, rule):
    with listen(OpenAI(["Fine"]).respond) as url, openai.OpenAI(base_url=url, api_key="unused") as client:
        assert client.chat.completions.create(**OPENAI).choices[0].message.content == "Fine"
        with pytest.raises(openai.BadRequestError, match=rule):
            client.chat.completions.create(**spoiled(OPENAI, path, value))


@pytest.mark.parametrize(
    ("path", "value", "rule"),
    [
        ("tools.0.name", "x" * 65, "illegal tool name"),
        ("tools.0.input_schema.properties.$top", {"type": "integer"}, "illegal property"),
        ("tools", [], "need tools"),
        ("messages", ANTHROPIC["messages"][1:], "first and last"),
        ("messages.2.content", [TEXT, RESULT], "has its result next"),
        ("messages.1.content", [THOUGHT, REDACTED, TEXT], "answers a call"),
        ("messages.1.content.2.input", "{", "input is an object"),
        ("messages.1.content.2.partial_json", "{", "no unknown fields"),
        ("messages.0.content", " \n", "no empty content"),
        ("messages.0.content", [{**TEXT, "cache_control": {"type": "ephemeral"}}] * 5, "four cache breakpoints"),
        ("messages.1.content.0.thinking", "Hm.", "thinking is unchanged"),
        ("messages.1.content", [THOUGHT, USE], "all its thinking"),
    ],
)
def test_anthropic_refuses(path, value, rule):
    with listen(Anthropic(["Fine"]).respond) as url, anthropic.Anthropic(base_url=url, api_key="unused") as client:
        assert client.messages.create(**ANTHROPIC).content[-1].text == "Fine"
        with pytest.raises(anthropic.BadRequestError, match=rule):
            client.messages.create(**spoiled(ANTHROPIC, path, value))
