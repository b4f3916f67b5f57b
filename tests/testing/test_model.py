import asyncio

import pytest
from langchain_core.messages import AIMessage

from langchain_composio_skills.testing import ScriptedModel, call

PING = {"name": "ping", "description": "Ping a host.", "parameters": {"type": "object", "properties": {}}}


def test_each_kind_of_turn():
    ping = call("ping", name="db")
    model = ScriptedModel(["Hi", ping, [ping, ping], AIMessage("Whole"), lambda p: p.text.upper(), OSError("Down")])
    bound = model.bind_tools([PING])
    hello, one, two, whole, echo = (bound.invoke("go") for _ in range(5))
    assert (hello.text, whole.text, echo.text) == ("Hi", "Whole", "GO")
    calls = one.tool_calls + two.tool_calls
    assert [each["args"] for each in calls] == [{"name": "db"}] * 3
    assert len({each["id"] for each in calls}) == 3
    with pytest.raises(OSError, match="Down"):
        bound.invoke("go")
    with pytest.raises(AssertionError, match="no turn 7"):
        model.invoke("go")
    assert [prompt.tools for prompt in model.prompts] == [{"ping": PING}] * 6 + [{}]


async def test_one_function_serves_concurrent_runs():
    model = ScriptedModel(lambda prompt: prompt.messages[-1].text, latency=0.01)
    replies = await asyncio.gather(*(model.ainvoke(str(number)) for number in range(20)))
    assert [reply.text for reply in replies] == [str(number) for number in range(20)]


async def test_streaming():
    model = ScriptedModel(["All is  well", [call("ping", note="a b"), call("pong")]])
    assert [chunk.text for chunk in model.stream("go") if chunk.text] == ["All ", "is  ", "well"]
    first, *rest = [chunk async for chunk in model.astream("go")]
    assert first.tool_call_chunks[0]["name"] == "ping"
    assert [(c["name"], c["args"]) for c in sum(rest, first).tool_calls] == [("ping", {"note": "a b"}), ("pong", {})]


def test_tools_reach_a_fallback():
    backup = ScriptedModel(lambda prompt: ",".join(prompt.tools))
    assert ScriptedModel([OSError()]).with_fallbacks([backup]).bind_tools([PING]).invoke("go").text == "ping"


def test_bad_scripts_are_named():
    with pytest.raises(TypeError, match="in a list"):
        ScriptedModel("Hi")
    with pytest.raises(TypeError, match="not None"):
        ScriptedModel(lambda prompt: None).invoke("go")
