"""Random calls, failures, repeats, `replaces` and `again`, judged by what the app received and never by the ledger."""

import itertools
import random
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from uuid import uuid4

import pytest
from langchain_core.messages import AIMessage

from langchain_composio_skills import Limits
from langchain_composio_skills.testing import AppError, FakeComposio

from .bare import BareDriver
from .desk import NOTE, NOTES, SEARCH_DESK, Desk, get, note, note_batches, note_each

KINDS = ["note"] * 6 + ["invalid", "each", "each", "batches", "read"]


@dataclass
class Ask:
    id: str
    turn: int
    kind: str
    texts: list[str]
    again: bool = False
    replaces: list[str] = field(default_factory=list)

    def as_call(self):
        ours = {name: value for name, value in (("again", self.again), ("replaces", self.replaces)) if value}
        made = {
            "note": lambda: note(*self.texts, **ours),
            "invalid": lambda: note(*self.texts, urgent=True, **ours),
            "each": lambda: note_each(*self.texts, **ours),
            "batches": lambda: note_batches(*self.texts, **ours),
            "read": lambda: get(replaces=self.replaces),
        }[self.kind]()
        return {"name": made.name, "args": made.args, "id": self.id}


def random_asks(rng):
    """Each `collect` call has texts of its own, since its rows are data, which may equal any others."""
    asks, turn = [], 0
    for number in range(rng.randint(2, 7)):
        turn += rng.random() < 0.7
        if asks and rng.random() < 0.35:  # a retry, or a repeat
            earlier = rng.choice(asks)
            kind, texts = earlier.kind.replace("invalid", "note"), earlier.texts
        else:
            kind = rng.choice(KINDS)
            size = {"each": rng.randint(0, 3), "batches": rng.randint(1, 5), "read": 0}.get(kind, 1)
            texts = rng.choices([f"x{number}", f"y{number}"] if kind == "batches" else "abcd", k=size)
        named = rng.sample(asks, rng.randint(1, min(2, len(asks)))) if asks and rng.random() < 0.35 else []
        asks.append(Ask(f"call{number}", turn, kind, texts, rng.random() < 0.2, [ask.id for ask in named]))
    return asks


class Trial:
    """One task. With `retried`, its first attempt is cut short, and a second plays the same turns on a new thread."""

    def __init__(self, seed, fake, drive, *, retried=False):
        self.rng = rng = random.Random(seed)
        self.asks, self.retried, self.turn = random_asks(rng), retried, 0
        self.received = []
        """Each text that the app took, with the turn in which it came."""
        Desk(fake).add = self.receive
        if rng.random() < 0.15:
            fake.fail(rng.choice([NOTE, NOTES]), "drop", after=rng.randint(0, 3))
        turns = [self.play(list(asks)) for _, asks in itertools.groupby(self.asks, lambda ask: ask.turn)]
        lost = [SEARCH_DESK, *turns[: rng.randint(1, len(turns))], Crash()] if retried else []
        agent = drive(
            [*lost, SEARCH_DESK, *turns, "Done!"], writes="allow", interactive=False, limits=Limits(repairs=9)
        )
        if retried:
            with suppress(Crash):
                agent.ask(skill_task_id="job", thread="lost")
        self.status = agent.ask(skill_task_id="job")["skill_status"]

    def play(self, asks):
        def turn(_):
            self.turn = asks[0].turn
            return AIMessage("", tool_calls=[ask.as_call() for ask in asks])

        return turn

    def receive(self, texts):
        if self.rng.random() < 0.2:
            raise AppError("The note was refused")
        self.received += [(text, self.turn) for text in texts]
        return {"added": len(texts)}

    def times(self, text, since=0):
        """A retry may find any write made already, so there the turn does not count."""
        return sum(each == text and (self.retried or turn >= since) for each, turn in self.received)

    def was_made(self, ask, text):
        """Made as often as it was meant; or, for a write that was not meant again, made once at any time."""
        if ask.again:
            return self.times(text, ask.turn) >= ask.texts.count(text)
        return self.times(text) >= (ask.texts.count(text) if ask.kind == "batches" else 1)

    def was_replaced(self, ask):
        """By a later write that reached the app or was itself replaced. A repair stands in for an invalid call."""
        later = self.asks[self.asks.index(ask) + 1 :]
        repairs = [each for each in later if ask.kind == "invalid" and set(ask.texts) <= set(each.texts)]
        named = [each for each in later if ask.id in each.replaces] + repairs
        return any(
            each.texts and (any(self.times(text, each.turn) for text in each.texts) or self.was_replaced(each))
            for each in named
        )

    def dropped(self):
        """Writes that a `completed` task asked for, and that were neither made, replaced nor exact repeats."""
        unmade = [ask for ask in self.asks if not all(self.was_made(ask, text) for text in ask.texts)]
        return [ask for ask in unmade if self.status == "completed" and not self.was_replaced(ask)]

    def doubled(self):
        """Texts that the app took more often than once, or once for each row of `collect`, and once per `again`."""

        def allowed(text):
            plain = [ask.texts.count(text) if ask.kind == "batches" else 1 for ask in asking(text) if not ask.again]
            return max(plain, default=0) + sum(ask.texts.count(text) for ask in asking(text) if ask.again)

        def asking(text):
            return [ask for ask in self.asks if text in ask.texts and ask.kind != "invalid"]

        return [text for text, _ in self.received if self.times(text) > allowed(text)]


class Crash(Exception):
    pass


def trials(seeds, **options):
    for seed in seeds:
        fake = FakeComposio()
        yield seed, Trial(seed, fake, partial(BareDriver, fake), **options)


@pytest.mark.parametrize("seed", range(16))
def test_no_write_is_dropped_or_doubled(drive, fake, seed):
    trial = Trial(seed, fake, drive, retried=seed % 4 == 0)
    assert (trial.dropped(), trial.doubled()) == ([], [])


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("retried", [False, True])
def test_the_same_for_many_tasks_of_which_many_complete(retried):
    completed = 0
    for seed, trial in trials(range(100, 200), retried=retried):
        assert (seed, trial.dropped(), trial.doubled()) == (seed, [], [])
        completed += trial.status == "completed"
    assert 15 < completed < 85


def test_the_check_finds_an_engine_that_lets_anything_replace_a_write(monkeypatch):
    def replaced(wrong, step, done):
        return {request.id for request in wrong if done}

    monkeypatch.setattr("langchain_composio_skills.engine.status._replaced", replaced)
    assert any(trial.dropped() for _, trial in trials(range(16)))


def test_the_check_finds_an_engine_that_sees_no_repeats(monkeypatch):
    monkeypatch.setattr("langchain_composio_skills.engine.repeats.write_key", lambda *_: uuid4().hex)
    assert any(trial.doubled() for _, trial in trials(range(16)))
