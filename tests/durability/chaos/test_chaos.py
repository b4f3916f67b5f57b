"""Seeded tasks under faults, with a careless scripted model and random answers.

The full run is `COMPOSIO_SKILLS_CHAOS=1000 pytest tests/durability/chaos -s`, which prints its tallies. To look into
one task, `Trial(seed).run()` repeats it.
"""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph.store.memory import InMemoryStore

from .jobs import KINDS
from .trial import Trial

TASKS = int(os.environ.get("COMPOSIO_SKILLS_CHAOS", "100"))


def judged(trial):
    trial.run()
    return trial.tally(), trial.violations()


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
        *("ended: partial", "ended: failed", "answered resend", "lists called complete"),
    }


class ForgetfulStore(InMemoryStore):
    def put(self, *entry, **options):
        pass


@pytest.mark.parametrize(
    ("sabotage", "rule"),
    [({"store": ForgetfulStore(), "interactive": False}, "duplicate write"), ({}, "unapproved write")],
)
def test_control_a_sabotaged_agent_is_caught(sabotage, rule):
    assert any(rule in Trial(seed).run(writes="allow", **sabotage).violations() for seed in range(100))
