"""A write needs the approval that the policy asks for when it is sent, and an answer counts for what was shown."""

import gc
from functools import partial

import pytest
from langchain_core.messages import BaseMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore

from langchain_composio_skills import Recipe
from langchain_composio_skills.testing import call

from ..graph.harness import ACCEPT, APPROVE, USER, email, outcomes
from ..recipes.samples import replaying
from .hosts import SEND, A, B, C, sent_to
from .samples import mail_each

NOTIFY = Recipe.model_validate({"name": "notify", "steps": [{"tool": SEND, "arguments": email(A).args}]})


WRITES = {"single": email(A), "bulk": mail_each(A, B), "recipe": call("notify")}
every_write = pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)


@pytest.fixture
def storage():
    return {"checkpointer": InMemorySaver(), "store": InMemoryStore()}


@pytest.fixture
def deploy(either, storage):
    return partial(either, tools=[SEND], recipes=[NOTIFY], **storage)


def assert_denied(out, apps):
    assert (sent_to(apps), out["skill_status"], set(outcomes(out))) == ([], "failed", {(SEND, "blocked")})


@every_write
def test_approved_after_a_redeploy_that_denies_it(deploy, apps, write):
    assert deploy([write], writes="ask").ask()["question"]["action_requests"]
    assert_denied(deploy(["Sent."], writes="deny").resume(APPROVE), apps)


@every_write
@pytest.mark.parametrize("writes", ["deny", pytest.param("ask", marks=pytest.mark.slow)])
def test_approved_then_paused_for_a_sign_in_then_redeployed(deploy, fake, apps, write, writes):
    agent = deploy([write], writes="ask")
    agent.ask()
    fake.disconnect(USER, "gmail")
    assert agent.resume(APPROVE)["question"]["connections"]
    fake.sign_in()
    out = deploy(["Sent."], writes=writes).resume(ACCEPT)
    if writes == "deny":
        assert_denied(out, apps)
    else:
        assert (sent_to(apps)[0], out["skill_status"]) == (A, "completed")


@pytest.mark.parametrize("signs_in", [False, True], ids=["at the approval", "at a sign-in"])
def test_a_replay_that_is_redeployed_with_deny(drive, storage, fake, apps, signs_in):
    deploy = partial(drive, [], factory=replaying(NOTIFY), **storage)
    assert deploy(writes="ask").run({"inputs": {}})["question"]["action_requests"]
    if signs_in:
        fake.disconnect(USER, "gmail")
        assert deploy(writes="ask").resume(APPROVE)["question"]["connections"]
        fake.sign_in()
    assert_denied(deploy(writes="deny").resume(ACCEPT if signs_in else APPROVE), apps)


def test_resend_does_not_approve_the_other_rows_of_a_bulk_call(either, fake, apps):
    fake.fail(SEND, "drop")
    agent = either([mail_each(A), mail_each(A, B, C), "Sent."], tools=[SEND])
    agent.ask()
    assert agent.resume(APPROVE)["question"]["arguments"]["recipient_email"] == A
    question = agent.resume({"action": "resend"})["question"]
    assert sent_to(apps) == [A]
    assert [each["recipient_email"] for each in question["action_requests"][0]["requests"]] == [A, B, C]
    assert (agent.resume(APPROVE)["skill_status"], sent_to(apps)) == ("completed", [A, A, B, C])


def test_finished_approvals_are_freed(either, apps):
    """While the agent lives, nothing holds a finished chat's messages, or a class that was made for its question."""

    def chat(thread):
        assert agent.ask(f"Chat {thread}", thread=thread)["question"]
        assert agent.resume(APPROVE, thread=thread)["skill_status"] == "completed"
        agent.model.prompts.clear()

    agent = either([email(A), "Sent."] * 3, tools=[SEND])
    chat("warm")
    gc.freeze()  # what exists so far is no longer listed
    try:
        for thread in "12":
            chat(thread)
        gc.collect()
        kept = [each for each in gc.get_objects() if issubclass(type(each), BaseMessage | type)]
    finally:
        gc.unfreeze()
    assert (kept, len(apps.gmail.sent)) == ([], 3)
