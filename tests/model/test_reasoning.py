import json
import random
from itertools import repeat

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, message_to_dict, messages_from_dict
from langchain_core.tools import tool

from langchain_composio_skills.model.history import keep_valid, stamp
from tests.integrations.clients import serve
from tests.integrations.request_rules import thinking_of

HI = HumanMessage("Hi")
TEXT = {"type": "text", "text": "Done"}
THOUGHT = {"type": "thinking", "thinking": "Hm", "signature": "s"}
STANDARD = {"type": "reasoning", "reasoning": "Hm", "extras": {"signature": "s"}}
MARK = {"cache_control": {"type": "ephemeral"}}


def definition(name):
    return {"name": name, "description": "Does it.", "input_schema": {"type": "object", "properties": {}}}


def reply(block, **metadata):
    return AIMessage([block, TEXT], response_metadata=metadata)


@pytest.mark.parametrize(
    "message",
    [
        reply(THOUGHT),
        reply(THOUGHT, model_provider="anthropic"),
        reply(THOUGHT, model_provider="google_vertexai", model_name="claude-opus-5"),
        reply({"type": "redacted_thinking", "data": "d"}, model_provider="bedrock"),
        reply(
            {"type": "reasoning_content", "reasoning_content": {"signature": "s"}}, model_provider="bedrock_converse"
        ),
        reply(STANDARD, model_provider="anthropic", output_version="v1"),
        reply({"type": "non_standard", "value": {"type": "redacted_thinking"}}, model_provider="anthropic"),
    ],
)
def test_claudes_thinking_goes_back_only_under_what_it_was_made_under(message):
    tools = [definition("a")]
    stamped = stamp(message, "Rules", tools, [HI])
    assert keep_valid("Rules", tools, [HI, stamped, HI]) == [HI, stamped, HI]
    for request in (
        ("Rules", tools, [HI, message]),
        ("Other rules", tools, [HI, stamped]),
        ("Rules", [*tools, definition("b")], [HI, stamped]),
        ("Rules", tools, [HumanMessage("Ho"), stamped]),
    ):
        assert keep_valid(*request)[1].content == [TEXT]


@pytest.mark.parametrize(
    "message",
    [
        reply({"type": "reasoning", "id": "rs_1", "summary": []}, model_provider="openai"),
        reply({"type": "reasoning", "id": "rs_1", "summary": []}),
        reply(THOUGHT, model_provider="google_genai"),
        reply(STANDARD, model_provider="google_genai", output_version="v1"),
    ],
)
def test_other_reasoning_is_never_touched(message):
    assert keep_valid("Other rules", [], [HI, stamp(message, "Rules", [], [HI])]) == [HI, message]


def test_cache_marks_may_move():
    @tool
    def look() -> None:
        """Looks."""

    stamped = stamp(reply(THOUGHT), "Rules", [definition("a"), look], [HI])
    system, hi = ([{"type": "text", "text": text} | MARK] for text in ("Rules", "Hi"))
    tools = [definition("a") | MARK, look.model_copy(update={"extras": MARK})]
    assert keep_valid(SystemMessage(system), tools, [HumanMessage(hi), stamped])[1] == stamped


def test_thinking_that_was_edited_or_stands_alone_is_dropped():
    stamped = stamp(reply(THOUGHT), None, [], [HI])
    edited = stamped.model_copy(update={"content": [THOUGHT | {"thinking": "[redacted]"}, TEXT]})
    assert keep_valid(None, [], [HI, edited])[1].content == [TEXT]
    assert keep_valid(None, [], [HI, stamp(AIMessage([THOUGHT]), None, [], [HI]), HI]) == [HI, HI]


def test_thinking_is_not_put_back_when_the_tools_are():
    history = [HI, stamp(reply(THOUGHT), None, [], [HI]), HI]
    tools, plain = [definition("a")], AIMessage("OK", response_metadata={"model_provider": "anthropic"})
    history += [stamp(plain, None, tools, keep_valid(None, tools, history)), HI]
    assert keep_valid(None, [], history)[1].content == [TEXT]


@pytest.mark.parametrize("options", [{}, {"streaming": True, "output_version": "v1"}], ids=["whole", "streamed v1"])
def test_whatever_changes_between_turns_claude_accepts_the_request(options):
    rng = random.Random(0)
    with serve("thinking", repeat("Fine"), **options) as (model, server):
        for _ in range(8):
            system, tools, history, returned = "Rules", [], [HI], -1
            for _ in range(15):
                change = rng.choice(["system", "tools", "edit", "trim", "unstamp", *[None] * 5])
                if change == "system":
                    system = rng.choice(["Rules", "Other rules"])
                elif change == "tools":
                    tools = rng.choice([[], [definition("a")]])
                elif change == "edit":
                    history[rng.randrange(0, len(history), 2)] = HumanMessage(rng.choice(["Hi", "Ho"]))
                elif change == "trim":
                    start = rng.randrange(0, len(history), 2)
                    history = [*history[:start], *history[start + 2 :]] if start + 2 < len(history) else history
                elif change == "unstamp":
                    rng.choice(history).response_metadata.pop("composio_skills_reasoning", None)
                sent = keep_valid(system, tools, history)
                answer = model.bind_tools(tools).invoke([SystemMessage(system), *sent])
                earlier, returned = returned, len(thinking_of(server.requests[-1]))
                assert change or earlier < 0 or returned == earlier + 2
                history += [stamp(answer, system, tools, sent), HI]
                history = messages_from_dict(json.loads(json.dumps([message_to_dict(each) for each in history])))
