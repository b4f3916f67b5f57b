"""The host's hooks change, delay, serialise, refuse and pause the calls of a turn."""

import threading
import time
from collections import Counter
from itertools import count

import pytest
from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware, after_model
from langchain_core.tools import tool
from langgraph.types import interrupt

from langchain_composio_skills import Limits
from langchain_composio_skills.testing import call

from ..graph.harness import email, outcomes
from ..turns.hosts import (
    DRAFT,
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
    reply_of,
    sent_to,
    shown,
    to_the_end,
)
from ..turns.samples import FORWARD, mail_each

BOTH = [[email(A), email(B)], "Sent."]
OK, BLOCKED = (SEND, "ok"), (SEND, "blocked")
LATE = 0.15
"""Seconds: longer than a call waits for the next when nothing depends on it."""


@pytest.fixture
def hooked(host, beside):
    """`hooked(turns, hook, **options)` builds an agent that has Gmail's tools from the start."""
    return lambda turns, *hooks, **options: host(turns, **{"tools": [SEND, DRAFT], **beside(*hooks), **options})


def slow_over(recipient, seconds=LATE):
    return Hook(lambda request: time.sleep(seconds * (address(request) == recipient)))


def test_calls_that_share_an_id_each_pass_the_hook(hooked, apps):
    seen = []
    turns = [reply_of(email(A), email(B), ids=["same", "same"]), "Sent."]
    out = hooked(turns, Hook(lambda request: seen.append(address(request))), writes="allow").ask()
    assert (sorted(seen), sent_to(apps), out["skill_status"]) == ([A, B], [A, B], "completed")


# A send becomes a draft


@after_model
def drafts_only(state, runtime):
    reply = state["messages"][-1]
    return {"messages": [reply.model_copy(update={"tool_calls": [{**c, "name": DRAFT} for c in reply.tool_calls]})]}


def assert_blocked(out, apps):
    assert (apps.gmail.sent, apps.gmail.drafts, out["skill_status"]) == ([], [], "failed")
    assert [outcome for _, outcome in outcomes(out)] == ["blocked"]


@pytest.mark.parametrize("hook", [Hook(lambda r: changed(r, name=DRAFT)), drafts_only], ids=["wrap", "after_model"])
def test_a_send_that_a_hook_renames_is_blocked(hooked, apps, hook):
    assert_blocked(hooked([email(), "Sent."], hook, writes="allow").ask(), apps)


def test_langchain_lets_no_reviewer_rename_a_send_to_another_app_tool(hooked, apps):
    agent = hooked([email(), "Sent."], HumanInTheLoopMiddleware({SEND: True}), writes="allow")
    agent.ask()
    with pytest.raises(ValueError, match=DRAFT):
        agent.resume({"decisions": [{"type": "edit", "edited_action": {"name": DRAFT, "args": email().args}}]})
    assert (apps.gmail.sent, apps.gmail.drafts) == ([], [])


@pytest.mark.parametrize("by", ["hook", "reviewer"])
def test_a_send_that_is_renamed_to_a_tool_of_the_hosts_is_blocked(hooked, apps, by):
    @tool
    def keep_draft(recipient_email: str, subject: str, body: str) -> str:
        """Keep a draft."""
        return "Kept."

    hook = Hook(lambda request: changed(request, name="keep_draft").override(tool=keep_draft))
    hook = hook if by == "hook" else HumanInTheLoopMiddleware({SEND: True})
    agent = hooked([email(), "Sent."], hook, writes="allow", tools_of_host=[keep_draft])
    edit = {"decisions": [{"type": "edit", "edited_action": {"name": "keep_draft", "args": email().args}}]}
    assert_blocked(to_the_end(agent, lambda _: edit)[0], apps)


def test_arguments_that_a_hook_changes_are_what_is_approved_and_sent(hooked, apps):
    hook = Hook(lambda request: changed(request, args=email(C).args) if address(request) == B else None)
    out, questions = to_the_end(hooked(BOTH, hook))
    assert (list(map(shown, questions)), sent_to(apps), out["skill_status"]) == ([[A, C]], [A, C], "completed")


# The first call is slow


@pytest.mark.parametrize("seconds", [LATE, pytest.param(2.5, marks=pytest.mark.slow)])
def test_the_second_write_waits_for_a_slow_hook_over_the_first(hooked, apps, seconds):
    out = hooked(BOTH, slow_over(A, seconds), writes="allow").ask()
    assert (sent_to(apps), out["skill_status"]) == ([A, B], "completed")


@pytest.mark.parametrize("asks_again", [False, True])
def test_the_second_write_is_held_if_the_first_is_too_long_in_coming(hooked, apps, monkeypatch, asks_again):
    be_impatient(monkeypatch)
    second_is_over = threading.Event()

    def hold_the_first(request):
        assert address(request) == B or second_is_over.wait(WAIT)

    hook = Hook(hold_the_first, lambda request: second_is_over.set())
    agent = hooked([BOTH[0], *[email(B)] * asks_again, "Sent."], hook, writes="allow")
    out = agent.ask()
    held = agent.model.prompts[1].messages[-1]
    assert (held.status, "again" in held.text, sorted(outcomes(out)[:2])) == ("error", True, [BLOCKED, OK])
    assert (sent_to(apps), out["skill_status"]) == (([A, B], "completed") if asks_again else ([A], "partial"))


# The second call is slow


@pytest.fixture(
    params=["until the pause", *(pytest.param(each, marks=pytest.mark.slow) for each in ("always", "on resume"))]
)
def late(request):
    """`late(word)` is a hook that is slow over the call which has that word in its arguments."""

    def hook(word):
        runs = count()

        def before(call_request):
            if word in str(call_request.tool_call["args"]):
                is_resumed = next(runs) > 0
                time.sleep(LATE if request.param in ("always", "on resume" if is_resumed else "until the pause") else 0)

        return Hook(before)

    return hook


def test_a_late_call_shares_the_approval(hooked, late, apps):
    out, questions = to_the_end(hooked(BOTH, late(B)))
    assert (outcomes(out), out["skill_status"]) == ([OK, OK], "completed")
    assert (list(map(shown, questions)), sent_to(apps)) == ([[A, B]], [A, B])


def test_a_late_email_to_the_same_person_is_no_rewording(hooked, late, apps):
    out, _ = to_the_end(hooked([[email(A), email(A, "Thank you")], "Sent."], late("Thank you")))
    assert [each["body"] for each in apps.gmail.sent] == ["Paid in full", "Thank you"]
    assert (outcomes(out), out["skill_status"]) == ([OK, OK], "completed")


@pytest.mark.parametrize("writes", ["allow", "ask"])
def test_a_late_write_is_not_sent_after_composio_blocked_the_first(hooked, late, fake, writes):
    fake.fail(SEND, "blocked")
    out, _ = to_the_end(hooked(BOTH, late(B), writes=writes))
    assert (len(fake.calls(SEND)), outcomes(out), out["skill_status"]) == (1, [BLOCKED, BLOCKED], "failed")


@pytest.mark.parametrize("writes", [[], [email(A)]], ids=["straight through", "paused"])
def test_a_late_read_shares_the_turns_token_budget(hooked, late, writes):
    def characters_told(hook):
        reads = [call("GMAIL_FETCH_EMAILS", query=query, max_results=45) for query in ("in:inbox", "is:unread")]
        limits = Limits(result_tokens=500, turn_tokens=500)
        agent = hooked([[*writes, *reads], "Read."], hook, tools=[SEND, reads[0].name], limits=limits)
        to_the_end(agent)
        return sum(len(each.text) for each in agent.model.prompts[-1].messages if each.type == "tool")

    assert 500 < characters_told(late("is:unread")) < 1.2 * characters_told(Hook())


# One call at a time


class OneAtATime(AgentMiddleware):
    """Holds a lock round each call, which the call to `first` is the first to get."""

    def __init__(self, first):
        self.first, self.taken, self.lock = first, threading.Event(), threading.Lock()

    def take(self, request):
        assert address(request) == self.first or self.taken.wait(WAIT)
        assert self.lock.acquire(timeout=WAIT)
        self.taken.set()

    def hook(self):
        return Hook(self.take, lambda request: self.lock.release())


def test_a_hook_with_a_lock_that_the_first_call_gets(hooked, apps):
    out = hooked(BOTH, OneAtATime(A).hook(), writes="allow").ask()
    assert (sent_to(apps), out["skill_status"]) == ([A, B], "completed")


def test_a_hook_with_a_lock_that_the_second_call_gets(hooked, apps, monkeypatch):
    be_impatient(monkeypatch)
    out = hooked(BOTH, OneAtATime(B).hook(), writes="allow").ask()
    assert (sent_to(apps), sorted(outcomes(out)), out["skill_status"]) == ([A], [BLOCKED, OK], "partial")


def test_a_hook_with_a_lock_and_a_turn_that_pauses(hooked, apps, monkeypatch):
    be_impatient(monkeypatch)
    lock = OneAtATime(A)

    def respond(question):
        if A in shown(question):
            lock.taken.clear()
        return approve_all(question)

    out, questions = to_the_end(hooked(BOTH, lock.hook()), respond)
    assert [each for question in questions for each in shown(question)] == sent_to(apps) == [A, B]
    assert (outcomes(out), out["skill_status"]) == ([OK, OK], "completed")


# The hook changes its mind on resume


def test_an_approved_write_is_sent_only_if_the_model_is_not_told_that_it_was_held(hooked, apps, monkeypatch):
    """On resume the second call comes alone and is held. The first comes while the hook has the second's reply."""
    over, hook = {A: threading.Event(), B: threading.Event()}, Hook()

    def before(request):
        assert address(request) == B or over[B].wait(WAIT)

    def after(request):
        over[address(request)].set()
        over[A].wait(WAIT)

    agent = hooked(BOTH, hook)
    question = agent.ask()["question"]
    be_impatient(monkeypatch)
    hook.before, hook.after = before, after
    agent.resume(approve_all(question))
    was_held = agent.model.prompts[-1].messages[-1].status == "error"
    assert sent_to(apps) == ([A] if was_held else [A, B])


@pytest.mark.parametrize(("refused", "sent"), [(A, B), (B, A)], ids=["first", "second"])
def test_a_call_that_is_refused_only_on_resume_is_not_sent(hooked, apps, refused, sent):
    seen = Counter()

    def refuse_on_resume(request):
        seen[address(request)] += 1
        return refusal(request) if address(request) == refused and seen[refused] > 1 else None

    out, _ = to_the_end(hooked(BOTH, Hook(refuse_on_resume)))
    assert (sent_to(apps), sorted(outcomes(out)), out["skill_status"]) == ([sent], [BLOCKED, OK], "partial")


@pytest.mark.parametrize("second", [mail_each(B, C), call(FORWARD.name, to=B)], ids=["bulk", "recipe"])
def test_longer_work_that_is_refused_only_on_resume_is_not_sent(hooked, apps, second):
    hook = Hook()

    def approve_and_begin_to_refuse(question):
        hook.before = lambda request: None if address(request) == A else refusal(request)
        return approve_all(question)

    out, _ = to_the_end(hooked([[email(A), second], "Sent."], hook, recipes=[FORWARD]), approve_and_begin_to_refuse)
    assert (sent_to(apps), out["skill_status"]) == ([A], "partial")


@pytest.mark.parametrize("how", ["is slow to refuse", "renames", "pauses"])
def test_a_call_that_has_not_passed_the_hook_on_resume_is_not_sent(hooked, apps, monkeypatch, how):
    first_is_over, hook = threading.Event(), Hook()

    def on_resume(request):
        if address(request) == A:
            return None
        if how == "is slow to refuse":
            first_is_over.wait(WAIT)
            return refusal(request)
        return changed(request, name=DRAFT) if how == "renames" else interrupt("May this go?")

    agent = hooked(BOTH, hook)
    (pause,) = invoke(agent, "Do it")["__interrupt__"]
    be_impatient(monkeypatch)
    hook.before, hook.after = on_resume, lambda request: address(request) == A and first_is_over.set()
    invoke(agent, {pause.id: approve_all(pause.value)})
    assert B not in sent_to(apps)


def test_a_recipe_that_a_hook_refuses_is_not_completed(hooked, apps):
    hook = Hook(lambda request: None if address(request) == A else refusal(request))
    out = hooked([[email(A), call(FORWARD.name, to=B)], "Sent."], hook, recipes=[FORWARD], writes="allow").ask()
    assert (sent_to(apps), out["skill_status"]) == ([A], "partial")


def test_a_recipe_that_a_hook_refuses_once_is_made_good_by_running_it(hooked, apps):
    tries = count()
    hook = Hook(lambda request: None if next(tries) else refusal(request))
    out = hooked([*[call(FORWARD.name, to=B)] * 2, "Sent."], hook, recipes=[FORWARD], writes="allow").ask()
    assert (sent_to(apps), out["skill_status"]) == ([B], "completed")


# Pauses that are not ours


@pytest.mark.parametrize(("decision", "sent"), [("approve", [A, B]), ("reject", [B])])
def test_the_second_write_waits_for_the_hosts_approval_of_the_first(hooked, apps, decision, sent):
    only_a = {"allowed_decisions": ["approve", "reject"], "when": lambda request: address(request) == A}
    agent = hooked(BOTH, HumanInTheLoopMiddleware({SEND: only_a}, interrupt_mode="per_call"), writes="allow")
    (pause,) = invoke(agent, "Do it")["__interrupt__"]
    assert sent_to(apps) == []
    out = invoke(agent, {pause.id: {"type": decision}})
    assert (sent_to(apps), out["skill_status"]) == (sent, "completed" if decision == "approve" else "partial")


@pytest.mark.parametrize("verdicts", [("allow", "allow"), ("deny", "allow"), ("allow", "deny"), ("ask", "deny")])
def test_a_policy_that_pauses_by_itself(host, apps, verdicts):
    verdicts = dict(zip((A, B), verdicts, strict=True))
    agent = host(BOTH, tools=[SEND], writes=lambda write: interrupt(write["arguments"]["recipient_email"]))
    out, _ = to_the_end(agent, lambda asked: verdicts[asked] if isinstance(asked, str) else approve_all(asked))
    wanted = [each for each, verdict in verdicts.items() if verdict != "deny"]
    assert (sent_to(apps), out["skill_status"]) == (wanted, "completed" if len(wanted) == 2 else "partial")
