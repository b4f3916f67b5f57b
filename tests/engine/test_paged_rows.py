"""`for_each` with `fetch`, with `any_order`, and with rows that a person leaves out."""

import threading
from functools import partial

import pytest

from benchmarks import row_jobs as jobs
from benchmarks import rows
from langchain_composio_skills import Limits
from langchain_composio_skills.testing import call

from ..graph.harness import ACCEPT, ALL_MAIL, APPROVE, SEARCH_ARCHIVE, SEARCH_SEND, answer, email
from .test_bulk import ARCHIVE, mail_each
from .test_lists import ALL_ROWS, SEARCH_ROWS, rows_app

LIST_PULLS, SEND = "GITHUB_LIST_PULL_REQUESTS", "GMAIL_SEND_EMAIL"
OVERLAPPING = [SEARCH_ROWS, ALL_ROWS, mail_each(any_order=True)]


def received(apps):
    return sorted(int(sent["to"][1:].partition("@")[0]) for sent in apps.gmail.sent)


def approve_without(*numbers):
    return {"decisions": [{"type": "approve", "leave_out": list(numbers)}]}


@pytest.mark.parametrize("trouble", ["first page", "later page", "limit"])
def test_the_table_is_complete_only_if_every_list_is(drive, fake, trouble):
    jobs.add_repositories(fake, 4)
    if trouble != "limit":
        fake.fail(LIST_PULLS, "refuse", after=4 * (trouble == "later page"), message="Forbidden", status=403)
    limits = Limits(items=10) if trouble == "limit" else Limits()
    out = drive(partial(jobs.play, jobs.PULL_REQUESTS[:4]), limits=limits).ask()
    assert (out["skill_results"]["r2"]["complete"], out["skill_status"]) == (False, "partial")
    assert fake.calls("GITHUB_GET_A_PULL_REQUEST") == []


@pytest.mark.parametrize("fake", [200], indirect=True)
def test_200_emails_overlap_under_one_approval(drive, fake):
    addresses, together = jobs.address_senders(fake), threading.Barrier(8, timeout=30)
    fake.add_tool(SEND, lambda arguments: {"id": f"m{together.wait()}"})
    agent = drive(jobs.mail_merge)
    assert agent.ask()["question"]["action_requests"][0]["args"]["count"] == 200
    assert agent.resume(APPROVE)["skill_status"] == "completed"
    assert sorted((each["recipient_email"], each["body"]) for each in fake.calls(SEND)) == [
        (address, f"Dear {address}") for address in sorted(addresses)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("name", rows.DRIVERS)
def test_none_goes_twice_when_killed_half_way(name):
    out, times = rows.killed_half_way(name)
    record = {outcome: set() for outcome in ("ok", "unknown")}
    for entry in out["skill_calls"]:
        if entry["tool"] == SEND and entry["outcome"] in record:
            record[entry["outcome"]].add(entry["arguments"]["recipient_email"])
    assert set(times.values()) == {1}
    assert record["ok"] <= times.keys() <= record["ok"] | record["unknown"]
    assert len(record["ok"] | record["unknown"]) == 200
    assert out["skill_status"] == ("partial" if record["unknown"] else "completed")


def test_lost_replies_stop_overlapping_writes_and_none_is_sent_again(drive, fake, apps):
    rows_app(fake, total=30)
    fake.fail(SEND, "drop", after=9, times=2)
    agent = drive([*OVERLAPPING, mail_each(any_order=True), "Sent."], writes="allow")
    assert agent.ask()["question"]["type"] == "outcome_unknown"
    assert received(apps) == list(range(16))
    assert agent.resume({"action": "skip"})["question"]["type"] == "outcome_unknown"
    assert (agent.resume({"action": "skip"})["skill_status"], received(apps)) == ("partial", list(range(30)))


def test_overlapping_writes_wait_for_a_sign_in(drive, fake, apps):
    rows_app(fake, total=30)
    fake.fail(SEND, "disconnect", after=11)
    agent = drive([*OVERLAPPING, "Sent."], writes="allow")
    assert agent.ask()["question"]["type"] == "connection_required"
    fake.sign_in()
    assert (agent.resume(ACCEPT)["skill_status"], received(apps)) == ("completed", list(range(30)))


def test_composios_question_is_answered_for_each_overlapping_write(drive, fake, apps):
    rows_app(fake, total=3)
    fake.fail(SEND, "input_required", times=None)
    agent = drive([*OVERLAPPING, "Sent."], writes="allow")
    out = agent.ask()
    for sent in range(3):
        assert (out["question"]["type"], received(apps)) == ("input_required", list(range(sent)))
        out = agent.resume({"responses": {"confirm": {"action": "accept", "content": {"confirm": True}}}})
    assert (out["skill_status"], received(apps)) == ("completed", [0, 1, 2])


@pytest.mark.parametrize(
    "decision",
    [{"type": "approve", "leave_out": [2, 5]}, {"type": "edit", "edited_action": {"args": {"leave_out": [2, 5]}}}],
)
def test_rows_left_out_are_rejected_and_never_asked_about_again(drive, fake, apps, decision):
    rows_app(fake, total=6)
    agent = drive([SEARCH_ROWS, ALL_ROWS, mail_each(), mail_each(again=False), "Sent."])
    agent.ask()
    out = agent.resume({"decisions": [decision]})
    assert (received(apps), out["question"], out["skill_status"]) == ([0, 2, 3, 5], None, "partial")
    assert [entry["id"] for entry in out["skill_calls"] if entry["outcome"] == "rejected"] == ["r2.2", "r2.5"]
    assert [row["outcome"] == "ok" for row in out["skill_results"]["r2"]["items"]] == [1, 0, 1, 1, 0, 1]
    assert "without some rows" in agent.model.prompts[3].messages[-1].text
    assert "rejected" in answer(out)


@pytest.mark.parametrize("fake", [6], indirect=True)
def test_rows_are_left_out_of_batches_however_they_are_batched_later(drive, apps):
    agent = drive([SEARCH_ARCHIVE, ALL_MAIL, call("for_each", **ARCHIVE.args, batch_size=2), ARCHIVE, "Archived."])
    assert agent.ask()["question"]["action_requests"][0]["collect"] == "messageIds"
    out = agent.resume(approve_without(2, 3, 4))
    assert ["INBOX" in message["labelIds"] for message in apps.gmail.messages] == [0, 1, 1, 1, 0, 0]
    rejected = [id_ for c in out["skill_calls"] if c["outcome"] == "rejected" for id_ in c["arguments"]["messageIds"]]
    assert rejected == [message["messageId"] for message in apps.gmail.messages[1:4]]
    assert (out["question"], out["skill_status"]) == (None, "partial")


@pytest.mark.parametrize(("turns", "number"), [([mail_each()], 0), ([mail_each()], 4), ([SEARCH_SEND, email()], 1)])
def test_a_number_that_is_no_row_leaves_the_question_open(drive, fake, apps, turns, number):
    rows_app(fake, total=3)
    agent = drive([SEARCH_ROWS, ALL_ROWS, *turns, "Sent."])
    agent.ask()
    with pytest.raises(ValueError, match="leave_out"):
        agent.resume(approve_without(number))
    assert apps.gmail.sent == []
    assert agent.resume(APPROVE)["skill_status"] == "completed"
