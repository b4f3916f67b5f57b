"""The recipes that people copy work on the real apps' shapes: many channels, and pull requests among issues."""

import re
from pathlib import Path

import pytest

from langchain_composio_skills.templates import create_replay
from langchain_composio_skills.testing import FakeComposio

from ..graph.harness import USER
from .samples import posts

ROOT = Path(__file__).parents[2]


def replayed(path, inputs, channel, place):
    fake = FakeComposio(awkward=True)
    apps = fake.apps(USER)
    apps.slack.channels += [{"id": f"C1{number:07}", "name": f"team-{number}"} for number in range(120)]
    apps.slack.channels.insert(place, {"id": "C99999999", "name": channel})
    replay = create_replay(path, composio=fake.client(), user_id=USER, writes="allow")
    output = replay.invoke({"inputs": {**inputs, "channel": channel}})
    assert output["skill_status"] == "completed", output["skill_reason"]
    return posts(apps)


@pytest.mark.parametrize("place", [0, 100])
@pytest.mark.parametrize("source", ["examples/server/bug_count.yaml", "docs/recipes.md"])
def test_a_bug_count_reaches_any_channel_and_leaves_out_pull_requests(tmp_path, source, place):
    if (path := ROOT / source).suffix == ".md":
        text = re.search(r'write_text\("""(.*?)"""', path.read_text(), re.DOTALL)[1]
        (path := tmp_path / "bugs.yaml").write_text(text)
    assert replayed(path, {"repo": "api"}, "triage", place) == [("triage", "16 open bugs")]


@pytest.mark.parametrize("place", [0, 100])
def test_an_email_is_announced_in_any_channel(place):
    path, event = ROOT / "examples/webhook/announce_email.yaml", {"sender": "ann@example.com", "subject": "Hello"}
    assert replayed(path, {"event": event}, "triage", place) == [("triage", "Email from ann@example.com: Hello")]
