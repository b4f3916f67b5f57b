"""What every driver owes the engine, sync and async: to carry each kind of work, pause and ending from end to end.

The rules themselves are tested in `tests/engine`, so one case of each kind is enough here.
"""

from contextlib import suppress

import pytest
from langchain_core.messages import HumanMessage
from pydantic import ValidationError

from langchain_composio_skills import Limits, ThreadOwnerError
from langchain_composio_skills.testing import ScriptedModel, call

from ..engine.desk import GET, NOTE, SEARCH_DESK, get, note, note_each
from ..graph.harness import (
    ACCEPT,
    ALL_MAIL,
    APPROVE,
    DRIVERS,
    MISMATCH,
    REJECT,
    REVIEWED,
    SEARCH_ARCHIVE,
    SEARCH_ISSUES,
    SEARCH_MAIL,
    USER,
    answer,
    email,
    outcomes,
)

pytestmark = pytest.mark.by_default(*DRIVERS)

SEND, MODIFY = "GMAIL_SEND_EMAIL", "GMAIL_BATCH_MODIFY_MESSAGES"
SENDING = {"tools": [SEND], "writes": "allow"}


# Work


def test_a_search_a_read_and_a_write_with_their_events(drive, desk):
    agent = drive([SEARCH_DESK, get(), note("a"), "Noted."], writes="allow")
    out = agent.ask()
    assert (out["skill_status"], answer(out), desk.notes) == ("completed", "Noted.", ["a"])
    assert outcomes(out) == [(GET, "ok"), (NOTE, "ok")]
    assert "milestone" in agent.model.prompts[2].messages[-1].text
    assert [event["type"] for event in agent.events] == ["search", "plan", *["call_started", "call_finished"] * 2]


def test_a_wrong_plan_is_searched_again(drive, fake):
    bugs = call("GITHUB_LIST_REPOSITORY_ISSUES", owner="acme", repo="api", labels="bug", fetch="all")
    out = drive([SEARCH_ISSUES, MISMATCH, bugs, "20 bugs."]).ask()
    assert [each["search_strategy"] for each in fake.calls("COMPOSIO_SEARCH_TOOLS")] == ["auto", "tool_search"]
    assert (out["skill_status"], len(out["skill_results"]["r1"]["items"])) == ("completed", 20)


def test_the_writes_of_a_turn_go_in_order_and_a_repeat_is_held(drive, desk):
    out = drive([SEARCH_DESK, [note("a"), note("b"), note("c")], note("c"), "Noted."], writes="allow").ask()
    assert (out["skill_status"], desk.notes) == ("completed", ["a", "b", "c"])


def test_a_call_that_is_sent_back_is_repaired(drive, desk):
    agent = drive([SEARCH_DESK, note("a", urgent=True), note("a"), "Noted."], writes="allow")
    assert (agent.ask()["skill_status"], desk.notes) == ("completed", ["a"])
    assert "urgent" in agent.model.prompts[2].messages[-1].text


@pytest.mark.parametrize("fake", [600], indirect=True)
def test_a_list_is_paged_to_its_end_and_queried(drive, fake, apps):
    agent = drive([SEARCH_MAIL, ALL_MAIL, call("query_results", sql="select count(*) + 1 as n from r1"), "600."])
    result = agent.ask()["skill_results"]["r1"]
    assert [item["messageId"] for item in result["items"]] == [each["messageId"] for each in apps.gmail.messages]
    assert (result["complete"], len(fake.calls(ALL_MAIL.name)) > 1, "601" in agent.told) == (True, True, True)


def test_rows_are_judged_and_a_bulk_call_takes_the_chosen_ones(drive, desk):
    sql = "select 'a' as text union all select 'b'"
    judging = call("judge_rows", sql=sql, instruction="Is it urgent?", fields={"urgent": "boolean"})
    judge = ScriptedModel([call("answer", rows=[{"row": 1, "urgent": False}, {"row": 2, "urgent": True}])])
    chosen = call("for_each", sql="select text from r1 where urgent", tool=NOTE)
    out = drive([SEARCH_DESK, judging, chosen, "Noted."], writes="allow", judge_model=judge).ask()
    assert (out["skill_status"], desk.notes) == ("completed", ["b"])


def test_a_follow_up_is_a_new_task_with_the_earlier_results_and_tools(drive, fake, desk):
    from_earlier = call("for_each", sql="select state as text from r1", tool=NOTE)
    agent = drive([SEARCH_DESK, get(), note("open"), "Noted.", from_earlier, "Again."], writes="allow")
    agent.ask()
    out = agent.ask("Note its state again")
    assert (out["skill_status"], outcomes(out), desk.notes) == ("completed", [(NOTE, "ok")], ["open", "open"])
    assert len(fake.calls("COMPOSIO_SEARCH_TOOLS")) == 1


# Pauses


def test_one_question_takes_an_approval_a_rejection_and_an_edit(drive, desk):
    agent = drive([SEARCH_DESK, [note("a"), note("b"), note("c")], "Noted."])
    shown = agent.ask()["question"]["action_requests"]
    assert ([each["args"]["text"] for each in shown], desk.notes) == (["a", "b", "c"], [])
    edit = {"type": "edit", "edited_action": {"name": NOTE, "args": {"text": "edited"}}}
    out = agent.resume({"decisions": [{"type": "approve"}, {"type": "reject"}, edit]})
    assert (out["skill_status"], desk.notes) == ("partial", ["a", "edited"])


def test_an_answer_counts_for_one_question(drive, desk):
    agent = drive([SEARCH_DESK, note("a"), note("b"), "Noted."])
    agent.ask()
    (shown,) = agent.resume(APPROVE)["question"]["action_requests"]
    assert (shown["args"], desk.notes) == ({"text": "b"}, ["a"])
    assert (outcomes(agent.resume(REJECT)), desk.notes) == ([(NOTE, "ok"), (NOTE, "rejected")], ["a"])


def test_a_malformed_answer_leaves_the_question_open(drive, desk):
    agent = drive([SEARCH_DESK, note("a"), "Noted."])
    agent.ask()
    with pytest.raises(ValidationError):
        agent.resume({"decisions": APPROVE["decisions"] * 2})
    assert desk.notes == []
    assert (agent.resume(APPROVE)["skill_status"], desk.notes) == ("completed", ["a"])


def test_a_bulk_call_has_one_approval(drive, fake, apps):
    arguments = {"arguments": {"removeLabelIds": ["INBOX"]}, "collect": "messageIds", "batch_size": 20}
    archive = call("for_each", sql="select messageId from r1", tool=MODIFY, **arguments)
    agent = drive([SEARCH_ARCHIVE, ALL_MAIL, archive, "Archived."])
    (shown,) = agent.ask()["question"]["action_requests"]
    assert (shown["args"]["count"], fake.calls(MODIFY)) == (45, [])
    assert (agent.resume(APPROVE)["skill_status"], fake.calls(MODIFY)) == ("completed", shown["requests"])
    assert not any("INBOX" in message["labelIds"] for message in apps.gmail.messages)


def test_a_sign_in_is_asked_for_until_it_is_made(drive, fake):
    fake.disconnect(USER, "gmail")
    agent = drive([SEARCH_MAIL, REVIEWED, ALL_MAIL, "45."])
    question = agent.ask()["question"]
    assert question == {"type": "connection_required", "connections": [{"toolkit": "gmail", "url": fake.links[0]}]}
    assert agent.resume(ACCEPT)["question"] == question
    fake.sign_in()
    assert outcomes(agent.resume(ACCEPT)) == [(ALL_MAIL.name, "ok")]


def test_a_declined_sign_in_ends_the_task(drive, fake, apps):
    fake.disconnect(USER, "gmail")
    agent = drive([email()], **SENDING)
    agent.ask()
    out = agent.resume({"action": "decline"})
    assert (out["skill_status"], "declined" in out["skill_reason"], apps.gmail.sent) == ("failed", True, [])


def test_a_sign_in_in_mid_bulk_loses_no_row(drive, fake, apps):
    fake.fail(SEND, "disconnect", after=1)
    sql = "select 'a@example.com' as recipient_email union all select 'b@example.com'"
    agent = drive([call("for_each", sql=sql, tool=SEND, arguments={"body": "Hi"}), "Sent."], **SENDING)
    assert (agent.ask()["question"]["type"], len(apps.gmail.sent)) == ("connection_required", 1)
    fake.sign_in()
    assert agent.resume(ACCEPT)["skill_status"] == "completed"
    assert [each["to"] for each in apps.gmail.sent] == ["a@example.com", "b@example.com"]


@pytest.mark.parametrize(("action", "sent", "status"), [("resend", 2, "completed"), ("skip", 1, "partial")])
def test_a_write_in_doubt_is_put_to_a_person(drive, fake, apps, action, sent, status):
    fake.fail(SEND, "drop")
    agent = drive([email(), email(), "Sent."], **SENDING)
    assert (agent.ask()["question"]["type"], len(apps.gmail.sent)) == ("outcome_unknown", 1)
    assert (agent.resume({"action": action})["skill_status"], len(apps.gmail.sent)) == (status, sent)


def test_composios_own_question_is_put_to_a_person(drive, fake, apps):
    fake.fail(SEND, "input_required")
    agent = drive([email(), "Sent."], **SENDING)
    assert (agent.ask()["question"]["type"], apps.gmail.sent) == ("input_required", [])
    out = agent.resume({"responses": {"confirm": {"action": "accept", "content": {}}}})
    assert (out["skill_status"], len(apps.gmail.sent)) == ("completed", 1)


def test_only_the_threads_owner_can_answer(drive, desk):
    agent = drive([SEARCH_DESK, note("a"), "Noted."])
    agent.ask()
    with pytest.raises(ThreadOwnerError):
        agent.resume(APPROVE, user="u2")
    assert desk.notes == []
    assert (agent.resume(APPROVE, user=USER)["skill_status"], desk.notes) == ("completed", ["a"])


# Endings


def test_a_claim_of_success_gets_its_caveat(drive, fake, desk):
    fake.fail(NOTE, "refuse", after=1, message="the desk is full")
    out = drive([SEARCH_DESK, note_each("a", "b"), "All noted!"], writes="allow").ask()
    assert (out["skill_status"], "the desk is full" in out["skill_reason"], desk.notes) == ("partial", True, ["a"])
    assert answer(out).startswith("All noted!\n\nOnly partly done: ")


def test_caveats_are_in_the_programs_words(drive, desk):
    out = drive([SEARCH_DESK, note("a"), "Noted!"], writes="deny", caveats=lambda found: found[0]["tool"]).ask()
    assert (out["skill_status"], answer(out), desk.notes) == ("failed", f"Noted!\n\n{NOTE}", [])


def test_a_stop_ends_the_task_with_no_further_turn_or_write(drive, fake, desk):
    fake.fail(NOTE, "blocked")
    out = drive([SEARCH_DESK, [note("a"), note("b")]], writes="allow").ask()
    assert (out["skill_status"], outcomes(out)) == ("failed", [(NOTE, "blocked")] * 2)
    assert (len(fake.calls(NOTE)), "Composio blocked" in out["skill_reason"]) == (1, True)


def test_a_model_that_never_answers_is_stopped(drive, desk):
    agent = drive([SEARCH_DESK, *(note(text) for text in "abcdefgh")], writes="allow", limits=Limits(model_turns=4))
    out = agent.ask()
    assert (out["skill_status"], "Limits.model_turns" in out["skill_reason"]) == ("partial", True)
    assert desk.notes == ["a", "b", "c"]


def test_a_run_that_lost_its_checkpoints_repeats_no_write(drive, desk):
    request = {"messages": [HumanMessage("Note both", id="m1")]}
    first = drive([SEARCH_DESK, note("a"), RuntimeError("model down")], writes="allow")
    with suppress(RuntimeError):  # under the middleware the model is the host's, and its error is raised
        first.run(request)
    out = drive([SEARCH_DESK, note("a"), note("b"), "Noted."], writes="allow", store=first.store).run(request)
    assert (out["skill_status"], desk.notes) == ("completed", ["a", "b"])
