"""The host's other middleware keeps a reply from us, answers in the model's place, or sends the model back to work."""

import pytest
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelCallLimitMiddleware,
    ModelFallbackMiddleware,
    ModelRetryMiddleware,
    after_agent,
    after_model,
    before_agent,
)
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from langchain_composio_skills.testing import ScriptedModel, call

from ..graph.harness import answer, email, outcomes
from ..turns.hosts import SEND, A, B, C, sent_to, to_the_end
from ..turns.samples import FORWARD, mail_each

DOWN = RuntimeError("The model is down")


@pytest.fixture
def among(host, beside):
    options = {"tools": [SEND], "recipes": [FORWARD], "writes": "allow"}
    return lambda turns, *others: host(turns, **options, **beside(*others))


def on_reply(update):
    """An `after_model` hook, whose update is a function of the model's reply."""
    return after_model(can_jump_to=["model", "tools", "end"])(lambda state, runtime: update(state["messages"][-1]))


def refusals(reply):
    return [ToolMessage("No.", tool_call_id=each["id"]) for each in reply.tool_calls]


def deciding(*decisions):
    left = iter(decisions)
    return lambda question: {"decisions": [next(left)]}


@pytest.mark.parametrize(
    "update",
    [
        lambda reply: {"messages": refusals(reply), "jump_to": "model"},
        lambda reply: {"messages": refusals(reply), "jump_to": "end"},
        lambda reply: {"messages": [AIMessage("Noted.")]},
    ],
    ids=["back to the model", "to the end", "another message"],
)
def test_a_call_that_a_hook_takes_the_run_past_is_blocked(among, apps, update):
    hook = on_reply(lambda reply: update(reply) if B in str(reply.tool_calls) else None)
    out = among([email(A), email(B), "Both sent."], hook).ask()
    assert (sent_to(apps), outcomes(out), out["skill_status"]) == ([A], [(SEND, "ok"), (SEND, "blocked")], "partial")
    assert "was blocked" in answer(out)


def test_a_hook_that_only_jumps_where_the_run_would_go_changes_nothing(among, apps):
    hook = on_reply(lambda reply: {"jump_to": "tools" if reply.tool_calls else "end"})
    out = among([email(A), [email(B), email(C)], "All sent."], hook).ask()
    assert (sent_to(apps), out["skill_status"], answer(out)) == ([A, B, C], "completed", "All sent.")
    assert (outcomes(out), out["skill_usage"]["model_calls"]) == ([(SEND, "ok")] * 3, 3)


def test_a_failure_that_a_hook_makes_into_an_answer_is_not_completed_and_can_be_retried(among, apps):
    agent = among([email(A), DOWN, DOWN, email(B), "Both sent."], ModelRetryMiddleware(max_retries=1, initial_delay=0))
    out = agent.ask(skill_task_id="job")
    assert (sent_to(apps), out["skill_status"], "The model is down" in out["skill_reason"]) == ([A], "partial", True)
    assert answer(out).count("stopped before its end") == 1
    assert (agent.ask(skill_task_id="job")["skill_status"], sent_to(apps)) == ("completed", [A, B])


@pytest.mark.parametrize(
    "mender",
    [ModelRetryMiddleware(initial_delay=0), ModelFallbackMiddleware(ScriptedModel(lambda prompt: "Sent."))],
    ids=["retry", "fallback"],
)
def test_a_failure_that_a_hook_mends_is_no_shortfall(among, mender):
    out = among([email(A), DOWN, "Sent."], mender).ask()
    assert (out["skill_status"], answer(out)) == ("completed", "Sent.")


def test_a_request_that_never_reached_the_model_has_failed_and_gets_no_words_of_ours(among, apps):
    agent = among([email(A), "Sent."], ModelCallLimitMiddleware(thread_limit=2))
    agent.ask()
    out = agent.ask("And now to B")
    assert (out["skill_status"], answer(out).startswith("Model call limits exceeded")) == ("failed", True)


def test_a_request_that_a_hook_turns_away_does_not_get_the_last_ones_status(among):
    @before_agent(can_jump_to=["end"])
    def guard(state, runtime):
        return {"jump_to": "end", "messages": [AIMessage("No.")]} if state["messages"][-1].text == "More" else None

    agent = among([email(A), "Sent."], guard)
    agent.ask()
    out = agent.ask("More")
    assert (out["skill_status"] in (None, "failed"), answer(out)) == (True, "No.")


def send_back_once():
    updates = iter([{"jump_to": "model", "messages": [HumanMessage("You forgot B.")]}])

    @after_agent(can_jump_to=["model"])
    def send_back(state, runtime):
        return next(updates, None)

    return send_back


@pytest.mark.parametrize("first_end", ["Sent.", DOWN], ids=["an answer", "a failure"])
def test_a_model_that_is_sent_back_can_finish_the_task(among, apps, first_end):
    turns = [email(A), first_end, [email(A), email(B)], "Both sent."]
    out = among(turns, send_back_once(), ModelRetryMiddleware(max_retries=0)).ask()
    assert (sent_to(apps), out["skill_status"], answer(out)) == ([A, B], "completed", "Both sent.")


@pytest.mark.parametrize("given", [{}, {"skill_task_id": "job"}], ids=["same words", "same task id"])
def test_a_model_that_raises_once_it_is_sent_back_is_retried_from_the_journal(among, apps, given):
    agent = among([email(A), "Sent.", DOWN, [email(A), email(B)], "Both sent."], send_back_once())
    with pytest.raises(RuntimeError):
        agent.ask(**given)
    assert (agent.ask(**given)["skill_status"], sent_to(apps)) == ("completed", [A, B])


def test_a_limit_that_stops_a_model_that_was_sent_back_leaves_the_task_to_a_retry(among, apps):
    agent = among([email(A), "Sent.", email(B), "Both sent."], send_back_once(), ModelCallLimitMiddleware(run_limit=2))
    assert (agent.ask(skill_task_id="job")["skill_status"], sent_to(apps)) == ("partial", [A])
    assert (agent.ask(skill_task_id="job")["skill_status"], sent_to(apps)) == ("completed", [A, B])


def test_the_same_request_after_one_that_was_sent_back_and_ended_is_a_new_task(among, apps):
    agent = among([email(A), "Sent.", "Really.", email(A), "Sent."], send_back_once())
    agent.ask()
    assert (agent.ask()["skill_status"], sent_to(apps)) == ("completed", [A, A])


@pytest.mark.parametrize(
    ("first", "second", "status"),
    [
        (call(FORWARD.name, to=A), call(FORWARD.name, to=A), "completed"),
        (call(FORWARD.name, to=A), call(FORWARD.name, to=B), "partial"),
        (mail_each(A, B), mail_each(A, B), "completed"),
        (mail_each(A, B), mail_each(A, C), "partial"),
    ],
    ids=["same recipe", "other inputs", "same bulk call", "other rows"],
)
def test_longer_work_that_was_rejected_is_made_good_only_by_the_same(among, first, second, status):
    agent = among([first, second, "Done."], HumanInTheLoopMiddleware({first.name: True}))
    out, _ = to_the_end(agent, deciding({"type": "reject"}, {"type": "approve"}))
    assert out["skill_status"] == status


def test_a_call_that_a_person_edits_into_a_recipe_is_blocked(among, apps):
    edit = {"type": "edit", "edited_action": {"name": FORWARD.name, "args": {"to": B}}}
    out, _ = to_the_end(among([email(A), "Sent."], HumanInTheLoopMiddleware({SEND: True})), deciding(edit))
    assert (sent_to(apps), outcomes(out), out["skill_status"]) == ([], [(SEND, "blocked")], "failed")
