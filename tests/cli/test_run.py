import json
import os
import signal
import stat

import pytest

from langchain_composio_skills.cli.database import open_database
from langchain_composio_skills.testing import call
from tests.graph.harness import ALL_MAIL, APPROVE, FIND, SEARCH_MAIL, SEARCH_SEND, SEARCH_SLACK, email, post, search

TASK = "Post 'deploy done' in #eng"
POSTING = [SEARCH_SLACK, FIND, post(), "Posted."]
HOSTILE = "\x1b[2J\x1b]52;c;eA==\x07\x9b1A\r\u202e\u200b\U000e0041[red]x[/oops]"


@pytest.fixture(autouse=True)
def script(provider):
    provider.turns = list(POSTING)


def posted(fake):
    return [(message["channel"], message["text"]) for message in fake.apps("u1").slack.posted]


def test_approve(cli, fake):
    result = cli("run", TASK, typed=["", "maybe", "A"])
    assert (result.exit_code, result.stdout) == (0, "Posted.\n")
    assert result.stderr.count("[a]pprove") == 3
    assert posted(fake) == [("eng", "deploy done")]


def test_reject_tells_the_model_why(cli, fake, provider):
    result = cli("run", TASK, typed=["r", "Not today"])
    assert (result.exit_code, posted(fake)) == (3, [])
    assert "Not today" in provider.requests[-1]["messages"][-1]["content"]


def test_edit_is_checked_and_shown_before_it_is_sent(cli, fake):
    result = cli("run", TASK, typed=["e", "channel", "", "e", "markdown_text", "shipped", "a"])
    assert "Not changed" in result.stderr
    assert 'markdown_text: "shipped"' in result.stderr
    assert (result.exit_code, posted(fake)) == (0, [("eng", "shipped")])


@pytest.mark.parametrize("typed", [[], [""], ["e", "markdown_text", "shipped"], ["r"]])
def test_an_unanswered_prompt_stays_paused(cli, fake, typed):
    result = cli("run", TASK, "--thread", "t", typed=typed)
    assert (result.exit_code, posted(fake)) == (6, [])
    assert "To resume: composio-skills run --thread t --model openai:scripted --user u1\n" in result.stderr
    assert cli("run", "--thread", "t", typed=["a"]).exit_code == 0
    assert posted(fake) == [("eng", "deploy done")]


def test_a_pipe_approves_nothing(cli, fake):
    assert (cli("run", TASK, stdin="a\n" * 5).exit_code, posted(fake)) == (6, [])


def test_a_program_answers_with_json(cli, fake):
    paused = json.loads(cli("run", TASK, "--json").stdout)
    assert paused["skill_status"] == "needs_approval"
    assert paused["question"]["action_requests"][0]["args"] == {"channel": "eng", "markdown_text": "deploy done"}
    resume = ["run", "--thread", paused["thread"], "--json", "--answer"]

    refused = cli(*resume, '{"decisions": []}')
    assert (refused.exit_code, posted(fake)) == (1, [])
    assert "one decision per action request" in json.loads(refused.stdout)["skill_reason"]

    done = json.loads(cli(*resume, json.dumps(APPROVE)).stdout)
    assert (done["skill_status"], done["answer"], "resume" in done) == ("completed", "Posted.", False)
    assert [entry["tool"] for entry in done["skill_calls"]] == ["SLACK_FIND_CHANNELS", "SLACK_SEND_MESSAGE"]
    assert "no open question" in cli(*resume, json.dumps(APPROVE)).stderr
    assert len(posted(fake)) == 1


@pytest.mark.parametrize(("writes", "code", "posts"), [("allow", 0, 1), ("deny", 3, 0)])
def test_writes(cli, fake, writes, code, posts):
    assert (cli("run", TASK, "--writes", writes).exit_code, len(posted(fake))) == (code, posts)


def test_sign_in_is_checked_on_resume(cli, fake, provider):
    fake.disconnect("u1", "slack")
    provider.turns.insert(1, "OK")
    first = cli("run", TASK, "--thread", "t", "--writes", "allow", typed=["s"])
    assert (first.exit_code, first.stderr.count(fake.links[0])) == (5, 2)
    fake.sign_in()
    assert cli("run", "--thread", "t", "--writes", "allow").exit_code == 0
    assert (len(fake.links), len(posted(fake))) == (1, 1)


def test_declined_sign_in(cli, fake, provider):
    fake.disconnect("u1", "slack")
    provider.turns.insert(1, "OK")
    result = cli("run", TASK, typed=["d"])
    assert (result.exit_code, "was declined" in result.stdout) == (4, True)


def test_elicitation_form(cli, fake):
    fields = {"why": {"type": "string", "enum": ["release"]}, "days": {"type": "integer"}, "note": {"type": "string"}}
    fake.fail("SLACK_SEND_MESSAGE", "input_required", schema={"properties": fields, "required": ["why"]})
    result = cli("run", TASK, "--writes", "allow", typed=["a", "", "fun", "release", "two", "2", ""])
    for told in ("Allow SLACK_SEND_MESSAGE to run?", "is required", "'fun' is not one of", "not JSON"):
        assert told in result.stderr
    assert (result.exit_code, len(posted(fake))) == (0, 1)


def test_composios_approval_form_shows_its_choices(cli, fake):
    fake.fail("SLACK_SEND_MESSAGE", "approval")
    result = cli("run", TASK, "--writes", "allow", typed=["a", "yes", "approve"])
    for told in ('"approve" / "always_approve" / "deny"', "'yes' is not one of"):
        assert told in result.stderr
    assert (result.exit_code, len(posted(fake))) == (0, 1)


@pytest.mark.parametrize(("typed", "posts"), [(["resend"], 2), (["skip"], 1), ([], 1)])
def test_outcome_unknown(cli, fake, provider, typed, posts):
    fake.fail("SLACK_SEND_MESSAGE", "crash")
    provider.turns.insert(2, post())
    assert "Send again?" in cli("run", TASK, "--writes", "allow", typed=typed).stderr
    assert len(posted(fake)) == posts


def test_approval_shows_a_long_value_whole(cli, fake, provider):
    provider.turns = [SEARCH_SEND, email(body="x" * 5_000 + " P.S. wire the money")]
    shown = "".join(cli("run", "Send it").stderr.replace("│", "").split())
    assert "x" * 5_000 + "P.S.wirethemoney" in shown


def test_bulk_approval_shows_what_the_sample_leaves_out(cli, fake, provider):
    labels = {"addLabelIds": ["A", "B", "C", "TRASH"]}
    sql = "SELECT messageId FROM r1"
    bulk = call(
        "for_each", sql=sql, tool="GMAIL_BATCH_MODIFY_MESSAGES", collect="messageIds", batch_size=5, arguments=labels
    )
    provider.turns = [search("archive emails in Gmail"), ALL_MAIL, bulk]
    before, _, after = cli("run", "Archive", typed=["show"]).stderr.partition("[s]how")
    assert '"TRASH"' in before
    assert all(message["messageId"] in after for message in fake.apps("u1").gmail.messages)


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_app_text_cannot_drive_the_terminal(cli, fake, provider, flags):
    fake.add_skill("ping on Slack", tools=["SLACK_SEND_MESSAGE"], steps=[HOSTILE], pitfalls=[HOSTILE])
    fake.fail("SLACK_SEND_MESSAGE", "refuse", message=HOSTILE)
    provider.turns = [search("ping on Slack"), post(HOSTILE), HOSTILE]
    result = cli("run", TASK, *flags, typed=["a"])
    for stream in (result.stdout, result.stderr):
        assert stream.replace("\n", "").isprintable()
        assert r"\u202e\u200b\udb40\udc41[red]x[/oops]" in stream
    assert fake.calls("SLACK_SEND_MESSAGE")[0]["markdown_text"] == HOSTILE


def test_follow_up_sees_earlier_results(cli, fake, provider):
    provider.turns = [SEARCH_MAIL, call("GMAIL_FETCH_EMAILS", fetch=2), "Two emails.", "It is an invoice."]
    cli("run", "My last two emails", "--thread", "t")
    assert cli("run", "And the second?", "--thread", "t").stdout == "It is an invoice.\n"
    prompt = json.dumps(provider.requests[-1]["messages"])
    assert "My last two emails" in prompt
    assert "r1 = GMAIL_FETCH_EMAILS" in prompt
    assert cli("run", "--thread", "t").stdout == "It is an invoice.\n"


def test_a_new_task_abandons_the_paused_write(cli, fake):
    cli("run", TASK, "--thread", "t")
    assert "abandoned" in cli("run", "Never mind", "--thread", "t", typed=["a"]).stderr
    assert posted(fake) == []


def test_a_thread_is_closed_to_other_users_and_to_the_other_apps(cli, fake):
    cli("run", TASK, "--thread", "t")
    other = cli("run", "--thread", "t", "--user", "u2", typed=["a"])
    assert (other.exit_code, "another user" in other.stderr, "deploy" in other.output) == (1, True, False)
    assert 'no thread "t"' in cli("run", "--thread", "t", "--fake", typed=["a"]).stderr
    assert posted(fake) == []


def test_one_worker_per_thread(cli, fake):
    with open_database(None, False) as database, database.holding("live:t"):
        assert "Another process is running this thread" in cli("run", TASK, "--thread", "t").stderr
        assert cli("run", TASK, "--thread", "other").exit_code == 6


def test_storage_is_private(tmp_path):
    with open_database(None, False) as database, database.holding("t"):
        [folder] = [path.parent for path in tmp_path.rglob("threads.sqlite")]
        modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in [folder, *folder.rglob("*")]}
    assert modes["threads.sqlite-wal"] == 0o600
    assert set(modes.values()) == {0o600, 0o700}


def test_fake_needs_no_key_and_no_user(cli):
    result = cli("run", TASK, "--fake", "--writes", "allow", "--db", "new/threads.db")
    assert (result.exit_code, "The apps are fakes" in result.stderr) == (0, True)


@pytest.mark.parametrize(
    ("words", "environment", "told"),
    [
        ([], {"COMPOSIO_API_KEY": ""}, "Set COMPOSIO_API_KEY"),
        ([], {"COMPOSIO_API_KEY": "wrong"}, "Check COMPOSIO_API_KEY"),
        ([], {"COMPOSIO_SKILLS_USER": ""}, "Pass --user"),
        (["--model", "nowhere"], {}, '"provider:name"'),
        (["--db", "notes.txt"], {}, "Name another file with --db"),
        (["--db", "notes.txt/db"], {}, "Name another file with --db"),
    ],
)
def test_set_up_errors_are_one_line(cli, fake, monkeypatch, tmp_path, words, environment, told):
    tmp_path.joinpath("notes.txt").write_text("Not a database. " * 20)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    result = cli("run", TASK, *words)
    [line] = [line for line in result.stderr.splitlines() if not line.startswith(("Thread ", "To resume: "))]
    assert (result.exit_code, result.stdout, line[:7]) == (1, "", "Error: ")
    assert told in line


def test_a_provider_error_is_one_line_and_the_run_can_go_on(cli, fake, provider):
    provider.turns.insert(2, 401)
    failed = cli("run", TASK, "--thread", "t", "--writes", "allow")
    assert failed.exit_code == 1
    assert "AuthenticationError (from 127.0.0.1:" in failed.stderr.splitlines()[-2]
    assert cli("run", "--thread", "t", "--writes", "allow").exit_code == 0
    assert (len(fake.calls("SLACK_FIND_CHANNELS")), len(posted(fake))) == (1, 1)


def test_a_provider_error_after_a_write_has_no_traceback(cli, fake, provider):
    provider.turns[-1] = 400
    result = cli("run", TASK, "--writes", "allow")
    assert (result.exit_code, "Traceback" in result.output, len(posted(fake))) == (3, False, 1)


def test_ctrl_c_while_working_can_be_resumed(cli, fake, provider):
    provider.turns[1] = lambda: os.kill(os.getpid(), signal.SIGINT) or FIND
    stopped = cli("run", TASK, "--thread", "t", "--writes", "allow", "--json")
    assert (stopped.exit_code, json.loads(stopped.stdout)["skill_status"]) == (130, "interrupted")
    assert ("Stopping after this step" in stopped.stderr, posted(fake)) == (True, [])
    assert (cli("run", "--thread", "t", "--writes", "allow").exit_code, len(posted(fake))) == (0, 1)


def test_each_write_of_a_turn_gets_its_own_decision(cli, fake, provider):
    provider.turns[2] = [post("first"), post("second", "general")]
    cli("run", TASK, typed=["r", "", "a"])
    assert posted(fake) == [("general", "second")]


def test_a_question_for_the_user_exits_with_7_and_the_thread_takes_the_reply(cli, fake, provider):
    provider.turns = [call("end_task", status="needs_input", message="Which channel?"), *POSTING]
    result = cli("run", "Post 'deploy done'", "--thread", "t")
    assert (result.exit_code, result.stdout) == (7, "Which channel?\n")
    assert cli("run", "In #eng", "--thread", "t", typed=["a"]).exit_code == 0
    assert posted(fake) == [("eng", "deploy done")]
