"""The same random turns through both drivers. `COMPOSIO_SKILLS_TURNS=300` has the slow test play 300 seeds."""

import os

import pytest

from langchain_composio_skills.engine import Engine, transitions
from langchain_composio_skills.engine.ledger import Ledger

from ..graph.harness import Driver, HostDriver
from .trial import Trial

QUICK = range(2)
MORE = range(len(QUICK), len(QUICK) + int(os.environ.get("COMPOSIO_SKILLS_TURNS", 20)))


@pytest.mark.parametrize("seed", [*QUICK, *(pytest.param(seed, marks=pytest.mark.slow) for seed in MORE)])
def test_apps_hold_what_was_approved_once_and_in_order(kind, asynchronous, seed):
    assert Trial(seed, kind, asynchronous).run() == []


def ignore_edits(monkeypatch):
    monkeypatch.setattr(transitions, "edit", lambda *arguments: None)


def always_complete(monkeypatch):
    ending = Engine.ending
    monkeypatch.setattr(Engine, "ending", lambda engine: ending(engine)._replace(status="completed"))


def send_the_last_first(monkeypatch):
    open_steps = Ledger.open_steps
    monkeypatch.setattr(Ledger, "open_steps", lambda ledger: open_steps(ledger)[::-1])


@pytest.mark.parametrize(
    ("damage", "kind", "seed", "problem"),
    [
        (ignore_edits, HostDriver, 55, "not approved"),
        (always_complete, Driver, 15, "untrue status"),
        (send_the_last_first, HostDriver, 18, "out of order"),
    ],
)
def test_a_damaged_product_is_caught(monkeypatch, damage, kind, seed, problem):
    damage(monkeypatch)
    assert problem in str(Trial(seed, kind, asynchronous=False).run())
