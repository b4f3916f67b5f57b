"""A user's record on real databases. The apps are the judge of `writes()`, and the store's rows of `forget()`."""

import asyncio
import sqlite3
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from typing import Any

import psycopg
import pytest
from anyio.from_thread import start_blocking_portal
from langgraph.types import Command

from benchmarks.row_jobs import TRIAGE, judge_urgency
from langchain_composio_skills import UserRecord, create_skill_agent, expire_journal
from langchain_composio_skills.templates import create_replay
from langchain_composio_skills.testing import ScriptedModel, call

from ..graph.harness import ACCEPT, ALL_MAIL, REJECT, HostedModel, email, hosted
from ..recipes.samples import POST, recipe, say
from . import jobs
from .jobs import APPROVE, FETCH, SEND, SENDERS, USER
from .released import scenarios
from .released.scenarios_0_2 import DRIVERS
from .released.stored import THREADS, Thread, read, recipients, restore
from .storage import opened, opened_async
from .test_kills import REQUEST
from .test_stores import backdate
from .worker import Resume, Worker

OTHER = "u2"
MODIFY = "GMAIL_BATCH_MODIFY_MESSAGES"
ALWAYS = {"decisions": [{"type": "approve", "always": {"vary": ["body"]}}]}
THIRTY = "SELECT sender AS recipient_email, messageId AS body FROM r1 LIMIT 30"
GREETING = recipe(say("Good morning"))
slow = partial(pytest.param, marks=pytest.mark.slow)


def rows(database):
    """All that the store holds, read past LangGraph and the package."""
    with closing(sqlite3.connect(database) if database.endswith(".sqlite") else psycopg.connect(database)) as db:
        return {
            (prefix, key): rest for prefix, key, *rest in db.execute("SELECT prefix, key, value, updated_at FROM store")
        }


def shelves(stored):
    return {prefix.split(".")[1] for prefix, _ in stored}


def wait_until(condition):
    while not condition():  # the test's own time limit ends a hang
        time.sleep(0.01)


@dataclass
class Service:
    """One driver on one database. With `is_async`, the store, the runs and the record are all async."""

    fake: Any
    saver: Any
    store: Any
    portal: Any
    is_async: bool
    is_middleware: bool

    def agent(self, turns, **options):
        options = {
            "composio": self.fake.client(max_retries=0),
            "checkpointer": self.saver,
            "store": self.store,
            **options,
        }
        build, model = (hosted, HostedModel) if self.is_middleware else (create_skill_agent, ScriptedModel)
        return build(model([*turns, "Done."]), tools=[FETCH, SEND], **options)

    def do(self, target, method, *arguments, **options):
        if self.is_async:
            return self.portal.call(partial(getattr(target, f"a{method}"), *arguments, **options))
        return getattr(target, method)(*arguments, **options)

    def run(self, graph, user, thread, given=REQUEST):
        config = {"configurable": {"thread_id": f"{user}/{thread}"}}
        return self.do(graph, "invoke", given, config, context={"user_id": user})

    def record(self, method, *arguments, user=USER, **options):
        return self.do(UserRecord(self.store, user), method, *arguments, **options)

    def task(self, user, thread, turns, *answers, **options):
        graph = self.agent(turns, **options)
        output = self.run(graph, user, thread)
        for answer in answers:
            assert "__interrupt__" in output
            output = self.run(graph, user, thread, Command(resume=answer))
        return output


@pytest.fixture(params=["graph-sync", slow("graph-async"), slow("middleware-sync"), slow("middleware-async")])
def service(request, fake, database):
    driver, mode = request.param.split("-")
    with ExitStack() as stack:
        portal = stack.enter_context(start_blocking_portal())
        storage = portal.wrap_async_context_manager(opened_async(database)) if mode == "async" else opened(database)
        yield Service(fake, *stack.enter_context(storage), portal, mode == "async", driver == "middleware")


@pytest.fixture
def check_forgetting(service, database):
    """Gives another user and the program something to lose. Call it to forget ours, and see that only they are left."""
    service.task(OTHER, "first", [ALL_MAIL, email()], ALWAYS)
    service.do(service.store, "put", ("preferences", USER), "tone", {"formal": True})
    before = rows(database)

    def check():
        assert rows(database).keys() > before.keys()
        service.record("forget")
        assert rows(database) == before
        assert service.record("writes") == service.record("grants") == []

    return check


def live_a_day(service, user, folder):
    """One task of each kind, each of which is the first to store anything under its own name."""
    fake, task = service.fake, partial(service.task, user)
    judging = {"judge_model": ScriptedModel(judge_urgency), "writes": "allow"}
    ended = [
        task("big", [ALL_MAIL]),
        task("judged", TRIAGE[:3], **judging),
        task("triage", TRIAGE, **judging),
        task(
            "files",
            [ALL_MAIL, call("save_file", source="r1", name=f"{user}.csv"), email(SENDERS[1], attachment="report.pdf")],
            APPROVE,
            files=folder,
        ),
        task("always", [email(body="One")], ALWAYS),
        task("granted", [email(body="Two")]),
        task("recipe", [call("job")], APPROVE, recipes=[GREETING]),
    ]
    replay = create_replay(GREETING, composio=fake.client(), store=service.store, writes="allow")
    ended.append(service.run(replay, user, "replay", {"inputs": {}, "skill_task_id": "morning"}))
    assert [output["skill_status"] for output in ended] == ["completed"] * len(ended)

    task("rejected", [email(SENDERS[2])], REJECT)
    assert "__interrupt__" in task("paused", [email(SENDERS[2])])
    fake.disconnect(user, "gmail")
    graph = service.agent([email(SENDERS[3])], writes="allow")
    assert "__interrupt__" in service.run(graph, user, "sign-in")
    fake.sign_in()
    assert service.run(graph, user, "sign-in", Command(resume=ACCEPT))["skill_status"] == "completed"
    fake.disconnect(user, "gmail")
    assert "__interrupt__" in task("link left open", [email(SENDERS[4])], writes="allow")


@pytest.mark.slow
def test_after_tasks_of_every_kind(service, fake, apps, database, folder, check_forgetting):
    live_a_day(service, USER, folder)
    writes = service.record("writes")[::-1]

    def arguments(tool, *names):
        return [[write["arguments"][name] for name in names] for write in writes if write["tool"] == tool]

    assert arguments(SEND, "recipient_email", "body") == [[sent["to"], sent["body"]] for sent in apps.gmail.sent]
    assert arguments(POST, "channel", "markdown_text") == [
        [sent["channel"], sent["text"]] for sent in apps.slack.posted
    ]
    assert arguments(MODIFY, "messageIds") == [[sent["messageIds"]] for sent in fake.calls(MODIFY)]
    assert [(write["thread_id"].partition("/")[2], write["allowed_by"], write["outcome"]) for write in writes] == [
        ("triage", "policy", "ok"),
        ("files", "approval", "ok"),
        ("always", "approval", "ok"),
        ("granted", "grant", "ok"),
        ("recipe", "approval", "ok"),
        ("replay", "policy", "ok"),
        ("sign-in", "policy", "ok"),
    ]
    assert shelves(rows(database)) >= {"writes", "notes", "sessions", "links", "users"}
    check_forgetting()


@pytest.mark.slow
def test_two_users_who_did_the_same_are_forgotten_one_at_a_time(service, database, folder):
    live_a_day(service, OTHER, folder)
    theirs = rows(database)
    live_a_day(service, USER, folder)

    service.record("forget")
    assert rows(database) == theirs
    service.record("forget", user=OTHER)
    assert rows(database) == {}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("point", "received", "third"),
    [("after claim", 2, "unknown"), ("after send", 3, "unknown"), ("after record", 3, "ok")],
)
def test_after_a_kill_at_the_third_of_five_emails(
    service, fake, apps, database, check_forgetting, point, received, third
):
    def listed():
        return [(write["arguments"]["recipient_email"], write["outcome"]) for write in service.record("writes")[::-1]]

    with fake.serve() as url:
        modes = {"asynchronous": service.is_async, "as_middleware": service.is_middleware}
        worker = Worker(url, database, jobs.five_emails, durability="sync", **modes)
        worker.die(REQUEST, point, nth=3)
        assert (recipients(apps), listed()) == (
            SENDERS[:received],
            list(zip(SENDERS, ["ok", "ok", third], strict=False)),
        )
        assert "leases" in shelves(rows(database))
        if point == "after send":  # the others are forgotten just as the dead worker left them
            service.record("settle", service.record("writes")[0]["id"], happened=True)
            replace(worker, seconds_later=worker.lease_seconds).run(Resume(REQUEST))
            assert (recipients(apps), listed()) == (SENDERS, [(to, "ok") for to in SENDERS])
    check_forgetting()


@pytest.mark.slow
def test_after_a_cancel_at_the_eighth_of_thirty_emails(service, fake, apps, database, check_forgetting):
    fake.fail(SEND, "stall", after=7)
    turns = [ALL_MAIL, call("for_each", sql=THIRTY, tool=SEND, arguments={"subject": "Thanks"})]
    # Only an async run can be cancelled, and a sync checkpointer cannot serve one.
    graph = service.agent(turns, writes="allow", checkpointer=service.saver if service.is_async else None)

    async def cancel():
        run = asyncio.create_task(graph.ainvoke(REQUEST, jobs.CONFIG, context=jobs.CONTEXT))
        await asyncio.to_thread(wait_until, lambda: len(apps.gmail.sent) == 8 or run.done())
        run.cancel()
        await asyncio.wait([run])

    service.portal.call(cancel)
    assert [write["outcome"] for write in service.record("writes")] == ["unknown"] + ["ok"] * 7
    fake.release()
    wait_until(lambda: "leases" not in shelves(rows(database)))

    listed = [(write["arguments"]["body"], write["outcome"]) for write in service.record("writes")[::-1]]
    assert (listed, len(listed)) == ([(sent["body"], "ok") for sent in apps.gmail.sent], 8)
    check_forgetting()


def test_expiry_takes_index_entries_with_it_and_leaves_grants_and_sessions(service, database):
    service.task(USER, "old", [email(body="Old")], ALWAYS)
    backdate(database)
    old = rows(database)
    [old_task] = {prefix.split(".")[2] for prefix, _ in old if ".writes." in prefix}
    service.task(USER, "new", [email(body="New")])
    before, grants = rows(database), service.record("grants")

    assert expire_journal(service.store, older_than=timedelta(hours=1)) == 1

    assert [write["arguments"]["body"] for write in service.record("writes")] == ["New"]
    assert rows(database) == {place: row for place, row in before.items() if old_task not in "".join(place)}
    assert any(prefix.endswith(".index") and key == old_task for prefix, key in before)
    assert (len(grants), service.record("grants"), "sessions" in shelves(rows(database))) == (1, grants, True)


@pytest.mark.parametrize(
    "name", ["middleware: approved bulk, killed after record 3", slow("graph: approved bulk, killed after record 3")]
)
def test_a_journal_of_an_earlier_release_is_in_no_record_until_its_task_goes_on(fake, apps, sqlite, name):
    restore(name, sqlite, fake, read("threads_0_2.json.xz"))
    with opened(sqlite) as (saver, store):
        record, before = UserRecord(store, USER), rows(sqlite)
        record.forget()
        assert (record.writes(), rows(sqlite)) == ([], before)

        Thread(DRIVERS[name.partition(":")[0]](composio=fake.client(), checkpointer=saver, store=store)).run(None)

        listed = [(write["arguments"]["recipient_email"], write["allowed_by"]) for write in record.writes()[::-1]]
        assert (recipients(apps), listed) == (SENDERS, list(zip(SENDERS, [None] * 3 + ["approval"] * 2, strict=True)))
        record.forget()
        assert shelves(rows(sqlite)) <= {"sessions"}


def test_a_journal_of_the_first_release_is_listed_and_settled_once_its_task_goes_on(fake, apps, sqlite):
    restore(next(name for name in THREADS if name.startswith("killed ") and "before record" in name), sqlite, fake)
    with opened(sqlite) as (saver, store):
        record = UserRecord(store, USER)
        Thread(scenarios.agent(composio=fake.client(), checkpointer=saver, store=store, writes="allow")).run(None)
        [doubtful] = [write for write in record.writes() if write["outcome"] == "unknown"]

        record.settle(doubtful["id"], happened=True)

        listed = [(write["arguments"]["recipient_email"], write["outcome"]) for write in record.writes()[::-1]]
        assert listed == [(to, "ok") for to in recipients(apps)]
