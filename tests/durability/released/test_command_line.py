"""Today's command line takes up a run that the released one left paused in its database."""

import json

import pytest
from click.testing import CliRunner

from langchain_composio_skills.cli import main

from ...cli.provider import Provider
from ..jobs import APPROVE, SEND
from .scenarios import BILLING
from .stored import restore

ANSWER = ("--answer", json.dumps(APPROVE))


@pytest.fixture
def run(fake, sqlite):
    """`run(*words)` runs the stored thread, and gives the exit code and the JSON."""
    provider = Provider()
    provider.turns = ["Done."]
    with fake.serve() as composio_url, provider.serve() as model_url:
        environment = {"COMPOSIO_BASE_URL": composio_url, "COMPOSIO_API_KEY": fake.api_key}
        environment |= {"OPENAI_BASE_URL": model_url, "OPENAI_API_KEY": "unused", "COMPOSIO_SKILLS_USER": None}

        def run(*words):
            common = ["run", "--thread", "t1", "--db", sqlite, "--model", "openai:scripted", "--json"]
            result = CliRunner().invoke(main, [*common, *words], env=environment, catch_exceptions=False)
            return result.exit_code, json.loads(result.stdout)

        yield run


def test_the_question_is_shown_again_and_then_answered_as_the_stored_user(run, fake, apps, sqlite):
    restore("command line", sqlite, fake)

    code, paused = run()
    assert (code, paused["question"]["action_requests"][0]["name"], apps.gmail.sent) == (6, SEND, [])

    code, output = run(*ANSWER)
    assert (code, output["skill_status"], [email["to"] for email in apps.gmail.sent]) == (0, "completed", [BILLING])


def test_another_user_is_refused(run, fake, sqlite):
    restore("command line", sqlite, fake)

    code, output = run("--user", "u2", *ANSWER)

    assert (code, fake.calls(SEND)) == (1, [])
    assert "another user" in output["skill_reason"]


def test_a_run_on_the_fake_apps(run, fake, sqlite):
    restore("command line with --fake", sqlite, fake)

    code, output = run("--fake", *ANSWER)

    assert (code, output["answer"], fake.requests) == (0, "Done.", [])
    assert [(call["tool"], call["outcome"]) for call in output["skill_calls"]] == [(SEND, "ok")]
