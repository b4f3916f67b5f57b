"""A worker dies by SIGKILL and another takes over, with a model that words its call anew.

The apps live in this process and outlast both, so what they hold is the judge.
"""

from dataclasses import replace
from functools import partial

import pytest
from langchain_core.messages import HumanMessage
from langgraph.types import Command

from langchain_composio_skills.testing.catalog import integer, string, takes

from . import jobs
from .jobs import APPROVE, FETCH, SEND, SENDERS, USER
from .worker import Resume, Worker

REQUEST = {"messages": [HumanMessage("Tell them that the invoice is paid", id="m1")]}
SCHEDULED = {"messages": [("user", "Tell them that the invoice is paid")], "skill_task_id": "invoices-1"}
"""Its message gets a new id with each try."""

# The worker's options, its input, and the input of the one that takes over. "exit" saves nothing to go on from.
MODES = {
    "sync": ({"durability": "sync"}, REQUEST, Resume(REQUEST)),
    "async": ({"durability": "async"}, REQUEST, Resume(REQUEST)),
    "async, saving behind": ({"durability": "async", "behind": True}, REQUEST, Resume(REQUEST)),
    "exit, same message": ({"durability": "exit"}, REQUEST, REQUEST),
    "exit, same task id": ({"durability": "exit"}, SCHEDULED, SCHEDULED),
}
slow = partial(pytest.param, marks=pytest.mark.slow)
EVERY_MODE = [mode if mode == "async, saving behind" else slow(mode) for mode in MODES]
# How many emails must have gone in the end, and what the record must say of that write.
POINTS = {
    "before claim": (1, "ok"),
    "after claim": (0, "unknown"),
    "after send": (1, "unknown"),
    "after record": (1, "ok"),
}


@pytest.fixture
def url(fake):
    with fake.serve() as url:
        yield url


@pytest.fixture(params=["graph", "middleware"])
def worker(request, url):
    """`worker(database, job, **options)`, through either driver."""
    return partial(Worker, url, as_middleware=request.param == "middleware")


@pytest.fixture
def sent(fake):
    return fake.apps(USER).gmail.sent


def take_over(worker, mode, point, nth=1, *, at_once=False):
    options, first, second = MODES[mode]
    worker = replace(worker, **options)
    worker.die(first, point, nth)
    return replace(worker, seconds_later=0 if at_once else worker.lease_seconds).run(second)


def attempted(output):
    return [c for c in output["skill_calls"] if c["tool"] == SEND and c["outcome"] in ("ok", "unknown")]


def check_record(output, sent):
    """Every email is in the record, every `ok` is an email, and doubt is never `completed`."""
    held = [(email["to"], email["body"]) for email in sent]
    record = {(c["arguments"]["recipient_email"], c["arguments"]["body"]): c["outcome"] for c in attempted(output)}
    assert len(record) == len(attempted(output))
    assert {email for email, outcome in record.items() if outcome == "ok"} <= set(held) <= set(record)
    assert output["skill_status"] in (("partial",) if "unknown" in record.values() else ("completed", "partial"))


def check_one_email(output, sent, point):
    emails, outcome = POINTS[point]
    assert [email["to"] for email in sent] == SENDERS[:emails]
    assert [call["outcome"] for call in attempted(output)] == [outcome]
    check_record(output, sent)
    if point == "before claim":
        assert output["skill_status"] == "completed"


@pytest.mark.parametrize("point", POINTS)
@pytest.mark.parametrize("mode", EVERY_MODE)
def test_one_write(worker, database, sent, mode, point):
    check_one_email(take_over(worker(database), mode, point), sent, point)


@pytest.mark.parametrize(("point", "third"), [("after send", "unknown"), ("after record", "ok")])
@pytest.mark.parametrize("mode", EVERY_MODE)
def test_for_each_killed_at_its_third_row(worker, database, sent, mode, point, third):
    output = take_over(worker(database, jobs.five_emails), mode, point, nth=3)

    assert [email["to"] for email in sent] == SENDERS
    assert [call["outcome"] for call in attempted(output)] == ["ok", "ok", third, "ok", "ok"]
    check_record(output, sent)


@pytest.mark.parametrize("mode", [slow("sync"), "async, saving behind", slow("exit, same task id")])
def test_control_with_the_journal_lost_the_email_goes_twice(worker, sqlite, sent, mode):
    output = take_over(worker(sqlite, keeps_journal=False), mode, "after send")

    assert [email["to"] for email in sent] == [SENDERS[0]] * 2
    assert len(attempted(output)) == 1


@pytest.mark.parametrize(("mode", "point"), [slow("async", "after send"), ("exit, same task id", "after record")])
def test_async_savers_and_stores(worker, database, sent, mode, point):
    check_one_email(take_over(worker(database, asynchronous=True), mode, point, at_once=True), sent, point)


@pytest.mark.parametrize("point", ["after send", "after record"])
@pytest.mark.parametrize("mode", ["sync", "async, saving behind", "exit, same message"])
@pytest.mark.slow
def test_inside_the_skill_tool_of_another_agent(url, sqlite, sent, mode, point):
    output = take_over(Worker(url, sqlite, as_tool=True), mode, point)

    (reply,) = [message for message in output["messages"] if message.type == "tool"]
    check_one_email(reply.artifact, sent, point)


@pytest.mark.parametrize("point", ["before claim", "after send", "after record"])
@pytest.mark.parametrize("durability", ["sync", "exit"])
@pytest.mark.slow
def test_after_an_approval(worker, database, sent, durability, point):
    one = worker(database, durability=durability, writes="ask")
    (pause,) = one.run(REQUEST, "As approved")["__interrupt__"]
    assert sent == []

    one.die(Command(resume=APPROVE), point)
    # Under "exit" the answer died with the worker, so it is given again.
    output = one.run(Command(resume=APPROVE) if durability == "exit" else None)

    check_one_email(output, sent, point)
    assert sent[0]["body"] == pause.value["action_requests"][0]["args"]["body"] == "As approved, try 1"


def test_paging_goes_on_near_where_it_died(fake, worker, database):
    def two_at_a_time(arguments):
        start = int(arguments.get("page_token") or 0)
        messages = [{"messageId": f"m{number}"} for number in range(start, start + 2)]
        return {"messages": messages, "nextPageToken": str(start + 2) if start < 198 else None}

    fake.add_tool(FETCH, two_at_a_time, input_schema=takes(page_token=string("Next."), max_results=integer("Size.")))

    output = take_over(worker(database, jobs.whole_inbox), "sync", "after page", nth=70)

    if "skill_results" in output:
        assert [item["messageId"] for item in output["skill_results"]["r1"]["items"]] == [f"m{n}" for n in range(200)]
    else:
        assert "of 200 items; the list is complete" in output["messages"][-2].text
    assert output["skill_status"] == "completed"
    assert 100 < len(fake.calls(FETCH)) <= 125
