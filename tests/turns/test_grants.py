"""Standing approvals, and a user's record of writes."""

import random
import time
from datetime import UTC, datetime, timedelta

import pytest
from langgraph.store.memory import InMemoryStore
from pydantic import ValidationError

from langchain_composio_skills import SetupError, UserRecord
from langchain_composio_skills.testing import FakeComposio, call
from langchain_composio_skills.writes import grants

from ..graph.harness import ACCEPT, APPROVE, REJECT, USER, Driver, HostDriver, email, outcomes
from ..recipes.samples import recipe, replaying
from .hosts import SEND, A, B, sent_to
from .samples import mail_each


def always(*vary, **more):
    return {"decisions": [{"type": "approve", "always": {"vary": list(vary), **more}}]}


@pytest.fixture
def store():
    return InMemoryStore()


@pytest.fixture
def record(store):
    return UserRecord(store, USER)


@pytest.fixture
def asks(fake, store):
    """Whether a write pauses, after an email to A was approved always, with any body."""
    agent = Driver(fake, [email(A), "Sent."], tools=[SEND], store=store)
    agent.ask()
    agent.resume(always("body"))

    def run(write, user=USER, **options):
        return bool(Driver(fake, [write, "Sent."], tools=[SEND], store=store, **options).ask(user=user)["question"])

    return run


def test_always_approves_later_writes_and_the_record_says_so(either, store, record, apps):
    agent = either([email(A), "Sent.", email(A, body="Again"), "Sent."], tools=[SEND], store=store)
    agent.ask()
    agent.resume(always("body"))
    assert (agent.ask(thread="t2")["skill_status"], sent_to(apps)) == ("completed", [A, A])
    assert [(w["allowed_by"], w["thread_id"]) for w in record.writes()] == [("grant", "t2"), ("approval", "t1")]


def test_anything_not_named_as_free_asks_again(asks, fake):
    assert not asks(email(A, body="Other words"))
    assert asks(email(B))
    assert asks(email(A, cc=[B]))
    assert asks(call(SEND, recipient_email=A, body="No subject"))
    assert asks(email(A), user="u2")
    assert asks(email(A), session_options={"auth_configs": {"gmail": "ac_other"}})
    fake.connect(USER, "gmail", "work")
    assert asks(email(A, account="work"))


def test_a_bulk_call_needs_every_row_covered(asks):
    def each(*addresses):
        return call("for_each", **mail_each(*addresses).args | {"arguments": {"subject": "Invoice", "body": "Hello"}})

    assert (asks(each(A, B)), asks(each(A))) == (True, False)


@pytest.mark.parametrize("writes", ["deny", "preview"])
def test_a_grant_only_turns_ask_into_allow(asks, apps, writes):
    assert (asks(email(A), writes=writes), sent_to(apps)) == (False, [A])


def test_a_grant_serves_a_recipe_with_nobody_there(asks, fake, store):
    job = replaying(recipe({"tool": SEND, "arguments": email(A, body="Daily").args}))
    assert Driver(fake, [], factory=job, store=store, interactive=False).run({})["skill_status"] == "completed"


def test_a_grant_expires_and_can_be_revoked(asks, record, store, monkeypatch):
    (grant,) = record.grants()
    assert (grant["vary"], grant["expires"] - grant["at"]) == (["body"], timedelta(days=30))
    with monkeypatch.context() as patch:
        patch.setattr(grants, "time", type("Later", (), {"time": lambda: time.time() + 31 * 86_400}))
        assert (asks(email(A)), record.grants()) == (True, [])
    with pytest.raises(SetupError, match="no standing approval"):
        UserRecord(store, "u2").revoke(grant["id"])
    record.revoke(grant["id"])
    assert asks(email(A))


def test_a_grant_that_is_revoked_during_a_sign_in_no_longer_counts(asks, fake, store, record):
    fake.fail(SEND, "disconnect")
    agent = Driver(fake, [email(A), "Sent."], tools=[SEND], store=store)
    assert agent.ask()["question"]["connections"]
    record.revoke(record.grants()[0]["id"])
    fake.sign_in()
    assert agent.resume(ACCEPT)["question"]["action_requests"]


def test_always_after_an_edit_is_for_the_edited_write(fake, store, record):
    agent = Driver(fake, [email(A), "Sent."], tools=[SEND], store=store)
    agent.ask()
    agent.resume({"decisions": [{"type": "edit", "edited_action": {"args": email(B).args}, "always": {}}]})
    assert record.grants()[0]["arguments"] == email(B).args


@pytest.mark.parametrize(
    ("write", "given", "words"),
    [
        (email(A), always("bodyy"), "has no argument bodyy. It has: "),
        (email(A), always(days=0), "greater than 0"),
        (email(A), always(day=1), "Extra inputs"),
        (mail_each(A, B), always("body"), "rows that differ only"),
        (mail_each(A, B), {"decisions": [always("recipient_email")["decisions"][0] | {"leave_out": [1]}]}, "leave_out"),
    ],
)
def test_a_bad_always_grants_nothing_and_the_question_stays(fake, store, record, apps, write, given, words):
    agent = Driver(fake, [write, "Sent."], tools=[SEND], store=store)
    agent.ask()
    with pytest.raises(ValidationError, match=words):
        agent.resume(given)
    assert (record.grants(), sent_to(apps), agent.resume(APPROVE)["skill_status"]) == ([], [], "completed")


def test_what_needs_a_store_is_refused_without_one(fake):
    agent = Driver(fake, [email(A)], tools=[SEND], store=None)
    agent.ask()
    with pytest.raises(ValidationError, match="always needs a store"):
        agent.resume(always())
    with pytest.raises(SetupError, match="needs the LangGraph store"):
        UserRecord(None, USER)


def test_the_record_lists_what_was_sent_and_nothing_else(fake, store, record):
    fake.fail(SEND, "refuse")
    fake.fail(SEND, "disconnect", after=1)
    agent = Driver(fake, [email(A), email(B), "Sent."], tools=[SEND], store=store, writes="allow")
    agent.ask()
    fake.sign_in()
    between = datetime.now(UTC)
    agent.resume(ACCEPT)
    assert [(w["arguments"]["recipient_email"], w["outcome"]) for w in record.writes()] == [(B, "ok"), (A, "failed")]
    assert [write["allowed_by"] for write in record.writes(since=between)] == ["policy"]
    assert UserRecord(store, "u2").writes() == []


@pytest.mark.parametrize("happened", [True, False])
def test_a_retry_follows_what_was_settled(either, fake, store, record, happened):
    fake.fail(SEND, "drop")
    agent = either([email(A), "Unsure.", email(A), "Sent."], tools=[SEND], store=store, writes="allow")
    agent.ask(skill_task_id="job")
    (write,) = record.writes()
    with pytest.raises(SetupError, match="no write with the id"):
        UserRecord(store, "u2").settle(write["id"], happened=happened)
    record.settle(write["id"], happened=happened)
    with pytest.raises(SetupError, match="not in doubt"):
        record.settle(write["id"], happened=not happened)
    assert agent.ask(skill_task_id="job", thread="t2")["skill_status"] == "completed"
    assert (len(fake.calls(SEND)), record.writes()[-1]["outcome"]) == ((1, "ok") if happened else (2, "failed"))


def test_a_paused_task_learns_that_its_doubt_was_settled(either, fake, store, record):
    fake.fail(SEND, "drop")
    agent = either([email(A), email(A), "Sent."], tools=[SEND], store=store, writes="allow")
    assert agent.ask()["question"]["type"] == "outcome_unknown"
    record.settle(record.writes()[0]["id"], happened=True)
    out = agent.resume({"action": "resend"})
    assert (len(fake.calls(SEND)), out["skill_status"], outcomes(out)[0]) == (1, "completed", (SEND, "ok"))


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 12))])
def test_no_write_goes_unless_it_is_allowed_approved_or_granted(seed, monkeypatch):
    """Random grants, calls, policies, revocations and waits, against a reference that keeps its own list of grants."""
    rng, fake, store, now = random.Random(seed), FakeComposio(emails=0), InMemoryStore(), [time.time()]
    monkeypatch.setattr(grants, "time", type("Clock", (), {"time": lambda: now[0]}))
    choices = {"recipient_email": [A, B], "body": ["one", "two"], "subject": ["s", None], "cc": [None, None, [B]]}
    given, rules, script = {"u1": [], "u2": []}, {}, []

    def policy(write):
        return rules[write["arguments"]["recipient_email"]]

    def is_covered(user, row):
        live = [(fixed, vary) for fixed, vary, ends in given[user] if ends > now[0]]
        return any(all(row.get(name) == fixed.get(name) for name in choices.keys() - vary) for fixed, vary in live)

    options = {"tools": [SEND], "store": store, "writes": policy}
    agents = [kind(fake, lambda _: script.pop(0), **options) for kind in (Driver, HostDriver)]
    for turn in range(16):
        user, agent = rng.choice(["u1", "u1", "u2"]), rng.choice(agents)
        rules |= {address: rng.choice(["ask"] * 6 + ["allow", "deny"]) for address in (A, B)}
        now[0] += rng.choice([0, 0, 0, 2 * 86_400])
        if rng.random() < 0.1:
            given[user].clear()
            for grant in UserRecord(store, user).grants():
                UserRecord(store, user).revoke(grant["id"])
        drawn = {name: value for name, values in choices.items() if (value := rng.choice(values))}
        rows, script[:] = [drawn], [call(SEND, **drawn), "Done."]
        if rng.random() < 0.25:
            rows = [drawn | {"recipient_email": address} for address in (A, B)]
            script[0] = call("for_each", **mail_each(A, B).args | {"arguments": drawn})
        before, verdicts = len(fake.calls(SEND)), [rules[row["recipient_email"]] for row in rows]
        goes = "deny" not in verdicts
        must_ask = goes and any(v == "ask" and not is_covered(user, row) for v, row in zip(verdicts, rows, strict=True))
        assert bool(agent.ask(user=user, thread=str(turn))["question"]) == must_ask
        if must_ask:
            assert len(fake.calls(SEND)) == before
            vary = {*rng.sample(sorted(choices), rng.randint(0, 3)), *["recipient_email"] * (len(rows) > 1)}
            reply = rng.choice([APPROVE, REJECT, *[always(*vary, days=3)] * 3])
            given[user] += [(drawn, vary, now[0] + 3 * 86_400)] if "always" in reply["decisions"][0] else []
            goes = reply is not REJECT
            agent.resume(reply, thread=str(turn))
        assert fake.calls(SEND)[before:] == (rows if goes else [])


@pytest.mark.parametrize(("option", "value"), [("session_options", {}), ("pitfalls", {}), ("writes", "ask")])
def test_after_a_resume_that_raised_it_is_the_next_answer_that_counts(either, store, record, apps, option, value):
    down = []

    def function(*_):
        if down:
            raise ConnectionError
        return value

    agent = either([email(A), "Fine."], tools=[SEND], store=store, **{option: function})
    agent.ask()
    down.append(True)
    with pytest.raises(ConnectionError):
        agent.resume(always())
    down.clear()
    assert (outcomes(agent.resume(REJECT)), sent_to(apps), record.grants()) == ([(SEND, "rejected")], [], [])


@pytest.mark.parametrize("change", [{"toolkits": ["slack"]}, {"auth_configs": {"gmail": "ac_other"}}], ids=str)
def test_an_approval_for_an_account_that_has_changed_sends_and_grants_nothing(fake, store, record, apps, change):
    options = {}
    agent = Driver(fake, [email(A), "Sent."], tools=[SEND], store=store, session_options=lambda *_: options)
    agent.ask()
    options |= change
    assert (bool(agent.resume(always())["question"]), sent_to(apps), record.grants()) == (
        "auth_configs" in change,
        [],
        [],
    )


def test_a_policy_cannot_change_what_is_sent(fake):
    def policy(write):
        return write["arguments"].pop("body") and "allow"

    Driver(fake, [email(A), "Sent."], tools=[SEND], writes=policy).ask()
    assert fake.calls(SEND) == [email(A).args]
