"""What a driver does about a question: when nobody can be asked, when it is dropped, and after a redeploy."""

import re

import pytest

from ..engine.desk import NOTE, SEARCH_DESK, note
from ..engine.test_approvals import SEND
from ..engine.test_bulk import mail_each
from ..engine.test_files import ATTACH
from ..engine.test_lists import ALL_ROWS, SEARCH_ROWS, rows_app
from ..graph.harness import ALL_MAIL, APPROVE, SEARCH_MAIL, SEARCH_SEND, USER, HostDriver, answer, email, outcomes


@pytest.mark.parametrize("options", [{"interactive": False}, {"checkpointer": None}])
def test_a_run_that_cannot_pause_ends_with_the_call(drive, fake, options):
    out = drive([SEARCH_SEND, email()], **options).ask()
    assert (out["skill_status"], outcomes(out), fake.calls(SEND)) == ("needs_approval", [(SEND, "blocked")], [])
    assert "billing@example.com" in answer(out)


def test_a_new_message_abandons_the_pending_call(drive, fake):
    agent = drive([SEARCH_SEND, email(), "Cancelled."])
    agent.ask()
    out = agent.ask("Never mind")
    assert re.search("NOT sent|No other write .* was sent", agent.model.prompts[-1].text)
    assert (out["skill_status"], out["skill_calls"], fake.calls(SEND)) == ("completed", [], [])


@pytest.mark.parametrize("options", [{"interactive": False}, {"checkpointer": None}])
def test_a_run_that_cannot_pause_ends_with_the_link(drive, fake, options):
    fake.disconnect(USER, "gmail")
    out = drive([SEARCH_MAIL, "OK", ALL_MAIL], **options).ask()
    assert out["skill_status"] == "needs_connection"
    assert fake.links[0] in answer(out)


def test_a_bulk_call_cut_short_is_told_with_its_counts(drive, fake):
    rows_app(fake)
    fake.fail("GMAIL_SEND_EMAIL", "disconnect", after=20)
    agent = drive([SEARCH_ROWS, ALL_ROWS, mail_each(), "I see."], writes="allow")
    agent.ask()
    agent.ask("I signed in, go on")
    told = agent.model.prompts[-1].text
    if isinstance(agent, HostDriver):
        assert (told.count("This call was made"), "10 more were made before those" in told) == (10, True)
    else:
        assert "20 of its requests HAD been sent (table r2); only the other 25" in told


def test_a_preview_does_not_send_what_an_ordinary_run_was_paused_on(drive, desk):
    agent = drive([SEARCH_DESK, note("a")])
    agent.ask()
    preview = drive(["Noted."], writes="preview", checkpointer=agent.graph.checkpointer, store=agent.store)
    out = preview.resume({"decisions": [{"type": "approve"}]})
    assert (outcomes(out), desk.notes) == ([(NOTE, "previewed")], [])


def test_a_program_with_no_folder_does_not_send_a_paused_attachment(drive, fake, folder):
    first = drive([SEARCH_SEND, ATTACH], files=folder)
    first.ask()
    second = drive(["Not sent."], checkpointer=first.graph.checkpointer, store=first.store)
    assert (outcomes(second.resume(APPROVE)), fake.calls(SEND)) == ([(SEND, "failed")], [])
