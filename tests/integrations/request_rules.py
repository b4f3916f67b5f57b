"""What OpenAI and Anthropic demand of a whole request, written without the package's own code.

Like the rules for schemas, these follow the providers' references and reported errors, and were not run against the
live services. Each function returns the broken rules.
"""

import hashlib
import re
from itertools import pairwise

from tests.schemas.provider_rules import anthropic_violations, openai_violations

_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")


def signature(text):
    return hashlib.sha256(text.encode()).hexdigest()


def openai_problems(body):
    functions = [tool["function"] for tool in body.get("tools", ())]
    problems = [problem for f in functions for problem in openai_violations(f["name"], f["parameters"])]
    problems += _broken(
        {
            "tools holds 1 to 128": "tools" not in body or 0 < len(functions) <= 128,
            "tool names are unique": _unique([function["name"] for function in functions]),
            "messages is not empty": body["messages"],
        }
    )
    unanswered = []
    for message in body["messages"]:
        calls = message.get("tool_calls", [])
        if message["role"] != "tool":
            problems += _broken({"every tool call has its result next": not unanswered})
            unanswered = [call["id"] for call in calls]
        elif message["tool_call_id"] in unanswered:
            unanswered.remove(message["tool_call_id"])
        else:
            problems.append("a result answers a call of the message before")
        problems += _broken(
            {
                "no empty content": message.get("content") or calls,
                "tool_calls is not empty": message.get("tool_calls") != [],
                "call ids have 1 to 40 characters": all(0 < len(call["id"]) <= 40 for call in calls),
                "called names are legal": all(_NAME.fullmatch(call["function"]["name"]) for call in calls),
                "arguments are a string": all(isinstance(call["function"]["arguments"], str) for call in calls),
            }
        )
    return problems + _broken({"every tool call has its result next": not unanswered})


def anthropic_problems(body):
    tools, roles = body.get("tools", []), [message["role"] for message in body["messages"]]
    turns = [_blocks(message["content"]) for message in body["messages"]]
    blocks = [block for turn in turns for block in turn]
    uses, results = _of(blocks, "tool_use"), _of(blocks, "tool_result")
    inner = [block for result in results for block in _blocks(result.get("content") or [])]
    everything = [*_blocks(body.get("system", [])), *blocks, *inner]
    marked = [each for each in [body, *tools, *everything] if each.get("cache_control")]
    problems = [problem for tool in tools for problem in anthropic_violations(tool["name"], tool["input_schema"])]
    problems += _broken(
        {
            "tool names are unique": _unique([tool["name"] for tool in tools]),
            "the user speaks first and last": roles[:1] == roles[-1:] == ["user"],
            "roles are user and assistant": set(roles) <= {"user", "assistant"},
            "no empty content": all(turns) and all(block["text"].strip() for block in _of(everything, "text")),
            "an error result has content": all(result.get("content") for result in results if result.get("is_error")),
            "tool blocks need tools": tools or not uses,
            "call ids are legal and unique": _unique([u["id"] for u in uses])
            and all(_NAME.fullmatch(u["id"]) for u in uses),
            "input is an object": all(isinstance(use["input"], dict) for use in uses),
            "blocks have no unknown fields": all(block.keys() <= _FIELDS.get(block["type"], set()) for block in blocks),
            "at most four cache breakpoints": len(marked) <= 4,
            "thinking is unchanged": all(b["signature"] == signature(b["thinking"]) for b in _of(blocks, "thinking")),
        }
    )
    for before, turn in pairwise([[], *turns, []]):
        asked = sorted(use["id"] for use in _of(before, "tool_use"))
        leading = sorted(result["tool_use_id"] for result in _of(turn[: len(asked)], "tool_result"))
        problems += _broken(
            {
                "every tool call has its result next": leading == asked,
                "a result answers a call of the message before": len(_of(turn, "tool_result")) <= len(asked),
            }
        )
    if body.get("thinking") and len(turns) > 1 and _of(turns[-1], "tool_result"):
        first, second, *_ = [*turns[-2], {}]
        whole = first["type"] == "thinking" and second.get("data") == signature(first["signature"])
        problems += _broken({"a turn of tool calls starts with all its thinking": whole})
    return problems


_FIELDS = {
    "text": {"type", "text", "citations", "cache_control"},
    "tool_use": {"type", "id", "name", "input", "caller", "cache_control"},
    "tool_result": {"type", "tool_use_id", "content", "is_error", "cache_control"},
    "thinking": {"type", "thinking", "signature"},
    "redacted_thinking": {"type", "data"},
}


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _of(blocks, kind):
    return [block for block in blocks if block["type"] == kind]


def _unique(values):
    return len(set(values)) == len(values)


def _broken(rules):
    return [rule for rule, kept in rules.items() if not kept]
