"""The providers' stand-ins do refuse: each case spoils one thing in a request that they accept."""

import copy
import json

import anthropic
import openai
import pytest
from google import genai

from langchain_composio_skills.testing import call

from .loopback import listen
from .providers import Anthropic, Gemini, OpenAI, Responses
from .request_rules import signature, thought_signature

SCHEMA = {"type": "object", "properties": {"q": {"type": "string"}}}
CLOSED = SCHEMA | {"required": ["q"], "additionalProperties": False}
STRICT = {"name": "find", "strict": True}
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
        {"role": "assistant", "content": [USE]},
        {"role": "user", "content": [RESULT]},
    ],
}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": signature("rs_1")}
ASKED = {"type": "function_call", "id": "fc_1_0", "call_id": "c1", "name": "find", "arguments": "{}"}
USER = {"role": "user", "content": "Find it"}
FOUND = {"type": "function_call_output", "call_id": "c1", "output": "Found"}
RESPONSES = {
    "model": "gpt-5",
    "tools": [{"type": "function", "name": "find", "parameters": SCHEMA}],
    "input": [USER, REASONING, ASKED, FOUND],
}
PART = {"functionCall": {"name": "find", "args": {}}}
GEMINI = {
    "model": "gemini-3-pro",
    "config": {"tools": [{"function_declarations": [{"name": "find", "parameters": SCHEMA}]}]},
    "contents": [
        {"role": "user", "parts": [{"text": "Find it"}]},
        {"role": "model", "parts": [PART | {"thoughtSignature": thought_signature(PART)}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "find", "response": {"output": "Found"}}}]},
    ],
}
Q = "config.tools.0.function_declarations.0.parameters.properties.q"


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
        ("tools.0.function.strict", True, "additionalProperties: false"),
        ("tools.0.function", STRICT | {"parameters": CLOSED | {"required": []}}, "requires every property"),
        (
            "tools.0.function",
            STRICT | {"parameters": CLOSED | {"properties": {"q": {"type": "object"}}}},
            "q: a strict object needs",
        ),
        ("response_format", {"type": "json_schema", "json_schema": STRICT | {"schema": SCHEMA}}, "a strict object"),
        ("messages.1.tool_calls.0.function.name", "x" * 65, "names are legal"),
        ("tools", OPENAI["tools"] * 2, "names are unique"),
        (
            "tools",
            [{"type": "function", "function": {"name": f"f{n}", "parameters": SCHEMA}} for n in range(129)],
            "128",
        ),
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
        ("messages.1.content", [TEXT], "answers a call"),
        ("messages.1.content.0.input", "{", "input is an object"),
        ("messages.1.content.0.partial_json", "{", "no unknown fields"),
        ("messages.0.content", " \n", "no empty content"),
        ("messages.0.content", [{**TEXT, "cache_control": {"type": "ephemeral"}}] * 5, "four cache breakpoints"),
    ],
)
def test_anthropic_refuses(path, value, rule):
    with listen(Anthropic(["Fine"]).respond) as url, anthropic.Anthropic(base_url=url, api_key="unused") as client:
        assert client.messages.create(**ANTHROPIC).content[-1].text == "Fine"
        with pytest.raises(anthropic.BadRequestError, match=rule):
            client.messages.create(**spoiled(ANTHROPIC, path, value))


@pytest.mark.parametrize(
    ("path", "value", "rule"),
    [
        ("tools", [{"type": "function", "name": f"f{n}", "parameters": SCHEMA} for n in range(129)], "128"),
        ("tools.0.strict", True, "additionalProperties: false"),
        ("text", {"format": STRICT | {"type": "json_schema", "schema": SCHEMA}}, "a strict object"),
        ("input.2.name", "x" * 65, "names are legal"),
        ("input", [USER, REASONING, ASKED, {"role": "assistant", "content": "Hm"}, FOUND], "has its result next"),
        ("input.1.encrypted_content", "other", "reasoning is unchanged"),
        ("input.1", USER, "comes with its reasoning"),
        ("input", [USER, REASONING, USER], "followed by its item"),
        ("input.3", USER, "has its result next"),
        ("input.3.call_id", "c2", "answers a call"),
    ],
)
def test_responses_refuses(path, value, rule):
    with listen(Responses(["Fine"]).respond) as url, openai.OpenAI(base_url=url, api_key="unused") as client:
        assert client.responses.create(**RESPONSES).output_text == "Fine"
        with pytest.raises(openai.BadRequestError, match=rule):
            client.responses.create(**spoiled(RESPONSES, path, value))


@pytest.mark.parametrize(
    ("tool", "written"),
    [
        ({"strict": False}, {"other": 1}),
        ({}, {"q": "invented"}),
        ({"strict": True, "parameters": CLOSED | {"properties": {"q": {"type": ["string", "null"]}}}}, {"q": None}),
    ],
)
def test_responses_takes_a_tool_for_strict_unless_it_says_otherwise(tool, written):
    server = Responses([call("find", other=1)])
    with listen(server.respond) as url, openai.OpenAI(base_url=url, api_key="unused") as client:
        response = client.responses.create(**spoiled(RESPONSES, "tools.0", RESPONSES["tools"][0] | tool))
    assert json.loads(response.output[-1].arguments) == written


@pytest.mark.parametrize(
    ("path", "value", "rule"),
    [
        (Q, {"anyOf": [{"type": "string"}, {"type": "integer"}], "description": "Either"}, "only field set"),
        (Q, {"type": "array"}, "items go with arrays"),
        ("contents.1.parts.0", PART, "have their signatures"),
        ("contents.1.parts.0.thoughtSignature", "b3RoZXI=", "signatures are unchanged"),
        ("contents.2.parts.0", {"text": "Well?"}, "has its result next"),
        ("contents.1.parts.0", {"text": "Hm"}, "answers a call"),
        ("contents.0.role", "model", "right after the user"),
        ("contents.0.parts.0.text", "", "no empty content"),
    ],
)
def test_gemini_refuses(path, value, rule):
    with (
        listen(Gemini(["Fine"]).respond) as url,
        genai.Client(vertexai=False, api_key="unused", http_options={"base_url": url}) as client,
    ):
        assert client.models.generate_content(**GEMINI).text == "Fine"
        with pytest.raises(genai.errors.ClientError, match=rule):
            client.models.generate_content(**spoiled(GEMINI, path, value))


@pytest.fixture
def claude():
    """A function that sends a request, and a request with three turns of real thinking: messages 1, 3 and 5."""
    with listen(Anthropic(["Fine"] * 9).respond) as url, anthropic.Anthropic(base_url=url, api_key="unused") as client:

        def send(request):
            content = [block.to_dict() for block in client.messages.create(**request).content]
            return request | {"messages": [*request["messages"], {"role": "assistant", "content": content}, USER]}

        yield send, send(send(send(ANTHROPIC | {"system": "Be brief.", "messages": [USER]})))


def without_thinking(request, *positions):
    for position in positions:
        request = spoiled(request, f"messages.{position}.content", request["messages"][position]["content"][2:])
    return request


def test_anthropic_allows_thinking_to_go_from_either_end_and_cache_marks_to_move(claude):
    send, request = claude
    marked = spoiled(request, "system", [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}])
    for allowed in (marked, *(without_thinking(request, *gone) for gone in ([1], [5], [1, 3, 5]))):
        assert len(send(allowed)["messages"]) == 9


@pytest.mark.parametrize(
    ("path", "value", "rule"),
    [
        ("system", "Be long.", "different conversation"),
        ("tools.0.description", "Finds.", "different conversation"),
        ("tools", [], "different conversation"),
        ("messages.0", {"role": "user", "content": "Lose it"}, "different conversation"),
        ("messages.3.content", [{"type": "text", "text": "Fine"}], "from the middle"),
        ("messages.1.content.0.thinking", "Hm.", "thinking is unchanged"),
    ],
)
def test_anthropic_binds_thinking_to_all_before_it(claude, path, value, rule):
    send, request = claude
    with pytest.raises(anthropic.BadRequestError, match=rule):
        send(spoiled(request, path, value))


def test_anthropic_refuses_thinking_that_is_put_back(claude):
    send, request = claude
    later = send(without_thinking(request, 1, 3, 5))
    with pytest.raises(anthropic.BadRequestError, match="put back"):
        send(spoiled(later, "messages.5", request["messages"][5]))
