"""Each way in which a call is left open or made good, with the near misses."""

import pytest
from langchain_core.messages import AIMessage

from langchain_composio_skills import Limits
from langchain_composio_skills.testing import call

from ..graph.harness import APPROVE, FIND, REJECT, SEARCH_SEND, SEARCH_SLACK, answer, email, outcomes, post, search
from .desk import GET, NOTE, SEARCH_DESK, get, note, note_each, rows

R1 = {"replaces": ["r1"]}
BROKEN = {"name": NOTE, "args": '{"text": "b', "id": "broken", "error": None}


def issue(title):
    return call("GITHUB_CREATE_AN_ISSUE", owner="acme", repo="api", title=title)


# A call that failed, was blocked or may have happened


def test_an_email_to_bob_does_not_make_up_for_the_one_to_alice(drive, fake, apps):
    fake.fail("GMAIL_SEND_EMAIL", "refuse", message="quota exceeded")
    out = drive([SEARCH_SEND, email("alice@example.com"), email("bob@example.com"), "Sent!"], writes="allow").ask()
    assert (out["skill_status"], len(apps.gmail.sent)) == ("partial", 1)
    assert "quota exceeded" in out["skill_reason"]


def test_an_issue_that_is_filed_does_not_make_up_for_one_that_was_rate_limited(drive, fake, apps):
    fake.fail(issue("").name, 429, times=Limits().attempts, retry_after=0)
    out = drive([search("create an issue in GitHub"), issue("One"), issue("Two"), "Filed!"], writes="allow").ask()
    assert (out["skill_status"], [each["title"] for each in apps.github.created]) == ("partial", ["Two"])


@pytest.mark.parametrize(
    ("refusals", "then", "notes", "status"),
    [
        pytest.param(1, [note("a")], "a", "completed", id="the same call"),
        pytest.param(1, [note("A")], "A", "partial", id="in another case"),
        pytest.param(1, [note("b", **R1)], "b", "completed", id="replaced"),
        pytest.param(1, [note("b", replaces=["r7"])], "b", "partial", id="another id is named"),
        pytest.param(1, [get(**R1)], "", "partial", id="by a read"),
        pytest.param(1, [note_each("b", "c", **R1)], "bc", "completed", id="by a bulk call"),
        pytest.param(1, [note_each(**R1), get()], "", "partial", id="by a bulk call with no rows"),
        pytest.param(1, [note("b"), note("b", **R1)], "b", "partial", id="by a repeat that is held"),
        pytest.param(2, [note("b", **R1)], "", "failed", id="by a call that fails too"),
        pytest.param(2, [note("b", **R1), note("b")], "b", "completed", id="by a call that works when retried"),
        pytest.param(2, [note("b", **R1), note("c", replaces=["r2"])], "c", "completed", id="a chain"),
        pytest.param(2, [note("b"), note("c", replaces=["r2"])], "c", "partial", id="a broken chain"),
        pytest.param(2, [note("b", **R1), note("c", **R1)], "c", "partial", id="the middle is left out"),
        pytest.param(2, [note("b", **R1), get(replaces=["r2"])], "", "partial", id="a chain that ends in a read"),
        pytest.param(2, [note("b"), note("c", replaces=["r1", "r2"])], "c", "completed", id="two at once"),
    ],
)
def test_what_closes_a_refused_write(play, fake, desk, refusals, then, notes, status):
    fake.fail(NOTE, "refuse", times=refusals)
    assert (play(note("a"), *then)["skill_status"], desk.notes) == (status, list(notes))
    assert not any("replaces" in sent for sent in fake.calls(NOTE))


@pytest.mark.graph_only
def test_replaces_may_be_given_as_text(play, fake):
    fake.fail(NOTE, "refuse")
    assert play(note("a"), note("b", replaces="r1"))["skill_status"] == "completed"


def test_the_error_says_how_to_replace_the_call(drive, fake, desk):
    fake.fail(NOTE, "refuse")
    agent = drive([SEARCH_DESK, note("a"), "No."], writes="allow")
    agent.ask()
    assert 'replaces=["r1"]' in agent.told


def test_a_call_cannot_replace_one_that_comes_after_it(play, fake, desk):
    fake.fail(NOTE, "refuse", after=1)
    assert (play(note("a", replaces=["r2"]), note("b"))["skill_status"], desk.notes) == ("partial", ["a"])


@pytest.mark.parametrize(("then", "status"), [(get("aB3x", **R1), "completed"), (get("aB3x"), "partial")])
def test_a_read_can_replace_a_read(play, fake, then, status):
    fake.fail(GET, "refuse", message="Forbidden", status=403)
    assert play(get(), then)["skill_status"] == status


def test_a_write_that_the_policy_blocked_can_be_replaced(play, desk):
    out = play(
        note("a"), note("b", **R1), writes=lambda write: "deny" if write["arguments"]["text"] == "a" else "allow"
    )
    assert (outcomes(out), out["skill_status"]) == ([(NOTE, "blocked"), (NOTE, "ok")], "completed")
    assert desk.notes == ["b"]


def test_nothing_replaces_a_write_that_may_have_happened(play, fake, desk):
    fake.fail(NOTE, "drop")
    out = play(note("a"), call("DESK_CREATE_TICKET", title="a", **R1))
    assert ([outcome for _, outcome in outcomes(out)], out["skill_status"]) == (["unknown", "ok"], "partial")
    assert "may or may not" in answer(out)


@pytest.mark.parametrize(
    ("then", "status"),
    [
        pytest.param([note("B", replaces=["r1.2"])], "partial", id="one of two"),
        pytest.param([note("B", replaces=["r1.2"]), note("c")], "completed", id="each by itself"),
        pytest.param([note_each("B", "C", **R1)], "completed", id="both"),
        pytest.param([note_each(**R1)], "partial", id="a retry that selects nothing"),
        pytest.param([note_each("a", **R1)], "partial", id="a retry that selects the row which worked"),
    ],
)
def test_what_closes_the_failed_rows_of_a_bulk_call(play, fake, desk, then, status):
    fake.fail(NOTE, "refuse", after=1, times=2)
    assert play(note_each("a", "b", "c"), *then)["skill_status"] == status
    assert desk.notes.count("a") == 1


def test_the_model_is_told_to_replace_a_row_and_not_the_whole_call(drive, fake, desk):
    fake.fail(NOTE, "refuse", after=1, times=2)
    agent = drive([SEARCH_DESK, note_each("a", "b", "c"), "No."], writes="allow")
    agent.ask()
    assert 'replaces=["r1.2"]' in agent.told


def test_a_bare_rejection_of_one_issue_does_not_block_another(drive, apps):
    agent = drive([search("create an issue in GitHub"), issue("One"), issue("Two"), "Filed one."])
    agent.ask()
    assert agent.resume(REJECT)["question"]["action_requests"][0]["args"]["title"] == "Two"
    assert agent.resume(APPROVE)["skill_status"] == "partial"
    assert [each["title"] for each in apps.github.created] == ["Two"]


# A call that was never sent, for bad arguments


def test_leaving_out_the_attachment_is_no_repair(drive, apps):
    out = drive([SEARCH_SEND, email(attachment="report.pdf"), email(), "Sent with it!"], writes="allow").ask()
    assert (out["skill_status"], len(apps.gmail.sent)) == ("partial", 1)


@pytest.mark.parametrize(
    ("turns", "status"),
    [
        pytest.param([note("a", pin="maybe"), note("a", pin=True)], "completed", id="the value is corrected"),
        pytest.param([note("a", urgent=1), note("a")], "completed", id="an invented argument goes"),
        pytest.param([call(NOTE), note("a")], "completed", id="a missing one comes"),
        pytest.param([note("a", pin="maybe"), get(), note("a", pin=True)], "completed", id="after a read"),
        pytest.param([note("a", pin="maybe"), note("a", pin="so"), note("a", pin=True)], "completed", id="at last"),
        pytest.param([note("a", pin="maybe"), note("a")], "partial", id="a real argument goes"),
        pytest.param([note("a", pin="maybe"), note("a", **R1)], "completed", id="it goes, and the model says so"),
        pytest.param([note("a", pin="maybe"), note("b", pin=True)], "partial", id="another changes"),
        pytest.param([note("a", urgent=1), note("b"), note("a")], "partial", id="not the next call"),
        pytest.param([[call(NOTE), note("a")]], "partial", id="a call of the same turn"),
        pytest.param([[call(NOTE), call(NOTE)], note("a")], "partial", id="one success for two"),
        pytest.param([[note("a"), call(NOTE)], note("a")], "partial", id="a repeat that is held"),
        pytest.param([call(NOTE), note_each(), get()], "partial", id="a bulk call with no rows"),
    ],
)
def test_what_repairs_bad_arguments(play, desk, turns, status):
    assert play(*turns)["skill_status"] == status
    assert len(desk.notes) == len(set(desk.notes))


@pytest.mark.parametrize(("then", "status"), [(note("a"), "partial"), ([note("a"), note("b")], "completed")])
def test_a_broken_call_is_not_repaired_by_repeating_its_neighbour(play, then, status):
    both = AIMessage("", tool_calls=[{"name": NOTE, "args": {"text": "a"}, "id": "a"}], invalid_tool_calls=[BROKEN])
    assert play(both, then)["skill_status"] == status


@pytest.mark.parametrize(("texts", "notes"), [("ab", ["a", "b"]), ("", [])])
def test_broken_sql_is_repaired_by_sql_that_runs(play, desk, texts, notes):
    out = play(call("for_each", sql="select nonsense", tool=NOTE), note_each(*texts))
    assert (out["skill_status"], desk.notes) == ("completed", notes)


@pytest.mark.parametrize(
    ("then", "status"), [(note_each("a", "b"), "partial"), (note_each("a", "b", **R1), "completed")]
)
def test_leaving_out_rows_is_no_repair(play, desk, then, status):
    out = play(note_each("a", "b", "c"), then, limits=Limits(bulk_calls=2))
    assert (out["skill_status"], desk.notes) == (status, ["a", "b"])


def test_a_bad_row_that_is_corrected_is_repaired(play, desk):
    def pinned(value):
        return call("for_each", sql=f"select text, iif(text = 'b', {value}, 0) as pin from ({rows(*'ab')})", tool=NOTE)

    assert (play(pinned("'maybe'"), pinned(1))["skill_status"], desk.notes) == ("completed", ["a", "b"])


# A write sent back for jumping a step


@pytest.mark.parametrize(
    ("then", "status"),
    [
        pytest.param([post("a"), post("b")], "completed", id="unchanged"),
        pytest.param([post("A"), post("B")], "completed", id="changed"),
        pytest.param([post("b"), post("A")], "completed", id="one of each"),
        pytest.param([post("a")], "partial", id="one for two"),
        pytest.param([post("A")], "partial", id="one changed for two"),
    ],
)
def test_writes_that_jumped_a_step_are_closed_one_for_one(drive, apps, then, status):
    out = drive([SEARCH_SLACK, [post("a"), post("b")], FIND, then, "Posted!"], writes="allow").ask()
    assert (out["skill_status"], len(apps.slack.posted)) == (status, len(then))


# A read that the app answered with "not found"


@pytest.mark.parametrize(
    ("turns", "status"),
    [
        pytest.param([get("9"), call("DESK_CREATE_TICKET", title="New")], "completed", id="then it is created"),
        pytest.param([get("8"), get("9"), get("1")], "completed", id="two wrong ids, then the right one"),
        pytest.param([get("9")], "failed", id="nothing follows"),
        pytest.param([get("1"), get("9")], "partial", id="the success came first"),
        pytest.param([call("DESK_DELETE_TICKET", id="9"), get("1")], "partial", id="a write"),
    ],
)
def test_not_found_is_an_answer_to_a_read(play, turns, status):
    assert play(*turns)["skill_status"] == status


# What is never open


def test_polling_goes_on_until_the_reply_changes(drive, fake, desk):
    states = iter(["running"] * 11 + ["finished"])
    fake.add_tool(GET, lambda _: {"id": "1", "state": next(states)})
    agent = drive([SEARCH_DESK, *[get()] * 12, "Finished."])
    assert (agent.ask()["skill_status"], len(fake.calls(GET))) == ("completed", 12)
    assert "finished" in agent.told
