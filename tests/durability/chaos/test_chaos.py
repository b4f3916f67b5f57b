"""Seeded tasks under faults, with a careless scripted model and random answers.

The full run is `COMPOSIO_SKILLS_CHAOS=1000 pytest tests/durability/chaos -m "" -s`, which prints its tallies. To look
into one task, `Trial(seed).run()` repeats it.
"""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from langchain_composio_skills.writes.journal import Journal

from .jobs import KINDS
from .trial import SERVICE_FAULTS, Trial

TASKS = int(os.environ.get("COMPOSIO_SKILLS_CHAOS", "100"))


def judged(trial):
    trial.run()
    return trial.tally(), trial.violations()


@pytest.mark.slow
@pytest.mark.timeout(200 + TASKS)
def test_no_rule_is_broken(caplog):
    caplog.set_level("ERROR", "langchain_composio_skills")
    # Made before the threads start: the SDK's constructor fails if another thread makes or frees a client meanwhile.
    trials = [Trial(seed) for seed in range(TASKS)]
    with ThreadPoolExecutor(8) as pool:  # so that the waits between retries overlap
        tallies, violations = zip(*pool.map(judged, trials), strict=True)
    tally = sum(tallies, Counter())
    print(f"\n{TASKS} tasks, scripted model", *(f"{n:7,} {name}" for name, n in sorted(tally.items())), sep="\n")

    assert {seed: broken for seed, broken in enumerate(violations) if broken} == {}
    # A run that refused everything, or met no trouble, would break no rule either.
    assert tally["ended: completed"] >= TASKS // 5
    assert tally.keys() >= {
        *(f"kind: {kind}" for kind in KINDS),
        *(f"asked: {kind}" for kind in ("approval", "connection_required", "input_required", "outcome_unknown")),
        *("ended: partial", "ended: failed", "answered resend", "lists called complete", "replaced a call"),
        *(f"fault: {fault}" for fault in SERVICE_FAULTS),
    }


def is_caught(rule, **options):
    return any(rule in Trial(seed).run(writes="allow", **options).violations() for seed in range(100))


def test_control_an_agent_that_never_asks_is_caught():
    assert is_caught("unapproved write")


def test_control_an_agent_with_no_journal_is_caught(monkeypatch):
    monkeypatch.setattr(Journal, "_put", lambda *entry: None)
    assert is_caught("duplicate write", interactive=False)
