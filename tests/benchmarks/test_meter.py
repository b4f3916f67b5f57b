from langchain_core.messages import AIMessage, HumanMessage, SystemMessage

from benchmarks.meter import Meter, Tokens
from langchain_composio_skills.testing import ScriptedModel, call


def tool(name):
    return {"type": "function", "function": {"name": name}}


def test_a_new_tool_ends_the_cache_for_all_that_follows_it():
    meter, model = Meter(), ScriptedModel(["b", "d", call("x", n=1)])
    messages = [SystemMessage("s"), HumanMessage("a"), AIMessage("b"), HumanMessage("c"), AIMessage("d")]
    for tools, length in ((["x"], 2), (["x"], 4), (["x", "y"], 5)):
        model.bind_tools([*map(tool, tools)]).invoke(messages[:length], {"callbacks": [meter]})

    assert meter.tokens(lambda block: 1) == Tokens(input=3 + 5 + 7, uncached=1 + 2 + 6, output=3)
    assert meter.tokens(lambda block: 100).billed == 900 + 600 // 10
    assert meter.tokens(len).output == len('ai\nbai\ndai\n{"name":"x","arguments":{"n":1}}')
