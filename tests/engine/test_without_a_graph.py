"""The engine as a driver uses it, with no graph, model or prompt."""

import json

import pytest
from langgraph.store.memory import InMemoryStore
from pydantic import TypeAdapter

from langchain_composio_skills.engine import Engine, Records, Rules, Services, new_task, new_thread
from langchain_composio_skills.engine.ledger import Ledger, merge_ledger
from langchain_composio_skills.engine.records import Results, merge_results
from langchain_composio_skills.gateway import Gateway
from langchain_composio_skills.writes.worker import TaskKey, Worker

from ..graph.harness import APPROVE, REJECT, USER

FETCH, MODIFY = "GMAIL_FETCH_EMAILS", "GMAIL_BATCH_MODIFY_MESSAGES"
ARCHIVE = {
    "tool": MODIFY,
    "sql": "select messageId from r1",
    "arguments": {"removeLabelIds": ["INBOX"]},
    "collect": "messageIds",
    "batch_size": 20,
}


def work(engine):
    """Go on until all is done or a person is needed, and give the question for them."""
    with engine.worker.working():
        while action := engine.next():
            if action == "load":
                engine.load()
            elif action in ("send", "page"):
                engine.send(further_pages=action == "page")
            elif question := engine.sign_in() if action == "connect" else engine.question():
                engine.worker.release()
                return question
    return None


def saved_and_loaded(records):
    """Only what a driver is given to save, through JSON."""
    kept = [records.thread, records.task, records.ledger.changes, records.results.changes]
    thread, task, entries, results = json.loads(json.dumps(kept))
    ledger = Ledger(merge_ledger({}, [entries]))
    return Records(thread, task, ledger, Results(merge_results({}, [results]), thread["results"]))


@pytest.mark.parametrize(("answer", "status", "left"), [(APPROVE, "completed", 0), (REJECT, "partial", 45)])
def test_a_read_an_approval_and_a_bulk_write(fake, apps, answer, status, left):
    rules, store = Rules(gateway=Gateway(fake.client(), None), pinned=(FETCH, MODIFY)), InMemoryStore()
    key, thread = TaskKey(journal="task", origin="/", siblings=[], job="job", started=0), new_thread(USER)

    def engine_for(records):
        return Engine(records, rules, Services(), Worker(store, key, rules.limits.lease_seconds))

    engine = engine_for(Records(thread, new_task(key, thread), Ledger(), Results({}, thread["results"])))
    engine.begin([])
    engine.begin_turn()
    read = engine.submit({"tool": FETCH, "fetch": "all"})
    assert (work(engine), len(engine.results.by_id[read["id"]]["items"])) == (None, 45)

    engine.begin_turn()
    engine.submit(ARCHIVE)
    (shown,) = work(engine).value["action_requests"]
    assert (shown["args"]["count"], fake.calls(MODIFY)) == (45, [])

    engine = engine_for(saved_and_loaded(engine.records))
    question = engine.question()
    question.apply(TypeAdapter(question.schema).validate_python(answer))
    assert (work(engine), engine.finish().status) == (None, status)
    assert fake.calls(MODIFY) == ([] if left else shown["requests"])
    assert sum("INBOX" in message["labelIds"] for message in apps.gmail.messages) == left
    assert [each["id"] for each in engine.ledger.calls()] == ["r1", "r2.1", "r2.2", "r2.3"]
