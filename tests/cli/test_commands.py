import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from langchain_composio_skills.cli import demo
from langchain_composio_skills.cli.report import EXIT_CODES
from tests.graph.harness import SEARCH_SEND


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "langchain_composio_skills.cli", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    commands = ["collect", "demo", "forget", "history", "plan", "replay", "run"]
    assert re.findall(r"^  (\w+)  ", done.stdout, re.MULTILINE) == commands
    assert not re.findall(r"\| +(composio|langgraph|langchain_core)$", done.stderr, re.MULTILINE)


def test_the_manual_lists_the_exit_codes():
    manual = Path(__file__).parents[2].joinpath("docs/cli.md").read_text()
    assert {name: int(code) for code, name in re.findall(r"^\| (\d+) \| `(\w+)`", manual, re.MULTILINE)} == EXIT_CODES


def test_demo_tells_the_story_in_order(cli):
    result = cli("demo")
    story = [
        "The apps are fakes and the model is scripted",
        "Pitfall: [SLACK_SEND_MESSAGE]",
        "No match: list open issues",
        "Searched again",
        "Sign in to slack: https://",
        "666 items in 8 pages; complete",
        "Approve this write?",
        "in #eng: acme/api has 666 open bugs.",
        "replay, with no model",
        "in #eng: acme/api has 333 open bugs.",
        "0 scripted model turns",
    ]
    assert result.exit_code == 0
    assert re.search(".*".join(map(re.escape, story)), result.stdout, re.DOTALL)


def test_demo_prints_what_the_run_found(cli, monkeypatch):
    monkeypatch.setattr(demo, "ISSUES", 900)
    assert "in #eng: acme/api has 300 open bugs." in cli("demo").stdout


def test_plan_needs_no_model_and_no_key(cli):
    result = cli("plan", "post a message to a Slack channel", "--fake")
    assert result.exit_code == 0
    assert "2. [Required] [Step]: Post the message with SLACK_SEND_MESSAGE." in result.stdout
    assert "Pitfall: [SLACK_FIND_CHANNELS]" in result.stdout


def test_plan_with_a_model_names_missing_sign_ins_and_makes_no_link(cli, fake, provider):
    fake.disconnect("u1", "gmail")
    provider.turns = [SEARCH_SEND]
    output = json.loads(cli("plan", "Tell billing that it is paid", "--json").stdout)
    assert output["skill_missing_connections"] == ["gmail"]
    assert output["skill_plan"][1]["tools"] == ["GMAIL_SEND_EMAIL"]
    assert fake.links == []


def test_plan_that_finds_nothing_fails(cli):
    result = cli("plan", "water the ferns", "--fake")
    assert (result.exit_code, "No tool was found" in result.stdout) == (4, True)


@pytest.mark.parametrize(
    ("words", "told"),
    [
        (["run", "Post"], "Missing option '--model'"),
        (["run", "--model", "a:b"], "Give a task, or the --thread"),
        (["run", " ", "--model", "a:b"], "it is empty"),
        (["run", "Post", "--model", "a:b", "--answer", "{}"], "takes no task"),
    ],
)
def test_wrong_usage(cli, words, told):
    result = cli(*words)
    assert (result.exit_code, result.stdout) == (2, "")
    assert told in result.stderr
