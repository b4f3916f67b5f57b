import json
import shlex
from pathlib import Path

import pytest

from langchain_composio_skills import Recipe
from langchain_composio_skills.testing import call

from ..graph.harness import APPROVE, FIND, SEARCH_SLACK, post
from ..recipes.samples import BUG_COUNT, POST, posts, recipe, say

REPLAY = ("replay", "bugs.yaml", "--set", "repo=api")
TASK = ("run", "Post 'deploy done' in #eng")
TURNS = [SEARCH_SLACK, FIND, post(channel="C00000002"), "Posted."]
DRAFT = call(
    "save_recipe",
    name="announce",
    inputs={"text": {"type": "string", "default": "deploy done"}},
    steps=[
        {"id": "found", "tool": FIND.name, "arguments": FIND.args},
        {"tool": post().name, "sql": "select id as channel, :text as markdown_text from found where name = 'eng'"},
    ],
)


@pytest.fixture(autouse=True)
def file(surroundings):
    Path("bugs.yaml").write_text(BUG_COUNT)


def test_a_task_is_saved_and_replayed_with_no_model(cli, provider, apps):
    provider.turns = [*TURNS, DRAFT]
    assert cli(*TASK, "--writes", "allow", "--save", "post.yaml").exit_code == 0
    assert cli("replay", "post.yaml", "--set", "text=a=b", "--writes", "allow").exit_code == 0
    assert posts(apps) == [("eng", "deploy done"), ("eng", "a=b")]


def test_saving_can_be_tried_again_without_doing_the_task_again(cli, provider, apps):
    provider.turns = [*TURNS, "No.", "No.", "No.", "No.", DRAFT]
    result = cli(*TASK, "--writes", "allow", "--save", "post.yaml", "--json")
    assert (result.exit_code, "The task was done" in result.stderr) == (1, True)
    assert cli(*shlex.split(json.loads(result.stdout)["resume"])[1:]).exit_code == 0
    assert (Recipe.load("post.yaml").name, len(posts(apps))) == ("announce", 1)


def test_a_paused_replay_resumes_and_its_thread_runs_once(cli, apps):
    paused = cli(*REPLAY, "--thread", "t", "--json")
    resume = shlex.split(json.loads(paused.stdout)["resume"])[1:]
    codes = [paused.exit_code, cli(*resume, "--answer", json.dumps(APPROVE)).exit_code, cli(*resume).exit_code]
    assert (codes, posts(apps)) == ([6, 0, 0], [("eng", "100 open bugs")])
    assert "another task or inputs" in cli(*resume, "--set", "channel=sales").stderr


@pytest.mark.parametrize(("command", "text"), [(REPLAY, "100 open bugs"), (TASK, "deploy done")])
def test_a_preview_shows_the_write_and_sends_nothing(cli, provider, apps, command, text):
    provider.turns = list(TURNS)
    result = cli(*command, "--preview", "--writes", "allow")
    assert (result.exit_code, posts(apps)) == (6, [])
    assert text in result.stderr.partition("Would send SLACK_SEND_MESSAGE")[2]


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (REPLAY[:2], 1, "repo is required"),
        ((*REPLAY, "--set", "chanel=x"), 1, "no input chanel"),
        ((*REPLAY, "--set", "channel"), 2, "NAME=VALUE"),
        (("replay", "none.yaml"), 2, "does not exist"),
        ((*TASK, "--model", "a:b", "--save", "no/such/x.yaml"), 2, "cannot be written"),
        ((*TASK, "--model", "a:b", "--save", "x.yaml", "--preview"), 2, "cannot go with --preview"),
    ],
)
def test_mistakes_are_named_before_any_request(cli, fake, words, code, message):
    result = cli(*words)
    assert (result.exit_code, message in result.stderr, fake.requests) == (code, True, [])


def test_a_thread_that_fell_short_is_retried_from_its_journal(cli, fake, apps):
    recipe(say("First"), {"tool": POST, "sql": "select 'eng' as channel, 'Second' as text"}).save("two.yaml")
    fake.fail(POST, "refuse", after=1)
    codes = [cli("replay", "two.yaml", "--thread", "t", "--writes", "allow").exit_code for _ in range(3)]
    assert (codes, posts(apps)) == ([3, 0, 0], [("eng", "First"), ("eng", "Second")])


def test_a_baseline(cli, apps):
    recipe(say("Hi", id="hi", sql="select 1 as n", once="n")).save("once.yaml")
    assert "Marked 1 item" in cli("replay", "once.yaml", "--baseline").stdout
    assert (cli("replay", "once.yaml", "--writes", "allow").exit_code, posts(apps)) == (0, [])
