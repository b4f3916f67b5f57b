"""What OpenAI, Anthropic and Gemini demand of a whole request, written without the package's own code.

Like the rules for schemas, these follow the providers' references and reported errors, and were not run against the
live services. Each function returns the broken rules.
"""

import base64
import hashlib
import json
import re
from itertools import pairwise

from tests.schemas.provider_rules import (
    anthropic_violations,
    from_gemini_wire,
    gemini_violations,
    openai_violations,
    strict_violations,
)

_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")


def signature(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:24]


def _openai_schema_problems(body, functions, answer_format):
    problems = [problem for f in functions for problem in openai_violations(f["name"], f["parameters"])]
    strict = [f["parameters"] for f in functions if f.get("strict")]
    strict += [answer_format["schema"]] if answer_format.get("strict") else []
    problems += [problem for schema in strict for problem in strict_violations(schema)]
    return problems + _broken(
        {
            "tools holds 1 to 128": "tools" not in body or 0 < len(functions) <= 128,
            "tool names are unique": _unique([function["name"] for function in functions]),
        }
    )


def openai_problems(body):
    functions = [tool["function"] for tool in body.get("tools", ())]
    problems = _openai_schema_problems(body, functions, body.get("response_format", {}).get("json_schema", {}))
    problems += _broken({"messages is not empty": body["messages"]})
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
                "names are legal": re.fullmatch(r"[^\s<|\\/>]+", message.get("name", "none")),
                "tool_calls is not empty": message.get("tool_calls") != [],
                "call ids have 1 to 40 characters": all(0 < len(call["id"]) <= 40 for call in calls),
                "called names are legal": all(_NAME.fullmatch(call["function"]["name"]) for call in calls),
                "arguments are a string": all(isinstance(call["function"]["arguments"], str) for call in calls),
            }
        )
    return problems + _broken({"every tool call has its result next": not unanswered})


def responses_problems(body):
    """An item's id is `<kind>_<number of its response>`, and each response begins with a reasoning item."""
    items, unanswered, asked_in, reasoned = body["input"], [], None, set()
    problems = _openai_schema_problems(body, body.get("tools", []), body.get("text", {}).get("format", {}))
    for item, following in pairwise([*items, {}]):
        kind = item.get("type", "message")
        if kind == "reasoning":
            reasoned.add(_response_of(item))
            rules = {
                "reasoning is unchanged": item.get("encrypted_content") == signature(item["id"]),
                "reasoning is followed by its item": _response_of(following) == _response_of(item)
                or (body.get("store") is False and following.get("role") == "assistant"),
            }
        else:
            rules = {"an item comes with its reasoning": "id" not in item or _response_of(item) in reasoned}
        if kind != "function_call_output" and unanswered:
            from_model = item.get("role", "assistant") == "assistant"
            rules["every tool call has its result next"] = from_model and _response_of(item) == asked_in
        if kind == "function_call":
            asked_in = _response_of(item)
            unanswered.append(item["call_id"])
            rules["called names are legal"] = _NAME.fullmatch(item["name"])
        elif kind == "function_call_output" and item["call_id"] in unanswered:
            unanswered.remove(item["call_id"])
        elif kind == "function_call_output":
            problems.append("a result answers a call of the message before")
        problems += _broken(rules)
    ids = [item["id"] for item in items if "id" in item]
    return problems + _broken({"every tool call has its result next": not unanswered, "ids are unique": _unique(ids)})


def _response_of(item):
    return item["id"].split("_")[1] if "id" in item else None


def gemini_functions(body):
    """By name, the parameters of each function, in JSON Schema's spelling."""
    declared = [function for tool in body.get("tools", ()) for function in tool["functionDeclarations"]]
    return [(f["name"], from_gemini_wire(f.get("parameters", {"type": "OBJECT"}))) for f in declared]


def thought_signature(part):
    """Over the part alone: Gemini does not bind a signature to the conversation."""
    return base64.b64encode(signature(part.get("functionCall", {}).get("name")).encode()).decode()


def is_placeholder(thought_signature):
    """Google documents one value for calls that it did not make. The client sends it in place of a lost signature."""
    text = b"skip_thought_signature_validator"
    return text in (thought_signature.encode(), base64.urlsafe_b64decode(thought_signature))


def gemini_problems(body):
    functions, contents = gemini_functions(body), body["contents"]
    problems = [problem for name, parameters in functions for problem in gemini_violations(name, parameters)]
    parts = [part for content in contents for part in content["parts"]]
    signed = [part for part in parts if "thoughtSignature" in part and not is_placeholder(part["thoughtSignature"])]
    problems += _broken(
        {
            "tool names are unique": _unique([name for name, _ in functions]),
            "the user speaks first and last": contents[0]["role"] == contents[-1]["role"] == "user",
            "no empty content": all(any(any(p.values()) for p in content["parts"]) for content in contents),
            "signatures are unchanged": all(part["thoughtSignature"] == thought_signature(part) for part in signed),
        }
    )
    nothing, unsigned = {"role": None, "parts": []}, False
    for before, content in pairwise([nothing, *contents, nothing]):
        asked = [part["functionCall"]["name"] for part in before["parts"] if "functionCall" in part]
        answered = [part["functionResponse"]["name"] for part in content["parts"] if "functionResponse" in part]
        calls = [part for part in content["parts"] if "functionCall" in part]
        if content["role"] == "user" and not answered:
            unsigned = False
        unsigned |= bool(calls) and "thoughtSignature" not in calls[0]
        problems += _broken(
            {
                "every tool call has its result next": not asked or asked == answered,
                "a result answers a call of the message before": asked or not answered,
                "a call comes right after the user's turn": not calls or before["role"] == "user",
            }
        )
    return problems + _broken({"the current turn's calls have their signatures": not unsigned})


def conversation_of(body, length=None):
    """What a thinking block is bound to: system, tools and earlier messages, less their thinking and cache marks."""

    def unmarked(block):
        inner = {"content": [unmarked(each) for each in _blocks(block["content"])]} if "content" in block else {}
        return sorted((key, value) for key, value in (block | inner).items() if key != "cache_control")

    messages = [
        [message["role"], [unmarked(block) for block in _blocks(message["content"]) if not is_thinking(block)]]
        for message in body["messages"][:length]
    ]
    return signature([list(map(unmarked, [*_blocks(body.get("system", [])), *body.get("tools", [])])), messages])


def seal(thought, conversation, previous):
    """A block's signature. `previous` is the thinking block before it in its request, if there was one."""
    return f"{signature(thought)}.{conversation}.{signature(previous and _seal_of(previous))}"


def is_thinking(block):
    return block["type"] in ("thinking", "redacted_thinking")


def thinking_of(body):
    """Each thinking block of a request, with the position of its message."""
    turns = enumerate(_blocks(message["content"]) for message in body["messages"])
    return [(position, block) for position, turn in turns for block in turn if is_thinking(block)]


def _seal_of(block):
    return block.get("signature", block.get("data", ""))


def _thinking_problems(body):
    """Blocks may be missing from the start or the end, so only the first one's link to the one before is free."""
    problems, previous = [], None
    for position, block in thinking_of(body):
        given = [*_seal_of(block).split("."), None, None]
        thought, conversation, link = seal(block.get("thinking"), conversation_of(body, position), previous).split(".")
        problems += _broken(
            {
                "thinking is unchanged": given[0] == thought,
                "thinking is bound to a different conversation": given[1] == conversation,
                "no thinking is removed from the middle or put back": not previous or given[2] == link,
            }
        )
        previous = block
    return problems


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
    return problems + _thinking_problems(body)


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
