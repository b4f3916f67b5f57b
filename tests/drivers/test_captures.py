"""Captured replies of the real service, replayed through the real SDK and the graph."""

import json
import re

import pytest

from langchain_composio_skills import Limits

from ..graph.harness import search
from ..real_data import DATA, needs_data

pytestmark = needs_data

SEARCH = "COMPOSIO_SEARCH_TOOLS"
# By capture: the required steps, counted from 1, model-labelled from the text. None: no skill came.
REQUIRED = {
    "01": None, "02": None, "03": [1, 3, 4, 5], "04": None, "05": None, "08": [1, 2, 3, 4, 5, 6], "10": [1, 3],
    "11": [1, 2], "12": [1],
    "14": [1, 2], "15": [1], "16": [], "17": [1], "18": [1], "19": [1, 4], "20": [1, 5], "21": [],
}  # fmt: skip


def replay(fake, number):
    """Serve the capture, and make the tools that it names exist."""
    (path,) = DATA.glob(f"search/{number}-*")
    capture = json.loads(path.read_bytes())
    for slug in set(re.findall(r"\b[A-Z]+(?:_[A-Z]+)+\b", json.dumps(capture["data"]))):
        if not slug.startswith("COMPOSIO_") or (slug.startswith("COMPOSIO_SEARCH_") and slug != SEARCH):
            fake.add_tool(slug, lambda _: {}, no_auth=True)
    fake.fail(SEARCH, "reply", data=capture["data"], error=capture.get("error"))
    return capture["data"]["results"]


def test_every_capture_is_covered():
    assert sorted(path.name[:2] for path in DATA.glob("search/*")) == sorted([*REQUIRED, "06"])


@pytest.mark.parametrize("number", REQUIRED)
@pytest.mark.graph_only
def test_a_capture_gives_its_branch_steps_and_pitfalls(drive, fake, number):
    results = replay(fake, number)
    agent = drive([search(*(result["use_case"] for result in results)), "Seen."])
    out = agent.ask()
    steps = [text for result in results for text in result.get("recommended_plan_steps", [])]
    pitfalls = [text for result in results for text in result.get("known_pitfalls", [])]

    assert agent.nodes == ["search", "branch_on_skill", "connect", "schema_load", "execute_steps", "finish"]
    assert [s["has_skill"] for s in out["skill_searches"]] == [REQUIRED[number] is not None] * len(results)
    assert [step["text"] for step in out["skill_plan"]] == steps
    assert [n for n, step in enumerate(out["skill_plan"], 1) if step["required"]] == (REQUIRED[number] or [])
    assert [pitfall["text"] for pitfall in out["skill_pitfalls"]] == pitfalls
    for part in out["skill_plan"] + out["skill_pitfalls"]:
        assert set(part["tools"]) == set(re.findall(r"\b[A-Z]+(?:_[A-Z]+){2,}\b", part["text"]))
    prompt = agent.model.prompts[-1]
    assert all(text in prompt.text for text in steps)
    assert prompt.tools.keys() >= {slug for result in results for slug in result.get("primary_tool_slugs", [])}
    assert prompt.tools.keys() >= {slug for step in out["skill_plan"] if step["required"] for slug in step["tools"]}


def test_the_captured_rate_limit_is_waited_out(drive, fake, monkeypatch):
    waits = []
    monkeypatch.setattr("langchain_composio_skills.threads.Caller.sleep", lambda _, seconds: waits.append(seconds))
    replay(fake, "06")
    out = drive([search("send an email with Gmail", "fetch emails in Gmail"), "Seen."]).ask()
    assert [wait for wait in waits if wait] == [1.2288]
    assert [s["has_skill"] for s in out["skill_searches"]] == [True, True]


def test_the_captured_rate_limit_with_no_tries_left_fails(drive, fake):
    results = replay(fake, "06")
    out = drive([search(*(result["use_case"] for result in results)), "Done!"], limits=Limits(attempts=1)).ask()
    assert out["skill_status"] == "failed"
    assert "Rate limit" in out["skill_reason"]
