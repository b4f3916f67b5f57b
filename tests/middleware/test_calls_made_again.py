"""The host runs a call once more, or answers it, after we have taken it up."""

import asyncio
import threading
from itertools import count

import pytest
from langchain.agents.middleware import (
    AgentMiddleware,
    ModelCallLimitMiddleware,
    ToolCallLimitMiddleware,
    after_model,
    wrap_tool_call,
)
from langgraph.types import interrupt

from langchain_composio_skills.testing import call

from ..graph.harness import APPROVE, USER, HostDriver, email, outcomes
from ..turns.hosts import (
    SEND,
    WAIT,
    A,
    B,
    C,
    Hook,
    address,
    approve_all,
    be_impatient,
    changed,
    invoke,
    refusal,
    sent_to,
    shown,
    to_the_end,
)
from ..turns.samples import FORWARD, mail_each

FETCH = "GMAIL_FETCH_EMAILS"


@pytest.fixture
def hooked(host):
    return lambda turns, *hooks, **options: host(turns, **{"tools": [SEND, FETCH], "before": hooks, **options})


def review_of(name):
    """A person reviews the reply to this tool, so the host runs that call again on resume."""
    return lambda request: request.tool_call["name"] == name and interrupt("May the model see this?")


class Review(Hook):
    """Its `after` may pause, so it runs in the call's own task."""

    async def awrap_tool_call(self, request, handler):
        await asyncio.to_thread(self.before, request)
        reply = await handler(request)
        self.after(request)
        return reply


def test_a_finished_batch_does_not_undo_a_later_one(hooked, apps, monkeypatch):
    be_impatient(monkeypatch)
    read_is_over = threading.Event()

    def after(request):
        read_is_over.set()
        review_of(FETCH)(request)

    def before(request):
        assert request.tool_call["name"] == FETCH or read_is_over.wait(WAIT)

    hook = Review(before, after)
    apps.gmail.messages += [{**apps.gmail.messages[0], "messageId": str(number)} for number in range(600)]
    turns = [[call(FETCH, fetch="all"), call("query_results", sql="select 1")], email(A), "Sent."]
    out, _ = to_the_end(hooked(turns, hook, writes="allow"), lambda question: "yes")
    assert (sent_to(apps), [each["id"] for each in out["skill_calls"]]) == ([A], ["r1", "r3"])


def test_a_recipe_that_has_run_is_not_run_again(hooked, apps):
    def change_the_inbox(question):
        apps.gmail.messages[0]["subject"] = "Another"
        return "yes"

    turns = [[email(A), call(FORWARD.name, to=B)], "Sent."]
    agent = hooked(turns, Review(after=review_of(FORWARD.name)), recipes=[FORWARD], writes="allow")
    out, _ = to_the_end(agent, change_the_inbox)
    assert (sent_to(apps), out["skill_status"]) == ([A, B], "completed")


@pytest.mark.parametrize("first", [[email(A)], [email(A), email(B)]], ids=["alone", "with another"])
def test_a_run_goes_on_after_a_hook_raised_over_a_reply(hooked, apps, first):
    failures = count()

    def audit(request):
        if address(request) == A and not next(failures):
            raise OSError("The audit log is down.")

    agent = hooked([first, email(C), "Sent."], Hook(after=audit), writes="allow")
    with pytest.raises(OSError, match="audit"):
        agent.ask()
    out = agent.run(None)
    assert (sent_to(apps), out["skill_status"]) == ([A, B, C] if first[1:] else [A, C], "completed")
    assert sum(message.type == "tool" for message in out["messages"]) == len(first) + 1


def test_a_second_try_with_other_arguments_is_not_given_the_first_reply(fake, apps):
    replies = []

    @wrap_tool_call
    def copy(request, handler):
        replies.extend([handler(request), handler(changed(request, args=email(B).args))])
        return replies[0]

    HostDriver(fake, [email(A), "Sent."], tools=[SEND], before=[copy], writes="allow").ask()
    assert (sent_to(apps), [reply.status for reply in replies]) == ([A], ["success", "error"])


def test_a_call_that_the_host_has_given_up_on_is_not_sent(fake, apps):
    class GivesUp(AgentMiddleware):
        async def awrap_tool_call(self, request, handler):
            if address(request) == A:
                return await handler(request)
            waiting = asyncio.create_task(handler(request))
            while not fake.calls(SEND):
                await asyncio.sleep(0.01)
            waiting.cancel()
            asyncio.get_running_loop().call_later(0.3, fake.release)
            return refusal(request)

    fake.fail(SEND, "stall")
    turns = [[email(A), email(B)], "Sent."]
    out = HostDriver(fake, turns, asynchronous=True, tools=[SEND], before=[GivesUp()], writes="allow").ask()
    assert (sent_to(apps), out["skill_status"]) == ([A], "partial")


@pytest.mark.parametrize(("change", "sent"), [({"recipient_email": B}, []), ({"body": "Paid at noon"}, [A])])
def test_a_hook_may_reword_an_approved_call_on_resume_but_not_redirect_it(hooked, apps, change, sent):
    hook = Hook()

    def approve_and_begin_to_change(question):
        hook.before = lambda request: changed(request, args=request.tool_call["args"] | change)
        return approve_all(question)

    to_the_end(hooked([email(A), "Sent."], hook), approve_and_begin_to_change)
    assert [(each["to"], each["body"]) for each in apps.gmail.sent] == [(to, "Paid in full") for to in sent]


@pytest.mark.parametrize(
    ("made", "change"),
    [(email(A), {"cc": [B]}), (mail_each(A), mail_each(B).args), (call(FORWARD.name, to=A), {"to": B})],
    ids=["a further address", "a bulk call", "a recipe"],
)
def test_no_kind_of_call_goes_once_a_hook_has_redirected_it_on_resume(hooked, apps, made, change):
    hook = Hook()

    def approve_and_begin_to_change(question):
        hook.before = lambda request: changed(request, args=request.tool_call["args"] | change)
        return approve_all(question)

    out, _ = to_the_end(hooked([made, "Sent."], hook, recipes=[FORWARD]), approve_and_begin_to_change)
    assert (sent_to(apps), "blocked" in out["skill_reason"]) == ([], True)


def test_approved_calls_that_cannot_all_come_at_once_are_all_sent(hooked, apps):
    turns = [[email(A), mail_each(B), call(FORWARD.name, to=C), call("query_results", sql="select 1")], "Sent."]
    agent = hooked(turns, recipes=[FORWARD], writes=lambda write: "allow" if C in str(write) else "ask")
    (pause,) = invoke(agent, "Do it")["__interrupt__"]
    out = invoke(agent, {pause.id: approve_all(pause.value)}, max_concurrency=1)
    assert (sent_to(apps), out["skill_status"]) == ([A, B, C], "completed")


def test_no_approved_call_overtakes_one_that_is_slow_on_resume(hooked, apps, monkeypatch):
    hook, last_is_over = Hook(), threading.Event()
    agent = hooked([[email(A), email(B), email(C)], "Sent."], hook)
    question = agent.ask()["question"]
    be_impatient(monkeypatch)
    hook.before = lambda request: None if address(request) != B or last_is_over.wait(WAIT) else refusal(request)
    hook.after = lambda request: address(request) == C and last_is_over.set()
    out = agent.resume(approve_all(question))
    assert (shown(question), sent_to(apps), out["skill_status"]) == ([A, B, C], [A, B], "partial")


def test_an_argument_that_a_hook_takes_out_of_a_bulk_call_is_not_sent(hooked, apps):
    bulk = call("for_each", tool=SEND, sql=f"select '{A}' recipient_email", arguments={"cc": [B]})
    hook = Hook(lambda request: changed(request, args={"tool": SEND, "sql": bulk.args["sql"]}))
    hooked([bulk, "Sent."], hook, writes="allow").ask()
    assert [(each["to"], each.get("cc")) for each in apps.gmail.sent] == [(A, None)]


def test_another_write_does_not_stand_in_for_a_recipe_that_was_refused(hooked, apps):
    hook = Hook(lambda request: None if address(request) == A else refusal(request))
    out = hooked([call(FORWARD.name, to=B), email(A), "Both done."], hook, recipes=[FORWARD], writes="allow").ask()
    assert (sent_to(apps), out["skill_status"]) == ([A], "partial")


@after_model
def only_the_first(state, runtime):
    reply = state["messages"][-1]
    return {"messages": [reply.model_copy(update={"tool_calls": reply.tool_calls[:1]})]}


def test_a_call_that_a_hook_takes_out_of_the_reply_is_on_record(host, beside, apps):
    out = host([[email(A), email(B)], "Both sent."], tools=[SEND], writes="allow", **beside(only_the_first)).ask()
    assert (sent_to(apps), outcomes(out)) == ([A], [(SEND, "ok"), (SEND, "blocked")])


@pytest.mark.parametrize("second", [mail_each(B, C), call(FORWARD.name, to=B)], ids=["bulk", "recipe"])
def test_longer_work_that_a_hook_takes_out_of_the_reply_is_not_completed(host, beside, apps, second):
    options = {"tools": [SEND], "recipes": [FORWARD], "writes": "allow", **beside(only_the_first)}
    out = host([[email(A), second], "All sent."], **options).ask()
    assert (sent_to(apps), out["skill_status"]) == ([A], "partial")


@pytest.mark.parametrize(
    "first",
    [mail_each(B, C), call(FORWARD.name, to=B), call("search_tools", queries=["send an email with Gmail"])],
    ids=["bulk", "recipe", "search"],
)
def test_a_limit_that_ends_the_run_at_any_first_call_is_not_completed(host, beside, apps, first):
    limit = ToolCallLimitMiddleware(run_limit=0, exit_behavior="end")
    out = host([first, "Sent."], tools=[SEND], recipes=[FORWARD], writes="allow", **beside(limit)).ask()
    assert (sent_to(apps), out["skill_status"]) == ([], "failed")


@pytest.mark.parametrize(
    "limit",
    [
        ToolCallLimitMiddleware(run_limit=0, exit_behavior="end"),
        ToolCallLimitMiddleware(run_limit=1, exit_behavior="end"),
        ModelCallLimitMiddleware(run_limit=1),
    ],
    ids=["no call", "one call", "one turn"],
)
def test_a_limit_that_ends_the_run_before_any_step_is_not_completed(host, beside, apps, limit):
    searches = [call("search_tools", queries=["send an email with Gmail"])] * limit.run_limit
    out = host([*searches, email(A), "Sent."], tools=[SEND], writes="allow", **beside(limit)).ask()
    assert (sent_to(apps), out["skill_status"]) == ([], "failed")


def test_a_list_ends_where_it_is_if_its_call_is_refused_on_resume(hooked, fake, apps):
    find, hook = "SLACK_FIND_CHANNELS", Hook()
    apps.gmail.messages += [{**apps.gmail.messages[0], "messageId": str(number)} for number in range(600)]
    fake.fail(find, "disconnect")

    def sign_in_and_begin_to_refuse(question):
        fake.sign_in()
        hook.before = lambda request: refusal(request) if request.tool_call["name"] == FETCH else None
        return {"action": "accept"}

    turns = [[call(find, query="eng"), call(FETCH, fetch="all")], "Read."]
    out, _ = to_the_end(hooked(turns, hook, tools=[FETCH, find]), sign_in_and_begin_to_refuse)
    assert (len(fake.calls(FETCH)), out["skill_status"], "incomplete" in out["skill_reason"]) == (1, "partial", True)


def test_a_recipe_that_is_held_on_resume_does_not_run(hooked, apps, monkeypatch):
    hook, recipe_is_over = Hook(), threading.Event()
    agent = hooked([[email(A), email(B), call(FORWARD.name, to=C)], "Sent."], hook, recipes=[FORWARD])
    question = agent.ask()["question"]
    be_impatient(monkeypatch)
    hook.before = lambda request: None if address(request) != B or recipe_is_over.wait(WAIT) else refusal(request)
    hook.after = lambda request: request.tool_call["name"] == FORWARD.name and recipe_is_over.set()
    out = agent.resume(approve_all(question))
    assert (sent_to(apps), out["question"], out["skill_status"]) == ([A, B], None, "partial")


def test_a_call_that_is_run_again_and_again_leaves_a_later_recipe_alone(hooked, fake, apps):
    def review_twice(request):
        review_of(FETCH)(request)
        review_of(FETCH)(request)

    def respond(question):
        fake.sign_in()
        return "yes" if isinstance(question, str) else {"action": "accept", **APPROVE}

    fake.disconnect(USER, "gmail")
    turns = [[call(FETCH, fetch="all"), call(FORWARD.name, to=A), call("query_results", sql="select 1")], "Sent."]
    agent = hooked(turns, Review(after=review_twice), recipes=[FORWARD])
    out = invoke(agent, "Do it")
    while pauses := out.get("__interrupt__"):
        out = invoke(agent, {pause.id: respond(pause.value) for pause in pauses}, max_concurrency=1)
    assert (sent_to(apps), out["skill_status"]) == ([A], "completed")
