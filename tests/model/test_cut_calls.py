import json

import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph

from langchain_composio_skills.model.replies import CallWatcher, call_in_text, was_cut_off
from tests.integrations.clients import serve
from tests.integrations.providers import RawCall

WHOLE, HALF = RawCall("send", '{"body": "Paid"}'), RawCall("send", '{"body": "We accept only if')
CALL = json.dumps({"name": "send", "arguments": {"body": "Paid {in} full"}})


@pytest.mark.parametrize("provider", ["openai", "responses", "thinking"])
@pytest.mark.parametrize("version", ["v0", "v1"])
async def test_a_cut_call_is_seen_whatever_the_server_says(provider, version):
    cases = [
        ([WHOLE, RawCall("list", "")], []),
        ([WHOLE, HALF], [1]),
        ([HALF, WHOLE], [0]),
        ([WHOLE, RawCall("send", '{"amount": 12')], [1]),
        ([WHOLE, RawCall("send", "", cut_off=True)], [1]),
    ]
    turns = [turn for turn, _ in cases for _ in range(2)]
    with serve(provider, turns, streaming=True, output_version=version) as (model, _):
        watcher = CallWatcher()
        for _, cut in cases:
            assert watcher.cut_calls(model.invoke("Go", {"callbacks": [watcher]})) == cut
            assert watcher.cut_calls(await model.ainvoke("Go", {"callbacks": [watcher]})) == cut


@pytest.mark.parametrize("mode", ["values", "messages"])
def test_half_a_call_is_never_usable_however_the_graph_streams(mode):
    usable = []

    def ask(state, config):
        watcher = CallWatcher()
        reply = model.with_config(callbacks=[watcher]).invoke("Go", config)
        usable.extend(call["args"] for n, call in enumerate(reply.tool_calls) if n not in watcher.cut_calls(reply))

    graph = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask").compile()
    with serve("openai", [[WHOLE, HALF]]) as (model, server):
        list(graph.stream({"messages": []}, stream_mode=mode))
    assert (usable, server.streamed) == ([{"body": "Paid"}], [mode == "messages"])


@pytest.mark.parametrize(
    "metadata", [{"finish_reason": "MAX_TOKENS"}, {"stopReason": "max_tokens"}, {"done_reason": "length"}]
)
def test_the_stop_reason_is_read_in_any_providers_words(metadata):
    reply = AIMessage("", tool_calls=[{"name": "send", "args": {}, "id": "a"}], response_metadata=metadata)
    assert (was_cut_off(reply), CallWatcher().cut_calls(reply), was_cut_off(AIMessage("Hi"))) == (True, [0], False)


@pytest.mark.parametrize(
    "text",
    [
        CALL,
        f"[{CALL}, {CALL}]",
        f"I'll send it now:\n```json\n{CALL}\n```",
        f"```\n{CALL}\n```\nOne moment.",
        f"{'Let me think. ' * 40}<tool_call>\n{CALL}\n</tool_call>",
        f"<think>{'For example {a}. ' * 40}</think>{CALL}",
        f"[TOOL_CALLS][{CALL}]",
        CALL[:-12],
        '<tool_call>{"name": "send"}',
        '{"tool": "send", "parameters": {}}',
        json.dumps({"tool_calls": [{"id": "1", "type": "function", "function": {"name": "send", "arguments": "{}"}}]}),
    ],
)
def test_a_call_in_text_is_recognised(text):
    assert call_in_text(AIMessage(text), ["list", "send"]) == "send"


@pytest.mark.parametrize(
    "text",
    [
        "I used send, and it worked.",
        "Use {braces} for that.",
        '{"name": "Ada", "arguments": 3}',
        '{"name": "send"}',
        '{"tool": "send", "arguments": {}, "result": "ok"}',
        '{"name": "send", "description": "Sends.", "parameters": {}}',
        f"For example:\n```json\n{CALL}\n```",
        f"Done. I sent {CALL}",
        f"{'The log has many lines. ' * 20}{CALL}",
        f"{CALL} {'is the format of a request. ' * 20}",
        '{"a":' * 5_000,
    ],
    ids=lambda text: text[:30],
)
def test_an_answer_with_json_is_not_a_call(text):
    assert call_in_text(AIMessage(text), ["list", "send"]) is None
