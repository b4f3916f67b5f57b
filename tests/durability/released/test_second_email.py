"""`paused_thread_v1.sql`: paused at the approval of its second email, with the first in its journal.

The release made it with `durability="exit"`, so it holds checkpoints at the pauses only. Keep the file as it is.
"""

from functools import partial
from pathlib import Path

import pytest
from langchain_core.messages import HumanMessage
from langgraph.types import Command

from langchain_composio_skills import ThreadOwnerError, create_skill_agent
from langchain_composio_skills.testing import ScriptedModel

from ..jobs import APPROVE, CONFIG, CONTEXT, SEND, SENDERS, two_emails
from ..storage import opened
from .stored import load

REQUEST = {"messages": [HumanMessage("Tell billing and alerts that the invoice is paid", id="m1")]}


@pytest.fixture
def stored(sqlite):
    load(Path(__file__).with_name("paused_thread_v1.sql").read_text(encoding="utf-8"), sqlite)
    with opened(sqlite) as saver_and_store:
        yield saver_and_store


def agent(fake, saver, store):
    model = ScriptedModel(partial(two_emails, wording="Paid in full"))
    return create_skill_agent(model, composio=fake.client(), checkpointer=saver, store=store)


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
