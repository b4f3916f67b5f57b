"""A worker stalls for longer than its lease, another takes the task over, and the first wakes.

A stall is a jump of the clock inside one of the store's calls, so no test here waits or races.
"""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.base import BaseStore, PutOp
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command

from langchain_composio_skills import SetupError, create_skill_agent, expire_journal
from langchain_composio_skills.gateway import Reply
from langchain_composio_skills.testing import AppError, ScriptedModel, call
from langchain_composio_skills.writes.worker import TaskKey, Worker

from .jobs import APPROVE, CONFIG, SEND, USER

TASK = {"messages": [("user", "Pay Ann and Bob")], "skill_task_id": "payroll"}
ANN, BOB = "ann@example.com", "bob@example.com"
DOWN = RuntimeError("The model is down")


class Connection(BaseStore):
    """One worker's way to the shared store. It can stall at one `put`, and can then be cut off for good."""

    lock = threading.Lock()

    def __init__(self, shared, at=None, nth=1, *, before=None, after=None, dies=False):
        self.shared, self.at, self.left, self.before, self.after, self.dies = shared, at, nth, before, after, dies
        self.calls = []

    def batch(self, ops):
        (op,) = ops
        if self.dies and self.left <= 0:
            raise OSError("The store is away.")
        self.calls.append(op)
        chosen = isinstance(op, PutOp) and op.value and self.at and self.at(op.value)
        self.left -= bool(chosen)
        stalls = chosen and self.left == 0
        if stalls and self.before:
            self.before()
        with self.lock:
            results = self.shared.batch(ops)
        if stalls and self.after:
            self.after()
        return results

    async def abatch(self, ops):
        raise NotImplementedError


def claim(value):
    return value.get("state") == "unknown"


def record(value):
    return value.get("state") == "done"


def outcome(value):
    return "skill_status" in str(value)


def question(value):
    return "about" in str(value.get("value"))


@pytest.fixture
def shared():
    return InMemoryStore()


@pytest.fixture
def meanwhile(monkeypatch):
    """`meanwhile(work)` is a stall: every lease runs out, `work` runs elsewhere, and any lease of its own runs out."""
    now, skipped = time.time, []
    monkeypatch.setattr(time, "time", lambda: now() + sum(skipped))

    def stall(work):
        skipped.append(20)
        with ThreadPoolExecutor(1) as elsewhere:
            elsewhere.submit(work).result()
        skipped.append(20)

    return lambda work: lambda: stall(work)


@pytest.fixture
def agent(fake, shared):
    def agent(turns, store=None, **options):
        options = {"tools": [SEND], "writes": "allow", "store": store or Connection(shared), **options}
        return create_skill_agent(ScriptedModel(turns), composio=fake.client(), user_id=USER, **options)

    return agent


@pytest.fixture
def sent(fake):
    return lambda: [email["to"] for email in fake.apps(USER).gmail.sent]


def email(to, body="Paid"):
    return call(SEND, recipient_email=to, body=body)


def outcomes(output):
    return [entry["outcome"] for entry in output["skill_calls"]]


BOTH = [email(ANN), email(BOB)]


@pytest.mark.parametrize("dies", [False, True])
@pytest.mark.parametrize("ending", ["Paid by the second.", DOWN])
def test_a_late_claim_changes_nothing(agent, shared, meanwhile, sent, ending, dies):
    second = meanwhile(lambda: agent([*BOTH, ending]).invoke(TASK))
    agent([*BOTH, "Paid by the first."], Connection(shared, claim, 2, before=second, dies=dies)).invoke(TASK)

    retry = agent([*BOTH, "Paid by the retry."]).invoke(TASK)

    assert (sent(), retry["skill_status"]) == ([ANN, BOB], "completed")
    assert retry["messages"][-1].text == ("Paid by the retry." if ending is DOWN else ending)


def test_a_worker_whose_claim_landed_late_does_not_run_an_own_tool(agent, shared, meanwhile):
    paid = []

    @tool
    def pay(to: str) -> str:
        """Pay someone."""
        paid.append(to)
        return "Paid"

    turns = [call("pay", to=ANN), "Paid."]
    second = meanwhile(lambda: agent(turns, tools=[pay]).invoke(TASK))
    first = agent(turns, Connection(shared, claim, before=second), tools=[pay]).invoke(TASK)

    assert (paid, outcomes(first)) == ([ANN], ["ok"])


def test_a_late_claim_that_nobody_else_made_leaves_no_doubt(agent, shared, meanwhile, sent):
    agent([email(ANN), "Paid."], Connection(shared, claim, before=meanwhile(lambda: None))).invoke(TASK)
    assert sent() == []

    assert (agent([email(ANN), "Paid."]).invoke(TASK)["skill_status"], sent()) == ("completed", [ANN])


def test_a_late_refusal_does_not_undo_a_resend(agent, fake, shared, meanwhile, sent):
    def resend():
        second = agent([email(ANN), DOWN], checkpointer=InMemorySaver())
        assert second.invoke(TASK, CONFIG)["__interrupt__"][0].value["type"] == "outcome_unknown"
        second.invoke(Command(resume={"action": "resend"}), CONFIG)

    fake.fail(SEND, "refuse")
    store = Connection(shared, lambda value: value.get("state") == "refused", before=meanwhile(resend))
    agent([email(ANN), "It was refused."], store).invoke(TASK)
    agent([email(ANN), "Paid."]).invoke(TASK)

    assert sent() == [ANN]


def test_one_doubt_answered_twice_is_resent_once(agent, fake, sent):
    fake.fail(SEND, "drop", times=None)
    workers = [agent([email(ANN)] * 3 + ["Unsure."], checkpointer=InMemorySaver()) for _ in range(2)]
    for worker in workers:
        assert worker.invoke(TASK, CONFIG)["__interrupt__"][0].value["type"] == "outcome_unknown"
    for worker in workers:
        worker.invoke(Command(resume={"action": "resend"}), CONFIG)

    assert sent() == [ANN, ANN]


@pytest.mark.parametrize("ending", ["Paid by the first.", DOWN])
def test_a_late_outcome_does_not_replace_the_successors(agent, shared, meanwhile, ending):
    second = meanwhile(lambda: agent([*BOTH, "Paid by the second."]).invoke(TASK))
    agent([email(ANN), ending], Connection(shared, outcome, before=second)).invoke(TASK)

    assert agent([]).invoke(TASK)["messages"][-1].text == "Paid by the second."


def test_a_worker_that_wakes_and_answers_does_not_replace_the_successors_outcome(agent, meanwhile):
    second = meanwhile(lambda: agent([*BOTH, "Paid by the second."]).invoke(TASK))
    agent([email(ANN), lambda prompt: second() or "Paid by the first."]).invoke(TASK)

    assert agent([]).invoke(TASK)["messages"][-1].text == "Paid by the second."


def test_a_late_note_of_a_question_does_not_void_the_answer_to_the_successors(agent, shared, meanwhile, sent):
    task = {**TASK, "messages": [{"role": "user", "content": "Pay", "id": "m1"}]}
    first, second = (
        {"writes": "ask", "checkpointer": InMemorySaver()},
        {"writes": "ask", "checkpointer": InMemorySaver()},
    )
    successor = agent([email(BOB), "Paid."], **second)
    store = Connection(shared, question, before=meanwhile(lambda: successor.invoke(task, CONFIG)))
    agent([email(ANN)], store, **first).invoke(task, CONFIG)

    successor.invoke(Command(resume=APPROVE), CONFIG)

    assert sent() == [BOB]


def test_a_write_is_not_tried_again_once_the_lease_is_lost(agent, fake, meanwhile):
    tries = []

    def limited_at_first(arguments):
        tries.append(arguments)
        if len(tries) == 1:
            meanwhile(lambda: None)()
            raise AppError("Rate limit. Try again in 1ms", 429)
        return {"id": "m1"}

    fake.add_tool(SEND, limited_at_first)
    output = agent([email(ANN), "Paid."]).invoke(TASK)

    assert (len(tries), output["skill_status"]) == (1, "failed")


def test_admitted_writes_pass_the_gate_again_after_another_worker_wrote(agent, shared, meanwhile, sent):
    second = agent([email(BOB, "Settled"), "Paid."], Connection(shared, record, dies=True))
    store = Connection(shared, record, after=meanwhile(lambda: second.invoke(TASK)))

    output = agent([BOTH, "Paid."], store).invoke(TASK)

    assert (sent(), sorted(outcomes(output))) == ([ANN, BOB], ["blocked", "ok", "ok"])


def test_a_journal_of_format_1_mixes_with_new_entries_and_expires_with_them(agent, shared, sent):
    agent([email(ANN), DOWN]).invoke(TASK)
    first, second = items = shared.search(("composio_skills", "writes"))
    for item in items:
        shared.delete(item.namespace, item.key)
    shared.put(first.namespace, first.key.partition(":")[0], first.value | second.value | {"version": 1})

    assert outcomes(agent([*BOTH, DOWN]).invoke(TASK))[-1] == "ok"
    assert agent([*BOTH, "Paid."]).invoke(TASK)["skill_status"] == "completed"
    assert sent() == [ANN, BOB]

    assert expire_journal(shared, older_than=timedelta(0)) == 1
    session, listing = sorted(shared.search(("composio_skills",)), key=lambda item: item.namespace)
    assert list(session.namespace[1:]) in listing.value["shelves"]


def test_a_journal_of_a_later_format_is_refused(agent, shared, sent):
    agent([email(ANN), DOWN]).invoke(TASK)
    shared.put(shared.search(("composio_skills", "writes"))[0].namespace, "later", {"version": 3})

    with pytest.raises(SetupError, match="Upgrade"):
        agent([*BOTH, "Paid."]).invoke(TASK)
    assert sent() == [ANN]


def test_agents_that_share_a_lease_send_a_write_once(shared):
    key, sends = TaskKey(journal="task", origin="/", siblings=[], job="job", started=0), []
    outer = Worker(shared, key, 600)
    with outer.working():
        outer.take_lease(time.sleep, lambda: 0)
        inner = [Worker(shared, key, 600) for _ in range(2)]
        assert [each.journal.entries() for each in inner] == [{}, {}]
        for each in (*inner, outer):
            assert each.journal.send_once("key", SEND, None, {}, lambda: sends.append(1) or Reply("ok")).kind == "ok"
    outer.release()
    assert sends == [1]


def test_a_write_costs_two_puts_and_no_key_is_put_twice(agent, shared):
    def calls_for(emails):
        store = Connection(shared)
        turn = [email(f"{number}@example.com") for number in range(emails)]
        agent([turn, "Paid."], store).invoke({**TASK, "skill_task_id": f"{emails} emails"})
        return [op for op in store.calls if op[0][1] in ("writes", "notes")]

    one, many = calls_for(1), calls_for(21)
    puts = [(op.namespace, op.key) for op in many if isinstance(op, PutOp)]
    assert (len(one), len(many), len(set(puts))) == (4, 44, len(puts))
