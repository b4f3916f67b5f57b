"""The engine as a driver uses it, with no graph, model or prompt."""

import ast
import json
import weakref
from copy import deepcopy
from pathlib import Path

import pytest
from langgraph.store.memory import InMemoryStore
from pydantic import TypeAdapter

import langchain_composio_skills
from langchain_composio_skills.engine import Engine, Records, Rules, Services, new_task, new_thread, steps, transitions
from langchain_composio_skills.engine.ledger import Ledger, merge_ledger
from langchain_composio_skills.engine.records import Results, merge_results
from langchain_composio_skills.engine.services import Judged
from langchain_composio_skills.gateway import Gateway
from langchain_composio_skills.writes.worker import TaskKey, Worker

from ..graph.harness import ACCEPT, APPROVE, REJECT, USER, email

FETCH, MODIFY, SEND = "GMAIL_FETCH_EMAILS", "GMAIL_BATCH_MODIFY_MESSAGES", "GMAIL_SEND_EMAIL"
READ = {"tool": FETCH, "fetch": "all"}
WRITE = {"tool": SEND, "arguments": email().args}
ARCHIVE = {
    "tool": MODIFY,
    "sql": "select messageId from r1",
    "arguments": {"removeLabelIds": ["INBOX"]},
    "collect": "messageIds",
    "batch_size": 20,
}
JUDGE = {"sql": "select subject from r1 limit 1", "instruction": "Is it urgent?", "fields": {"urgent": "boolean"}}
SAVE = {"source": "r1", "name": "mail.csv"}
KEY = TaskKey(journal="task", origin="/", siblings=[], job="job", started=0)


@pytest.fixture
def store():
    return InMemoryStore()


@pytest.fixture
def engine_for(fake, store, tmp_path):
    rules = Rules(
        gateway=Gateway(fake.client(max_retries=0), None),
        pinned=(FETCH, MODIFY, SEND),
        judge=lambda batch, services: Judged([{"row": 1, "urgent": True}], {}),
        folder_of=lambda user: tmp_path,
    )
    return lambda records: Engine(records, rules, Services(), Worker(store, KEY, rules.limits.lease_seconds))


@pytest.fixture
def engine(engine_for):
    thread = new_thread(USER)
    engine = engine_for(Records(thread, new_task(KEY, thread), Ledger(), Results({}, thread["results"])))
    engine.begin([])
    return engine


def submit(engine, asked):
    engine.begin_turn()
    return engine.submit(asked)


def work(engine):
    """Go on until all is done or a person is needed, and give the question for them."""
    with engine.worker.working():
        while engine.make_ready():
            if question := engine.advance():
                engine.worker.release()
                return question
    return None


def reply(question, answer):
    question.apply(TypeAdapter(question.schema).validate_python(answer))


def saved_and_loaded(records):
    """Only what a driver is given to save, through JSON."""
    kept = [records.thread, records.task, records.ledger.changes(), records.results.changes]
    thread, task, entries, results = json.loads(json.dumps(kept))
    ledger = Ledger(merge_ledger({}, [entries]))
    return Records(thread, task, ledger, Results(merge_results({}, [results]), thread["results"]))


@pytest.mark.parametrize(("answer", "status", "left"), [(APPROVE, "completed", 0), (REJECT, "partial", 45)])
def test_a_read_an_approval_and_a_bulk_write(engine, engine_for, fake, apps, answer, status, left):
    read = submit(engine, READ)
    assert (work(engine), len(engine.results.by_id[read.id]["items"])) == (None, 45)

    submit(engine, ARCHIVE)
    (shown,) = work(engine).value["action_requests"]
    assert (shown["args"]["count"], fake.calls(MODIFY)) == (45, [])

    engine = engine_for(saved_and_loaded(engine.records))
    reply(engine.question(), answer)
    assert (work(engine), engine.finish().status) == (None, status)
    assert fake.calls(MODIFY) == ([] if left else shown["requests"])
    assert sum("INBOX" in message["labelIds"] for message in apps.gmail.messages) == left
    assert [each["id"] for each in engine.ledger.calls()] == ["r1", "r2.1", "r2.2", "r2.3"]


# Asking changes nothing


@pytest.mark.parametrize("fake", [600], indirect=True)
def test_asking_what_is_next_changes_nothing_at_any_point(engine, fake, apps, store):
    answers = {None: APPROVE, "input_required": {"responses": {"confirm": ACCEPT}}}
    answers["outcome_unknown"] = {"action": "resend"}
    seen = set()

    def everything():
        stored = [(item.namespace, item.key, item.value, item.updated_at) for item in store.search((), limit=1_000)]
        records = [engine.records.thread, engine.task, engine.ledger.changes(), engine.results.by_id]
        return deepcopy([records, stored, len(fake.requests), engine.worker.has_lease])

    def look():
        before = everything()
        next_work, question, _ = engine.next(), engine.question(), engine.ending()
        assert everything() == before
        seen.update([next_work, question and question.value.get("type", "approval")])
        return next_work

    fake.fail(MODIFY, "input_required")
    fake.fail(MODIFY, "disconnect", after=2)
    fake.fail(SEND, "drop")
    for asked in (READ, {**ARCHIVE, "batch_size": 300}, WRITE, WRITE):
        submit(engine, asked)
        while look() and engine.make_ready():
            if (next_work := look()) == "ask":
                reply(question := engine.question(), answers[question.value.get("type")])
            elif next_work == "connect":
                if question := engine.sign_in():
                    fake.sign_in()
                    reply(question, ACCEPT)
            else:
                engine.send(further_pages=next_work == "page")
    assert seen == {None, "connect", "send", "page", "ask", "approval", "input_required", "outcome_unknown"}
    assert (engine.finish().status, len(apps.gmail.sent)) == ("completed", 2)


# Phases


@pytest.fixture
def phases(monkeypatch):
    """`phases(step)` lists those that it has been in, as noted whenever one of its attributes is set."""
    history = {}

    def set_attribute(step, name, value):
        history.setdefault(step, [step.phase])
        vars(step)[name] = value
        if step.phase != history[step][-1]:
            history[step].append(step.phase)

    monkeypatch.setattr(steps.Step, "__setattr__", set_attribute)
    return history.get


APPROVED = ["queued", "prepared", "asking", "prepared", "ready", "closed"]


@pytest.mark.parametrize(
    ("asked", "answer", "kind", "expected"),
    [
        (READ, None, steps.Call, ["queued", "ready", "closed"]),
        ({"tool": FETCH, "sql": "select 1 as max_results"}, None, steps.Bulk, ["queued", "ready", "closed"]),
        (WRITE, APPROVE, steps.Call, APPROVED),
        (ARCHIVE, APPROVE, steps.Bulk, APPROVED),
        (WRITE, REJECT, steps.Call, ["queued", "prepared", "asking", "prepared", "closed"]),
        ({"tool": SEND, "arguments": {"colour": "red"}}, None, steps.Call, ["queued", "prepared", "closed"]),
        (JUDGE, None, steps.Judge, ["queued", "closed"]),
        (SAVE, None, steps.Save, ["queued", "closed"]),
    ],
    ids=["read", "bulk read", "write", "bulk write", "rejected write", "invalid write", "judging", "saving"],
)
def test_a_step_goes_through_its_phases(engine, phases, asked, answer, kind, expected):
    submit(engine, READ)
    work(engine)
    step = submit(engine, asked)
    if answer:
        reply(work(engine), answer)
    assert (work(engine), type(step), phases(step)) == (None, kind, expected)
    assert (engine.finish().status == "completed") is ("ready" in expected or issubclass(kind, steps.Local))


def test_an_engine_is_freed_as_soon_as_its_driver_lets_go(engine, engine_for):
    let_go = weakref.ref(engine_for(engine.records))
    assert let_go() is None


def test_a_query_is_closed_at_once(engine, phases):
    step = engine.query({"sql": "select 1 as n"})
    assert (type(step), phases(step), engine.next()) == (steps.Query, ["queued", "closed"], None)
    assert engine.results.by_id[step.id]["items"] == [{"n": 1}]


def test_a_write_goes_back_to_the_gate_after_composios_question(engine, phases, fake, apps):
    fake.fail(SEND, "input_required")
    step = submit(engine, WRITE)
    reply(work(engine), APPROVE)
    reply(work(engine), {"responses": {"confirm": ACCEPT}})
    assert (work(engine), len(apps.gmail.sent)) == (None, 1)
    assert phases(step) == [*APPROVED[:-1], "asking", "ready", "prepared", "ready", "closed"]


# One writer

ENTRIES = [each for each in vars(steps).values() if isinstance(each, type) and issubclass(each, steps.Entry)]
FIELDS = {name for entry in ENTRIES for name in entry.__annotations__}
NOT_ENTRIES = {"self", "exchange", "job", "rehearsed", "report"}
"""Variables whose attributes share a name with an entry's."""


def lines_that_set_a_field(source):
    """Types are not known here, so it goes by the attribute's name, on anything that may be an entry."""

    def sets_one(node):
        match node:
            case ast.Attribute(value=ast.Name(id=variable)) if variable in NOT_ENTRIES:
                return False
            case ast.Attribute(attr=name, ctx=ast.Store() | ast.Del()):
                return name in FIELDS
            case ast.Call(func=ast.Name(id="setattr" | "delattr"), args=[_, ast.Constant(value=name), *_]):
                return name in FIELDS
            case ast.Attribute(value=ast.Call(func=ast.Name(id="vars")), attr="update" | "pop"):
                return ast.unparse(node.value) != "vars(self)"
            case ast.Subscript(value=ast.Call(func=ast.Name(id="vars")), ctx=ast.Store() | ast.Del()):
                return True
        return False

    return [node.lineno for node in ast.walk(ast.parse(source)) if sets_one(node)]


@pytest.mark.parametrize(
    "source",
    [
        "step.approved = True",
        "self.ledger.steps[id_].turn += 1",
        "request.outcome, other = 'ok', 1",
        "del step.question",
        "setattr(step, 'closed', True)",
        "vars(step).update(fields)",
        "vars(step)['closed'] = True",
    ],
)
def test_the_check_sees_each_way_to_set_a_field(source):
    assert lines_that_set_a_field(source) == [1]


def test_only_transitions_sets_an_attribute_of_an_entry():
    package = Path(langchain_composio_skills.__file__).parent
    sources = [path for path in package.rglob("*.py") if package / "testing" not in path.parents]
    found = {path: lines for path in sources if (lines := lines_that_set_a_field(path.read_text("utf-8")))}
    assert found.pop(Path(transitions.__file__))
    assert found == {}
