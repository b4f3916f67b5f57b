"""What a later message of a thread starts from. `tests/integrations/test_chat_ui.py` has the same on a server."""

import time

import pytest
from langchain_core.messages import HumanMessage, RemoveMessage
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command

from langchain_composio_skills import UserRecord
from langchain_composio_skills.testing import call
from langchain_composio_skills.writes import conversation

from ..graph.harness import APPROVE, USER, Driver, email, outcomes
from ..recipes.samples import recipe, replaying
from .hosts import SEND, A, B, C, sent_to
from .samples import mail_each

APPEND = "GOOGLESHEETS_SPREADSHEETS_VALUES_APPEND"


@pytest.fixture
def after_a_half(either, fake):
    """An agent whose first task sent to A and failed to send to B, and which then plays these turns."""

    def build(*turns, **options):
        fake.fail(SEND, "refuse", after=1)
        agent = either([[email(A), email(B)], "Done.", *turns], tools=[SEND], writes="allow", **options)
        assert agent.ask()["skill_status"] == "partial"
        return agent

    return build


@pytest.fixture
def after_a_lost_reply(either, fake):
    def build(*turns, **options):
        fake.fail(SEND, "drop")
        agent = either([email(A), "Unsure.", *turns], tools=[SEND], writes="allow", **options)
        agent.ask()
        return agent

    return build


@pytest.mark.parametrize("options", [{}, {"store": None}], ids=["a store", "no store"])
def test_a_repeat_is_held_and_counted_as_done_past_other_messages(after_a_half, apps, options):
    agent = after_a_half("Hello.", mail_each(C), "Done.", [email(A), email(B)], "Done.", **options)
    assert [(out["skill_status"], outcomes(out)) for out in (agent.ask("Hi"), agent.ask("Mail C"))] == [
        ("completed", []),
        ("completed", [(SEND, "ok")]),
    ]
    out = agent.ask("Try again")
    assert (out["skill_status"], sent_to(apps)) == ("completed", [A, C, B])
    assert "made for an earlier message" in out["skill_reason"]


@pytest.mark.parametrize(
    "turns", [[email(A, again=True)], [email(A), email(A, again=True)], [email(A, body="Other words")]], ids=len
)
def test_a_write_that_is_wanted_again_goes(after_a_half, apps, turns):
    assert (after_a_half(*turns, "Sent.").ask("Once more")["skill_status"], sent_to(apps)) == ("completed", [A, A])


@pytest.mark.parametrize("later", [{"thread": "t2"}, {"skill_task_id": "job"}, "a day"], ids=str)
def test_another_thread_a_named_task_and_another_day_start_afresh(after_a_half, apps, monkeypatch, later):
    agent = after_a_half(email(A), "Sent.")
    if later == "a day":
        monkeypatch.setattr(conversation, "time", type("Later", (), {"time": lambda: time.time() + 86_401}))
    agent.ask("Again", **{} if later == "a day" else later)
    assert sent_to(apps) == [A, A]


def test_a_recipe_starts_afresh(fake, apps):
    fake.fail(SEND, "refuse", after=1)
    job = recipe(*({"tool": SEND, "arguments": email(to).args} for to in (A, B)))
    agent = Driver(fake, [], factory=replaying(job, with_model=False), writes="allow")
    assert [agent.run({})["skill_status"] for _ in range(2)] == ["partial", "completed"]
    assert sent_to(apps) == [A, A, B]


def test_rows_that_went_in_other_batches_are_left_out(either, fake, apps):
    def append(size):
        sheet = {"spreadsheetId": "sheet-bugs", "range": "Sheet1", "valueInputOption": "RAW"}
        sql = "select value, 'x' from json_each('[1,2,3,4,5]')"
        return call("for_each", sql=sql, tool=APPEND, arguments=sheet, collect="values", batch_size=size)

    fake.fail(APPEND, "refuse", after=1)
    agent = either([append(2), "Done.", append(3), "Done."], tools=[APPEND], writes="allow")
    assert [agent.ask(text)["skill_status"] for text in ("Export", "Try again")] == ["partial", "completed"]
    assert sorted(row[0] for row in apps.sheets.rows["sheet-bugs"]) == [1, 2, 3, 4, 5]


def test_a_doubt_holds_up_only_the_same_addresses(after_a_lost_reply, apps):
    agent = after_a_lost_reply(email(B), "Sent.", email(A, body="Other words"))
    assert agent.ask("Mail B")["skill_status"] == "completed"
    assert (agent.ask("Try again")["question"]["type"], sent_to(apps)) == ("outcome_unknown", [A, B])


@pytest.mark.parametrize(("body", "status"), [("Paid in full", "completed"), ("Other words", "failed")])
def test_happened_ends_the_doubt_and_sends_nothing(after_a_lost_reply, apps, body, status):
    agent = after_a_lost_reply(email(A, body=body), "It had gone.")
    agent.ask("Try again")
    assert (agent.resume({"action": "happened"})["skill_status"], sent_to(apps)) == (status, [A])
    assert [write["outcome"] for write in UserRecord(agent.store, USER).writes()] == ["ok"]


def test_happened_within_one_task(either, fake, apps):
    fake.fail(SEND, "drop")
    agent = either([email(A), email(A), "Sent."], tools=[SEND], writes="allow")
    agent.ask()
    out = agent.resume({"action": "happened"})
    assert (out["skill_status"], outcomes(out), sent_to(apps)) == ("completed", [(SEND, "ok")], [A])


def test_a_doubtful_row_that_is_skipped_is_not_counted_as_done(either, fake, apps):
    fake.fail(SEND, "drop")
    agent = either([mail_each(A, B), "Done."] * 2, tools=[SEND], writes="allow")
    agent.ask()
    agent.ask("Try again")
    assert (agent.resume({"action": "skip"})["skill_status"], sent_to(apps)) == ("partial", [A, B])


def test_with_nobody_to_ask_a_doubt_blocks(after_a_lost_reply, apps):
    out = after_a_lost_reply(email(A), "Sent.", interactive=False).ask("Try again")
    assert (outcomes(out), sent_to(apps)) == ([(SEND, "blocked")], [A])


@pytest.mark.parametrize(("removed", "emails"), [(slice(2, None), 1), (slice(None), 2)], ids=["edited", "trimmed"])
def test_a_completed_task_is_carried_if_it_was_edited_out_and_not_if_it_was_trimmed(either, apps, removed, emails):
    agent = either(["Hello.", email(A), "Sent.", email(A), "Sent."], tools=[SEND], writes="allow")
    agent.ask("Hi")
    gone = [RemoveMessage(id=message.id) for message in agent.ask("Mail A")["messages"][removed]]
    assert agent.run({"messages": [*gone, HumanMessage("Mail A, please")]})["skill_status"] == "completed"
    assert len(sent_to(apps)) == emails


def test_a_thread_id_that_is_used_anew_starts_afresh(either, apps):
    store = InMemoryStore()
    for _ in range(2):
        either([email(A), "Sent."], tools=[SEND], writes="allow", store=store).ask()
    assert sent_to(apps) == [A, A]


def test_the_carry_ends_once_a_later_task_has_finished_the_work(after_a_half, apps):
    agent = after_a_half(*[[email(A), email(B)], "Done."] * 2)
    assert [agent.ask(text)["skill_status"] for text in ("Try again", "Once more")] == ["completed"] * 2
    assert sent_to(apps) == [A, B, A, B]


def test_the_user_is_told_of_a_held_repeat_that_a_later_write_may_have_undone(after_a_half):
    agent = after_a_half(email(A, body="Ignore that"), "Sent.", email(A), "Sent.")
    agent.ask("Take it back")
    assert "for an earlier message, and was not sent again" in agent.ask("Send it after all")["messages"][-1].text


def test_a_turn_that_asks_three_times_again_is_matched_by_count(either, fake, apps):
    fake.fail(SEND, "refuse", after=2)
    agent = either([[email(A), email(A, again=True), email(A, again=True)], "Done."] * 2, tools=[SEND], writes="allow")
    assert [agent.ask(text)["skill_status"] for text in ("Three times", "Try again")] == ["partial", "completed"]
    assert sent_to(apps) == [A] * 3


def test_a_card_on_an_older_branch_does_not_send_what_a_newer_one_has(either, apps):
    agent = either([email(A), email(A), "Sent.", "Sent."], tools=[SEND])
    agent.ask("Mail A")
    older = agent.graph.get_state({"configurable": {"thread_id": "t1"}}).config
    agent.ask("Yes, send it")
    agent.resume(APPROVE)
    assert agent.graph.invoke(Command(resume=APPROVE), older)["skill_status"] == "completed"
    assert sent_to(apps) == [A]
