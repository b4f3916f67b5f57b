"""Writes happen only as approved."""

from unittest.mock import ANY

import pytest
from pydantic import ValidationError

from langchain_composio_skills.testing import call

from ..graph.harness import (
    APPROVE,
    REJECT,
    SEARCH_SEND,
    USER,
    answer,
    email,
    outcomes,
    search,
)

SEND = "GMAIL_SEND_EMAIL"


def edit(name=SEND, **args):
    return {"decisions": [{"type": "edit", "edited_action": {"name": name, "args": args}}]}


def test_a_rejected_call_is_not_asked_about_again_and_a_reworded_one_is(drive, fake):
    agent = drive([SEARCH_SEND, email(), email(), email(again=True), email(body="Reworded"), "Sent!"])
    agent.ask()
    assert agent.resume(REJECT)["question"]["action_requests"][0]["args"]["body"] == "Reworded"
    out = agent.resume(REJECT)
    assert (out["question"], out["skill_status"], fake.calls(SEND)) == (None, "failed", [])
    assert "was rejected and not sent" in answer(out)


def test_a_rejection_with_a_message_invites_another_version(drive, fake):
    agent = drive([SEARCH_SEND, email(), email(body="Thank you", replaces=["r1"]), "Sent."])
    agent.ask()
    assert agent.resume({"decisions": [{"type": "reject", "message": "Be polite"}]})["question"]
    assert "Be polite" in agent.told
    assert 'replaces=["r1"]' in agent.told
    assert agent.resume(APPROVE)["skill_status"] == "completed"
    assert [sent["body"] for sent in fake.calls(SEND)] == ["Thank you"]


def test_an_edit_is_sent_once_in_place_of_the_original(drive, fake):
    agent = drive([SEARCH_SEND, email(), email(), "Sent."])
    agent.ask()
    edited = {"recipient_email": "legal@example.com", "body": "Edited"}
    out = agent.resume(edit(**edited))
    assert fake.calls(SEND) == [edited] == [entry["arguments"] for entry in out["skill_calls"]]
    assert out["skill_status"] == "completed"


@pytest.mark.parametrize(
    "bad",
    [
        "yes",
        True,
        {"decisions": []},
        {"decisions": [{"type": "ok"}]},
        {"decisions": APPROVE["decisions"] * 2},
        edit("GMAIL_SEND_DRAFT", draft_id="1"),
        edit(nonsense=1),
        edit(recipient_email="ceo@example.com"),
    ],
)
def test_a_malformed_answer_is_refused_and_the_thread_stays_paused(drive, fake, bad):
    def policy(write):
        return "deny" if write["arguments"]["recipient_email"].startswith("ceo") else "ask"

    agent = drive([SEARCH_SEND, email(), email("ops@example.com"), "Sent."], writes=policy)
    agent.ask()
    agent.resume(APPROVE)
    with pytest.raises(ValidationError):
        agent.resume(bad)
    assert len(fake.calls(SEND)) == 1
    assert outcomes(agent.resume(APPROVE)) == [(SEND, "ok")] * 2


def test_two_writes_are_one_question_and_go_in_order(drive, fake):
    agent = drive([SEARCH_SEND, [email("a@example.com"), email("b@example.com"), email("c@example.com")], "ok"])
    assert len(agent.ask()["question"]["action_requests"]) == 3
    out = agent.resume({"decisions": [{"type": "approve"}, {"type": "reject"}, {"type": "approve"}]})
    assert [sent["recipient_email"] for sent in fake.calls(SEND)] == ["a@example.com", "c@example.com"]
    assert out["skill_status"] == "partial"


def test_the_policy_function_sees_the_call(drive, fake):
    seen = []
    out = drive([SEARCH_SEND, email(), "Sent!"], writes=lambda write: seen.append(write) or "deny").ask()
    assert seen == [
        {"tool": SEND, "arguments": email().args, "account": None, "user_id": USER, "context": ANY, "names": {}}
    ]
    assert (outcomes(out), out["skill_status"], fake.calls(SEND)) == ([(SEND, "blocked")], "failed", [])


@pytest.mark.parametrize("made_in_this_thread", [True, False])
def test_approving_a_draft_shows_its_recipient_and_subject(drive, fake, made_in_this_thread):
    draft = {"recipient_email": "legal@example.com", "subject": "Contract", "body": "Attached"}

    def send(_):
        return call("GMAIL_SEND_DRAFT", draft_id=fake.apps(USER).gmail.drafts[-1]["id"])

    create = call("GMAIL_CREATE_EMAIL_DRAFT", **draft)
    if not made_in_this_thread:
        fake.client().sessions.create(user_id=USER).execute(create.name, arguments=draft)
    turns = [SEARCH_SEND, *[create] * made_in_this_thread, send]
    question = drive(turns, writes=lambda write: "allow" if write["tool"] == create.name else "ask").ask()["question"]
    description = question["action_requests"][0]["description"]
    assert "legal@example.com" in description
    assert "Contract" in description


@pytest.mark.parametrize(("action", "sent"), [("accept", 1), ("decline", 0)])
def test_composios_elicitation_becomes_an_interrupt(drive, fake, apps, action, sent):
    fake.fail(SEND, "input_required", message="Really?")
    agent = drive([SEARCH_SEND, email(), "ok"], writes="allow")
    question = agent.ask()["question"]
    assert (question["type"], question["tool"], question["requests"]["confirm"]["message"]) == (
        "input_required",
        SEND,
        "Really?",
    )
    with pytest.raises(ValidationError):
        agent.resume({"responses": {"other": {"action": "accept"}}})
    out = agent.resume({"responses": {"confirm": {"action": action, "content": {}}}})
    assert (len(apps.gmail.sent), out["skill_status"]) == (sent, "completed" if sent else "failed")


@pytest.mark.parametrize(
    ("slug", "tags", "options", "tags_down", "asks"),
    [
        ("X_GET_THING", ["updateHint"], {}, False, True),
        ("X_FROB_THING", ["readOnlyHint"], {}, False, False),
        ("X_FROB_THING", [], {}, False, True),
        ("X_FROB_THING", [], {"reads": "x_frob_thing"}, False, False),
        ("X_FROB_THING", ["readOnlyHint"], {}, True, True),
        ("X_GET_THING", [], {}, True, False),
    ],
)
def test_read_or_write(drive, fake, slug, tags, options, tags_down, asks):
    fake.add_tool(slug, lambda _: {}, tags=tags, no_auth=True)
    fake.add_skill("thing", tools=[slug])
    if tags_down:
        fake.fail("tags", 500, times=None)
    assert bool(drive([search("thing"), call(slug), "ok"], **options).ask()["question"]) is asks


def test_twin_writes_are_one_question(drive):
    assert len(drive([SEARCH_SEND, [email(), email()]]).ask()["question"]["action_requests"]) == 1
