"""What becomes of one reply of the model's, in either driver."""

import pytest
from langchain_core.caches import InMemoryCache

from langchain_composio_skills import create_skill_agent
from langchain_composio_skills.testing import call

from ..graph.harness import HostDriver, email, hosted, outcomes
from ..integrations.clients import serve
from .hosts import SEND, A, B, C, reply_of, sent_to, shown, to_the_end
from .samples import FORWARD


@pytest.mark.parametrize("writes", ["allow", "ask"])
def test_calls_that_share_an_id_are_all_made(either, apps, writes):
    turns = [reply_of(email(A), email(B), ids=["same", "same"]), reply_of(email(C), ids=["same"]), "Sent."]
    agent = either(turns, tools=[SEND], writes=writes)
    out, questions = to_the_end(agent)
    assert (sent_to(apps), out["skill_status"], outcomes(out)) == ([A, B, C], "completed", [(SEND, "ok")] * 3)
    assert list(map(shown, questions)) == ([[A, B], [C]] if writes == "ask" else [])
    assert len({each.tool_call_id for each in agent.model.prompts[-1].messages if each.type == "tool"}) == 3


@pytest.mark.parametrize(
    ("provider", "streaming"),
    [
        ("thinking", False),
        *(pytest.param(*each, marks=pytest.mark.slow) for each in [("anthropic", 0), ("thinking", 1)]),
    ],
)
def test_claudes_blocks_that_share_an_id_are_all_made(either, kind, apps, provider, streaming):
    sends, factory = [email(A), email(B)], create_skill_agent
    if kind is HostDriver:
        sends, factory = [call("call_tool", name=each.name, arguments=each.args) for each in sends], hosted
    with serve(provider, [sends, "Sent."], streaming=streaming) as (model, server):
        server.ids = iter([1, 2, 2, 3])  # a reply, its two calls, and the next reply
        agent = either([], factory=lambda _, **options: factory(model, **options), tools=[SEND], writes="allow")
        assert (agent.ask()["skill_status"], sent_to(apps), server.refusals) == ("completed", [A, B], [])
    asked, replied = (message["content"] for message in server.requests[-1]["messages"][-2:])
    ids = [block["id"] for block in asked if block["type"] == "tool_use"]
    assert (len(set(ids)), [block["tool_use_id"] for block in replied if "tool_use_id" in block]) == (2, ids)


@pytest.mark.parametrize("writes", ["allow", "ask"])
def test_a_recipe_keeps_its_place_among_the_writes_of_a_turn(either, apps, writes):
    turns = [[email(A), call("forward", to=B), email(C)], "Sent."]
    out, _ = to_the_end(either(turns, tools=[SEND], recipes=[FORWARD], writes=writes))
    assert (sent_to(apps), out["skill_status"]) == ([A, B, C], "completed")


def test_a_cached_reply_that_reports_no_usage(either, fake):
    agent = either([reply_of(email(A), ids=["one"]), "Sent.", "Sent."], tools=[SEND], writes="allow")
    agent.model.cache = InMemoryCache()
    for user in ("u1", "u2"):
        assert (agent.ask(user=user, thread=user)["skill_status"], sent_to(fake.apps(user))) == ("completed", [A])
    assert len(agent.model.prompts) < 4
