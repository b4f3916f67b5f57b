"""Two writes are the same only if tool, account and arguments are equal. A repeat is held, unless it is meant."""

from contextlib import suppress

import pytest
from langchain_core.messages import HumanMessage

from langchain_composio_skills.testing import call

from ..graph.harness import APPROVE, FIND, SEARCH_SEND, SEARCH_SLACK, USER, email, outcomes, post
from .desk import NOTE, NOTES, SEARCH_DESK, UPDATE, get, note, note_batches, note_each, set_state

CLOSE, REOPEN, CLOSE_AGAIN = set_state("closed"), set_state("open"), set_state("closed", again=True)
COFFEE, ANOTHER_COFFEE = note("coffee"), note("coffee", again=True)


def test_ids_that_differ_in_case_are_two_writes(play, desk):
    out = play(call("DESK_DELETE_TICKET", id="aB3x"), call("DESK_DELETE_TICKET", id="ab3X"))
    assert (out["skill_status"], list(desk.tickets)) == ("completed", ["1"])


def test_a_channel_and_a_person_of_one_name_are_two_writes(drive, fake):
    fake.add_tool("SLACK_SEND_MESSAGE", lambda given: {"ok": True, "channel": given["channel"]})
    drive([SEARCH_SLACK, FIND, post(channel="#ops"), post(channel="@ops"), "Posted."], writes="allow").ask()
    assert [sent["channel"] for sent in fake.calls("SLACK_SEND_MESSAGE")] == ["#ops", "@ops"]


def test_a_write_to_the_id_that_the_last_one_returned_is_another_write(play, fake):
    fake.add_tool("DESK_DELETE_TICKET", lambda given: {"id": given["id"] + "-parent"})
    play(call("DESK_DELETE_TICKET", id="1"), call("DESK_DELETE_TICKET", id="1-parent"))
    assert [sent["id"] for sent in fake.calls("DESK_DELETE_TICKET")] == ["1", "1-parent"]


def test_the_same_email_from_two_accounts_is_two_writes(drive, fake):
    for account in ("work", "home"):
        fake.connect(USER, "gmail", account)
    out = drive(
        [SEARCH_SEND, *[email(account=each) for each in ("work", "home", "home")], "Sent."], writes="allow"
    ).ask()
    assert (len(fake.calls("GMAIL_SEND_EMAIL")), out["skill_status"]) == (2, "completed")


@pytest.mark.parametrize("in_one_turn", [False, True])
@pytest.mark.parametrize(
    ("calls", "state", "status"),
    [
        pytest.param([CLOSE, REOPEN, CLOSE], "open", "partial", id="held"),
        pytest.param([CLOSE, REOPEN, CLOSE_AGAIN], "closed", "completed", id="meant"),
        pytest.param([CLOSE, REOPEN, CLOSE, CLOSE_AGAIN], "closed", "completed", id="held, then meant"),
        pytest.param([CLOSE, get(), CLOSE], "closed", "completed", id="only a read between"),
        pytest.param([CLOSE, set_state("open", "9"), CLOSE], "closed", "partial", id="only a failure between"),
        pytest.param([CLOSE, CLOSE, REOPEN], "open", "completed", id="the other write comes after"),
    ],
)
def test_close_reopen_close(play, desk, calls, state, status, in_one_turn):
    out = play(calls) if in_one_turn else play(*calls)
    assert (desk.tickets["1"]["state"], out["skill_status"]) == (state, status)
    assert ("may have been meant" in (out["skill_reason"] or "")) == (calls == [CLOSE, REOPEN, CLOSE])


@pytest.mark.parametrize("turns", [[COFFEE, COFFEE], [[COFFEE, COFFEE]], [note_each("coffee", "coffee")]])
def test_a_second_coffee_is_held_and_said(drive, desk, turns):
    agent = drive([SEARCH_DESK, *turns, "Logged."], writes="allow")
    out = agent.ask()
    assert (desk.notes, outcomes(out), out["skill_status"]) == (["coffee"], [(NOTE, "ok")], "completed")
    assert "again=true" in agent.told
    assert "repeated" in out["skill_reason"]


@pytest.mark.parametrize(
    "turns",
    [
        [COFFEE, ANOTHER_COFFEE],
        [[COFFEE, ANOTHER_COFFEE]],
        [COFFEE, COFFEE, ANOTHER_COFFEE],
        [ANOTHER_COFFEE, ANOTHER_COFFEE, COFFEE],
        [note_each("coffee", "coffee", again=True)],
        [note_each("coffee", "coffee"), ANOTHER_COFFEE],
    ],
)
def test_a_second_coffee_is_sent_with_again(play, fake, desk, turns):
    assert (play(*turns)["skill_status"], fake.calls(NOTE)) == ("completed", [{"text": "coffee"}] * 2)


def test_a_write_that_is_meant_again_is_approved_again(drive, desk):
    agent = drive([SEARCH_DESK, COFFEE, ANOTHER_COFFEE, "Logged."])
    agent.ask()
    assert (bool(agent.resume(APPROVE)["question"]), len(desk.notes)) == (True, 1)
    assert (agent.resume(APPROVE)["skill_status"], len(desk.notes)) == ("completed", 2)


@pytest.mark.parametrize(("retry", "count", "status"), [(COFFEE, 1, "partial"), (ANOTHER_COFFEE, 2, "completed")])
def test_the_first_coffee_does_not_make_up_for_a_second_that_failed(play, fake, desk, retry, count, status):
    fake.fail(NOTE, "refuse", after=1)
    assert (play(COFFEE, ANOTHER_COFFEE, retry)["skill_status"], len(desk.notes)) == (status, count)


def test_again_does_not_pass_a_write_that_may_have_happened(play, fake, desk):
    fake.fail(NOTE, "drop")
    out = play(COFFEE, ANOTHER_COFFEE, interactive=False)
    assert (outcomes(out), desk.notes) == ([(NOTE, "unknown"), (NOTE, "blocked")], ["coffee"])


# Rows gathered by `collect`


def test_six_equal_rows_in_batches_of_two_are_six(play, desk):
    assert (play(note_batches(*"x" * 6))["skill_status"], desk.notes) == ("completed", ["x"] * 6)


@pytest.mark.parametrize(("again", "count"), [(False, 6), (True, 12)])
def test_the_same_collect_call_is_a_repeat(play, desk, again, count):
    out = play(note_batches(*"x" * 6), note_batches(*"x" * 6, again=again))
    assert (out["skill_status"], len(desk.notes)) == ("completed", count)


@pytest.mark.parametrize("failing", [0, 1, 2])
@pytest.mark.parametrize(
    ("retry", "count", "status"),
    [
        pytest.param([], 4, "partial", id="none"),
        pytest.param([note_batches(*"x" * 6)], 6, "completed", id="the same call"),
        pytest.param([note_batches(*"x" * 6, size=3)], 6, "completed", id="other batches"),
        pytest.param([note_batches(*"x" * 6, size=5)], 6, "completed", id="smaller remainders"),
        pytest.param([note_batches(*"xx", again=True)] * 2, 6, "completed", id="only what is missing, confirmed"),
        pytest.param([note_batches(*"xx")], 4, "partial", id="which unconfirmed may be rows that were sent"),
    ],
)
def test_one_of_three_equal_batches_fails_and_is_retried(play, fake, desk, failing, retry, count, status):
    fake.fail(NOTES, "refuse", after=failing)
    assert (play(note_batches(*"x" * 6), *retry)["skill_status"], len(desk.notes)) == (status, count)


@pytest.mark.parametrize("in_one_turn", [False, True])
@pytest.mark.parametrize("size", [2, 3])
def test_a_collect_call_that_was_finished_in_other_batches_is_not_sent_again(play, fake, desk, size, in_one_turn):
    fake.fail(NOTES, "refuse")
    first, retry = note_batches(*"xxyx"), note_batches(*"xxyx", size=size)
    out = play(first, [retry, first]) if in_one_turn else play(first, retry, first)
    assert (sorted(desk.notes), "failed" in out["skill_reason"]) == (list("xxxy"), False)


def test_rows_that_are_left_out_of_a_batch_are_told_of(play, fake, desk):
    fake.fail(NOTES, "refuse", after=1)
    out = play(note_batches(*"abcd"), note_batches(*"abcd", size=4))
    assert (out["skill_status"], desk.notes) == ("completed", list("abcd"))
    assert "2 rows" in out["skill_reason"]


# A lost checkpoint


@pytest.fixture
def twice(drive, desk):
    """Play `before` until the model goes down, lose every checkpoint, and play `after` for the same message."""

    def run(before, after):
        request = {"messages": [HumanMessage("Do it", id="m1")]}
        first = drive([SEARCH_DESK, *before, RuntimeError("model down")], writes="allow")
        with suppress(RuntimeError):  # under the middleware the model is the host's, and its error is raised
            first.run(request)
        return drive([SEARCH_DESK, *after, "Done!"], writes="allow", store=first.store).run(request)

    return run


@pytest.mark.parametrize("reached", [1, 2, 3])
def test_three_coffees_are_three_wherever_the_checkpoint_is_lost(twice, desk, reached):
    turns = [COFFEE, ANOTHER_COFFEE, ANOTHER_COFFEE]
    assert (twice(turns[:reached], turns)["skill_status"], len(desk.notes)) == ("completed", 3)


@pytest.mark.parametrize(("after", "count", "status"), [(1, 1, "partial"), (2, 2, "completed")])
def test_again_for_a_write_that_only_the_lost_attempt_made_is_held_once(twice, desk, after, count, status):
    assert (twice([COFFEE], [ANOTHER_COFFEE] * after)["skill_status"], len(desk.notes)) == (status, count)


@pytest.mark.parametrize("reached", [1, 2, 3, 4])
@pytest.mark.parametrize(("last", "state", "status"), [([], "open", "partial"), ([CLOSE_AGAIN], "closed", "completed")])
def test_close_reopen_close_wherever_the_checkpoint_is_lost(twice, desk, reached, last, state, status):
    turns = [CLOSE, REOPEN, CLOSE, *last]
    assert (twice(turns[:reached], turns)["skill_status"], desk.tickets["1"]["state"]) == (status, state)


def test_a_retry_sends_what_failed_and_holds_what_worked(twice, fake, desk):
    fake.fail(UPDATE, "refuse")
    turns = [set_state("closed", "1"), set_state("closed", "aB3x")]
    assert twice(turns, turns)["skill_status"] == "completed"
    assert [sent["id"] for sent in fake.calls(UPDATE)] == ["1", "aB3x", "1"]


@pytest.mark.parametrize("then", [note("a"), note("b", replaces=["r1", "r2"])])
def test_a_write_of_the_lost_attempt_makes_good_what_it_did_then(twice, desk, then):
    turns = [note("a", urgent=1), then]
    assert (twice(turns, turns)["skill_status"], len(desk.notes)) == ("completed", 1)


def test_equal_batches_are_finished_after_a_lost_checkpoint(twice, fake, desk):
    fake.fail(NOTES, "refuse", after=1)
    turns = [note_batches(*"x" * 6)]
    assert (twice(turns, turns)["skill_status"], len(desk.notes)) == ("completed", 6)


@pytest.mark.parametrize(("last", "status"), [([], "completed"), ([note_batches(*"abcd")], "partial")])
def test_batches_are_replayed_like_any_write(twice, desk, last, status):
    turns = [note_batches(*"abcd"), note_batches(*"efg"), CLOSE]
    assert (twice(turns, [*turns, *last])["skill_status"], desk.notes) == (status, list("abcdefg"))


@pytest.mark.parametrize("texts", ["abc", "xxxx"])
def test_batches_that_were_meant_twice_are_not_sent_a_third_time(twice, desk, texts):
    turns = [note_batches(*texts), note_batches(*texts, again=True)]
    assert (twice(turns, turns)["skill_status"], desk.notes) == ("completed", list(texts * 2))


def test_a_long_replay_is_not_taken_for_getting_nowhere(twice, desk):
    turns = [note(text) for text in "abcdefg"]
    assert (twice(turns[:-1], turns)["skill_status"], desk.notes) == ("completed", list("abcdefg"))
