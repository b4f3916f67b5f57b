"""Four processes are given one task at the same moment. Their models word it differently, and some of them are killed.

The long run is `COMPOSIO_SKILLS_RACES=200 pytest tests/durability/test_races.py -m '' -s`, which prints its tallies.
"""

import gc
import os
import random
import signal
import time
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, NamedTuple
from unittest.mock import patch
from uuid import uuid4

import pytest
from langgraph.types import Command

from langchain_composio_skills.storage import Lease

from . import jobs
from .jobs import APPROVE, SEND, SENDERS, USER
from .storage import opened
from .worker import PROCESSES, Worker, build_graph, watched

pytestmark = pytest.mark.slow

RACES = int(os.environ.get("COMPOSIO_SKILLS_RACES", "6"))
REQUEST = {"messages": [("user", "Tell them that the invoice is paid")]}
POINTS = ("before claim", "after claim", "after send", "after record")


class Order(NamedTuple):
    given: Any
    thread: str
    job: Any = jobs.one_email
    fatal: tuple[str, int] | None = None
    """Where the process dies, if it gets there, and at which time of getting there."""
    late: float = 0
    answers: bool = True
    """Whether a person answers further questions. They approve all that they are shown, but never ask for a resend."""


def _race(worker, wording, leases, pipe):
    """One process's part in any number of races. It answers each order with its output and its model's calls."""
    gc.disable()
    reached = Counter()

    def reach(point):
        reached[point] += 1
        if (point, reached[point]) == order.fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    def job(prompt, wording):
        reach("model")
        turn = order.job(prompt, wording)
        return f"{turn} ({wording})" if isinstance(turn, str) else turn

    if not leases:
        patch.object(Lease, "_has_rival", return_value=False).start()
    with opened(worker.database) as (saver, store):
        graph = build_graph(replace(worker, job=job), wording, saver, watched(store, reach), reach)
        pipe.send("ready")
        while True:
            order = pipe.recv()
            time.sleep(order.late)
            reached.clear()
            config = {"configurable": {"thread_id": order.thread}}
            output = graph.invoke(order.given, config, context=jobs.CONTEXT)
            while order.answers and (pauses := output.get("__interrupt__")):
                answer = {"action": "skip"} if pauses[0].value.get("type") == "outcome_unknown" else APPROVE
                output = graph.invoke(Command(resume={pauses[0].id: answer}), config, context=jobs.CONTEXT)
            pipe.send({**output, "model_calls": reached["model"]})


class Racers:
    """Four processes. One that dies is replaced before the next race."""

    def __init__(self, worker, leases):
        self.worker, self.leases, self.running = worker, leases, []
        self.started = self.killed = 0

    def run(self, orders):
        """Give an order to each of the first few, and return the outputs of those that live."""
        while len(self.running) < 4:
            self.started += 1
            ours, theirs = PROCESSES.Pipe()
            arguments = (self.worker, f"Wording {self.started}", self.leases, theirs)
            (process := PROCESSES.Process(target=_race, args=arguments, daemon=True)).start()
            theirs.close()
            assert ours.recv() == "ready"
            self.running.append((process, ours))
        racing, outputs = self.running[: len(orders)], []
        for (_, pipe), order in zip(racing, orders, strict=True):
            pipe.send(order)
        for process, pipe in racing:
            with suppress(EOFError):
                outputs.append(pipe.recv())
                continue
            process.join()
            assert process.exitcode == -signal.SIGKILL
            self.running.remove((process, pipe))
            self.killed += 1
        return outputs


@contextmanager
def racing(fake, database, *, leases=True, **options):
    with fake.serve() as url:
        racers = Racers(Worker(url, database, **options), leases)
        try:
            yield racers
        finally:
            for process, _ in racers.running:
                process.kill()
                process.join()


def draw(rng, number):
    """A race's job, and each process's part. Every other race has deaths, and one process always lives.

    In some races the processes start a little apart, so that they load a thread that another is half-way through.
    """
    job, writes = (jobs.five_emails, 3) if number % 3 == 2 else (jobs.one_email, 1)
    doomed = [(rng.choice(POINTS), rng.randint(1, writes)) for _ in range(3 * (number % 2))]
    spread = rng.choice([0, 0, 0.3])
    fates = rng.sample(doomed + [None] * (4 - len(doomed)), 4)
    return job, [{"fatal": fatal, "late": rng.uniform(0, spread)} for fatal in fates]


def on_one_task_id(racers, name, job=jobs.one_email, parts=({},) * 4):
    given = {**REQUEST, "skill_task_id": name}
    return racers.run([Order(given, uuid4().hex, job, **part) for part in parts])


def on_one_thread(racers, name, job, parts):
    """All approve the same question. Afterwards it is approved once more, which gives the thread as it was saved."""
    ((pause,),) = [output["__interrupt__"] for output in racers.run([Order(REQUEST, name, job, answers=False)])]
    approval = Order(Command(resume={pause.id: APPROVE}), name, job)
    return racers.run([approval._replace(**part) for part in parts]) + racers.run([approval])


def outcome(output):
    sends = [(call["arguments"], call["outcome"]) for call in output["skill_calls"] if call["tool"] == SEND]
    return output["skill_status"], output["messages"][-1].text, sends


@pytest.mark.timeout(120 + 10 * RACES)
@pytest.mark.parametrize(("race", "writes"), [(on_one_task_id, "allow"), (on_one_thread, "ask")])
def test_no_write_is_doubled_and_all_get_one_outcome(fake, database, race, writes):
    sent, rng, tally = fake.apps(USER).gmail.sent, random.Random(0), Counter()
    with racing(fake, database, writes=writes) as racers:
        for number in range(RACES):
            sent.clear()
            killed_before = racers.killed
            outputs = race(racers, f"race-{number}", *draw(rng, number))

            held = [(email["to"], email["body"]) for email in sent]
            assert len(dict(held)) == len(held), number
            status, _, sends = outcome(outputs[0])
            assert [outcome(output) for output in outputs] == [outcome(outputs[0])] * len(outputs), number
            made = {(a["recipient_email"], a["body"]): fate for a, fate in sends if fate in ("ok", "unknown")}
            assert {email for email in made if made[email] == "ok"} <= set(held) <= set(made), number
            assert status == "completed" or racers.killed > killed_before, number
            assert status != "completed" or set(made.values()) == {"ok"}, number
            tally.update({"races": 1, "kills": racers.killed - killed_before, "emails": len(sent), status: 1})
            print(end=".", flush=True)
    print(f"\n{race.__name__}, {'SQLite' if database.endswith('.sqlite') else 'PostgreSQL'}: {dict(tally)}")


def test_a_bulk_call_is_taken_over_where_it_died(fake, database):
    sent = fake.apps(USER).gmail.sent
    with racing(fake, database, writes="allow") as racers:
        on_one_task_id(racers, "thanks", jobs.five_emails, [{"fatal": ("after record", 2)}] * 4)

    assert ([email["to"] for email in sent], racers.killed) == (SENDERS, 2)


def test_a_finished_task_id_gives_its_outcome_with_no_model_call(fake, database):
    with racing(fake, database, writes="allow") as racers:
        (first,) = on_one_task_id(racers, "invoices", parts=[{}])
        again = on_one_task_id(racers, "invoices")

    assert first["model_calls"] == 3
    assert [(output["model_calls"], outcome(output)) for output in again] == [(0, outcome(first))] * 4
    assert len(fake.apps(USER).gmail.sent) == 1


def test_control_without_the_lease_writes_are_doubled(fake, database):
    fake.latency = 0.05
    with racing(fake, database, writes="allow", leases=False) as racers:
        for number in range(3):
            on_one_task_id(racers, f"race-{number}")

    assert len(fake.apps(USER).gmail.sent) > 3
