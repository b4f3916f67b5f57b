"""The same random turns through both drivers. `COMPOSIO_SKILLS_TURNS=300` has the slow test play 300 seeds."""

import os
from unittest.mock import MagicMock

import pytest

from langchain_composio_skills import compat
from langchain_composio_skills.engine import engine, transitions

from ..graph.harness import HostDriver
from .trial import Trial

QUICK = range(3)
MORE = range(len(QUICK), len(QUICK) + int(os.environ.get("COMPOSIO_SKILLS_TURNS", 20)))


@pytest.mark.parametrize("seed", [*QUICK, *(pytest.param(seed, marks=pytest.mark.slow) for seed in MORE)])
@pytest.mark.parametrize("asynchronous", [False, True], ids=["sync", "async"])
def test_apps_hold_what_was_approved_once_and_in_order(kind, asynchronous, seed):
    assert Trial(seed, kind, asynchronous).run() == []
