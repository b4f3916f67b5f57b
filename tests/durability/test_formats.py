"""Today's code opens what an earlier release stored. `paused_thread.py` made the file."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from langgraph.types import Command

from langchain_composio_skills import ThreadOwnerError

from .jobs import APPROVE, CONFIG, CONTEXT, SEND, SENDERS
from .paused_thread import REQUEST, agent
from .storage import opened


@pytest.fixture
def stored(sqlite):
    with closing(sqlite3.connect(sqlite)) as connection:
        connection.executescript(Path(__file__).with_name("paused_thread_v1.sql").read_text(encoding="utf-8"))
    with opened(sqlite) as saver_and_store:
        yield saver_and_store


def emails(output):
    return [(c["arguments"]["recipient_email"], c["outcome"]) for c in output["skill_calls"] if c["tool"] == SEND]


def test_the_paused_thread_finishes_with_one_more_send(fake, stored):
    graph = agent(fake, *stored)
    (pause,) = graph.get_state(CONFIG).interrupts

    output = graph.invoke(Command(resume=APPROVE), CONFIG)

    shown = [request["args"] for request in pause.value["action_requests"]]
    assert fake.calls(SEND) == shown == [{"recipient_email": SENDERS[1], "subject": "Invoice", "body": "Paid in full"}]
    assert emails(output) == [(SENDERS[0], "ok"), (SENDERS[1], "ok")]
    assert output["skill_status"] == "completed"
    assert output["skill_results"]["r1"]["data"]["labelIds"] == ["SENT"]


def test_the_journal_alone_keeps_the_first_email_from_going_again(fake, stored):
    saver, store = stored
    saver.delete_thread("t1")
    graph = agent(fake, saver, store)

    graph.invoke(REQUEST, CONFIG, context=CONTEXT)
    output = graph.invoke(Command(resume=APPROVE), CONFIG)

    assert [arguments["recipient_email"] for arguments in fake.calls(SEND)] == [SENDERS[1]]
    assert emails(output) == [(SENDERS[0], "ok"), (SENDERS[1], "ok")]


def test_the_thread_keeps_its_owner(fake, stored):
    with pytest.raises(ThreadOwnerError):
        agent(fake, *stored).invoke(Command(resume=APPROVE), CONFIG, context={"user_id": "u2"})

    assert fake.calls(SEND) == []
